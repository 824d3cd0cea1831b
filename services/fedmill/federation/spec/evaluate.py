"""The spec's ``evaluate``."""

from pydantic import BaseModel

from fedmill.federation.spec.fields import STRICT, Positive, Seconds


class Evaluate(BaseModel):
    """Has the sites that ask for evaluate tasks score models on their own data."""

    model_config = STRICT

    every: Positive = 1
    """Score the model of every N-th completed round. The last model is always scored."""
    cross_site: bool = False
    """End with every site scoring `best`, `latest` and the local models that sites agreed to share."""
    deadline: Seconds = 3600
    """Seconds that the run waits for reports after its last round."""
