"""The spec's ``best``, and which way is better for a metric of a given name."""

import re
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, model_validator

from fedmill.federation.spec.fields import STRICT, AnyCase

_LOWER_IS_BETTER = frozenset(
    """loss losses logloss error errors err cost risk regret distance divergence deviance residual residuals
    mse rmse mae mape smape mase msle rmsle medae nrmse sse rss nll bce ce xent crossentropy entropy hinge huber
    perplexity ppl bpc bpb bpd brier ece kl kld wer cer ter eer fid lpips fpr fnr fdr hausdorff hd95 aic bic crps
    misclassification latency""".split()  # noqa: SIM905
)
_NEGATION = ("neg", "negative", "negated", "minus")


def direction(metric: str) -> Literal["max", "min"]:
    """By the name's whole words, so ``valLoss`` is minimised, and ``glossary_hits`` and ``neg_log_loss`` are not."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", " ", metric)
    words = re.findall(r"[a-z0-9]+", spaced.lower())
    is_lower = any(
        word in _LOWER_IS_BETTER or word.rstrip("0123456789") in _LOWER_IS_BETTER for word in words
    )
    # A false negative rate or a negative predictive value is about a class, and has no sign to flip.
    if "false" in words and {"positive", "positives", "negative", "negatives", "discovery"} & set(words):
        return "min"
    is_signed = is_lower or bool({"likelihood", "loglikelihood", "loglik", "elbo"} & set(words))
    is_negated = is_signed and any(word in _NEGATION for word in words[:-1])
    return "min" if is_lower != is_negated else "max"


class Best(BaseModel):
    """Picks the model that the alias `best` names."""

    model_config = STRICT

    metric: Annotated[str, Field(min_length=1, max_length=128)]
    """A metric of the sites' reports."""
    mode: Annotated[Literal["max", "min"], AnyCase] = "max"
    """Whether the highest or the lowest value wins. Default: `min` for a loss, an error and their like."""

    @model_validator(mode="before")
    @classmethod
    def _direction_from_name(cls, given: Any) -> Any:
        if isinstance(given, dict) and given.get("mode") is None and isinstance(given.get("metric"), str):
            return {**given, "mode": direction(given["metric"])}
        return given
