"""Privacy for each site: automatic noise, adaptive clipping, warnings, and rounds that fail."""

import numpy as np
import pytest

from fedmill.aggregation.method.privacy import Privacy
from fedmill.aggregation.records import Survey
from fedmill.federation.spec import parse_spec
from fedmill.federation.spec.warnings import warnings
from fedmill_client.errors import InvalidSpec
from tests.privacy.reference import assert_agrees, by_record, new_sites, prv, rounds

FIXED = {"noise_multiplier": 1, "clip_norm": 1}
AUTO = {"noise_multiplier": " Auto", "clip_norm": 1, "max_epsilon": 3}


def spec_of(privacy, **more):
    return parse_spec({"name": "x", "rounds": 20, "sites": ["a", "b", "c"], "privacy": privacy, **more})


def survey_of(norms):
    norms = np.array(norms, float)
    return Survey(tuple(map(str, range(len(norms)))), (1,) * len(norms), norms, norms, np.empty(0))


@pytest.mark.parametrize(
    ("privacy", "more", "message"),
    [
        (FIXED | {"noise_multiplier": "auto"}, {}, "auto needs max_epsilon"),
        (FIXED | {"clip_norm": "auto"}, {}, "privacy.clip_norm: .*or write 'adaptive'"),
        (FIXED | {"initial_clip_norm": 2}, {}, "only to clip_norm: adaptive"),
        (FIXED | {"clip_norm": "adaptive"}, {"secure": True}, "adaptive must see single updates"),
        ({"unit": "patient"}, {}, "site or record, not 'patient'"),
        ({"unit": "record"}, {}, "privacy.max_epsilon: is required"),
        (by_record() | FIXED, {}, "the sites clip and add the noise"),
        (by_record() | {"detla": 1e-6}, {}, "privacy.detla: .*'delta'"),
        (True, {}, "must be a mapping"),
    ],
)
def test_what_cannot_work_is_refused_with_the_remedy(privacy, more, message):
    with pytest.raises(InvalidSpec, match=message):
        spec_of(privacy, **more)


@pytest.mark.parametrize("more", [{"aggregator": "median"}, {"mode": "async"}, {"secure": True}])
def test_the_record_as_unit_goes_with_what_the_site_as_unit_does_not(more):
    assert spec_of(by_record() | {"unit": "Record"}, **more).required_features >= {"dp_steps"}


@pytest.mark.long
@pytest.mark.parametrize("clip", [1, "adaptive"])
def test_auto_is_the_least_noise_that_lasts(clip):
    spec = spec_of(AUTO | {"clip_norm": clip})
    multiplier = spec.model_dump()["privacy"]["noise_multiplier"]

    def mechanisms(z):
        return [rounds(z, 20), *[rounds(3 * z, 20)] * (clip == "adaptive")]

    assert spec.affordable_rounds(21) == 20
    assert_agrees(spec.privacy.epsilon(20), mechanisms(multiplier))
    assert prv(mechanisms(multiplier * 0.99))[0] > 3


def test_the_adaptive_norm_finds_the_median_and_its_count_has_the_noise_that_is_charged():
    privacy, survey = Privacy(noise_multiplier=2, clip_norm="adaptive"), survey_of(np.linspace(1, 5, 200))
    state = {}
    for _ in range(120):
        state = privacy.clip(survey, state, 200).state
    assert state["next"] == pytest.approx(3, rel=0.05)
    following = [privacy.clip(survey, {"next": 3}, 200).state["next"] for _ in range(2000)]
    counts = -np.log(np.array(following) / 3) / 0.2 * 200
    assert counts.std() / 0.5 == pytest.approx(privacy.history(1)[1].noise_multiplier, rel=0.12)


def test_a_zero_delta_has_no_vote_on_the_norm():
    privacy = Privacy(noise_multiplier=0.001, clip_norm="adaptive", initial_clip_norm=1)
    assert privacy.clip(survey_of([0, 0, 0.5, 2]), {}, 4).state["next"] == pytest.approx(1, abs=0.001)


@pytest.mark.parametrize(
    ("privacy", "layout", "expected"),
    [
        (FIXED | {"max_epsilon": 7}, {}, ["ends after 2 of the 20 rounds"]),
        (FIXED, {"w": ("F32", (2,)), "count": ("I64", ())}, ["'count' will never change"]),
        (FIXED, {"w": ("F32", (100, 100))}, ["at least 33.3 times"]),
        (FIXED, {"w": ("F32", (2,)), "fixed": ("I64", (10_000,))}, []),
        (by_record(), {"w": ("F32", (100, 100)), "count": ("I64", ())}, []),
    ],
)
def test_a_run_warns_of_what_privacy_will_do_to_it(privacy, layout, expected):
    found = warnings(spec_of(privacy, frozen=["fixed"] if "fixed" in layout else []), layout)
    assert len(found) == len(expected), found
    assert all(part in sentence for part, sentence in zip(expected, found, strict=True))


def test_an_adaptive_run_clips_and_adds_noise_by_the_norm_of_the_round(embedded):
    privacy = {"noise_multiplier": 0.01, "clip_norm": "adaptive", "initial_clip_norm": 2}
    run = embedded.new_run({"w": np.zeros(10_000)}, rounds=2, privacy=privacy)
    assert run.spec["aggregator"]["weighted"] is False
    for _ in range(2):
        before = run.model().weights()["w"]
        norm = embedded.play(run, {site: {"w": before + 1} for site in "ab"}).measurements["clipping_norm"]
        step = run.model().weights()["w"] - before
        assert (step.mean(), step.std()) == pytest.approx((norm / 100, 0.01 * norm / 2), rel=0.06)
    assert norm == pytest.approx(2 * np.exp(0.1), rel=0.02)


@pytest.mark.long
def test_a_round_that_fails_after_closing_is_charged_and_one_that_never_closed_is_not(stack):
    (site,), model = new_sites(1), {"w": np.zeros(64, np.float16)}
    overflowing = {"noise_multiplier": 1, "clip_norm": 1e7, "max_epsilon": 7}
    run = stack.new_run(model, rounds=5, sites=[site], privacy=overflowing)
    run.pause().rollback("v0").resume()
    assert (run.epsilon, run.total_rounds) == (None, 2)
    for count in (1, 2):
        failed = stack.play(run, {site: model})
        assert (failed.state, failed.measurements["epsilon"]) == ("failed", run.refresh().epsilon)
        assert_agrees(run.epsilon, [rounds(1, count)])
        run.resume()
    assert (run.state, run.completed_rounds, run.total_rounds) == ("finished", 0, 0)
    assert stack.admin.sites.privacy(site).runs[0]["epsilon"] == run.privacy().epsilon == run.epsilon
