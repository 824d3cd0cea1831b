"""The fedmill platform. Sites and operators need only ``fedmill_client``."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fedmill.simulation import simulate

__all__ = ["simulate"]


def __getattr__(name: str) -> Any:
    # Lazily, because the base install has this package too, but not what the server needs.
    if name == "simulate":
        from fedmill.extras import server_extra

        with server_extra("fedmill.simulate"):
            from fedmill.simulation import simulate

        return simulate
    raise AttributeError(f"module 'fedmill' has no attribute {name!r}")
