"""Round records and the cross-site matrix as JSON Lines and CSV."""

import csv
import io
import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from pydantic_core import to_json
from sqlalchemy import select

from fedmill.federation import tally
from fedmill.federation.states import RunState
from fedmill.federation.views.base import Window
from fedmill.federation.views.matrix import Matrix
from fedmill.federation.views.rounds import Round, list_rounds
from fedmill.storage.store import Transaction
from fedmill.storage.tables import Model, Run

_NOT_EXPORTED = {"invited", "verification", "deadline_at"}
_NESTED = {"rejections", "metrics", "measurements", "settings"}
_MINDSPORE_STATES = {RunState.RUNNING: "running", RunState.PAUSED: "disable"}


def ended_rounds(tx: Transaction, run: Run, after: int = 0) -> Iterator[Round]:
    while after < run.ended_rounds and (
        records := list_rounds(tx, run, Window(500, after), ended=True).items
    ):
        yield from records
        after = records[-1].number


def scores(tx: Transaction, run: Run) -> dict[str | None, dict[str, float]]:
    """The means of the reports on each model that has any."""
    scored = select(Model.name, Model.tally).where(Model.run_id == run.id, Model.reports > 0)
    return {name: tally.means(sums) for name, sums in tx.execute(scored)}


def json_line(round: Round, scores: Mapping[str | None, Any] | None = None) -> str:
    """Without ``scores`` it has no such key: a line that is written as its round ends would have none yet."""
    line = round.model_dump(mode="json", exclude=_NOT_EXPORTED)
    line |= {"scores": scores.get(round.model, {})} if scores else {}
    return to_json(line).decode() + "\n"


def mindspore_line(round: Round) -> str:
    """The line that MindSpore Federated's tools read."""
    assert round.ended_at is not None
    trained = round.completed_rounds >= round.rounds
    line = {
        "flName": round.run,
        "instanceStatus": "finish" if trained else _MINDSPORE_STATES.get(round.run_state, "finish"),
        "flIterationNum": round.rounds,
        "currentIteration": round.number,
        "joinedClientNum": round.joined,
        "rejectedClientNum": round.rejected,
        "metricsAuc": round.metrics.get("auc", round.metrics.get("accuracy")),
        "metricsLoss": round.metrics.get("loss"),
        "iterationExecutionTime": int((round.ended_at - round.opened_at).total_seconds() * 1000),
    }
    return json.dumps(line) + "\n"


def rounds_csv(rounds: Iterator[Round], scores: Mapping[str | None, Any]) -> str:
    """One row a round. Nested figures become columns such as ``metrics.loss``. Those of ``scores`` come last."""
    rows = [
        dict(
            _flat(
                round.model_dump(mode="json", exclude=_NOT_EXPORTED) | {"scores": scores.get(round.model, {})}
            )
        )
        for round in rounds
    ]
    return _csv([name for name in Round.model_fields if name not in _NOT_EXPORTED | _NESTED], rows)


def matrix_csv(matrix: Matrix) -> str:
    """One row for each model and site. It has the column ``mixed`` only if some cell is."""
    has_mixed = any(cell.mixed for row in matrix.rows for cell in row.cells.values())
    rows = [
        {
            "model": row.model,
            "aliases": " ".join(row.aliases),
            "trained_by": row.trained_by,
            "site": site,
            **dict(_flat(cell.model_dump(exclude=set() if has_mixed else {"mixed"}))),
        }
        for row in matrix.rows
        for site, cell in row.cells.items()
    ]
    return _csv(["model", "aliases", "trained_by", "site", "examples"], rows)


def table_csv(rows: Sequence[Mapping[str, Any]]) -> str:
    """Rows that all have the same keys, in the order of the first one's."""
    return _csv(list(rows[0]), rows) if rows else ""


def _flat(document: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in document.items():
        if isinstance(value, dict):
            yield from _flat(value, f"{prefix}{key}.")
        else:
            yield prefix + key, json.dumps(value) if isinstance(value, list | bool) else value


def _csv(first_columns: list[str], rows: Sequence[Mapping[str, Any]]) -> str:
    columns = first_columns + sorted(
        {key for row in rows for key in row}.difference(first_columns),
        key=lambda key: (key.startswith("scores."), key),
    )
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(map(_as_text, columns))
    writer.writerows([_as_text(row.get(column)) for column in columns] for row in rows)
    return text.getvalue()


def _as_text(cell: Any) -> Any:
    """Keeps a spreadsheet from running a user's text as a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@")) else cell
