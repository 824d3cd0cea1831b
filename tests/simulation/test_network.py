import numpy as np
import pytest
import torch

from fedmill.simulation import network
from fedmill.simulation.digits import Examples


def test_the_demos_loss_and_gradient_are_those_that_torch_finds():
    random = np.random.default_rng(0)
    batch = Examples(random.random((7, 64), np.float32), random.integers(10, size=7))
    weights = network.initial(0)
    own = {name: torch.tensor(array, requires_grad=True) for name, array in weights.items()}
    hidden = torch.relu(torch.tensor(batch.images) @ own["hidden.weight"] + own["hidden.bias"])
    scores = hidden @ own["output.weight"] + own["output.bias"]
    expected = torch.nn.functional.cross_entropy(scores, torch.tensor(batch.labels))
    expected.backward()

    loss, gradient = network.loss_and_gradient(weights, batch)

    assert loss == pytest.approx(expected.item(), rel=1e-5)
    for name, tensor in own.items():
        np.testing.assert_allclose(gradient[name], tensor.grad.numpy(), atol=1e-6, strict=True)
