"""Tasks: handing them to sites, and taking their answers."""
