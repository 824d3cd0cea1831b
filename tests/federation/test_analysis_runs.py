"""An analysis as a run: its spec, its rounds, the same sites and data throughout, and its result."""

import csv
import json
import shutil

import numpy as np
import pytest

import fedmill
from fedmill.federation.spec import parse_spec
from fedmill_client import SiteData
from fedmill_client.analyses import Limits, load_analysis
from fedmill_client.data.declared import parse_type
from fedmill_client.errors import Conflict, DataError, InvalidSpec, NotFound, PolicyError
from fedmill_client.records import TaskFields
from fedmill_client.site.analyst import Analyst
from fedmill_client.site.state import StateDirectory
from tests.support.cohorts import LINEAR, TYPE, Cohort, estimates
from tests.support.stacks import Stack

SPEC = {"name": "x", "sites": list("abc"), "data": {"uri": "{site}.csv", "type": TYPE}, "analysis": LINEAR}
SECURE = pytest.param(True, id="secure", marks=pytest.mark.long)


@pytest.fixture
def cohort(embedded, tmp_path):
    return Cohort(embedded, tmp_path)


def audit(cohort, site):
    return list(map(json.loads, (cohort.folder / "state" / site / "audit.jsonl").read_text().splitlines()))


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"rounds": 3}, "^rounds: an analysis takes the rounds that it needs"),
        ({"app": "lstm"}, "^app: "),
        ({"sample": 2}, "^sample: .* same sites"),
        ({"mode": "async"}, "^mode: is for training"),
        ({"aggregator": "median"}, "^aggregator: is for training"),
        ({"config": {"lr": 1}}, "^config: is for training"),
        ({"privacy": {"noise_multiplier": 1, "clip_norm": 1}}, "^privacy: "),
        ({"data": None}, "^data: an analysis needs it"),
        ({"analysis": None}, "^rounds: is required"),
        ({"analysis": {}}, "^analysis: "),
        ({"analysis": LINEAR | {"predictors": ["weight"]}}, "'weight'"),
        ({"analysis": LINEAR | {"outcome": "sex", "predictors": ["age"]}}, "'sex'"),
        ({"secure": True, "sites": ["a", "b"]}, "^min_updates: secure"),
    ],
)
def test_a_spec_that_cannot_be_an_analysis_is_refused(keys, cause):
    with pytest.raises(InvalidSpec, match=cause):
        parse_spec(SPEC | keys)


def test_a_stored_spec_has_its_defaults_and_can_be_sent_again():
    stored = parse_spec(SPEC).model_dump(mode="json")
    assert (stored["rounds"], stored["analysis"]["min_cell"]) == (None, 5)
    assert parse_spec(stored).model_dump(mode="json") == stored


@pytest.mark.parametrize("secure", [False, SECURE])
def test_sites_of_any_size_give_the_pooled_result(stack, tmp_path, secure):
    cohort = Cohort(stack, tmp_path, {f"{tmp_path.name[-9:].strip('_')}{n}": n for n in (100, 2, 0)})
    run = cohort.finish(cohort.start(secure=secure))
    result = run.result()

    assert estimates(result) == pytest.approx(cohort.least_squares(), rel=1e-9)
    assert (result["n"], result["dropped"], result["sites"]) == (96, 6, sorted(cohort.rows))
    assert (run.state, run.reason, run.latest, run.total_rounds) == (
        "finished",
        None,
        None,
        run.completed_rounds,
    )
    assert stack.sql("SELECT request, state FROM analyses WHERE run_id = :id", id=run.id) == [(None, None)]
    assert stack.sql("SELECT blob FROM updates WHERE run_id = :id AND blob IS NOT NULL", id=run.id) == []
    run.delete()


def test_only_the_sums_leave_and_the_audit_has_each_of_them(cohort):
    run = cohort.finish(cohort.start())
    sent = cohort.stack.sql(
        "SELECT sha256, examples FROM updates WHERE run_id = :id AND site = 'a' ORDER BY round", id=run.id
    )
    assert [(line["sha256"], line["examples"]) for line in audit(cohort, "a")] == sent
    assert {examples for _, examples in sent} == {1}
    assert [(task.metrics, task.extras) for task in run.tasks(1)] == [({}, {})] * 3


