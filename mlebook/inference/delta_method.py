"""Standard errors of functions of the estimate (chapter 7).

A function's variance is the sum of its squared changes along the axes of the covariance, which
suit any units, any correlation and any equality constraint.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from mlebook.estimation.solve import make_finite
from mlebook.jet import Jet, to_jet
from mlebook.links import Link
from mlebook.optimize.solution import Solution
from mlebook.parameters import Layout
from mlebook.typing import EPSILON, BoolArray, FloatArray

Quantity = Callable[[FloatArray], FloatArray]  # maps (m, k, p) points to (m, k, r) values

STEP_IN_SE = 1e-3  # the error of a central difference is about its square
COARSE_STEP_IN_SE = 7e-3  # the second step size, which is no round multiple of the first
ROUNDING_TOLERANCE = 1e-12  # a smaller relative change in a quantity is no change
MAX_SLOPE_CHANGE = 0.05  # between two step sizes; more shows a function that is not smooth
MIN_RELATIVE_STEP = 1e4 * EPSILON  # of a parameter's size, so that a step keeps four digits
STEP_FUNCTION_SCALE = 1e12  # a step function can depend on a parameter and be locally constant


def get_step_fractions(
    point: FloatArray, axes: FloatArray, layout: Layout, step: float = STEP_IN_SE
) -> FloatArray:
    """Return the (m, p, 1) fraction of each axis that is a safe finite-difference step."""
    size_in_se = np.nan_to_num(np.abs(point) / np.linalg.norm(axes, axis=1), posinf=0)
    size = size_in_se.max(axis=1, initial=0)
    room = np.minimum(point - layout.lower, layout.upper - point)[:, None] / np.abs(axes)
    room = np.where((axes == 0) | np.isnan(room), np.inf, room)
    room = room.min(axis=2, keepdims=True, initial=np.inf)
    return np.minimum(np.maximum(step, MIN_RELATIVE_STEP * size)[:, None, None], room / 2)


def compute_slopes(
    quantity: Quantity,
    point: FloatArray,
    axes: FloatArray,
    layout: Layout,
    step: float = STEP_IN_SE,
) -> FloatArray:
    """Return the (m, p, r) change of each value along each axis, at (m, p) points."""
    fractions = get_step_fractions(point, axes, layout, step)
    slopes = np.zeros((len(point), 0, 1))
    for j in range(axes.shape[1]):  # one axis at a time, because r may be the number of rows
        move = fractions[:, j, None] * axes[:, j, None]
        values = quantity(point[:, None] + np.hstack([move, -move]))
        if j == 0:
            slopes = np.empty((*axes.shape[:2], values.shape[2]))
        change = values[:, 0] - values[:, 1]
        slopes[:, j] = np.where(move.any(axis=2), change / (2 * fractions[:, j]), 0)
    return slopes


def apply_link(link: Link, value: Any, se: Any) -> tuple[FloatArray, FloatArray]:
    """Return estimates and their standard errors on a link scale."""
    linked = to_jet(link.apply(Jet.create_variable(np.asarray(value), 0)))
    return linked.value, se * linked.gradient[0]


def get_estimate(solution: Solution) -> FloatArray:
    """Return the (m, p) estimates, with a point of the maximum in place of any that is NaN."""
    return np.where(np.isnan(solution.theta), solution.point, solution.theta)


def get_axes(solution: Solution) -> FloatArray:
    """Return the axes of the covariance, with 0 for each parameter that has no standard error."""
    return np.where(solution.has_se[:, None], solution.axes, 0)


def propagate(
    quantity: Quantity, solution: Solution, layout: Layout, *, may_be_rough: bool = False
) -> tuple[FloatArray, FloatArray]:
    """Return the (m, r) values of a quantity and their standard errors, NaN where there is none."""
    point, axes = solution.point, get_axes(solution)
    value = quantity(get_estimate(solution)[:, None])[:, 0].copy()
    se = np.linalg.norm(compute_slopes(quantity, point, axes, layout), axis=1) + 0 * value
    if may_be_rough:  # the slope of a rounded or step function is measured over a standard error
        coarse = compute_slopes(quantity, point, axes, layout, COARSE_STEP_IN_SE)
        is_rough = np.abs(np.linalg.norm(coarse, axis=1) - se) >= MAX_SLOPE_CHANGE * se
        if is_rough.any():
            moves = get_step_fractions(point, axes, layout, 1.0) * axes
            changes = quantity(point[:, None] + np.hstack([moves, -moves])) - value[:, None]
            se = np.where(is_rough, np.sqrt((changes**2).sum(axis=1) / 2), se)
    for scale in (1, STEP_FUNCTION_SCALE) if may_be_rough else (1,):
        value[find_dependence(quantity, point, np.isnan(solution.theta), layout, scale)] = np.nan
    lacks_se = find_dependence(quantity, point, ~solution.has_se, layout) | ~np.isfinite(value)
    return value, np.where(lacks_se, np.nan, se)


def find_dependence(
    quantity: Quantity, point: FloatArray, is_chosen: BoolArray, layout: Layout, scale: float = 1
) -> BoolArray:
    """Return an (m, r) mask, or False, of the values that depend on the chosen parameters.

    `is_chosen` has shape (m, p). `scale` multiplies the distance that each parameter is moved.
    """
    if not is_chosen.any():
        return np.array(False)
    point = make_finite(point)
    # The fractions are unequal, so that the changes cannot cancel.
    fractions = scale / np.sqrt(np.arange(point.shape[1]) + np.pi**2)
    change = is_chosen * fractions * np.minimum(0.1 + np.abs(point), layout.upper - layout.lower)
    points = np.stack([point, point + change, point - change], axis=1)
    values = quantity(points.clip(layout.lower, layout.upper))
    return np.asarray(~np.isclose(values, values[:, :1], ROUNDING_TOLERANCE, atol=0).all(axis=1))
