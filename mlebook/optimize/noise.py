"""Measure the rounding error of an objective, so that it is never taken for an increase.

Far from ordinary values, code such as `1 - cdf(x)` or `gammaln(k + y) - gammaln(k)` returns little
but rounding error, and a maximiser is drawn to wherever that error happens to be positive.
"""

import numpy as np

from mlebook.optimize.finite_differences import Derivatives, estimate_rounding_error
from mlebook.optimize.linalg import get_diagonal
from mlebook.optimize.objective import Objective
from mlebook.typing import BoolArray, FloatArray

NOISE_MARGIN = 30  # an increase must be this many times the measured noise
# Rounding error may be random in the last digits, or constant between distant jumps.
RELATIVE_STEPS = np.array([1e-13, 1e-9, 1e-5])
MAX_STEP_IN_SE = 0.01  # over such steps the fourth difference of a smooth function is negligible
OFFSETS = np.arange(-2.0, 3.0)[:, None]
FOURTH_DIFFERENCE = np.array([1, -4, 6, -4, 1]) / 6
PATH_FRACTIONS = np.linspace(1, 0, 12, endpoint=False)[:, None]
MIN_PATH_RATIO = 100  # a parameter that changes by a smaller factor cannot skip a noisy region
MIN_EXTREME_LOGARITHM, MAX_LOGARITHM = 15, 40  # exp(15) costs half the digits, and exp(40) all
NEGLIGIBLE_RELATIVE_NOISE = 1e-10  # expected in a large value, and no sign of cancellation


def measure_noise(
    objective: Objective, theta: FloatArray, information: FloatArray | None = None
) -> FloatArray:
    """Return the (m,) noise at (m, p) points. Without `information`, only the last digits vary."""
    steps = RELATIVE_STEPS[:, None] * np.abs(theta)[:, None]
    if information is None:
        return _measure_along(objective, theta[:, None], steps[:, :1])[0][:, 0]
    limit = MAX_STEP_IN_SE * np.abs(get_diagonal(information))[:, None] ** -0.5
    steps = np.maximum(np.fmin(steps, limit), steps[:, :1])
    return _measure_along(objective, theta[:, None], steps)[0].max(axis=1)


def measure_excess_noise(
    objective: Objective, theta: FloatArray, derivatives: Derivatives
) -> FloatArray:
    """Return the (m,) noise at (m, p) points, or 0 where ordinary rounding error explains it."""
    noise = measure_noise(objective, theta, derivatives.information)
    noise = np.maximum(noise, measure_noise(objective, theta * (1 + 1e-6)))
    expected = estimate_rounding_error(objective, theta, derivatives)
    return np.where(noise > NOISE_MARGIN * expected, noise, 0)


def measure_path_noise(objective: Objective, origin: FloatArray, end: FloatArray) -> FloatArray:
    """Return the (m,) largest noise between (m, p) points that differ by orders of magnitude.

    Beyond a noisy region a formula can become smooth again, and wrong, as when k + y equals k.
    """
    ratio = np.nan_to_num(np.abs(origin / end), nan=1, posinf=1)
    ratio = np.where(ratio > 0, ratio, 1 / np.fmax(np.abs(end), 1))
    noise = np.zeros(len(end))
    is_distant = np.abs(np.log(ratio)) > np.log(MIN_PATH_RATIO)
    is_logarithm = find_distant_logarithms(objective, origin, end)
    if len(indices := np.flatnonzero((is_distant | is_logarithm).any(axis=1))):
        factors = np.where(is_distant, ratio, 1)[indices, None] ** (1 - PATH_FRACTIONS)
        reach = end.clip(-MAX_LOGARITHM, MAX_LOGARITHM)[indices, None]
        linear = reach + (origin[indices, None] - reach) * (1 - PATH_FRACTIONS)
        others = end[indices, None] * factors
        if is_logarithm.any():  # an extreme value of another parameter can hide the noise
            unmoved = np.where(is_logarithm.any(axis=1, keepdims=True), origin, end)[indices, None]
            others, linear = np.hstack([others, unmoved + 0 * others]), np.hstack([linear, linear])
        points = np.where(is_logarithm[indices, None], linear, others)
        steps = RELATIVE_STEPS[0] * np.abs(points)
        measured, values = _measure_along(objective.take(indices), points, steps)
        is_excessive = measured > NEGLIGIBLE_RELATIVE_NOISE * np.abs(values)
        noise[indices] = np.where(is_excessive, measured, 0).max(axis=1)
    return noise


def find_distant_logarithms(objective: Objective, origin: FloatArray, end: FloatArray) -> BoolArray:
    """Return an (m, p) mask of the unbounded parameters that would be extreme as logarithms."""
    is_unbounded = np.isinf(objective.lower) & np.isinf(objective.upper)
    is_extreme = (np.abs(end) > MIN_EXTREME_LOGARITHM) & (np.abs(origin) < MAX_LOGARITHM)
    return is_unbounded & is_extreme & (np.abs(end - origin) > 1)


def _measure_along(
    objective: Objective, points: FloatArray, steps: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Return the fourth differences along (m, k, p) steps, and the values at their centres."""
    m, k, p = steps.shape
    room = np.minimum(points - objective.lower[:, None], objective.upper[:, None] - points)
    # Unequal multiples keep the changes of different parameters from cancelling.
    steps = np.where(2 * steps < room, steps, 0) / np.sqrt(1 + np.arange(p))
    lines = points[:, :, None] + OFFSETS * steps[:, :, None]
    values = objective.evaluate(lines.reshape(m, -1, p)).reshape(m, k, -1)
    return np.nan_to_num(np.abs(values @ FOURTH_DIFFERENCE), posinf=0), values[:, :, 2]
