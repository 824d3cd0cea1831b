"""The boundary between projects, tried on every route of the OpenAPI document."""

import json
import re
from types import SimpleNamespace

import pytest
from prometheus_client.parser import text_string_to_metric_families

from fedmill_client.errors import Conflict, Forbidden, InvalidSpec, NotFound, Unauthenticated
from tests.support.files import problem, w
from tests.support.stacks import Stack

BODIES = {
    "copy_initial_model": {"run": "own-run"},
    "decline_run": {"reason": "no"},
    "extend_run": {"rounds": 20},
    "roll_back_run": {"to": "v0"},
    "set_alias": {"model": "v0"},
    "request_evaluation": {"models": ["v0"]},
}
"""For routes that would refuse an empty object before they look for their run."""


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    """Two projects, each with a run in its second round. Every name begins with its side: "own" or "secret"."""
    with Stack(tmp_path_factory.mktemp("projects"), requests_per_second=100_000) as stack:
        tokens, tasks = {}, {}
        for side in ("own", "secret"):
            stack.admin.projects.create(f"{side}-project", [f"{side}-site", f"{side}-idle"])
            stack.token(f"{side}-idle")
            for role in ("lead", "viewer"):
                tokens[side, role] = stack.admin.tokens.create(
                    f"{side}-{role}", role, project=f"{side}-project"
                ).token
            tokens[side, "site"] = stack.token(f"{side}-site")
            spec = {"name": f"{side}-run", "rounds": 9, "sites": [f"{side}-site"], "keep_updates": 1}
            run = stack.client(tokens[side, "lead"]).runs.create(spec, w(0, 0)).start()
            stack.play(run, {f"{side}-site": [1, 1]})
            tasks[side] = stack.task(run, f"{side}-site").id
        paths = stack.raw(None).get("/openapi.json").json()["paths"]
        routes = [
            (method.upper(), path, operation)
            for path in paths
            for method, operation in paths[path].items()
            if "x-roles" in operation
        ]
        yield SimpleNamespace(stack=stack, tokens=tokens, tasks=tasks, routes=routes)


def call(http, route, side, task):
    """The route's answer for the things of one side, with their names taken out."""
    method, path, operation = route
    name = f"{side}-project" if "/projects/" in path else "config.json" if "/files/" in path else "latest"
    values = {"run": f"{side}-run", "id": task, "site": f"{side}-site", "name": name, "alias": "kept"}
    url = re.sub(r"\{(\w+)}", lambda found: values.get(found[1], "1"), path)
    query = {
        one["name"]: 1 for one in operation.get("parameters", ()) if one["in"] == "query" and one["required"]
    }
    takes_json = "application/json" in operation.get("requestBody", {}).get("content", {})
    body = BODIES.get(operation["operationId"], {}) if takes_json else None
    with http.stream(method, url, params=query, json=body) as response:
        is_endless = response.headers.get("content-type", "").startswith("text/event-stream")
        text = "" if is_endless else response.read().decode("latin-1")
    return response.status_code, text if "{" not in path else text.replace(side, "…").replace(task, "…")


def names_something(path):
    """Tokens are the admins' alone. Any other route with a parameter is about something in a project."""
    return "{" in path and not path.startswith("/v1/tokens/")


@pytest.mark.parametrize("role", ["lead", "viewer"])
def test_another_project_answers_exactly_as_a_missing_one(world, role):
    http = world.stack.raw(world.tokens["own", role])
    for route in world.routes:
        if names_something(route[1]):
            other = call(http, route, "secret", world.tasks["secret"])
            assert other == call(http, route, "absent", "0" * 32), route[:2]
            assert other[0] == (404 if role in route[2]["x-roles"] else 403), (route[:2], other)
    assert world.stack.admin.runs.get("secret-run").state == "running"


def test_a_site_reaches_nothing_of_a_project_that_it_is_not_in(world):
    http = world.stack.raw(world.tokens["own", "site"])
    for route in world.routes:
        if names_something(route[1]):
            status, text = call(http, route, "secret", world.tasks["secret"])
            # A body that is refused before its task is looked up tells nothing either.
            is_blind = (status, text) == call(http, route, "absent", "0" * 32)
            assert status == 403 or (status in (404, 422) and is_blind), (route[:2], text)


