"""Checks of results against what the usual libraries compute from the pooled rows."""

import numpy as np
import pytest


def _design(study, predictors, others):
    import pandas as pd

    frame = study.frame.assign(site=study.site).dropna(subset=[*predictors, *others])
    terms = {}
    for name in predictors:
        if levels := study.type[name].get("categories"):
            terms |= {f"{name}[{level}]": frame[name] == level for level in levels[1:]}
        else:
            terms[name] = frame[name]
    return pd.DataFrame(terms).astype(float), frame


def figures(result, key):
    return np.array([coefficient[key] for coefficient in result["coefficients"].values()])


def check_glm(result, analysis, study):
    from statsmodels.genmod import families
    from statsmodels.genmod.generalized_linear_model import GLM

    terms, frame = _design(study, analysis["predictors"], [analysis["outcome"]])
    terms.insert(0, "intercept", 1.0)
    family = getattr(families, analysis["family"].title())()
    fit = GLM(frame[analysis["outcome"]].astype(float), terms, family).fit(tol=1e-13, maxiter=30)
    assert list(result["coefficients"]) == list(terms)
    assert (result["n"], result["dropped"]) == (len(frame), len(study.site) - len(frame))
    assert result["converged"]
    np.testing.assert_allclose(figures(result, "estimate"), fit.params, rtol=1e-7)
    np.testing.assert_allclose(figures(result, "std_error"), fit.bse, rtol=1e-6)
    np.testing.assert_allclose(figures(result, "p_value"), fit.pvalues, atol=1e-7)
    np.testing.assert_allclose(figures(result, "ci"), fit.conf_int(), rtol=1e-6, atol=1e-7)


def check_cox(result, analysis, study):
    from lifelines import CoxPHFitter

    time, event = analysis["time"], analysis["event"]
    terms, frame = _design(study, analysis["predictors"], [time, event])
    fitter = CoxPHFitter().fit(
        terms.join(frame[[time, event, "site"]]),
        time,
        event,
        strata="site",
        fit_options={"precision": 1e-12, "r_precision": 1e-16},
    )
    fit = fitter.summary
    assert list(result["coefficients"]) == list(terms)
    assert (result["n"], result["dropped"]) == (len(frame), len(study.site) - len(frame))
    assert (result["events"], result["converged"]) == (frame[event].sum(), True)
    for ours, theirs in {
        "estimate": "coef",
        "std_error": "se(coef)",
        "p_value": "p",
        "hazard_ratio": "exp(coef)",
        "ci": ["coef lower 95%", "coef upper 95%"],
        "hazard_ratio_ci": ["exp(coef) lower 95%", "exp(coef) upper 95%"],
    }.items():
        assert figures(result, ours) == pytest.approx(fit[theirs].to_numpy(), rel=1e-5, abs=1e-6)
