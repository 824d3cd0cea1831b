"""The jobs that a round is made of."""

from fedmill.aggregation.method import Method

STAGES = ("whole", "survey", "plan", "combine", "assemble")


def stages(method: Method, shards: int) -> list[tuple[str, int]]:
    """Each stage's name and its number of jobs, in order. A stage's jobs do not depend on one another."""
    if shards == 1:
        return [("whole", 1)]
    surveying = [("survey", shards), ("plan", 1)] if method.surveys else []
    return [*surveying, ("combine", shards), ("assemble", 1)]
