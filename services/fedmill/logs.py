"""One log for fedmill and its libraries: JSON lines, or coloured text on a terminal."""

import logging
import sys
from typing import Any

import structlog

# It writes through the standard logger, so a program that embeds fedmill decides what is shown.
log: structlog.stdlib.BoundLogger = structlog.wrap_logger(
    logging.getLogger("fedmill"),
    processors=[structlog.stdlib.filter_by_level, structlog.stdlib.ProcessorFormatter.wrap_for_formatter],
    wrapper_class=structlog.stdlib.BoundLogger,
    cache_logger_on_first_use=True,
)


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
    logging.getLogger("fedmill").setLevel(level.upper())
