"""Check that a point is a smooth, strict maximum, by measuring its curvature twice.

At such a maximum the measurements agree. On a ridge, at a kink, or on a slope that levels off
towards infinity, the curvature depends on the step size or changes with the next Newton step,
however well the iteration seemed to converge.
"""

from typing import NamedTuple

import numpy as np

from mlebook.optimize.finite_differences import Derivatives, estimate_rounding_error
from mlebook.optimize.linalg import (
    compute_axes,
    compute_inflation,
    compute_variances,
    get_diagonal,
    multiply_vectors,
    solve_positive_definite,
)
from mlebook.optimize.newton import Run
from mlebook.optimize.noise import measure_excess_noise, measure_noise
from mlebook.optimize.objective import Objective
from mlebook.optimize.solution import Solution
from mlebook.typing import BoolArray, FloatArray

MAX_INFLATION = 1e13  # beyond this, the inverse of the information has under three correct digits
MAX_TRUSTED_INFLATION = 1e5  # beyond this, the curvature may be that beside a curved ridge
MAX_DISAGREEMENT = 0.01  # between two measurements; it moves a standard error by 0.5%
MAX_DECREMENT = 1e-6  # the estimate is then within 0.001 standard errors of the maximum
# Measurements this close need no repeating, and with these a further Newton step is still safe.
FINAL_DISAGREEMENT, FINAL_DECREMENT = 1e-3, 1e-9
USABLE_DISAGREEMENT, USABLE_DECREMENT = 0.3, 1e-3
MAX_RELATIVE_NOISE = 2e-3  # of a second difference; it moves a standard error by 0.1%
MAX_RELATIVE_STEP = 1e-4  # after a longer final step, the information is measured again
MIN_BOUND_DISTANCE_IN_SE = 1e-4  # a maximum nearer to a bound than this is at the bound
# Large rounding error can look like a very sharp maximum, so there the noise is measured.
MIN_RELATIVE_SE, MAX_NOISE = 1e-8, 1.0
MIN_DROP_AT_SE = 0.02  # one standard error from a smooth maximum, the value is about 0.5 lower
STEP_SCALES = (1, 1, 1 / 4, 1 / 4, 1 / 16)  # a sharply curved valley needs shorter steps


class Comparison(NamedTuple):
    """The outcome of comparing two measurements, for m problems."""

    theta: FloatArray  # (m, p) after a further Newton step, if that is reliable
    axes: FloatArray  # (m, p, p)
    passed: BoolArray  # (m,)
    is_final: BoolArray  # (m,) it passed by a wide margin, so that further steps gain nothing
    inflation: FloatArray  # (m,)


def verify(
    objective: Objective, run: Run, *, is_unimodal: bool = False
) -> tuple[Solution, BoolArray]:
    """Return the refined maxima with their covariances, and an (m,) mask of those that passed."""
    last, theta = run.derivatives, run.theta
    # A converged run has already taken the step that brings its score to zero.
    fine = last._replace(score=np.where(run.converged[:, None], 0, last.score))
    best = fine
    if not objective.is_exact:
        best = _extrapolate(fine, objective.compute_derivatives(theta, fine, 2))
    first = _compare(objective, theta, best, fine)
    is_final = first.is_final
    if objective.has_chain_rule:  # its steps are too short to show a ridge or a divergence
        last_step = solve_positive_definite(last.information, last.score)
        is_final &= (np.abs(last_step) <= MAX_RELATIVE_STEP * np.abs(theta)).all(axis=1)
        is_final &= is_unimodal | (first.inflation < MAX_TRUSTED_INFLATION)
    passed = is_final.copy() if objective.has_chain_rule else first.passed
    solution = Solution.create(np.where(passed[:, None], first.theta, theta), run.value, first.axes)
    indices = np.flatnonzero(~is_final & objective.is_interior(theta) & np.isfinite(run.value))
    theta, fine = first.theta[indices], fine.take(indices)
    for step_scale in STEP_SCALES[: 2 if objective.is_exact else None]:
        if not len(indices):
            break
        subset = objective.take(indices)
        fine = subset.compute_derivatives(theta, fine)
        best = fine if subset.is_exact else _measure(subset, theta, fine, step_scale)
        axes = np.nan_to_num(compute_axes(best.information))
        moved = theta + multiply_vectors(axes.mT, multiply_vectors(axes, best.score))
        other = _measure(subset, moved.clip(subset.lower, subset.upper), fine, 2 * step_scale)
        theta, axes, is_good, is_done, _ = _compare(subset, theta, best, other)
        solution.put(indices[is_good], Solution.create(theta, other.value, axes).take(is_good))
        passed[indices[is_good]] = True
        indices, theta, fine = indices[~is_done], theta[~is_done], fine.take(~is_done)
    if not objective.is_exact and len(doubtful := np.flatnonzero(passed & ~is_final)):
        passed[doubtful] = ~_is_level_within_se(objective.take(doubtful), solution.take(doubtful))
    is_sharp = (solution.se < MIN_RELATIVE_SE * np.abs(solution.theta)).any(axis=1)
    if not objective.is_exact and len(sharp := np.flatnonzero(passed & is_sharp)):
        passed[sharp] = measure_noise(objective.take(sharp), solution.theta[sharp]) < MAX_NOISE
    if objective.may_cancel:  # its formulas for the curvature then give mostly rounding error
        passed &= measure_excess_noise(objective, run.theta, last) == 0
    solution.has_se[~passed], solution.path = False, run.path
    return solution, passed


