"""Derivatives by central differences along the axes of the information (chapter 4).

Each step is a small fraction of a standard error along one axis. In those units every
log-likelihood has the same curvature, so one step size suits all units and correlations.
"""

from functools import cache
from typing import NamedTuple, Protocol, Self

import numpy as np

from mlebook.optimize.linalg import decompose, get_diagonal, invert_matrices, multiply_vectors
from mlebook.typing import EPSILON, FloatArray, IndexArray, Selection

FIRST_RELATIVE_STEP = 1e-4  # about the fourth root of EPSILON, which suits second differences
# A second difference within these multiples of its target is accurate enough for a Newton step.
MIN_CURVATURE_RATIO, MAX_CURVATURE_RATIO = 1e-3, 300
# Beyond this ratio a step is rescaled alone, because its error would spread to the other steps.
MAX_ROTATED_RATIO = 1e4
MAX_RANGE_FRACTION = 1e-3  # of a parameter's range, so that a stencil always fits inside it
MIN_RELATIVE_STEP = 64 * EPSILON  # a shorter step would be lost when it is added to theta
MAX_CURVATURE_ERROR = 0.6  # relative to the target; steps that come this close are kept
MIN_LOG_GROWTH = 0.1  # of a stencil's volume; with less, another attempt would change nothing


class Derivatives(NamedTuple):
    """The quadratic that matches each of m objectives at a point."""

    value: FloatArray  # (m,)
    score: FloatArray  # (m, p) the gradient
    information: FloatArray  # (m, p, p) minus the Hessian
    steps: FloatArray | None = None  # (m, p, p) one finite-difference step in each row

    def take(self, selection: Selection) -> "Derivatives":
        """Return some of the problems."""
        steps = None if self.steps is None else self.steps[selection]
        information = self.information[selection]
        return Derivatives(self.value[selection], self.score[selection], information, steps)

    def put(self, selection: Selection, other: "Derivatives") -> None:
        """Replace some of the problems."""
        for target, source in zip(self, other, strict=True):
            if target is not None and source is not None:
                target[selection] = source


class BoundedFunction(Protocol):
    """The part of an `Objective` that finite differences use."""

    lower: FloatArray
    upper: FloatArray
    noise: float

    def take(self, selection: Selection) -> Self: ...

    def evaluate(self, theta: FloatArray) -> FloatArray: ...


def estimate_rounding_error(
    function: BoundedFunction, theta: FloatArray, derivatives: Derivatives
) -> FloatArray:
    """Return the (m,) expected rounding error of the value, from its size and that of `theta`."""
    sensitivity = np.vecdot(np.abs(theta), np.sqrt(np.abs(get_diagonal(derivatives.information))))
    return EPSILON * (1 + np.abs(derivatives.value) + np.fmax(sensitivity, 0)) + function.noise


def differentiate(
    function: BoundedFunction, theta: FloatArray, previous: Derivatives | None
) -> Derivatives:
    """Differentiate at (m, p) points, adjusting the steps until they suit the curvature."""
    steps = choose_steps(function, theta, previous)
    result, curvature = differentiate_along(function, theta, steps)
    latest, indices = result, np.arange(len(theta))
    for attempt in range(12 if previous is None else 4):
        ratios = curvature / _get_target_curvature(function, theta, latest)
        sizes = np.abs(get_diagonal(ratios))
        # A step that seems too short may lie along a flat direction, so it is retried only once.
        minimum = MIN_CURVATURE_RATIO if previous is None or attempt == 0 else 0
        is_suitable = ((sizes >= minimum) & (sizes < MAX_CURVATURE_RATIO)).all(axis=1)
        if not (retry := ~is_suitable & np.isfinite(latest.value)).any():
            break
        assert latest.steps is not None
        steps = _rescale_steps(function, theta, latest.steps, ratios)
        # Along a flat direction the steps soon reach the greatest length that the range allows.
        growth = np.abs(np.linalg.slogdet(steps @ invert_matrices(latest.steps))[1])
        retry &= ~(growth < MIN_LOG_GROWTH) | (sizes >= MAX_CURVATURE_RATIO).any(axis=1)
        if not retry.any():
            break
        function, theta, indices = function.take(retry), theta[retry], indices[retry]
        latest, curvature = differentiate_along(function, theta, steps[retry])
        result.put(indices, latest)
    return result


