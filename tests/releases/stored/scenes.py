"""The states in which a release is made to leave its runs. Add a scene for whatever a release newly stores."""

import hashlib

import ml_dtypes
import numpy as np
import pytest
import safetensors.numpy

from fedmill_client import errors
from tests.releases.installation import bearer
from tests.releases.stored.sites import EXAMPLES, Sites, answer, pattern, settle, trained
from tests.support.processes import wait_until

DAY = 24 * 3600
SHARD_BYTES = 6000
"""Only a round of a wide model is split."""
EVALUATE = ("evaluate",)


def small():
    return {"w": pattern((2, 3), "w").astype(np.float32), "bn.running_mean": np.ones(2, np.float32)}


def wide():
    return {"w": pattern((2048,), "w").astype(np.float32)}


class Stage:
    """``tokens`` and ``uploads`` are what its users still hold when the installation is stopped."""

    def __init__(self, installation):
        self.installation, self.admin = installation, installation.admin
        self.tokens = {f"site:{site.name}": site.token for site in self.admin.sites.create_many(EXAMPLES)}
        self.uploads = {}
        self.sites = Sites(installation, self.tokens)

    def create(self, name, model, **spec):
        return self.admin.runs.create({"name": name, "rounds": 3, "sites": ["a", "b"], **spec}, model)

    def start(self, name, model=None, **spec):
        return self.create(name, small() if model is None else model, **spec).start()

    def upload_half(self, run, route, token, tensors, **params):
        file = safetensors.numpy.save(tensors)
        half = len(file) // 2
        self.installation.http.put(
            f"{route}/1", content=file[:half], headers=bearer(token)
        ).raise_for_status()
        params |= {"count": 2, "sha256": hashlib.sha256(file).hexdigest()}
        self.uploads[run.name] = {"route": route, "token": token, "rest": file[half:].hex(), "params": params}


def play_all(installation):
    """Leaves the installation with every scene, and with its workers killed."""
    stage = Stage(installation)
    workers = [installation.add_worker({"HANG_IN": installation.directory}) for _ in range(2)]
    wait_until(lambda: len(stage.admin.workers()) == 2, what="both workers")
    for scene in WITH_WORKERS:
        scene(stage)
    last_steps = [scene(stage) for scene in WITH_JOBS_LEFT]
    split_in_shards(stage)
    for worker in workers:
        worker.kill()
    for step in last_steps:
        step()
    return stage


def tokens(stage):
    create = stage.admin.tokens.create
    made = [
        create("lead", "admin"),
        create("grafana", "viewer", expires_in=DAY),
        create("spare", "site", site="a"),
        create("revoked", "admin"),
        create("expired", "admin", expires_in=1),
    ]
    stage.tokens |= {token.name: token.token for token in made}
    stage.tokens["before-rotation"] = create("rotated", "viewer").token
    stage.tokens["rotated"] = stage.admin.tokens.rotate("rotated").token
    stage.admin.tokens.revoke("revoked")


def finished(stage):
    run = stage.start(
        "finished",
        rounds=2,
        config={"lr": 0.05, "shape": (2, 3), "prior": np.arange(2.0), "note": "blåbær\\n\t\0"},
        measurements=["update_norm", "cosine", "aggregate_norm"],
        evaluate={"every": 1, "cross_site": True},
        best={"metric": "loss", "mode": "min"},
        contract={"update": {"metrics": {"loss": "number"}, "blocked": ["ssn*"]}},
        data={"uri": "file:{site}.csv", "type": {"age": "float32"}},
        keep_updates=1,
    )
    stage.sites.finish(run)
    run.set_alias("production", "v1")
    assert run.verify(2).state == "confirmed"
    assert run.model("local-a-2").reports == 2


def cancelled(stage):
    run = stage.start("cancelled", stage.admin.runs.get("finished").model("production"), keep_models=1)
    stage.sites.play(run, "ab")
    stage.sites.play(run, "ab")
    stage.sites.answer(run, "a")
    assert run.cancel().model("v1").pruned
    stage.create("deleted", small()).delete()


def rolled_back(stage):
    run = stage.start("rolled-back", optimizer={"type": "sgd", "momentum": 0.5})
    stage.sites.play(run, "ab")
    stage.sites.play(run, "ab")
    run.pause().rollback("v1")


def adam(stage):
    run = stage.start(
        "adam",
        sites=["a", "b", "c"],
        deadline=DAY,
        filters=[{"type": "clip", "norm": "adaptive"}],
        optimizer={"type": "adam", "lr": 0.1},
    )
    stage.sites.play(run, "abc")
    stage.sites.answer(run, "a")
    task = stage.sites.task(run, "b")
    task.progress(0.5, "epoch 1 of 2")
    with pytest.raises(errors.TensorMismatch):
        task.submit({"w": np.zeros(1)}, examples=1)
    stage.sites.task(run, "c").fail("no column 'age'", "age")


def private(stage):
    privacy = {"noise_multiplier": 2.0, "clip_norm": 3.0, "delta": 1e-5, "max_epsilon": 4}
    run = stage.start("private", wide(), rounds=10, privacy=privacy)
    assert run.total_rounds == 3
    stage.sites.play(run, "ab")
    stage.sites.answer(run, "a")


