"""Profile limits for functions of the parameters: their extremes where ℓ is above the cutoff."""

import numpy as np

from mlebook.estimation.problem import Problem
from mlebook.estimation.solve import make_finite
from mlebook.inference import delta_method
from mlebook.inference.delta_method import ROUNDING_TOLERANCE, Quantity, compute_slopes, get_axes
from mlebook.inference.newton_limits import EndQuantity, StandardizedObjective, iterate_to_limits
from mlebook.inference.profile import Limits, find_parameter_limits
from mlebook.inference.regularity import Cutoffs, require_smooth
from mlebook.optimize.finite_differences import get_magnitude
from mlebook.optimize.newton import maximize
from mlebook.optimize.objective import FunctionObjective
from mlebook.optimize.solution import ANSWERED, Solution
from mlebook.typing import BoolArray, FloatArray, IndexArray

BARRIER_WEIGHTS = (0.3, 0.02, 1e-3)  # after a correction, the last leaves an error near its square
MAX_LIMIT_IN_SE = 1e6  # a quantity that moves further than this is unbounded
# From an estimate to a limit, in steps that are dense near the estimate and span any range.
FINITE_FRACTIONS = np.linspace(0.02, 1, 20)[:-1]
INFINITE_FRACTIONS = np.r_[np.geomspace(1e-110, 0.01, 40), FINITE_FRACTIONS]
LARGEST_LIMIT = 1e100  # stands for an infinite limit on that grid
POLE_STEP = 1e-3  # past an infinite limit, as a fraction of its point's distance from the estimate
MIN_POLE_JUMP_IN_SE = 10  # beyond the estimate on the other side, after that step


def find_derived_limits(
    problem: Problem, solution: Solution, quantity: Quantity, cutoffs: Cutoffs
) -> Limits:
    """Return the limits of each of the quantity's r values, in each data set."""
    layout, point = problem.layout, make_finite(solution.point)
    (m, p), value = point.shape, quantity(point[:, None])[:, 0]
    found, is_pending = Limits.create(m, value.shape[1], p), np.ones(value.shape, dtype=bool)
    masks = np.eye(p, dtype=bool)[:, None]
    uses = np.array(
        [delta_method.find_dependence(quantity, point[:1], j, layout)[0] for j in masks]
    )
    for item in np.flatnonzero(uses.sum(axis=0) == 0):
        found.limit[:, item], is_pending[:, item] = value[:, item, None], False
    if len(indices := np.flatnonzero((uses & (uses.sum(axis=0) == 1)).any(axis=1))):
        own = find_parameter_limits(problem, solution, indices, cutoffs)
        # A monotone function of one parameter maps that parameter's limits to its own.
        for position, j in enumerate(indices.tolist()):
            limits, is_monotone = _transform_limits(quantity, point, j, own.limit[:, position])
            is_monotone &= uses[j] & (uses.sum(axis=0) == 1)
            found.limit[is_monotone], is_pending[is_monotone] = limits[is_monotone], False
    is_pending &= solution.has_status(*ANSWERED)[:, None] & np.isfinite(value)
    owners, items, ends = np.nonzero(is_pending[..., None].repeat(2, axis=2))
    if not len(owners):
        return found
    require_smooth(problem, "The profile of a function of several parameters")

    def select(points: FloatArray, active: IndexArray) -> FloatArray:
        return quantity(points)[np.arange(len(active)), :, items[active]]

    axes, side, z = get_axes(solution), 2.0 * ends - 1, cutoffs.profile[owners]
    unit = np.linalg.norm(compute_slopes(quantity, solution.point, axes, layout), axis=1)
    unit = np.where(unit > 0, unit, 0.1 * get_magnitude(value))[owners, items]
    if layout.constraint_count:  # each constraint leaves one axis of length 0
        _, lengths, directions = np.linalg.svd(axes / solution.se[:, None])
        axes = (lengths[..., None] * directions * solution.se[:, None])[:, : layout.free_count]
    origin, max_loglik = solution.point[owners], solution.value[owners]
    objective = StandardizedObjective(problem.build_objective().take(owners), origin, axes[owners])
    limit, point = np.full(len(owners), np.nan), origin.copy()
    if len(e := np.flatnonzero(solution.has_se[owners].all(axis=1))):
        limit[e], point[e], _ = iterate_to_limits(
            objective.take(e), max_loglik[e], lambda x, a: select(x, e[a]), side[e], z[e]
        )
    if len(e := np.flatnonzero(np.isnan(limit))):
        is_standardized = bool(layout.constraint_count) and bool(solution.has_se.all())
        floor, signed_unit = max_loglik[e] - z[e] ** 2 / 2, side[e] * unit[e]
        limit[e], point[e] = _maximize_with_barrier(
            lambda x, a: select(x, e[a]), objective.take(e), floor, signed_unit, is_standardized
        )
    found.limit[owners, items, ends], found.point[owners, items, ends] = limit, point
    # A ratio whose denominator can be 0 comes back from the other infinity (Fieller's problem).
    if len(e := np.flatnonzero(np.isinf(limit))):
        beyond = objective.inner.take(e).clip((point + POLE_STEP * (point - origin))[e, None])
        change = select(beyond, e)[:, 0] - value[owners[e], items[e]]
        e = e[side[e] * change < -MIN_POLE_JUMP_IN_SE * unit[e]]
        found.limit[owners[e], items[e]] = -np.inf, np.inf
    return found