@pytest.mark.parametrize("secure", [False, SECURE])
def test_changed_data_stops_the_run_until_it_is_put_back(embedded, tmp_path, secure):
    cohort = Cohort(embedded, tmp_path, {f"changing-{secure}-{n}": n for n in (50, 30, 20)})
    first, _, last = cohort.rows
    run, file = cohort.start(secure=secure), tmp_path / f"{last}.csv"
    cohort.step(run)
    file.write_text(file.read_text() + f"70,f,100,True,{last}\n")
    cohort.site(last, policy={"analyses": ["glm"], "messages": False})
    early, late = cohort.task(run, first), cohort.task(run, last)

    with pytest.raises(DataError, match="has changed"):
        late.analyse()
    with pytest.raises(Conflict, match=f"paused: the data of {last} has changed"):
        run.wait(30)
    assert (run.round(2).state, run.round(2).accepted, early.analyse().accepted) == ("failed", 0, False)

    cohort.write()
    assert estimates(cohort.finish(run.resume()).result()) == pytest.approx(cohort.least_squares())


def test_a_site_that_has_lost_its_state_cannot_vouch_for_its_data(cohort):
    run = cohort.start()
    cohort.step(run)
    shutil.rmtree(cohort.folder / "state/b")
    with pytest.raises(DataError, match="no record of the data"):
        cohort.task(run, "b").analyse()
    assert run.refresh().state == "paused"
    run.cancel()
    with pytest.raises(Conflict, match="was cancelled"):
        run.result()


def test_a_site_that_leaves_stops_the_run_until_it_is_back(cohort):
    run = cohort.start(min_updates=2, deadline=600)
    cohort.step(run)
    assert all(cohort.task(run, site).analyse().accepted for site in "ab")
    cohort.stack.pass_time(run, 601)
    with pytest.raises(Conflict, match="every site of the first round"):
        run.close_round(2)
    cohort.task(run, "c").decline("our ethics board is meeting")

    assert (run.refresh().state, run.completed_rounds, run.round(2).state) == ("paused", 1, "failed")
    assert run.reason.startswith("c has left")
    assert run.resume().state == "paused"
    assert cohort.site("c").next_task(run.name, kinds=("analyse",)) is None
    assert estimates(cohort.finish(run.resume()).result()) == pytest.approx(cohort.least_squares())


def test_a_site_that_misses_the_first_round_is_in_none_and_the_result_says_so(cohort):
    run = cohort.start(min_updates=2, grace=0)
    cohort.step(run, "ab")
    assert cohort.site("c").next_task(run.name, kinds=("analyse",)) is None
    assert (
        run.refresh().waiting_for == "Round 2 has 0 of 2 updates; a and b have not asked for an analyse task."
    )

    result = cohort.finish(run).result()
    assert estimates(result) == pytest.approx(cohort.least_squares("ab"))
    assert result["sites"] == ["a", "b"]
    assert "without c" in result["warnings"][-1]


def test_data_with_no_answer_ends_the_run_and_names_the_field(cohort):
    cohort.frame["age"] = 50.0
    cohort.write()
    run = cohort.finish(cohort.start())
    assert run.reason.startswith("there is no result: ")
    with pytest.raises(Conflict, match=r"has no result: .*'age'"):
        run.result()


def test_a_bad_file_is_reported_and_can_be_mended_before_the_first_answer(cohort):
    run = cohort.start()
    (cohort.folder / "b.csv").write_text("age,sex,days,died\n50,Nordmann,3,no\n")
    with pytest.raises(DataError):
        (task := cohort.task(run, "b")).analyse()
    assert run.tasks(1)[0].failure == {
        "reason": "field 'sex' on line 2 is not one of its declared categories",
        "field": "sex",
    }
    cohort.write()
    assert task.analyse().accepted
    assert estimates(cohort.finish(run).result()) == pytest.approx(cohort.least_squares())


@pytest.mark.parametrize(
    ("policy", "key"), [({}, "analyses"), ({"analyses": ["glm"], "min_examples": 25}, "min_examples")]
)
def test_a_policy_declines_before_any_sum_leaves(cohort, policy, key):
    run = cohort.start()
    cohort.site("c", policy=policy)
    with pytest.raises(PolicyError) as refusal:
        cohort.task(run, "c").analyse()
    assert refusal.value.key == key
    assert [line["kind"] for line in audit(cohort, "c")] == ["decline"]
    assert "c has declined" in run.refresh().waiting_for
    run.cancel()


def test_a_site_counts_the_steps_itself_and_through_a_restart(cohort):
    run = cohort.start()
    cohort.step(run)
    honest = cohort.task(run, "a")
    most = load_analysis(LINEAR, parse_type(TYPE)).max_steps

    def answer(number):
        table, state = (
            SiteData(cohort.folder).table(honest["data"]),
            StateDirectory(cohort.folder / "state/a"),
        )
        task = TaskFields({**honest, "request": honest.request | {"probe": number}})
        return Analyst(task, table, Limits()).answer(state)

    for number in (*range(most - 1), 0):
        assert answer(number)
    with pytest.raises(PolicyError) as refusal:
        answer(most)
    assert refusal.value.key == "max_steps"
    run.cancel()


