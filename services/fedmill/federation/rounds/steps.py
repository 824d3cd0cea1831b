"""The steps of an analysis. Each takes a round, and a round that fails is followed by one for the same step."""

import uuid
from typing import Any

from fedmill.aggregation.method.components import MissingPlugin
from fedmill.federation.lookup import spec_of
from fedmill.federation.spec import Spec
from fedmill.storage import tables
from fedmill.storage.store import Transaction
from fedmill.storage.tables import Run
from fedmill_client.analyses import Analysis, Step, Sum, load_analysis
from fedmill_client.errors import InvalidSpec
from fedmill_client.wire.dtypes import BY_NAME


def analysis_of(spec: Spec) -> Analysis[Any]:
    assert spec.data is not None
    try:
        return load_analysis(spec.analysis, spec.data.declared)
    except InvalidSpec as error:
        raise MissingPlugin(f"the run's analysis cannot be loaded: {error.detail}") from error


def progress(tx: Transaction, run: Run) -> tables.Analysis | None:
    """None until the run has started."""
    return tx.get(tables.Analysis, run.id)


def begin(tx: Transaction, run: Run) -> tables.Analysis:
    analysis, row = analysis_of(spec_of(run)), tables.Analysis(run_id=run.id, uid=uuid.uuid4().hex)
    step = analysis.start()
    set_next(run, row, step, analysis.layout(step.request))
    tx.add(row)
    tx.flush()
    return row


def set_next(run: Run, row: tables.Analysis, step: Step, layout: dict[str, Sum]) -> None:
    """The run's layout is that of the answers to this step, so they are admitted and masked as any update is."""
    row.request, row.state = step.request, step.state
    run.layout = {
        name: (BY_NAME[dtype], [int(size) for size in shape]) for name, (dtype, shape) in layout.items()
    }
    run.round_limit, run.revision = run.completed_rounds + 1, uuid.uuid4().hex
