"""``make_private``, with the real Opacus."""

from types import SimpleNamespace

import pytest

from fedmill_client.errors import BudgetSpent, Invalid
from tests.privacy.reference import assert_agrees, by_record, prv

pytestmark = [pytest.mark.long, pytest.mark.filterwarnings("ignore:Full backward hook")]


@pytest.fixture
def site():
    import torch

    from fedmill_client.opacus import make_private

    torch.manual_seed(0)
    inputs = torch.randn(400, 50)
    data = torch.utils.data.TensorDataset(inputs, (inputs[:, 0] > 0).long())
    net = torch.nn.Linear(50, 2)

    def train(net, optimizer, loader, epochs=1):
        for _ in range(epochs):
            for inputs, labels in loader:
                optimizer.zero_grad()
                torch.nn.functional.cross_entropy(net(inputs), labels).backward()
                optimizer.step()

    parts = (
        net,
        torch.optim.SGD(net.parameters(), lr=0.3, momentum=0.1),
        torch.utils.data.DataLoader(data, 40),
    )
    return SimpleNamespace(
        torch=torch, data=data, net=net, parts=parts, train=train, make_private=make_private
    )


@pytest.mark.parametrize("passes_them_back", [False, True])
def test_the_budget_is_spread_over_the_rounds_and_the_network_learns(embedded, site, passes_them_back):
    run, parts = embedded.new_run(site.net, rounds=3, sites=["a"], privacy=by_record(6)), site.parts
    for task in embedded.site("a").tasks(run.name):
        task.load_into(parts[0])
        private = site.make_private(task, *parts, epochs=2, max_grad_norm=1.0)
        site.train(*private, epochs=2)
        assert task.submit(private[0], examples=400).accepted
        parts = private if passes_them_back else parts
    statement = run.privacy()
    assert sum(one["steps"] for one in statement.mechanisms) == 60
    assert 5.9 < statement.epsilon <= 6
    assert_agrees(statement.epsilon, statement.mechanisms)
    inputs, labels = site.data.tensors
    assert (site.net.eval()(inputs).argmax(1) == labels).double().mean() > 0.7


def test_the_noise_is_as_large_as_declared_and_ignores_torchs_seed(embedded, site):
    torch, net, drawn = site.torch, site.torch.nn.Linear(50, 200), []
    task = embedded.task(embedded.new_run(net, privacy=by_record(1)), "a")
    for _ in range(2):
        torch.manual_seed(0)
        model, optimizer, loader = site.make_private(
            task, net, torch.optim.SGD(net.parameters(), lr=0), site.parts[2], max_grad_norm=3.0
        )
        optimizer.zero_grad()
        (model(next(iter(loader))[0]) * 0).mean().backward()
        optimizer.step()
        drawn.append(net.weight.grad.flatten() * 40 / 3 / optimizer.noise_multiplier)
    assert [float(one.std()) for one in drawn] == pytest.approx([1, 1], abs=0.05)
    assert abs(torch.corrcoef(torch.stack(drawn))[0, 1]) < 0.07


def test_the_policys_budget_is_spread_too_and_a_remnant_is_not(embedded, site, tmp_path):
    client = embedded.site("a", policy={"privacy": by_record(3)}, state_dir=tmp_path)

    def spend():
        run = embedded.new_run(site.net, sites=["a"], privacy=by_record(2.5))
        task = client.next_task(run.name)
        site.train(*site.make_private(task, *site.parts, max_grad_norm=1.0))
        task.submit(site.net, examples=400)
        return run.privacy().mechanisms

    assert 2.95 < prv([*spend(), *spend()])[1] <= 3
    with pytest.raises(BudgetSpent, match="budget over all its runs is spent"):
        spend()


def test_steps_that_never_left_but_live_on_in_momentum_are_declared_with_the_next(embedded, site):
    run = embedded.new_run(site.net, rounds=2, updates_per_round=1, privacy=by_record())
    site.train(*site.make_private(embedded.task(run, "a"), *site.parts, max_grad_norm=1.0))
    run.pause().rollback("v0").resume()
    task = embedded.task(run, "a")
    site.train(*site.make_private(task, *site.parts, max_grad_norm=1.0))
    assert task.submit(site.net, examples=400).accepted
    assert sum(one["steps"] for one in run.privacy().mechanisms) == 20


def test_batches_of_no_records_are_steps_too(embedded, site):
    run = embedded.new_run(site.net, privacy=by_record())
    task, data = embedded.task(run, "a"), site.torch.utils.data
    loader = data.DataLoader(data.Subset(site.data, range(49)), batch_size=1)
    site.train(*site.make_private(task, *site.parts[:2], loader, max_grad_norm=1.0))
    assert task.submit(site.net, examples=49).accepted
    assert [(one["sample_rate"], one["steps"]) for one in run.privacy().mechanisms] == [(1 / 49, 49)]