def asynchronous(stage):
    run = stage.start("async", sites=["c", "a", "b"], mode="async", updates_per_round=2, max_staleness=5)
    stage.sites.task(run, "c")
    slow = stage.sites.task(run, "b")
    stage.sites.answer(run, "a")
    answer(slow)
    settle(run)
    stage.sites.answer(run, "a")


def in_parts(stage):
    run = stage.start("update-in-parts", rounds=1)
    task = stage.sites.task(run, "a")
    route = f"/v1/tasks/{task.id}/update/parts"
    stage.upload_half(run, route, stage.tokens["site:a"], trained(task), examples=EXAMPLES["a"])
    run = stage.create("model-in-parts", None, rounds=1)
    stage.upload_half(run, f"/v1/runs/{run.name}/models/initial/parts", stage.tokens["lead"], small())


def last_reports(stage):
    """It has no ``best.mode``, so the highest loss is the best."""
    run = stage.start("last-reports", rounds=2, evaluate={"deadline": DAY}, best={"metric": "loss"})
    stage.sites.play(run, "ab")
    stage.sites.answer(run, "ab", EVALUATE)
    stage.sites.play(run, "ab")
    stage.sites.answer(run, "a", EVALUATE)


def sampled(stage):
    run = stage.start("sampled", sites=["a", "b", "c", "d"], sample=2, seed=7)
    lots = sorted("abcd", key=lambda site: hashlib.sha256(f"7/1/{site}".encode()).digest())
    stage.sites.answer(run, lots[0])


def bfloat16(stage):
    """Many of its steps are lost in rounding, which a wider copy of the weights would keep."""
    model = {"w": (1 + pattern((256,), "w")).astype(ml_dtypes.bfloat16)}
    run = stage.start("bfloat16", model, rounds=4, optimizer={"type": "adam", "lr": 0.004})
    stage.sites.play(run, "ab")
    stage.sites.answer(run, "a")


def summed(stage):
    model = {"counts": np.zeros(4, np.int64), "total": np.zeros(2)}
    run = stage.start("sum", model, aggregator="sum")
    stage.sites.play(run, "ab")
    stage.sites.answer(run, "a")


def krum(stage):
    run = stage.start(
        "krum",
        {**small(), "steps": np.zeros(4, np.int64)},
        rounds=2,
        sites=list("abcde"),
        filters=[{"type": "zero", "norm": "adaptive"}],
        aggregator={"type": "krum", "byzantine": 1, "keep": 2},
    )
    stage.sites.play(run, "abcde")
    stage.sites.answer(run, "ae")


def compressed(stage):
    """One round, since a site's rounding errors are carried over in its cache, which is not stored."""
    model = {**small(), "fixed": np.ones(2, np.float32)}
    stage.sites.answer(stage.start("int8", model, rounds=1, compression="int8", frozen=["fixed"]), "a")


def round_queued(stage):
    run = stage.start("round-queued", rounds=2, optimizer={"type": "yogi", "lr": 0.1})
    stage.sites.play(run, "ab")
    return lambda: stage.sites.answer(run, "ab")


def verification_pending(stage):
    run = stage.start("verification-pending", rounds=1, keep_updates=1)
    stage.sites.play(run, "ab")
    return lambda: stage.installation.http.post(f"/v1/runs/{run.name}/rounds/1/verify").raise_for_status()


def local_pending(stage):
    """Lowering ``rounds`` ends the training with no worker, so the local model's job is left."""
    run = stage.start("local-pending", rounds=2, evaluate={"cross_site": True, "deadline": DAY})
    stage.sites.play(run, "ab")
    stage.sites.answer(run, "ab", EVALUATE)

    def end_training():
        run.pause().rollback("v1").change(rounds=1).resume()
        assert "local model" in run.waiting_for, run.waiting_for

    return end_training


def split_in_shards(stage):
    """Each of the two workers is left hanging in a plugin: one after the first stage, and one in the last."""
    methods = {
        "shards-surveyed": {"aggregator": "by_norm", "optimizer": {"type": "lagged", "share": 0.5}},
        "shards-combined": {"filters": ["halve"], "measurements": [{"type": "largest", "tensor": "w"}]},
    }
    directory = stage.installation.directory
    for count, (name, method) in enumerate(methods.items(), 1):
        run = stage.start(name, wide(), rounds=2, **method)
        stage.sites.answer(run, "ab")
        wait_until(
            lambda count=count: len(list(directory.glob("hanging-*"))) == count, what="a worker to hang"
        )
        assert run.round(1).shards == 2


WITH_WORKERS = (
    tokens,
    finished,
    cancelled,
    rolled_back,
    adam,
    private,
    asynchronous,
    in_parts,
    last_reports,
    sampled,
    bfloat16,
    summed,
    krum,
    compressed,
)
WITH_JOBS_LEFT = (round_queued, verification_pending, local_pending)
"""Each returns its last step, which is taken once the workers are dead."""
