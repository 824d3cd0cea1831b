"""The HTTP API. A route parses, calls one function of ``federation``, and answers."""
