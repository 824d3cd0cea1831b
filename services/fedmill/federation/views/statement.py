"""A run's privacy statement: what is promised, on whose word, and what is not."""

from collections.abc import Iterator
from typing import Annotated

from pydantic import Field
from sqlalchemy import select

from fedmill.federation import lookup
from fedmill.federation.lookup import spec_of
from fedmill.federation.names import listing
from fedmill.federation.privacy import accounts, ancestry
from fedmill.federation.spec import Spec
from fedmill.federation.states import RunState
from fedmill.federation.views.base import ProjectName, RunName, SiteName, View
from fedmill.federation.views.ledger import Mechanism, Unit, mechanisms
from fedmill.storage import tables
from fedmill.storage.store import Transaction
from fedmill_client.privacy import accounting
from fedmill_client.wire.dtypes import COMPLEX, FLOATS
from fedmill_client.wire.patterns import matches

Sentences = Annotated[list[str], Field(examples=[["…"]])]

_ADJACENCY = {
    "record": "One record is added to, or removed from, the data of one site.",
    "site": "One site's deltas are replaced by zeros in every round.",
}
_COVERED = {
    "record": "The float tensors of every update that left a site, and so those of every model.",
    "site": "The weights of the run's models.",
}
_RECOMPUTE = {
    "record": "Compose each site's mechanisms as Poisson-sampled Gaussians under add-or-remove adjacency, with any "
    "accountant. The run's ε is the worst site's.",
    "site": "Compose the mechanisms as Gaussians with no sampling. The first is the rounds' sums; a second is the "
    "counts of adaptive clipping. Rounds that failed after closing are among the steps.",
}


class SiteSpending(View):
    site: SiteName
    epsilon: float
    epsilon_total: float | None
    mechanisms: list[Mechanism]
    undeclared: int
    """Refused uploads whose steps are unknown."""


class Statement(View):
    run: RunName
    project: ProjectName
    state: RunState
    unit: Unit | None
    """Null if the run has no differential privacy."""
    guarantee: str
    adjacency: str | None
    covers: str | None
    epsilon: float | None
    delta: float | None
    max_epsilon: float | None
    epsilon_total: float | None
    """Over the run and its ancestors. Null if one of them was not private in this unit."""
    ancestors: list[str]
    ancestry: str
    secure: bool
    trusted: Sentences
    outside: Sentences
    """What left the sites, or was made of it, outside the guarantee."""
    mechanisms: list[Mechanism]
    """Those from which `epsilon` follows. Under the unit record they are the worst site's."""
    mechanisms_total: list[Mechanism]
    """Those from which `epsilon_total` follows. Under the unit site, the ancestors' releases come as one."""
    clip_norm: float | str | None
    sites: list[SiteSpending]
    """Under the unit record, each site's own account."""
    recompute: str | None


def show(tx: Transaction, run: tables.Run) -> Statement:
    spec, gap = spec_of(run), ancestry.gap(run)
    privacy, rows = spec.privacy, accounts.of_sites(tx, run)
    worst = max(rows, key=lambda row: row.epsilon, default=None)
    history, epsilon = accounts.history(run, worst), None
    if privacy:
        epsilon = worst.epsilon if worst else accounting.epsilon(history, privacy.delta)
    unit = privacy.unit if privacy else None
    total = ancestry.epsilon_total(tx, run)
    worst_in_all = max(rows, key=lambda row: row.epsilon_total, default=None)
    return Statement(
        run=run.name,
        project=run.project,
        state=RunState(run.state),
        unit=unit,
        guarantee=_guarantee(spec, epsilon, total if run.ancestry else None, gap),
        adjacency=_ADJACENCY.get(unit or ""),
        covers=_COVERED.get(unit or ""),
        epsilon=epsilon,
        delta=privacy.delta if privacy else None,
        max_epsilon=privacy.max_epsilon if privacy else None,
        epsilon_total=epsilon if total is None and not gap else total,
        ancestors=run.ancestry["runs"] if run.ancestry else [],
        ancestry=_ancestry(run, gap),
        secure=spec.secure is not None,
        trusted=list(_trusted(spec)),
        outside=list(_outside(tx, run, sum(row.undeclared for row in rows))),
        mechanisms=mechanisms(history),
        mechanisms_total=[] if gap else mechanisms(ancestry.history(run, worst_in_all)),
        clip_norm=spec.site_privacy.clip_norm if spec.site_privacy else None,
        sites=[
            SiteSpending.of(
                row,
                epsilon_total=None if gap else row.epsilon_total,
                mechanisms=mechanisms(accounts.history(run, row)),
            )
            for row in rows
            if row.steps or row.undeclared
        ],
        recompute=_RECOMPUTE.get(unit or ""),
    )


