"""Loads what a worker needs to open a closed secure round's sum."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import select

from fedmill.aggregation import records
from fedmill.aggregation.masking import Masking
from fedmill.federation.jobs.base import Workspace
from fedmill.federation.lookup import layout_of
from fedmill.federation.rounds import phases
from fedmill.federation.rounds.phases import Phase
from fedmill.storage.store import Transaction
from fedmill.storage.tables import Offer, Round, Run, Update
from fedmill_client.errors import NotFinite
from fedmill_client.wire.dtypes import FLOATS
from fedmill_client.wire.header import Layout, build_header


class MaskedRound(NamedTuple):
    masking: Masking
    updates: Sequence[Update]
    layout: Layout


def masking_of(tx: Transaction, run: Run, round: Round) -> Masking | None:
    """None for a round that is not secure."""
    if round.phase is None:
        return None
    reveals = tx.execute(select(Offer.site, Offer.shares).where(phases.past(round, Phase.REVEAL)))
    sharers = phases.sites_past(tx, round, Phase.SHARE)
    return Masking(phases.encoding(tx, run, round), sharers, {row.site: row.shares for row in reveals})


def load(tx: Transaction, run: Run, round: Round) -> MaskedRound | None:
    """For ``exact_sums``. None for a round that is not secure."""
    if (masking := masking_of(tx, run, round)) is None:
        return None
    updates = select(Update).where(Update.run_id == run.id, Update.round == round.number)
    return MaskedRound(masking, tx.scalars(updates).all(), layout_of(run))


def exact_sums(given: MaskedRound, workspace: Workspace) -> dict[str, NDArray[Any]]:
    """The sum of each tensor, whole: as int64, or for floats the float64 that is nearest to the true sum."""
    from fedmill.aggregation.files.masked import MaskedSum
    from fedmill.aggregation.files.tiles import cut, group_tensors

    header = build_header(given.layout)[1]
    pieces: dict[str, list[NDArray[Any]]] = {
        name: [np.empty(0, np.float64 if dtype in FLOATS else np.int64)]
        for name, (dtype, _) in given.layout.items()
    }
    updates = [records.Update(row.site, workspace.source(row)) for row in given.updates]
    with MaskedSum(updates, given.masking) as total:
        widths = total.width(floats=True), total.width(floats=False)
        for tile in cut(header, group_tensors(header, (), ()), *widths):
            values = total.read(tile)
            for name, _, size, column in tile.pieces:
                try:
                    pieces[name].append(values[column : column + size].astype(pieces[name][0].dtype))
                except OverflowError:
                    raise NotFinite(
                        f"the sum of {name!r} is beyond the range of int64", tensor=name
                    ) from None
    return {name: np.concatenate(pieces[name]).reshape(shape) for name, (_, shape) in given.layout.items()}
