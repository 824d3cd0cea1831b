"""Specs as people type them, and the warnings that a run gives of what was probably not meant."""

import numpy as np
import pytest

from fedmill.federation.spec import parse_spec
from fedmill.federation.spec.warnings import warnings
from fedmill_client.errors import InvalidSpec
from tests.support.files import w

BASE = {"name": "x", "rounds": 1, "sites": list("abcd")}
LOWER = "loss val_loss valLoss test/error RMSE valRMSE perplexity log_loss top1_error err5 negative_log_likelihood"
HIGHER = "accuracy auc neg_log_loss neg_mean_squared_error glossary_hits terror_recall log_likelihood dice f1"
LOWER += (
    " MedAE MSEloss BCELoss mlogloss top5error dice_loss loss_dice auc_error bits_per_byte false_alarm_rate"
)
HIGHER += " readmission_risk_auc accuracy_high_risk error_detection_f1 riskAUROC residual_r2 mIoU NegLogLoss"
LOWER += " negative_sampling_loss"
HIGHER += " d2_log_loss_score"


@pytest.mark.parametrize(
    ("metric", "mode"),
    [
        *[(name, "min") for name in [*LOWER.split(), "false_negative_rate", "Mean Absolute Error"]],
        *[(name, "max") for name in [*HIGHER.split(), "negative_predictive_value"]],
    ],
)
def test_best_takes_its_direction_from_the_metrics_name(metric, mode):
    spec = BASE | {"evaluate": {}}
    assert parse_spec(spec | {"best": {"metric": metric}}).model_dump()["best"]["mode"] == mode
    assert parse_spec(spec | {"best": {"metric": metric, "mode": "max"}}).best.mode == "max"


@pytest.mark.parametrize(
    ("typed", "seconds"),
    [("10m", 600), ("1h 30min", 5400), (" 2 Days", 172800), ("500ms", 0.5), ("1e3", 1000), (45, 45)],
)
def test_every_time_takes_a_unit(typed, seconds):
    spec = parse_spec(BASE | {"deadline": typed, "grace": typed, "evaluate": {"deadline": typed}})
    assert (spec.deadline, spec.grace, spec.evaluate.deadline) == (seconds,) * 3


@pytest.mark.parametrize(
    ("key", "typed"),
    [
        *[("deadline", typed) for typed in ("10 parsecs", "1:30", "-5m", ".inf", "0m", "2y", "m", True)],
        *[("sample", typed) for typed in (0, 1.5, "50%", True)],
    ],
)
def test_what_is_no_time_or_no_sample_names_its_key(key, typed):
    with pytest.raises(InvalidSpec, match=f"^{key}: "):
        parse_spec(BASE | {key: typed})


@pytest.mark.parametrize(
    ("sample", "sites", "size"),
    [(0.5, 4, 2), (0.5, 5, 3), (0.07, 100, 7), (1e-9, 4, 1), (1.0, 4, 1), (2.0, 4, 2)],
)
def test_a_sample_below_one_is_a_share_rounded_up(sample, sites, size):
    assert parse_spec(BASE | {"sites": [f"s{n}" for n in range(sites)], "sample": sample}).quorum == (
        size,
        size,
    )


def test_a_share_of_every_site_follows_enrolment(stack):
    run = stack.new_run(sites="*", sample=0.5, rounds=3, start=False)
    sizes = []
    for turn in range(2):
        stack.admin.sites.create_many(f"{run.name}-{turn}-{n}" for n in range(4))
        round = (run.resume() if turn else run.start()).round(turn + 1)
        assert len(round.invited) == round.settings["updates_per_round"] == round.settings["min_updates"]
        sizes.append(len(round.invited))
        run.pause().rollback("v0")
    assert (sizes[1] - sizes[0], run.spec["updates_per_round"]) == (2, None)


def test_a_file_as_typed_is_stored_in_plain_values_with_warnings(stack, tmp_path, caplog):
    (tmp_path / "spec.yaml").write_text(
        "name: as-typed\nrounds: 2\nsites: [a, b]\nsample: 1.0\ndeadline: 10m\naggregator: sum\n"
        "config: {augment: no, limits: [.inf], on: 1}\n"
    )
    run = stack.admin.runs.create(tmp_path / "spec.yaml", w(0))
    assert (run.spec["deadline"], run.spec["updates_per_round"]) == (600, 1)
    assert run.spec["config"] == {"augment": "no", "limits": [".inf"], "on": 1}
    keys = ["sample:", "aggregator:", "config.augment", "config.limits[0]"]
    assert [warning.split()[0] for warning in run.warnings] == keys
    assert [record.getMessage() for record in caplog.records] == run.warnings
    run.change(config={"augment": False}, rounds=1, grace="1m")
    assert (len(run.warnings), run.spec["grace"]) == (1, 60)


def test_a_quoted_sample_of_one_and_pythons_none_are_warned_of():
    spec = parse_spec(BASE | {"sample": "1.0", "config": {"scheduler": "None", "reduction": "none"}})
    assert [warning.split()[0] for warning in warnings(spec, None)] == ["sample:", "config.scheduler"]


def test_a_runs_config_and_spec_can_be_passed_back(embedded):
    config = {"betas": (0.9, 0.99), "limit": float("inf"), "by": {1: b"x"}, "raw": {"$type": "mine"}}
    run = embedded.new_run(config=config, start=False)
    run.change(config=run.spec["config"] | {"more": (1,)})
    twin = embedded.new_run(**run.spec | {"name": f"{run.name}-twin"})
    assert embedded.task(twin, "a").config == config | {"more": (1,)}


def test_under_privacy_the_narrow_default_of_buffers_stays_with_a_warning(embedded):
    model = {"bn/moving_variance": np.ones(1, np.float32), **w(0)}
    run = embedded.new_run(model, privacy={"noise_multiplier": 1, "clip_norm": 1})
    assert run.spec["buffers"] == ["*running_mean", "*running_var"]
    assert ["'bn/moving_variance'" in warning for warning in run.warnings] == [True]
    assert embedded.new_run(model).warnings == []


def test_a_rounds_config_can_be_passed_back(embedded):
    run = embedded.new_run(config={"betas": (0.9, 0.99)})
    twin = embedded.new_run(config=run.round(1).settings["config"])
    assert embedded.task(twin, "a").config == {"betas": (0.9, 0.99)}
