"""Settings for property tests. Every run tries the same examples, unless ``PROPERTY_SCALE`` asks for more."""

import os

from hypothesis import HealthCheck, settings


def examples(count):
    return settings(
        max_examples=count * int(os.environ.get("PROPERTY_SCALE", "1")),
        derandomize=True,
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )
