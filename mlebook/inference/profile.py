"""Profile likelihood intervals for single parameters (chapter 7).

A limit is where the log-likelihood, maximised over the other parameters, lies z²/2 below its
maximum. `newton_limits` finds most. The rest are bracketed, with a full maximisation at each step,
which needs no derivatives and no regular maximum.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy.special import chdtri

from mlebook.estimation.problem import Problem
from mlebook.estimation.solve import make_finite, solve_with_fixed
from mlebook.inference.newton_limits import StandardizedObjective, iterate_to_limits
from mlebook.inference.regularity import Cutoffs, is_smooth
from mlebook.optimize.finite_differences import get_magnitude
from mlebook.optimize.solution import Solution
from mlebook.typing import EPSILON, AnyArray, BoolArray, FloatArray, IndexArray

MIN_IMPROVEMENT = 1e-3  # a profile that rises this far above the fit has found another maximum
# A limit this many standard errors from Wald's shows a likelihood far from quadratic. The other
# parameters may then have a second maximum, so the limit is checked by a full search.
MAX_TRUSTED_DEVIATION = 0.5
MIN_TRUSTED_ROWS_PER_PARAMETER = 10  # with fewer rows, every limit is checked in that way
MAX_STRIDE_COUNT = 40  # a profile above the cutoff after so many tenfold strides never crosses
MAX_ROOT_ERROR = 0.01  # a larger gap across a tight bracket is a discontinuity
# Each value at which the other parameters have no maximum halves the bracket, and is slow to fit.
MAX_FAILURE_COUNT = 10
ROOT_TOLERANCES = {"fatol": 1e-7, "xrtol": 4 * EPSILON}  # seven digits of z, or every digit
MIN_BRACKET_FRACTION = 1e-14  # of its first width, at which a bracket around 0 stops shrinking
MAX_RESTART_COUNT = 4  # a poor start can make a value seem outside, so a search may resume
# A profile that has fallen this far, and that a stride then changes by this fraction, is level.
MIN_LEVEL_ROOT, MAX_LEVEL_CHANGE = 0.1, 1e-5
MAX_PERIODIC_GAP = 1e-3  # between a row's log-likelihoods at the two bounds of an angle
MAX_ROUNDED_GAP = 1e3 * EPSILON  # relative; a smaller gap to a bound has under three digits
LARGEST_CENTER = 1e12  # where the search begins from an infinite estimate


class Limits(NamedTuple):
    """The lower and upper limit for each of m data sets and r quantities."""

    limit: FloatArray  # (m, r, 2)
    point: FloatArray  # (m, r, 2, p) where each search ended
    outcome: AnyArray  # (m, r, 2): "", or else "better", "discontinuous" or "undefined"

    @classmethod
    def create(cls, m: int, r: int, p: int) -> "Limits":
        """Return limits that have not been found yet."""
        shape = m, r, 2
        return cls(np.full(shape, np.nan), np.zeros((*shape, p)), np.full(shape, "", dtype=object))


def maximize_at(
    problem: Problem,
    solution: Solution,
    owners: IndexArray,
    index: int,
    values: FloatArray,
    start: FloatArray,
) -> Solution:
    """Maximise the numbered data sets with one parameter at `values`, from nearby (e, p) points."""
    subset, start = problem.take(owners), make_finite(start)
    layout, is_fixed = problem.layout, np.arange(start.shape[1]) == index
    plain = np.where(is_fixed, values[:, None], start)
    if not layout.constraint_count:
        # Near the maximum, the other parameters follow their regression on this one.
        cov = solution.take(owners).cov[:, index]
        change = cov / cov[:, index, None] * (values - start[:, index])[:, None]
        moved = start + np.nan_to_num(change, posinf=0, neginf=0)
        moved = np.where(is_fixed, plain, moved.clip(layout.lower, layout.upper))
        logliks = subset.build_objective().evaluate_finite(np.stack([plain, moved], axis=1))
        plain = np.where((logliks[:, 1] > logliks[:, 0])[:, None], moved, plain)
    return solve_with_fixed(subset, np.array([index]), plain)


def find_parameter_limits(
    problem: Problem, solution: Solution, indices: IndexArray, cutoffs: Cutoffs
) -> Limits:
    """Return the profile limits of the parameters with these indices, in each data set."""
    m, p = solution.theta.shape
    found = Limits.create(m, len(indices), p)
    has_failed = solution.has_status("not_converged", "invalid_data")
    has_maximum = np.isfinite(solution.value) & ~has_failed
    is_unidentified = solution.has_status("not_identified")
    is_aliased = np.isnan(solution.theta[:, indices]) & is_unidentified[:, None]
    is_pending = has_maximum[:, None] & ~is_aliased
    found.outcome[~is_pending] = "undefined"
    if cutoffs.profile_df is not None:  # n sigma² / σ² is χ² on the residual degrees of freedom
        tails = np.array([1 - cutoffs.level, 1 + cutoffs.level]) / 2
        ratios = problem.observation_count[:, None] / chdtri(cutoffs.profile_df[:, None], tails)
        owners, items = np.nonzero(is_pending & (indices == problem.get_sigma_index()))
        sigma = solution.point[owners, indices[items], None]
        found.limit[owners, items] = sigma * np.sqrt(ratios[owners])
        is_pending[owners, items] = False
    is_regular = is_pending & (solution.has_status("ok") & solution.has_se.all(axis=1))[:, None]
    if is_regular.any() and is_smooth(problem) and not problem.layout.constraint_count:
        _fill_by_newton(problem, solution, indices, cutoffs, is_regular, found)
    for item, index in enumerate(indices.tolist()):
        owners, ends = np.nonzero(np.isnan(found.limit[:, item]) & is_pending[:, item, None])
        if len(owners):
            side, z = 2.0 * ends - 1, cutoffs.profile[owners]
            search = BracketSearch(problem, solution, index, owners, side, z)
            for target, source in zip(found, search.run(), strict=True):
                target[owners, item, ends] = source
    found.limit[np.isin(found.outcome, ["better", "discontinuous"]).any(axis=2)] = np.nan
    return found


def _fill_by_newton(
    problem: Problem,
    solution: Solution,
    indices: IndexArray,
    cutoffs: Cutoffs,
    is_chosen: BoolArray,
    found: Limits,
) -> None:
    """Store the limits that Newton's method finds for an (m, r) mask, unless they are refuted."""
    owners, items, ends = np.nonzero(is_chosen[..., None].repeat(2, axis=2))
    z, max_loglik, p = cutoffs.profile[owners], solution.value[owners], len(problem.free)
    inner = problem.build_objective().take(owners)
    objective = StandardizedObjective(inner, solution.theta[owners], solution.axes[owners])

    def get_parameter(points: FloatArray, active: IndexArray) -> FloatArray:
        return points[np.arange(len(active)), :, indices[items[active]]]

    limit, point, deviation = iterate_to_limits(
        objective, max_loglik, get_parameter, 2.0 * ends - 1, z
    )
    if p > 1 and (problem.is_penalized or not problem.term.is_unimodal):
        is_doubtful = np.isfinite(limit) & ((deviation > MAX_TRUSTED_DEVIATION) | is_small(problem))
        ceiling = max_loglik - z**2 / 2 + MIN_IMPROVEMENT
        for item in np.unique(items[is_doubtful]):
            e = np.flatnonzero(is_doubtful & (items == item))
            best = maximize_at(problem, solution, owners[e], int(indices[item]), limit[e], point[e])
            limit[e[(best.value > ceiling[e]) & (best.value < np.inf)]] = np.nan
    found.limit[owners, items, ends], found.point[owners, items, ends] = limit, point


