"""A strict JSON parser. Whatever it accepts, both databases can store."""

import json
from typing import Any

from fedmill_client.errors import Invalid

MAX_DEPTH = 128


def loads(text: str | bytes, what: str) -> Any:
    """Refuses NaN, infinity, unpaired surrogates, repeated keys and deep nesting. ``what`` names the text."""
    try:
        document = json.loads(text, object_pairs_hook=without_repeats)
        level = [document]
        for _ in range(MAX_DEPTH):
            level = [item for node in level for item in _children(node)]
            if not level:
                json.dumps(document, allow_nan=False, ensure_ascii=False).encode()
                return document
    except UnicodeEncodeError:
        raise Invalid(f"{what} holds an unpaired surrogate, which is not text") from None
    except ValueError as error:
        raise Invalid(f"{what} is not valid JSON: {error}") from None
    except RecursionError:
        pass
    raise Invalid(f"{what} is nested more than {MAX_DEPTH} levels deep")


def _children(node: Any) -> Any:
    return node.values() if isinstance(node, dict) else node if isinstance(node, list) else ()


def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """An ``object_pairs_hook`` that refuses a repeated key."""
    result: dict[str, Any] = {}
    for key, value in pairs:
        if key in result:
            raise ValueError(f"the key {key[:80]!r} is given twice")
        result[key] = value
    return result


def count_values(text: bytes | bytearray) -> int:
    """An upper bound of the keys and values in a JSON text, and so of the cost of parsing it, found without parsing."""
    return 1 + sum(map(text.count, b",:[{"))
