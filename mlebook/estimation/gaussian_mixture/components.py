"""The arithmetic of a normal mixture with k components, for a (d, n) table y.

A point `theta` holds the weights, then the means, then the covariances. Leading axes broadcast.
"""

from functools import cache

import numpy as np

from mlebook.optimize.linalg import get_diagonal
from mlebook.optimize.regularity import DEGENERATE_ROW_COUNTS, HANDICAPS, MAX_DEGENERATE_FRACTION
from mlebook.typing import BLOCK_SIZE, FloatArray, split_range

MIN_PIVOT = 1e-13  # relative to the variance; a smaller conditional variance is rounding error
MIN_LOG_RATIO = -230.0  # a smaller responsibility is negligible, and underflow is slow
MIN_BLOCK_ROW_COUNT = 256  # NumPy is slow on shorter rows
COUNT_TOLERANCE = 1e-9  # relative; a component of exactly d + 1 rows must not round to fewer
SMALL_ROW_FACTOR = 10  # a component is small if it has fewer than this many times d + 1 rows
TINY_ROW_FACTOR = 2  # with fewer than this many times d + 1, it may be a chance cluster
# Limits for the variance of a small component, relative to the pooled variance:
DEGENERATE_VARIANCE_RATIO = 1e-3  # in any direction; below this it is never an answer
SUSPECT_VARIANCE_RATIO = 1e-2  # as a geometric mean; below this it may be a chance cluster


get_triangle = cache(np.triu_indices)


def split_point(theta: FloatArray, d: int) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Return the (..., k) weights, (..., k, d) means and (..., k, d, d) covariances."""
    k, leading = theta.shape[-1] // (1 + d + d * d), theta.shape[:-1]
    means, covariances = theta[..., k : k + k * d], theta[..., k + k * d :]
    return theta[..., :k], means.reshape(*leading, k, d), covariances.reshape(*leading, k, d, d)


def join_point(weights: FloatArray, means: FloatArray, covariances: FloatArray) -> FloatArray:
    """Invert `split_point`."""
    *leading, k, d = means.shape
    parts = weights, means.reshape(*leading, k * d), covariances.reshape(*leading, k * d * d)
    return np.concatenate(parts, axis=-1)


def compute_whitener(covariances: FloatArray) -> FloatArray:
    """Return the triangular W with W Σ Wᵀ = I, or NaN where Σ is not positive definite."""
    d = covariances.shape[-1]
    stack = covariances.reshape(-1, d, d).T  # NumPy is fastest with the long axis last
    work = np.empty((d, 2 * d, stack.shape[2]))
    work[:, :d], work[:, d:] = stack, np.eye(d)[..., None]
    for j in range(d):  # Gaussian elimination, which unlike LAPACK continues after a failure
        work[j] /= np.sqrt(np.where(work[j, j] > MIN_PIVOT * stack[j, j], work[j, j], np.nan))
        work[j + 1 :] -= work[j, j + 1 : d, None] * work[j]
    return work[:, d:].transpose(2, 0, 1).copy().reshape(covariances.shape)


def compute_log_peaks(weights: FloatArray, whitener: FloatArray) -> FloatArray:
    """Return (..., k) log(weight * density) at each component's mean."""
    return np.log(weights) + np.log(get_diagonal(whitener) / np.sqrt(2 * np.pi)).sum(axis=-1)


