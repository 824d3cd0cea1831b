"""A handler that trains a torch network with DP-SGD, and keeps its last layer at the site."""

import torch

from fedmill_client.opacus import make_private


def network():
    return torch.nn.Sequential(torch.nn.Linear(2, 2), torch.nn.Linear(2, 1))


def handle(task):
    net = network()
    task.load_into(net)
    metrics = {"head_before": net[1].weight.sum(), "steps_before": (task.site_state or {}).get("steps", 0)}
    rows = torch.utils.data.TensorDataset(torch.randn(40, 2), torch.randn(40, 1))
    loader, optimizer = torch.utils.data.DataLoader(rows, 10), torch.optim.SGD(net.parameters(), 0.1)
    private, optimizer, loader = make_private(task, net, optimizer, loader, max_grad_norm=1)
    for x, y in loader:
        optimizer.zero_grad()
        torch.nn.functional.mse_loss(private(x), y).backward()
        optimizer.step()
    metrics["head_after"] = net[1].weight.sum()
    task.submit(private, examples=40, metrics=metrics, site_state={"steps": torch.tensor(len(loader))})
