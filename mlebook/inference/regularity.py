"""The conditions of large-sample theory, and the reference distribution where they hold."""

from dataclasses import replace
from typing import Any, Literal, NamedTuple

import numpy as np
from scipy import special

from mlebook.estimation.categorical import CategoricalTerm
from mlebook.estimation.conditioning import condition, count_identified
from mlebook.estimation.hierarchical import HierarchicalTerm
from mlebook.estimation.problem import Problem
from mlebook.estimation.row_term import RowTerm
from mlebook.estimation.solve import FRACTIONAL_WEIGHTS
from mlebook.families.composite import MixtureFamily
from mlebook.families.discrete import BetaBinomialFamily, BinomialFamily, PoissonFamily
from mlebook.objectives.censoring import is_truncated
from mlebook.optimize.solution import Solution
from mlebook.typing import BoolArray, FloatArray

Method = Literal["profile", "wald"]
USE_BOOTSTRAP = "mle.bootstrap_lr_test finds the p-value by simulation."
# Below these two limits, χ² can reject a true value over 10% of the time (docs/calibration.md).
MIN_TRIALS_PER_PARAMETER = 7  # of a binomial model; with fewer, the reference distribution is F
MIN_MIXTURE_ROWS_PER_PARAMETER = 8  # with fewer, a component can consist of two or three rows
MAX_QUADRATIC_ERROR = 0.1  # relative, in a Wald or score z; beyond it the likelihood ratio is used
EDGE_TOLERANCE = 1e-6  # the relative distance within which an estimate equals an extreme y
EDGE_SHIFT = 1e-5  # as a fraction of the range of y; it takes such an estimate past that y


class Cutoffs(NamedTuple):
    """What a confidence level asks of each kind of interval, for m problems."""

    level: float
    wald: FloatArray  # (m,) the half-width in standard errors
    profile: FloatArray  # (m,) the root of twice the drop in the profile log-likelihood
    wald_df: FloatArray | None  # (m,) of Student's t, or None for the normal distribution
    profile_df: FloatArray | None  # (m,) of the denominator of F, or None for χ²


class SampleSize(NamedTuple):
    """The (m or 1,) numbers of independent units, and their residual degrees of freedom."""

    unit_count: FloatArray
    df: FloatArray


def get_wald_size(problem: Problem, solution: Solution) -> SampleSize | None:
    """Return the size of the sample from which a variance was estimated, if Student's t applies."""
    if sandwich := solution.sandwich:
        return SampleSize(np.array([sandwich.unit_count]), np.array([sandwich.df]))
    return None if problem.get_sigma_index() is None else get_likelihood_ratio_size(problem)


def get_likelihood_ratio_size(problem: Problem) -> SampleSize | None:
    """Return the sample size if a likelihood ratio is referred to F, and None if to χ².

    F is exact for a linear model with normal noise. In a binomial model with few trials for each
    parameter, it allows for a similar inflation of the likelihood ratio.
    """
    count, p, data = problem.observation_count, len(problem.free), problem.term.data
    if problem.get_sigma_index() is not None:
        return SampleSize(count, np.maximum(count - (count_identified(problem) - 1), 1))
    is_binomial = isinstance(problem.term.family, BinomialFamily) and has_simple_counts(problem)
    if is_binomial and p > 1 and not problem.is_penalized:
        count = (data.get_weights() * data.columns.get("trials", 1)).sum(axis=1)
        if count.max() < MIN_TRIALS_PER_PARAMETER * p:
            return SampleSize(count, np.maximum(count - count_identified(problem), 1))
    return None


def check_level(level: float) -> None:
    """Refuse a confidence level that is not a number between 0 and 1."""
    if np.ndim(level) or np.asarray(level).dtype.kind != "f" or not 0 < level < 1:
        raise ValueError(f"level must lie between 0 and 1, as in 0.95; got {level!r}.")


def compute_cutoffs(
    problem: Problem, solution: Solution, level: float, asymptotic: bool
) -> Cutoffs:
    """Return normal quantiles, or Student's t and F where the variance is itself estimated."""
    check_level(level)
    tail, ones = (1 - level) / 2, np.ones(len(solution.theta))
    z = -special.ndtri(tail) * ones
    cutoffs = Cutoffs(level, z, z, None, None)
    if not asymptotic and (size := get_wald_size(problem, solution)):
        # The estimate of a variance divides by the count, where t needs it to divide by df.
        wald = -special.stdtrit(size.df, tail) * np.sqrt(size.unit_count / size.df)
        cutoffs = cutoffs._replace(wald=wald * ones, wald_df=size.df * ones)
    if not asymptotic and (size := get_likelihood_ratio_size(problem)):
        profile = np.sqrt(size.unit_count * np.log1p(special.stdtrit(size.df, tail) ** 2 / size.df))
        cutoffs = cutoffs._replace(profile=profile * ones, profile_df=size.df * ones)
    return cutoffs


def apply_variance_floor(solution: Solution, cutoffs: Cutoffs) -> Solution:
    """Return the solution with the covariance for Wald intervals. See `compute_sandwich`."""
    if solution.sandwich and cutoffs.wald_df is not None:
        return replace(solution, axes=solution.sandwich.interval_axes)
    return solution


def choose_method(solution: Solution, method: Method | None) -> Method:
    """Return the kind of interval: a profile, unless the fit is robust or the user asks."""
    if method not in (None, "profile", "wald"):
        raise ValueError(f"method must be 'profile' or 'wald'; got {method!r}.")
    return method or ("wald" if solution.sandwich else "profile")


def require_model_based(solution: Solution, purpose: str) -> None:
    """Refuse a robust fit."""
    if solution.sandwich:
        raise ValueError(
            f"{purpose} assumes that the model is right, which a robust fit does not. "
            "Use Wald intervals and mle.wald_test, or go back to the plain fit."
        )