@pytest.mark.parametrize("role", ["lead", "viewer", "site"])
def test_no_list_count_or_metric_shows_another_project(world, role):
    http = world.stack.raw(world.tokens["secret", role])
    lists = [route for route in world.routes if "{" not in route[1] and route[0] == "GET"]
    answers = {route[1]: call(http, route, "", "") for route in lists}
    assert [path for path, (_, text) in answers.items() if "own-" in text] == []
    assert "secret-run" in answers["/v1/runs"][1]
    if role != "site":
        families = {one.name: one.samples for one in text_string_to_metric_families(answers["/metrics"][1])}
        assert sum(sample.value for sample in families["fedmill_runs"]) == 1
        assert [name for name in families if re.match("fedmill_(worker_|coordinator)|process", name)] == []
        assert [worker["jobs_done"] for worker in json.loads(answers["/v1/workers"][1])["items"]] == [1]
        assert "round.completed" in answers["/v1/events"][1]
        for route in ("runs", "sites", "events"):
            problem(http.get(f"/v1/{route}?project=own-project"), 404, "not_found")


@pytest.mark.parametrize("role", ["admin", "lead", "viewer", "site"])
def test_in_its_own_project_a_role_gets_what_the_document_says(world, role):
    stack, side = world.stack, f"trial-{role}"
    stack.admin.projects.create(f"{side}-project", [f"{side}-site"])
    token = stack.token(f"{side}-site")
    if role != "site":
        project = None if role == "admin" else f"{side}-project"
        token = stack.admin.tokens.create(side, role, project=project).token
    run = stack.new_run(name=f"{side}-run", project=f"{side}-project", sites="*", rounds=9)
    http, task = stack.raw(token), stack.task(run, f"{side}-site").id
    routes = [route for route in world.routes if names_something(route[1])]
    deletes_run = ("DELETE", "/v1/runs/{run}")
    for route in sorted(routes, key=lambda route: (route[:2] == deletes_run, route[0] != "GET")):
        status, text = call(http, route, side, task)
        assert (status == 403) == (role not in route[2]["x-roles"]), (route[:2], text)
        assert status < 500, route[:2]
        assert not re.search("no (run|project|site) named '…", text), route[:2]


def test_a_run_goes_into_its_tokens_project_and_takes_its_sites_from_it(world):
    lead = world.stack.client(world.tokens["own", "lead"])
    run = lead.runs.create({"name": "own-star", "rounds": 1, "sites": "*"})
    assert (run.project, run.spec["project"], run.spec["updates_per_round"]) == (
        "own-project",
        "own-project",
        2,
    )
    assert run.change(updates_per_round=None).spec["updates_per_round"] == 2
    with pytest.raises(Forbidden, match="does not take part"):
        world.stack.site("secret-site").next_task("own-star")
    uris = {"sites": "*", "data": {"uris": {"stranger": "file:x.csv"}, "type": {"x": "float32"}}}
    for keys in ({"sites": ["own-site", "stranger"]}, uris):
        with pytest.raises(InvalidSpec, match="project 'own-project' does not have stranger"):
            lead.runs.create({"name": "own-2", "rounds": 1} | keys)
    for project in ("secret-project", "absent", "default"):
        with pytest.raises(InvalidSpec, match=f"^project: there is no project named '{project}'$"):
            lead.runs.create({"name": "own-2", "rounds": 1, "sites": "*", "project": project})
    copy = world.stack.raw(world.tokens["own", "lead"]).post(
        "/v1/runs/own-star/models/initial", json={"run": "secret-run"}
    )
    assert problem(copy, 404, "not_found") == "there is no run named 'secret-run'"
    assert world.stack.new_run(start=False).project == "default"


