"""Whole runs through the SDK, checked against arithmetic done here in float64."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

SITES = {"a": 10, "b": 250, "c": 37}


def site_loop(client, run, examples, sent):
    random = np.random.default_rng(examples)
    for task in client.tasks(run):
        weights = task.weights()
        update = {
            name: (value + random.normal(size=value.shape)).astype(value.dtype)
            for name, value in weights.items()
        }
        assert task.submit(update, examples=examples, metrics={"loss": examples / task.round}).accepted
        sent[task.round, task.site] = update


def test_each_rounds_model_is_the_weighted_mean(stack):
    model = {"layer.weight": np.ones((300, 200), np.float32), "layer.bias": np.zeros(7, np.float64)}
    run, sent = stack.new_run(model, rounds=4, sites=list(SITES)), {}
    with ThreadPoolExecutor() as pool:
        loops = [
            pool.submit(site_loop, stack.site(site), run.name, count, sent) for site, count in SITES.items()
        ]
        for loop in loops:
            loop.result()

    assert (run.wait().state, run.completed_rounds) == ("finished", 4)
    counts = list(SITES.values())
    for round in run.rounds():
        assert (round.state, round.joined, round.accepted, round.rejected) == ("completed", 3, 3, 0)
        assert round.metrics["loss"] == pytest.approx(
            np.average(counts, weights=counts) / round.number, 1e-12
        )
        for name, actual in run.model(round.model).weights().items():
            rows = [sent[round.number, site][name].astype(np.float64) for site in SITES]
            assert actual.dtype == model[name].dtype
            tolerance = 16 * np.finfo(actual.dtype).eps
            np.testing.assert_allclose(
                actual, np.average(rows, axis=0, weights=counts), rtol=tolerance, atol=tolerance
            )


def test_runs_go_on_side_by_side(stack):
    runs = [stack.new_run(rounds=2) for _ in range(4)]

    def work(index, site):
        for task in stack.site(site).tasks(runs[index].name):
            task.submit({"w": task.weights()["w"] + index}, examples=1)

    stack.token("a"), stack.token("b")
    with ThreadPoolExecutor(8) as pool:
        for loop in [pool.submit(work, index, site) for index in range(4) for site in "ab"]:
            loop.result()
    assert [run.wait().model().weights()["w"].tolist() for run in runs] == [[2.0 * i] * 2 for i in range(4)]


def test_a_torch_network_with_batch_norm_learns(stack):
    def network():
        torch.manual_seed(0)
        return torch.nn.Sequential(torch.nn.BatchNorm1d(2), torch.nn.Linear(2, 1))

    net, points = network(), torch.randn(2, 64, 2)
    targets = points @ torch.tensor([[2.0], [-1.0]])
    run = stack.new_run(net.state_dict(), rounds=5, config={"lr": 0.1})
    for _ in range(5):
        for index, site in enumerate("ab"):
            task = stack.task(run, site)
            net.load_state_dict(task.weights("torch"))
            optimizer = torch.optim.SGD(net.parameters(), **task.config)
            for _ in range(4):
                optimizer.zero_grad()
                loss = torch.nn.functional.mse_loss(net(points[index]), targets[index])
                loss.backward()
                optimizer.step()
            task.submit(net.state_dict(), examples=64, metrics={"loss": loss})

    losses = [round.metrics["loss"] for round in run.wait().rounds()]
    assert losses[-1] < losses[0] / 5
    assert run.model().weights("torch")["0.num_batches_tracked"] == torch.tensor(20)