def test_what_would_void_the_guarantee_is_refused(embedded, site):
    torch, (net, optimizer, loader) = site.torch, site.parts
    task = embedded.task(embedded.new_run(net, privacy=by_record()), "a")
    with pytest.raises(Invalid, match="the loader that make_private returned"):
        site.train(*site.make_private(task, *site.parts, max_grad_norm=1.0)[:2], loader)
    with pytest.raises(Invalid, match="no sampler"):
        site.make_private(
            task, net, optimizer, torch.utils.data.DataLoader(site.data, sampler=[1]), max_grad_norm=1
        )
    with pytest.raises(Invalid, match="BatchNorm"):
        site.make_private(
            task, torch.nn.Sequential(net, torch.nn.BatchNorm1d(2)), optimizer, loader, max_grad_norm=1
        )
    with pytest.raises(Invalid, match="unit: record"):
        site.make_private(embedded.task(embedded.new_run(net), "a"), *site.parts, max_grad_norm=1)
    outer = torch.nn.Sequential(net)
    outer.register_buffer("mean", torch.ones(2))
    with pytest.raises(Invalid, match="buffer 'mean'"):
        site.make_private(task, outer, optimizer, loader, max_grad_norm=1)


def test_no_step_holds_an_earlier_ones_gradients_whichever_zero_grad_is_called(embedded, site):
    task = embedded.task(embedded.new_run(site.net, privacy=by_record()), "a")
    model, optimizer, loader = site.make_private(task, *site.parts, max_grad_norm=1.0)
    optimizer.noise_multiplier = 0.001
    for inputs, _ in loader:
        model.zero_grad()
        (model(inputs * 0) * 100).mean().backward()
        optimizer.step()
        # Each record's gradient is the same, and is clipped to 1.
        assert float(site.net.bias.grad.norm()) * 40 == pytest.approx(len(inputs), abs=0.1)


def test_a_record_that_would_be_clipped_in_pieces_is_refused(embedded, site):
    net = site.torch.nn.Linear(25, 2)
    task = embedded.task(embedded.new_run(net, privacy=by_record()), "a")
    model, optimizer, loader = site.make_private(
        task, net, site.torch.optim.SGD(net.parameters(), lr=0), site.parts[2], max_grad_norm=1.0
    )
    model(next(iter(loader))[0].reshape(-1, 25)).mean().backward()
    with pytest.raises(Invalid, match="one row for each record"):
        optimizer.step()


def test_weights_that_would_change_with_no_noise_are_refused(embedded, site):
    torch, (net, _, loader) = site.torch, site.parts
    task = embedded.task(embedded.new_run(net, privacy=by_record()), "a")
    with pytest.raises(Invalid, match="parameter 'bias' is not in the optimizer"):
        site.make_private(task, net, torch.optim.SGD([net.weight], lr=1), loader, max_grad_norm=1)
    net.bias.requires_grad_(False)
    site.train(*site.make_private(task, net, torch.optim.SGD([net.weight], lr=1), loader, max_grad_norm=1))
    table = torch.nn.Embedding(3, 2, max_norm=1)
    with pytest.raises(Invalid, match="max_norm"):
        site.make_private(task, table, torch.optim.SGD(table.parameters(), lr=1), loader, max_grad_norm=1)


@pytest.mark.parametrize(("is_reloaded", "declared"), [(True, 10), (False, 20)])
def test_steps_that_never_left_are_declared_unless_the_weights_were_replaced(
    embedded, site, is_reloaded, declared
):
    parts = site.net, site.torch.optim.SGD(site.net.parameters(), lr=0.1), site.parts[2]
    for _ in range(2):
        task = embedded.task(run := embedded.new_run(site.net, rounds=3, privacy=by_record()), "a")
        if is_reloaded:
            task.load_into(site.net)
        site.train(*site.make_private(task, *parts, max_grad_norm=1.0))
    assert task.submit(site.net, examples=400).accepted
    assert sum(one["steps"] for one in run.privacy().mechanisms) == declared


def test_steps_that_a_spent_budget_has_stopped_are_declared_in_the_next_run(embedded, site):
    for epochs, accepted in ((2, False), (1, True)):
        run = embedded.new_run(site.net, rounds=1 + accepted, privacy=by_record(8 if accepted else 1))
        (task := embedded.task(run, "a")).load_into(site.net)
        site.train(*site.make_private(task, *site.parts, max_grad_norm=1.0), epochs=epochs)
        assert task.submit(site.net, examples=400).accepted == accepted
    assert sum(one["steps"] for one in run.privacy().mechanisms) == 30
