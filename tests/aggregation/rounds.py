"""Runs rounds on dicts of arrays, through real files."""

import hashlib
import itertools
import threading
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file

from fedmill.aggregation.engine.aggregation import Aggregation, Result, Update
from fedmill.aggregation.method import Method
from fedmill.aggregation.stages import stages
from fedmill_client.wire.tensors import TensorFile

RULES = {
    "mean": {"type": "mean"},
    "unweighted": {"type": "mean", "weighted": False},
    "sum": {"type": "sum"},
    "median": {"type": "median"},
    "trimmed_mean": {"type": "trimmed_mean", "trim": 0.25},
    "krum": {"type": "krum", "byzantine": 1},
    "multi_krum": {"type": "krum", "byzantine": 2, "keep": 3},
    "bulyan": {"type": "bulyan", "byzantine": 1},
    "geometric_median": {"type": "geometric_median"},
}
"""The table of rules that every law is crossed with. Each works with seven updates."""
ROBUST = ["median", "trimmed_mean", "krum", "multi_krum", "bulyan", "geometric_median"]


class Requests:
    """A file behind range requests, which it records."""

    def __init__(self, path):
        self.data = path.read_bytes()
        self.size = len(self.data)
        self.log, self.threads = [], set()

    def read(self, offset, length):
        assert length > 0
        assert 0 <= offset <= self.size - length
        self.log.append((offset, length))
        self.threads.add(threading.get_ident())
        return self.data[offset : offset + length]


@dataclass
class Outcome:
    path: Path
    result: Result

    def __getitem__(self, name):
        return load_file(self.path)[name]

    @property
    def tensors(self):
        return load_file(self.path)

    @property
    def bytes(self):
        state = self.result.state.tensors
        return self.path.read_bytes(), state and state.read_bytes()

    @property
    def measurements(self):
        return self.result.measurements


class Bench:
    def __init__(self, directory, device="cpu"):
        self.directory, self.device, self._numbers = directory, device, itertools.count()

    def path(self):
        return self.directory / f"file-{next(self._numbers)}"

    def save(self, tensors, metadata=None):
        """Anything but a dict is the float32 tensor ``w``."""
        if isinstance(tensors, Path):
            return tensors
        path = self.path()
        TensorFile(tensors if isinstance(tensors, dict) else {"w": f32(tensors)}, metadata).save(path)
        return path

    def updates(self, sent, examples=None, delta=False):
        return [
            item
            if isinstance(item, Update)
            else Update(
                f"s{row:03}", self.save(item, {"metrics": "x" * row}), examples[row] if examples else 1, delta
            )
            for row, item in enumerate(sent)
        ]

    def round(self, model, sent, method=None, *, examples=None, delta=False, shards=1, wrap=None, **options):
        """Does every job in a fresh ``Aggregation``. ``wrap`` makes each file a source of another kind."""
        wrap = wrap or (lambda path: path)
        method, model = Method.model_validate(method or {}), wrap(self.save(model))
        updates = [
            replace(update, source=wrap(update.source), base=update.base and wrap(update.base))
            for update in self.updates(sent, examples, delta)
        ]
        earlier = {}
        for stage, jobs in stages(method, shards):
            outputs = [self.path() for _ in range(jobs)]
            for index in reversed(range(jobs)):
                aggregation = Aggregation(
                    method, model, updates, device=self.device, shards=shards, **options
                )
                result = aggregation.step(stage, index, earlier, outputs[index], self.path())
            earlier[stage] = [wrap(path) for path in outputs]
        assert result.sha256 == hashlib.sha256(outputs[0].read_bytes()).hexdigest()
        return Outcome(outputs[0], result)


def f32(values):
    return np.array(values, np.float32)


def network(random, scale=1.0):
    """Every group of tensors and every awkward shape."""
    return {
        "conv.weight": (scale * random.normal(size=(9, 7, 5))).astype(np.float32),
        "bn.running_var": (scale * random.random(6)).astype(np.float32),
        "bn.weight": (scale * random.normal(size=6)).astype(np.float32),
        "half": (scale * random.normal(size=(3, 11))).astype(np.float16),
        "double": scale * random.normal(size=70),
        "scalar": f32(scale * random.normal()),
        "empty": np.zeros((0, 4), np.float32),
        "steps": np.array(random.integers(100)),
        "histogram": random.integers(20, size=9).astype(np.uint8),
        "mask": random.random(5) < 0.5,
    }


def federation(seed=0, sites=7):
    random = np.random.default_rng(seed)
    return network(random), [network(random) for _ in range(sites)]
