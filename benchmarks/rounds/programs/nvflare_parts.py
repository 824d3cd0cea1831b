"""What NVFlare's server builds from the job's configuration."""

import numpy as np
import torch
from nvflare.apis.fl_component import FLComponent
from nvflare.app_common.app_constant import AppConstants
from nvflare.app_common.app_event_type import AppEventType

from benchmarks.rounds.figures import stamp


class Net(torch.nn.Module):
    """The tensors of an ``.npz`` file."""

    def __init__(self, file: str):
        super().__init__()
        self.file = file
        for name, array in np.load(file).items():
            self.register_buffer(name.replace(".", "_"), torch.from_numpy(array))


class Stamping(FLComponent):
    def handle_event(self, event_type, fl_ctx):
        if event_type == AppEventType.AFTER_AGGREGATION:
            stamp(fl_ctx.get_prop(AppConstants.AGGREGATION_RESULT).meta["nr_aggregated"])
