import json

import pytest

from fedmill_client.errors import InvalidSpec
from fedmill_client.files.spec_file import read_spec, read_value

SPEC = {"name": "sepsis", "sites": ["oslo"], "config": {"lr": 0.001, "note": "blåbær"}}
YAML = "# A first try\nname: sepsis\nsites: [oslo]\nconfig:\n  lr: 1e-3\n  note: blåbær\n"
JSON = json.dumps({"$schema": "spec.schema.json", **SPEC}, indent="\t", ensure_ascii=False)


@pytest.mark.parametrize(("name", "text"), [("spec.yaml", YAML), ("SPEC.JSON", JSON), ("spec.txt", YAML)])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_as_windows_saves_it_reads_like_a_clean_one(tmp_path, name, text, encoding):
    (tmp_path / name).write_text(f"\n{text}\n\n", encoding, newline="\r\n")

    assert read_spec(tmp_path / name) == SPEC


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("1e-5", 0.00001),
        ("10_000", 10000),
        ("[no, on, 007, 2026-01-02, 12:30]", ["no", "on", "007", "2026-01-02", "12:30"]),
        ("[True, null]", [True, None]),
        ("[1,2]", [1, 2]),
        ("'0,1'", "0,1"),
        ("{a: &base {x: 1}, b: {<<: *base, y: 2}}", {"a": {"x": 1}, "b": {"x": 1, "y": 2}}),
        ("[[&a {<<: {x: 1}, x: 2}], {<<: *a}]", [[{"x": 2}], {"x": 2}]),
    ],
)
def test_a_value_means_what_it_looks_like(text, value):
    assert read_value(text, "value") == value


@pytest.mark.parametrize(
    ("suffix", "content", "message"),
    [
        ("yaml", "rounds: 1\nrounds: 2", "line 2: the key 'rounds' is given twice"),
        ("yaml", "config:\n\tlr: 1", "line 2: YAML is indented with spaces"),
        ("yaml", "name: x\nsites: *", "line 2: a value that begins with * needs quotes"),
        ("yaml", "frozen: [head.*, *.bias]", "line 1: a value that begins with * needs quotes"),
        ("yaml", "```yaml\nname: x\n```", "line 1: this is a Markdown fence"),
        ("yaml", "name:\xa0x\nrounds: 1", "line 1: there is a no-break space"),
        ("yaml", "name: x\nrounds:1\nsites: [a]", "line 2: a key's colon needs a space"),
        ("yaml", "name: x\nrounds = 1\nsites: [a]", "line 2: write `key: value`"),
        ("yaml", "config: {lr:0.05}", "line 1: 'lr:0.05' has no value"),
        ("yaml", "config: {lr: 0,05}", "line 1: '05' has no value"),
        ("yaml", "config:\n  lr: 0,05", "line 2: 0,05 is ambiguous"),
        ("yaml", "# a * here\nsites: [a", "line 2: while parsing a flow sequence"),
        ("yaml", "name: x\n---\nname: y", "line 2: expected a single document"),
        ("yaml", "name: !!python/name:os.getcwd", "line 1: could not determine a constructor"),
        ("yaml", "config: {1: a, 1.0: b}", "line 1: the key '1.0' is given twice"),
        ("yaml", "name: x\nrounds: !!bool maybe", "line 2: this cannot be read as !!bool"),
        ("yaml", "name: x\ndata: &a [1, *a]", "line 2: the alias *a stands inside the value that it names"),
        ("yaml", "data: &a {<<: *a}", "line 1: the alias *a stands inside"),
        ("json", '{"config": ' + "[" * 600 + "]" * 600 + "}", "nested too deeply"),
        ("yaml", r'name: "\UFFFFFFFF"', "line 1: an escape in these quotes names no character"),
        ("yaml", r'name: "\ud800"', "line 1: an escape in these quotes names no character"),
        ("yaml", "- name: x", "must hold keys with their values"),
        ("yaml", "name: blåbær".encode("cp1252"), "is not plain text in UTF-8"),
        ("yaml", "[" * 1000, "nested too deeply"),
        ("json", " \n", "is empty"),
        ("json", '{"rounds": 1, "rounds": 2}', "the key 'rounds' is given twice"),
        ("json", '{\n"rounds": 1,\n}', "line 2: JSON allows no comma after the last item"),
        ("json", '{\n// why\n"rounds": 1}', "line 2: JSON has no comments"),
        ("json", "{“rounds”: 1}", "line 1: JSON needs plain quotes"),
        ("json", '{"note": "a # b"\n"rounds": 1}', "line 2: Expecting ',' delimiter"),
    ],
    ids=lambda value: ascii(value)[:30],
)
def test_a_slip_is_explained_with_its_line(tmp_path, suffix, content, message):
    file = tmp_path / f"spec.{suffix}"
    file.write_bytes(content if isinstance(content, bytes) else content.encode())

    with pytest.raises(InvalidSpec) as refusal:
        read_spec(file)

    assert str(file) in refusal.value.detail
    assert message in refusal.value.detail


def aliased(first, level, levels):
    """A spec in which each level is written in terms of the one before it, ``*``."""
    lines = [f"  l{n + 1}: &l{n + 1} {level.replace('*', f'*l{n} ')}" for n in range(levels)]
    return "\n".join(["name: x", "data:", f"  l0: &l0 {first}", *lines])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        pytest.param(aliased("x", "[*,*,*,*,*,*,*,*,*]", 10), "aliases repeat more than 4 MiB", id="lists"),
        pytest.param(aliased("[]", "[*,*]", 60), "aliases repeat", id="empty lists"),
        pytest.param(aliased("x", "{a: *, b: *}", 60), "aliases repeat", id="mappings"),
        pytest.param(aliased("{a: 1}", "{<<: [*,*,*,*]}", 30), "aliases repeat", id="merges"),
        pytest.param(aliased("x" * 10_000, "[*,*,*,*,*,*,*,*,*,*]", 3), "aliases repeat", id="long text"),
        pytest.param(aliased("x", "[" * 20 + "*" + "]" * 20, 60), "nested too deeply", id="depth"),
    ],
)
def test_aliases_cannot_blow_a_small_file_up(tmp_path, text, message):
    (tmp_path / "spec.yaml").write_text(text)
    with pytest.raises(InvalidSpec, match=message):
        read_spec(tmp_path / "spec.yaml")
    with pytest.raises(InvalidSpec, match=message):
        read_value(text, "value")


def test_thousands_of_sites_can_share_one_alias():
    uri = "file:" + "folder/" * 20 + "rows.csv"
    assert read_value(f"[&uri {uri}" + ", *uri" * 9_999 + "]", "value") == [uri] * 10_000
