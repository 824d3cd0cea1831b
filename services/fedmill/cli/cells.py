"""Formats values for the terminal, escaping whatever a site or the coordinator wrote."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

from rich.filesize import decimal
from rich.text import Text

_STATES_BY_STYLE = {
    "green": ("finished", "completed", "answered", "confirmed", "active", "alive"),
    "cyan": (
        "busy",
        "running",
        "open",
        "aggregating",
        "training",
        "evaluating",
        "computing",
        "offered",
        "shared",
    ),
    "yellow": ("silent", "paused", "overdue", "pending", "refused", "expired", "declined"),
    "red": ("failed", "cancelled", "differs", "revoked", "lost"),
}
_UNITS = ((86400, "d"), (3600, "h"), (60, "min"))
_LEVELS = "▁▂▃▄▅▆▇█"
MOST_ITEMS = 12


def printable(text: str) -> str:
    """Spells out whatever a terminal would act on: escapes, line breaks and changes of direction."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def cell(value: Any, style: str = "") -> Text:
    """Any JSON value on one line. None is a blank."""
    return value if isinstance(value, Text) else Text(figure(value) or "", style)


def compact(value: Any) -> str:
    """In the manner of YAML's flow style, with long lists cut short."""
    match value:
        case str():
            return printable(value)
        case None:
            return "null"
        case bool():
            return str(value).lower()
        case int():
            return str(value)
        case float():
            return f"{value:.12g}"
        case Mapping():
            return "{" + _some([f"{printable(key)}: {compact(item)}" for key, item in value.items()]) + "}"
    return "[" + _some([compact(item) for item in value]) + "]"


def _some(items: list[str]) -> str:
    more = len(items) - MOST_ITEMS
    return ", ".join([*items[:MOST_ITEMS], f"and {more:,} more"] if more > 1 else items)


def figure(value: Any) -> str | None:
    """A metric or a measurement. Decimal points line up in a column of ordinary values."""
    if type(value) is int:
        return f"{value:,}" if abs(value) < 10**15 else f"{value:.3e}"
    if isinstance(value, float):
        return f"{value:,.4f}" if value == 0 or 0.001 <= abs(value) < 1e6 else f"{value:.3e}"
    return None if value is None else compact(value)


def figures(values: Mapping[str, Any]) -> str:
    return _some([f"{printable(name)} {figure(value) or 'null'}" for name, value in values.items()])


def flat(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Nested figures, under names such as ``update_norm/oslo``."""
    for name, value in values.items():
        if isinstance(value, Mapping):
            yield from flat(value, f"{prefix}{name}/")
        else:
            yield prefix + name, value


def state(word: str) -> Text:
    return cell(word, next((style for style, words in _STATES_BY_STYLE.items() if word in words), ""))


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def size(number: int) -> str:
    return decimal(number).replace("bytes", "B")


def span(seconds: float) -> str:
    for length, unit in _UNITS:
        if seconds >= 2 * length:
            return f"{seconds / length:.0f} {unit}"
    return f"{seconds:.0f} s" if seconds >= 10 else f"{seconds:.2f} s"


def relative(instant: datetime | None) -> str | None:
    if instant is None:
        return None
    seconds = (datetime.now(UTC) - instant).total_seconds()
    if abs(seconds) < 10:
        return "just now"
    return f"{span(seconds)} ago" if seconds > 0 else f"in {span(-seconds)}"


def clock(instant: datetime) -> str:
    return f"{instant.astimezone():%Y-%m-%d %H:%M:%S}"


def moment(instant: datetime | None) -> str | None:
    return f"{clock(instant)} ({relative(instant)})" if instant else None


def sparkline(values: Sequence[float], among: Sequence[float] = ()) -> str:
    """On the scale of ``among``, if that is given."""
    # Halved, so that the range of enormous values stays finite.
    low, high = min(among or values) / 2, max(among or values) / 2
    return "".join(
        _LEVELS[round((value / 2 - low) / (high - low) * 7) if high > low else 3] for value in values
    )
