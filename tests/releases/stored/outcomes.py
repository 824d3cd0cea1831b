"""Carrying a stored run on to its end, and comparing where it got with where the release did."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np

from tests.releases.installation import bearer
from tests.releases.stored.records import NEW_EPSILON, differences
from tests.releases.stored.sites import Sites

RUN = ("state", "reason", "completed_rounds", "latest", "best", "epsilon", "contract_counts")
ROUND = ("number", "state", "accepted", "base", "model", "metrics", "measurements", "settings")
MODEL = ("name", "aliases", "parent", "round", "site", "pruned", "reports", "metrics")
CONTRIBUTOR = ("site", "examples", "weight", "base", "staleness")


def carry_on(installation, users, names):
    """Does what their operators and sites would, and returns the runs once they have ended."""
    sites = Sites(installation, users["tokens"])
    with ThreadPoolExecutor(4) as pool:
        return list(
            pool.map(lambda name: _finish(installation, sites, users["uploads"].get(name), name), names)
        )


def _finish(installation, sites, upload, name):
    run = installation.admin.runs.get(name)
    if upload:
        route, headers = upload["route"], bearer(upload["token"])
        rest = bytes.fromhex(upload["rest"])
        installation.http.put(f"{route}/2", content=rest, headers=headers).raise_for_status()
        installation.http.post(route, params=upload["params"], headers=headers).raise_for_status()
    if run.state == "created":
        run.start()
    if run.state == "paused":
        run.resume()
    sites.finish(run)
    return run


def record_of(run):
    """It leaves out what depends on the time, on chance or on a processor's last digit."""
    return {
        **_only(RUN, run),
        "rounds": [
            {**_only(ROUND, round), "verified": round.verification and round.verification["state"]}
            for round in run.rounds()
        ],
        "models": [
            {**_only(MODEL, model), "contributors": [_only(CONTRIBUTOR, one) for one in model.contributors]}
            for model in run.models()
        ],
        "matrix": dict(run.matrix()),
    }


def weights_of(run):
    """The tensors of its last model and of the local ones, as ``RUN/MODEL/TENSOR``."""
    models = [model for model in run.models() if model.name == run.latest or model.site]
    return {
        f"{run.name}/{model.name}/{name}": np.array(tensor)
        for model in models
        for name, tensor in model.weights().items()
    }


def record_differences(then, now):
    return differences(then, now, tolerance=lambda path: NEW_EPSILON if path.endswith("epsilon") else 1e-5)


def is_same_tensor(then, now):
    """Integers are equal, and floats may differ in their last digit."""
    if (then.dtype, then.shape) != (now.dtype, now.shape):
        return False
    if then.dtype.kind in "iub":
        return np.array_equal(then, now)
    old, new = then.astype(np.float64), now.astype(np.float64)
    if then.dtype.itemsize == 2:
        # Here the last digit is as large as a step, and a processor tips the rounding of hardly any value.
        return np.allclose(new, old, rtol=2**-7, atol=0) and np.mean(old != new) <= 0.01
    return np.allclose(new, old, rtol=1e-6, atol=1e-6)


def _only(keys, record):
    return {key: record[key] for key in keys}
