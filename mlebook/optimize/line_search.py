"""When the Newton step fails, evaluate many other steps in one call and keep the best."""

import numpy as np

from mlebook.optimize.finite_differences import Derivatives, move_inside
from mlebook.optimize.linalg import decompose, decouple, get_diagonal, invert_matrices
from mlebook.optimize.noise import (
    NOISE_MARGIN,
    find_distant_logarithms,
    measure_noise,
    measure_path_noise,
)
from mlebook.optimize.objective import Objective
from mlebook.typing import BoolArray, FloatArray

STEP_MULTIPLES = np.array([0.3, 0.6, 1, 1.6, 3, 10])[:, None]
WIDE_STEP_MULTIPLES = np.array([1e-4, 1e-3, 0.01, 0.03, 0.1, 0.3, 3, 30])[:, None]
# Levenberg–Marquardt damping, added to an information matrix with unit diagonal.
DAMPINGS = np.concatenate([10.0 ** np.arange(-13, 3), [1e4, 1e7, 1e11]])[:, None]
DEFAULT_DAMPING_INDEX = 10  # 0.001: enough to bound a step along a direction with no curvature
MAX_POOR_MULTIPLE = 0.45  # between the two shortest of STEP_MULTIPLES
MIN_NOISY_DISTANCE = 0.7  # relative to a noisy point's; points this far out are noisy too
SADDLE_STEPS = np.array([-10, -1, -0.1, 0.1, 1, 10])[:, None]  # along the lowest curvature
MAX_LOG_STEP = 12.0  # keeps a step on the log scale clear of overflow
# A rate grows at most tenfold in a step, because a differential equation can become very stiff.
MAX_GROWTH_FACTOR = 10
MIN_USEFUL_INCREASE = 10  # of the log-likelihood; a run along a narrow ridge gains less in a step
MAX_NARROW_WIDTH = 100  # of a range, relative to a value in it; wider bounds are only a precaution
MIN_SUSPECT_NOISE = 1e-9  # any sum over rows has this much rounding error


def search_line(
    objective: Objective,
    theta: FloatArray,
    derivatives: Derivatives,
    step: FloatArray,
    is_active: BoolArray,
) -> tuple[FloatArray, FloatArray]:
    """Return the best (m, p) points found around `theta` and their values, never lower ones.

    `step` is the Newton step, or 0 if there is none. `is_active` marks the active bounds.
    """
    score = np.where(is_active, 0, derivatives.score)
    information = decouple(derivatives.information, is_active)
    if (is_missing := ~step.any(axis=1)).any():
        step, damped = step.copy(), compute_damped_steps(information[is_missing], score[is_missing])
        step[is_missing] = damped[:, DEFAULT_DAMPING_INDEX]
    best, value = _keep_best(objective, theta, derivatives, STEP_MULTIPLES * step[:, None])
    # If only the shortest multiple helped, or none did, the direction itself is poor.
    is_poor = (np.abs(best - theta) - MAX_POOR_MULTIPLE * np.abs(step)).sum(axis=1) <= 0
    if objective.is_exact:  # another Newton step costs less than trying other directions
        is_poor &= ~(value > derivatives.value + MIN_USEFUL_INCREASE)
    if len(poor := np.flatnonzero(is_poor)):
        objective, theta, derivatives = objective.take(poor), theta[poor], derivatives.take(poor)
        steps = compute_damped_steps(information[poor], score[poor])
        if derivatives.steps is not None:
            scores = compute_row_scores(objective, theta, derivatives.steps)
            if scores is not None:  # their outer product is never indefinite (BHHH)
                outer = decouple(scores @ scores.mT, is_active[poor])
                steps = np.hstack([steps, compute_damped_steps(outer, score[poor])])
        steps = np.where(is_active[poor, None], 0, steps)
        other, other_value = _keep_best(objective, theta, derivatives, steps)
        is_better = other_value > value[poor]
        best[poor[is_better]], value[poor[is_better]] = other[is_better], other_value[is_better]
    return best, value


def compute_damped_steps(information: FloatArray, score: FloatArray) -> FloatArray:
    """Return (m, k, p) steps, from Newton's with all curvatures positive to a short ascent."""
    scale = np.nan_to_num(np.abs(get_diagonal(information)) ** -0.5, posinf=0)
    curvatures, eigenvectors = decompose(information * scale[:, :, None] * scale[:, None, :])
    directions = eigenvectors.mT * scale[:, None, :]
    slopes = np.nan_to_num(score, posinf=0, neginf=0)[:, None] @ directions.mT
    damped = (slopes / (np.abs(curvatures)[:, None] + DAMPINGS)) @ directions
    multiples, escapes = WIDE_STEP_MULTIPLES * damped[:, :1], SADDLE_STEPS * directions[:, :1]
    return np.concatenate([damped, multiples, escapes], axis=1)