def require_unpenalized(problem: Problem, purpose: str) -> None:
    """Refuse a fit with a prior or a penalty."""
    if problem.is_penalized:
        raise ValueError(
            f"{purpose} needs a maximum of the likelihood, but the fit of {problem.name} is "
            "penalised. Use fit.interval, or fit the model without its prior or penalty."
        )


def require_status(solution: Solution, purpose: str, *allowed: str) -> None:
    """Refuse any status but ok and those allowed, and any likelihood with no finite supremum."""
    if solution.status[0] not in ("ok", *allowed) or not np.isfinite(solution.value[0]):
        raise ValueError(
            f"{purpose} needs an estimate, but the status is {solution.status[0]}. "
            f"{solution.message[0]}"
        )


def require_supremum(problem: Problem, solution: Solution, purpose: str) -> None:
    """Refuse a fit that no test can use. Aliased coefficients only cost degrees of freedom."""
    if not is_merely_aliased(problem, solution):
        require_status(solution, purpose, "boundary", "no_maximum")


def is_merely_aliased(problem: Problem, solution: Solution) -> bool:
    """Return whether a fit is not identified, but only because columns are collinear."""
    if solution.status[0] != "not_identified":
        return False
    return bool((np.isnan(solution.theta) == condition(problem).is_aliased).all())


def require_frequencies(problem: Problem, purpose: str) -> None:
    """Refuse weights that are not counts."""
    if problem.has_fractional_weights:
        raise ValueError(f"{purpose} needs the number of observations. {FRACTIONAL_WEIGHTS}")


def is_gaussian_mixture(problem: Problem) -> bool:
    """Return whether the model is a `GaussianMixture` with free weights."""
    return bool(problem.layout.constraint_count) and not isinstance(problem.term, CategoricalTerm)


def is_continuous_mixture(problem: Problem) -> bool:
    """Return whether the model has components that can collapse onto a few rows."""
    family = problem.term.family
    can_collapse = isinstance(family, MixtureFamily) and family.may_be_unbounded
    return can_collapse or is_gaussian_mixture(problem)


def has_enough_rows(problem: Problem) -> bool:
    """Return False for a mixture that has too few rows for any interval or test."""
    required_count = MIN_MIXTURE_ROWS_PER_PARAMETER * problem.layout.free_count
    return not is_continuous_mixture(problem) or problem.observation_count.min() >= required_count


def require_enough_rows(problem: Problem, asymptotic: bool) -> None:
    """Refuse a mixture that has too few rows, unless the user asks for the large-sample value."""
    if not (asymptotic or has_enough_rows(problem)):
        row_count = problem.observation_count[0]
        raise ValueError(
            f"Intervals and tests for a mixture need {MIN_MIXTURE_ROWS_PER_PARAMETER} rows for "
            f"each of its {problem.layout.free_count} parameters; got {row_count:g}. "
            "asymptotic=True, or in a bootstrap any method=, gives the textbook value, which "
            "overstates the precision."
        )


def is_fully_observed(problem: Problem) -> bool:
    """Return whether the rows have no censoring, truncation or random effects."""
    term = problem.term
    if not isinstance(term, RowTerm) or isinstance(term, HierarchicalTerm):
        return False
    return not (term.is_censored or is_truncated(term.data.columns))


def has_simple_counts(problem: Problem) -> bool:
    """Return whether the rows are independent binomial or Poisson counts, fully observed."""
    family = problem.term.family
    is_count = isinstance(family, BinomialFamily | PoissonFamily)
    return is_count and not isinstance(family, BetaBinomialFamily) and is_fully_observed(problem)


def find_support_edges(problem: Problem, solution: Solution) -> BoolArray:
    """Return a (p,) mask of the estimates that put the end of the support at an extreme y."""
    term, theta = problem.term, solution.theta[0]
    if term.family is not None and term.family.has_moving_support:
        return np.ones(len(theta), dtype=bool)
    is_edge = np.zeros(len(theta), dtype=bool)
    if isinstance(term, RowTerm) and not term.is_unimodal:
        extremes = np.array([term.data.y[0].min(), term.data.y[0].max()])
        is_close = np.isclose(theta[:, None], extremes, rtol=EDGE_TOLERANCE, atol=0).any(axis=1)
        for j in np.flatnonzero(is_close & ~solution.has_se[0]):
            moved = theta.copy()
            moved[j] += EDGE_SHIFT * np.ptp(extremes) * (1 if theta[j] < extremes.mean() else -1)
            rows = problem.take(slice(1)).evaluate_rows(moved[None, None])
            is_edge[j] = 0 < np.isfinite(rows).mean() < 1
    return is_edge


def require_wilks(
    problem: Problem, solution: Solution, purpose: str, indices: Any = slice(None)
) -> None:
    """Refuse a likelihood ratio whose distribution is not χ², for some of the parameters."""
    require_frequencies(problem, purpose)
    if find_support_edges(problem, solution)[indices].any():
        raise ValueError(
            f"{purpose} rests on Wilks's theorem, which fails for {problem.name} because its "
            "support depends on its parameters. Use fit.bootstrap, or study the estimates with "
            "mle.simulate."
        )


def is_smooth(problem: Problem) -> bool:
    """Return whether the likelihood has derivatives in all its free parameters."""
    family = problem.term.family
    return family is None or not {*family.nonsmooth_names} & {*problem.layout.labels}


def require_smooth(problem: Problem, purpose: str) -> None:
    """Refuse a likelihood with a kink or a discontinuity at its maximum."""
    if not is_smooth(problem):
        raise ValueError(f"{purpose} needs derivatives, which {problem.name} lacks at its maximum.")
