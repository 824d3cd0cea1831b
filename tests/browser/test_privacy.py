import numpy as np
import pytest
from playwright.sync_api import expect

from tests.privacy.reference import STEPS, by_record, new_sites


@pytest.mark.long
def test_the_statement_and_the_ledger(tab, embedded):
    (site,) = new_sites(1)
    plain, run = embedded.new_run(sites=[site]), embedded.new_run(sites=[site], privacy=by_record())
    embedded.play(plain, {site: [1, 1]})
    embedded.play(run, {site: [1, 1]}, dp_steps=STEPS, metrics={"<b>loss</b>": 1})
    plain.delete()
    page = tab.open(embedded.url, f"sites/{site}")
    expect(tab.card("Runs").get_by_role("row", name=plain.name)).to_contain_text("deleteddefaultno guarantee")
    expect(tab.card("Total")).to_contain_text("For each record, over 1 run")
    tab.follow(run.name)
    expect(tab.card("Guarantee")).to_contain_text(run.privacy().guarantee)
    expect(tab.card("Who is trusted")).to_contain_text("cannot check")
    expect(tab.card("Outside the guarantee")).to_contain_text("<b>loss</b>")
    expect(tab.card("Mechanisms").get_by_role("cell")).to_contain_text([site, "1.", "1.1", "0.02", "100"])
    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


@pytest.mark.long
def test_ancestors_mechanisms_are_shown_and_auxiliary_tensors_marked(tab, embedded):
    (site,) = new_sites(1)
    first = embedded.new_run(sites=[site], privacy=by_record())
    embedded.play(first, {site: [1, 1]}, dp_steps=STEPS)
    second = embedded.new_run(first.model(), sites=[site], privacy=by_record())
    embedded.play(second, {site: [2, 2]}, dp_steps=STEPS)
    model = {name: np.zeros(2, np.float32) for name in ("w", "control")}
    exposed = embedded.new_run(model, sites=[site], privacy=by_record(), auxiliary=["control"])
    embedded.play(exposed, {site: model}, dp_steps=STEPS)
    tab.open(embedded.url, f"sites/{site}")
    marked = tab.card("Runs").get_by_role("row").filter(has_text="Auxiliary tensors left with no noise")
    expect(marked.get_by_role("link")).to_have_text([exposed.name])
    tab.follow(second.name)
    expect(tab.card("Mechanisms with its ancestors").get_by_role("cell")).to_have_text(["1.1", "0.02", "200"])
