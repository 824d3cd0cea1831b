"""Metrics: a flat object of names and finite numbers, with null for a figure that could not be computed."""

import logging
import math
import sys
from collections.abc import Mapping
from typing import Any

import numpy as np

from fedmill_client.errors import Invalid
from fedmill_client.wire.tensors import is_torch

MAX_METRICS = 100
MAX_NAME_LENGTH = 128

Metrics = dict[str, int | float | None]

logger = logging.getLogger(__name__)


def encode_metrics(metrics: Mapping[str, Any] | None) -> Metrics:
    """Python, NumPy and torch scalars as JSON. NaN and infinity become null rather than cost the update."""
    if metrics is None:
        return {}
    if not isinstance(metrics, Mapping):
        raise Invalid(f"metrics must map names to numbers; they are a {type(metrics).__name__}")
    return check_metrics({name: _number(name, value) for name, value in metrics.items()})


def check_metrics(document: Any) -> Metrics:
    """The document, if it is a well-formed object of metrics."""
    if not isinstance(document, dict):
        raise Invalid("metrics must be a JSON object of names and numbers")
    if len(document) > MAX_METRICS:
        raise Invalid(f"there are {len(document)} metrics; the limit is {MAX_METRICS}")
    for name, value in document.items():
        if not (isinstance(name, str) and 0 < len(name) <= MAX_NAME_LENGTH and name.isprintable()):
            raise Invalid(f"metric name {name!r:.140} must be 1 to {MAX_NAME_LENGTH} printable characters")
        if value is None:
            continue
        if type(value) not in (int, float):
            raise Invalid(
                f"metric {name!r} is a {type(value).__name__}, not a number; send other things in extras"
            )
        if not abs(value) <= sys.float_info.max:
            raise Invalid(f"metric {name!r} must be a finite number within the range of float64, or null")
    return dict(document)


def _number(name: str, value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic) or is_torch(value):
        if math.prod(value.shape) != 1:
            raise Invalid(f"metric {name!r} has shape {tuple(value.shape)}, not one value; send it in extras")
        value = None if np.ma.is_masked(value) else value.item()
    if isinstance(value, float | np.floating):
        if math.isfinite(value):
            return float(value)
        logger.warning("metric %r is %s, and is sent as null", name, value)
        return None
    return value
