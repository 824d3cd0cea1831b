"""A site whose digits carry labels of its own, so that only its local head can read the shared body.

Run as ``python personal_site.py RUN [MOMENT]``. In round 4 it kills itself at that moment.
"""

import os
import signal
import sys

import torch
from sklearn.datasets import load_digits

from fedmill_client import Client
from fedmill_client.transport import uploads

ROUNDS, FATAL_ROUND = 5, 4


def network(seed):
    torch.manual_seed(seed)
    return torch.nn.ModuleDict({"body": torch.nn.Linear(64, 32), "head": torch.nn.Linear(32, 10)})


def digits(site):
    images, labels = map(torch.tensor, load_digits(return_X_y=True))
    place = "ab".index(site)
    return (images[place::2] / 16).float(), (labels[place::2] + 3 * place) % 10


def accuracy(net, site):
    images, labels = digits(site)
    return (net.head(net.body(images[600:]).relu()).argmax(1) == labels[600:]).float().mean().item()


def train(net, task):
    images, labels = digits(task.site)
    optimizer = torch.optim.Adam(net.parameters(), lr=0.02)
    if task.site_state:
        optimizer.load_state_dict(task.site_state["optimizer"])
    for _ in range(6):
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(net.head(net.body(images[:600]).relu()), labels[:600]).backward()
        optimizer.step()
    return {"optimizer": optimizer.state_dict()}


def serve(client, run, moment=None):
    def die_if(now):
        if (now, task.round) == (moment, FATAL_ROUND):
            os.kill(os.getpid(), signal.SIGKILL)

    def upload(*arguments, upload=uploads.upload, **options):
        die_if("before the upload")
        answer = upload(*arguments, **options)
        die_if("before the receipt")
        return answer

    if moment:
        uploads.upload = upload
    net = network(1)
    for task in client.tasks(run):
        task.load_into(net)
        state = train(net, task)
        die_if("in training")
        task.submit(net, examples=600, site_state=state)


if __name__ == "__main__":
    torch.set_num_threads(1)
    with Client() as client:
        serve(client, *sys.argv[1:])