def test_an_answer_sent_again_after_its_round_is_the_same_answer(cohort):
    run = cohort.start()
    tasks = [cohort.task(run, site) for site in "abc"]
    for _ in range(2):
        assert [task.analyse().round for task in tasks] == [1] * 3
        cohort.stack.ended(run, 1)
    assert not cohort.site("a").task(tasks[0].id).analyse().accepted
    assert run.round(2).accepted == 0
    run.cancel()


def test_what_is_about_models_says_that_an_analysis_has_none(cohort, embedded):
    run = embedded.admin.runs.create(cohort.spec())
    assert run.waiting_for == "Waiting to be started."
    with pytest.raises(Conflict, match="takes no initial model"):
        run.set_initial_model({"w": np.zeros(2)})
    cohort.step(run.start())
    task = cohort.task(run, "a")

    assert (task.kind, task.model, task.spec["rounds"], task.round) == ("analyse", "", None, 2)
    assert cohort.site("b").next_task(run.name, kinds=("train", "evaluate")) is None
    assert (run.models(), run.matrix().rows, len(run.metrics("csv").splitlines())) == ([], [], 2)
    assert json.loads(run.metrics("mindspore"))["instanceStatus"] == "running"
    assert f'run="{run.name}"' in embedded.http.get("/metrics").text
    for call in (task.weights, lambda: task.submit({}, examples=1), lambda: task.report(examples=1)):
        with pytest.raises(Conflict, match=r"task\.analyse"):
            call()
    with pytest.raises(Conflict, match="no model to verify"):
        run.verify(1)
    with pytest.raises(Conflict, match=r"no result yet\. Round 2 has 0 of 3"):
        run.result()
    with pytest.raises(InvalidSpec, match="rounds: "):
        run.change(rounds=9)
    run.change(deadline=60).pause()
    for call in (
        run.model,
        lambda: run.rollback("v0"),
        lambda: run.evaluate("latest"),
        lambda: run.set_alias("x", "v0"),
    ):
        with pytest.raises(NotFound, match="is an analysis"):
            call()
    assert cohort.finish(run.resume()).result()["converged"]

    training = embedded.new_run()
    with pytest.raises(Conflict, match="only an analysis has a result"):
        training.result()
    with pytest.raises(Conflict, match="kind is train"):
        embedded.task(training, "a").analyse()
    training.cancel()


def test_a_spreadsheet_reads_names_as_text_and_figures_as_numbers(cohort):
    cohort.frame = cohort.frame.rename(columns={"age": "=1+1"})
    cohort.write()
    data = {"uri": "file:{site}.csv", "type": {"=1+1": TYPE["age"], "days": "int64"}}
    run = cohort.finish(cohort.start(LINEAR | {"predictors": ["=1+1"]}, data=data))
    _, slope = csv.DictReader(run.result_csv().splitlines())
    assert "'=1+1" in slope.values()
    assert float(slope["estimate"]) == estimates(run.result())["=1+1"] < 0


@pytest.mark.parametrize("secure", [False, SECURE])
def test_simulate_runs_an_analysis_and_reads_each_sites_data_once(tmp_path, secure):
    cohort, reads = Cohort(None, tmp_path, dict.fromkeys("abcde", 20)), []

    def backend(uri):
        reads.append(uri)
        return cohort.frame[cohort.frame.site == uri[-1]]

    spec = cohort.spec(data={"uri": "mem:{site}", "type": TYPE}, secure=secure)
    simulation = fedmill.simulate(spec, data=SiteData(backends={"mem": backend}))
    assert estimates(simulation.result) == pytest.approx(cohort.least_squares())
    assert len(reads) == 5 < 5 * len(simulation.rounds)


@pytest.mark.long
@pytest.mark.parametrize("secure", [False, SECURE])
def test_an_analysis_survives_a_kill_of_the_coordinator_in_every_round(tmp_path, services, secure):
    with Stack(tmp_path / "stack", *services) as stack:
        cohort = Cohort(stack, tmp_path)
        run = cohort.start(secure=secure)
        while not run.refresh().ended_at:
            tasks = [cohort.task(run, site) for site in "abc"]
            receipts = [task.analyse() for task in tasks[:2]]
            stack.coordinator.kill()
            stack.coordinator.start()
            assert all(receipt.accepted for receipt in [tasks[2].analyse(), *receipts])
            stack.ended(run, tasks[0].round)
        stack.coordinator.kill()
        stack.coordinator.start()
        assert estimates(run.result()) == pytest.approx(cohort.least_squares(), rel=1e-9)
        assert {round.state for round in run.rounds()} == {"completed"}
