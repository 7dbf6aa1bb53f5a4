"""The likelihood-ratio test, and what it shares with the other tests (chapter 8)."""

import textwrap
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import chdtr, chdtrc, fdtrc

from mlebook.data.design_matrix import INTERCEPT
from mlebook.errors import join_words
from mlebook.estimation.conditioning import condition, count_identified
from mlebook.estimation.hierarchical import HierarchicalTerm
from mlebook.estimation.problem import Problem
from mlebook.estimation.row_term import RowTerm
from mlebook.estimation.solve import make_finite, solve_with_fixed
from mlebook.inference import regularity
from mlebook.inference.comparison import list_terms, require_fewer_parameters, require_same_data
from mlebook.inference.nesting import find_embedding, find_idle
from mlebook.inference.profile import MIN_IMPROVEMENT
from mlebook.inference.regularity import USE_BOOTSTRAP, is_gaussian_mixture, is_merely_aliased
from mlebook.optimize.solution import Solution
from mlebook.typing import BoolArray, FloatArray

LR_TEST = "A likelihood-ratio test"
MIXTURE_COMPONENTS = (
    f"The χ² theory does not cover the number of components in a mixture. {USE_BOOTSTRAP}"
)
MAX_ZERO_STATISTIC = 1e-8  # a smaller statistic shows that the estimate is the null value
RANK_TOLERANCE = 1e-5  # a direction with less of a standard error is fixed by a constraint


@dataclass(frozen=True)
class HypothesisTest:
    """A ``statistic``, its degrees of freedom ``df`` and its ``pvalue``.

    The ``note`` says if the p-value is not from the χ² distribution on ``df`` degrees of freedom.

    >>> import mlebook as mle
    >>> mle.lr_test(mle.Binomial().fit(70, trials=100), p=0.5)
    Likelihood-ratio test: statistic 16.457, df 1, p-value 4.98e-05
    """

    name: str
    statistic: float
    df: float
    pvalue: float
    note: str = ""

    def __repr__(self) -> str:
        numbers = f"statistic {self.statistic:.3f}, df {self.df:g}, p-value {self.pvalue:.3g}"
        return "\n".join([f"{self.name}: {numbers}", *textwrap.wrap(self.note, 78)])


def require_likelihood_ratio(
    problem: Problem, solution: Solution, indices: Any = slice(None)
) -> None:
    """Refuse a fit that cannot be one side of a likelihood-ratio test."""
    regularity.require_model_based(solution, LR_TEST)
    regularity.require_unpenalized(problem, LR_TEST)
    regularity.require_wilks(problem, solution, LR_TEST, indices)
    regularity.require_supremum(problem, solution, LR_TEST)


def read_null(problem: Problem, null: Mapping[str, ArrayLike]) -> FloatArray:
    """Return the (p,) values under the null, with NaN for the parameters that stay free."""
    if not null:
        raise TypeError(f"Name the values under the null, as in {problem.layout.labels[0]}=0.")
    return problem.layout.pack_partial(null)


def run_lr_test(
    problem: Problem, solution: Solution, values: FloatArray, asymptotic: bool
) -> HypothesisTest:
    """Test the (p,) values, which are NaN where free, by the likelihood ratio."""
    require_likelihood_ratio(problem, solution, ~np.isnan(values))
    values = np.where(_find_vanishing_correlations(problem, values) & np.isnan(values), 0, values)
    null = solve_null(problem, solution, values, LR_TEST)
    is_tested = ~np.isnan(values)
    if not (df := count_df(problem, solution, is_tested)):
        names = join_words(np.array(problem.layout.labels)[is_tested])
        raise ValueError(f"The data cannot test {names}. {solution.message[0]}")
    return _compute_lr_pvalue(problem, solution, null, null.point[0], is_tested, df, asymptotic)


def run_nested_lr_test(
    problem: Problem, solution: Solution, reduced: Problem, null: Solution, asymptotic: bool
) -> HypothesisTest:
    """Test the fit of a model that is nested in the first by the likelihood ratio."""
    require_likelihood_ratio(problem, solution)
    require_likelihood_ratio(reduced, null)
    require_same_data([(problem, solution), (reduced, null)], LR_TEST)
    df = require_fewer_parameters(problem, reduced)
    if is_gaussian_mixture(problem) and problem.term.layout.labels != reduced.term.layout.labels:
        raise ValueError(MIXTURE_COMPONENTS)
    is_limit = np.isinf(null.theta[0]) & (null.status[0] == "boundary")
    point = find_embedding(
        problem, solution, reduced, np.where(is_limit, null.theta, null.point)[0]
    )
    if point is None:
        raise ValueError(
            f"{reduced.name} does not seem to be nested in {problem.name}: no parameter values "
            "were found that make them agree. Use mle.compare. If it is nested, name the values "
            "that make it so, as in lr_test(full, b=0)."
        )
    labels = np.array(problem.layout.labels)
    estimated = reduced.layout.list_at_bounds(null.theta[0])
    is_tested = ~np.isin(labels, reduced.layout.labels)
    if reduced.get_sigma_index() is not None:
        is_tested &= labels != "sigma"
    # A parameter that the reduced fit estimates at a bound may have another name in the full model.
    renamed = [label for label in problem.layout.list_at_bounds(point) if label not in estimated]
    is_tested &= ~np.isin(labels, renamed[: len({*estimated} - {*labels})])
    return _compute_lr_pvalue(problem, solution, null, point, is_tested, df, asymptotic)


