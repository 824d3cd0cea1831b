import numpy as np
import pytest
import torch

from fedmill_client.errors import TensorMismatch
from tests.aggregation.rounds import f32

DELTAS = np.random.default_rng(0).normal(size=(6, 90)).astype(np.float32)


def train(bench, optimizer, deltas=DELTAS, **options):
    model, state = np.zeros(deltas.shape[1]), None
    for delta in deltas:
        got = bench.round(model, [delta], {"optimizer": optimizer}, delta=True, state=state, **options)
        model, state = got.path, got.result.state
    return got["w"]


@pytest.mark.parametrize(
    ("optimizer", "theirs"),
    [
        ({"type": "adam", "lr": 0.1}, lambda x: torch.optim.Adam(x, 0.1, (0.9, 0.99), 1e-3)),
        (
            {"type": "adam", "lr": 0.3, "beta1": 0.5, "beta2": 0.7, "eps": 0.2},
            lambda x: torch.optim.Adam(x, 0.3, (0.5, 0.7), 0.2),
        ),
        ({"type": "sgd", "lr": 0.5, "momentum": 0.9}, lambda x: torch.optim.SGD(x, 0.5, momentum=0.9)),
        ({"type": "sgd", "lr": 0.5}, lambda x: torch.optim.SGD(x, 0.5)),
        ({"type": "adagrad", "lr": 0.1}, lambda x: torch.optim.Adagrad(x, 0.1, eps=1e-3)),
    ],
)
def test_it_equals_torch_given_the_negated_aggregate(each_device, tile_width, optimizer, theirs):
    tile_width(40)
    x = torch.zeros(90, dtype=torch.float64, requires_grad=True)
    stepper = theirs([x])
    for delta in DELTAS:
        x.grad = -torch.from_numpy(delta).double()
        stepper.step()
    np.testing.assert_allclose(train(each_device, optimizer, shards=2), x.detach(), atol=2e-6)


@pytest.mark.parametrize("optimizer", [{"type": "yogi"}, {"type": "adam", "bias_correction": False}])
def test_it_follows_its_equations(each_device, optimizer):
    x = m = v = 0
    for delta in DELTAS.astype(float):
        m = 0.9 * m + 0.1 * delta
        v -= 0.01 * (delta**2 * np.sign(v - delta**2) if optimizer["type"] == "yogi" else v - delta**2)
        x += 0.1 * m / (np.sqrt(v) + 1e-3)
    np.testing.assert_allclose(train(each_device, {**optimizer, "lr": 0.1}), x, atol=1e-6)


@pytest.mark.parametrize("size", [1, 3e38])
def test_each_of_adams_first_steps_is_the_learning_rate(each_device, size):
    adam = {"type": "adam", "lr": 0.1, "eps": 1e-9}
    assert train(each_device, adam, f32([[size]])) == pytest.approx(0.1)
    assert train(each_device, adam, f32([[size]] * 3)) == pytest.approx(0.3)


def test_the_plain_mean_keeps_no_tensors(bench):
    assert bench.round([0], [[1]]).result.state.tensors is None


def test_another_optimizer_starts_afresh_but_another_models_state_is_refused(bench):
    momentum, adam = {"optimizer": {"type": "sgd", "momentum": 0.5}}, {"optimizer": {"type": "adam", "lr": 1}}
    state = bench.round([0], [[1]], momentum).result.state
    assert bench.round([0], [[1]], adam, state=state).bytes == bench.round([0], [[1]], adam).bytes
    with pytest.raises(TensorMismatch, match="optimizer's state: tensor 'm/w'"):
        bench.round([0, 0], [[1, 1]], momentum, state=state)
