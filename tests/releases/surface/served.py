"""What a running coordinator and worker offer: routes, spec keys, plugins' groups and Prometheus's names."""

from prometheus_client.parser import text_string_to_metric_families

from tests.releases.surface.schemas import accepted, returned

UNDESCRIBED = ("/", "/docs", "/openapi.json")
"""The routes that the OpenAPI document leaves out."""
PLUGINS = {
    "fedmill.filters": {"filters": ["halve"]},
    "fedmill.aggregators": {"aggregator": "by_norm"},
    "fedmill.optimizers": {"optimizer": {"type": "lagged", "share": 0.5}},
    "fedmill.measurements": {"measurements": [{"type": "largest", "tensor": "w"}]},
}
"""For each entry point group, the spec keys that name a plugin in it."""


def routes(http):
    document = http.get("/openapi.json").json()
    for route, operations in document["paths"].items():
        for method, operation in operations.items():
            yield from _operation(("routes", f"{route} {method.upper()}"), operation, document)
    for route in UNDESCRIBED:
        yield ("routes", f"{route} GET", str(http.get(route, follow_redirects=True).status_code)), ()
    for response in (http.get("/v1/no-such-route"), http.put("/v1/whoami")):
        yield ("error codes", response.json()["code"]), [str(response.status_code)]
    yield from returned(("problem document",), document["components"]["schemas"]["Problem"], document)


def _operation(path, operation, document):
    roles = operation.get("x-roles") or ["admin", "viewer", "site", "anyone"]
    yield path, [f"for {role}" for role in roles]
    for parameter in operation.get("parameters", ()):
        if parameter["in"] != "path":
            name = f"{parameter['in']} {parameter['name']}"
            yield from accepted((*path, name), parameter["schema"], document, _required(parameter))
    body = operation.get("requestBody", {})
    for media, content in body.get("content", {}).items():
        yield (*path, "body"), _required(body)
        entries = accepted((*path, "body", media), content["schema"], document)
        # The spec has its own section, so here its top is enough.
        yield from (entry for entry in entries if path[1] != "/v1/runs POST" or len(entry[0]) <= 5)
    for status, response in operation["responses"].items():
        if not status.endswith("XX"):
            yield (*path, status), ()
            for media, content in response.get("content", {}).items():
                yield from returned((*path, status, media), content.get("schema", {}), document)


def _required(described):
    return ["required"] if described.get("required") else []


def spec(http):
    schema = http.get("/spec.schema.json").json()
    return accepted(("spec",), schema, schema)


def plugin_groups(http):
    for group, keys in PLUGINS.items():
        if http.post("/v1/runs", json={"name": group, "rounds": 1, "sites": ["a"], **keys}).is_success:
            http.delete(f"/v1/runs/{group}").raise_for_status()
            yield ("entry point groups", group), ()


def prometheus(scraped):
    """The figures of the process itself are left out: they are the library's, and only Linux has them."""
    for server, text in scraped.items():
        for family in text_string_to_metric_families(text):
            for sample in family.samples:
                if "process_" not in sample.name:
                    labels = [f"label {label}" for label in sample.labels]
                    yield ("prometheus", server, sample.name), [family.type, *labels]
