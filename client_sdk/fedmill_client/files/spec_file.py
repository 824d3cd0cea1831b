"""Reading a spec from a YAML or JSON file."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import yaml

from fedmill_client.errors import InvalidSpec
from fedmill_client.files.yaml_loader import Loader
from fedmill_client.wire.strict_json import MAX_DEPTH, without_repeats

# What people's slips look like, in the line at which a parser gave up or in the one before it.
_FENCE = {r"^\s*```": "this is a Markdown fence; remove it, and the one that goes with it"}
_NO_BREAK = {"\xa0": "there is a no-break space here, as copying from a page leaves; type a plain space"}
_YAML_SLIPS = {
    **_FENCE,
    **_NO_BREAK,
    r"^ *\t": "YAML is indented with spaces, and this line has a tab",
    r"(^|[\s\[,])\*": 'a value that begins with * needs quotes, as in "*"',
    r"^\s*\w+ *=": "write `key: value`, not `key = value`",
    r"^\s*\w+:\S": "a key's colon needs a space after it",
}
_JSON_SLIPS = {
    **_FENCE,
    **_NO_BREAK,
    r"(^|\s)(//|/\*|#)": "JSON has no comments; remove it, or write the spec as YAML",
    r",\s*[}\]]": "JSON allows no comma after the last item",
    "[“”]": 'JSON needs plain quotes ("), not curly ones',
}


def read_spec(path: Path) -> dict[str, Any]:
    document = read_document(path)
    if not isinstance(document, dict):
        raise InvalidSpec(f"{path} must hold keys with their values, such as `rounds: 20`")
    document.pop("$schema", None)
    return document


def read_document(path: Path) -> Any:
    """Whatever a YAML or JSON file holds, read as strictly as a spec."""
    try:
        content = path.read_bytes()
    except OSError as error:
        raise InvalidSpec(f"cannot read {path}: {error.strerror}") from None
    if not content.strip():
        raise InvalidSpec(f"{path} is empty")
    with _reporting(str(path)):
        if path.suffix.lower() == ".json":
            document = json.loads(content, object_pairs_hook=without_repeats)
        else:
            document = yaml.load(content, Loader)
        _check_depth(document)
    return document


def read_value(text: str, source: str) -> Any:
    """One value, as it would be read from a spec file."""
    with _reporting(source):
        value = yaml.load(text, Loader)
        _check_depth(value)
    return value


def _check_depth(value: Any, depth: int = 0) -> None:
    """Aliases, and JSON, can nest more deeply than the code that takes the value can follow."""
    if isinstance(value, dict | list | tuple):
        if depth == MAX_DEPTH:
            raise RecursionError
        for item in value.values() if isinstance(value, dict) else value:
            _check_depth(item, depth + 1)


@contextmanager
def _reporting(source: str) -> Iterator[None]:
    try:
        yield
    except json.JSONDecodeError as error:
        otherwise = (error.lineno, f"{error.msg} at column {error.colno}")
        line, problem = _slip(error.doc, error.lineno, _JSON_SLIPS) or otherwise
        raise InvalidSpec(f"{source}, line {line}: {problem}") from None
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark
        assert mark is not None
        line, problem = mark.line + 1, ", ".join(filter(None, (error.context, error.problem)))
        if not isinstance(error, yaml.constructor.ConstructorError):
            line, problem = _slip(mark.buffer or "", line, _YAML_SLIPS) or (line, problem)
        raise InvalidSpec(f"{source}, line {line}: {problem}") from None
    except (yaml.reader.ReaderError, UnicodeError):
        raise InvalidSpec(f"{source} is not plain text in UTF-8; save it as that") from None
    except RecursionError:
        raise InvalidSpec(f"{source} is nested too deeply") from None
    except ValueError as error:
        raise InvalidSpec(f"{source}: {error}") from None


def _slip(text: str, line: int, slips: dict[str, str]) -> tuple[int, str] | None:
    """The line and the explanation of a usual slip, if there is one just where the parser gave up."""
    first = max(line - 1, 1)
    lines = text.lstrip("\ufeff").split("\n")[first - 1 : line]
    # Not what stands in quotes, and under YAML not its comments.
    code = re.sub(r'"[^"\n]*"', '""', "\n".join(lines))
    code = re.sub(r"(?m)(^| )#.*", "", code) if slips is _YAML_SLIPS else code
    for pattern, explanation in slips.items():
        if found := re.search(pattern, code, re.MULTILINE):
            return first + code.count("\n", 0, found.start() + found[0].startswith("\n")), explanation
    return None
