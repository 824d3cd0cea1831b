"""Inverts a regression's information matrix, or says which terms make that impossible."""

import numpy as np

from fedmill_client.analyses.table import Floats

COLLINEAR = 1e-10
"""A term is collinear if those before it explain all but this share of its variance. Above that, the rounding
of the sums leaves standard errors right to about 1e-6."""


class Singular(Exception):
    """The last of ``terms`` is a combination of the others; or it is alone, and carries no information."""

    def __init__(self, terms: list[int]) -> None:
        self.terms = terms


def inverse(information: Floats) -> Floats:
    """By the Cholesky factor of the correlations, so the terms' scales do not matter."""
    from scipy.linalg import cho_solve, solve_triangular

    variances = np.diag(information)
    if (variances <= 0).any():
        raise Singular([int(np.argmax(variances <= 0))])
    scales = np.outer(np.sqrt(variances), np.sqrt(variances))
    correlations, factor = information / scales, np.zeros_like(information)
    for term in range(len(factor)):
        column = correlations[term:, term] - factor[term:, :term] @ factor[term, :term]
        if column[0] < COLLINEAR:
            weights = np.abs(solve_triangular(factor[:term, :term].T, factor[term, :term]))
            raise Singular([*np.flatnonzero(weights > 1e-4 * weights.max()).tolist(), term])
        factor[term:, term] = column / np.sqrt(column[0])
    covariance: Floats = cho_solve((factor, True), np.eye(len(factor))) / scales
    return covariance
