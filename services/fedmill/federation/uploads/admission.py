"""Checks an uploaded file's header against the run's spec and model."""

import json
import math
from dataclasses import dataclass, field
from typing import NamedTuple

from fedmill.federation.spec import Spec
from fedmill.federation.uploads.header_limits import HeaderLimit
from fedmill.federation.uploads.scan import Bounds
from fedmill.storage.tables import Json
from fedmill_client.errors import Conflict, ContractViolation, Invalid, TensorMismatch
from fedmill_client.wire import contract, forms, strict_json, values
from fedmill_client.wire.blocks import SCALE_PREFIX
from fedmill_client.wire.compatibility import check_compatible
from fedmill_client.wire.dtypes import COMPLEX, FLOATS
from fedmill_client.wire.header import PREFIX_BYTES, Header, Layout
from fedmill_client.wire.metrics import check_metrics
from fedmill_client.wire.patterns import matches, unmatched

MAX_EXAMPLES = 10**15


class BrokenContract(ContractViolation):
    """Carries the kinds of violation, to be counted."""

    def __init__(self, violations: list[contract.Violation]) -> None:
        super().__init__("; ".join(violation.message for violation in violations[:10]))
        self.kinds = {violation.kind for violation in violations}


class Figures(NamedTuple):
    metrics: Json
    extras: Json


def well_formed(metrics: object, extras: object) -> Figures:
    """The metrics and extras of an update or a report. Large extras take long to check, so hold no lock."""
    checked = check_metrics(metrics)
    values.check(extras, "extras")
    if not isinstance(extras, dict) or forms.form(extras) != "dict":
        raise Invalid("extras: must map names to values")
    return Figures(checked, extras)


def check_contract(spec: Spec, kind: str, figures: Figures) -> None:
    if violations := contract.violations(spec.terms(kind), *figures):
        raise BrokenContract(violations)


def admit_model(spec: Spec, header: Header) -> Bounds:
    if spec.analysis:
        raise Conflict(f"run {spec.name!r} is an analysis, so it takes no initial model")
    _refuse_local(spec, header)
    for name in header.entries:
        if name.startswith(SCALE_PREFIX):
            raise TensorMismatch(
                f"tensor {name!r}: names that begin with {SCALE_PREFIX!r} are reserved", tensor=name
            )
    unmatched("local", spec.local, header.entries)
    unmatched("frozen", spec.frozen, header.entries)
    if all(matches(name, spec.frozen) for name in header.entries):
        raise TensorMismatch("frozen covers every tensor of the model, which leaves nothing to train")
    unmatched("auxiliary", spec.auxiliary, header.entries)
    if all(matches(name, spec.auxiliary) for name in header.entries):
        raise TensorMismatch("auxiliary covers every tensor of the model, which leaves no network")
    spec.check_layout(header.layout)
    entries = header.as_real().entries.values()
    return {entry.name: entry.dtype for entry in entries if not matches(entry.name, spec.frozen)}


def admit_copy(spec: Spec, source: Spec, layout: Layout) -> None:
    """A copy has all the bytes of its source, whose auxiliary tensors must not become weights unnoticed."""
    for name in layout:
        if matches(name, source.auxiliary) and not matches(name, spec.auxiliary):
            raise TensorMismatch(
                f"tensor {name!r} is auxiliary in run {source.name!r}, and would be a weight here; list it under "
                "auxiliary, and under frozen too if the sites do not send it, or start from the model's export",
                tensor=name,
            )


@dataclass
class UpdateAdmission:
    """Admits one update, and keeps the metrics and extras that its header carried."""

    spec: Spec
    layout: Layout
    delta: bool
    _figures: str = field(init=False)
    """As text, which takes far less memory while the rest of the upload comes."""

    @property
    def limit(self) -> int:
        return update_limit(self.layout)

    @property
    def figures(self) -> Figures:
        return Figures(*json.loads(self._figures))

    def __call__(self, header: Header) -> Bounds:
        _refuse_local(self.spec, header)
        int8 = self.spec.compression == "int8"
        check_compatible(self.layout, header, frozen=self.spec.frozen, delta=self.delta, int8=int8)
        figures = well_formed(*(_from_metadata(header, key) for key in ("metrics", "extras")))
        check_contract(self.spec, "update", figures)
        self._figures = json.dumps(figures, separators=(",", ":"))

        bounds = {}
        for name, entry in header.entries.items():
            tensor = name.removeprefix(SCALE_PREFIX)
            own = self.layout[tensor][0]
            if matches(tensor, self.spec.frozen):
                continue
            if entry.dtype == COMPLEX:
                bounds[name] = "F32"
            elif entry.dtype in FLOATS or not self.delta:
                bounds[name] = own
            elif entry.dtype == "BOOL":
                bounds[name] = "BOOL"
        return bounds


def update_limit(layout: Layout) -> int:
    """The size of the largest file that could fit the model: every value in eight bytes."""
    header = PREFIX_BYTES + HeaderLimit.of_update(layout).size
    return header + 8 * sum(math.prod(shape) for _, shape in layout.values())


def _from_metadata(header: Header, key: str) -> object:
    text = header.metadata.get(key, "{}").encode()
    if strict_json.count_values(text) > forms.MAX_BYTES:
        raise forms.too_large(key)
    return strict_json.loads(text, f"the metadata's {key!r}")


def _refuse_local(spec: Spec, header: Header) -> None:
    for name in header.entries if spec.local else ():
        if matches(name, spec.local):
            raise TensorMismatch(
                f"tensor {name!r} is local to the sites, so no upload may hold it", tensor=name
            )
