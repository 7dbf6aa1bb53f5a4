"""Differentiate a function row by row, where it cannot be evaluated on jets.

All rows are perturbed at once, one input at a time, so the cost depends on the number of inputs and
not on the number of coefficients behind them.
"""

from collections.abc import Callable, Mapping
from itertools import combinations_with_replacement
from typing import Any, NamedTuple

import numpy as np

from mlebook.jet import Jet, Value, compose, get_value
from mlebook.optimize.finite_differences import FIRST_RELATIVE_STEP, build_stencil
from mlebook.typing import EPSILON, FloatArray, Selection, take_problems

MIN_RELATIVE_CHANGE = 1e-4  # of the function over a step, so that second differences keep digits
MAX_NONLINEARITY = 2e-4  # second difference over first; the truncation error is its square
MIN_SECOND_DIFFERENCE = 1e-10  # relative to the function; shortening further adds rounding error
MIN_STEP_FACTOR, MAX_STEP_FACTOR = 0.05, 100  # a step that needs no more change than this is kept
MAX_ATTEMPT_COUNT = 5
MAX_RESCALING = 1e4  # of a step in one attempt, since the factor is only a local estimate
OUT_OF_DOMAIN_FACTOR = 0.01  # shortens a step that left the function's domain
MIN_RELATIVE_SIZE = 1e-3  # of an ordinary value; an input nearer to 0 takes the step of this size
MAX_RELATIVE_STEP = 0.1  # of an input's size, so that the differences stay local
MIN_ROUNDED_STEP = 16 * EPSILON  # relative to an input; a shorter step would be lost in rounding
BOUND_MARGIN = 1.01  # in steps: the centre keeps this far from a bound, so the stencil is inside

# Maps the (m, k, 1 or n) inputs of the selected problems to (m, k, n) values.
RowFunction = Callable[[dict[str, FloatArray], Selection], FloatArray]


class Range(NamedTuple):
    """The bounds of an input, and the size of an ordinary value."""

    lower: float
    upper: float
    magnitude: float


class Differencing(NamedTuple):
    """How to take finite differences."""

    has_curvature: bool = True  # if false, second derivatives are left out (Gauss–Newton)
    step_scale: float = 1.0
    min_size: float = 0.0  # the size that the function's values are taken to have at least

    def adapt_to_log_density(self) -> "Differencing":
        """Return the settings for a log-density, whose curvature matters and whose unit is 1."""
        return self._replace(has_curvature=True, min_size=1.0)


def differentiate_rows(
    function: RowFunction, inputs: Mapping[str, Value], ranges: Any, differencing: Differencing
) -> Value:
    """Return `function` of the inputs, as a jet if any input is one.

    `ranges` holds the `Range` of each such input. A step that proves too short or too long is
    rescaled, and only the problems concerned are evaluated again.
    """
    values = {key: get_value(value) for key, value in inputs.items()}
    if not (keys := [key for key, value in inputs.items() if isinstance(value, Jet)]):
        return function(values, slice(None))
    shape = np.broadcast_shapes(*(value.shape[:2] for value in values.values()))
    steps, max_steps = [], []
    for key in keys:
        values[key] = x = np.broadcast_to(values[key], (*shape, values[key].shape[2]))
        lower, upper, magnitude = ranges[key]
        size = np.maximum(np.abs(x), MIN_RELATIVE_SIZE * magnitude)
        max_step = np.minimum(MAX_RELATIVE_STEP * np.maximum(size, magnitude), (upper - lower) / 4)
        steps.append(np.minimum(FIRST_RELATIVE_STEP * differencing.step_scale * size, max_step))
        max_steps.append(max_step)
    selection: Any = slice(None)
    for attempt in range(MAX_ATTEMPT_COUNT):
        selected = {key: take_problems(value, selection) for key, value in values.items()}
        variables = [(key, ranges[key], step[selection]) for key, step in zip(keys, steps)]
        parts, factors = _apply_stencil(function, selection, selected, variables, differencing)
        if attempt == 0:
            results = parts
        else:
            for result, part in zip(results, parts, strict=True):
                result[selection] = part
        is_retried = False
        for step, max_step, factor in zip(steps, max_steps, factors, strict=True):
            max_factor = (max_step[selection] / step[selection]).min(axis=2, keepdims=True)
            factor = np.minimum(factor, max_factor).clip(1 / MAX_RESCALING, MAX_RESCALING)
            is_unsuitable = (factor < MIN_STEP_FACTOR) | (factor > MAX_STEP_FACTOR)
            step[selection] *= np.where(is_unsuitable, factor, 1)
            is_retried = is_retried | is_unsuitable.any(axis=(1, 2))
        if not len(selection := np.arange(shape[0])[selection][is_retried]):
            break
    count = len(keys)
    second = dict(zip(combinations_with_replacement(range(count), 2), results[1 + count :]))
    return compose(results[0], [inputs[key] for key in keys], results[1 : 1 + count], second)