def is_small(problem: Problem) -> bool:
    """Return whether there are too few rows for each parameter to trust a quadratic."""
    return problem.observation_count.min() < MIN_TRUSTED_ROWS_PER_PARAMETER * len(problem.free)


class BracketSearch:
    """Move away from the estimate until the profile is below the cutoff, then find the root."""

    def __init__(
        self,
        problem: Problem,
        solution: Solution,
        index: int,
        owners: IndexArray,
        side: FloatArray,
        z: FloatArray,
    ) -> None:
        self.problem, self.solution, self.index = problem, solution, index
        self.owners, self.side, self.z = owners, side, z
        self.bound = np.where(side < 0, problem.layout.lower[index], problem.layout.upper[index])
        self.point = solution.point[owners]  # at the last value that is inside the interval
        # Where there is no maximum, the point may be only a start value, far below the supremum.
        estimate = solution.theta[owners, index]
        loglik = problem.take(owners).build_objective().evaluate_at(self.point)
        is_outside = (loglik < solution.value[owners] - z**2 / 2) & ~np.isnan(estimate)
        self.inner = np.where(is_outside, estimate, self.point[:, index])
        self.inner = self.inner.clip(-LARGEST_CENTER, LARGEST_CENTER)
        self.inner_root = np.zeros(len(z))
        self.limit, self.outcome = np.full(len(z), np.nan), np.full(len(z), "", dtype=object)
        self.failure_count = np.zeros(len(z), dtype=int)
        self.stride = z * solution.se[owners, index]
        self.stride = np.where(self.stride > 0, self.stride, 0.1 * get_magnitude(self.inner))

    def _compute_excess(self, values: FloatArray, ends: IndexArray) -> FloatArray:
        """Return the root of twice the drop, less z. An end moves to any value that is inside."""
        owners, start = self.owners[ends], self.point[ends]
        values = np.where(np.isnan(values), self.inner[ends], values)  # after find_root fails
        found = maximize_at(self.problem, self.solution, owners, self.index, values, start)
        drop = self.solution.value[owners] - found.value
        root = np.sqrt(2 * drop.clip(0))
        # A search that stopped early shows only that the profile is no lower than its value.
        is_stopped = ~found.has_supremum | self._is_rounded_to_bound(found.point)
        is_unfinished = is_stopped & (root > self.z[ends]) & (drop < np.inf)
        root[is_unfinished | (drop == -np.inf)] = np.nan
        self.failure_count[ends] += np.isnan(root)
        is_further = (root < self.z[ends]) & (self.side[ends] * (values - self.inner[ends]) > 0)
        inside = ends[is_further]
        self.inner[inside], self.inner_root[inside] = values[is_further], root[is_further]
        self.point[inside] = found.point[is_further]
        self.outcome[ends[np.isfinite(drop) & (drop < -MIN_IMPROVEMENT)]] = "better"
        return root - self.z[ends]

    def _is_rounded_to_bound(self, point: FloatArray) -> BoolArray:
        """Return an (e,) mask of the points at which only rounding keeps a value from its bound.

        A weight cannot come closer to 1 than 1e-16, however much the likelihood would gain.
        """
        layout = self.problem.layout
        gap = np.minimum(point - layout.lower, layout.upper - point)
        is_rounded = (gap > 0) & (gap < MAX_ROUNDED_GAP * np.abs(point))
        return np.asarray(np.delete(is_rounded, self.index, axis=1).any(axis=1))

    def run(self) -> tuple[FloatArray, FloatArray, AnyArray]:
        """Return the (e,) limits, the (e, p) points there, and the (e,) outcomes."""
        estimate, pending = self.solution.theta[self.owners, self.index], np.arange(len(self.z))
        self.limit[estimate == self.bound] = self.bound[estimate == self.bound]
        self._search(pending[estimate != self.bound])
        period = self.problem.layout.upper[self.index] - self.problem.layout.lower[self.index]
        if len(wrapped := self._find_periodic(pending[self.limit == self.bound], period)):
            # An angle continues from the opposite bound.
            self.inner[wrapped] = self.bound[wrapped] - self.side[wrapped] * period
            self._search(wrapped)
            wrapped = wrapped[self.limit[wrapped] != self.bound[wrapped]]
            self.limit[wrapped] += self.side[wrapped] * period
        return self.limit, self.point, self.outcome

    def _find_periodic(self, ends: IndexArray, period: float) -> IndexArray:
        """Return the ends at which both bounds, unlike the middle, give the same distribution."""
        layout = self.problem.layout
        if not len(ends) or np.isinf(period) or layout.constraint_count:
            return ends[:0]
        points = np.repeat(self.point[ends, None], 3, axis=1)
        points[:, :, self.index] = layout.lower[self.index] + period * np.array([0, 1, 0.4])
        rows = self.problem.take(self.owners[ends]).evaluate_rows(points)
        is_same = np.abs(rows[:, 1:] - rows[:, :1]).max(axis=2) < MAX_PERIODIC_GAP
        return ends[is_same[:, 0] & ~is_same[:, 1]]

    def _search(self, pending: IndexArray) -> None:
        from scipy.optimize.elementwise import find_root

        def compute_bounded_excess(values: FloatArray, ends: Any) -> FloatArray:
            ends = ends.astype(np.intp)
            excess = np.fmin(self._compute_excess(values, ends), 2 * self.z[ends])
            is_open = (self.failure_count[ends] < MAX_FAILURE_COUNT) & (self.outcome[ends] == "")
            return np.where(is_open, excess, 0)  # 0 stops find_root

        for _ in range(MAX_RESTART_COUNT):
            pending, outer = self._bracket(pending)
            if not len(pending):
                return
            low, high = np.sort([self.inner[pending], outer], axis=0)
            tolerances: Any = ROOT_TOLERANCES | {"xatol": MIN_BRACKET_FRACTION * (high - low).min()}
            result = find_root(
                compute_bounded_excess,
                (low, high),
                args=(pending,),
                tolerances=tolerances,
                maxiter=60,
            )
            is_found = np.abs(result.f_x) < MAX_ROOT_ERROR
            self.limit[pending[is_found]] = result.x[is_found]
            self.limit[self.failure_count >= MAX_FAILURE_COUNT] = np.nan
            if not len(pending := pending[~is_found]):
                return
            low, high = (end[~is_found] for end in result.bracket)
            outer = np.where(self.side[pending] > 0, high, low)
            excess = self._compute_excess(outer, pending)
            # A fall to likelihood 0 that is not right beside the estimate ends an undeclared range.
            is_range_end = (excess == np.inf) & (self.inner_root[pending] > MAX_ROOT_ERROR)
            self.limit[pending[is_range_end]] = self.inner[pending[is_range_end]]
            self.outcome[pending[(excess == np.inf) & ~is_range_end]] = "discontinuous"
            pending = pending[excess < 0]

    def _bracket(self, active: IndexArray) -> tuple[IndexArray, FloatArray]:
        """Stride outwards. Return the ends that crossed the cutoff, and a value beyond each."""
        outer = np.full(len(self.z), np.nan)
        for _ in range(MAX_STRIDE_COUNT):
            if not len(active := active[self.outcome[active] == ""]):
                break
            inner = self.inner[active]
            root = self.inner_root[active]
            room = np.abs(self.bound - self.inner)[active]
            stride = np.minimum(self.stride[active], 0.9 * room)
            values = inner + self.side[active] * stride
            excess = self._compute_excess(values, active)
            rise = excess + self.z[active] - root
            growth = np.where(rise > 0, -1.2 * excess / rise, 10)  # aims a little past the cutoff
            self.stride[active] = stride * growth.clip(0.01, 10)
            outer[active[~(excess < 0)]] = values[~(excess < 0)]
            is_level = (root > MIN_LEVEL_ROOT) & (np.abs(rise) < MAX_LEVEL_CHANGE * root)
            is_open = (excess < 0) & (is_level | (room < 8 * EPSILON * np.abs(inner)))
            self.limit[active[is_open]] = self.bound[active[is_open]]
            active = active[(excess < 0) & ~is_open]
        else:
            self.limit[active] = self.bound[active]
        crossed = np.flatnonzero(~np.isnan(outer) & (self.outcome == ""))
        return crossed, outer[crossed]
