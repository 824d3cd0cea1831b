"""Models: where they came from, what they are called, and what is kept."""

import hashlib

import numpy as np
import pytest
import torch

from fedmill_client.errors import Conflict, Invalid, NotFound, Pruned
from tests.support.files import file_of, problem, put_update, values_of, w
from tests.support.processes import wait_until


def kept(run):
    return [model.name for model in run.models() if not model.pruned]


def test_a_model_records_where_it_came_from(stack):
    run, bodies = stack.new_run(), {"a": file_of(w=[4, 4]), "b": file_of(w=[8, 8])}
    put_update(stack, stack.task(run, "b"), bodies["b"], examples=3)
    put_update(stack, stack.task(run, "a"), bodies["a"], examples=1)
    initial, model = run.wait().models()
    assert (initial.aliases, initial.parent, initial.contributors) == (["initial"], None, [])
    assert (model.name, model.aliases, model.parent, model.round) == ("v1", ["latest"], "v0", 1)
    assert [(one.site, one.examples, one.weight, one.sha256) for one in model.contributors] == [
        ("a", 1, 0.25, hashlib.sha256(bodies["a"]).hexdigest()),
        ("b", 3, 0.75, hashlib.sha256(bodies["b"]).hexdigest()),
    ]
    download = stack.http.get(f"/v1/runs/{run.name}/models/latest/weights").content
    assert (hashlib.sha256(download).hexdigest(), len(download)) == (model.sha256, model.size)


def test_an_unknown_name_says_what_exists(stack):
    run = stack.new_run()
    stack.play(run, {"a": [1, 1], "b": [1, 1]})
    run.set_alias("production", "latest")
    for name in ("v9", "best", "a\0b"):
        with pytest.raises(NotFound, match="v0 to v1, and the aliases initial, latest and production"):
            run.model(name)


def test_an_alias_can_be_moved_and_removed_but_not_be_one_of_ours(stack):
    run = stack.new_run(rounds=2, sites=["a"])
    stack.play(run, {"a": [1, 1]})
    run.set_alias("production", "latest")
    stack.play(run, {"a": [2, 2]})
    assert values_of(run, "production") == [1, 1]
    assert run.set_alias("production", "v2").aliases == ["latest", "production"]
    for reserved in ("latest", "Best", "v7", "local-a-1"):
        with pytest.raises(Invalid, match="choose another"):
            run.set_alias(reserved, "v1")
    run.remove_alias("production")
    with pytest.raises(NotFound):
        run.remove_alias("production")


def test_downloads_honour_ranges_and_etags(stack):
    run = stack.new_run({"w": np.arange(600_000, dtype=np.float32)})
    url = f"/v1/runs/{run.name}/models/v0/weights"
    whole = stack.http.get(url)
    assert whole.headers["etag"] == f'"{run.model().sha256}"'
    for asked, span in [
        ("5-9", slice(5, 10)),
        ("1000-", slice(1000, None)),
        ("-7", slice(-7, None)),
        ("3-99999999", slice(3, None)),
    ]:
        part = stack.http.get(url, headers={"Range": f"bytes={asked}"})
        assert (part.status_code, part.content) == (206, whole.content[span])
    assert part.headers["content-range"] == f"bytes 3-{len(whole.content) - 1}/{len(whole.content)}"
    assert stack.http.get(url, headers={"If-None-Match": whole.headers["etag"]}).status_code == 304
    assert stack.http.get(url, headers={"Range": "bytes=5-", "If-Range": '"other"'}).content == whole.content
    problem(stack.http.get(url, headers={"Range": "bytes=99999999-"}), 416, "bad_range")


def test_a_run_starts_from_another_runs_model_and_outlives_it(stack):
    pilot = stack.new_run(sites=["a"])
    stack.play(pilot, {"a": [5, 6]})
    run = stack.new_run(pilot.model("latest"))
    assert (run.model().origin, run.model().sha256) == (
        {"run": pilot.name, "model": "v1"},
        pilot.model().sha256,
    )
    pilot.delete()
    assert values_of(run) == [5, 6]


@pytest.mark.parametrize("suffix", [".safetensors", ".pt", ".npz"])
def test_a_model_is_exported_and_imported(embedded, tmp_path, suffix):
    original = embedded.new_run({"w": torch.tensor([1.0, 2.0]), "n": torch.tensor(3)}).model()
    original.save(tmp_path / f"model{suffix}")
    assert embedded.new_run(tmp_path / f"model{suffix}").model().sha256 == original.sha256


def test_updates_are_deleted_once_aggregated(stack):
    blobs = stack.blobs()
    run = stack.new_run()
    stack.play(run, {"a": [1, 1], "b": [1, 1]})
    wait_until(lambda: len(stack.blobs() - blobs) == 2)
    with pytest.raises(Pruned, match="keep_updates is 0"):
        run.verify(1)


def test_kept_rounds_verify_and_a_changed_file_is_found_out(stack):
    run = stack.new_run(rounds=4, keep_updates=2, keep_models=1, optimizer={"type": "adam", "lr": 0.1})
    for number in (1, 2, 3):
        stack.play(run, {"a": [number, 1], "b": [2, -number]})
    assert kept(run) == ["v0", "v1", "v2", "v3"]
    assert [(run.verify(n).state, run.verify(n).sha256) for n in (2, 3)] == [
        ("confirmed", run.model(f"v{n}").sha256) for n in (2, 3)
    ]
    with pytest.raises(Pruned):
        run.verify(1)
    with pytest.raises(Conflict, match="round 4 is open"):
        run.verify(4)

    ((key,),) = stack.sql(
        "select blob from updates where sha256 = :digest and round = 3 and blob is not null",
        digest=run.model("v3").contributors[1].sha256,
    )
    (stack.data_dir / "blobs" / key).write_bytes(file_of(w=[50, 50]))
    assert run.verify(3).state == "differs"


def test_pruning_spares_what_an_alias_or_an_evaluation_needs(stack):
    run = stack.new_run(rounds=6, sites=["a"], keep_models=2)
    for number in range(1, 6):
        stack.play(run, {"a": [number, 0]})
        if number == 1:
            run.set_alias("production", "v1")
        if number == 2:
            run.evaluate("v2")
    assert kept(run) == ["v0", "v1", "v2", "v4", "v5"]
    for use in (
        run.model("v3").weights,
        lambda: run.set_alias("old", "v3"),
        lambda: run.pause().rollback("v3"),
    ):
        with pytest.raises(Pruned, match="v3"):
            use()

    stack.task(run.resume(), "a", ["evaluate"]).report(examples=1)
    stack.play(run, {"a": w(6, 0)})
    assert kept(run) == ["v0", "v1", "v5", "v6"]
