"""How the dashboard's files are served."""

from importlib.resources import files

import pytest


def test_the_page_is_public_and_allows_only_the_coordinators_own_scripts(embedded):
    page = embedded.raw(None).get("/")
    policy = page.headers["content-security-policy"]
    assert page.headers["content-type"].startswith("text/html")
    assert {"default-src 'none'", "script-src 'self'", "frame-ancestors 'none'"} <= set(policy.split("; "))
    assert "unsafe" not in policy


def test_the_chart_library_is_plotlys_own_file_compressed_and_cached(embedded):
    bundle = (files("plotly") / "package_data" / "plotly.min.js").read_bytes()
    packed = embedded.http.get("/dashboard/plotly.js")
    plain = embedded.http.get("/dashboard/plotly.js", headers={"Accept-Encoding": "identity"})
    assert packed.content == plain.content == bundle
    assert packed.num_bytes_downloaded < plain.num_bytes_downloaded / 2
    assert "immutable" in packed.headers["cache-control"]


def test_a_browser_checks_its_copy_of_a_module_before_each_use(embedded):
    first = embedded.http.get("/dashboard/main.js")
    again = embedded.http.get("/dashboard/main.js", headers={"If-None-Match": first.headers["etag"]})
    assert (first.headers["cache-control"], again.status_code) == ("no-cache", 304)


@pytest.mark.parametrize(
    "path", ["/v1/nothing", "/nothing", "/dashboard/run", "/dashboard/%2e%2e/app.py", "/dashboard/%00"]
)
def test_any_other_path_is_a_problem_document(embedded, path):
    answer = embedded.http.get(path)
    assert (answer.status_code, answer.headers["content-type"]) == (404, "application/problem+json")


def test_its_routes_are_no_part_of_the_api(embedded):
    paths = embedded.http.get("/openapi.json").json()["paths"]
    assert [path for path in paths if path == "/" or "dashboard" in path] == []
