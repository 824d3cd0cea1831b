"""The built-in types of analysis, one module each."""

from typing import Any

from fedmill_client.analyses.base import Analysis
from fedmill_client.analyses.types.cox import Cox
from fedmill_client.analyses.types.glm import Glm

TYPES: dict[str, type[Analysis[Any]]] = {
    "glm": Glm,
    "cox": Cox,
}
