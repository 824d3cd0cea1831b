"""Generated requests to every route find no 500 and no answer that departs from the OpenAPI document."""

import pytest
import schemathesis
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from schemathesis import GenerationMode
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi import checks

from tests.support.files import file_of, w
from tests.support.stacks import ADMIN_TOKEN, Stack

CHECKS = [
    not_a_server_error,
    checks.status_code_conformance,
    checks.content_type_conformance,
    checks.response_schema_conformance,
]
BOTH = ("train", "evaluate")


@pytest.fixture
def stack(tmp_path, services):
    """Its own, because the requests cancel and delete whatever they come upon."""
    with Stack(tmp_path, *services[:1]) as stack:
        yield stack


def things_that_exist(stack, operation):
    """Path parameters that get a request past the lookup, to the code behind it."""
    run = stack.new_run(rounds=3, keep_updates=1, evaluate={}, best={"metric": "m"}, contract={})
    stack.play(run, {"a": w(1, 1), "b": w(1, 1)}, metrics={"loss": 1})
    stack.task(run, "b", BOTH).report(examples=1, metrics={"m": 1})
    task = stack.task(run, "a", ["evaluate" if "report" in operation.path else "train"])
    if operation.path.endswith(("rollback", "resume")):
        run.pause()
    if operation.path.endswith("stream"):
        # A stream ends only with its run, and a generated name may be that of a run that a request created.
        for other in stack.admin.runs.list():
            if other.ended_at is None:
                other.cancel()
    if "initial" in operation.path:
        run = stack.admin.runs.create({"name": f"{run.name}-bare", "rounds": 1, "sites": ["a"]})
    name = stack.admin.tokens.create(run.name, "viewer").name if "tokens" in operation.path else "v1"
    return {"run": run.name, "id": task.id, "name": name, "number": 1, "alias": "production", "site": "a"}


@pytest.mark.long
@pytest.mark.timeout(900)
def test_every_route_keeps_to_its_schema(stack):
    schema = schemathesis.openapi.from_dict(stack.http.get("/openapi.json").json())
    succeeded = set()
    for result in schema.get_all_operations():
        operation = result.ok()
        roles = operation.definition.raw.get("x-roles", ["admin"])
        headers = {"Authorization": f"Bearer {ADMIN_TOKEN if 'admin' in roles else stack.token('a')}"}
        existing = things_that_exist(stack, operation) if "{" in operation.path else {}
        for mode in GenerationMode:
            if mode is GenerationMode.POSITIVE or operation.body or operation.query:
                succeeded |= exercise(stack, operation, mode, headers, existing)
    assert len(succeeded) > 35


def exercise(stack, operation, mode, headers, existing):
    succeeded = set()

    @settings(
        max_examples=20,
        derandomize=True,
        deadline=None,
        database=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    @given(operation.as_strategy(mode), st.booleans())
    def check(case, keep_generated):
        if not keep_generated:
            case.path_parameters = {name: existing[name] for name in case.path_parameters or {}}
            if case.media_type == "application/octet-stream":
                case.body = file_of()
        (case.query or {}).pop("wait", None)
        response = case.call(base_url=stack.url, headers=headers, timeout=60)
        case.validate_response(response, checks=CHECKS)
        if response.status_code < 300:
            succeeded.add(operation.label)

    check()
    return succeeded
