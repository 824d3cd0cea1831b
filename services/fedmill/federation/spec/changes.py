"""The keys of a spec that can change while its run lasts."""

from pydantic import BaseModel

from fedmill.federation.spec.fields import STRICT, Config, Grace, Positive, Seconds
from fedmill.federation.spec.sites import Sites


class SpecChanges(BaseModel):
    """The keys that can change while a run lasts. They hold from the next round on; null restores a default."""

    model_config = STRICT

    rounds: Positive | None = None
    config: Config | None = None
    """Replaces the whole of `config`."""
    sites: Sites | None = None
    """A site that is left out is out of the run at once."""
    updates_per_round: Positive | None = None
    min_updates: Positive | None = None
    deadline: Seconds | None = None
    grace: Grace | None = None
