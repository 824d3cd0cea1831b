"""What the API shows of an installation, and how that may differ from what a release showed."""

import csv
import hashlib
import io
import json
import math
import re

from tests.releases.installation import ADMIN_TOKEN, bearer

NEW_EPSILON = 2e-3
"""The share by which an ε that is computed anew may differ, since it may come from a more exact accountant."""


def requests(installation, users):
    """A request for every record, as ``TOKEN PATH``. The sites come first: the later requests are theirs too."""

    def items(path):
        page = installation.http.get(path, params={"limit": 1000}).json()
        assert page["next"] is None
        return page["items"]

    for name in ("sites", "tokens", "workers", "runs", "events"):
        yield f"admin /v1/{name}?limit=1000"
    for name in users["tokens"]:
        yield f"{name} /v1/whoami"
    for run in items("/v1/runs"):
        path = f"/v1/runs/{run['name']}"
        yield f"admin {path}/rounds"
        yield f"admin {path}/models"
        lists = [f"{path}/rounds/{round['number']}/tasks" for round in items(f"{path}/rounds")]
        for model in items(f"{path}/models"):
            yield f"admin {path}/models/{model['name']}"
            yield f"admin {path}/models/{model['name']}/weights"
            if run["spec"]["evaluate"]:
                lists.append(f"{path}/models/{model['name']}/tasks")
        for tasks in lists:
            yield f"admin {tasks}"
            yield from (f"site:{t['site']} /v1/tasks/{t['id']}" for t in items(tasks) if t["state"] == "open")
        if run["spec"]["evaluate"]:
            yield from (f"admin {path}/matrix?format={form}" for form in ("json", "csv"))
        if run["ended_at"]:
            yield from (f"admin {path}/metrics?format={form}" for form in ("jsonl", "csv", "mindspore"))
            yield from (f"admin {path}{tail}" for tail in ("", "/events", "/models/latest"))
    names = {token: name for name, token in users["tokens"].items()}
    yield from (f"{names[upload['token']]} {upload['route']}" for upload in users["uploads"].values())


def show(installation, users, request):
    name, path = request.split()
    token = {**users["tokens"], "admin": ADMIN_TOKEN}[name]
    response = installation.http.get(path, headers=bearer(token))
    if not response.is_success:
        return {"status": response.status_code, "code": response.json()["code"]}
    match response.headers["content-type"].partition(";")[0]:
        case "application/json":
            return json.loads(response.text, object_hook=lambda record: _unobserved(_timeless(record)))
        case "application/x-ndjson":
            return [json.loads(line) for line in response.text.splitlines()]
        case "text/csv":
            return list(csv.DictReader(io.StringIO(response.text)))
    return {"sha256": hashlib.sha256(response.content).hexdigest()}


def _timeless(record):
    """``waiting_for`` counts down to a deadline, and by now a site that was training has long been silent."""
    if record.get("waiting_for"):
        text = re.sub(r"[\d,]+ min\b", "… min", record["waiting_for"])
        for silent, training in (("has", "is"), ("have", "are")):
            text = text.replace(f"{silent} been silent for … min", f"{training} training")
        record["waiting_for"] = text
    return record


def _unobserved(record):
    """Reading the records downloads the models, which is itself an event."""
    if isinstance(record.get("items"), list):
        record["items"] = [item for item in record["items"] if item.get("kind") != "model.downloaded"]
    return record


def differences(then, now, path="", tolerance=lambda path: 0):
    """What has changed or vanished. An object may have gained fields."""
    if isinstance(then, dict) and isinstance(now, dict):
        for key, value in then.items():
            if key in now:
                yield from differences(value, now[key], f"{path}.{key}", tolerance)
            else:
                yield f"{path}.{key} has vanished"
    elif isinstance(then, list) and isinstance(now, list) and len(then) == len(now):
        for index, (old, new) in enumerate(zip(then, now, strict=True)):
            yield from differences(old, new, f"{path}[{index}]", tolerance)
    elif type(then) is not type(now) or not (
        math.isclose(then, now, rel_tol=tolerance(path)) if isinstance(then, float) else then == now
    ):
        yield f"{path} was {then!r:.300} and is {now!r:.300}"


def shown_differences(then, now):
    """A run's ε may be computed anew. Every other figure, a round's ε too, is a stored one."""

    def tolerance(path):
        return NEW_EPSILON if path.endswith("epsilon") and not path.endswith(".measurements.epsilon") else 0

    return differences(then, now, tolerance=tolerance)


def write(path, records):
    """JSON with one key a line."""
    lines = [f"{json.dumps(key)}: {json.dumps(value)}" for key, value in records.items()]
    path.write_text("{\n" + ",\n".join(lines) + "\n}\n")


def read(path):
    return json.loads(path.read_text())