def compute_row_scores(
    objective: Objective, theta: FloatArray, steps: FloatArray
) -> FloatArray | None:
    """Return the (m, p, n) score of each row, if the objective is a sum over rows."""
    offsets = np.concatenate([steps, -steps], axis=1)
    rows = objective.evaluate_rows(move_inside(objective, theta, offsets)[:, None] + offsets)
    if rows is None:
        return None
    forward, backward = np.split(rows, 2, axis=1)
    return invert_matrices(steps) @ (forward - backward) / 2


def step_on_log_scale(
    theta: FloatArray, step: FloatArray, lower: FloatArray, upper: FloatArray
) -> FloatArray:
    """Take a step on the log scale of the distance to the nearer bound, or to 0 if there is none.

    Such a step never reaches that bound, and can cross many orders of magnitude.
    """
    anchor = np.where(theta - lower <= upper - theta, lower, upper)
    distance = theta - np.where(np.isfinite(anchor), anchor, 0)
    moved = theta + distance * np.expm1((step / distance).clip(-MAX_LOG_STEP, MAX_LOG_STEP))
    return np.where(distance == 0, theta + step, moved)


def limit_growth(objective: Objective, theta: FloatArray, points: FloatArray) -> FloatArray:
    """Move (m, k, p) points into the bounds, and limit how far a one-sided parameter grows."""
    if objective.is_exact:
        return objective.clip(points)
    distance = theta - objective.lower
    is_limited = (distance > 0) & (distance < np.inf) & (objective.upper == np.inf)
    ceiling = np.where(is_limited, objective.lower + MAX_GROWTH_FACTOR * distance, np.inf)
    return objective.clip(np.minimum(points, ceiling[:, None]))


def _keep_best(
    objective: Objective, theta: FloatArray, derivatives: Derivatives, steps: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Take each of the (m, k, p) steps on the linear and on the log scale, and keep the best."""
    origin, lower, upper = theta[:, None], objective.lower[:, None], objective.upper[:, None]
    points = np.hstack([origin + steps, step_on_log_scale(origin, steps, lower, upper)])
    points = limit_growth(objective, theta, points)
    values = objective.evaluate_finite(points)
    if not objective.is_exact:
        _discard_noise(objective, theta, derivatives, points, values)
    best = np.arange(len(points)), values.argmax(axis=1)
    is_better = (values[best] > derivatives.value)[:, None]
    return np.where(is_better, points[best], theta), np.fmax(values[best], derivatives.value)


def _discard_noise(
    objective: Objective,
    theta: FloatArray,
    derivatives: Derivatives,
    points: FloatArray,
    values: FloatArray,
) -> None:
    """Set (m, k) `values` to -inf until no best point owes its increase to rounding error."""
    distances = np.nan_to_num(np.abs(np.log(np.abs(points / theta[:, None]))), posinf=0)
    # Within a narrow range, every value that is not close to 0 is an ordinary one.
    width = (objective.upper - objective.lower)[:, None]
    is_ordinary = width < MAX_NARROW_WIDTH * np.minimum(np.abs(points), np.abs(theta[:, None]))
    distances = (distances * ~is_ordinary).max(axis=2)
    problems = np.arange(len(points))
    while True:
        best = values[problems].argmax(axis=1)
        increase = values[problems, best] - derivatives.value[problems]
        is_suspect = (distances[problems, best] > np.log(2)) | find_distant_logarithms(
            objective.take(problems), theta[problems], points[problems, best]
        ).any(axis=1)
        is_suspect &= increase > 0
        problems, best, increase = problems[is_suspect], best[is_suspect], increase[is_suspect]
        if not len(problems):
            return
        subset, ends = objective.take(problems), points[problems, best]
        noise = measure_noise(subset, ends) + measure_path_noise(subset, theta[problems], ends)
        is_noise = (noise > MIN_SUSPECT_NOISE) & (increase < NOISE_MARGIN * noise)
        problems, best = problems[is_noise], best[is_noise]
        is_as_far = distances[problems] > MIN_NOISY_DISTANCE * distances[problems, best][:, None]
        values[problems] = np.where(is_as_far, -np.inf, values[problems])
