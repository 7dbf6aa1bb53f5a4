"""Newton's method within bounds, on many problems at once (chapter 4).

The step is θ ← θ + I⁻¹U, for score U and information I. The *squared Newton decrement* UᵀI⁻¹U is
twice the increase that the local quadratic predicts, and does not depend on the units of θ.
"""

from typing import NamedTuple

import numpy as np

from mlebook.optimize.finite_differences import Derivatives, estimate_rounding_error
from mlebook.optimize.linalg import (
    decouple,
    get_diagonal,
    multiply_vectors,
    solve_positive_definite,
)
from mlebook.optimize.line_search import limit_growth, search_line
from mlebook.optimize.objective import Objective
from mlebook.progress import report_step
from mlebook.typing import EPSILON, BoolArray, FloatArray, Selection

TOLERANCE = 1e-13  # of the decrement, relative to the value: a few hundred times its rounding error
MAX_ITERATION_COUNT = 300
MIN_TARGET_FRACTION = 1e-3  # of the gap to a target: smaller increases would take too many steps
NEGLIGIBLE_CHANGE = 1e-9  # of the log-likelihood; it corresponds to 5e-5 standard errors
NEGLIGIBLE_DECREMENT = 1e-24  # the step is rounding error, and would spoil a closed form's digits
# A quadratic increases by 0.5 times the decrement. Outside this range a line search does better.
MIN_INCREASE_RATIO, MAX_INCREASE_RATIO = 0.1, 0.6
MAX_TRUSTED_DECREMENT = 2.0  # a step of under 1.4 standard errors is nearly always accepted
MIN_BLOCKED_RATIO = 1e-5  # of the predicted increase, for a step that met an impossible point
MAX_KNOWN_DIFFERENCE = 0.25  # between two peaks' values, and squared distance in standard errors
# With no Newton step, a run is blocked if it gains this little and cannot go this much further.
MIN_BLOCKED_INCREASE, BLOCKED_STEP_MULTIPLE = 1e-3, 1000
PURE_ITERATION_COUNT = 8  # by then a regular problem has converged, so longer steps are tried
MAX_ROUNDING_ERROR = 1e-2  # in standard errors; a coarser rounding of theta excuses no more
MIN_LINE_INCREASE = 1e4 * EPSILON  # a line search that gains less has stalled


class Run(NamedTuple):
    """Where each of m iterations ended."""

    theta: FloatArray  # (m, p)
    derivatives: Derivatives  # at the last iterate before the final step
    converged: BoolArray  # (m,) the information is positive definite and the decrement is small
    path: FloatArray  # (steps, p) the iterates of the first problem

    @property
    def value(self) -> FloatArray:
        """The (m,) values of the objective."""
        return self.derivatives.value

    def take(self, selection: Selection) -> "Run":
        """Return some of the problems."""
        derivatives = self.derivatives.take(selection)
        return Run(self.theta[selection], derivatives, self.converged[selection], self.path)

    def put(self, selection: Selection, other: "Run") -> None:
        """Replace some of the problems."""
        self.theta[selection], self.converged[selection] = other.theta, other.converged
        self.derivatives.put(selection, other.derivatives)


class NewtonStep(NamedTuple):
    """A step for each of m problems. It is NaN where the information is not positive definite."""

    target: FloatArray  # (m, p) the maximum of the local quadratic within the bounds
    squared_decrement: FloatArray  # (m,)
    is_active: BoolArray  # (m, p) the parameters that a bound stops


