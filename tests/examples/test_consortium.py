"""Two studies at once on three agents, one of which declines one."""

import re

import pytest

from fedmill_client.site import audit
from tests.examples.running import python


@pytest.mark.long
def test_three_agents_serve_two_studies_and_one_declines_one(embedded, tmp_path):
    output = python(tmp_path, "consortium/operate.py", "hospitals", stack=embedded)
    cancer, diabetes = map(embedded.admin.runs.get, re.findall(r"^Run (\S+)", output, re.MULTILINE))
    oslo, bergen, tromso = cancer.spec["sites"]
    assert cancer.started_at < diabetes.started_at < cancer.ended_at
    assert (cancer.model().reports, cancer.declined) == (3, [])
    assert cancer.model().metrics["accuracy"] > 0.93
    losses = [round.metrics["loss"] for round in diabetes.rounds()]
    assert losses[-1] < 0.55 * losses[0]
    ((declined_by, reason),) = ((entry["site"], entry["reason"]) for entry in diabetes.declined)
    assert (declined_by, "projects" in reason) == (tromso, True)

    for site, runs in {oslo: [cancer, diabetes], bergen: [cancer, diabetes], tromso: [cancer]}.items():
        entries = audit.read(tmp_path / "hospitals" / site.partition("-")[0] / "state")
        sent = {entry["sha256"] for entry in entries if entry["kind"] == "update"}
        accepted = [event for run in runs for event in run.events() if event.kind == "update.accepted"]
        assert sent == {event.detail["sha256"] for event in accepted if event.detail["site"] == site}
        assert len(sent) == 5 * len(runs)
    assert set(cancer.round(1).metrics) == {"accuracy"}
    assert "withheld {metrics: [highest_risk]}" in output
