"""Tests of where a run ended: a regular maximum, an unbounded likelihood, or a degenerate one."""

import numpy as np

from mlebook.optimize.finite_differences import choose_steps, get_magnitude, move_inside
from mlebook.optimize.linalg import (
    compute_axes,
    compute_variances,
    decouple,
    get_diagonal,
    multiply_vectors,
)
from mlebook.optimize.line_search import compute_row_scores, step_on_log_scale
from mlebook.optimize.newton import Run, compute_newton_step
from mlebook.optimize.objective import Objective
from mlebook.typing import BoolArray, FloatArray

MAX_RELATIVE_VARIANCE = 1e6  # a standard error of 1,000 times the estimate indicates a plateau
MAX_REGULAR_INFLATION = 1e11  # more than this indicates a ridge
MAX_STALLED_DISTANCE = 1e-3  # from the maximum, in standard errors
MAX_COLLAPSED_GAP = 1e-9  # between a parameter and its bound, relative to the parameters' size
MAX_COLLAPSED_FRACTION = 1e-3  # of the start's gap, since another parameter may have diverged
MAX_EXACT_FIT_SE = 1e-12  # relative to a parameter; the residuals are then only rounding error
MAX_UNDERFLOWED = 1e-100  # a search stalls near 1e-154, where the curvature overflows
BLOCKED_STEP_FRACTION = 0.01  # of the Newton step
BARRIER_FRACTIONS = np.array([1e-4, 1e-3, 1e-2])[:, None]  # of the distance to the start
RETREAT_FACTORS = np.array([1e2, 1e3, 1e4])  # of that gap
# A value that grows like −log(gap) loses at least this in a retreat, and about as much in the next.
MIN_RETREAT_LOSS, MAX_LOSS_RATIO = 0.05, 3
MIN_RELATIVE_GAP = 1e-13  # a smaller gap is the rounding error of the other parameters
# A maximum with a scale that so few rows determine must exceed a regular one by the handicap.
# Chance clusters of up to 12 rows gain less than 10; pairs and triples can gain any amount.
DEGENERATE_ROW_COUNTS, HANDICAPS = (4, 12), (1000.0, 10.0)
MAX_DEGENERATE_FRACTION = 0.25  # of all rows
MIN_REDUNDANT_INFLATION = 1e10  # of the rows' scores, which are accurate to about 1e-6


def is_regular_maximum(objective: Objective, run: Run, start: FloatArray) -> BoolArray:
    """Return an (m,) mask of the runs that converged to a well-conditioned maximum."""
    is_at_bound = (run.theta == objective.lower) | (run.theta == objective.upper)
    information = decouple(run.derivatives.information, is_at_bound)
    axes = compute_axes(information)
    variances = compute_variances(axes)
    # The error of finite differences can stall a run just short of Newton's tolerance.
    distance = np.linalg.norm(multiply_vectors(axes, run.derivatives.score), axis=1)
    is_stationary = run.converged | (distance < MAX_STALLED_DISTANCE) & ~is_at_bound.any(axis=1)
    size = np.maximum(np.abs(run.theta), get_magnitude(start))
    is_sharp = is_at_bound | (variances < MAX_RELATIVE_VARIANCE * size**2)
    is_distinct = variances * get_diagonal(information) < MAX_REGULAR_INFLATION
    return is_stationary & (is_sharp & is_distinct).all(axis=1)


def is_blocked(objective: Objective, run: Run) -> BoolArray:
    """Return an (m,) mask of the runs that ended beside points at which the value is not finite."""
    target = compute_newton_step(objective, run.theta, run.derivatives).target
    ahead = run.theta + BLOCKED_STEP_FRACTION * np.nan_to_num(target - run.theta)
    return np.isfinite(run.value) & ~np.isfinite(objective.evaluate_at(ahead))


def _is_logarithmic(first: FloatArray, second: FloatArray, third: FloatArray) -> BoolArray:
    """Return where the values after three tenfold retreats from a point fall by similar amounts.

    From a finite supremum, each retreat loses about ten times as much as the one before.
    """
    loss, next_loss = first - second, second - third
    return (loss > MIN_RETREAT_LOSS) & (np.abs(np.log(next_loss / loss)) < np.log(MAX_LOSS_RATIO))


