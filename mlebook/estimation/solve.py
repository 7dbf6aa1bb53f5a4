"""The one way to maximise a `Problem`.

1. Exact conditions identify the data sets that have no maximum.
2. Newton's method runs from the start values, with further starts unless the maximum is unique.
3. Each maximum is verified.
4. Only the problems that fail are examined further: for a declared limit, for separation, for an
   active constraint, and last by the general diagnosis.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from mlebook.data.grouping import merge_equal_counts
from mlebook.estimation import reports
from mlebook.estimation.conditioning import Conditioning, condition, describe_aliasing
from mlebook.estimation.constraint_boundary import solve_at_constraints
from mlebook.estimation.hierarchical import HierarchicalTerm
from mlebook.estimation.problem import Problem
from mlebook.estimation.row_term import RowTerm
from mlebook.estimation.search import find_best_runs
from mlebook.estimation.separation import describe_separation, find_separation
from mlebook.estimation.term import DirectTerm
from mlebook.optimize.diagnosis import diagnose
from mlebook.optimize.linalg import compute_axes
from mlebook.optimize.multistart import DISTINCT_GAP, TIE
from mlebook.optimize.newton import Run, maximize
from mlebook.optimize.regularity import has_infinite_precision, is_regular_maximum
from mlebook.optimize.solution import ANSWERED, Solution
from mlebook.optimize.verification import verify
from mlebook.typing import BoolArray, FloatArray, IndexArray

LARGE_VALUE = 1e6  # stands for an infinite estimate where a search needs a start
PENALIZED_START_FRACTION = 0.9  # of the way from the declared start to the family's estimate
MAX_RELATIVE_DISTANCE, MAX_DISTANCE = 1e-3, 1e-6  # between the ends of two runs to one maximum
INFINITE_PRIOR = (
    "The prior's density is infinite at a bound that the data allow, so no value is best. "
    "Use a prior whose density is finite there."
)
IMPOSSIBLE_PRIOR = "The log prior is not finite at the start or at any other point tried."
FRACTIONAL_WEIGHTS = (
    "Some weights are not whole numbers, so they are not frequencies and there are no standard "
    "errors. For known measurement errors, pass sigma= in place of weights."
)


def solve(problem: Problem, start: FloatArray | None = None) -> Solution:
    """Maximise and diagnose every data set. An (m, p) `start` is a similar problem's maximum."""
    term, m = problem.term, max(problem.count, 0 if start is None else len(start))
    if not len(problem.free):
        nothing = np.empty((m, 0))
        value = np.fmax(problem.build_objective().evaluate_at(nothing), -np.inf)
        solution = Solution.create(nothing, value)
        reports.report_impossible(problem, solution)
    elif isinstance(term, DirectTerm):
        whole = None if start is None else problem.expand(start)
        solution = term.solve(problem.fixed, whole).select(problem.free)
    else:
        solution = _solve_from_starts(_merge_rows(problem), start, m)
    if problem.has_fractional_weights:
        is_fractional = np.broadcast_to((term.data.get_weights() % 1).any(axis=1), m)
        messages = _join_messages(solution.message, FRACTIONAL_WEIGHTS)
        solution.has_se[is_fractional] = False
        solution.message[is_fractional] = messages[is_fractional]
    return solution


def solve_with_fixed(problem: Problem, indices: IndexArray, point: FloatArray) -> Solution:
    """Maximise with some free parameters fixed as in (m, p) `point`, where the others start."""
    others = np.setdiff1d(np.arange(point.shape[1]), indices)
    return solve(problem.fix(indices, point[:, indices]), point[:, others]).embed(point, others)


