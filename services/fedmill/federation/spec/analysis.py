"""The spec's ``analysis``, and the keys that go with it."""

from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, Field

from fedmill.federation.spec.data import Data
from fedmill_client.analyses import load_analysis
from fedmill_client.errors import InvalidSpec

KEYS = ("name", "project", "sites", "data", "analysis", "secure")
QUORUM_KEYS = ("updates_per_round", "min_updates", "deadline", "grace")
_REMEDIES = {
    "rounds": "an analysis takes the rounds that it needs",
    "app": "sites answer an analysis with no app",
    "sample": "every round of an analysis has the same sites",
    "privacy": "an analysis adds no noise, and is not differentially private",
}

AnalysisKey = Annotated[
    Annotated[dict[str, Any], Field(examples=[{"type": "statistics", "by": "sex"}])] | None,
    BeforeValidator(
        lambda value: {"type": value} if isinstance(value, str) else value,
        json_schema_input_type=dict[str, Any] | str | None,
    ),
]


def refuse_training_keys(spec: BaseModel) -> None:
    """A key at its default says nothing, so a spec that the API has shown can be sent again."""
    for key, field in type(spec).model_fields.items():
        if key not in (*KEYS, *QUORUM_KEYS, "seed") and getattr(spec, key) != field.get_default():
            raise ValueError(
                f"{key}: {_REMEDIES.get(key, 'is for training, and not for an analysis')}; remove it"
            )


def with_defaults(analysis: dict[str, Any], data: Data | None) -> dict[str, Any]:
    """Checks the options against the declared fields. Stored specs skip this, since a plugin may be gone."""
    if data is None:
        raise InvalidSpec(
            "data: an analysis needs it, to say where each site's table is and which fields it has"
        )
    return load_analysis(analysis, data.declared).to_spec()
