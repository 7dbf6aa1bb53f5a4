"""The best non-degenerate maximum of one data set, or the reason that there is none.

Components are numbered in ascending order of their first mean. With fixed values that order is a
constraint, and the maximum may be on its boundary, where two first means are equal.
"""

from dataclasses import replace

import numpy as np
from scipy.optimize import linear_sum_assignment

from mlebook.data.conversion import SHOWN_ROW_COUNT
from mlebook.data.dataset import Dataset
from mlebook.errors import name_rows
from mlebook.estimation.gaussian_mixture import components
from mlebook.estimation.gaussian_mixture.components import compute_whitener, split_point
from mlebook.estimation.gaussian_mixture.em import SAME_MAXIMUM_GAP, Run, Sample
from mlebook.estimation.gaussian_mixture.multistart import run_multistart, select_distinct
from mlebook.estimation.gaussian_mixture.newton import run_newton
from mlebook.optimize.solution import Solution
from mlebook.typing import FloatArray, IndexArray

MAX_CANDIDATE_COUNT = 8  # runs of EM that Newton's method finishes
FREE_CANDIDATE_COUNT = 2  # unconstrained maxima that are also tried, where EM is approximate
MIN_USEFUL_GAIN = 1e-4  # in log-likelihood, for which another run is worth finishing
MIN_SEPARATION = 0.01  # in standard deviations, below which two components coincide
MAX_FAILED_FRACTION = 0.8  # of the runs, above which the answer carries a caution


def get_columns(data: Dataset) -> FloatArray:
    """Return the responses, shape (m or 1, d, n)."""
    return np.ascontiguousarray(np.atleast_3d(data.y).mT)


def select_components(order: IndexArray, parameter_count: int, d: int) -> IndexArray:
    """Return the indices into `theta` that select the components in `order`."""
    parts = split_point(np.arange(parameter_count, dtype=float), d)
    return np.concatenate([part[order].ravel() for part in parts]).astype(np.intp)


def _order_components(theta: FloatArray, start: FloatArray | None, d: int) -> IndexArray:
    """Return the indices that sort the components by first mean, or match them to `start`."""
    _, means, covariances = split_point(theta, d)
    order = means[:, 0].argsort(kind="stable")
    if start is not None:  # minimise the cross-entropy from each component to its match
        _, start_means, start_covariances = split_point(start, d)
        whitener = compute_whitener(start_covariances)
        offsets = (means - start_means[:, None])[..., None]
        precisions, scatters = whitener.mT @ whitener, covariances + offsets * offsets.mT
        costs = np.einsum("iab,ijab->ij", precisions, scatters)
        if np.isfinite(costs).all():
            order = linear_sum_assignment(costs)[1]
    return select_components(order, len(theta), d)


def _has_coincident_components(theta: FloatArray, d: int) -> bool:
    """Return whether two components are almost the same distribution."""
    _, means, covariances = split_point(theta, d)
    whitener = compute_whitener(covariances)[:, None]
    shifts = whitener @ (means - means[:, None])[..., None]
    stretches = whitener @ (covariances - covariances[:, None]) @ whitener.mT
    distances = np.abs(np.concatenate([shifts, stretches], axis=-1)).max(axis=(2, 3))
    return bool(np.count_nonzero(distances < MIN_SEPARATION) > len(means))


def _refine_point(theta: FloatArray, data: Dataset, fixed: FloatArray) -> Solution | None:
    """Return the maximum that Newton's method reaches from a (p,) point, if it reaches one."""
    y, frequencies = get_columns(data)[0], data.get_weights()[0]
    d, is_fixed, identity = len(y), ~np.isnan(fixed), np.eye(len(theta))
    by_weights, by_means, _ = split_point(identity, d)
    constraints = np.vstack([by_weights.sum(axis=1), identity[is_fixed]])
    gaps = np.diff(by_means[..., 0]).T  # gaps @ theta must not be negative
    is_tied = np.zeros(len(gaps), dtype=bool)
    while True:
        active = np.vstack([constraints, gaps[is_tied]])
        path, value, axes = run_newton(theta, y, frequencies, active)
        is_violated = (gaps @ path[-1] < 0) & ~is_tied & is_fixed.any()
        if not is_violated.any():
            break
        # Return to the last feasible iterate, and go as far as the first constraint on the way.
        index = next(i for i, point in enumerate(path) if (gaps[is_violated] @ point < 0).any())
        before, after = path[max(index - 1, 0)], path[index]
        is_crossed = is_violated & (gaps @ after < 0)
        fractions = np.nan_to_num(gaps @ before / (gaps @ before - gaps @ after)).clip(0, 1)
        first = np.where(is_crossed, fractions, np.inf).argmin()
        theta, is_tied[first] = before + fractions[first] * (after - before), True
    if axes is None or _has_coincident_components(path[-1], d):
        return None
    points = np.where(is_fixed, fixed, path)
    solution = Solution.create(points[-1:], np.array([value]), (axes * ~is_fixed)[None])
    solution.path = points
    if is_tied.any():
        j = is_tied.argmax()
        message = (
            f"means[{j}, 0] equals means[{j + 1}, 0]. Components are numbered in ascending order "
            "of these means, so the maximum is on the boundary."
        )
        solution.mark(0, "boundary", message, gaps[is_tied].any(axis=0) & ~is_fixed)
    return solution


