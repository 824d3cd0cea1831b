"""A spec as its author wrote it, brought into the form in which a coordinator would show it to a site.

Only what a policy reads is spelt out. ``tests/agent`` holds the result against a coordinator's.
"""

from urllib.parse import quote

from fedmill_client.privacy import accounting
from fedmill_client.privacy.budgets import Budget, site_rounds
from fedmill_client.records import Json


def names(spec: Json, site: str) -> bool:
    listed = (spec.get("data") or {}).get("uris") or spec.get("sites", "*")
    return listed in ("*", ["*"]) or site in map(str, listed)


def descriptor(spec: Json, site: str) -> Json | None:
    if not (data := spec.get("data")):
        return None
    uri = (data.get("uri") or data["uris"][site]).replace("{site}", quote(site, safe=""))
    return {"uri": uri, "type": data["type"], "transform": data.get("transform")}


def spelt_out(spec: Json) -> Json:
    secure, whole = spec.get("secure"), {"project": "default", **spec}
    if secure not in (None, False):
        whole["secure"] = {"min_sites": 3, "colluders": 0} | ({} if secure is True else secure)
    if spec.get("privacy"):
        whole["privacy"] = _privacy(spec["privacy"], spec["rounds"])
    if spec.get("contract"):
        whole["contract"] = {answer: _terms(terms or {}) for answer, terms in spec["contract"].items()}
    return whole


def _privacy(written: Json, rounds: int) -> Json:
    privacy = {"delta": 1e-5, **written, "unit": written.get("unit", "site").lower()}
    if privacy.get("noise_multiplier") == "auto":
        budget, is_adaptive = (
            Budget(privacy["max_epsilon"], privacy["delta"]),
            privacy["clip_norm"] == "adaptive",
        )
        privacy["noise_multiplier"] = accounting.least_multiplier(
            lambda multiplier: budget.affords(site_rounds(multiplier, is_adaptive, rounds)), digits=5
        )
    return privacy


def _terms(terms: Json) -> Json:
    return {
        part: {name: term if isinstance(term, dict) else {} for name, term in terms.get(part, {}).items()}
        for part in ("metrics", "extras")
    }