def find_singular(objective: Objective, run: Run, start: FloatArray) -> BoolArray:
    """Return an (m,) mask of the runs that end beside a barrier at which the value is unbounded.

    That happens where a density is infinite at the end of its support. A declared bound is no such
    barrier: a scale that is merely small would pass for one.
    """
    moves = BARRIER_FRACTIONS * (start - run.theta)[:, None]
    points = run.theta[:, None] + np.hstack([moves, -moves])
    inside = objective.clip(points)
    values = objective.evaluate(inside)
    is_barrier = ~np.isfinite(values) & (inside == points).all(axis=2)
    first, second, third = values.reshape(len(start), 2, -1).T  # each has a row for either side
    is_opposite_barrier = is_barrier.reshape(len(start), 2, -1).T[1, ::-1]
    return np.asarray((_is_logarithmic(first, second, third) & is_opposite_barrier).any(axis=0))


def find_huge(objective: Objective, theta: FloatArray, start: FloatArray) -> BoolArray:
    """Return an (m, p) mask of the positive parameters that have grown as a scale collapses."""
    is_one_sided = np.isfinite(objective.lower) & np.isinf(objective.upper)
    return is_one_sided & (MAX_COLLAPSED_GAP * theta > get_magnitude(start))


def find_collapsed(objective: Objective, run: Run, start: FloatArray) -> BoolArray:
    """Return an (m, p) mask of the parameters at a bound where the value grows like −log(gap).

    For a huge parameter, such as a precision, the gap is its reciprocal.
    """
    is_lower = run.theta - objective.lower <= objective.upper - run.theta
    bound = np.where(is_lower, objective.lower, objective.upper)
    gap = run.theta - bound
    size = np.maximum(np.abs(run.theta).max(axis=1, keepdims=True), np.abs(start - bound))
    is_near = (gap != 0) & (np.abs(gap) < MAX_COLLAPSED_GAP * size) & np.isfinite(bound)
    is_huge = find_huge(objective, run.theta, start)
    is_collapsed = np.zeros(gap.shape, dtype=bool)
    if (is_near := is_near | is_huge).any():
        # If the likelihood is unbounded, each tenfold retreat loses the same amount. So it does
        # from a small scale's true maximum, but that maximum is at least as high as half the gap.
        i, j = np.nonzero(is_near)
        factors = np.append(RETREAT_FACTORS, [0.5, 1])
        points = np.repeat(run.theta[i, None], len(factors), axis=1)
        powers = np.where(is_huge[i, j, None], -1, 1)
        gaps = gap[i, j, None] * factors**powers
        # The retreats begin outside the residuals' rounding error, which would hide the loss.
        resolution = MIN_RELATIVE_GAP * np.abs(run.theta[i]).max(axis=1)
        is_at_precision = np.abs(gap[i, j]) < resolution
        gaps[is_at_precision, :-2] *= (resolution / np.abs(gap[i, j]))[is_at_precision, None]
        points[np.arange(len(i)), :, j] = bound[i, j, None] + gaps
        first, second, third, half, here = objective.take(i).evaluate(points).T
        is_logarithmic = _is_logarithmic(first, second, third)
        conditional_se = np.abs(get_diagonal(run.derivatives.information[i])) ** -0.5
        is_exact_fit = (conditional_se < MAX_EXACT_FIT_SE * np.abs(run.theta[i])).any(axis=1)
        has_shrunk = np.abs(gap[i, j]) < MAX_COLLAPSED_FRACTION * np.abs(start - bound)[i, j]
        is_unfinished = (half > here) | has_shrunk & (~run.converged[i] | is_at_precision)
        is_unfinished |= is_huge[i, j] & is_exact_fit
        is_collapsed[i, j] = is_logarithmic & is_unfinished
    return is_collapsed


