"""Find collinear coefficients, and recombine nearly collinear ones before a search."""

from typing import NamedTuple

import numpy as np

from mlebook.errors import join_words
from mlebook.estimation.problem import Problem
from mlebook.objectives.orthogonalization import orthogonalize, select_columns
from mlebook.optimize.linalg import compute_axes, compute_inflation, get_diagonal
from mlebook.typing import BoolArray, FloatArray, IndexArray

MAX_UNCHANGED_INFLATION = 1e6  # up to this, the columns lose at most six digits as they are
SAMPLE_ROW_COUNT = 4000  # usually enough to show that the columns are well conditioned
MAX_GRAM_ENTRY = 1e100  # columns in more extreme units are recombined, or XᵀWX could overflow


class Conditioning(NamedTuple):
    """A problem in coordinates γ, where the original free parameters are β = basis γ."""

    problem: Problem
    basis: FloatArray | None  # (m or 1, p, p), or None if the coordinates are unchanged
    inverse_basis: FloatArray | None
    is_aliased: BoolArray  # (m or 1, p) the coefficients that the data cannot determine
    is_redundant: BoolArray  # (m or 1, p) those whose removal leaves the others determined

    def to_original(self, points: FloatArray) -> FloatArray:
        """Map (m, k, p) points or axes to the original coordinates."""
        return _transform(points, self.basis)

    def from_original(self, points: FloatArray) -> FloatArray:
        """Map (m, k, p) points to the new coordinates."""
        return _transform(points, self.inverse_basis)


def _transform(points: FloatArray, matrix: FloatArray | None) -> FloatArray:
    if matrix is None:
        return points
    is_finite = np.isfinite(points)  # only a parameter that is not recombined can be infinite
    return np.where(is_finite, np.where(is_finite, points, 0) @ matrix[: len(points)].mT, points)


def condition(problem: Problem) -> Conditioning:
    """Recombine the free columns of each linear predictor that needs it."""
    term, data, p = problem.term, problem.term.data, len(problem.free)
    pending = []
    if not problem.priors:  # a prior refers to the coefficients as they are
        for predictor, own, selected in problem.list_free_coefficients():
            if not _is_well_conditioned(data.columns[predictor.matrix_key], selected):
                pending.append((predictor.matrix_key, own, selected))
    if not pending:
        return Conditioning(problem, None, None, *np.zeros((2, 1, p), dtype=bool))
    m = max(len(data.get_weights()), *(len(data.columns[key]) for key, _, _ in pending))
    basis, inverse_basis = np.tile(np.eye(p), (2, m, 1, 1))
    is_aliased, is_redundant = np.zeros((2, m, p), dtype=bool)
    # A coefficient with a random effect keeps its own column.
    is_kept = np.isin(problem.free, term.list_varying_indices())
    for key, own, selected in pending:
        X = data.columns[key]
        found = orthogonalize(select_columns(X, selected), data.weights)
        if found.is_null.any():
            redundant = [found.find_redundant_columns(i) for i in range(len(found.basis))]
            is_aliased[:, own], is_redundant[:, own] = found.is_aliased, redundant
        elif is_kept[own].any():
            own, selected = own[~is_kept[own]], selected[~is_kept[own]]
            found = orthogonalize(X[..., selected], data.weights)
        Z = found.transform(select_columns(X, selected))
        if len(selected) < X.shape[2]:
            Z, recombined = np.repeat(X, len(Z) // len(X), axis=0), Z
            Z[..., selected] = recombined
        data, block = data.with_columns({key: Z}), np.s_[:, own[:, None], own]
        basis[block], inverse_basis[block] = found.basis, found.inverse_basis
    conditioned = problem.with_term(term.with_data(data))
    return Conditioning(conditioned, basis, inverse_basis, is_aliased, is_redundant)


def count_identified(problem: Problem) -> IndexArray:
    """Return the (m or 1,) numbers of free parameters, less any redundant coefficients."""
    return np.asarray(problem.layout.free_count - condition(problem).is_redundant.sum(axis=1))


def _is_well_conditioned(X: FloatArray, selected: IndexArray) -> bool:
    """Return whether the selected columns of every (n, p) matrix can be used as they are."""
    for stride in dict.fromkeys([X.shape[1] // SAMPLE_ROW_COUNT | 1, 1]):
        sample = np.ascontiguousarray(X[:, ::stride].mT)
        gram = (sample @ sample.mT)[:, selected[:, None], selected]
        is_moderate = np.abs(np.log(get_diagonal(gram))) < np.log(MAX_GRAM_ENTRY)
        inflation = compute_inflation(gram, compute_axes(gram))
        if (inflation < MAX_UNCHANGED_INFLATION).all() and is_moderate.all():
            return True
    return False


def describe_aliasing(labels: list[str]) -> str:
    """Return the message for coefficients that the data cannot determine."""
    if len(labels) == 1:
        return (
            f"The column of {labels[0]} is 0 in every row. Drop it, or fix it at 0 with model.fix."
        )
    return (
        f"The columns of {join_words(labels)} are collinear, so the data determine only "
        "combinations of these coefficients. Drop a redundant column, or add rows in which they "
        "differ."
    )
