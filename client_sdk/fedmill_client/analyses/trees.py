"""Regression trees over binned features: the best split of a node, and the forest in XGBoost's format.

A split's gain is G²/(H + λ) of its two sides less that of the node, and a leaf's value is −lr·G/(H + λ), where G
and H sum the loss's first and second derivatives (Chen and Guestrin, 2016). λ, the least H of a leaf and the
handling of categories are XGBoost's defaults.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from fedmill_client.analyses.base import Json
from fedmill_client.analyses.table import Floats

LAMBDA = 1.0
LEAST_WEIGHT = 1.0
_BEYOND = float(np.finfo(np.float32).max)

Tree = list[list[Any]]
"""Nodes in order of depth. A leaf is [value]. A split is [feature, rule, whether gaps go left, left child], and the
right child follows the left. The rule is the first bin that goes right, or a list of the categories that do."""


class Split(NamedTuple):
    gain: float
    feature: int
    rule: int | list[int]
    gaps_left: bool
    left: Floats
    """G and H of the left side."""


def _score(sums: Floats) -> Floats:
    score: Floats = sums[0] ** 2 / (np.maximum(sums[1], 0) + LAMBDA)
    return score


def best_split(histograms: Sequence[Floats], nominal: Sequence[bool], least_gain: float) -> Split | None:
    """Each histogram is (G, H) × (bins, gaps). Of equal gains the first wins, however the sums were rounded."""
    best = None
    for feature, histogram in enumerate(histograms):
        bins, gaps, total = histogram[:, :-1], histogram[:, -1:], histogram.sum(axis=1, keepdims=True)
        order = np.arange(bins.shape[1])
        if nominal[feature]:
            # The best partition of categories is a cut in the order of their leaf values (Fisher, 1958).
            order = np.argsort((bins[0] / (bins[1] + LAMBDA)).astype(np.float32), kind="stable")
        below = np.cumsum(bins[:, order], axis=1)
        # With gaps to the right, each cut from the first up; then with gaps to the left, from the last down.
        lefts = np.hstack([below, (below[:, :-1] + gaps)[:, ::-1]])
        rights = total - lefts
        allowed = np.minimum(lefts[1], rights[1]) >= LEAST_WEIGHT - 1e-9
        gains = np.where(allowed, _score(lefts) + _score(rights) - _score(total), 0)
        if gains.max() <= max(least_gain, best.gain * (1 + 1e-7) if best else 0):
            continue
        place = int(np.argmax(gains >= gains.max() * (1 - 1e-7)))
        gaps_left = place >= len(order)
        cut = 2 * len(order) - 1 - place if gaps_left else place + 1
        rule = sorted(order[cut:].tolist()) if nominal[feature] else cut
        best = Split(float(gains[place]), feature, rule, gaps_left, lefts[:, place])
        if rule == []:
            # Only gaps go right. XGBoost loads no empty list, so the sides change places.
            best = best._replace(rule=list(range(len(order))), gaps_left=True, left=rights[:, place])
    return best


def to_xgboost(
    trees: Sequence[Tree],
    notes: Sequence[Any],
    cuts: Sequence[Sequence[float] | None],
    objective: str,
    base: float,
) -> Json:
    """``notes`` has each node's value as a leaf, H and gain. A feature with no ``cuts`` has categories."""
    features = str(len(cuts))
    booster = {
        "gbtree_model_param": {"num_parallel_tree": "1", "num_trees": str(len(trees))},
        "iteration_indptr": list(range(len(trees) + 1)),
        "tree_info": [0] * len(trees),
        "trees": [_tree(index, *tree, cuts) for index, tree in enumerate(zip(trees, notes, strict=True))],
    }
    learner = {
        "attributes": {},
        "feature_names": [],
        "feature_types": ["c" if edges is None else "float" for edges in cuts] if None in cuts else [],
        "gradient_booster": {"name": "gbtree", "model": booster},
        "learner_model_param": {
            "base_score": f"{base:.9E}",
            "boost_from_average": "1",
            "num_class": "0",
            "num_feature": features,
            "num_target": "1",
        },
        "objective": {"name": objective, "reg_loss_param": {"scale_pos_weight": "1"}},
    }
    return {"learner": learner, "version": [2, 1, 0]}


def _tree(index: int, tree: Tree, notes: Sequence[Any], cuts: Sequence[Sequence[float] | None]) -> Json:
    parents, conditions, sets = [2**31 - 1] * len(tree), [], {}
    for place, node in enumerate(tree):
        if len(node) == 1:
            conditions.append(float(node[0]))
            continue
        feature, rule, _, left = node
        parents[left] = parents[left + 1] = place
        if (edges := cuts[feature]) is None:
            sets[place] = rule
        conditions.append(0.0 if edges is None else float([*edges, _BEYOND][rule - 1]))
    sizes = [len(categories) for categories in sets.values()]
    splits = [node if len(node) > 1 else [0, 0, False, -1] for node in tree]
    values, weights, gains = (
        [min(float(value), _BEYOND) for value in column] for column in zip(*notes, strict=True)
    )
    return {
        "id": index,
        "tree_param": {
            "num_deleted": "0",
            "num_feature": str(len(cuts)),
            "num_nodes": str(len(tree)),
            "size_leaf_vector": "1",
        },
        "parents": parents,
        "left_children": [left for *_, left in splits],
        "right_children": [left + (left > 0) for *_, left in splits],
        "split_indices": [feature for feature, *_ in splits],
        "split_conditions": conditions,
        "split_type": [int(place in sets) for place in range(len(tree))],
        "default_left": [int(gaps_left) for _, _, gaps_left, _ in splits],
        "categories": [category for categories in sets.values() for category in categories],
        "categories_nodes": list(sets),
        "categories_segments": [sum(sizes[:place]) for place in range(len(sizes))],
        "categories_sizes": sizes,
        "base_weights": values,
        "sum_hessian": weights,
        "loss_changes": gains,
    }
