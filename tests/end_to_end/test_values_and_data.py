"""Typed values, contracts and data descriptors, from the operator to a site and back."""

from fractions import Fraction

import numpy as np
import pytest

from fedmill_client import SiteData, Transform, ValueType
from fedmill_client.errors import ContractViolation, DataError, Invalid
from tests.support.files import file_of, problem, put_update, w
from tests.support.stacks import ADMIN_TOKEN

FRACTION = ValueType(Fraction, "fraction", Fraction.as_integer_ratio, lambda pair: Fraction(*pair))
CONTRACT = {
    "update": {
        "metrics": {"loss": "number"},
        "extras": {"note": {"type": "string", "required": False}},
        "blocked": ["patient_id"],
    }
}


def test_typed_values_reach_the_site_and_come_back(stack):
    config = {
        "z": np.float32(0.1),
        "betas": (0.9, 0.99),
        "salt": b"\0\xff",
        "text": "a\0b",
        "share": Fraction(1, 3),
    }
    spec = {"name": "typed", "rounds": 1, "sites": ["a"], "config": config}
    with pytest.raises(Invalid, match=r"config.*share.*Fraction|Fraction.*config.*share"):
        stack.admin.runs.create(spec, w(0))
    run = stack.client(ADMIN_TOKEN, types=[FRACTION]).runs.create(spec, w(0)).start()

    task = stack.site("a", types=[FRACTION]).next_task("typed")
    assert [(key, type(value), value) for key, value in task.config.items()] == [
        (key, type(value), value) for key, value in config.items()
    ]
    task.submit(
        w(1), examples=np.int64(3), extras={"echo": task.config, "counts": np.arange(3, dtype=np.int16)}
    )
    (record,) = run.tasks(1)
    assert (record.extras["echo"], record.extras["counts"].dtype) == (config, np.int16)
    assert stack.admin.runs.get("typed").tasks(1)[0].extras == record["extras"]


def test_a_contract_is_enforced_and_its_violations_are_counted(stack):
    run = stack.new_run(sites=["a"], contract=CONTRACT)
    task = stack.task(run, "a")
    with pytest.raises(ContractViolation, match="nothing was sent"):
        task.submit(w(1, 1), examples=1, metrics={"loss": 1}, extras={"rows": [{"Patient_ID": "12-34"}]})
    assert run.refresh().contract_counts["update"]["calls"] == 0

    for answer in ({}, {"metrics": {"loss": None}}, {"metrics": {"loss": 1}, "extras": {"note": 5}}):
        with pytest.raises(ContractViolation):
            task.submit(w(1, 1), examples=1, **answer)
    by_hand = put_update(stack, task, file_of(metrics={"loss": 1}, extras={"patient_id": "12-34"}))
    assert "patient_id" in problem(by_hand, 422, "contract_violation")
    assert task.submit(w(1, 1), examples=1, metrics={"loss": 1}).accepted

    assert run.wait().contract_counts["update"] == {
        "calls": 5,
        "missing": 1,
        "null": 1,
        "wrong_type": 1,
        "blocked": 1,
    }
    assert "12-34" not in repr([list(run.events()), run.tasks(1)])


def test_each_site_reads_its_own_data_and_the_operator_learns_the_field_but_no_value(stack, tmp_path):
    (tmp_path / "north.csv").write_bytes("\ufeffAge;Weight\r\n61;70,5\r\n\r\n".encode())
    (tmp_path / "south.csv").write_text("age,weight\n58,Jane Doe\n")
    data = {
        "uris": {"a": "file:north.csv", "b": "file:south.csv"},
        "type": {"age": "int64", "weight": "float32"},
        "transform": "ratio",
    }
    ratio = Transform(lambda fields: fields["weight"] * 2, {"weight": "float32"})
    own = SiteData(tmp_path, transforms={"ratio": ratio})
    run = stack.new_run(sites="*", data=data)
    assert run.spec["updates_per_round"] == 2

    task = stack.site("a", data=own).next_task(run.name)
    assert task.data().tolist() == [141]
    assert "south" not in repr(dict(task))
    with pytest.raises(DataError):
        stack.site("b", data=own).next_task(run.name).data()
    failed = run.tasks(1)[1]
    assert (failed.site, failed.state, failed.failure["field"]) == ("b", "failed", "weight")
    assert "Jane" not in repr([failed, list(run.events())])
    problem(stack.raw(stack.token("c")).post(f"/v1/runs/{run.name}/tasks"), 403, "forbidden")
