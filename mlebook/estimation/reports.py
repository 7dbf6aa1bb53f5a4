"""Give a `Solution` the statuses and messages that follow from what is known of its model."""

from collections.abc import Iterable
from itertools import compress
from typing import Any, cast

import numpy as np

from mlebook.errors import format_values
from mlebook.estimation.problem import Problem
from mlebook.estimation.row_term import RowTerm
from mlebook.families.sample import Nonexistence
from mlebook.optimize.diagnosis import describe_divergence, describe_unbounded
from mlebook.optimize.linalg import get_diagonal
from mlebook.optimize.solution import ANSWERED, Solution
from mlebook.typing import EPSILON, BoolArray, take_problems

MAX_DECIMAL_EXPONENT = 150  # beyond this, squares overflow or underflow
MIN_SIGMA = 10.0**-MAX_DECIMAL_EXPONENT  # a smaller sigma is 0, even if every y is
EXTREME_UNITS = "y is so large or so small that its variance cannot be stored. Change its units."


def report_impossible(problem: Problem, solution: Solution) -> None:
    """Mark the data sets that the fixed values rule out."""
    for i in np.flatnonzero(~(solution.value > -np.inf)):
        fixed = zip(problem.term.layout.labels, problem.fixed[i % len(problem.fixed)])
        values = format_values({label: value for label, value in fixed if not np.isnan(value)})
        solution.mark(i, "no_maximum", f"The data are impossible with {values}. Try other values.")
        solution.theta[i], solution.value[i] = np.nan, -np.inf


def report_nonexistence(
    problem: Problem, conditions: Iterable[Nonexistence], solution: Solution
) -> BoolArray:
    """Mark the data sets to which a condition applies, and return a mask of them."""
    is_solved = np.zeros(len(solution.theta), dtype=bool)
    for applies, message, supremum, limits, status in conditions:
        if (applies := applies & ~is_solved).any():
            solution.mark(applies, status, message)
            solution.value = np.where(applies, supremum, solution.value)
            for j, label in enumerate(problem.layout.labels):
                np.copyto(solution.theta[:, j], limits.get(label, np.nan), where=applies)
            is_solved |= applies
    return is_solved


def report_exact_fits(problem: Problem, solution: Solution) -> BoolArray:
    """Mark the fits with normal noise whose residuals are only rounding error."""
    is_exact, family = np.zeros(len(solution.theta), dtype=bool), cast(Any, problem.term.family)
    if (j := problem.get_sigma_index()) is None or problem.plain_term or family is None:
        return is_exact
    size = np.abs(family.transform(problem.term.data.y)).max(axis=1) + (family.support.lower == 0)
    if len(small := np.flatnonzero(solution.theta[:, j] <= np.sqrt(EPSILON) * size + MIN_SIGMA)):
        # Rounding each parameter moves the curve too, by an amount that the information gives.
        subset, theta = problem.take(small), solution.theta[small]
        at_unit_sigma = np.where(np.arange(theta.shape[1]) == j, 1, theta)
        derivatives = subset.build_objective(is_approximate=True).compute_derivatives(at_unit_sigma)
        squared_slopes = np.abs(get_diagonal(derivatives.information))
        sensitivity = np.abs(theta) * np.sqrt(squared_slopes / subset.observation_count[:, None])
        rounding = 4 * EPSILON * (take_problems(size, small) + np.nansum(sensitivity, axis=1))
        is_exact[small] = theta[:, j] <= rounding + MIN_SIGMA
        solution.mark(is_exact, "no_maximum", describe_unbounded({"sigma": 0}))
        solution.theta[is_exact, j], solution.value[is_exact] = 0, np.inf
    return is_exact


def interpret_for_family(problem: Problem, term: RowTerm, solution: Solution) -> None:
    """Correct the general diagnosis with what is known of a family and its responses."""
    layout = problem.layout
    for i in np.flatnonzero(solution.status == "boundary") if term.family.has_open_bounds else ():
        is_at_bound = layout.find_at_bounds(solution.theta[i])
        limits = dict(zip(compress(layout.labels, is_at_bound), solution.theta[i, is_at_bound]))
        solution.mark(i, "no_maximum", describe_divergence(limits))
    spread = term.sample.maximum - term.sample.minimum
    is_extreme = (spread > 0) & (np.abs(np.log10(spread)) > MAX_DECIMAL_EXPONENT)
    is_extreme = is_extreme & (solution.status != "ok")
    solution.mark(is_extreme, "not_converged", EXTREME_UNITS)
    solution.theta[is_extreme], solution.value[is_extreme] = np.nan, np.nan


def qualify_maxima(problem: Problem, solution: Solution) -> None:
    """Withdraw what a verified maximum still does not justify."""
    if term := problem.plain_term:
        is_regular = term.family.is_regular(**term.layout.unpack(problem.expand(solution.point)))
        if not np.all(is_regular):
            is_irregular = (solution.status == "ok") & ~is_regular
            solution.mark(is_irregular, "ok", term.family.nonsmooth_message)
    if message := problem.term.describe_inaccuracy():
        solution.mark(solution.has_status(*ANSWERED, "not_converged"), "not_converged", message)
