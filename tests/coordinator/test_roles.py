"""Every route of the OpenAPI document, crossed with every role.

The table is written out here and not read from the code, so that a new route fails until it has a row.
"""

import re

import pytest

from tests.support.files import problem, w

ANYONE, TOKENS, OPERATORS = "anyone admin lead viewer site", "admin lead viewer site", "admin lead viewer"
ADMIN, LEADS, SITE = "admin", "admin lead", "site"
TABLE = {
    "GET /healthz": ANYONE,
    "GET /readyz": ANYONE,
    "GET /spec.schema.json": ANYONE,
    "GET /metrics": OPERATORS,
    "GET /v1/whoami": TOKENS,
    "POST /v1/sites": ADMIN,
    "POST /v1/sites/bulk": ADMIN,
    "GET /v1/sites": OPERATORS,
    "GET /v1/sites/{site}/privacy": OPERATORS,
    "POST /v1/tokens": ADMIN,
    "GET /v1/tokens": ADMIN,
    "POST /v1/tokens/{name}/rotate": ADMIN,
    "DELETE /v1/tokens/{name}": ADMIN,
    "POST /v1/projects": ADMIN,
    "GET /v1/projects": OPERATORS,
    "GET /v1/projects/{name}": OPERATORS,
    "PATCH /v1/projects/{name}": ADMIN,
    "DELETE /v1/projects/{name}": ADMIN,
    "GET /v1/workers": OPERATORS,
    "GET /v1/outages": OPERATORS,
    "GET /v1/events": OPERATORS,
    "POST /v1/runs": LEADS,
    "GET /v1/runs": TOKENS,
    "GET /v1/runs/{run}": OPERATORS,
    "PATCH /v1/runs/{run}": LEADS,
    "DELETE /v1/runs/{run}": LEADS,
    "POST /v1/runs/{run}/start": LEADS,
    "POST /v1/runs/{run}/pause": LEADS,
    "POST /v1/runs/{run}/resume": LEADS,
    "POST /v1/runs/{run}/cancel": LEADS,
    "POST /v1/runs/{run}/finish": LEADS,
    "POST /v1/runs/{run}/extend": LEADS,
    "POST /v1/runs/{run}/rollback": LEADS,
    "PUT /v1/runs/{run}/models/initial": LEADS,
    "POST /v1/runs/{run}/models/initial": LEADS,
    "GET /v1/runs/{run}/models/initial/parts": LEADS,
    "POST /v1/runs/{run}/models/initial/parts": LEADS,
    "PUT /v1/runs/{run}/models/initial/parts/{number}": LEADS,
    "GET /v1/runs/{run}/files": OPERATORS,
    "GET /v1/runs/{run}/files/{name}": LEADS,
    "PUT /v1/runs/{run}/files/{name}": LEADS,
    "GET /v1/runs/{run}/files/{name}/parts": LEADS,
    "POST /v1/runs/{run}/files/{name}/parts": LEADS,
    "PUT /v1/runs/{run}/files/{name}/parts/{number}": LEADS,
    "GET /v1/runs/{run}/models": OPERATORS,
    "GET /v1/runs/{run}/models/{name}": OPERATORS,
    "GET /v1/runs/{run}/models/{name}/weights": "admin lead site",
    "GET /v1/runs/{run}/models/{name}/tasks": OPERATORS,
    "PUT /v1/runs/{run}/aliases/{alias}": LEADS,
    "DELETE /v1/runs/{run}/aliases/{alias}": LEADS,
    "POST /v1/runs/{run}/evaluations": LEADS,
    "GET /v1/runs/{run}/matrix": OPERATORS,
    "GET /v1/runs/{run}/rounds": OPERATORS,
    "GET /v1/runs/{run}/rounds/{number}": OPERATORS,
    "GET /v1/runs/{run}/rounds/{number}/tasks": OPERATORS,
    "GET /v1/runs/{run}/rounds/{number}/absences": OPERATORS,
    "POST /v1/runs/{run}/rounds/{number}/close": LEADS,
    "POST /v1/runs/{run}/rounds/{number}/abandon": LEADS,
    "POST /v1/runs/{run}/rounds/{number}/verify": LEADS,
    "GET /v1/runs/{run}/privacy": OPERATORS,
    "GET /v1/runs/{run}/metrics": OPERATORS,
    "GET /v1/runs/{run}/result": OPERATORS,
    "GET /v1/runs/{run}/events": OPERATORS,
    "GET /v1/runs/{run}/events/stream": OPERATORS,
    "POST /v1/runs/{run}/tasks": SITE,
    "POST /v1/runs/{run}/decline": SITE,
    "GET /v1/runs/{run}/site-models/{name}": SITE,
    "GET /v1/runs/{run}/site-states": SITE,
    "POST /v1/tasks": SITE,
    "GET /v1/tasks/{id}": SITE,
    "PUT /v1/tasks/{id}/update": SITE,
    "GET /v1/tasks/{id}/update/parts": SITE,
    "POST /v1/tasks/{id}/update/parts": SITE,
    "PUT /v1/tasks/{id}/update/parts/{number}": SITE,
    "POST /v1/tasks/{id}/dp_steps": SITE,
    "PUT /v1/tasks/{id}/report": SITE,
    "PUT /v1/tasks/{id}/failure": SITE,
    "PUT /v1/tasks/{id}/progress": SITE,
    "PUT /v1/tasks/{id}/secure/offer": SITE,
    "GET /v1/tasks/{id}/secure/offers": SITE,
    "PUT /v1/tasks/{id}/secure/boxes": SITE,
    "GET /v1/tasks/{id}/secure/boxes": SITE,
    "GET /v1/tasks/{id}/secure/uploads": SITE,
    "PUT /v1/tasks/{id}/secure/confirmation": SITE,
    "GET /v1/tasks/{id}/secure/confirmations": SITE,
    "PUT /v1/tasks/{id}/secure/shares": SITE,
    "GET /v1/tasks/{id}/secure/outcome": SITE,
    "PUT /v1/tasks/{id}/secure/withdrawal": SITE,
}


