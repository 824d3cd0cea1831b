"""Checks of results against what the usual libraries compute from the pooled rows."""

import json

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


def check_statistics(result, analysis, study):
    """For a result in which nothing is blanked."""
    frame = study.frame
    parts = [(result, frame)]
    if by := analysis.get("by"):
        assert list(result["groups"]) == study.type[by].get("categories", ["false", "true"])
        names = frame[by].map({False: "false", True: "true"}) if frame[by].dtype == bool else frame[by]
        parts += [(part, frame[names == name]) for name, part in result["groups"].items()]
    for part, rows in parts:
        assert list(part["fields"]) == analysis.get("fields", [name for name in frame if name != by])
        for name, summary in part["fields"].items():
            values = rows[name].dropna()
            assert (summary["count"], summary["missing"]) == (len(values), len(rows) - len(values))
            if "counts" in summary:
                counts = {
                    str(k).lower() if k in (True, False) else k: n for k, n in values.value_counts().items()
                }
                assert {key: count for key, count in summary["counts"].items() if count} == counts
                continue
            values = values.astype(float)
            centred = values - values.iloc[0]
            assert summary["mean"] == pytest.approx(values.mean(), rel=1e-12, abs=1e-13 * centred.std())
            assert summary["std"] == pytest.approx(centred.std(), rel=1e-10, abs=0)
            assert list(summary["quantiles"]) == [
                str(p) for p in analysis.get("quantiles", [0.25, 0.5, 0.75])
            ]
            for p, quantile in summary["quantiles"].items():
                assert values.quantile(float(p) - 0.005) <= quantile <= values.quantile(float(p) + 0.005)
            edges, counts = summary["histogram"]["edges"], summary["histogram"]["counts"]
            assert counts == np.histogram(values, edges)[0].tolist()
            assert (len(counts), sum(counts)) == (analysis.get("bins", 10), len(values))


def check_kaplan_meier(result, analysis, study):
    from lifelines import KaplanMeierFitter
    from lifelines.statistics import multivariate_logrank_test

    time, event, by, step = (
        analysis["time"],
        analysis["event"],
        analysis.get("by", "all"),
        analysis.get("step", 1),
    )
    frame = study.frame.assign(all="all").dropna(subset=[time, event, by])
    frame[time] = np.ceil(frame[time] / step) * step
    assert list(result["curves"]) == sorted(set(frame[by]))
    for group, rows in frame.groupby(by):
        curve, fit = result["curves"][group], KaplanMeierFitter().fit(rows[time], rows[event])
        times = list(fit.timeline)
        assert curve["times"] == times
        assert curve["at_risk"] == fit.event_table["at_risk"].loc[times].tolist()
        np.testing.assert_allclose(
            curve["survival"], fit.survival_function_.loc[times].iloc[:, 0], atol=1e-12
        )
        np.testing.assert_allclose(curve["ci"], fit.confidence_interval_.loc[times], atol=1e-12)
        assert (curve["median"] or np.inf) == fit.median_survival_time_
    if by != "all":
        test = multivariate_logrank_test(frame[time], frame[by], frame[event])
        assert result["logrank"]["p_value"] == pytest.approx(test.p_value, rel=1e-8)


def matrix(analysis, study):
    """The predictors as the model takes them: categories by position, and NaN for a gap."""
    import xgboost

    frame, kinds = study.frame[analysis["predictors"]], []
    for name in analysis["predictors"]:
        levels = study.type[name].get("categories", [])
        kinds.append("c" if len(levels) > 2 else "float")
        if levels:
            frame = frame.assign(**{name: frame[name].map({level: i for i, level in enumerate(levels)})})
    label = study.columns[analysis["outcome"]]
    return xgboost.DMatrix(
        frame.to_numpy(float), label, feature_types=kinds, enable_categorical=True, nthread=1
    )


def predictions(result, analysis, training, held_out):
    """Those of the result's model, as XGBoost loads it, and those of XGBoost's own."""
    import xgboost

    options = {
        "objective": "binary:logistic" if analysis["objective"] == "binary" else "reg:squarederror",
        "tree_method": "hist",
        "max_depth": analysis["depth"],
        "eta": analysis["lr"],
        "max_bin": analysis["bins"],
        "nthread": 1,
    }
    ours = xgboost.Booster({"nthread": 1}, model_file=bytearray(json.dumps(result["model"]).encode()))
    theirs = xgboost.train(options, matrix(analysis, training), analysis["trees"])
    return [model.predict(matrix(analysis, held_out)) for model in (ours, theirs)]


def scores(result, analysis, training, held_out):
    from sklearn.metrics import r2_score, roc_auc_score

    score = roc_auc_score if analysis["objective"] == "binary" else r2_score
    truth = held_out.columns[analysis["outcome"]]
    return [score(truth, predicted) for predicted in predictions(result, analysis, training, held_out)]