def compute_log_joint(theta: FloatArray, y: FloatArray) -> FloatArray:
    """Return (..., k, n) log(weight * density) of each component at each row."""
    weights, means, covariances = split_point(theta, y.shape[-2])
    whitener = compute_whitener(covariances)
    distances = np.empty((*np.broadcast_shapes(weights.shape, (*y.shape[:-2], 1)), y.shape[-1]))
    for rows in split_range(y.shape[-1], MIN_BLOCK_ROW_COUNT + BLOCK_SIZE // (means.size or 1)):
        residuals = whitener @ (y[..., None, :, rows] - means[..., None])
        distances[..., rows] = np.einsum("...dn,...dn->...n", residuals, residuals)
    return compute_log_peaks(weights, whitener)[..., None] - distances / 2


def run_e_step(theta: FloatArray, y: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the (..., n) log-densities and the (..., k, n) responsibilities."""
    return normalize_joint(compute_log_joint(theta, y))


def normalize_joint(log_joint: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the log of the sum over components, and each one's fraction, in place."""
    largest = log_joint.max(axis=-2, keepdims=True)
    log_joint -= largest
    joint = np.exp(log_joint.clip(MIN_LOG_RATIO, 0, out=log_joint), out=log_joint)
    total = joint.sum(axis=-2, keepdims=True)
    joint *= 1 / total
    return (largest + np.log(total))[..., 0, :], joint


def run_m_step(counts: FloatArray, y: FloatArray) -> FloatArray:
    """Return the weighted moments, given the (..., k, n) expected counts."""
    totals = counts.sum(axis=-1)
    means = counts @ y.T / totals[..., None]
    residuals = y - means[..., None]
    scatter = (residuals * counts[..., None, :]) @ residuals.mT
    covariances = (scatter + scatter.mT) / (2 * totals[..., None, None])
    return join_point(totals / totals.sum(axis=-1, keepdims=True), means, covariances)


def compute_features(y: FloatArray) -> FloatArray:
    """Return the (..., t, n) products of pairs from (1, y). A normal log-density is linear in them.

    The pairs are those of an upper triangle, so 1 and y itself come first.
    """
    products = [y[..., j : j + 1, :] * y[..., j:, :] for j in range(y.shape[-2])]
    return np.concatenate([np.ones_like(y[..., :1, :]), y, *products], axis=-2)


def pack_quadratic(matrices: FloatArray) -> FloatArray:
    """Return the coefficients of xᵀAx / 2 on the products of pairs, for symmetric (..., d, d) A."""
    first, second = get_triangle(matrices.shape[-1])
    return matrices[..., first, second] / (1 + (first == second))


def unpack_moments(sums: FloatArray, d: int) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Split (..., t) sums of features into those of 1, of y (..., d) and of yyᵀ (..., d, d)."""
    (first, second), squares = get_triangle(d), np.empty((*sums.shape[:-1], d, d))
    squares[..., first, second] = squares[..., second, first] = sums[..., d + 1 :]
    return sums[..., 0], sums[..., 1 : d + 1], squares


def impose_fixed(theta: FloatArray, fixed: FloatArray, d: int) -> FloatArray:
    """Return nearby points that have the `fixed` values and ascending first means."""
    if np.isnan(fixed).all():
        return theta
    weights, means, covariances = split_point(theta, d)
    fixed_weights, fixed_means, fixed_covariances = split_point(fixed, d)
    weights = weights * np.isnan(fixed_weights)
    weights *= (1 - np.nansum(fixed_weights)) / weights.sum(axis=-1, keepdims=True)
    moved = np.where(np.isnan(fixed_means), means, fixed_means)
    first, fixed_first = moved[..., 0], fixed_means[:, 0]
    first = np.fmax(first, np.fmax.accumulate(fixed_first))
    first = np.fmin(first, np.fmin.accumulate(fixed_first[::-1])[::-1])
    from_above = np.minimum.accumulate(first[..., ::-1], axis=-1)[..., ::-1]
    moved[..., 0] = (np.maximum.accumulate(first, axis=-1) + from_above) / 2
    offsets = (moved - means)[..., None]
    covariances = covariances + offsets * offsets.mT
    # A fixed variance keeps the correlations, so that the matrix stays positive definite.
    ratios = np.sqrt(get_diagonal(fixed_covariances) / get_diagonal(covariances))[..., None]
    ratios = np.where(np.isnan(ratios), 1, ratios)
    covariances = covariances * ratios * ratios.mT
    # If a fixed covariance makes the matrix indefinite, raise the variances by enough to undo that.
    changes = np.nan_to_num(fixed_covariances - covariances)
    is_indefinite = np.isnan(compute_whitener(covariances + changes)[..., -1:, -1:])
    sd = np.sqrt(get_diagonal(covariances))[..., None]
    increases = (np.abs(changes) * sd / sd.mT).sum(axis=-1, keepdims=True) * np.eye(d)
    theta = join_point(weights, moved, covariances + is_indefinite * increases)
    return np.where(np.isnan(fixed), theta, fixed)


def compute_handicaps(theta: FloatArray, fixed: FloatArray, d: int, count: float) -> FloatArray:
    """Return the (r, k) margins by which (r, p) points must exceed a regular maximum.

    The margin is infinite for a degenerate component. `count` is the number of observations.
    """
    weights, _, covariances = split_point(theta, d)
    is_estimated = np.isnan(split_point(fixed, d)[2]).any(axis=(1, 2))
    row_counts = np.where(is_estimated, weights * count * (1 + COUNT_TOLERANCE), np.inf)
    is_degenerate = ~(row_counts >= d + 1) | np.isnan(compute_whitener(covariances)[..., -1, -1])
    handicaps = np.where(is_degenerate, np.inf, 0)
    is_small = (row_counts < SMALL_ROW_FACTOR * (d + 1)) & ~is_degenerate.any(1, keepdims=True)
    if is_small.any():
        pooled = np.einsum("rk,rkab->rab", weights, covariances)[is_small.nonzero()[0]]
        whitener = np.nan_to_num(compute_whitener(pooled))
        ratios = np.linalg.eigvalsh(whitener @ covariances[is_small] @ whitener.mT)
        spare_counts = row_counts[is_small] - (d - 1)
        margins = np.select([spare_counts < limit for limit in DEGENERATE_ROW_COUNTS], HANDICAPS)
        is_narrow = np.log(ratios).mean(axis=1) < np.log(SUSPECT_VARIANCE_RATIO)
        wide_margins = min(HANDICAPS) * (row_counts[is_small] < TINY_ROW_FACTOR * (d + 1))
        margins = np.where(is_narrow, margins, wide_margins)
        margins *= spare_counts < MAX_DEGENERATE_FRACTION * count
        handicaps[is_small] = np.where(ratios[:, 0] < DEGENERATE_VARIANCE_RATIO, np.inf, margins)
    return handicaps