def _transform_limits(
    quantity: Quantity, point: FloatArray, j: int, limits: FloatArray
) -> tuple[FloatArray, BoolArray]:
    """Return the (m, r, 2) values at a parameter's (m, 2) limits, and where they are monotone."""
    far = limits.clip(-LARGEST_LIMIT, LARGEST_LIMIT)[:, :, None]
    center = np.fmin(np.fmax(point[:, j, None, None], far[:, :1]), far[:, 1:])
    fractions = INFINITE_FRACTIONS if np.isinf(limits).any() else FINITE_FRACTIONS
    fractions = fractions[:: 5 if len(point) > 1 else 1]  # a batch is checked on a coarser grid
    grid = np.concatenate([center + (far - center) * fractions, limits[:, :, None]], axis=2)
    points = point[:, None].repeat(2 * grid.shape[2], axis=1)
    points[:, :, j] = np.hstack([grid[:, 0, ::-1], grid[:, 1]])
    values = quantity(points).mT
    ends = np.where(np.isnan(values[..., [0, -1]]), values[..., [1, -2]], values[..., [0, -1]])
    steps = np.diff(values)
    tolerance = ROUNDING_TOLERANCE * np.abs(np.nan_to_num(values[..., 1:], posinf=0, neginf=0))
    rises, falls = np.any([steps > tolerance, steps < -tolerance], axis=3)
    is_monotone = ~(rises & falls) & (np.isnan(ends) == np.isnan(limits)[:, None]).all(axis=2)
    return np.where(falls[..., None], ends[..., ::-1], ends), is_monotone


def _maximize_with_barrier(
    quantity: EndQuantity,
    objective: StandardizedObjective,
    floor: FloatArray,
    unit: FloatArray,
    is_standardized: bool,
) -> tuple[FloatArray, FloatArray]:
    """Maximise quantity / unit where the objective exceeds `floor`. Return limits and points."""
    count, base = len(floor), objective if is_standardized else objective.inner
    theta = np.zeros(objective.axes.shape[:2]) if is_standardized else make_finite(objective.origin)

    def expand(points: FloatArray, active: IndexArray) -> FloatArray:
        return objective.take(active).expand(points) if is_standardized else points

    everything = np.arange(count)
    center = quantity(expand(theta[:, None], everything), everything)

    def measure_point(points: FloatArray, active: IndexArray) -> tuple[FloatArray, FloatArray]:
        change = quantity(expand(points, active), active) - center[active]
        distance = np.arcsinh(change / unit[active, None])
        slack = base.take(active).evaluate(points) - floor[active, None]
        return np.minimum(distance, np.arcsinh(2 * MAX_LIMIT_IN_SE)), slack

    def run_stage(start: FloatArray, weight: float, ends: IndexArray) -> FloatArray:
        def evaluate(points: FloatArray, active: IndexArray) -> FloatArray:
            distance, slack = measure_point(points, ends[active])
            return distance + weight * np.log(slack)

        penalized = FunctionObjective(evaluate, base.take(ends), len(ends))
        tolerance = min(1e-9, weight**2)
        return maximize(penalized, start, tolerance=tolerance, max_iteration_count=60).theta

    for weight in BARRIER_WEIGHTS:
        theta = run_stage(theta, weight, everything)
    is_active = measure_point(theta[:, None], everything)[1][:, 0] < 100 * weight
    if len(interior := np.flatnonzero(~is_active)):  # an extreme inside the region, as 0 is of mu²
        theta[interior] = run_stage(theta[interior], weight**2, interior)
    distance, slack = (part[:, 0] for part in measure_point(theta[:, None], everything))
    # An active barrier keeps the distance below its maximum by the barrier's weight.
    limit = center[:, 0] + unit * np.sinh(distance + weight * is_active)
    limit = np.where(np.sinh(distance) > MAX_LIMIT_IN_SE, unit * np.inf, limit)
    return np.where(slack > 0, limit, np.nan), expand(theta[:, None], everything)[:, 0]
