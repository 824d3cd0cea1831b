"""The models that go round."""

import numpy as np

from benchmarks.aggregation.inputs import resnet18_shapes

MODELS = {"tiny": {"weight": (10_000,)}, "resnet18": resnet18_shapes()}


def random_model(name: str) -> dict[str, np.ndarray]:
    random = np.random.default_rng(0)
    return {
        key: random.random(shape, np.float32) if shape else np.array(0) for key, shape in MODELS[name].items()
    }
