"""What outlasts a run: a site's ledger, and the ancestry of a model."""

import numpy as np
import pytest

from fedmill_client.errors import NotFound, PolicyError
from fedmill_client.privacy.accounting import rounded_up
from tests.privacy.reference import STEPS, assert_agrees, by_record, new_sites, rounds, times
from tests.support.files import w


def by_site(multiplier):
    return {"noise_multiplier": multiplier, "clip_norm": 1}


def trained(stack, sites, privacy, model=None, steps=STEPS, **spec):
    run = stack.new_run(model, sites=sites, privacy=privacy, **spec)
    stack.play(run, dict.fromkeys(sites, (1, 1)), dp_steps=steps)
    return run.wait(60)


@pytest.mark.long
def test_the_ledger_lists_and_composes_every_run_and_deleting_them_changes_nothing(stack):
    site, other = new_sites(2)
    kinds = [by_record(), by_site(2), None, by_record() | {"delta": 1e-6}, by_site(3)]
    runs = [trained(stack, [site], privacy) for privacy in kinds]
    stack.task(unanswered := stack.new_run(sites=[site]), site)
    trained(stack, [other], by_record())
    before = stack.admin.sites.privacy(site)
    assert [(one["run"], one["epsilon"]) for one in before.runs] == [(run.name, run.epsilon) for run in runs]
    assert [one["private"] for one in before.runs] == [True, True, False, True, True]
    assert_agrees(before.totals["record"]["epsilon"], [times(2)], 1e-6)
    assert_agrees(before.totals["site"]["epsilon"], [rounds(2, 1), rounds(3, 1)])

    for run in (*runs, unanswered.cancel()):
        run.delete()
    after = stack.admin.sites.privacy(site)
    assert all(one["deleted_at"] for one in after.runs)
    assert dict(after) | {"runs": [one | {"deleted_at": None} for one in after.runs]} == dict(before)
    assert stack.admin.sites.privacy(other).totals["record"]["runs"] == 1


def test_a_lead_sees_its_own_projects_part_and_a_successor_none_of_it(embedded):
    site, stranger = new_sites(2)
    embedded.token(stranger)
    project = embedded.admin.projects.create(f"of-{site}", [site]).name

    def lead(name):
        return embedded.client(embedded.admin.tokens.create(f"{name}-{site}", "lead", project=project).token)

    first = lead("first")
    trained(embedded, [site], None).delete()
    trained(embedded, [site], by_site(1))
    (own := trained(embedded, [site], by_site(2), project=project)).delete()
    part = first.sites.privacy(site)
    assert ([one["run"] for one in part.runs], part.runs_without_guarantee) == ([own.name], 0)
    assert (part.project, part.totals["site"]["epsilon"]) == (project, own.epsilon)
    with pytest.raises(NotFound):
        first.sites.privacy(stranger)

    embedded.admin.projects.delete(project)
    embedded.admin.projects.create(project, [site])
    assert lead("second").sites.privacy(site).runs == []
    assert len(embedded.admin.sites.privacy(site).runs) == 3


@pytest.mark.long
def test_epsilon_total_composes_the_ancestry_even_once_that_is_deleted(stack):
    first = trained(stack, ["a"], by_site(2))
    second = trained(stack, ["a"], by_site(3), first.model())
    first.delete()
    third = stack.new_run(second.model(), sites=["a"], privacy=by_site(4))
    assert (first.epsilon_total, third.epsilon) == (first.epsilon, None)
    assert third.epsilon_total == pytest.approx(second.epsilon_total)
    stack.play(third, {"a": [0, 0]})
    assert_agrees(third.refresh().epsilon, [rounds(4, 1)])
    assert_agrees(third.epsilon_total, [rounds(2, 1), rounds(3, 1), rounds(4, 1)])
    assert third.privacy().ancestors == [second.name, first.name]
    assert_agrees(third.epsilon_total, third.privacy().mechanisms_total)


@pytest.mark.long
def test_records_compose_site_by_site_over_the_ancestry(stack):
    first = trained(stack, ["a"], by_record(), steps=times(3))
    second = trained(stack, ["b"], by_record(), first.model(), times(2))
    assert_agrees(second.epsilon, [times(2)])
    assert_agrees(second.epsilon_total, [times(3)])
    assert second.privacy().mechanisms_total == [times(3)]
    assert f"ancestors' training, ε = {rounded_up(second.epsilon_total):g}." in second.privacy().guarantee
    third = trained(stack, ["b"], by_record(), second.model(), times(2))
    assert_agrees(third.epsilon_total, [times(4)])


@pytest.mark.parametrize(
    ("privacy", "gap"), [(None, "was not private"), (by_site(1), "unit of privacy was the site")]
)
def test_an_ancestor_without_the_guarantee_is_named_to_every_descendant(embedded, privacy, gap):
    first = trained(embedded, ["a"], privacy)
    second = trained(embedded, ["a"], by_record(), first.model())
    third = trained(embedded, ["a"], by_record(), second.model())
    for run in (second, third):
        assert (run.epsilon_total, run.privacy().epsilon_total) == (None, None)
        assert gap in run.ancestry_gap
        assert gap in run.privacy().ancestry
        assert gap in run.privacy().guarantee
    untrained = trained(embedded, ["a"], by_record(), first.model("v0"))
    assert (untrained.epsilon_total, untrained.ancestry_gap) == (untrained.epsilon, None)


def test_auxiliary_tensors_take_no_noise_and_nothing_says_otherwise(embedded, tmp_path):
    (site,), model = new_sites(1), w(0) | {"c": w(0)["w"]}
    keys = {"sites": [site], "privacy": by_record(), "auxiliary": ["c"]}
    run = embedded.new_run(model, **keys)
    with pytest.raises(PolicyError, match="auxiliary tensors"):
        embedded.site(site, policy={"privacy": by_record()}, state_dir=tmp_path).next_task(run.name)
    embedded.task(run, site).submit(model, examples=1, dp_steps=STEPS)
    assert "holds only if" in run.wait(60).privacy().guarantee
    assert "auxiliary tensors" in embedded.new_run(run.model(), **keys).ancestry_gap
    run.delete()
    ledger = embedded.admin.sites.privacy(site)
    assert (ledger.runs_without_guarantee, ledger.totals["record"]["mechanisms"]) == (1, [STEPS])


def test_a_private_model_that_is_exported_and_uploaded_keeps_its_ancestry(embedded, tmp_path):
    first = trained(embedded, ["a"], by_site(2))
    first.model().save(file := tmp_path / "export.safetensors")
    second = embedded.new_run(file, sites=["a"], privacy=by_site(2))
    assert (second.privacy().ancestors, second.epsilon_total) == ([first.name], pytest.approx(first.epsilon))


def test_bytes_that_were_known_before_a_run_made_them_have_no_ancestry(embedded):
    known = {"w": np.array([0.375, -7], np.float32)}
    first = embedded.new_run(known, sites=["a"], privacy=by_record())
    assert embedded.task(first, "a").submit(known, examples=1, dp_steps=times(1)).accepted
    assert first.wait(30).model().sha256 == first.model("v0").sha256
    assert embedded.new_run(known, sites=["a"], privacy=by_site(2)).model().origin is None