def _guarantee(spec: Spec, epsilon: float | None, total: float | None, gap: str | None) -> str:
    """It may be quoted alone, so it names whatever makes its ε less than the whole truth about the models."""
    if spec.privacy is None or epsilon is None:
        return "This run has no differential privacy."
    text = (
        f"So far this run is (ε, δ)-differentially private for each {spec.privacy.unit}, with "
        f"ε = {accounting.rounded_up(epsilon):g} and δ = {spec.privacy.delta:g}."
    )
    if spec.auxiliary:
        text += " That holds only if the sites make the auxiliary tensors from what DP-SGD has released."
    if gap:
        text += f" Its models have no such guarantee, since {gap}."
    elif total is not None:
        text += (
            f" For its models, which also hold its ancestors' training, ε = {accounting.rounded_up(total):g}."
        )
    return text


def _ancestry(run: tables.Run, gap: str | None) -> str:
    if run.ancestry is None:
        return "The initial model is from no known run. What it already held of the data is not counted."
    source = f"The initial model comes from {listing(run.ancestry['runs']) or 'another run'}"
    if gap:
        return f"{source}. There is no guarantee over the ancestry, since {gap}."
    return f"{source}, whose spending is in the total." if spec_of(run).privacy else f"{source}."


def _trusted(spec: Spec) -> Iterator[str]:
    if spec.record_privacy:
        yield (
            "Each site, for its own records: to clip, sample and add noise as it declares. The coordinator cannot "
            "check a site's declaration."
        )
        yield "Neither the coordinator nor the other sites need to be trusted."
    elif spec.secure:
        yield "The coordinator, its workers and its storage. They see no single update, but can open each round's sum."
        if spec.site_privacy:
            yield "The workers, to add the noise to that sum, and each site, to clip its own delta."
    else:
        yield "The coordinator, its workers, its database and its storage, which see each update with no noise."
        yield "Every token that can read the run's records, which hold figures made from the updates."


def _outside(tx: Transaction, run: tables.Run, undeclared: int) -> Iterator[str]:
    spec = spec_of(run)
    if spec.privacy is None:
        yield "All that the sites sent, and every model."
        return
    yield "Which sites took part and when, and each update's exact count of examples, which may weigh it in a model."
    newest = select(tables.Round.tally).where(tables.Round.run_id == run.id, tables.Round.accepted > 0)
    names = listing(tx.scalar(newest.order_by(tables.Round.number.desc()).limit(1)) or {}, 10)
    yield f"The updates' metrics and extras{f' (the latest metrics: {names})' if names else ''}."
    yield "Any evaluation reports, and the choice of the best model by them."
    yield "The text of failures, progress and declines, and any choice that an operator made by these figures."
    if spec.site_privacy and not spec.secure:
        yield "The rounds' measurements, such as how many deltas were clipped."
    if spec.record_privacy:
        layout = lookup.layout_of(run) if run.latest else {}
        integers = [name for name, (dtype, _) in layout.items() if dtype not in (*FLOATS, COMPLEX)]
        if shared := [name for name in integers if not matches(name, spec.frozen)]:
            yield f"Integer tensors, which DP-SGD does not train: {listing(shared, 10)}."
        if spec.auxiliary:
            yield (
                f"The auxiliary tensors ({listing(spec.auxiliary, 10)}), which take no noise from DP-SGD, and "
                "whatever later training takes from them."
            )
        yield "The sample rates and numbers of steps, which show about how many records a site has."
    if undeclared:
        yield f"Refused uploads whose steps are unknown: {undeclared}. They reached the coordinator, but no model."
    person = "several records" if spec.record_privacy else "records at several sites"
    yield f"A person with {person} has a weaker guarantee. Other runs on the same data are in each site's ledger."
