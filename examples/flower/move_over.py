"""Runs the Flower client of client_app.py at three sites, each a thread here.

Needs flwr, a coordinator at FEDMILL_URL, and its admin token in FEDMILL_TOKEN.
"""

import secrets
from threading import Thread

from client_app import Regression

from fedmill_client import Client, flower

name = f"flower-{secrets.token_hex(3)}"
sites = [f"{name}-node-{partition}" for partition in range(3)]


def run_site(token, numpy_client):
    with Client(token=token) as client:
        for task in client.tasks(name, kinds=("train", "evaluate")):
            flower.answer(task, numpy_client)


with Client() as admin:
    spec = {"name": name, "rounds": 10, "sites": sites, "config": {"lr": 0.1}, "evaluate": {"every": 5}}
    run = admin.runs.create(spec, model=flower.initial_model(Regression(0))).start()
    for partition, site in enumerate(admin.sites.create_many(sites, expires_in=3600)):
        Thread(target=run_site, args=(site.token, Regression(partition)), daemon=True).start()
    model = run.wait().model()
    slopes, intercept = flower.parameters(model.weights())
    print(f"Run {name} found slopes {slopes.round(2)} and intercept {intercept[0]:.2f}.")
    print(f"Its loss is {model.metrics['loss']:.4f}.")
