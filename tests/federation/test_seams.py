"""A round protocol, a kind of run and a kind of job are each one class and one line that registers it."""

from datetime import timedelta

import numpy as np
from sqlalchemy import select

import fedmill
from fedmill.federation import jobs, queue
from fedmill.federation.jobs.base import JobKind
from fedmill.federation.rounds import clock, protocols, transitions
from fedmill.federation.rounds.protocols.synchronous import Synchronous
from fedmill.federation.runs import kinds
from fedmill.federation.runs.kinds.training import Training
from fedmill.federation.states import RoundState
from fedmill.storage.tables import Update

MODEL = {"w": np.zeros(2, np.float32)}


def add_one(task):
    task.submit({"w": task.weights()["w"] + 1}, examples=1)


class TwoPhases(Synchronous):
    """A full round stays open through a second phase, which the clock ends."""

    def __init__(self):
        self.phases = []

    def applies(self, spec):
        return spec.name == "phased"

    def close(self, tx, run, round):
        self.phases.append((round.number, "collecting" if round.grace_at is None else "cooling"))
        if round.grace_at is None:
            round.grace_at = clock.time_of(run) + timedelta(milliseconds=1)
        else:
            super().close(tx, run, round)


def test_a_protocol_can_give_a_round_phases_and_other_runs_do_not_notice(monkeypatch):
    protocol = TwoPhases()
    monkeypatch.setattr(protocols, "PROTOCOLS", [protocol, *protocols.PROTOCOLS])
    for name in ("phased", "plain"):
        _, model = fedmill.simulate({"name": name, "rounds": 2, "sites": ["a", "b"]}, MODEL, add_one)
        assert model["w"].tolist() == [2, 2]
    assert protocol.phases == [(1, "collecting"), (1, "cooling"), (2, "collecting"), (2, "cooling")]


class CountBytes(JobKind):
    stages = ("count",)

    def load(self, tx, run, round, claim):
        return tx.scalars(select(Update).where(Update.run_id == run.id, Update.round == round.number)).all()

    def compute(self, given, workspace):
        return sum(workspace.source(update).stat().st_size for update in given)

    def commit(self, tx, held, result):
        held.round.measurements = {"bytes": result}
        held.run.completed_rounds += 1
        transitions.end(tx, held.run, held.round, RoundState.COMPLETED)

    def give_up(self, tx, held, reason):
        transitions.fail(tx, held.run, held.round, reason)


class Census(Training):
    """Its rounds make no model."""

    def applies(self, spec):
        return spec.name == "census"

    def queue_job(self, tx, run, round, shard_bytes):
        round.base = run.latest
        queue.enqueue(tx, run.id, round.number, "count", [0], "cpu")


def test_a_kind_of_run_can_have_its_own_kind_of_job(monkeypatch):
    monkeypatch.setattr(kinds, "RUN_KINDS", [Census(), *kinds.RUN_KINDS])
    monkeypatch.setattr(jobs, "JOB_KINDS", [CountBytes(), *jobs.JOB_KINDS])
    result = fedmill.simulate({"name": "census", "rounds": 2, "sites": ["a", "b"]}, MODEL, add_one)
    assert [round.measurements["bytes"] for round in result.rounds] == [result.rounds[0].bytes_uploaded] * 2
    assert [round.run_state for round in result.rounds] == ["running", "finished"]
    assert [model.name for model in result.models] == ["v0"]
