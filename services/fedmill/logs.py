"""One log for fedmill and its libraries: JSON lines, or coloured text on a terminal."""

import logging
import sys
import threading
from collections import Counter, defaultdict
from collections.abc import Hashable
from typing import Any

import structlog

from fedmill.token_bucket import TokenBucket

# It writes through the standard logger, so a program that embeds fedmill decides what is shown.
log: structlog.stdlib.BoundLogger = structlog.wrap_logger(
    logging.getLogger("fedmill"),
    processors=[structlog.stdlib.filter_by_level, structlog.stdlib.ProcessorFormatter.wrap_for_formatter],
    wrapper_class=structlog.stdlib.BoundLogger,
    cache_logger_on_first_use=True,
)


class Throttle:
    """Lets ``burst`` lines of one kind through, and after that one every so many seconds."""

    def __init__(self, burst: int, every: float) -> None:
        self._buckets: defaultdict[Hashable, TokenBucket] = defaultdict(lambda: TokenBucket(1 / every, burst))
        self._skipped: Counter[Hashable] = Counter()
        self._lock = threading.Lock()

    def admit(self, kind: Hashable) -> dict[str, int] | None:
        """None for a line to leave out. Otherwise the field that says how many were left out before it."""
        with self._lock:
            if self._buckets[kind].take():
                self._skipped[kind] += 1
                return None
            skipped = self._skipped.pop(kind, 0)
            return {"skipped": skipped} if skipped else {}


def configure(form: str, level: str) -> None:
    as_text = form == "text" or (form == "auto" and sys.stderr.isatty())
    rendering: list[Any] = (
        [structlog.dev.ConsoleRenderer(colors=sys.stderr.isatty(), repr_native_str=True)]
        if as_text
        else [structlog.processors.JSONRenderer()]
    )
    handler = logging.StreamHandler()
    handler.setFormatter(
        structlog.stdlib.ProcessorFormatter(
            processors=[
                structlog.contextvars.merge_contextvars,
                structlog.stdlib.add_log_level,
                structlog.processors.TimeStamper(fmt="iso"),
                # Plain tracebacks: the rich ones print local variables, tokens among them.
                structlog.processors.format_exc_info,
                structlog.stdlib.ProcessorFormatter.remove_processors_meta,
                *rendering,
            ]
        )
    )
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.captureWarnings(True)
    # Any caller can make uvicorn complain, once for each malformed request.
    complaints = Throttle(burst=20, every=10)
    logging.getLogger("uvicorn.error").addFilter(lambda record: complaints.admit(record.lineno) is not None)
    logging.getLogger("fedmill").setLevel(level.upper())
