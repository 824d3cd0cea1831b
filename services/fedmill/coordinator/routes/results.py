"""The result of an analysis."""

from typing import Annotated, Any, Literal

from fastapi import Query, Response
from fastapi.responses import JSONResponse

from fedmill.coordinator import guard
from fedmill.coordinator.call import ThisCall
from fedmill.coordinator.guard import allow
from fedmill.coordinator.parameters import TEXT, RunName
from fedmill.federation.access.authorization import Action
from fedmill.federation.views import results

router = guard.router("Runs")
_EXAMPLE = {"type": "glm", "n": 412, "converged": True, "sites": ["bergen", "oslo"], "warnings": []}


@router.get(
    "/runs/{run}/result",
    response_model=dict[str, Any],
    **allow(
        Action.READ,
        responses={200: {"content": {"application/json": {"example": _EXAMPLE}, "text/csv": TEXT}}},
    ),
)
async def get_result(
    call: ThisCall, run: RunName, format: Annotated[Literal["json", "csv"], Query()] = "json"
) -> Response:
    """What an analysis has found. 409, with the reason, until then or if the pooled data has no answer."""
    if format == "csv":
        return Response(await call.read_run(run, results.as_csv), media_type="text/csv")
    return await call.read_run(run, lambda tx, row: JSONResponse(results.show(tx, row)))
