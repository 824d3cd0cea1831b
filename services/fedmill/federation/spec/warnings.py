"""What a spec is allowed to say, but probably does not mean."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

from fedmill.aggregation.method.rules.linear import Sum
from fedmill.federation.spec.privacy_warnings import about_privacy
from fedmill.federation.spec.run import Spec
from fedmill_client.wire import forms
from fedmill_client.wire.header import Layout
from fedmill_client.wire.patterns import matches

MOST_OF_A_KIND = 10
_LOOKS_LIKE = {
    **dict.fromkeys(("yes", "on"), "write true"),
    **dict.fromkeys(("no", "off"), "write false, since Python takes any text for true"),
    **dict.fromkeys((".inf", "+.inf"), 'write {$type: float, value: "inf"} for infinity'),
    "-.inf": 'write {$type: float, value: "-inf"} for minus infinity',
    ".nan": 'write {$type: float, value: "nan"} for NaN',
    "None": "write null",
}
"""What YAML 1.1 or Python reads as a value, and a spec as text. A ``none`` in lower case is often an option's name."""


def warnings(spec: Spec, layout: Layout | None) -> list[str]:
    """``layout`` is the model's, once the run has one."""
    kinds = [_about_keys(spec), _about_text(spec.config, "config"), _about_model(spec, layout or {})]
    kinds.append(about_privacy(spec, layout or {}))
    return [sentence for kind in kinds for sentence in islice(kind, MOST_OF_A_KIND)]


def _about_keys(spec: Spec) -> Iterator[str]:
    if spec.auxiliary and spec.record_privacy:
        yield (
            "auxiliary: these tensors are outside the guarantee of privacy, as is whatever training takes from "
            "them, unless the sites compute them only from what DP-SGD has released."
        )
    if isinstance(spec.sample, float) and spec.sample == 1:
        yield "sample: 1.0 invites one site to each round. For all of them, leave sample out."
    if isinstance(spec.aggregator, Sum) and not spec.sums_uploads and spec.planned_rounds > 1:
        yield (
            "aggregator: sum adds each site's difference from the model, so from round 2 on it is not the sum of "
            "what the sites sent. For that, write {type: sum, of: uploads}."
        )


def _about_text(document: Any, path: str) -> Iterator[str]:
    if type(document) is str and (remedy := _LOOKS_LIKE.get(document) or _LOOKS_LIKE.get(document.lower())):
        yield f"{path} is the text {document!r}. If that is not meant, {remedy}."
    children = forms.children(document, path)
    for child, inner in islice(children, 1, None, 2) if forms.form(document) == "dict" else children:
        yield from _about_text(child, inner)


def _about_model(spec: Spec, layout: Layout) -> Iterator[str]:
    for pattern in spec.frozen if layout else ():
        if not any(matches(name, [pattern]) for name in layout):
            yield f"frozen: the pattern {pattern!r} matches no tensor of the model, so it freezes nothing."
    for pattern in spec.auxiliary if layout else ():
        if not any(matches(name, [pattern]) for name in layout):
            yield (
                f"auxiliary: the pattern {pattern!r} matches no tensor of the model, so no site can send one. The "
                "initial model must hold them; with a module, pass them beside it as auxiliary={…}."
            )
