"""Reading a spec from a YAML or JSON file."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, ClassVar

import yaml

from fedmill_client.errors import InvalidSpec
from fedmill_client.wire.strict_json import without_repeats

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


class _Loader(yaml.SafeLoader):
    """Reads scalars as YAML 1.2 and JSON do: ``1e-5`` is a number, and ``no``, ``007`` and dates are text."""

    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {}  # type: ignore[misc]

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, value in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    raise _refusal(key, f"the key {key.value!r} is given twice")
                seen.add(key.value)
                if node.flow_style and value.start_mark.index == value.end_mark.index:
                    # YAML would read {lr:0.05} as a key alone, and {lr: 0,05} as 0 and a key alone.
                    raise _refusal(
                        key, f"{key.value!r} has no value; write entries as in {{lr: 0.05, epochs: 2}}"
                    )
        return super().construct_mapping(node, deep)

    def construct_scalar(self, node: Any) -> Any:
        if node.style is None and re.fullmatch(r"[-+]?\d[\d.]*,\d+", node.value):
            raise _refusal(
                node, f"{node.value} is ambiguous; write a number as 0.05 or 1000, and text in quotes"
            )
        return super().construct_scalar(node)


for _tag, _pattern in {
    "null": r"~|null|Null|NULL|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"[-+]?(0|[1-9][0-9]*(_[0-9]{3})*)",
    "float": r"[-+]?(\.[0-9]+|[0-9]+\.[0-9]*)([eE][-+]?[0-9]+)?|[-+]?[0-9]+[eE][-+]?[0-9]+",
    "merge": r"<<",
}.items():
    _Loader.add_implicit_resolver(f"tag:yaml.org,2002:{_tag}", re.compile(f"(?:{_pattern})$"), None)


def read_spec(path: Path) -> dict[str, Any]:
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
            document = yaml.load(content, _Loader)
    if not isinstance(document, dict):
        raise InvalidSpec(f"{path} must hold keys with their values, such as `rounds: 20`")
    document.pop("$schema", None)
    return document


def read_value(text: str, source: str) -> Any:
    """One value, as it would be read from a spec file."""
    with _reporting(source):
        return yaml.load(text, _Loader)


def _refusal(node: yaml.Node, problem: str) -> yaml.YAMLError:
    return yaml.constructor.ConstructorError(None, None, problem, node.start_mark)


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
