"""Flower's side, run in its own environment: its SecAgg+ workflow and mod, joined by a grid that is a function call.

Usage: flower_side.py DIRECTORY DROPOUTS REPEATS OUT. It prints the CPU seconds of one site's masking, and of the
server's summing and unmasking, and saves one tensor of the result. The workflow has its defaults, and every site
is every other's neighbour.
"""

import copy
import json
import logging
import statistics
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import flwr.compat.common.recorddict_compat as compat
import numpy as np
from flwr.app import ConfigRecord, Context, Message, RecordDict
from flwr.client.mod import secaggplus_mod
from flwr.common import Code, FitIns, FitRes, Status, ndarrays_to_parameters, parameters_to_ndarrays
from flwr.common.secure_aggregation.secaggplus_constants import RECORD_KEY_CONFIGS, Key, Stage
from flwr.server import LegacyContext
from flwr.server.workflow import SecAggPlusWorkflow, constant
from flwr.server.workflow.secure_aggregation.secaggplus_workflow import WorkflowState
from flwr.supercore.task_identity import TaskIdentity

COMPARED = "fc.weight"


def new_context(node: int) -> Context:
    return Context(run_id=1, node_id=node, node_config={}, state=RecordDict(), run_config={})


class Sites:
    """The grid and the strategy in one. The strategy only keeps the sum, so that no averaging of it is timed."""

    def __init__(self, updates: list, dropouts: int) -> None:
        self.updates = dict(enumerate(updates, start=10))
        self.contexts = {node: new_context(node) for node in self.updates}
        self.dropouts = list(self.updates)[len(updates) - dropouts :]
        self.masking, self.seconds = [], 0.0

    def configure_fit(self, _round, parameters, _manager):
        return [(SimpleNamespace(node_id=node), FitIns(parameters, {})) for node in self.updates]

    def aggregate_fit(self, _round, results, _failures):
        self.result = results[0][1].parameters
        return None, {}

    def send_and_receive(self, messages, timeout=None):
        started = time.process_time()
        replies = [reply for message in messages if (reply := self.answer(copy.deepcopy(message)))]
        self.seconds += time.process_time() - started
        return replies

    def answer(self, message: Message) -> Message | None:
        node = message.metadata.dst_node_id
        masks = message.content.config_records[RECORD_KEY_CONFIGS][Key.STAGE] == Stage.COLLECT_MASKED_VECTORS
        if masks and node in self.dropouts:
            return None
        trained = masks and Message(compat.fitres_to_recorddict(self.updates[node], True), reply_to=message)
        started = time.process_time()
        reply = secaggplus_mod(message, self.contexts[node], lambda *_: trained)
        if masks:
            self.masking.append(time.process_time() - started)
            self.size = sum(map(len, reply.content.config_records[RECORD_KEY_CONFIGS][Key.MASKED_PARAMETERS]))
        return reply


def play(updates: list, dropouts: int) -> tuple[Sites, float]:
    sites, state, workflow = Sites(updates, dropouts), WorkflowState(), SecAggPlusWorkflow(1.0, 0.6)
    context = LegacyContext(new_context(1), strategy=sites)
    context.state.config_records[constant.MAIN_CONFIGS_RECORD] = ConfigRecord({constant.Key.CURRENT_ROUND: 1})
    nothing = compat.parameters_to_arrayrecord(ndarrays_to_parameters([np.zeros(1)]), True)
    context.state.array_records[constant.MAIN_PARAMS_RECORD] = nothing
    assert workflow.setup_stage(sites, context, state)
    assert workflow.share_keys_stage(sites, context, state)
    sites.seconds, started = 0.0, time.process_time()
    assert workflow.collect_masked_vectors_stage(sites, context, state)
    assert workflow.unmask_stage(sites, context, state)
    return sites, time.process_time() - started - sites.seconds


def main(directory: Path, dropouts: int, repeats: int, out: Path) -> None:
    logging.getLogger("flwr").setLevel(logging.ERROR)
    TaskIdentity.run_id = TaskIdentity.node_id = TaskIdentity.task_id = 1
    updates = []
    for index, path in enumerate(sorted(directory.glob("update-*.npz"))):
        with np.load(path) as tensors:
            # Its quantization is for floats alone.
            floats = {name: values for name, values in tensors.items() if values.dtype.kind == "f"}
        parameters = ndarrays_to_parameters(list(floats.values()))
        updates.append(FitRes(Status(Code.OK, ""), parameters, 100 + index, {}))
    masking, unmasking = [], []
    for _ in range(repeats):
        sites, seconds = play(updates, dropouts)
        masking += sites.masking
        unmasking.append(seconds)
    np.save(out, parameters_to_ndarrays(sites.result)[list(floats).index(COMPARED)])
    figures = {"masking": statistics.median(masking), "unmasking": statistics.median(unmasking)}
    print(json.dumps(figures | {"size": sites.size}))


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3]), Path(sys.argv[4]))
