"""Newton's method, which finishes a run of EM and distinguishes a maximum from a saddle point.

Derivatives are along local directions, which are well conditioned in any units. Where a component's
covariance is L Lᵀ, the direction (w, a, B) adds w to its weight, L a to its mean and L B Lᵀ to its
covariance. A direction is laid out like a point.
"""

import numpy as np
from scipy.linalg import block_diag, null_space

from mlebook.estimation.gaussian_mixture import components
from mlebook.estimation.gaussian_mixture.components import compute_whitener, join_point, split_point
from mlebook.optimize.linalg import get_diagonal, multiply_vectors
from mlebook.typing import FloatArray, split_range

MAX_STEP_COUNT = 60  # convergence is quadratic near a regular maximum
MAX_DECREMENT = 1e-10  # squared Newton decrement: a step of 1e-5 standard errors
MIN_CURVATURE = 1e-9  # relative to the complete-data information; less indicates a ridge
MIN_SINGULAR_VALUE = 1e-12  # of the normalised constraints; less means that one is redundant
ROUNDING_ERROR = 1e-13  # relative, in a sum of log-densities
STEP_FRACTIONS = 0.5 ** np.arange(20)  # a shorter step makes no useful progress
BLOCK_ROW_COUNT = 512  # enough for fast matrix products, and their factors stay in the cache


def _convert_directions(directions: FloatArray, theta: FloatArray, d: int) -> FloatArray:
    """Return the changes of a (p,) point that (f, p) local directions make."""
    (w, a, B), L = split_point(directions, d), np.linalg.cholesky(split_point(theta, d)[2])
    return join_point(w, multiply_vectors(L, a), L @ B @ L.mT)


def _find_free_directions(theta: FloatArray, d: int, constraints: FloatArray) -> FloatArray:
    """Return (f, p) local directions that keep the (c,) values `constraints @ theta` constant.

    Each is about one standard error long, for a single row whose component is known.
    """
    (w, a, B), root = split_point(np.eye(len(theta)), d), np.sqrt(split_point(theta, d)[0])
    basis = join_point(w * root, a / root[:, None], np.maximum(B, B.mT) / root[:, None, None])
    basis = basis[~np.tril(B, -1).any(axis=(1, 2, 3))]  # one direction for each symmetric pair
    slopes = constraints @ _convert_directions(basis, theta, d).T
    slopes /= np.linalg.norm(slopes, axis=1, keepdims=True)
    return null_space(slopes, MIN_SINGULAR_VALUE).T @ basis


def compute_derivatives(
    theta: FloatArray, y: FloatArray, frequencies: FloatArray, directions: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Return the (f,) score and (f, f) observed information along (f, p) local directions.

    By Louis's identity, that is the complete-data information minus the missing information,
    which is the posterior variance of the complete-data score. For a standardised residual z, that
    score is w / weight + aᵀz + (zᵀBz − tr B) / 2, which is linear in the features of z.
    """
    (d, n), (weights, means, covariances) = y.shape, split_point(theta, len(y))
    whitener, within, between = compute_whitener(covariances), np.zeros(()), np.zeros(())
    for rows in split_range(n, BLOCK_ROW_COUNT):
        roots = np.sqrt(components.run_e_step(theta, y[:, rows])[1])[:, None]
        features = components.compute_features(whitener @ (y[:, rows] - means[..., None]))
        features *= roots * np.sqrt(frequencies[rows])
        stacked = np.concatenate(features * roots)
        within, between = within + features @ features.mT, between + stacked @ stacked.T
    w, a, B = split_point(directions, d)
    constants = (w / weights - get_diagonal(B).sum(axis=-1) / 2)[..., None]
    slopes = np.concatenate([constants, a, components.pack_quadratic(B)], axis=-1)
    slopes = slopes.reshape(len(directions), len(between))
    missing = slopes @ (block_diag(*within) - between) @ slopes.T
    totals, sums, squares = components.unpack_moments(within[:, 0], d)
    by_means = totals[:, None] * a + multiply_vectors(B, sums)
    by_covariances = a[..., None] * sums[:, None] + B @ squares - totals[:, None, None] * B / 2
    complete = directions @ join_point(totals * w / weights**2, by_means, by_covariances).T
    return slopes @ within[:, 0].ravel(), complete - missing


def run_newton(
    theta: FloatArray, y: FloatArray, frequencies: FloatArray, constraints: FloatArray
) -> tuple[list[FloatArray], float, FloatArray | None]:
    """Maximise from a (p,) point, keeping the (c,) values `constraints @ theta` constant.

    Return the iterates, the last log-likelihood, and the (p, p) axes of the covariance, which are
    None unless the run converged to a maximum.
    """
    d, path, count = len(y), [theta], frequencies.sum()
    value = float(components.run_e_step(theta, y)[0] @ frequencies)
    for _ in range(MAX_STEP_COUNT if np.isfinite(value) else 0):
        weights, means, covariances = split_point(theta, d)
        if not weights.all():
            break
        directions = _find_free_directions(theta, d, constraints) / np.sqrt(count)
        score, information = compute_derivatives(theta, y, frequencies, directions)
        if not np.isfinite(information).all():
            break
        curvatures, rotation = np.linalg.eigh(information)
        rotation /= np.sqrt(np.abs(curvatures) + MIN_CURVATURE**2)
        axes = _convert_directions(rotation.T @ directions, theta, d)
        standard_step, step = score @ rotation, score @ rotation @ axes
        # Rounding a mean that is far from 0, in units of its standard error, limits the accuracy.
        rounding = np.abs(compute_whitener(covariances)) @ np.spacing(np.abs(means))[..., None]
        if standard_step @ standard_step < MAX_DECREMENT + count * (rounding**2).sum():
            axes = np.pad(axes, [(0, len(theta) - len(axes)), (0, 0)])
            return [*path, theta + step], value, axes if all(curvatures > MIN_CURVATURE) else None
        for trial in theta + STEP_FRACTIONS[:, None] * step:
            trial_value = float(components.run_e_step(trial, y)[0] @ frequencies)
            if trial_value >= value - ROUNDING_ERROR * abs(value):
                break
        else:
            break
        theta, value = trial, trial_value
        path.append(theta)
    return path, value, None
