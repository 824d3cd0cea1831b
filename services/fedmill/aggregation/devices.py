"""Resolves a device's name to the CPU or a GPU."""

import ctypes
import re

from fedmill_client.errors import Invalid


def resolve_device(name: str) -> str:
    """``auto``, ``cpu``, ``cuda`` or ``cuda:N`` as ``cpu`` or ``cuda:N``. Only ``auto`` falls back."""
    name = name.strip().lower()
    if name == "cpu":
        return name
    if name == "auto":
        return "cuda:0" if _has_driver() and _gpu_count() else "cpu"
    if not (match := re.fullmatch(r"cuda(?::([0-9]{1,4}))?", name)):
        raise Invalid(f"unknown device {name!r}; use auto, cpu, cuda or cuda:N")
    if not _has_driver():
        raise Invalid(f"device {name} needs an NVIDIA driver, and this machine has none; use cpu")
    index, count = int(match[1] or 0), _gpu_count()
    if not count:
        raise Invalid(f"device {name} needs a visible GPU and a CUDA build of torch; torch sees no GPU")
    if index >= count:
        raise Invalid(f"there is no device {name}; the last is cuda:{count - 1}")
    return f"cuda:{index}"


def describe_device(device: str) -> str:
    """A resolved device in words, such as ``cuda:0 (NVIDIA H100)``."""
    if not device.startswith("cuda"):
        return device
    import torch

    return f"{device} ({torch.cuda.get_device_name(device)})"


def _has_driver() -> bool:
    """Asked before torch is, whose import takes seconds."""
    try:
        ctypes.CDLL("libcuda.so.1")
    except OSError:
        return False
    return True


def _gpu_count() -> int:
    import torch

    return torch.cuda.device_count()