def _find_vanishing_correlations(problem: Problem, point: FloatArray) -> BoolArray:
    """Return a (p,) mask of the correlations of a random effect whose standard deviation is 0."""
    whole, term = problem.expand(point[None, None])[0, 0], problem.term
    limits = term.list_limits() if isinstance(term, HierarchicalTerm) else ()
    reached = [limit for limit in limits if whole[limit.parameter_index] == limit.value == 0]
    return np.isin(problem.free, [j for limit in reached for j in limit.idle_indices])


def _compute_lr_pvalue(
    problem: Problem,
    solution: Solution,
    null: Solution,
    point: FloatArray,
    is_tested: BoolArray,
    df: int,
    asymptotic: bool,
) -> HypothesisTest:
    """Find the p-value, given the (p,) point of the null fit and which parameters are tested."""
    labels, null_loglik = np.array(problem.layout.labels), null.value[0]
    if null_loglik > solution.value[0] + MIN_IMPROVEMENT:
        raise ValueError(
            f"The null has log-likelihood {null_loglik:.3f}, above the full fit's "
            f"{solution.value[0]:.3f}, so that fit is only a local maximum. Fit again, starting "
            "from the null's estimates."
        )
    # The correlations of an effect that vanishes add degrees of freedom (Stram and Lee 1994).
    is_vanishing = _find_vanishing_correlations(problem, point)
    is_at_bound = np.isin(labels, problem.layout.list_at_bounds(point))
    is_idle = np.isfinite(null_loglik) & find_idle(problem, solution, point)
    is_idle &= ~condition(problem).is_aliased[0]  # `df` has left those out
    idle = labels[is_idle & ~is_vanishing & (is_tested | (is_tested & is_at_bound).any())]
    if idle.size:
        raise ValueError(
            f"Under the null, {join_words(idle)} would have no effect, so the statistic is not χ². "
            f"{USE_BOOTSTRAP}"
        )
    edges = labels[is_at_bound & is_tested & ~is_vanishing]
    others = labels[is_at_bound & ~is_tested]
    if edges.size and is_gaussian_mixture(problem):
        raise ValueError(MIXTURE_COMPONENTS)
    if edges.size and edges.size + others.size > 1:
        raise ValueError(
            f"Under the null, {join_words([*edges, *others])} are all on a boundary, so the "
            f"statistic has no standard distribution. {USE_BOOTSTRAP}"
        )
    regularity.require_enough_rows(problem, asymptotic)
    statistic = max(2 * (solution.value[0] - null_loglik), 0.0)
    sigma_index = problem.get_sigma_index()
    size = None if asymptotic else regularity.get_likelihood_ratio_size(problem)
    reference, notes = "χ²", []
    tails: list[Any] = [chdtrc(k, statistic) if k else 0.0 for k in (df, df - 1)]
    if size and (sigma_index is None or not is_tested[sigma_index]):
        excess = np.expm1(statistic / size.unit_count[0]) * size.df[0]  # (RSS₀ − RSS) / s²
        reference = "F"
        tails = [fdtrc(k, size.df[0], excess / k) if k else 0.0 for k in (df, df - 1)]
        cause = "there are few trials" if sigma_index is None else "the noise is normal"
        notes.append(
            f"The p-value is from F({df}, {size.df[0]:g}) = {excess / df:.3f}, as {cause}."
        )
    elif size and df == 1:
        squares = size.unit_count[0] * (solution.theta[0, sigma_index] / point[sigma_index]) ** 2
        tails[0] = 2 * min(chdtr(size.df[0], squares), chdtrc(size.df[0], squares))
        notes.append(
            f"The p-value is from both tails of χ²({size.df[0]:g}), as the noise is normal."
        )
    if edges.size:
        notes.append(
            f"The null puts {edges[0]} on the boundary of its range, so the p-value is from a "
            f"half-and-half mixture of {reference} distributions with {df - 1} and {df} degrees of "
            "freedom."
        )
        is_zero = statistic < MAX_ZERO_STATISTIC  # the estimate is on the boundary half the time
        statistic, tails = (0.0, [1.0]) if is_zero else (statistic, [sum(tails) / 2])
    elif others.size:
        notes.append(
            f"The null fit has {join_words(others)} on a boundary, so the p-value is approximate. "
            f"{USE_BOOTSTRAP}"
        )
    note = " ".join(notes)
    return HypothesisTest("Likelihood-ratio test", float(statistic), df, float(tails[0]), note)


