"""Fashion-MNIST, split unevenly by label. The data is by H. Xiao, K. Rasul and R. Vollgraf of Zalando (MIT)."""

import gzip
from pathlib import Path

import numpy as np
import torch

CONCENTRATION = 0.3
"""Of the Dirichlet draw that shares out each kind of garment. The lower, the more uneven."""


def parse_with_data(parser):
    """Parses the command line with one more option: ``--data``, the folder of the images."""
    parser.add_argument(
        "--data", type=Path, default="/usr/share/datasets/fashion-mnist", help="the four .gz files"
    )
    options = parser.parse_args()
    if not options.data.is_dir():
        parser.error(f"there is no {options.data}: install Debian's dataset-fashion-mnist, or pass --data")
    return options


def read(folder, part, count):
    """The first images and labels of the part ``train`` or ``t10k``."""
    with gzip.open(folder / f"{part}-images-idx3-ubyte.gz") as file:
        pixels = np.frombuffer(file.read(16 + count * 28 * 28), np.uint8, offset=16)
    with gzip.open(folder / f"{part}-labels-idx1-ubyte.gz") as file:
        labels = np.frombuffer(file.read(8 + count), np.uint8, offset=8)
    return torch.tensor(pixels).reshape(-1, 1, 28, 28) / 255, torch.tensor(labels).long()


def split(folder, sites, count, seed):
    """Each site's images and labels by kind of task. Its held-out images have the mix of its training images."""
    random = np.random.default_rng(seed)
    shares = random.dirichlet([CONCENTRATION] * len(sites), size=10)
    data = {}
    for kind, part in (("train", "train"), ("evaluate", "t10k")):
        images, labels = read(folder, part, count)
        owner = torch.tensor([random.choice(len(sites), p=shares[label]) for label in labels.tolist()])
        for index, site in enumerate(sites):
            data[site, kind] = images[owner == index], labels[owner == index]
    return data