def refine_maxima(problem: Problem, solution: Solution) -> tuple[FloatArray, FloatArray]:
    """Return the (r, p) distinct maxima of one problem and their values, the estimate first."""
    is_answered = solution.has_status(*ANSWERED)
    theta, value = solution.theta[is_answered], solution.value[is_answered]
    if isinstance(term := problem.term, DirectTerm):
        solution = term.solve(problem.fixed, None, lists_maxima=True).select(problem.free)
    if not solution.other_maxima:
        return theta, value
    objective, points = problem.build_objective(), np.array(solution.other_maxima)
    values = objective.evaluate_at(points)
    if not isinstance(term, DirectTerm):  # the search stopped these runs early
        run = maximize(objective, points)
        is_regular = is_regular_maximum(objective, run, points)
        points, values = run.theta[is_regular], run.value[is_regular]
    for i in np.argsort(-values):
        is_near = np.isclose(theta, points[i], MAX_RELATIVE_DISTANCE, MAX_DISTANCE).all(axis=1)
        is_near |= isinstance(term, DirectTerm)  # whose components may be in any order
        if not (is_near & (np.abs(value - values[i]) < DISTINCT_GAP)).any():
            theta, value = np.vstack([theta, points[i]]), np.append(value, values[i])
    return theta, value


def make_finite(point: FloatArray) -> FloatArray:
    """Return a point to start from, with large numbers in place of infinite ones."""
    return np.nan_to_num(point, posinf=LARGE_VALUE, neginf=-LARGE_VALUE)


def _join_messages(first: Any, second: Any) -> Any:
    """Join two messages with a space. Either may be an (m,) array, and any may be empty."""
    return np.array([f"{a} {b}".strip() for a, b in np.broadcast(first, second)], dtype=object)


def _merge_rows(problem: Problem) -> Problem:
    """Return a problem of plain counts with a frequency table in place of its rows."""
    term = problem.term
    is_discrete = isinstance(term, RowTerm) and term.is_plain and term.family.support.is_discrete
    if is_discrete and len(term.data.columns) == 1:
        return problem.with_term(term.with_data(merge_equal_counts(term.data)))
    return problem


def _choose_starts(problem: Problem, start: FloatArray | None, m: int) -> FloatArray:
    """Return (m, starts, p) starts, the preferred one first."""
    term = problem.term
    if isinstance(term, HierarchicalTerm):
        if start is None:
            count = term.effects.first_sd_index
            pooled = Problem(term.pool(), problem.name, problem.fixed[:, :count])
            estimates = pooled.expand(solve(pooled).theta)
            start = term.estimate_start(estimates, problem.fixed)[:, problem.free]
        return make_finite(start)[:, None]
    starts = term.propose_starts(problem.fixed, is_warm=start is not None)[..., problem.free]
    starts = np.broadcast_to(starts, (m, *starts.shape[1:]))
    if problem.is_penalized and replace(problem, priors=()).plain_term:
        # The family's start may be a limit, which the prior is there to rule out.
        default, fraction = np.tile(problem.layout.start, (m, 1, 1)), PENALIZED_START_FRACTION
        blend = fraction * starts + (1 - fraction) * default
        starts = np.hstack([np.where(np.isfinite(starts), blend, default), default])
    if start is None or (term.is_unimodal and problem.plain_term):
        return starts
    starts = np.hstack([make_finite(start)[:, None], starts])
    if term.is_unimodal and not problem.is_penalized:
        best = problem.build_objective().evaluate_finite(starts).argmax(axis=1)
        return starts[np.arange(m), best][:, None]
    return starts


def _solve_from_starts(problem: Problem, start: FloatArray | None, m: int) -> Solution:
    starts = _choose_starts(problem, start, m)
    solution, is_solved = Solution.create(starts[:, 0], np.full(m, np.nan)), np.zeros(m, dtype=bool)
    if term := problem.plain_term:
        conditions = term.family.check_existence(term.sample, term.get_fixed_values(problem.fixed))
        is_solved = reports.report_nonexistence(problem, conditions, solution)
        is_solved |= _solve_at_limits(problem, solution, ~is_solved)
    if len(rest := np.flatnonzero(~is_solved)):
        subset = problem.take(rest) if is_solved.any() else problem
        solution.put(rest, _solve_numerically(subset, starts[rest]))
    if isinstance(problem.term, HierarchicalTerm) and problem.term.effects.pairs:
        _retry_correlations(problem, problem.term, solution)
    if len(problem.free) < problem.fixed.shape[1]:
        reports.report_impossible(problem, solution)
    return solution


