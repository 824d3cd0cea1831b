"""The example of accuracy against ε, at a small size."""

import json

import pytest

from tests.examples.running import python


@pytest.mark.long
def test_each_way_spends_its_budget_and_the_record_as_unit_learns(tmp_path):
    python(
        tmp_path, "fashion_mnist/private.py", "rows.json", "--rounds", 2, "--images", 5000, "--epsilons", 2
    )
    rows = {row["method"]: row for row in json.loads((tmp_path / "rows.json").read_text())}
    assert rows.pop("no privacy")["epsilon"] is None
    assert sorted(rows) == ["pooled Opacus", "unit: record", "unit: site"]
    assert all(1.95 < row["epsilon"] <= 2 for row in rows.values()), rows
    assert min(rows["unit: record"]["accuracy"], rows["pooled Opacus"]["accuracy"]) > 0.3, rows