def differentiate_along(
    function: BoundedFunction, theta: FloatArray, steps: FloatArray
) -> tuple[Derivatives, FloatArray]:
    """Return the derivatives from (m, p, p) steps, and the information in units of those steps."""
    p = theta.shape[1]
    stencil, pair_indices = build_stencil(p)
    magnitude = 4 * (np.abs(theta) + np.abs(steps).max(axis=1))[:, None]
    steps = (steps + magnitude) - magnitude  # rounded so that theta + step is exact
    offsets = stencil @ steps
    # Beside a bound, the stencil moves inside and its quadratic is extrapolated back to theta.
    center = move_inside(function, theta, offsets)
    points = center[:, None] + offsets
    if is_moved := (center != theta).any():
        points = np.concatenate([points, theta[:, None]], axis=1)
        points = points.clip(function.lower[:, None], function.upper[:, None])
    values = function.evaluate(points)
    changes = values[:, 1 : len(stencil)] - values[:, :1]
    forward, backward = changes[:, : len(stencil) // 2], changes[:, len(stencil) // 2 :]
    second = forward + backward
    # Along steps i and j together, the second difference is H[i, i] + 2 H[i, j] + H[j, j].
    curvature = second[:, pair_indices] - second[:, :p, None] - second[:, None, :p]
    curvature *= 1.5 * np.eye(p) - 0.5
    inverse = invert_matrices(steps)
    information = inverse @ curvature @ inverse.mT
    score = multiply_vectors(inverse, (forward - backward)[:, :p]) / 2
    if is_moved:
        score += multiply_vectors(information, center - theta)
    return Derivatives(values[:, -1 if is_moved else 0], score, information, steps), curvature


@cache
def build_stencil(p: int) -> tuple[FloatArray, IndexArray]:
    """Return the (k, p) offsets in units of steps, and the (p, p) index of each pair's offset."""
    i, j = np.tril_indices(p, -1)
    identity = np.eye(p)
    forward = np.vstack([identity, identity[i] + identity[j]])
    pair_indices = np.diag(np.arange(p))
    pair_indices[i, j] = pair_indices[j, i] = np.arange(p, len(forward))
    return np.vstack([np.zeros(p), forward, -forward]), pair_indices


def move_inside(function: BoundedFunction, theta: FloatArray, offsets: FloatArray) -> FloatArray:
    """Return the (m, p) points nearest to theta from which (m, k, p) offsets stay in bounds."""
    margin = 1.01 * offsets.max(axis=1)
    return np.minimum(np.maximum(theta, function.lower + margin), function.upper - margin)


def choose_steps(
    function: BoundedFunction, theta: FloatArray, previous: Derivatives | None = None
) -> FloatArray:
    """Return (m, p, p) steps that suit the information at a nearby point, if that is known."""
    lengths, identity = FIRST_RELATIVE_STEP * get_magnitude(theta), np.eye(theta.shape[1])
    if previous is None:
        return _limit_steps(function, theta, lengths[:, :, None] * identity)
    target, steps = _get_target_curvature(function, theta, previous), previous.steps
    if steps is None:
        natural = np.sqrt(target[:, 0] / np.abs(get_diagonal(previous.information)))
        steps = np.where((natural > 0) & (natural < np.inf), natural, lengths)[..., None] * identity
    return _rescale_steps(function, theta, steps, steps @ previous.information @ steps.mT / target)


def get_magnitude(theta: FloatArray) -> FloatArray:
    """Return the absolute values, with 1 in place of 0."""
    return np.where(theta == 0, 1.0, np.abs(theta))


def _get_target_curvature(
    function: BoundedFunction, theta: FloatArray, derivatives: Derivatives
) -> FloatArray:
    """Return the (m, 1, 1) second difference that balances rounding and truncation error."""
    rounding = estimate_rounding_error(function, theta, derivatives)
    return (10 * np.sqrt(rounding) + 1e7 * EPSILON * np.abs(derivatives.value))[:, None, None]


def _rescale_steps(
    function: BoundedFunction, theta: FloatArray, steps: FloatArray, ratios: FloatArray
) -> FloatArray:
    """Return steps along which `ratios`, the curvature over its target, would be the identity."""
    is_changed = ~(np.abs(ratios - np.eye(theta.shape[1])) < MAX_CURVATURE_ERROR).all(axis=(1, 2))
    if not is_changed.any():
        return steps
    old, ratios = steps[is_changed], ratios[is_changed]
    eigenvalues, eigenvectors = decompose(ratios)
    lengths = np.maximum(np.abs(eigenvalues), 1 / MAX_ROTATED_RATIO) ** -0.5
    rotated = (eigenvectors.mT @ old) * lengths[:, :, None]
    sizes, is_finite = np.abs(get_diagonal(ratios)), np.isfinite(ratios).all(axis=(1, 2))
    factors = np.where(np.isfinite(sizes), sizes**-0.5, 0.01).clip(1e-3, 1e3)
    factors[np.isfinite(sizes).all(axis=1) & ~is_finite] = 0.1
    can_rotate = is_finite & (np.abs(np.log(sizes)) < np.log(MAX_ROTATED_RATIO)).all(axis=1)
    steps = steps.copy()
    steps[is_changed] = np.where(can_rotate[:, None, None], rotated, old * factors[:, :, None])
    return _limit_steps(function, theta, steps)


def _limit_steps(function: BoundedFunction, theta: FloatArray, steps: FloatArray) -> FloatArray:
    """Shorten steps that span too much of a range, and lengthen those lost in rounding."""
    lengths = np.abs(steps)
    span = (lengths / (function.upper - function.lower)[:, None]).max(axis=2, keepdims=True)
    relative = (lengths / np.maximum(np.abs(theta), 1e-300)[:, None]).max(axis=2, keepdims=True)
    return (
        steps * np.maximum(1, MIN_RELATIVE_STEP / relative) / np.fmax(1, span / MAX_RANGE_FRACTION)
    )