def maximize(
    objective: Objective,
    start: FloatArray,
    *,
    previous: Derivatives | None = None,
    tolerance: float = TOLERANCE,
    max_iteration_count: int = MAX_ITERATION_COUNT,
    target_value: FloatArray | None = None,
    known: Run | None = None,
) -> Run:
    """Iterate from (m, p) starts. Convergence does not prove a maximum: see `verification`.

    `previous` holds derivatives at nearby points, from which step sizes are taken. If the only
    question is whether a run reaches an (m,) `target_value`, a run far below it stops early. A run
    that is about to reach the `known` maximum of its problem ends there at once.
    """
    theta = np.array(start, dtype=float)
    derivatives = objective.compute_derivatives(theta, previous)
    run = Run(theta.copy(), derivatives, np.zeros(len(theta), dtype=bool), theta)
    indices, path = np.arange(len(theta)), [theta[0]]
    is_stalled = ~np.isfinite(derivatives.value)
    for iteration in range(max_iteration_count + 1):
        step = compute_newton_step(objective, theta, derivatives)
        rounding = estimate_rounding_error(objective, theta, derivatives)
        # The second term is the decrement that the rounding of theta itself leaves.
        threshold = tolerance * (1 + np.abs(derivatives.value))
        threshold += np.fmin(rounding, MAX_ROUNDING_ERROR) ** 2
        if not objective.is_exact:  # its information is no more accurate than this step
            threshold = np.fmax(threshold, NEGLIGIBLE_CHANGE)
        if target_value is not None:
            gap = target_value[indices] - derivatives.value
            threshold = np.fmax(threshold, MIN_TARGET_FRACTION * gap)
        converged = (step.squared_decrement <= threshold) & np.isfinite(derivatives.value)
        is_finished = converged | is_stalled | (iteration == max_iteration_count)
        is_known = _is_near(known.take(indices), derivatives, step) if known else False
        if (is_finished := is_finished | is_known).any():
            end = _take_final_step(objective, theta, derivatives, step, converged)
            run.put(indices[is_finished], Run(end, derivatives, converged, end).take(is_finished))
            if known:
                run.put(indices[is_known], known.take(indices[is_known]))
            if not len(rest := np.flatnonzero(~is_finished)):
                break
            objective, derivatives = objective.take(rest), derivatives.take(rest)
            theta, indices = theta[rest], indices[rest]
            step = NewtonStep._make(field[rest] for field in step)
            threshold, rounding = threshold[rest], rounding[rest]
        theta, derivatives, is_stalled = _advance(
            objective, theta, derivatives, step, 10 * rounding, threshold, iteration
        )
        if indices[0] == 0:
            path.append(theta[0])
        report_step()
    return run._replace(path=np.array([*path[:-1], run.theta[0]]))


def _is_near(known: Run, derivatives: Derivatives, step: NewtonStep) -> BoolArray:
    """Return an (m,) mask of the runs whose local quadratic peaks at the `known` maximum."""
    change = step.target - known.theta
    information = known.derivatives.information + derivatives.information
    distance = np.vecdot(change, multiply_vectors(information / 2, change))
    difference = np.abs(derivatives.value + step.squared_decrement / 2 - known.value)
    is_near = np.maximum(distance, difference) < MAX_KNOWN_DIFFERENCE
    return known.converged & is_near & (derivatives.value < known.value)


def compute_newton_step(
    objective: Objective, theta: FloatArray, derivatives: Derivatives
) -> NewtonStep:
    """Return the step to the maximum of the local quadratic, within the bounds."""
    score, information = derivatives.score, derivatives.information
    lower, upper = objective.lower, objective.upper
    step = solve_positive_definite(information, score)
    if ((theta + step > lower) & (theta + step < upper)).all():
        return NewtonStep(theta + step, np.vecdot(score, step), np.zeros(theta.shape, dtype=bool))
    # A bound is active if moving all the way to it would not change the value.
    room = np.where(score > 0, upper - theta, theta - lower)
    sensitivity = np.abs(score) + np.sqrt(np.abs(get_diagonal(information)))
    if (is_active := room * sensitivity < NEGLIGIBLE_CHANGE).any():
        score = np.where(is_active, 0, score)
        step = solve_positive_definite(decouple(information, is_active), score)
    squared_decrement, target = np.vecdot(score, step), (theta + step).clip(lower, upper)
    if (is_clipped := (theta + step < lower) | (theta + step > upper)).any():
        is_fixed = is_clipped | is_active  # the other parameters adapt to these
        score = score - multiply_vectors(information, np.where(is_clipped, target - theta, 0))
        step = solve_positive_definite(decouple(information, is_fixed), score * ~is_fixed)
        target = np.where(is_fixed, target, theta + step).clip(lower, upper)
    return NewtonStep(target, squared_decrement, is_active)


def _take_final_step(
    objective: Objective,
    theta: FloatArray,
    derivatives: Derivatives,
    step: NewtonStep,
    converged: BoolArray,
) -> FloatArray:
    """Return the (m, p) ends. A converged run takes one more step, unchecked if it is short."""
    is_moved = converged & (step.squared_decrement > NEGLIGIBLE_DECREMENT)
    end = np.where(is_moved[:, None], step.target, theta)
    # If rounding error dominates the information, a step with a negligible predicted increase can
    # still reduce the objective.
    if len(long := np.flatnonzero((np.abs(end - theta) > np.abs(theta) / 2).any(axis=1))):
        value = derivatives.value[long]
        change = np.abs(objective.take(long).evaluate_at(end[long]) - value)
        rejected = long[~(change < NEGLIGIBLE_CHANGE * (1 + np.abs(value)))]
        end[rejected] = theta[rejected]
    return end


