"""Which runs an agent serves. The policy has its own say in each, as in any loop."""

from collections.abc import Mapping
from typing import Any

from fedmill_client.agent.site_file import SiteFile
from fedmill_client.errors import PolicyError

KINDS = ("train", "evaluate", "analyse")
ENDED = ("finished", "cancelled")


def is_for_agents(spec: Mapping[str, Any]) -> bool:
    """Any other run is left to the site's own scripts."""
    return bool(spec.get("app") or spec.get("analysis"))


def refusal(site: SiteFile, spec: Mapping[str, Any]) -> PolicyError | None:
    if spec.get("analysis"):
        # A loop that calls `analyse` has chosen to. An agent must be told so.
        why = "the site's policy key analyses refuses this: the site answers no analyses"
        return None if site.policy.is_set else PolicyError(why, "analyses")
    if spec.get("app") not in site.apps:
        return PolicyError(f"the site has no app {spec.get('app')!r}", "apps")
    return None
