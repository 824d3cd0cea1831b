"""NVFlare's FedAvg recipe for PyTorch in its simulator, a process for each site.

Usage: nvflare_job.py MODEL ROUNDS INTERVAL. An interval of 0 leaves its polling as it comes.
"""

import json
import socket
import sys
from pathlib import Path

from nvflare.app_opt.pt.recipes.fedavg import FedAvgRecipe
from nvflare.private.fed.app.deployer import simulator_deployer
from nvflare.private.fed.app.simulator import simulator_runner
from nvflare_parts import Net, Stamping

from benchmarks.rounds.figures import SITES


def loopback_ports(number):
    """NVFlare's own search for a free port listens on every interface for a moment."""
    assert number == 1
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return [probe.getsockname()[1]]


simulator_runner.get_open_ports = simulator_deployer.get_open_ports = loopback_ports
model = Path(sys.argv[1])
recipe = FedAvgRecipe(
    name=model.stem,
    model=Net(str(model)),
    min_clients=SITES,
    num_rounds=int(sys.argv[2]),
    train_script=str(Path(__file__).with_name("nvflare_site.py")),
)
recipe._job.to_server(Stamping())  # A recipe has no public way to add a component.
recipe.export("jobs")
if interval := float(sys.argv[3]):
    (file,) = Path("jobs", model.stem).rglob("config_fed_server.json")
    config = json.loads(file.read_text())
    config["server"] = {**config.get("server", {}), "task_request_interval": interval}
    config["workflows"][0]["args"]["task_check_period"] = interval
    file.write_text(json.dumps(config))
simulator_runner.SimulatorRunner(
    f"jobs/{model.stem}", f"workspace-{model.stem}", n_clients=SITES, threads=SITES
).run()
