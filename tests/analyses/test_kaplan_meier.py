import numpy as np
import pytest

from fedmill_client.analyses import AnalysisError
from fedmill_client.errors import InvalidSpec, PolicyError
from tests.analyses import studies
from tests.analyses.references import check_kaplan_meier
from tests.analyses.studies import Study, play

CURVE = {"type": "kaplan_meier", "time": "time", "event": "died"}


def follow(times, died=True, **columns):
    return Study.of(
        {"time": np.array(times), "died": np.broadcast_to(died, len(times)).astype(bool), **columns}
    )


@pytest.mark.long
@pytest.mark.parametrize(
    ("study", "options"),
    [
        (studies.gbsg2, {"time": "time", "event": "cens", "by": "tgrade"}),
        (studies.gbsg2, {"time": "time", "event": "cens", "by": "horTh"}),
        (studies.lung, {"time": "time", "event": "status", "by": "sex", "step": 30}),
        (studies.rossi, {"time": "week", "event": "arrest"}),
    ],
)
def test_curves_equal_lifelines(study, options):
    played = play({"type": "kaplan_meier", **options}, study())
    check_kaplan_meier(played.result, options, study())
    assert len(played.requests) == 2


def test_a_curve_worked_by_hand():
    played = play(CURVE, follow([1, 2, 2, 3.5, 5, np.nan], [1, 1, 0, 1, 1, 1]))
    curve = played.result["curves"]["all"]
    assert (curve["times"], curve["at_risk"], curve["median"]) == ([0, 1, 2, 4, 5], [5, 5, 4, 2, 1], 4)
    assert curve["survival"] == pytest.approx([1, 0.8, 0.6, 0.3, 0])
    assert (curve["ci"][0], curve["ci"][-1]) == ([1, 1], [0, 0])
    assert (played.result["n"], played.result["dropped"], played.result["logrank"]["p_value"]) == (5, 1, None)
    assert [row["time"] for row in played.rows] == curve["times"]


def test_the_category_that_counts_as_the_event_is_named_unless_it_is_plain():
    def curves(no, yes, categories):
        study = follow(np.arange(30)).but(died=np.repeat([no, yes], [20, 10]))
        declared = {"dtype": study.type["died"]["dtype"], "categories": categories}
        return play(CURVE, study, {"died": declared}).result

    plain, worded = curves("No", "Yes", ["No", "Yes"]), curves("alive", "dead", ["dead", "alive"])
    assert (plain["curves"]["all"]["events"], plain["warnings"]) == (10, [])
    assert "'alive' is the second category of 'died', so it counts as the event" in worded["warnings"][0]
    for no, yes in [("No", "Yes"), (0, 1)]:
        with pytest.raises(InvalidSpec, match=f"analysis.event: .* declare '{yes}' second"):
            curves(no, yes, [yes, no])


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_a_time_on_a_step_stays_on_it(dtype):
    study = follow(np.array([0, 0.3, 0.7, 1.1, 1.1001], dtype))
    assert play({**CURVE, "step": 0.1}, study).result["curves"]["all"]["times"] == [
        0,
        0.3,
        0.7,
        1.1,
        1.2,
    ]


def test_a_group_with_no_rows_has_an_empty_curve_and_no_part_in_the_test():
    study = follow(np.arange(1, 41), arm=np.repeat(["b", "c"], 20))
    wider = play(
        {**CURVE, "by": "arm"}, study, {"arm": {"dtype": "string", "categories": list("abc")}}
    ).result
    assert (wider["curves"]["a"]["times"], wider["curves"]["a"]["median"]) == ([], None)
    assert wider["logrank"] == play({**CURVE, "by": "arm"}, study).result["logrank"]
    assert wider["logrank"]["df"] == 1


def test_too_fine_a_step_is_named_with_one_that_fits():
    study = follow([1, 5, 900_000])
    with pytest.raises(AnalysisError, match=r"'time' span more than 65536 steps of 1; set step to 100 "):
        play(CURVE, study)
    assert play({**CURVE, "step": 100}, study).result["n"] == 3
    with pytest.raises(PolicyError, match="grid of 16384 cells, and the site allows 1000"):
        play({**CURVE, "step": 100}, study, max_grid=1000)
