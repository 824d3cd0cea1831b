"""The app that Flower's SuperLink and SuperNodes run."""

import time

import numpy as np
from flwr.app import Array, ArrayRecord, Message, MetricRecord, RecordDict
from flwr.clientapp import ClientApp
from flwr.serverapp import ServerApp
from flwr.serverapp.strategy import FedAvg

from benchmarks.rounds.figures import SITES, stamp

site = ClientApp()
server = ServerApp()


@site.train()
def train(message, context):
    content = {"arrays": message.content["arrays"], "metrics": MetricRecord({"num-examples": 1})}
    return Message(RecordDict(content), reply_to=message)


class Stamping(FedAvg):
    def aggregate_train(self, server_round, replies):
        aggregate = super().aggregate_train(server_round, replies)
        stamp(sum(not reply.has_error() for reply in replies))
        return aggregate


@server.main()
def main(grid, context):
    arrays = ArrayRecord({name: Array(array) for name, array in np.load(context.run_config["model"]).items()})
    while len(list(grid.get_node_ids())) < SITES:
        time.sleep(0.2)
    time.sleep(3)  # For the last SuperNode to finish starting.
    stamp(0)
    strategy = Stamping(fraction_evaluate=0, min_train_nodes=SITES, min_available_nodes=SITES)
    strategy.start(grid, arrays, context.run_config["rounds"])
