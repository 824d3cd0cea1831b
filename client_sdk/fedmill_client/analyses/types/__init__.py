"""The built-in types of analysis, one module each."""

from typing import Any

from fedmill_client.analyses.base import Analysis
from fedmill_client.analyses.types.boosted_trees import BoostedTrees
from fedmill_client.analyses.types.cox import Cox
from fedmill_client.analyses.types.glm import Glm
from fedmill_client.analyses.types.kaplan_meier import KaplanMeier
from fedmill_client.analyses.types.statistics import Statistics

TYPES: dict[str, type[Analysis[Any]]] = {
    "statistics": Statistics,
    "glm": Glm,
    "kaplan_meier": KaplanMeier,
    "cox": Cox,
    "boosted_trees": BoostedTrees,
}
