"""Seeded models and updates with the tensors of ResNet-18: 11.7M values in 122 tensors, 47 MB."""

import ctypes
import mmap
from pathlib import Path

import numpy as np

from fedmill_client.wire.tensors import TensorFile


def resnet18_shapes() -> dict[str, tuple[int, ...]]:
    shapes = {"fc.weight": (1000, 512), "fc.bias": (1000,)}

    def convolution(name: str, norm: str, inputs: int, outputs: int, kernel: int) -> None:
        shapes[f"{name}.weight"] = (outputs, inputs, kernel, kernel)
        shapes.update(
            {f"{norm}.{part}": (outputs,) for part in ("weight", "bias", "running_mean", "running_var")}
        )
        shapes[f"{norm}.num_batches_tracked"] = ()

    convolution("conv1", "bn1", 3, 64, 7)
    inputs = 64
    for layer, width in enumerate((64, 128, 256, 512), start=1):
        for block in (f"layer{layer}.0", f"layer{layer}.1"):
            convolution(f"{block}.conv1", f"{block}.bn1", inputs, width, 3)
            convolution(f"{block}.conv2", f"{block}.bn2", width, width, 3)
            if inputs != width:
                convolution(f"{block}.downsample.0", f"{block}.downsample.1", inputs, width, 1)
            inputs = width
    return shapes


def pin(path: Path) -> None:
    """Keeps a file in the page cache until this process ends, where its limits allow that.

    A kernel that reclaims idle memory would otherwise have some contestants wait for the disk.
    """
    libc = ctypes.CDLL(None)
    libc.mmap.restype = ctypes.c_void_p
    with path.open("rb") as file:
        size, flags = ctypes.c_size_t(path.stat().st_size), mmap.MAP_SHARED
        address = libc.mmap(None, size, mmap.PROT_READ, flags, file.fileno(), ctypes.c_long(0))
    libc.mlock(ctypes.c_void_p(address), size)


def write_round(directory: Path, *, sites: int, distinct: int, copies: int = 1) -> Path:
    """``model`` and ``update-N`` files, of ``copies`` networks side by side.

    Updates past the first ``distinct`` are links to those, so that a large round still fits the page cache.
    """
    directory.mkdir(parents=True)
    random = np.random.default_rng(0)
    model = {
        name: random.random(shape, np.float32) if shape else np.array(100)
        for name, shape in resnet18_shapes().items()
    }

    def save(tensors: dict[str, np.ndarray], name: str, metadata: dict[str, str]) -> None:
        repeated = {f"{copy}.{key}": value for copy in range(copies) for key, value in tensors.items()}
        # One write leaves the file in large folios, which are cheaper to map for every contestant.
        (directory / name).write_bytes(b"".join(TensorFile(repeated, metadata).chunks()))
        pin(directory / name)

    save(model, "model", {})
    for site in range(sites):
        if site >= distinct:
            (directory / f"update-{site:05}").hardlink_to(directory / f"update-{site % distinct:05}")
            continue
        update = {
            name: value + (random.random(value.shape, np.float32) - 0.5) / 50 if value.shape else value + site
            for name, value in model.items()
        }
        save(update, f"update-{site:05}", {"metrics": f'{{"loss": {random.random()}}}'})
    return directory
