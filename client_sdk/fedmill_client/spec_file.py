"""Reading a spec from a YAML or JSON file."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, ClassVar

import yaml

from fedmill_client.errors import InvalidSpec


class _Loader(yaml.SafeLoader):
    """Reads scalars as YAML 1.2 and JSON do: ``1e-5`` is a number, and ``no``, ``007`` and dates are text."""

    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {}  # type: ignore[misc]

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    raise yaml.MarkedYAMLError(
                        None, None, f"the key {key.value!r} is given twice", key.start_mark
                    )
                seen.add(key.value)
        return super().construct_mapping(node, deep)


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
    with _reporting(str(path)):
        document = json.loads(content) if path.suffix.lower() == ".json" else yaml.load(content, _Loader)
    if not isinstance(document, dict):
        raise InvalidSpec(f"{path} must hold keys with their values, such as `rounds: 20`")
    document.pop("$schema", None)
    return document


def read_value(text: str, source: str) -> Any:
    """One value, as it would be read from a spec file."""
    with _reporting(source):
        return yaml.load(text, _Loader)


@contextmanager
def _reporting(source: str) -> Iterator[None]:
    try:
        yield
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark
        where = f", line {mark.line + 1}, column {mark.column + 1}" if mark else ""
        raise InvalidSpec(f"{source}{where}: {error.problem}") from None
    except (yaml.YAMLError, ValueError) as error:
        raise InvalidSpec(f"{source}: {' '.join(str(error).split())}") from None
