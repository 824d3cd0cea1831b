"""Whether an update's tensors have the names, shapes and types that the model allows."""

from collections.abc import Sequence

from fedmill_client.errors import TensorMismatch
from fedmill_client.wire.blocks import BLOCK, block_count, scale_name
from fedmill_client.wire.dtypes import COMPLEX, FLOATS, FROZEN_ONLY
from fedmill_client.wire.header import Entry, Header, Layout
from fedmill_client.wire.patterns import first_of, matches


def check_compatible(
    layout: Layout, header: Header, *, frozen: Sequence[str], delta: bool, int8: bool
) -> None:
    """Raises ``TensorMismatch``, naming the tensor. ``int8`` allows that form for a delta's floats."""
    known = set(layout)
    missing = []
    for name, (dtype, shape) in layout.items():
        entry = header.entries.get(name)
        if entry is None:
            if not matches(name, frozen):
                missing.append(name)
        elif entry.shape != shape:
            raise TensorMismatch(
                f"tensor {name!r} has shape {list(entry.shape)}; the model's is {list(shape)}", tensor=name
            )
        elif dtype in FLOATS and entry.dtype == "I8" and delta and int8 and scale_name(name) not in layout:
            _check_scales(entry, header.entries.get(scale_name(name)))
            known.add(scale_name(name))
        elif not _holds(entry.dtype, dtype, delta) and not matches(name, frozen):
            raise TensorMismatch(
                f"tensor {name!r} has type {entry.dtype}; the model's is {dtype}, so send {_wanted(dtype, delta)}",
                tensor=name,
            )
    unknown = [name for name in header.entries if name not in known]
    faults = [f"tensor {first_of(missing)} is missing"] if missing else []
    faults += [f"tensor {first_of(unknown)} is not in the model"] if unknown else []
    if faults:
        raise TensorMismatch(", and ".join(faults), tensor=(missing + unknown)[0])


def _holds(sent: str, dtype: str, delta: bool) -> bool:
    if COMPLEX in (sent, dtype) or sent in FROZEN_ONLY:
        return sent == dtype
    if dtype in FLOATS or sent in FLOATS:
        return dtype in FLOATS and sent in FLOATS
    return sent == dtype or (sent != "BOOL" and (delta or dtype != "BOOL"))


def _wanted(dtype: str, delta: bool) -> str:
    if dtype == COMPLEX:
        return COMPLEX
    return (
        "a float type" if dtype in FLOATS else "BOOL" if dtype == "BOOL" and not delta else "an integer type"
    )


def _check_scales(entry: Entry, scales: Entry | None) -> None:
    blocks = block_count(entry.count)
    if scales is None or (scales.dtype, scales.shape) != ("F32", (blocks,)):
        raise TensorMismatch(
            f"tensor {entry.name!r} is I8, so it needs {scale_name(entry.name)!r} beside it: F32 of shape "
            f"[{blocks}], one scale for each {BLOCK} values",
            tensor=entry.name,
        )
