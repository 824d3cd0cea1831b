"""Resolves a device's name to the CPU or a GPU that works, and tells a GPU's errors apart."""

import ctypes
import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager

from fedmill_client.errors import Invalid, Unavailable

MOST_NARROWINGS = 2
"""How often a round's tiles are made smaller for a GPU that runs out of memory."""
_OUT_OF_MEMORY = re.compile(
    "out of memory|CUBLAS_STATUS_ALLOC_FAILED|cudaErrorMemoryAllocation", re.IGNORECASE
)
_CUDA_ERROR = re.compile("CUDA( driver)? error|CUBLAS_STATUS_")

log = logging.getLogger("fedmill")


class OutOfDeviceMemory(Unavailable):
    """Smaller tiles may fit."""


class DeviceLost(Unavailable):
    """Most CUDA errors stick: every later call of the same process fails too."""


def resolve_device(name: str) -> str:
    """``auto``, ``cpu``, ``cuda`` or ``cuda:N`` as ``cpu`` or ``cuda:N``. Only ``auto`` falls back."""
    name = name.strip().lower()
    if name == "cpu" or (name == "auto" and not has_driver()):
        return "cpu"
    if name == "auto":
        try:
            return resolve_device("cuda")
        except Invalid as error:
            log.warning("using the CPU: %s", error)
            return "cpu"
    if not (match := re.fullmatch(r"cuda(?::([0-9]{1,4}))?", name)):
        raise Invalid(f"unknown device {name!r}; use auto, cpu, cuda or cuda:N")
    if not has_driver():
        raise Invalid(f"device {name} needs an NVIDIA driver, and this machine has none; use cpu")
    try:
        import torch
    except ImportError:
        raise Invalid(f"device {name} needs torch, which comes with fedmill[server]") from None
    index, count = int(match[1] or 0), torch.cuda.device_count()
    if not count:
        raise Invalid(f"device {name} needs a visible GPU and a CUDA build of torch; torch sees no GPU")
    if index >= count:
        raise Invalid(f"there is no device {name}; the last is cuda:{count - 1}")
    try:
        _try(f"cuda:{index}")
    except Exception as error:
        raise Invalid(f"device {name} is listed, but torch cannot run on it: {_first_line(error)}") from error
    return f"cuda:{index}"


def describe_device(device: str) -> str:
    """A resolved device in words, such as ``cuda:0 (NVIDIA H100)``."""
    if not device.startswith("cuda"):
        return device
    import torch

    return f"{device} ({torch.cuda.get_device_name(device)})"


def has_driver() -> bool:
    """Asked before torch is, whose import takes seconds."""
    try:
        ctypes.CDLL("libcuda.so.1")
    except OSError:
        return False
    return True


@contextmanager
def device_faults(device: str) -> Iterator[None]:
    """torch raises all of these as ``RuntimeError``, and only their text tells them apart."""
    try:
        yield
    except RuntimeError as error:
        if device.startswith("cuda") and _OUT_OF_MEMORY.search(str(error)):
            raise OutOfDeviceMemory(f"{device} ran out of memory") from error
        if device.startswith("cuda") and _CUDA_ERROR.search(str(error)):
            raise DeviceLost(f"{device} failed with {_first_line(error)}") from error
        raise


def _try(device: str) -> None:
    """Runs a kernel of each library that ours use. A build of torch may lack those of this GPU."""
    import torch

    ones = torch.ones(8, 8, dtype=torch.float64, device=device)
    if (total := (ones @ ones).sort().values.sum().item()) != 8**3:
        raise ArithmeticError(f"a test sum gave {total}")


def _first_line(error: Exception) -> str:
    return (str(error).strip().splitlines() or [type(error).__name__])[0][:300]
