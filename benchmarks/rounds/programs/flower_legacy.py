"""Flower's deprecated gRPC server (flower_legacy.py PORT MODEL ROUNDS), or a site (flower_legacy.py PORT)."""

import sys

import numpy as np
from flwr.client import NumPyClient, start_client
from flwr.common import ndarrays_to_parameters
from flwr.server import ServerConfig, start_server
from flwr.server.strategy import FedAvg

from benchmarks.rounds.figures import SITES, stamp


class Site(NumPyClient):
    def fit(self, parameters, config):
        return parameters, 1, {}


class Stamping(FedAvg):
    def aggregate_fit(self, server_round, results, failures):
        aggregate = super().aggregate_fit(server_round, results, failures)
        stamp(len(results))
        return aggregate


address = f"127.0.0.1:{sys.argv[1]}"
if len(sys.argv) == 2:
    start_client(server_address=address, client=Site().to_client(), insecure=True)
else:
    strategy = Stamping(
        fraction_evaluate=0,
        min_fit_clients=SITES,
        min_available_clients=SITES,
        initial_parameters=ndarrays_to_parameters(list(np.load(sys.argv[2]).values())),
    )
    start_server(server_address=address, config=ServerConfig(int(sys.argv[3])), strategy=strategy)
