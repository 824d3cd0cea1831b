"""The spec of a run: its keys, their defaults, and the combinations that cannot work."""

from fedmill.federation.spec.changes import SpecChanges
from fedmill.federation.spec.run import Spec, parse_spec

__all__ = ["Spec", "SpecChanges", "parse_spec"]
