"""``/docs``, used as an admin with nothing but a browser would use it."""

import hashlib
import json

import numpy as np
import pytest
from playwright.sync_api import expect
from safetensors.numpy import save_file

from tests.support.stacks import ADMIN_TOKEN

pytestmark = pytest.mark.long


def authorize(page, pasted):
    page.get_by_role("button", name="Authorize", exact=True).click()
    dialog = page.locator(".modal-ux")
    dialog.get_by_role("textbox").fill(pasted)
    dialog.locator("button.authorize").click()
    dialog.locator("button.btn-done").click()


def execute(page, operation, status, *, run=None, body=None, file=None):
    block = page.locator(f".opblock[id$='-{operation}']")
    block.locator(".opblock-summary-control").click()
    if run:
        block.get_by_placeholder("run", exact=True).fill(run)
    if body:
        block.locator("textarea").fill(json.dumps(body))
    if file:
        block.locator("input[type=file]").set_input_files(file)
    block.get_by_role("button", name="Execute").click()
    expect(block.locator(".live-responses-table tbody .response-col_status")).to_contain_text(str(status))
    answer = block.locator(".live-responses-table tbody").inner_text()
    block.locator(".opblock-summary-control").click()
    return answer


def test_a_run_is_created_given_its_model_and_started_with_no_internet(tab, embedded, tmp_path):
    model = tmp_path / "model.safetensors"
    save_file({"w": np.arange(300, dtype=np.float32)}, model)
    page = tab.visit(embedded.url, "/docs")

    authorize(page, ADMIN_TOKEN)

    execute(page, "create_run", 201, body={"name": "from-docs", "rounds": 3, "sites": ["a", "b"]})
    execute(page, "upload_initial_model", 201, run="from-docs", file=model)
    execute(page, "start_run", 200, run="from-docs")

    run = embedded.admin.runs.get("from-docs")
    assert (run.state, run.total_rounds) == ("running", 3)
    assert run.model("initial").sha256 == hashlib.sha256(model.read_bytes()).hexdigest()
    run.cancel()


def test_it_forgives_a_slash_and_a_pasted_header_and_names_what_cannot_be_done(tab, embedded, tmp_path):
    np.savez(model := tmp_path / "model.npz", w=np.zeros(2))
    embedded.admin.runs.create({"name": "from-npz", "rounds": 1, "sites": ["a"]})
    tab.tolerate("422")
    page = tab.visit(embedded.url, "/docs/")
    authorize(page, f"Bearer {ADMIN_TOKEN}")
    assert "fedmill models import" in execute(page, "upload_initial_model", 422, run="from-npz", file=model)

    stream = page.locator(".opblock[id$='-stream_events']")
    stream.locator(".opblock-summary-control").click()
    expect(stream).to_contain_text("It cannot be tried on this page")
    expect(stream.get_by_role("button", name="Execute")).to_have_count(0)
    one_round = page.locator(".opblock[id$='-get_round']")
    one_round.locator(".opblock-summary-control").click()
    expect(one_round.get_by_placeholder("run", exact=True)).to_have_value("sepsis")
    expect(one_round.get_by_placeholder("number", exact=True)).to_have_value("1")
