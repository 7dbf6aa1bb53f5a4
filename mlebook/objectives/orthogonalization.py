"""Recombine the columns of X so that they are orthogonal, and find those that are collinear.

A year and its square are almost the same column, and XᵀWX then loses all its digits. Orthogonal
combinations Z = XB describe the same model, with coefficients γ for which β = Bγ.
"""

from typing import Any, NamedTuple

import numpy as np

from mlebook.typing import BLOCK_SIZE, EPSILON, BoolArray, FloatArray, IndexArray, split_range

RELATIVE_QR_ERROR = 1e-13  # a combination of columns that is shorter than this is zero
MIN_ALIASED_RATIO = 3  # of a coefficient's change in null directions to its rounding error
BLOCK_ROW_COUNT = BLOCK_SIZE // 8  # a block of a typical X then stays in the cache


class Orthogonalization(NamedTuple):
    """The orthogonal basis of each of m matrices. Null directions come last, and give zeros."""

    center: FloatArray  # (m, 1, p) subtracted from X first, if it has a column of ones
    rotation: FloatArray  # (m, p, p): Z = (X − center) rotation
    basis: FloatArray  # (m, p, p): β = basis γ
    inverse_basis: FloatArray  # (m, p, p)
    is_null: BoolArray  # (m, p) the columns of `basis` along which Xβ does not change
    log_determinant: FloatArray  # (m,) log det XᵀWX − log det ZᵀWZ

    def transform(self, X: FloatArray) -> FloatArray:
        """Return Z for (m, n, p) X."""
        Z = np.empty((max(len(X), len(self.basis)), X.shape[2], X.shape[1]))
        for rows in split_range(X.shape[1], BLOCK_ROW_COUNT):
            Z[:, :, rows] = self.rotation.mT @ (X[:, rows] - self.center).mT
        return Z.mT

    @property
    def is_aliased(self) -> BoolArray:
        """An (m, p) mask of the coefficients that a null direction moves beyond rounding error."""
        null, rest = self.basis * self.is_null[:, None], self.basis * ~self.is_null[:, None]
        return np.linalg.norm(null, axis=2) > MIN_ALIASED_RATIO * np.linalg.norm(rest, axis=2)

    def find_redundant_columns(self, index: int) -> BoolArray:
        """Return a (p,) mask of columns whose removal gives one of the matrices full rank."""
        from scipy.linalg import qr

        null = self.basis[index][:, self.is_null[index]] * self.is_aliased[index][:, None]
        null = np.nan_to_num(null / np.linalg.norm(null, axis=1, keepdims=True))
        pivots = qr(null.T, mode="r", pivoting=True)[1][: null.shape[1]] if null.size else []
        return np.isin(np.arange(len(null)), pivots)


def select_columns(X: FloatArray, columns: IndexArray) -> FloatArray:
    """Return some columns of (..., n, p) X, without a copy if that is all of them."""
    return X if len(columns) == X.shape[-1] else X[..., columns]


def orthogonalize(X: FloatArray, weights: FloatArray | None = None) -> Orthogonalization:
    """Find the basis for (m or 1, n, p) X, over the rows that have positive (m or 1, n) weights."""
    n, p = X.shape[1:]
    weights = np.ones((1, n)) if weights is None else weights
    fractions = weights / weights.sum(axis=1, keepdims=True)
    center = fractions[:, None] @ X
    is_ones = (X[:, :, :1] == 1).all(axis=1)[:, None]  # the intercept comes first, if there is one
    center = center * (is_ones & (np.arange(p) > 0))
    # The triangle of a QR factorisation has the lengths and angles of the columns themselves.
    triangle: Any = np.zeros((len(center), p, p))
    for rows in split_range(n, BLOCK_ROW_COUNT):
        block = (X[:, rows] - center) * np.sqrt(fractions[:, rows, None])
        triangle = np.linalg.qr(np.concatenate([triangle, block], axis=1), mode="r")
    column_lengths = np.hypot.reduce(triangle, axis=1)
    noise = 4 * EPSILON * np.abs(center[:, 0]) + RELATIVE_QR_ERROR * column_lengths
    noise = np.where(noise > 0, noise, RELATIVE_QR_ERROR)
    _, lengths, directions = np.linalg.svd(triangle / noise[:, None])  # in units of rounding error
    is_null, lengths = lengths < 1, np.maximum(lengths, 1)
    rotation = directions.mT / noise[:, :, None] / lengths[:, None]
    basis, inverse_basis = rotation.copy(), lengths[:, :, None] * directions * noise[:, None]
    basis[:, :1] -= center @ rotation
    inverse_basis += inverse_basis[:, :, :1] * center
    log_determinant = 2 * np.log(noise * lengths).sum(axis=1)
    rotation *= ~is_null[:, None]
    return Orthogonalization(center, rotation, basis, inverse_basis, is_null, log_determinant)
