"""The spec's ``best``, and which way is better for a metric of a given name."""

import re
from itertools import pairwise
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, model_validator

from fedmill.federation.spec.fields import STRICT, AnyCase, Positive

_LOSSES = frozenset("loss losses logloss mlogloss error errors err merror".split())  # noqa: SIM905
_LOWER_IS_BETTER = _LOSSES | frozenset(
    """cost risk regret distance divergence deviance residual residuals mse rmse mae mape smape wape mase msle
    rmsle rmspe medae nrmse sse rss nll bce ce xent crossentropy entropy hinge huber perplexity ppl bpc bpb
    bpd brier ece kl kld wer cer ter eer fid lpips fpr fnr fdr hausdorff hd95 assd aic bic crps misclassification
    latency""".split()  # noqa: SIM905
)
_HIGHER_IS_BETTER = frozenset(
    """accuracy acc auc auroc auprc f1 precision recall sensitivity specificity dice iou r2 mcc kappa
    correlation concordance""".split()  # noqa: SIM905
)
_LOWER_PHRASES = re.compile(r"\b(false (positives?|negatives?|discovery|alarms?)|miss rate|bits per)\b")
_NEGATION = ("neg", "negative", "negated", "minus")
_OF_A_CLASS = ("sampling", "sample", "samples", "class", "pair", "pairs", "examples")


def direction(metric: str) -> Literal["max", "min"]:
    """By the name's whole words, so ``valLoss`` is minimised, and ``glossary_hits`` and ``neg_log_loss`` are not."""
    words = [word for part in re.findall(r"[A-Za-z0-9]+", metric) for word in _words(part)]
    # A false negative rate or a negative predictive value is about a class, and has no sign to flip.
    if _LOWER_PHRASES.search(" ".join(words)):
        return "min"
    if re.search(r"(?<![a-z0-9])d2(?![a-z0-9])", metric.lower()):  # The share of some loss that is explained.
        return "max"
    is_lower = not _LOWER_IS_BETTER.isdisjoint(words)
    if not _HIGHER_IS_BETTER.isdisjoint(words):
        # A dice loss is a loss, but the AUC of a risk, or of detecting errors, is an AUC.
        is_lower = "loss" in words or words[-1] in _LOSSES
    is_signed = is_lower or bool({"likelihood", "loglikelihood", "loglik", "elbo"} & set(words))
    is_negated = is_signed and any(
        word in _NEGATION and after not in _OF_A_CLASS for word, after in pairwise(words)
    )
    return "min" if is_lower != is_negated else "max"


def _words(part: str) -> list[str]:
    """Splits ``valRMSE``, ``MSEloss`` and ``top5error``, but not a known word such as ``MedAE`` or ``f1``."""
    if part.lower() in _LOWER_IS_BETTER | _HIGHER_IS_BETTER:
        return [part.lower()]
    for boundary in (r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z0-9])(?=loss|err)", r"(?<=[A-Z])(?=[A-Z][a-z])"):
        if len(pieces := re.split(boundary, part)) > 1:
            return [word for piece in pieces for word in _words(piece)]
    return [part.lower().rstrip("0123456789")]


class Best(BaseModel):
    """Picks the model that the alias `best` names."""

    model_config = STRICT

    metric: Annotated[str, Field(min_length=1, max_length=128)]
    """A metric of the sites' reports."""
    mode: Annotated[Literal["max", "min"], AnyCase] = "max"
    """Whether the highest or the lowest value wins. Default: `min` for a loss, an error and their like."""
    min_reports: Positive | None = None
    """How many sites must have scored a model before it counts. Default: `min_updates`."""
    patience: Positive | None = None
    """Finish the run after this many scored models in a row with none better."""

    @model_validator(mode="before")
    @classmethod
    def _direction_from_name(cls, given: Any) -> Any:
        if isinstance(given, dict) and given.get("mode") is None and isinstance(given.get("metric"), str):
            return {**given, "mode": direction(given["metric"])}
        return given