def _retry_correlations(problem: Problem, term: HierarchicalTerm, solution: Solution) -> None:
    """Search again where the random effects' covariance is on a boundary or partly fixed."""
    first, count = term.effects.first_sd_index, len(term.effects.indices)
    theta = problem.expand(solution.point)
    is_restricted = term.layout.find_at_bounds(theta) | ~np.isnan(problem.fixed)
    is_suspect = is_restricted[:, first:].any(axis=1)
    # A correlation needs two effects that are not fixed at 0.
    is_suspect &= (problem.fixed[:, first : first + count] != 0).sum(axis=1) > 1
    if len(indices := np.flatnonzero(is_suspect & np.isfinite(solution.value))):
        subset = problem.take(indices)
        starts = term.take(indices).vary_correlations(make_finite(theta[indices]), subset.fixed)
        found = _solve_numerically(subset, starts[..., problem.free])
        is_better = found.value > solution.value[indices] + TIE + term.quadrature.error
        solution.put(indices[is_better], found.take(is_better))


def _solve_at_limits(problem: Problem, solution: Solution, is_pending: BoolArray) -> BoolArray:
    """Solve the problems whose points are at a declared limit, or are no better than it.

    `solution` holds the points. Its values are all NaN if the points are only starts.
    """
    theta, value, default = solution.point.copy(), solution.value.copy(), problem.layout.start
    is_solved = np.zeros(len(theta), dtype=bool)
    for index, limit, message, idle_indices in problem.term.list_limits():
        if (j := problem.find_free_index(index)) is None or not (is_pending & ~is_solved).any():
            continue
        idle = np.flatnonzero(np.isin(problem.free, idle_indices))
        point, is_at_limit = theta.copy(), theta[:, j] == limit
        point[:, j], point[:, idle] = limit, default[idle]
        if np.isfinite(value[is_pending]).all():
            objective = problem.build_objective()
            is_at_limit = objective.evaluate_at(point) >= value - TIE - objective.noise
            if is_at_limit.any() and np.isfinite(limit):  # unless the parameter has no effect
                inside = theta.copy()
                inside[:, j] = (default[j] + theta[:, j]) / 2
                has_effect = np.abs(objective.evaluate_at(inside) - value) > TIE
                is_at_limit &= has_effect & np.isfinite(theta[:, j])
        if len(indices := np.flatnonzero(is_at_limit & is_pending & ~is_solved)):
            fixed = np.append(j, idle)
            found = solve_with_fixed(problem.take(indices), fixed, point[indices])
            found.theta[:, idle], found.has_se[:, fixed] = np.nan, False
            found.status[found.has_status(*ANSWERED)] = "boundary"
            found.message = _join_messages(message, found.message)
            if problem.is_penalized:
                found.mark(found.value == np.inf, "no_maximum", INFINITE_PRIOR)
            solution.put(indices, found)
            is_solved[indices] = True
    return is_solved


def _solve_numerically(problem: Problem, starts: FloatArray) -> Solution:
    term = problem.plain_term
    names = term.family.nonsmooth_names if term and not term.is_censored else ()
    if term and (exact := [j for j, label in enumerate(problem.layout.labels) if label in names]):
        solution = solve_with_fixed(problem, np.array(exact), starts[:, 0])
        solution.mark(solution.status == "ok", "ok", term.family.nonsmooth_message, no_se=exact)
        return solution
    conditioning = condition(problem)
    if conditioning.is_aliased.any():
        return _solve_aliased(problem, starts, conditioning)
    conditioned, conditioned_starts = conditioning.problem, conditioning.from_original(starts)
    objective, run, others = find_best_runs(conditioned, conditioned_starts)
    is_unimodal = problem.term.is_unimodal and not problem.is_penalized
    solution, passed = verify(objective, run, is_unimodal=is_unimodal)
    passed &= ~has_infinite_precision(objective, run, conditioned_starts[:, 0])
    if problem.has_firth_penalty:  # its standard errors use the unpenalised information
        plain = conditioned.build_objective(is_penalized=False).compute_derivatives(solution.theta)
        solution.axes = np.nan_to_num(compute_axes(plain.information))
    solution.theta = conditioning.to_original(solution.theta[:, None])[:, 0]
    solution.point, solution.axes = solution.theta.copy(), conditioning.to_original(solution.axes)
    solution.path = conditioning.to_original(solution.path[None])[0]
    solution.other_maxima = list(conditioning.to_original(others[None])[0])
    if problem.has_firth_penalty:
        solution.value = problem.build_objective().evaluate_at(solution.theta)
    passed |= reports.report_exact_fits(problem, solution)
    if len(failed := np.flatnonzero(~passed)):
        subset, run = problem.take(failed), run.take(failed)
        if conditioning.basis is not None:
            run = maximize(subset.build_objective(), solution.theta[failed], max_iteration_count=0)
        path, other_maxima = solution.path, solution.other_maxima
        solution.put(failed, _examine(subset, run, starts[failed, 0]))
        solution.path = np.vstack([path[:-1], solution.point[:1]])
        solution.other_maxima = other_maxima
    reports.qualify_maxima(problem, solution)
    return solution