def _list_free_candidates(sample: Sample) -> list[Run]:
    """Return the best maxima without fixed values, moved to those values.

    The M step is only approximate for a partly fixed covariance matrix, so EM cannot rank the runs.
    """
    runs = run_multistart(replace(sample, fixed=np.full(len(sample.fixed), np.nan)), None)
    candidates, d = [], len(sample.y)
    for run in select_distinct(runs)[:FREE_CANDIDATE_COUNT]:
        theta = run.path[-1][_order_components(run.path[-1], None, d)]
        candidates.append(replace(run, path=[components.impose_fixed(theta, sample.fixed, d)]))
    return candidates


def find_maximum(
    data: Dataset, fixed: FloatArray, start: FloatArray | None, lists_maxima: bool
) -> Solution:
    """Maximise over rows of positive weight, given (p,) `fixed` values that are NaN where free."""
    sample = Sample.create(y := get_columns(data)[0], data.get_weights()[0], fixed)
    d = len(y)
    runs = run_multistart(sample, None if start is None else (start - sample.shift) / sample.scale)
    candidates = select_distinct(runs)[:MAX_CANDIDATE_COUNT]
    is_covariance_free = np.isnan(split_point(fixed, d)[2]).reshape(-1, d * d)
    is_approximate = (is_covariance_free.any(axis=1) & ~is_covariance_free.all(axis=1)).any()
    if is_approximate:
        candidates += _list_free_candidates(sample)
    maxima: list[tuple[float, Solution]] = []
    best_rank = -np.inf
    for run in candidates:
        gap = best_rank - run.predict_rank() - sample.log_jacobian
        is_listed = lists_maxima and run.gain < SAME_MAXIMUM_GAP < gap
        if gap > -MIN_USEFUL_GAIN and not (is_listed or is_approximate):
            continue
        path = sample.shift + sample.scale * np.array(run.path)
        if (found := _refine_point(path[-1], data, fixed)) is None:
            continue
        handicap = components.compute_handicaps(found.theta, fixed, d, sample.count).max()
        if (rank := found.value[0] - handicap) == -np.inf:
            continue
        found.path = np.vstack([path[:-1], found.path])
        if np.isnan(fixed).all():
            indices = _order_components(found.theta[0], start, d)
            found.theta, found.point = found.theta[:, indices], found.point[:, indices]
            found.axes, found.path = found.axes[..., indices], found.path[:, indices]
        maxima.append((rank, found))
        best_rank = max(best_rank, rank)
    if not maxima:
        return _explain_failure(data, fixed, sample, runs)
    best = max(maxima, key=lambda maximum: maximum[0])[1]
    best.other_maxima = [other.theta[0] for _, other in maxima if other is not best]
    if np.mean([run.rank == -np.inf for run in runs]) > MAX_FAILED_FRACTION:
        best.message[0] = best.message[0] or (
            "Most starts led to a degenerate component, and this is the best of the other maxima. "
            "Check y for outliers or tied values, and compare a fit with fewer components."
        )
    return best


def _explain_failure(data: Dataset, fixed: FloatArray, sample: Sample, runs: list[Run]) -> Solution:
    """Return a solution that explains why no run reached a non-degenerate maximum."""
    y, d, k = get_columns(data)[0], len(sample.y), sample.component_count
    run = max(runs, key=lambda run: (run.rank == -np.inf, run.value))
    solution = Solution.create(fixed[None], np.array([np.nan]))
    if run.rank > -np.inf or not np.isnan(fixed).all():
        message = (
            "EM stopped only where components coincide or collapse, or where the likelihood is "
            "too flat to confirm a maximum. Try fewer components"
        )
        advice = "." if np.isnan(fixed).all() else ", or other fixed values."
        solution.mark(0, "not_converged", message + advice)
        return solution
    theta = sample.shift + sample.scale * run.path[-1]
    responsibilities = np.nan_to_num(components.run_e_step(theta, y)[1], nan=1)
    following = components.run_m_step(responsibilities * data.get_weights(), y)
    volumes = np.nan_to_num(np.linalg.slogdet(split_point(following, d)[2])[1], nan=-np.inf)
    handicaps = components.compute_handicaps(following[None], fixed, d, sample.count)[0]
    membership = responsibilities[np.lexsort((volumes, -handicaps))[0]]
    labels = data.get_row_labels(np.flatnonzero(membership >= membership.max() / 2))
    rows = name_rows(labels, SHOWN_ROW_COUNT)
    advice = "Try fewer components, and check y for outliers or tied values."
    if sample.count < k * (d + 1):
        advice = f"At least {k * (d + 1)} observations are needed, and there are {sample.count:g}."
    message = (
        f"No start led to a non-degenerate maximum. A component collapses onto {rows}, and the "
        f"likelihood is unbounded as its variance approaches 0. {advice}"
    )
    solution.value[0] = np.inf
    solution.mark(0, "no_maximum", message)
    return solution
