"""What this client knows beyond the first release. A run that needs more gives it no task."""

FEATURES: tuple[str, ...] = ("secure", "dp_steps")
