import pytest

from fedmill.aggregation.devices import resolve_device
from fedmill.aggregation.engine import parallel
from fedmill.aggregation.files import tiles
from tests.aggregation.rounds import Bench

GPU = resolve_device("auto")


@pytest.fixture(params=["cpu", "torch:cpu", *([GPU] if GPU != "cpu" else [])])
def each_device(request, tmp_path):
    """A bench on each implementation of the kernels, and on a GPU where there is one."""
    return Bench(tmp_path, request.param)


@pytest.fixture
def bench(tmp_path):
    return Bench(tmp_path)


@pytest.fixture
def tile_width(monkeypatch):
    """Sets the widest tile, so that a small model has many and is worked on by threads."""

    def narrow(width):
        monkeypatch.setattr(tiles, "MAX_WIDTH", width)
        monkeypatch.setattr(parallel, "MIN_THREADED_VALUES", 0)

    return narrow
