"""What site-level privacy will do to a run that its author may not expect."""

import math
from collections.abc import Iterator

from fedmill.aggregation.method import OTHER_BUFFERS
from fedmill.aggregation.method.privacy import Privacy
from fedmill.federation.spec.run import Spec
from fedmill_client.wire.dtypes import COMPLEX, FLOATS
from fedmill_client.wire.header import Layout
from fedmill_client.wire.patterns import first_of, matches


def about_privacy(spec: Spec, layout: Layout) -> Iterator[str]:
    """``layout`` is empty until the run has a model."""
    if (privacy := spec.site_privacy) is None:
        return
    trained = {name: form for name, form in layout.items() if not matches(name, spec.frozen)}
    if (affordable := privacy.affordable_rounds(spec.planned_rounds)) < spec.planned_rounds:
        yield (
            f"privacy.max_epsilon: the budget of {privacy.max_epsilon:g} ends after {affordable} of the "
            f"{spec.rounds} rounds. For all of them, write noise_multiplier: auto."
        )
    if shared := [
        name for name in trained if matches(name, OTHER_BUFFERS) and not matches(name, spec.buffers)
    ]:
        yield (
            f"buffers: under privacy, {first_of(shared)} is treated as a weight, and noise can take a running "
            "statistic out of its range. List it under frozen or local."
        )
    if integers := [name for name, (dtype, _) in trained.items() if dtype not in (*FLOATS, COMPLEX)]:
        yield (
            f"privacy: integer tensors take no noise, so {first_of(integers)} will never change. If that is "
            "meant, list it under frozen."
        )
    values = sum(
        math.prod(shape) * (2 if dtype == COMPLEX else dtype in FLOATS) for dtype, shape in trained.values()
    )
    if not spec.follows_enrolment:
        yield from _about_noise(privacy, spec.quorum.updates_per_round, max(values, 1))


def _about_noise(privacy: Privacy, sites: int, values: int) -> Iterator[str]:
    """The sum's norm is at most sites · C, and that of its noise is about z · C · √values."""
    enough = privacy.multiplier * math.sqrt(values)
    if enough > sites:
        yield (
            f"privacy: the noise will swamp the signal. With updates_per_round {sites}, its norm is at least "
            f"{enough / sites:,.1f} times that of the clipped sum; they are level at {math.ceil(enough):,} sites. "
            "With few sites, use unit: record."
        )