def _solve_aliased(problem: Problem, starts: FloatArray, conditioning: Conditioning) -> Solution:
    """Solve with the redundant coefficients fixed at 0, and withdraw the aliased estimates."""
    (m, _, p), labels = starts.shape, np.array(problem.layout.labels)
    solution = Solution.create(starts[:, 0], np.zeros(m))
    masks = np.hstack([conditioning.is_aliased, conditioning.is_redundant])
    for pattern in np.unique(masks, axis=0):  # the data sets with one pattern are solved together
        indices = np.flatnonzero(np.broadcast_to((masks == pattern).all(axis=1), m))
        (is_aliased, is_redundant), zeros = np.split(pattern, 2), np.zeros((len(indices), p))
        reduced = problem.take(indices).fix(np.flatnonzero(is_redundant), zeros[:, is_redundant])
        found = solve(reduced).embed(zeros, np.flatnonzero(~is_redundant))
        if is_aliased.any():
            cause = describe_aliasing(labels[is_aliased].tolist())
            found.status[found.has_status(*ANSWERED)] = "not_identified"
            found.message = _join_messages(found.message, cause)
            found.theta[:, is_aliased], found.has_se[:, is_aliased] = np.nan, False
        solution.put(indices, found)
    return solution


def _examine(problem: Problem, run: Run, start: FloatArray) -> Solution:
    """Find the cause for runs that failed verification."""
    solution, term = Solution.create(run.theta, run.value), problem.term
    is_solved = _solve_at_limits(problem, solution, np.isfinite(run.value))
    for i in np.flatnonzero(~is_solved)[:, None] if term.list_linear_predictors() else ():
        if separation := find_separation(single := problem.take(i), run.theta[i[0]]):
            found = solve_with_fixed(single, separation.redundant, run.theta[i])
            found.theta[0, separation.undetermined] = separation.limits
            message = describe_separation(single, separation)
            found.mark(0, "no_maximum", message, no_se=separation.undetermined)
            solution.put(i, found)
            is_solved[i] = True
    if (plain := problem.plain_term) and not is_solved.any():
        estimates = plain.layout.unpack(problem.expand(run.theta))
        fixed = plain.get_fixed_values(problem.fixed)
        causes = plain.family.explain_failure(plain.sample, estimates, fixed)
        is_solved = reports.report_nonexistence(problem, causes, solution)
    if len(rest := np.flatnonzero(~is_solved)):
        found, subset = solution.take(rest), problem.take(rest)
        is_constrained = solve_at_constraints(subset, run.theta[rest], start[rest], found)
        if len(last := rest[~is_constrained]):
            objective, labels = problem.take(last).build_objective(), problem.layout.labels
            found.put(~is_constrained, diagnose(objective, run.take(last), start[last], labels))
        if plain:
            reports.interpret_for_family(subset, plain.take(rest), found)
        solution.put(rest, found)
    if problem.is_penalized:
        loglik = problem.build_objective(is_penalized=False).evaluate_at(start)
        is_excluded = np.isfinite(loglik) & ~(solution.value > -np.inf)
        solution.mark(is_excluded, "not_converged", IMPOSSIBLE_PRIOR)
    if error := term.get_hidden_error():
        solution.message[solution.status == "not_converged"] += f" The function raised {error}"
    return solution
