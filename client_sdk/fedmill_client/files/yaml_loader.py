"""PyYAML's safe loader, made strict about people's slips and about what aliases add."""

import re
from typing import Any, ClassVar

import yaml

MAX_REPEATED_BYTES = 4 << 20
"""What aliases may add to a document, which is all that a coordinator takes as one body."""
_TAG = "tag:yaml.org,2002:"


class Loader(yaml.SafeLoader):
    """Reads scalars as YAML 1.2 and JSON do: ``1e-5`` is a number, and ``no``, ``007`` and dates are text."""

    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {}  # type: ignore[misc]

    def __init__(self, stream: str | bytes) -> None:
        super().__init__(stream)
        self._sizes: dict[yaml.Node, int] = {}
        """About how long each finished node is as JSON, with its aliases written out."""
        self._repeated = 0

    def scan_flow_scalar(self, style: str) -> Any:
        """Joins the two escapes in which JSON writes a character such as an emoji."""
        try:
            token = super().scan_flow_scalar(style)
            token.value = token.value.encode("utf-16-le", "surrogatepass").decode("utf-16-le")
        except (OverflowError, ValueError):
            problem = "an escape in these quotes names no character"
            raise yaml.constructor.ConstructorError(None, None, problem, self.get_mark()) from None
        return token

    def compose_node(self, parent: Any, index: Any) -> Any:
        """Checks each node as it was written, before any merge has changed or multiplied it."""
        event = self.peek_event()  # type: ignore[no-untyped-call]
        node = super().compose_node(parent, index)
        assert node is not None
        if isinstance(event, yaml.AliasEvent):
            self._count_alias(event, node)
        elif isinstance(node, yaml.ScalarNode):
            self._sizes[node] = len(node.value) + 1
        elif isinstance(node, yaml.MappingNode):
            self._check_keys(node)
            self._sizes[node] = 2 + sum(self._sizes[part] for pair in node.value for part in pair)
        else:
            self._sizes[node] = 2 + sum(self._sizes[item] for item in node.value)
        return node

    def construct_object(self, node: yaml.Node, deep: bool = False) -> Any:
        try:
            return super().construct_object(node, deep)
        except (AttributeError, LookupError, OverflowError, TypeError, ValueError):
            # PyYAML takes a tag's word for what follows it, as in `!!bool maybe`.
            raise _refusal(node, f"this cannot be read as {node.tag.replace(_TAG, '!!')}") from None

    def construct_scalar(self, node: Any) -> Any:
        if node.style is None and re.fullmatch(r"[-+]?\d[\d.]*,\d+", node.value):
            raise _refusal(
                node, f"{node.value} is ambiguous; write a number as 0.05 or 1000, and text in quotes"
            )
        return super().construct_scalar(node)

    def _count_alias(self, alias: yaml.AliasEvent, node: yaml.Node) -> None:
        if node not in self._sizes:
            raise _refusal(alias, f"the alias *{alias.anchor} stands inside the value that it names")
        self._repeated += self._sizes[node]
        if self._repeated > MAX_REPEATED_BYTES:
            raise _refusal(
                alias, f"aliases repeat more than {MAX_REPEATED_BYTES >> 20} MiB here, which no spec can hold"
            )

    def _check_keys(self, node: yaml.MappingNode) -> None:
        seen: set[Any] = set()
        for key, value in node.value:
            if not isinstance(key, yaml.ScalarNode):
                continue
            # 1 and "1" would be one key in JSON, and 1 and 1.0 one in Python.
            readings = {key.value}
            if key.tag.removeprefix(_TAG) in ("null", "bool", "int", "float"):
                readings.add(self.construct_object(key))
            if seen & readings:
                raise _refusal(key, f"the key {key.value!r} is given twice")
            seen |= readings
            if node.flow_style and value.start_mark.index == value.end_mark.index:
                # YAML would read {lr:0.05} as a key alone, and {lr: 0,05} as 0 and a key alone.
                raise _refusal(
                    key, f"{key.value!r} has no value; write entries as in {{lr: 0.05, epochs: 2}}"
                )


for _name, _pattern in {
    "null": r"~|null|Null|NULL|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"[-+]?(0|[1-9][0-9]*(_[0-9]{3})*)",
    "float": r"[-+]?(\.[0-9]+|[0-9]+\.[0-9]*)([eE][-+]?[0-9]+)?|[-+]?[0-9]+[eE][-+]?[0-9]+",
    "merge": r"<<",
}.items():
    Loader.add_implicit_resolver(_TAG + _name, re.compile(f"(?:{_pattern})$"), None)


def _refusal(place: Any, problem: str) -> yaml.YAMLError:
    return yaml.constructor.ConstructorError(None, None, problem, place.start_mark)
