import pytest
import torch

from fedmill.aggregation.devices import describe_device, resolve_device
from fedmill_client.errors import Invalid


def test_auto_takes_a_gpu_only_if_there_is_one():
    device = resolve_device("auto")
    assert device == ("cuda:0" if torch.cuda.is_available() else "cpu")
    assert describe_device(device).startswith(device)


@pytest.mark.parametrize(
    "name", ["cuda:99", "gpu", "cuda:-1", "", *([] if torch.cuda.is_available() else ["cuda"])]
)
def test_a_device_that_is_not_there_is_an_error(name):
    with pytest.raises(Invalid, match="device"):
        resolve_device(name)
