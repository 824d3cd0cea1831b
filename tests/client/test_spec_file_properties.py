"""Any spec reads back as it was written, and any other text is refused in words."""

import json

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from fedmill_client.errors import InvalidSpec
from fedmill_client.files.spec_file import read_spec, read_value
from tests.support.properties import examples

words = st.text(max_size=5) | st.sampled_from(
    ["no", "007", "1e5", "0,5", "<<", "*a", "~", "2026-01-02", "😀"]
)
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | words,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(words, inner, max_size=3),
    max_leaves=6,
)
specs = st.dictionaries(words.filter(lambda key: key != "$schema"), values, min_size=1, max_size=3)
TAGS = [
    "binary",
    "bool",
    "float",
    "int",
    "map",
    "merge",
    "null",
    "omap",
    "pairs",
    "seq",
    "set",
    "str",
    "timestamp",
]
PIECES = [
    *("a", "1", "-1_000", "1e999", "0,5", "2026-13-01", "9" * 5000, "~", "<<: ", "&a ", "*a ", "[]", "{}"),
    *(
        "[",
        "]",
        "{",
        "}",
        ", ",
        ": ",
        "- ",
        "? ",
        "\n",
        "\n  ",
        "\t",
        '"',
        "'",
        "|",
        "#",
        "---",
        "%YAML ",
        "\0",
    ),
    *('"\\ud800"', '"\\UFFFFFFFF"', "\ufeff", "\x85", "\udc80", "!", "%ff", *(f"!!{tag} " for tag in TAGS)),
]
texts = st.lists(st.sampled_from(PIECES), max_size=8).map("".join)


class Dumper(yaml.SafeDumper):
    """Quotes all text, which PyYAML would write by the rules of YAML 1.1."""


Dumper.add_representer(str, lambda dumper, text: dumper.represent_scalar("tag:yaml.org,2002:str", text, '"'))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("specs")


def read(path, content):
    path.unlink(missing_ok=True)
    path.write_bytes(content)
    return read_spec(path)


@examples(60)
@given(specs, st.booleans(), st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]))
def test_a_spec_reads_back_from_yaml_with_its_aliases(folder, spec, flow, encoding):
    spec = {"first": spec, "again": [spec, spec]}
    text = yaml.dump(spec, Dumper=Dumper, default_flow_style=flow, sort_keys=False, allow_unicode=True)
    assert repr(read(folder / "spec.yaml", text.encode(encoding))) == repr(spec)


@examples(60)
@given(specs, st.sampled_from([None, 2]))
def test_json_means_the_same_under_either_suffix(folder, spec, indent):
    content = json.dumps(spec, indent=indent).encode()
    assert (
        repr(read(folder / "spec.json", content)) == repr(read(folder / "spec.yaml", content)) == repr(spec)
    )


@examples(40)
@given(
    st.lists(st.dictionaries(st.sampled_from("abc"), st.integers(0, 9)), min_size=1, max_size=4), st.data()
)
def test_a_mapping_overrides_what_it_merges_at_whatever_depth_each_stands(mappings, data):
    parts, expected, merged = [], [], {}
    for number, own in enumerate(mappings):
        entries = [f"<<: *m{number - 1}"] * bool(number) + [f"{key}: {value}" for key, value in own.items()]
        text = f"&m{number} {{{', '.join(entries)}}}"
        value = merged = merged | own
        for _ in range(data.draw(st.integers(0, 2))):
            text, value = f"[{text}]", [value]
        parts.append(text)
        expected.append(value)
    assert read_value(f"[{', '.join(parts)}]", "value") == expected


@examples(300)
@given(st.sampled_from(["", "key: ", '{"key": ']), texts, st.sampled_from(["spec.yaml", "spec.json"]))
def test_any_text_is_read_or_refused_by_name(folder, start, text, name):
    content = (start + text).encode(errors="surrogateescape")
    for source, attempt in {
        name: lambda: read(folder / name, content),
        "--config": lambda: read_value(text, "--config"),
    }.items():
        try:
            attempt()
        except InvalidSpec as error:
            refusal = error.detail
        else:
            continue
        assert source in refusal
