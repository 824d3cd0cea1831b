"""Lengths of time as people type them."""

import re

_UNITS = {
    0.001: "ms",
    1: "s sec secs second seconds",
    60: "m min mins minute minutes",
    3600: "h hr hrs hour hours",
    86400: "d day days",
    7 * 86400: "w week weeks",
}
_SECONDS = {word: seconds for seconds, words in _UNITS.items() for word in words.split()}
_PART = r"(\d{1,20}(?:\.\d{1,20})?|\.\d{1,20}) *([a-z]+) *"


def seconds(text: str) -> float:
    """Of ``45``, ``10m``, ``1h 30m`` or ``2 days``. Raises ``ValueError`` for anything else."""
    plain = text.strip().lower()
    if re.fullmatch(r"\+?[\d_]*\.?\d*(e[-+]?\d+)?", plain) and re.match(r"\+?\.?\d", plain):
        return float(plain)
    parts = re.findall(_PART, plain) if re.fullmatch(f"(?:{_PART}){{1,6}}", plain) else []
    if not parts or any(unit not in _SECONDS for _, unit in parts):
        raise ValueError(f"{text[:80]!r} is not a length of time such as 45, 45s, 10m, 2h or 90d")
    return round(sum(float(number) * _SECONDS[unit] for number, unit in parts), 6)
