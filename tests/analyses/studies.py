"""Public data sets split unevenly over sites, and an analysis of them played in one process."""

import json
from dataclasses import dataclass
from functools import cache

import numpy as np

from fedmill_client.analyses import Limits, Participant, Step, load_analysis
from fedmill_client.data.columns import conform
from fedmill_client.data.declared import parse_type

SHARES = (0.62, 0.3, 0.08)


@dataclass
class Study:
    """Columns, and the number of each row's site."""

    columns: dict
    site: np.ndarray

    @classmethod
    def of(cls, columns, skewed_by=None, shares=SHARES):
        """Sites differ in size and, with ``skewed_by``, in the values of that field."""
        rows = len(next(iter(columns.values())))
        rank = np.random.default_rng(0).random(rows)
        if skewed_by:
            rank += np.argsort(np.argsort(columns[skewed_by], kind="stable")) / rows
        edges = np.cumsum(shares)[:-1] * rows
        return cls(columns, np.searchsorted(edges, np.argsort(np.argsort(rank)), "right"))

    def but(self, **columns):
        return Study({**self.columns, **columns}, self.site)

    def where(self, rows):
        return Study({name: values[rows] for name, values in self.columns.items()}, self.site[rows])

    @property
    def type(self):
        return {name: _declare(values) for name, values in self.columns.items()}

    @property
    def sites(self):
        return [self.where(self.site == site).columns for site in range(max(self.site.max(initial=0) + 1, 3))]

    @property
    def frame(self):
        import pandas as pd

        return pd.DataFrame({name: pd.Series(values) for name, values in self.columns.items()})


def _declare(values):
    declared = {"dtype": values.dtype.name}
    if values.dtype.kind == "U":
        declared = {"dtype": "string", "categories": sorted(set(np.ma.compressed(values).tolist()))}
    if values.dtype.kind == "M":
        return {"dtype": "date", "nullable": True}
    if np.ma.is_masked(values) or (values.dtype.kind == "f" and np.isnan(values).any()):
        declared["nullable"] = True
    return declared


@dataclass
class Played:
    result: dict
    rows: list
    requests: list
    answers: list
    """For each round, each site's arrays."""


def play(analysis, study, type=None, ring=False, **limits):
    """Everything that is stored or sent passes through JSON. ``ring`` rounds as a secure round's sums do."""
    declared = parse_type({**study.type, **(type or {})})
    analysis = load_analysis(_stored(load_analysis(analysis, declared).to_spec()), declared)
    sites = [Participant(analysis, conform(data, declared), Limits(**limits)) for data in study.sites]
    step, requests, answers = analysis.start(), [], []
    while isinstance(step, Step):
        step = Step(_stored(step.request), _stored(step.state))
        requests.append(step.request)
        answers.append([site.answer(step.request, len(requests)) for site in sites])
        sums = {name: sum(_sent(answer[name], ring) for answer in answers[-1]) for name in answers[-1][0]}
        assert all(array.size for array in sums.values())
        step = analysis.advance(step, sums)
    result = json.loads(json.dumps(step.document, allow_nan=False))
    return Played(result, analysis.rows(result), requests, answers)


def _stored(document):
    return json.loads(json.dumps(document, allow_nan=False, sort_keys=True))


def _sent(array, ring):
    if not ring or array.dtype == np.int64:
        return array
    assert (np.abs(array) < 2.0**118).all()
    return np.round(array * 2.0**128) / 2.0**128


def _columns(frame):
    arrays = {name: frame[name].to_numpy() for name in frame}
    return {name: array.astype(str) if array.dtype == object else array for name, array in arrays.items()}


@cache
def gbsg2():
    """686 patients of the German Breast Cancer Study Group, with categories and tied times."""
    from lifelines.datasets import load_gbsg2

    columns = _columns(load_gbsg2())
    return Study.of({**columns, "cens": columns["cens"] == 1}, "age")


@cache
def lung():
    """228 patients of the North Central Cancer Treatment Group, with missing values."""
    from lifelines.datasets import load_lung

    columns = _columns(load_lung())
    return Study.of({**columns, "sex": np.where(columns["sex"] == 1, "m", "f")}, "age")


@cache
def rossi():
    """432 released prisoners, followed for 52 weeks, so with many ties."""
    from lifelines.datasets import load_rossi

    return Study.of(_columns(load_rossi()), "prio")


@cache
def randhie():
    """20,190 years of the RAND Health Insurance Experiment, with counts of visits."""
    from statsmodels.datasets import randhie

    return Study.of(_columns(randhie.load_pandas().data), "disea")


@cache
def fair():
    """6,366 answers to Fair's survey of marriages."""
    from statsmodels.datasets import fair

    columns = _columns(fair.load_pandas().data)
    jobs = np.array(["", "student", "farming", "clerical", "teaching", "managing", "profession"])
    occupation = jobs[columns["occupation"].astype(int)]
    return Study.of({**columns, "affairs": columns["affairs"] > 0, "occupation": occupation}, "age")


@cache
def diabetes():
    from sklearn.datasets import load_diabetes

    return Study.of(_columns(load_diabetes(as_frame=True, scaled=False).frame), "bmi")


@cache
def breast_cancer():
    from sklearn.datasets import load_breast_cancer

    return Study.of(_columns(load_breast_cancer(as_frame=True).frame), "mean radius")
