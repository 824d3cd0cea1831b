import pytest

from fedmill_client.errors import TensorMismatch
from fedmill_client.wire.compatibility import check_compatible
from fedmill_client.wire.header import build_header

MODEL = {"w": ("F32", (2, 200)), "n": ("I64", ()), "mask": ("BOOL", (2,)), "fixed": ("F32", (1,))}
INT8 = {"w": ("I8", (2, 200)), "__scale__.w": ("F32", (2,))}


def check(changes, delta=False, int8=False):
    layout = {name: form for name, form in {**MODEL, **changes}.items() if form}
    return check_compatible(MODEL, build_header(layout)[1], frozen=["fix*"], delta=delta, int8=int8)


@pytest.mark.parametrize(
    ("changes", "options"),
    [
        ({"fixed": None, "w": ("BF16", (2, 200)), "n": ("U8", ())}, {}),
        ({"mask": ("I8", (2,))}, {"delta": True}),
        (INT8, {"delta": True, "int8": True}),
    ],
)
def test_it_fits(changes, options):
    assert check(changes, **options) is None


@pytest.mark.parametrize(
    ("changes", "options", "message"),
    [
        ({"w": None, "W": MODEL["w"]}, {}, "'w' is missing, and tensor 'W' is not in the model"),
        ({"w": ("F32", (200, 2))}, {}, r"'w' has shape \[200, 2\]; the model's is \[2, 200\]"),
        ({"fixed": ("F32", (2,))}, {}, "'fixed' has shape"),
        ({"n": ("F32", ())}, {}, "'n' has type F32.*an integer type"),
        ({"n": ("BOOL", ())}, {}, "'n' has type BOOL"),
        ({"mask": ("I8", (2,))}, {}, "'mask' has type I8.*send BOOL"),
        (INT8, {"delta": True}, "'w' has type I8.*a float type"),
        (INT8, {"int8": True}, "'w' has type I8"),
        ({**INT8, "__scale__.w": None}, {"delta": True, "int8": True}, "needs '__scale__.w'"),
        ({**INT8, "__scale__.w": ("F32", (1,))}, {"delta": True, "int8": True}, r"F32 of shape \[2\]"),
        ({"__scale__.w": ("F32", (2,))}, {"delta": True, "int8": True}, "'__scale__.w' is not in the model"),
    ],
)
def test_a_misfit_names_the_tensor(changes, options, message):
    with pytest.raises(TensorMismatch, match=message):
        check(changes, **options)
