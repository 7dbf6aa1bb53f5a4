"""Confidence intervals and profiles of a single fit, with a reason for any that is missing."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from mlebook.errors import format_values, warn
from mlebook.estimation.problem import Problem
from mlebook.estimation.solve import make_finite
from mlebook.inference import regularity
from mlebook.inference.delta_method import Quantity, propagate
from mlebook.inference.profile import MIN_IMPROVEMENT, Limits, find_parameter_limits, maximize_at
from mlebook.inference.regularity import Cutoffs, Method
from mlebook.inference.sandwich import link_estimates
from mlebook.optimize.finite_differences import get_magnitude
from mlebook.optimize.solution import Solution
from mlebook.typing import FloatArray, IndexArray

PROFILE_SIDE_POINT_COUNT = 20
OPEN_SIDE_WIDTH = 3  # how far a grid runs towards an infinite limit, in widths of its finite part
MAX_ROUNDING_DROP = 1e-9  # a smaller drop in a profile is reported as 0


def compute_wald_limits(estimate: FloatArray, se: FloatArray, cutoffs: Cutoffs) -> FloatArray:
    """Return the (m, r, 2) limits for (m, r) estimates and standard errors."""
    return estimate[..., None] + (cutoffs.wald[:, None] * se)[..., None] * np.array([-1, 1])


def compute_parameter_wald_limits(
    problem: Problem, solution: Solution, cutoffs: Cutoffs
) -> FloatArray:
    """Return the (m, p, 2) Wald limits. A robust fit's are by default symmetric on a link scale."""
    limits = compute_wald_limits(solution.theta, solution.se, cutoffs)
    if solution.sandwich and cutoffs.wald_df is not None:
        for j, (link, center, se) in enumerate(link_estimates(problem, solution)):
            limits[:, [j]] = link.invert(compute_wald_limits(center[:, None], se[:, None], cutoffs))
    return limits


def compute_derived_wald_limits(
    problem: Problem, solution: Solution, quantity: Quantity, cutoffs: Cutoffs, **options: bool
) -> FloatArray:
    """Return the (m, r, 2) Wald limits of a quantity. `options` are those of `propagate`."""
    solution = regularity.apply_variance_floor(solution, cutoffs)
    return compute_wald_limits(*propagate(quantity, solution, problem.layout, **options), cutoffs)


def require_profile(problem: Problem, solution: Solution, indices: object = slice(0)) -> None:
    """Refuse a fit whose profile cannot give an interval for these parameters."""
    regularity.require_model_based(solution, "A profile")
    regularity.require_wilks(problem, solution, "A profile interval", indices)
    regularity.require_status(solution, "A profile", "boundary", "no_maximum", "not_identified")


def require_se(solution: Solution, name: str, se: ArrayLike) -> None:
    """Refuse a Wald interval for a quantity that has no standard error."""
    if not np.isfinite(se).any():
        raise ValueError(
            f"A Wald interval needs a standard error, but {name} has none. {solution.message[0]}"
        )


def compute_interval(
    problem: Problem,
    solution: Solution,
    name: str,
    level: float,
    method: Method | None,
    asymptotic: bool,
) -> tuple[float, float]:
    """See `Fit.interval`."""
    j = problem.layout.get_index(name)
    regularity.require_enough_rows(problem, asymptotic)
    cutoffs = regularity.compute_cutoffs(problem, solution, level, asymptotic)
    if regularity.choose_method(solution, method) == "wald":
        require_se(solution, name, solution.se[0, j])
        low, high = compute_parameter_wald_limits(problem, solution, cutoffs)[0, j]
        return float(low), float(high)
    require_profile(problem, solution, j)
    if solution.status[0] == "not_identified" and np.isnan(solution.theta[0, j]):
        raise ValueError(f"{name} is not identified, so it has no interval. {solution.message[0]}")
    found = find_parameter_limits(problem, solution, np.array([j]), cutoffs)
    if "discontinuous" in found.outcome:
        raise ValueError(
            f"The likelihood falls to 0 right beside the estimate of {name}, so Wilks's theorem "
            "does not apply. If that is the end of a range, declare it in the Parameter."
        )
    low, high = explain_limits(problem, [name], found)[0]
    _report_excluded_maximum(problem, solution, cutoffs, np.array([j]), found.limit[0])
    return float(low), float(high)