def solve_null(problem: Problem, solution: Solution, values: FloatArray, purpose: str) -> Solution:
    """Refit with the (p,) values fixed, and refuse a null that has no usable maximum."""
    layout, is_fixed, estimate = problem.layout, ~np.isnan(values), make_finite(solution.point)
    fixed, free = np.flatnonzero(is_fixed), np.flatnonzero(~is_fixed)
    restricted = problem.fix(fixed, values[None, fixed])
    if is_gaussian_mixture(problem) and layout.list_at_bounds(values):
        raise ValueError(MIXTURE_COMPONENTS)
    null = solve_with_fixed(problem, fixed, np.where(is_fixed, values, estimate))
    is_failed = not (null.has_supremum[0] and np.isfinite(null.value[0]))
    if is_failed and np.isfinite(values[is_fixed]).all():
        point = estimate  # the jump may have left the support, so it is repeated in short steps
        for fraction in np.linspace(0.1, 1, 10):
            start = np.where(is_fixed, (1 - fraction) * estimate + fraction * values, point)
            null = solve_with_fixed(problem, fixed, start)
            point = np.where(np.isfinite(null.point), null.point, start)
    if not null.has_supremum[0] or null.value[0] == np.inf:
        raise ValueError(f"{purpose} needs a maximum under the null. {null.message[0]}")
    if layout.constraint_count and null.value[0] == -np.inf and not layout.list_at_bounds(values):
        raise ValueError(
            f"Those values break a constraint of {problem.name}, such as a sum of 1. "
            f"{null.message[0]}"
        )
    if null.status[0] == "not_identified" and not is_merely_aliased(restricted, null.select(free)):
        raise ValueError(
            f"{purpose} is not χ² when the null leaves other parameters unidentified. "
            f"{null.message[0]} {USE_BOOTSTRAP}"
        )
    return null


def count_df(problem: Problem, solution: Solution, is_tested: BoolArray) -> int:
    """Return the number of values tested, less any that the others imply or that are aliased."""
    if not problem.layout.constraint_count:
        restricted = problem.fix(np.flatnonzero(is_tested), solution.point[:, is_tested])
        return int(count_identified(problem)[0] - count_identified(restricted)[0])
    if not solution.has_se.all():
        return min(int(is_tested.sum()), problem.layout.free_count)
    standardized_axes = solution.axes[0] / solution.se[0]
    return int(np.linalg.matrix_rank(standardized_axes[:, is_tested], tol=RANK_TOLERANCE))


def run_term_tests(
    run_test: Callable[..., HypothesisTest], problem: Problem, solution: Solution, asymptotic: bool
) -> pd.DataFrame:
    """See `Fit.test_terms`. `run_test` takes the arguments of `run_lr_test`."""
    layout = problem.layout
    models = [part.model for part in list_terms(problem) if isinstance(part, RowTerm)]
    prefixes = ["", *(own.prefix for model in models for own in model.spec.formulas.values())]
    intercepts = [prefix + INTERCEPT for prefix in prefixes]
    terms = {name: labels for name, labels in layout.terms.items() if name not in intercepts}
    if not terms:
        raise ValueError(
            f"{problem.name} has no terms to test. Use mle.lr_test with the values of a null."
        )
    # Dropping a term that an interaction contains tests a hypothesis that depends on the coding.
    owners = {name: max(filter(name.startswith, prefixes), key=len) for name in terms}
    factors = {name: {owners[name], *name.removeprefix(owners[name]).split(":")} for name in terms}
    names = [name for name in terms if not any(factors[name] < other for other in factors.values())]
    rows = []
    for name in names:
        null = layout.pack_partial(dict.fromkeys(terms[name], 0))
        test = HypothesisTest(LR_TEST, np.nan, 0, np.nan, "It is aliased with the other terms.")
        if count_df(problem, solution, ~np.isnan(null)):
            test = run_test(problem, solution, null, asymptotic)
        rows.append((test.statistic, test.df, test.pvalue, test.note))
    return pd.DataFrame(rows, pd.Index(names, name="term"), ["statistic", "df", "pvalue", "note"])