def find_underflowed(objective: Objective, run: Run) -> BoolArray:
    """Return an (m, p) mask of the positive parameters that underflow on a nearly level ridge."""
    is_tiny = (objective.lower == 0) & (run.theta > 0) & (run.theta < MAX_UNDERFLOWED)
    if is_tiny.any():
        loss = run.value - objective.evaluate_at(run.theta * (1 + is_tiny))
        is_tiny &= (np.abs(loss) < np.log(2) / 2)[:, None]  # a collapse loses log 2 for each row
    return np.asarray(is_tiny)


def has_infinite_precision(objective: Objective, run: Run, start: FloatArray) -> BoolArray:
    """Return an (m,) mask of the runs in which only rounding error stopped a precision growing."""
    if (is_huge := find_huge(objective, run.theta, start)).any():
        is_huge &= find_collapsed(objective, run, start)
    return np.asarray(is_huge.any(axis=1))


def compute_handicaps(objective: Objective, run: Run) -> FloatArray:
    """Return the (m,) margin by which each run must exceed a regular maximum.

    It is positive for a degenerate component: a scale parameter, one whose lower bound gives no
    finite value, that only a few rows determine.
    """
    m, p = run.theta.shape
    handicaps = np.zeros(m)
    if not objective.may_be_unbounded:
        return handicaps
    se = np.abs(get_diagonal(run.derivatives.information)) ** -0.5
    lengths = np.fmin(0.1 * se, 0.1 * get_magnitude(run.theta))[:, :, None] * np.eye(p)
    offsets = np.hstack([np.zeros((m, 1, p)), lengths, -lengths])
    rows = objective.evaluate_rows(move_inside(objective, run.theta, offsets)[:, None] + offsets)
    if rows is None:
        return handicaps
    # A row takes part through its slope or its curvature. Kish's formula counts such rows.
    forward, backward = rows[:, 1 : p + 1] - rows[:, :1], rows[:, p + 1 :] - rows[:, :1]
    parts = np.sqrt(np.abs(forward + backward) + (forward - backward) ** 2 / 4)
    counts = parts.sum(axis=2) ** 2 / (parts * parts).sum(axis=2)
    is_few = counts < min(DEGENERATE_ROW_COUNTS[1], MAX_DEGENERATE_FRACTION * rows.shape[2])
    if is_few.any():
        points = np.where(np.eye(p, dtype=bool), objective.lower[:, None], run.theta[:, None])
        is_scale = ~np.isfinite(objective.evaluate(points))
        fewest = np.where(is_few & is_scale, counts, np.inf).min(axis=1)
        handicaps = np.select([fewest < count for count in DEGENERATE_ROW_COUNTS], HANDICAPS)
    return handicaps


def find_redundant(objective: Objective, theta: FloatArray, start: FloatArray) -> BoolArray:
    """Return an (m, p) mask of the parameters whose effect on the rows the others can cancel.

    That is a property of the model's form, as in a * b, so it shows at ordinary points away from
    the maximum. A flat region that is due to these particular data does not show there.
    """
    m, p = theta.shape
    is_redundant, is_tested = np.ones((m, p), dtype=bool), np.zeros(m, dtype=bool)
    for fraction in (0.0, 0.37, 0.9):
        point = fraction * theta + (1 - fraction) * start
        # An irregular offset avoids special points, such as two parameters being equal.
        offset = 0.02 * np.sin(np.arange(p) + 1 + fraction) * get_magnitude(point)
        point = step_on_log_scale(point, offset, objective.lower, objective.upper)
        point = point.clip(objective.lower, objective.upper)
        scores = compute_row_scores(objective, point, 0.1 * choose_steps(objective, point))
        if scores is None:
            break
        is_usable = np.isfinite(scores).all(axis=(1, 2))
        scores = scores / np.linalg.norm(scores, axis=2, keepdims=True)
        scores = np.nan_to_num(scores, posinf=0, neginf=0)
        inflation = np.abs(get_diagonal(np.linalg.inv(scores @ scores.mT + 1e-14 * np.eye(p))))
        is_inflated = (inflation > MIN_REDUNDANT_INFLATION) & scores.any(axis=2)
        is_redundant[is_usable] &= is_inflated[is_usable]
        is_tested |= is_usable
    return is_redundant & is_tested[:, None]