def explain_limits(problem: Problem, names: Sequence[str], found: Limits) -> FloatArray:
    """Return the (r, 2) limits of a single fit, with a warning for any that is missing."""
    for name, limits, points, outcomes in zip(
        names, found.limit[0], found.point[0], found.outcome[0], strict=True
    ):
        if "better" in outcomes:
            _report_better_point(problem, name, points[list(outcomes).index("better")])
        elif np.isnan(limits).any() and not {"discontinuous", "undefined"} & {*outcomes}:
            warn(
                f"The profile of {name} could not be followed to the cutoff, so a limit is NaN. "
                "The other parameters have no regular maximum there. Try a lower level."
            )
    return found.limit[0]


def _report_better_point(problem: Problem, name: str, point: FloatArray) -> None:
    values = format_values(dict(zip(problem.layout.labels, point, strict=True)))
    warn(
        f"The profile of {name} found a better point than the fit, at {values}. "
        "No interval can be measured from this fit. If a scale there is near 0, the likelihood is "
        "unbounded: fix a parameter, or use a Wald interval. Otherwise fit again from there."
    )


def _report_excluded_maximum(
    problem: Problem, solution: Solution, cutoffs: Cutoffs, indices: IndexArray, limits: FloatArray
) -> None:
    """Warn if a lower maximum is above the cutoff, but outside some of the (r, 2) limits."""
    for point in solution.other_maxima:
        is_outside = (point[indices] < limits[:, 0]) | (point[indices] > limits[:, 1])
        if not is_outside.any():
            continue
        drop = solution.value[0] - problem.build_objective().evaluate_at(point[None])[0]
        if MIN_IMPROVEMENT < drop < cutoffs.profile[0] ** 2 / 2:  # a tie is only a relabelling
            values = {problem.layout.labels[j]: point[j] for j in indices[is_outside].tolist()}
            warn(
                f"Another maximum, at {format_values(values)}, is above the cutoff but outside the "
                "interval, so the confidence set has more than one part. See fit.local_maxima."
            )
            return


def _describe_interval(cutoffs: Cutoffs, method: Method, is_sigma: bool) -> str:
    """Return the kind of interval, and its reference distribution if that is not the normal."""
    df = cutoffs.wald_df if method == "wald" else cutoffs.profile_df
    reference = "t(" if method == "wald" else "χ²(" if is_sigma else "F(1, "
    suffix = "" if df is None else f", {reference}{df[0]:g})"
    return f"{100 * cutoffs.level:g}% {method}{suffix}"


def summarize(
    problem: Problem, solution: Solution, level: float, method: Method | None, asymptotic: bool
) -> pd.DataFrame:
    """See `Fit.summary`."""
    method, labels = regularity.choose_method(solution, method), problem.layout.labels
    cutoffs = regularity.compute_cutoffs(problem, solution, level, asymptotic)
    # Where there is no interval the table has NaN, and `interval` gives the reason.
    is_valid = np.full(len(labels), asymptotic or regularity.has_enough_rows(problem))
    limits = np.full((len(labels), 2), np.nan)
    if method == "wald":
        limits[is_valid] = compute_parameter_wald_limits(problem, solution, cutoffs)[0, is_valid]
    else:
        regularity.require_model_based(solution, "A profile")
        is_valid &= ~regularity.find_support_edges(problem, solution)
        indices = np.flatnonzero(is_valid & (not problem.has_fractional_weights))
        found = find_parameter_limits(problem, solution, indices, cutoffs)
        limits[indices] = explain_limits(problem, [labels[j] for j in indices], found)
        _report_excluded_maximum(problem, solution, cutoffs, indices, found.limit[0])
    cells = np.column_stack([solution.theta[0], solution.se[0], limits])
    index, sigma_index = pd.Index(labels, name="parameter"), problem.get_sigma_index()
    kinds = [_describe_interval(cutoffs, method, j == sigma_index) for j in range(len(labels))]
    table = pd.DataFrame(cells, index, ["estimate", "se", "low", "high"])
    return table.assign(interval=kinds, status=solution.status[0])