def _is_level_within_se(objective: Objective, solution: Solution) -> BoolArray:
    """Return an (m,) mask of the points from which a standard error's move changes almost nothing.

    Across a kink, differences give a huge curvature, and two of them can agree by chance.
    """
    points = solution.theta[:, None] + np.hstack([solution.axes, -solution.axes])
    inside = objective.clip(points)
    change = np.abs(objective.evaluate(inside) - solution.value[:, None])
    is_level = (change < MIN_DROP_AT_SE) & (inside == points).all(axis=2)
    return np.asarray(np.logical_and(*np.split(is_level, 2, axis=1)).any(axis=1))


def _measure(
    objective: Objective, theta: FloatArray, previous: Derivatives, step_scale: float
) -> Derivatives:
    """Return the most accurate derivatives that steps of about this scale can give."""
    fine = objective.compute_derivatives(theta, previous, step_scale)
    if objective.is_exact:
        return fine
    return _extrapolate(fine, objective.compute_derivatives(theta, previous, 2 * step_scale))


def _extrapolate(fine: Derivatives, coarse: Derivatives) -> Derivatives:
    """Cancel the error of central differences, which quadruples with the step (Richardson)."""
    score, information = 4 * fine.score - coarse.score, 4 * fine.information - coarse.information
    return fine._replace(score=score / 3, information=information / 3)


def _compare(
    objective: Objective, theta: FloatArray, best: Derivatives, other: Derivatives
) -> Comparison:
    """Judge the `best` measurement at (m, p) points against another."""
    axes = compute_axes(best.information)
    standardized_score = multiply_vectors(axes, best.score)
    squared_decrement = np.vecdot(standardized_score, standardized_score)
    refined = theta + multiply_vectors(axes.mT, standardized_score)
    change = axes @ (other.information - best.information) @ axes.mT
    disagreement = np.sqrt((change * change).sum(axis=(1, 2)))
    noise = estimate_rounding_error(objective, theta, best)
    inflation = compute_inflation(best.information, axes)
    margin = MIN_BOUND_DISTANCE_IN_SE * get_diagonal(best.information) ** -0.5
    is_inside = (refined - objective.lower > margin) & (objective.upper - refined > margin)
    is_sound = is_inside.all(axis=1) & (inflation < MAX_INFLATION)
    if best.steps is not None:  # the second differences must be well above rounding error
        variances = compute_variances(compute_axes(best.steps @ best.information @ best.steps.mT))
        is_sound &= variances.max(axis=1, initial=0) * noise < MAX_RELATIVE_NOISE + np.sqrt(noise)
    excess = disagreement - 10 * np.sqrt(np.fmin(noise, 1e-3))
    passed = is_sound & (excess < MAX_DISAGREEMENT)
    passed &= squared_decrement < MAX_DECREMENT + 100 * noise
    is_final = passed & (excess < FINAL_DISAGREEMENT)
    is_final &= squared_decrement < FINAL_DECREMENT + noise
    can_step = is_sound & (disagreement < USABLE_DISAGREEMENT)
    can_step &= squared_decrement < USABLE_DECREMENT + 100 * noise
    theta = np.where(can_step[:, None], refined, theta)
    return Comparison(theta, axes, passed, is_final, inflation)
