"""What a run's spec means for a secure round: its threshold, its weights, its clipping and its groups of tensors."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Self

from fedmill_client.errors import Invalid
from fedmill_client.wire.dtypes import COMPLEX, FLOATS
from fedmill_client.wire.header import Layout
from fedmill_client.wire.patterns import matches
from fedmill_client.wire.secure import messages

Group = Literal["weights", "float64", "buffers", "auxiliary", "integers"]


@dataclass(frozen=True)
class Terms:
    min_sites: int
    colluders: int
    rule: Literal["mean", "sum", "private"]
    """``private`` is the unweighted sum of site-level ``privacy``."""
    is_weighted: bool = False
    from_zero: bool = False
    """Whether sites send their own values, and not their differences from the model."""
    clip_norm: float | None = None
    frozen: Sequence[str] = ()
    buffers: Sequence[str] = ()
    auxiliary: Sequence[str] = ()
    """Clipping neither measures nor scales these."""

    @classmethod
    def of(cls, spec: Mapping[str, Any], kind: str = "train") -> Self:
        """From a spec as a task carries it."""
        try:
            sites = _at_least(2, spec["secure"]["min_sites"]), _at_least(0, spec["secure"]["colluders"])
            if kind == "analyse":
                return cls(*sites, "sum", from_zero=True)
            rule, privacy = spec["aggregator"], spec.get("privacy")
            is_private = privacy is not None and privacy.get("unit", "site") == "site"
            if rule["type"] not in ("mean", "sum") or any(step["type"] != "clip" for step in spec["filters"]):
                raise ValueError("only mean, sum and clip can be computed under masks")
            if is_private and spec.get("auxiliary"):
                raise ValueError("site-level privacy allows no auxiliary tensors")
            norms = [step["norm"] for step in spec["filters"]]
            norms += [privacy["clip_norm"]] if privacy and is_private else []
            return cls(
                *sites,
                "private" if is_private else rule["type"],
                is_weighted=rule["type"] == "mean" and not is_private and bool(rule["weighted"]),
                from_zero=rule.get("of") == "uploads",
                clip_norm=min(map(_positive, norms), default=None),
                frozen=tuple(spec["frozen"]),
                buffers=tuple(spec["buffers"]),
                auxiliary=tuple(spec.get("auxiliary", ())),
            )
        except (KeyError, TypeError, ValueError, AttributeError) as error:
            raise Invalid(f"the run's spec is not that of a secure run: {error!r}") from None

    def threshold(self, offers: int) -> int:
        return messages.threshold(offers, self.min_sites, self.colluders)

    def layout(self, model: Layout) -> Layout:
        """The tensors that a site sends, by name, with complex values as pairs."""
        sent = {
            name: ("F32", (*shape, 2)) if dtype == COMPLEX else (dtype, tuple(shape))
            for name, (dtype, shape) in sorted(model.items())
            if not matches(name, self.frozen)
        }
        return {name: form for name, form in sent.items() if self.rule != "private" or form[0] in FLOATS}

    def group(self, name: str, dtype: str) -> Group:
        if dtype not in FLOATS:
            return "integers"
        if matches(name, self.auxiliary):
            return "auxiliary"
        return "buffers" if matches(name, self.buffers) else "float64" if dtype == "F64" else "weights"


def _at_least(least: int, count: Any) -> int:
    if type(count) is not int or count < least:
        raise ValueError(f"{count!r} is not a whole number of at least {least}")
    return count


def _positive(norm: Any) -> float:
    if type(norm) not in (int, float) or not 0 < norm < float("inf"):
        raise ValueError(f"{norm!r} is not a fixed norm")
    return float(norm)