def compute_profile(
    problem: Problem, solution: Solution, name: str, values: ArrayLike | None, level: float
) -> pd.DataFrame:
    """See `Fit.profile`."""
    regularity.require_model_based(solution, "A profile")
    regularity.require_status(solution, "A profile", "boundary", "no_maximum", "not_identified")
    layout, j = problem.layout, problem.layout.get_index(name)
    values = _choose_grid(problem, solution, j, level) if values is None else values
    grid = np.asarray(values, dtype=float).ravel()
    if not grid.size:
        raise ValueError(f"Give at least one value at which to fix {name}.")
    for value in np.min(grid), np.max(grid):
        layout.pack_partial({name: value})  # refuses a value outside the range
    owners = np.zeros(len(grid), dtype=np.intp)
    found = maximize_at(problem, solution, owners, j, grid, solution.point[owners])
    failure_count = len(grid)
    # Each failure is retried from the nearest success.
    while 0 < (is_failed := ~(found.has_supremum & np.isfinite(found.value))).sum() < failure_count:
        failure_count = is_failed.sum()
        nearest = np.abs(grid[is_failed, None] - grid[~is_failed]).argmin(axis=1)
        start = found.point[~is_failed][nearest]
        retried = maximize_at(problem, solution, owners[is_failed], j, grid[is_failed], start)
        found.put(is_failed, retried)
    loglik = np.where(found.has_supremum, found.value, np.nan)
    drop = solution.value[0] - loglik
    if len(higher := np.flatnonzero((drop < -MIN_IMPROVEMENT) & np.isfinite(drop))):
        _report_better_point(problem, name, found.point[higher[drop[higher].argmin()]])
    drop[np.abs(drop) < MAX_ROUNDING_DROP], found.theta[:, j] = 0, grid
    order = [j, *np.delete(np.arange(len(layout.labels)), j)]
    columns = [*(layout.labels[k] for k in order), "loglik", "drop"]
    return pd.DataFrame(np.column_stack([found.theta[:, order], loglik, drop]), columns=columns)


def _choose_grid(problem: Problem, solution: Solution, j: int, level: float) -> FloatArray:
    """Return values that span the profile interval, or a few times its finite part."""
    require_profile(problem, solution, j)
    cutoffs = regularity.compute_cutoffs(problem, solution, level, False)
    estimate = solution.theta[0, j]
    limits = find_parameter_limits(problem, solution, np.array([j]), cutoffs).limit[0, 0]
    known = [*limits, estimate]
    if not np.isfinite(estimate):
        narrow = cutoffs._replace(profile=cutoffs.profile / 3)
        known += list(find_parameter_limits(problem, solution, np.array([j]), narrow).limit[0, 0])
    known = [value for value in known if np.isfinite(value)] or [make_finite(solution.point)[0, j]]
    low, high = min(known), max(known)
    width = high - low or 0.1 * get_magnitude(low)
    margins = np.where(np.isfinite(limits), 0, OPEN_SIDE_WIDTH * width)
    low = max(low - margins[0], problem.layout.lower[j])
    high = min(high + margins[1], problem.layout.upper[j])
    middle = estimate if low < estimate < high else (low + high) / 2
    below = np.linspace(low, middle, PROFILE_SIDE_POINT_COUNT, endpoint=False)
    return np.concatenate([below, np.linspace(middle, high, PROFILE_SIDE_POINT_COUNT + 1)])
