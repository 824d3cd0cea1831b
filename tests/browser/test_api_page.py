"""``/docs``, used as an admin with nothing but a browser would use it."""

import hashlib
import json

import numpy as np
from playwright.sync_api import expect
from safetensors.numpy import save_file

from tests.support.stacks import ADMIN_TOKEN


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
    expect(block.locator(".live-responses-table tbody .response-col_status")).to_have_text(str(status))
    block.locator(".opblock-summary-control").click()


def test_a_run_is_created_given_its_model_and_started_with_no_internet(tab, embedded, tmp_path):
    model = tmp_path / "model.safetensors"
    save_file({"w": np.arange(300, dtype=np.float32)}, model)
    page = tab.visit(embedded.url, "/docs")

    page.get_by_role("button", name="Authorize", exact=True).click()
    dialog = page.locator(".modal-ux")
    dialog.get_by_role("textbox").fill(ADMIN_TOKEN)
    dialog.locator("button.authorize").click()
    dialog.locator("button.btn-done").click()

    execute(page, "create_run", 201, body={"name": "from-docs", "rounds": 3, "sites": ["a", "b"]})
    execute(page, "upload_initial_model", 201, run="from-docs", file=model)
    execute(page, "start_run", 200, run="from-docs")

    run = embedded.admin.runs.get("from-docs")
    assert (run.state, run.total_rounds) == ("running", 3)
    assert run.model("initial").sha256 == hashlib.sha256(model.read_bytes()).hexdigest()
    run.cancel()
