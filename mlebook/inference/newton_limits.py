"""The fast algorithm for profile limits: Newton's method on the limit and the other parameters.

At a limit, ℓ lies z²/2 below its maximum, and no move that keeps the quantity fixed can increase
it. Each step aims at both conditions (Venzon and Moolgavkar 1988).
"""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np

from mlebook.inference.delta_method import STEP_IN_SE
from mlebook.optimize.finite_differences import Derivatives
from mlebook.optimize.linalg import compute_axes, compute_inflation, multiply_vectors
from mlebook.optimize.line_search import step_on_log_scale
from mlebook.optimize.objective import Objective
from mlebook.progress import report_step
from mlebook.typing import FloatArray, IndexArray, Selection

# Maps (e, k, p) points, for the interval ends with the given (e,) numbers, to (e, k) values.
EndQuantity = Callable[[FloatArray, IndexArray], FloatArray]

MAX_ITERATION_COUNT = 25
MAX_ROOT_ERROR, MAX_REMAINING_GAIN = 2e-3, 1e-6  # the last step then leaves an error under 1e-6
MAX_BLOCKED_COUNT = 4  # steps that a bound or a level profile cut short, before giving up
MAX_CHAIN_RULE_INFLATION = 1e9  # beyond this, the information is measured along the axes instead
MAX_BOUND_APPROACH = 0.8  # the fraction of the distance to a bound that one step may cover
MAX_RETREAT = 0.7  # the same for the distance back to the estimate
STIFFNESS = 100  # added across the quantity; it changes no answer, but makes the matrix definite


class StandardizedObjective(Objective):
    """An objective as a function of the distance along each of q axes from a maximum."""

    def __init__(self, inner: Objective, origin: FloatArray, axes: FloatArray) -> None:
        self.inner, self.origin, self.axes = inner, origin, axes
        self.upper = np.full((1, axes.shape[1]), np.inf)
        self.lower, self.noise = -self.upper, inner.noise
        cov = axes.mT @ axes
        is_resolved = compute_inflation(cov, compute_axes(cov)) < MAX_CHAIN_RULE_INFLATION
        self.has_chain_rule = inner.has_chain_rule and bool(is_resolved.all())

    def take(self, selection: Selection) -> Self:
        origin, axes = self.origin[selection], self.axes[selection]
        return self.replace(inner=self.inner.take(selection), origin=origin, axes=axes)

    def expand(self, points: FloatArray) -> FloatArray:
        """Map (m, k, q) distances to (m, k, p) parameters."""
        return self.origin[:, None] + points @ self.axes

    def evaluate(self, theta: FloatArray) -> FloatArray:
        points = self.expand(theta)
        inside = self.inner.clip(points)
        return np.where((points == inside).all(axis=2), self.inner.evaluate(inside), np.nan)

    def compute_derivatives(
        self, theta: FloatArray, previous: Derivatives | None = None, step_scale: float = 0
    ) -> Derivatives:
        if not self.has_chain_rule:
            return super().compute_derivatives(theta, previous, step_scale)
        inner = self.inner.compute_derivatives(self.expand(theta[:, None])[:, 0])
        information = self.axes @ inner.information @ self.axes.mT
        return Derivatives(inner.value, multiply_vectors(self.axes, inner.score), information)


class Ends(NamedTuple):
    """One end of an interval for each of e problems."""

    limit: FloatArray  # (e,) NaN where none was found
    point: FloatArray  # (e, p)
    deviation: FloatArray  # (e,) from where a quadratic would put the point, in standard errors