@pytest.fixture(scope="module")
def operations(embedded):
    paths = embedded.raw(None).get("/openapi.json").json()["paths"]
    return {
        f"{method.upper()} {path}": operation for path in paths for method, operation in paths[path].items()
    }


def test_every_route_has_a_row_and_a_description(operations):
    assert set(operations) == set(TABLE)
    assert [route for route, operation in operations.items() if not operation.get("description")] == []


@pytest.mark.parametrize("role", ["anyone", "wrong token", "admin", "lead", "viewer", "site"])
def test_a_role_reaches_only_its_routes(embedded, operations, role):
    if role in OPERATORS.split():
        project = "default" if role == "lead" else None
        token = embedded.admin.tokens.create(f"table-{role}", role, project=project).token
    else:
        token = {"anyone": None, "wrong token": "fm_admin_guess", "site": embedded.token("idle")}[role]
    http, refusal = embedded.raw(token), 403 if role in TOKENS.split() else 401
    for route in operations:
        method, path = route.split()
        status = http.request(method, re.sub(r"\{\w+}", "404", path)).status_code
        if TABLE[route] == ANYONE or role in TABLE[route].split():
            assert status in (200, 204, 404, 422), route
        else:
            assert status == refusal, route


def test_a_site_downloads_only_latest_and_what_its_own_tasks_name(stack):
    run = stack.new_run(rounds=3, updates_per_round=1)
    stack.task(run, "b")
    for _ in range(2):
        stack.play(run, {"a": w(1, 1)})
    run.set_alias("production", "v1")

    def download(site, name):
        return stack.raw(stack.token(site)).get(f"/v1/runs/{run.name}/models/{name}/weights")

    assert [download("b", name).status_code for name in ("v0", "latest", "v2")] == [200] * 3
    for site, name in [("b", "v1"), ("b", "production"), ("b", "v9"), ("c", "latest")]:
        assert "production" not in problem(download(site, name), 403, "forbidden")