def _replace_missing_steps(
    objective: Objective, theta: FloatArray, derivatives: Derivatives, step: NewtonStep
) -> NewtonStep:
    """Where the information is indefinite, take the Newton step in the logs of positive parameters.

    A log-likelihood is convex in a scale that is far too large, but concave in its logarithm.
    """
    gap = np.where(np.isinf(objective.upper), theta - objective.lower, np.inf)
    extra = np.fmax(-derivatives.score / gap, 0)[:, None] * np.eye(theta.shape[1])
    move = solve_positive_definite(derivatives.information + extra, derivatives.score)
    is_logged = np.isfinite(gap) & (derivatives.score < 0)
    target = theta + np.where(is_logged, gap * np.expm1((move / gap).clip(-1, 1)), move)
    is_missing = np.isnan(step.squared_decrement)
    return step._replace(
        target=np.where(is_missing[:, None], target, step.target),
        squared_decrement=np.where(
            is_missing, np.vecdot(derivatives.score, move), step.squared_decrement
        ),
    )


def _advance(
    objective: Objective,
    theta: FloatArray,
    derivatives: Derivatives,
    step: NewtonStep,
    noise: FloatArray,
    threshold: FloatArray,
    iteration: int,
) -> tuple[FloatArray, Derivatives, BoolArray]:
    """Take the Newton step where it does as predicted, and search along lines elsewhere.

    Returns the new points, their derivatives, and an (m,) mask of the runs that stalled.
    """
    if objective.has_chain_rule and np.isnan(step.target).any():
        step = _replace_missing_steps(objective, theta, derivatives, step)
    trial = np.where(np.isnan(step.target).any(axis=1, keepdims=True), theta, step.target)
    trial = limit_growth(objective, theta, trial[:, None])[:, 0]
    move = trial - theta
    # A step that was shortened has a smaller predicted increase.
    slope = 2 * derivatives.score - multiply_vectors(derivatives.information, move)
    predicted = np.vecdot(np.where(move == 0, 0, slope), move)
    predicted = np.where(predicted > 0, np.minimum(predicted, step.squared_decrement), np.nan)
    # Where the step is likely to be accepted, its derivatives give the value as well.
    is_trusted = objective.has_chain_rule or (predicted < MAX_TRUSTED_DECREMENT).mean() > 0.5
    new = objective.compute_derivatives(trial, derivatives) if is_trusted else None
    increase = (new.value if new else objective.evaluate_at(trial)) - derivatives.value
    is_accepted = (increase > MIN_INCREASE_RATIO * predicted) & (increase < np.inf)
    if not objective.has_chain_rule or iteration > PURE_ITERATION_COUNT:
        is_accepted &= increase < MAX_INCREASE_RATIO * predicted
    # Near a maximum the score is more accurate than the value, but only for a few iterations.
    margin = NEGLIGIBLE_CHANGE + noise
    is_settling = (step.squared_decrement < margin) & (np.abs(increase) < margin)
    is_stalled = is_settling & (increase <= 0) & (iteration % 4 == 3 or iteration > 11)
    if len(rejected := np.flatnonzero(~(is_accepted | is_settling))):
        subset, old = objective.take(rejected), derivatives.take(rejected)
        trial[rejected], value = search_line(
            subset, theta[rejected], old, move[rejected], step.is_active[rejected]
        )
        minimum = np.fmax(noise + MIN_LINE_INCREASE, threshold)[rejected]
        if objective.has_chain_rule:  # a run that a constraint blocks would only creep along it
            is_blocked = ~np.isfinite(increase[rejected])
            required = MIN_BLOCKED_RATIO * np.minimum(step.squared_decrement[rejected], 10)
            minimum = np.fmax(minimum, required * is_blocked)
        elif (is_slow := value - old.value < MIN_BLOCKED_INCREASE).any():
            ahead = theta[rejected] + BLOCKED_STEP_MULTIPLE * (trial - theta)[rejected]
            is_blocked = ~np.isfinite(subset.evaluate(subset.clip(ahead[:, None])))[:, 0]
            minimum[is_slow & is_blocked & np.isnan(step.squared_decrement[rejected])] = np.inf
        is_stalled[rejected] = ~(value - old.value > minimum)
        if new:
            new.put(rejected, subset.compute_derivatives(trial[rejected], old))
    return trial, new or objective.compute_derivatives(trial, derivatives), is_stalled
