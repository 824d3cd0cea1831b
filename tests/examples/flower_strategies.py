"""Runs in Flower's environment: the same clients under Flower's own server, and as fedmill's sites.

Writes results.json: for each strategy, the last parameters and the loss that each system gave.
"""

import json
from pathlib import Path

import flwr
from client_app import Regression
from flwr.common import ndarrays_to_parameters, parameters_to_ndarrays
from flwr.server import Server, SimpleClientManager, strategy
from flwr.server.client_proxy import ClientProxy

from fedmill_client import Client, flower

SITES, ROUNDS, CONFIG = 5, 2, {"lr": 0.1}
# The rows of docs/moving-over.md that claim the same numbers.
STRATEGIES = {
    "FedAvg": ({}, {}),
    "FedAvgM": (
        {"server_learning_rate": 0.7, "server_momentum": 0.9},
        {"optimizer": {"type": "sgd", "lr": 0.7, "momentum": 0.9}},
    ),
    "FedYogi": ({"eta": 0.1, "tau": 0.01}, {"optimizer": {"type": "yogi", "lr": 0.1, "eps": 0.01}}),
    "FedAdagrad": ({"eta": 0.1, "tau": 0.01}, {"optimizer": {"type": "adagrad", "lr": 0.1, "eps": 0.01}}),
    "FedMedian": ({}, {"aggregator": {"type": "median"}}),
    "FedTrimmedAvg": ({"beta": 0.2}, {"aggregator": {"type": "trimmed_mean", "trim": 0.2}}),
    "Krum": ({"num_malicious_clients": 1}, {"aggregator": {"type": "krum", "byzantine": 1}}),
}


class InProcess(ClientProxy):
    """Flower's server reaches a client through this, in place of gRPC."""

    get_properties = reconnect = None

    def __init__(self, partition):
        super().__init__(str(partition))
        self.client = Regression(partition).to_client()

    def get_parameters(self, ins, timeout, group_id):
        return self.client.get_parameters(ins)

    def fit(self, ins, timeout, group_id):
        return self.client.fit(ins)

    def evaluate(self, ins, timeout, group_id):
        return self.client.evaluate(ins)


def under_flower(name, arguments):
    nodes = SimpleClientManager()
    for partition in range(SITES):
        nodes.register(InProcess(partition))
    initial = ndarrays_to_parameters(Regression(0).get_parameters({}))
    chosen = getattr(strategy, name)(
        initial_parameters=initial, on_fit_config_fn=lambda _: CONFIG, **arguments
    )
    server = Server(client_manager=nodes, strategy=chosen)
    history, _ = server.fit(ROUNDS, timeout=None)
    return parameters_to_ndarrays(server.parameters), history.losses_distributed[-1][1]


def under_fedmill(admin, sites, name, keys):
    spec = {"name": f"as-{name}", "rounds": ROUNDS, "sites": list(sites), "config": CONFIG, **keys}
    clients = {site: Regression(partition).to_client() for partition, site in enumerate(sites)}
    run = admin.runs.create(
        spec | {"evaluate": {"every": ROUNDS}}, flower.initial_model(Regression(0))
    ).start()
    for kind in ["train"] * ROUNDS + ["evaluate"]:
        for site, client in sites.items():
            client.next_task(run.name, kinds="evaluate")  # So that the run waits for this site's report.
            assert flower.answer(client.next_task(run.name, wait=60, kinds=kind), clients[site]).accepted
    model = run.wait().model()
    return flower.parameters(model.weights()), model.metrics["loss"]


def numbers(parameters, loss):
    return [*(value for array in parameters for value in array.tolist()), loss]


if __name__ == "__main__":
    admin = Client()
    enrolled = admin.sites.create_many(f"flower-node-{partition}" for partition in range(SITES))
    sites = {site.name: Client(token=site.token) for site in enrolled}
    results = {
        name: [numbers(*under_flower(name, arguments)), numbers(*under_fedmill(admin, sites, name, keys))]
        for name, (arguments, keys) in STRATEGIES.items()
    }
    Path("results.json").write_text(json.dumps({"version": flwr.__version__, "strategies": results}))