def test_downloads_and_refused_changes_are_on_record_within_bounds(world):
    stack = world.stack
    stack.admin.projects.create("trail", "*")
    run = stack.new_run(project="trail")
    lead, viewer = (
        stack.raw(stack.admin.tokens.create(f"t-{r}", r, project="trail").token) for r in ("lead", "viewer")
    )
    route = f"/v1/runs/{run.name}"
    stack.task(run, "a").weights()
    for _ in range(12):
        assert lead.get(f"{route}/models/latest/weights", headers={"Range": "bytes=1-"}).status_code == 206
    assert (viewer.post(f"{route}/pause").status_code, lead.delete(route).status_code) == (403, 409)
    downloads = [event for event in run.events() if event.kind == "model.downloaded"]
    assert [(event.actor, event.detail["model"]) for event in downloads] == [("t-lead", "v0")] * 10
    assert downloads[-1].detail["last_today"]
    refusals = [
        (e.actor, e.detail["request"], e.detail["code"]) for e in run.events() if e.kind == "change.refused"
    ]
    assert refusals == [
        ("t-viewer", f"POST {route}/pause", "forbidden"),
        ("t-lead", f"DELETE {route}", "conflict"),
    ]

    stack.pass_time(run, 25 * 3600)
    lead.get(f"{route}/models/v0/weights")
    assert list(run.events())[-1].detail["left_out_before"] == 2

    for _ in range(105):
        lead.post("/v1/runs/secret-run/cancel")
    tries = [
        event for event in stack.admin.events() if event.actor == "t-lead" and event.kind == "change.refused"
    ]
    assert (len(tries), tries[-1].run, tries[-1].project) == (100, None, "trail")


def test_a_copy_into_another_project_is_on_the_sources_record(world):
    stack = world.stack
    source, copy = stack.new_run(start=False), {"name": "copy", "rounds": 1, "sites": ["a"]}
    stack.admin.projects.create("copies", "*")
    stack.admin.runs.create(copy | {"project": "copies"})
    stack.http.post("/v1/runs/copy/models/initial", json={"run": source.name}).raise_for_status()
    last = list(source.events())[-1]
    assert (last.kind, last.actor, last.detail["model"]) == ("model.downloaded", "admin", "v0")


def test_deleting_a_project_revokes_its_tokens_and_leaves_its_namesake_nothing(stack):
    admin = stack.admin
    admin.projects.create("gone", ["a", "b"])
    lead = stack.client(admin.tokens.create("gone-lead", "lead", project="gone").token)
    run = lead.runs.create({"name": "gone-run", "rounds": 1, "sites": "*"}, w(0, 0))
    stack.play(run.start(), {"a": [1, 1], "b": [1, 1]})
    assert sum(worker.jobs_done for worker in lead.workers()) == 1
    with pytest.raises(Conflict, match="delete gone-run first"):
        admin.projects.delete("gone")
    run.delete()
    admin.projects.delete("gone")
    with pytest.raises(NotFound):
        admin.projects.get("gone")
    with pytest.raises(Unauthenticated, match="revoked"):
        lead.whoami()

    admin.projects.create("gone", "*")
    with pytest.raises(Conflict, match="has been deleted"):
        admin.tokens.rotate("gone-lead")
    heir = stack.client(admin.tokens.create("heir", "lead", project="gone").token)
    assert [event.kind for event in heir.events()] == ["project.created"]
    assert sum(worker.jobs_done for worker in heir.workers()) == 0


@pytest.mark.parametrize(
    ("request_line", "body", "status", "words"),
    [
        ("POST /v1/tokens", {"name": "x", "role": "lead"}, 422, "project: is required"),
        ("POST /v1/tokens", {"name": "x", "role": "admin", "project": "default"}, 422, "lead and viewer"),
        ("POST /v1/tokens", {"name": "x", "role": "lead", "project": "absent"}, 404, "no project named"),
        ("POST /v1/projects", {"name": "default", "sites": "*"}, 409, "already"),
        ("POST /v1/projects", {"name": "x", "sites": "a,b"}, 422, "must be a list"),
        ("POST /v1/projects", {"name": "x", "sites": ["a", "a"]}, 422, "twice"),
        ("PATCH /v1/projects/default", {"sites": ["a"]}, 409, "always has every site"),
        ("DELETE /v1/projects/default", None, 409, "cannot be deleted"),
    ],
)
def test_what_cannot_be_is_refused_with_its_cause(world, request_line, body, status, words):
    response = world.stack.http.request(*request_line.split(), json=body)
    assert (response.status_code, words in response.json()["detail"]) == (status, True), response.text
