"""What must hold after any faults. Each check yields what it finds wrong."""

import hashlib
import json
from collections import Counter

import numpy as np
from safetensors.numpy import load_file

from tests.faults import site

NAMED_BLOBS = """SELECT blob FROM models UNION SELECT state_blob FROM models UNION SELECT blob FROM updates
    UNION SELECT blob FROM parts UNION SELECT output FROM jobs UNION SELECT blob FROM side_files"""
UPDATES = """SELECT tasks.uid, updates.* FROM updates JOIN tasks ON tasks.id = task_id
    JOIN runs ON runs.id = updates.run_id WHERE runs.name = :run"""


def counted_once(stack, run, receipts):
    """Every update that a site was told had been accepted is in exactly one model: that of the round it was told."""
    digests = {update.uid: update.sha256 for update in stack.sql(UPDATES, run=run.name)}
    counted = Counter(
        (model.round, one.site, one.base, one.sha256) for model in run.models() for one in model.contributors
    )
    told = {(one["task"], one["round"], one["site"], one["base"]) for one in receipts}
    for task, times in Counter(task for task, *_ in told).items():
        if times > 1:
            yield f"task {task} was acknowledged in {times} rounds"
    for task, *update in told:
        if (times := counted[*update, digests.get(task)]) != 1:
            yield f"the acknowledged update {update} is counted {times} times"


def one_model_a_round(run):
    """Every round has completed with all its updates and one model, which follows from the round before."""
    rounds, models = run.rounds(), run.models()
    made = Counter(model.round for model in models)
    for round in rounds:
        expected = ("completed", round.settings["updates_per_round"], 1, f"v{round.number - 1}")
        if (found := (round.state, round.accepted, made[round.number], round.base)) != expected:
            yield f"round {round.number} has the state, updates, models and base {found}: {round.reason}"
    if not len(rounds) == len(models) - 1 == run.refresh().completed_rounds:
        yield f"{run.completed_rounds} completed rounds have {len(rounds)} records and {len(models)} models"


def same_bytes(run, undisturbed):
    for ours, theirs in zip(run.models(), undisturbed.models(), strict=True):
        if ours.sha256 != theirs.sha256:
            yield f"{ours.name} differs from the undisturbed run's"


def replayed(stack, run):
    """FedBuff under Adam, worked out here in float64 from the stored updates, gives each round's model."""
    folder, adam = stack.data_dir / "blobs", run.spec["optimizer"]
    files = dict(
        stack.sql(
            "SELECT models.name, blob FROM models JOIN runs ON runs.id = run_id AND runs.name = :run",
            run=run.name,
        )
    )
    updates = stack.sql(UPDATES, run=run.name)
    moments = {name: [0.0, 0.0] for name in ("hidden", "bias")}
    for step in range(1, len(files)):
        ours = [update for update in updates if update.round == step]
        mean = dict.fromkeys(moments, 0.0)
        for update in ours:
            base, sent = load_file(folder / files[update.base]), load_file(folder / update.blob)
            trained = site.train(update.site, base)
            if any(not np.array_equal(sent[name], trained[name]) for name in trained):
                yield f"round {step} holds an update that {update.site} did not make from {update.base}"
            staleness = step - 1 - int(update.base[1:])
            share = update.examples / sum(one.examples for one in ours) / np.sqrt(1 + staleness)
            for name in mean:
                mean[name] += share * (sent[name].astype(np.float64) - base[name])
        before, after = (load_file(folder / files[f"v{number}"]) for number in (step - 1, step))
        for name, (m, v) in moments.items():
            m = adam["beta1"] * m + (1 - adam["beta1"]) * mean[name]
            v = adam["beta2"] * v + (1 - adam["beta2"]) * mean[name] ** 2
            moments[name] = [m, v]
            move = m / (1 - adam["beta1"] ** step) / (np.sqrt(v / (1 - adam["beta2"] ** step)) + adam["eps"])
            if not (error := np.abs(before[name] + adam["lr"] * move - after[name]).max()) < 1e-5:
                yield f"{name} of v{step} is {error:.2g} away from its replay"


def no_orphans(stack):
    """The blob store holds exactly the files that rows name."""
    named = {stack.data_dir / "blobs" / key for (key,) in stack.sql(NAMED_BLOBS) if key}
    stored = stack.blobs()
    yield from (f"no row names {path.name}" for path in stored - named)
    yield from (f"the blob {path.name} is missing" for path in named - stored)


def intact(stack):
    """Every model and update that is kept has the digest on its record."""
    for key, sha256 in stack.sql("SELECT blob, sha256 FROM models UNION SELECT blob, sha256 FROM updates"):
        path = key and stack.data_dir / "blobs" / key
        if path and path.exists() and hashlib.sha256(path.read_bytes()).hexdigest() != sha256:
            yield f"the blob {path.name} does not have its digest"


def no_crashes(stack):
    """No request was answered with a 500, and no job or chore raised."""
    for log in (*stack.directory.glob("coordinator-*.log"), *stack.directory.glob("worker-*.log")):
        for line in log.read_text().splitlines():
            if any(
                f'"event": "{event}' in line
                for event in ("request.crashed", "a job crashed", "background work failed", "Task exception")
            ):
                yield f"{log.name}: {json.loads(line)['exception'][-1500:]}"
