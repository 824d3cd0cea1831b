"""The matrix of models × sites."""

from sqlalchemy import select

from fedmill.federation import tally
from fedmill.federation.lookup import spec_of
from fedmill.federation.models import evaluations, inventory
from fedmill.federation.states import TaskKind
from fedmill.federation.views.base import Metrics, ModelName, SiteName, View
from fedmill.storage.store import Transaction
from fedmill.storage.tables import Evaluation, Model, Report, Run, Task


class Cell(View):
    examples: int
    metrics: Metrics
    mixed: bool
    """One site's shared model was scored under another's `local` layers, which were not trained with it."""


class MatrixRow(View):
    model: ModelName
    aliases: list[str]
    trained_by: SiteName | None
    """The site whose local model this is."""
    open: bool
    """Whether sites are still being asked to score it."""
    metrics: Metrics
    """Averaged by examples."""
    cells: dict[str, Cell]
    """Each site's report, by its name."""
    failures: dict[str, str]
    """Why each site that could not score it could not, by its name."""


class Matrix(View):
    """`best`, `latest`, the shared local models, and whichever models an admin asked to have scored."""

    sites: list[SiteName]
    rows: list[MatrixRow]


def show(tx: Transaction, run: Run) -> Matrix:
    chosen = select(Evaluation.model).where(
        Evaluation.run_id == run.id, Evaluation.final | Evaluation.requested
    )
    names = {run.best, run.latest, *tx.scalars(chosen)}
    models = tx.scalars(select(Model).where(Model.run_id == run.id, Model.name.in_(names))).all()
    cells: dict[str, dict[str, Cell]] = {model.name: {} for model in models}
    has_local, trained_by = bool(spec_of(run).local), {model.name: model.site for model in models}
    for report in tx.scalars(
        select(Report).where(Report.run_id == run.id, Report.model.in_(cells), ~Report.replaced)
    ):
        mixed = has_local and trained_by[report.model] not in (None, report.site)
        cells[report.model][report.site] = Cell.of(report, mixed=mixed)
    failures: dict[str | None, dict[str, str]] = {name: {} for name in cells}
    failed = select(Task).where(
        Task.run_id == run.id,
        Task.model.in_(cells),
        Task.kind == TaskKind.EVALUATE,
        Task.failure.is_not(None),
    )
    for task in tx.scalars(failed.order_by(Task.id)):
        if task.failure and task.site not in cells[str(task.model)]:
            failures[task.model][task.site] = task.failure["reason"]
    aliases = inventory.aliases(tx, run)
    still_open = {evaluation.model for evaluation in evaluations.open_ones(tx, run)}
    rows = [
        MatrixRow(
            model=model.name,
            aliases=[alias for alias, name in aliases.items() if name == model.name],
            trained_by=model.site,
            open=model.name in still_open,
            metrics=tally.means(model.tally),
            cells=dict(sorted(cells[model.name].items())),
            failures=failures[model.name],
        )
        for model in sorted(models, key=lambda model: (model.site or "", model.id))
    ]
    return Matrix(sites=sorted({site for row in rows for site in row.cells}), rows=rows)
