"""Choose how to search a `Problem`: locally or globally, and on which form of its objective."""

import numpy as np

from mlebook.estimation.problem import Problem
from mlebook.estimation.row_term import RowTerm
from mlebook.objectives.row_sum import LeastSquaresObjective
from mlebook.optimize.multistart import search
from mlebook.optimize.newton import Run, maximize
from mlebook.optimize.objective import Objective
from mlebook.typing import FloatArray

FINAL_ITERATION_COUNT = 30  # of Newton's method after Gauss–Newton, which has nearly converged
MIN_FIRTH_ROWS_PER_PARAMETER = 50  # with more rows, Firth's penalty is too weak to add a maximum


def find_best_runs(problem: Problem, starts: FloatArray) -> tuple[Objective, Run, FloatArray]:
    """Return the objective, the best runs, and the (r, p) other maxima of a single problem."""
    term, (m, _, p) = problem.term, starts.shape
    is_short = problem.observation_count.min() <= MIN_FIRTH_ROWS_PER_PARAMETER * p
    has_strong_penalty = is_short if problem.has_firth_penalty else problem.is_penalized
    is_global = (term.needs_multistart or has_strong_penalty) and not term.has_quadrature
    can_concentrate = p > 1 and isinstance(term, RowTerm) and not problem.plain_term
    sigma_index = problem.get_sigma_index() if can_concentrate else None
    assumptions = _assess_start(problem)
    while True:
        objective = problem.build_objective(is_approximate=term.has_curve)
        if sigma_index is None:
            run, maxima = search(objective, starts, is_global=is_global, **assumptions)
            if term.list_linear_predictors() and not (is_global or np.isfinite(run.value).all()):
                # A link can saturate at the start, as when a profile fixes a large coefficient.
                run, maxima = search(objective, starts, is_global=True)
            theta, path, others = run.theta, run.path, maxima.theta
        else:
            theta, path, others = _search_least_squares(problem, sigma_index, starts, is_global)
        if problem.confirm(theta[:, None]):
            break
        if term.has_quadrature:  # more nodes move the maximum only a little
            starts, assumptions = theta[:, None], {"has_exact_start": True}
    is_approximate = term.has_curve or sigma_index is not None
    if is_approximate or term.has_quadrature:  # whose error has now been measured
        objective = problem.build_objective()
        if is_approximate or not run.converged.all():
            run = maximize(objective, theta, max_iteration_count=FINAL_ITERATION_COUNT)
            run = run._replace(path=np.vstack([path[:-1], run.path]))
    return objective, run, others if m == 1 else others[:0]


def _assess_start(problem: Problem) -> dict[str, bool]:
    """Return what `search` may assume of the family's own start values."""
    if not (term := problem.plain_term) or "censored" in term.data.columns:
        return {}
    is_large = term.data.row_count >= term.family.min_reliable_row_count
    is_reliable = is_large and bool(np.isnan(problem.fixed).all())
    return {"has_exact_start": term.is_unimodal, "has_reliable_start": is_reliable}


def _search_least_squares(
    problem: Problem, sigma_index: int, starts: FloatArray, is_global: bool
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Search with sigma concentrated out. Return the best points, the path, and other maxima."""
    rest, term = problem.fix([sigma_index], np.ones((1, 1))), problem.term
    assert isinstance(term, RowTerm)
    is_free, starts = np.isnan(rest.fixed[0]), np.delete(starts, sigma_index, axis=2)
    squares = LeastSquaresObjective(term.model, term.data, is_free, is_approximate=True)
    run, maxima = search(rest.restrict(squares), starts, is_global=is_global)
    sigma = squares.compute_sigma(run.value)
    other_sigmas = squares.compute_sigma(maxima.value) if len(starts) == 1 else 1
    return (
        np.insert(run.theta, sigma_index, sigma, axis=1),
        np.insert(run.path, sigma_index, sigma[0], axis=1),
        np.insert(maxima.theta, sigma_index, other_sigmas, axis=1),
    )
