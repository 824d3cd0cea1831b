"""A round written the plain way, on whole float64 vectors, sharing no code with the engine."""

import math
from fractions import Fraction

import numpy as np


def is_float(tensor):
    return tensor.dtype.kind not in "iub"


def flatten(tensors, names):
    return np.concatenate([tensors[name].astype(np.float64).ravel() for name in names])


def filtered(deltas, filters):
    for step in filters:
        if step["type"] == "clip":
            deltas = [d * step["norm"] / max(step["norm"], np.linalg.norm(d)) for d in deltas]
        else:
            deltas = [0 * d if np.abs(d).max() > step["norm"] else d for d in deltas]
    return np.array(deltas)


def krum_scores(deltas, neighbours):
    return [
        sum(sorted(((a - b) ** 2).sum() for j, b in enumerate(deltas) if j != i)[:neighbours])
        for i, a in enumerate(deltas)
    ]


def bulyan(deltas, f):
    left, picked = list(deltas), []
    while len(picked) < len(deltas) - 2 * f:
        picked.append(left.pop(int(np.argmin(krum_scores(left, max(1, len(left) - f - 2))))))
    keep = len(deltas) - 4 * f

    def nearest(column):
        median = np.median(column)
        return np.mean(sorted(column, key=lambda value: (abs(value - median), value))[:keep])

    return np.array([nearest(column) for column in np.array(picked).T])


def geometric_median(deltas):
    point = deltas.mean(axis=0)
    for _ in range(3000):
        weights = 1 / np.maximum(np.linalg.norm(deltas - point, axis=1), 1e-12)
        point, previous = weights @ deltas / weights.sum(), point
        if np.abs(point - previous).max() < 1e-13:
            break
    return point


def rule(deltas, examples, options):
    n = len(deltas)
    match options["type"]:
        case "mean":
            return np.average(deltas, axis=0, weights=examples if options.get("weighted", True) else None)
        case "sum":
            return deltas.sum(axis=0)
        case "median":
            return np.median(deltas, axis=0)
        case "trimmed_mean":
            drop = math.floor(options["trim"] * n + 1e-9)
            return np.sort(deltas, axis=0)[drop : n - drop].mean(axis=0)
        case "krum":
            scores = krum_scores(deltas, n - options["byzantine"] - 2)
            return deltas[np.argsort(scores, kind="stable")[: options.get("keep", 1)]].mean(axis=0)
        case "bulyan":
            return bulyan(deltas, options["byzantine"])
    return geometric_median(deltas)


def integers(x, sent, examples, options, has_filters):
    out = []
    for index, start in enumerate(map(int, x.ravel())):
        deltas = [int(values.ravel()[index]) - start for values in sent]
        if options["type"] == "sum":
            delta = sum(deltas)
        elif options["type"] == "mean" and not has_filters:
            weights = examples if options.get("weighted", True) else [1] * len(sent)
            delta = Fraction(sum(w * d for w, d in zip(weights, deltas, strict=True)), sum(weights))
        else:
            deltas.sort()
            delta = Fraction(deltas[(len(sent) - 1) // 2] + deltas[len(sent) // 2], 2)
        low, high = (0, 1) if x.dtype == bool else (np.iinfo(x.dtype).min, np.iinfo(x.dtype).max)
        out.append(min(max(round(start + delta), low), high))
    return np.array(out, x.dtype).reshape(x.shape)


def next_model(model, sent, examples, options, filters=()):
    """With the default optimizer. Floats are left in float64."""
    names = [name for name in model if is_float(model[name])]
    x = flatten(model, names)
    deltas = filtered([flatten(update, names) - x for update in sent], filters)
    zeroed = ~deltas.any(axis=1) & any(step["type"] == "zero" for step in filters)
    sent = [model if is_zeroed else update for update, is_zeroed in zip(sent, zeroed, strict=True)]
    if options["type"] not in ("mean", "sum") and zeroed.any():
        deltas, sent = deltas[~zeroed], [update for update in sent if update is not model]
        most = (len(sent) - 3) // 2 if options["type"] == "krum" else (len(sent) - 1) // 4
        options = options | {"byzantine": min(options.get("byzantine", 0), most)}
    flat = x + rule(deltas, examples, options)
    parts = np.split(flat, np.cumsum([model[name].size for name in names]))
    out = {name: part.reshape(model[name].shape) for name, part in zip(names, parts, strict=False)}
    for name in model.keys() - names:
        out[name] = integers(model[name], [update[name] for update in sent], examples, options, bool(filters))
    return out