def iterate_to_limits(
    objective: StandardizedObjective,
    max_loglik: FloatArray,
    quantity: EndQuantity,
    side: FloatArray,
    z: FloatArray,
) -> Ends:
    """Find the lower (`side` −1) or upper (+1) limit from each of e regular maxima."""
    (count, q, _), active = objective.axes.shape, np.arange(len(side))
    offsets = STEP_IN_SE * np.vstack([np.zeros(q), np.eye(q), -np.eye(q)])

    def differentiate(
        subset: StandardizedObjective, u: FloatArray
    ) -> tuple[FloatArray, FloatArray]:
        values = side[active, None] * quantity(subset.expand(u[:, None] + offsets), active)
        return values[:, 0], (values[:, 1 : q + 1] - values[:, q + 1 :]) / (2 * STEP_IN_SE)

    u, lower, upper = np.zeros((count, q)), objective.inner.lower, objective.inner.upper
    center, gradient = differentiate(objective, u)
    step = gradient * (z / np.linalg.norm(gradient, axis=1))[:, None]
    if (is_bounded := np.isfinite(lower) | np.isfinite(upper)).any() and q == lower.shape[1]:
        # Wald's limit is the first guess. For a bounded parameter it is better on a log scale.
        linear = multiply_vectors(objective.axes.mT, step)
        change = step_on_log_scale(objective.origin, linear, lower, upper) - objective.origin
        change = np.nan_to_num((change - linear) * is_bounded)
        step += multiply_vectors(np.linalg.pinv(objective.axes.mT), change)
    ends = Ends(np.full(count, np.nan), objective.origin.copy(), np.full(count, np.inf))
    wald = step.copy()
    blocked_count, last_value = np.zeros(count), max_loglik.copy()
    previous = Derivatives(max_loglik, 0 * u, np.tile(np.eye(q), (count, 1, 1)))
    active = active[np.isfinite(step).all(axis=1)]
    previous = previous.take(active)
    for _ in range(MAX_ITERATION_COUNT):
        if not len(active):
            break
        subset = objective.take(active)
        theta = subset.expand(u[active, None])[:, 0]
        move = multiply_vectors(subset.axes.mT, step[active])
        distance = np.where(move > 0, subset.inner.upper - theta, theta - subset.inner.lower)
        room = np.fmin.reduce(distance / np.abs(move), axis=1)
        step[active] *= np.where(room <= 1, MAX_BOUND_APPROACH * room, 1)[:, None]
        trial = u[active] + step[active]
        derivatives = subset.compute_derivatives(trial, previous)
        level, gradient = differentiate(subset, trial)
        correction, direction, slope, curvature, gain = _approximate_profile(derivatives, gradient)
        # Halley's step on the root of twice the drop, which is nearly a straight line.
        root = np.sqrt(2 * (max_loglik[active] - derivatives.value - gain))
        rate, error, reach = -slope / root, z[active] - root, np.abs(level - center[active])
        damping = (1 + error / rate * (curvature - rate * rate) / (-2 * slope)).clip(0.5, 2)
        change = np.where(rate > 0, (error / rate / damping).clip(-MAX_RETREAT * reach, reach), 0)
        next_step = correction + direction * change[:, None]
        is_on_profile = gain < MAX_REMAINING_GAIN + subset.noise / 10
        is_done = is_on_profile & (np.abs(error) < MAX_ROOT_ERROR) & (rate > 0)
        done, end, limit = active[is_done], (trial + next_step)[is_done], (level + change)[is_done]
        # A limit on the wrong side of the estimate has crossed a pole, as a ratio can.
        ends.limit[done] = np.where(limit > center[done], side[done] * limit, np.nan)
        ends.point[done] = objective.origin[done] + multiply_vectors(objective.axes[done].mT, end)
        ends.deviation[done] = np.linalg.norm(end - wald[done], axis=1)
        floor = (np.minimum(last_value, max_loglik - z**2 / 2) - 2 * z**2)[active]
        is_accepted = np.isfinite(gain) & (derivatives.value > floor)
        u[active[is_accepted]] = trial[is_accepted]
        last_value[active[is_accepted]] = derivatives.value[is_accepted]
        step[active] = np.where(is_accepted[:, None], next_step, step[active] / 2)
        blocked_count[active] += (room <= 1) | (change == reach) | (is_accepted & ~(rate > 0))
        is_better = derivatives.value > max_loglik[active]
        is_running = ~is_done & ~is_better & (blocked_count[active] <= MAX_BLOCKED_COUNT)
        active, previous = active[is_running], previous.take(is_running)
        report_step()
    return ends


def _approximate_profile(derivatives: Derivatives, gradient: FloatArray) -> tuple[FloatArray, ...]:
    """Describe the profile near a point, from the local quadratic and the quantity's gradient.

    Returns the step up to the profile at the same value of the quantity, the profile's direction
    per unit of the quantity, its slope and information, and the gain of that step.
    """
    score, stiffness = derivatives.score, STIFFNESS / np.vecdot(gradient, gradient)
    penalty = (stiffness[:, None] * gradient)[:, :, None] * gradient[:, None]
    axes = compute_axes(derivatives.information + penalty)
    cov = axes.mT @ axes
    direction = multiply_vectors(cov, gradient)
    total = 1 / np.vecdot(gradient, direction)
    direction *= total[:, None]
    slope = np.vecdot(score, direction)
    correction = multiply_vectors(cov, score - slope[:, None] * gradient)
    return correction, direction, slope, total - stiffness, np.vecdot(score, correction) / 2
