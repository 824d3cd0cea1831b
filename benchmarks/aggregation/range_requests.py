"""Prints the range requests and bytes with which a rule reads its updates. Usage: range_requests.py METHOD SITES VALUES

An object store gets one GET for each.
"""

import json
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from fedmill.aggregation import Update, aggregate
from fedmill_client.wire.tensors import TensorFile

method, sites, values = json.loads(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3])
lengths = []


class Counted:
    def __init__(self, seed):
        self._data = b"".join(
            TensorFile({"w": np.random.default_rng(seed).random(values, np.float32)}).chunks()
        )
        self.size = len(self._data)

    def read(self, offset, length):
        lengths.append(length)
        return self._data[offset : offset + length]


with TemporaryDirectory() as directory:
    TensorFile({"w": np.zeros(values, np.float32)}).save(model := Path(directory, "model"))
    aggregate(
        model, [Update(str(site), Counted(site)) for site in range(sites)], Path(directory, "out"), method
    )
print(len(lengths), sum(lengths))
