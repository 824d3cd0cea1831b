"""fedmill reads and writes safetensors by itself, so it is held to the library in both directions."""

import json

import numpy as np
import pytest
import safetensors
import safetensors.torch
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from fedmill_client.errors import MalformedFile
from fedmill_client.wire import tensors
from fedmill_client.wire.dtypes import DTYPES
from fedmill_client.wire.header import read_header
from tests.client.wire.arrays import arrays, bits, seeded

names = st.text(st.characters(categories=["L", "N", "P", "S"]), min_size=1, max_size=5).filter(
    str.isprintable
)
models = st.dictionaries(names, arrays(), min_size=1, max_size=4)
metadata = st.dictionaries(st.text(max_size=4), st.text(max_size=4), max_size=2)
ENTRY = '{"dtype":"U8","shape":[2],"data_offsets":[0,2]}'


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("tensors") / "model.safetensors"


def ours(model, metadata=None):
    return b"".join(tensors.TensorFile(model, metadata).chunks())


def header_of(data):
    return read_header(lambda offset, length: data[offset : offset + length], len(data))


def read_by_library(data):
    return {
        name: (DTYPES[entry["dtype"]], tuple(entry["shape"]), bytes(entry["data"]))
        for name, entry in safetensors.deserialize(data)
    }


def read_by_us(path, data, framework="numpy"):
    path.unlink(missing_ok=True)
    path.write_bytes(data)
    return {name: bits(tensors.to_numpy(value)) for name, value in tensors.load(path, framework).items()}


def file_with(header, body=b"ab"):
    text = header.encode()
    return len(text).to_bytes(8, "little") + text + body


@seeded
@given(models, metadata)
def test_the_library_reads_what_we_write(path, model, metadata):
    path.unlink(missing_ok=True)
    tensors.TensorFile(model, metadata).save(path)
    assert read_by_library(path.read_bytes()) == {name: bits(array) for name, array in model.items()}
    with safetensors.safe_open(path, "numpy") as file:
        assert (file.metadata() or {}) == metadata


@seeded
@given(models, metadata, st.sampled_from(["numpy", "torch"]))
def test_we_read_what_the_library_writes(path, model, metadata, framework):
    as_torch = {name: tensors.to_framework(array.copy(), "torch") for name, array in model.items()}
    data = safetensors.torch.save(as_torch, metadata or None)
    assert read_by_us(path, data, framework) == {name: bits(array) for name, array in model.items()}
    assert header_of(data).metadata == metadata


@seeded
@given(models, st.data())
def test_bytes_do_not_depend_on_the_ranges_read(model, data):
    whole = ours(model)
    start, end = sorted(data.draw(st.integers(0, len(whole))) for _ in range(2))
    file = tensors.TensorFile(model)
    assert file.size == len(whole)
    assert b"".join(file.chunks(start, end)) == whole[start:end]


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.int64, torch.bool])
def test_torch_tensors_are_written_as_the_user_sees_them(dtype):
    base = torch.arange(6).reshape(2, 3).to(dtype)
    model = {
        "base": base,
        "tied": base,
        "transposed": base.T,
        "column": base[:, 1],
        "expanded": base[0].expand(2, 3),
        "scalar": base[1, 1],
        "empty": base[:0],
        "sparse": base.to_sparse(),
        "parameter": torch.nn.Parameter(base, requires_grad=dtype.is_floating_point),
    }
    loaded = safetensors.torch.load(ours(model))
    for name, tensor in model.items():
        torch.testing.assert_close(loaded[name], tensor.to_dense(), rtol=0, atol=0)


def test_big_endian_arrays_and_scalars_keep_their_values():
    loaded = safetensors.torch.load(ours({"a": np.array([1, 2], ">i4"), "b": np.float32(3)}))
    assert {name: tensor.tolist() for name, tensor in loaded.items()} == {"a": [1, 2], "b": 3}


@pytest.mark.parametrize("padding", range(8))
def test_unaligned_tensors_are_read(path, padding):
    header = {
        "a": {"dtype": "U8", "shape": [1], "data_offsets": [0, 1]},
        "b": {"dtype": "F64", "shape": [2], "data_offsets": [1, 17]},
    }
    data = file_with(json.dumps(header) + " " * padding, b"\7" + np.array([1.5, 2.5]).tobytes())
    assert read_by_us(path, data, "torch") == read_by_library(data)
    assert tensors.load(path)["b"].flags.aligned


def test_changing_a_loaded_tensor_leaves_the_file_alone(path):
    read_by_us(path, data := ours({"a": np.zeros(2)}))
    tensors.load(path)["a"][:] = 1
    assert path.read_bytes() == data


@settings(seeded, max_examples=400)
@given(st.data())
def test_a_damaged_file_that_we_accept_is_read_alike_by_the_library(path, data):
    model = {"a": np.ones((2, 1), "f4"), "b": np.zeros(0, "i8"), "c": np.array(True)}
    damaged = bytearray(ours(model, {"k": "v"}))
    at = data.draw(st.integers(0, len(damaged)))
    damaged[at : at + data.draw(st.integers(0, 1))] = data.draw(
        st.text('01289-.e ,"[]{}\\\0', max_size=1)
    ).encode()
    try:
        read = read_by_us(path, damaged)
    except MalformedFile:
        with pytest.raises(safetensors.SafetensorError):
            safetensors.deserialize(bytes(damaged))
    else:
        assert read == read_by_library(bytes(damaged))


@pytest.mark.parametrize(
    "data",
    [
        b"",
        b"\xff" * 16,
        file_with(f'{{"a":{ENTRY}}}', b"a"),
        file_with(f'{{"a":{ENTRY}}}', b"abc"),
        file_with(f'{{"a":{ENTRY},"b":{ENTRY}}}'),
        file_with(f'{{"a":{ENTRY.replace("0,2", "1,3")}}}', b"abc"),
        file_with(f'{{"a":{ENTRY.replace("0,2", "-0,2")}}}'),
        file_with(f'{{"a":{ENTRY.replace("[2]", "[3]")}}}'),
        file_with(f'{{"a":{ENTRY.replace("[2]", "[2.0]")}}}'),
        file_with(f'{{"a":{ENTRY.replace("[2]", "[2,true]")}}}'),
        file_with(f'{{"a":{ENTRY.replace("U8", "u8")}}}'),
        file_with(f'{{"a":{ENTRY[:-1]},"note":NaN}}}}'),
        file_with(f'{{"a":{ENTRY},"__metadata__":{{"k":1}}}}'),
        file_with(f'{{"a":{ENTRY},"__metadata__":{{"k":"\\ud800"}}}}'),
        file_with(f'{{"a":{ENTRY},"__metadata__":{{"\\ud800":"v"}}}}'),
        file_with(f'\ufeff{{"a":{ENTRY}}}'),
        file_with(f"[{ENTRY}]"),
    ],
)
def test_we_refuse_what_the_library_refuses(data):
    with pytest.raises(safetensors.SafetensorError):
        safetensors.deserialize(data)
    with pytest.raises(MalformedFile):
        header_of(data)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (file_with("{}", b""), "no tensors"),
        (file_with(f'{{"a":{ENTRY},"a":{ENTRY}}}'), "twice"),
        (file_with(f'{{"":{ENTRY}}}'), "printable"),
        (file_with(f'{{"a\\u0000":{ENTRY}}}'), "printable"),
    ],
)
def test_we_also_refuse_what_makes_no_model(data, cause):
    with pytest.raises(MalformedFile, match=cause):
        header_of(data)