def _apply_stencil(
    function: RowFunction,
    selection: Selection,
    values: dict[str, FloatArray],
    variables: list[tuple[str, Range, FloatArray]],
    differencing: Differencing,
) -> tuple[list[FloatArray], list[FloatArray]]:
    """Return the value and the first and second derivatives, and a factor for each step."""
    count, (m, k, _) = len(variables), variables[0][2].shape
    stencil, pairs = build_stencil(count)
    if not differencing.has_curvature:
        stencil = np.vstack([stencil[: count + 1], -stencil[1 : count + 1]])
    half = len(stencil) // 2
    steps, shifts, points = [], [], {}
    for j, (key, (lower, upper, _), step) in enumerate(variables):
        x = values[key]
        step = np.maximum(step, MIN_ROUNDED_STEP * np.abs(x))
        center = np.minimum(np.maximum(x, lower + BOUND_MARGIN * step), upper - BOUND_MARGIN * step)
        steps.append((center + step) - center)
        shifts.append(x - center)
        points[key] = center[:, :, None] + steps[-1][:, :, None] * stencil[:, j, None]
    # Beside a bound the stencil has moved inside, so the point itself is evaluated as well.
    if is_moved := any(shift.any() for shift in shifts):
        points = {key: np.concatenate([points[key], values[key][:, :, None]], 2) for key in points}
    size = len(stencil) + is_moved
    points = {key: point.reshape(m, k * size, -1) for key, point in points.items()}
    others = {key: values[key] for key in values if key not in points}
    others = {key: x.repeat(size, 1) if x.shape[1] > 1 else x for key, x in others.items()}
    outputs = function(others | points, selection).reshape(m, k, size, -1).transpose(2, 0, 1, 3)
    middle, forward, backward = outputs[0], outputs[1 : 1 + half], outputs[1 + half : len(stencil)]
    first, second = forward[:count] - backward[:count], (forward - middle) + (backward - middle)
    slopes = [difference / (2 * step) for difference, step in zip(first, steps, strict=True)]
    curvatures = []
    for a in range(count):
        for b in range(a, count if differencing.has_curvature else a + is_moved):
            cross = second[a] if a == b else (second[pairs[a, b]] - second[a] - second[b]) / 2
            curvatures.append(cross / steps[a] / steps[b])
            for target, source in {(a, b), (b, a)} if is_moved else ():
                slopes[target] += curvatures[-1] * shifts[source]
    factors = _compute_step_factors(middle, first, second[:count], differencing)
    value = outputs[-1 if is_moved else 0].copy()
    return [value, *slopes, *curvatures * differencing.has_curvature], list(factors)


def _compute_step_factors(
    middle: FloatArray, first: FloatArray, second: FloatArray, differencing: Differencing
) -> FloatArray:
    """Return the (inputs, m, k, 1) factors that would balance rounding and truncation error."""
    size, change, bend = (np.sqrt(np.einsum("...n,...n", a, a)) for a in (middle, first, second))
    size, scale = size + differencing.min_size, differencing.step_scale
    desired = np.fmax(MIN_RELATIVE_CHANGE * scale * size / change, 1)
    shortest = np.sqrt(MIN_SECOND_DIFFERENCE * size / bend)
    allowed = scale * np.fmax(MAX_NONLINEARITY * change / bend, shortest)
    # A step that leaves the function's domain is shortened, unless the point is outside it too.
    factors = np.where(np.isfinite(change), np.fmin(desired, allowed), OUT_OF_DOMAIN_FACTOR)
    return np.where(np.isfinite(size), factors, 1)[..., None]
