"""The Wald and score tests, which approximate the likelihood ratio by a quadratic (chapter 8)."""

from dataclasses import replace

import numpy as np
from scipy.special import chdtrc, fdtrc, ndtri

from mlebook.errors import join_words
from mlebook.estimation.categorical import CategoricalTerm
from mlebook.estimation.conditioning import condition
from mlebook.estimation.problem import Problem
from mlebook.estimation.row_term import RowTerm
from mlebook.families.continuous import NormalFamily
from mlebook.inference import regularity
from mlebook.inference.delta_method import get_axes
from mlebook.inference.hypothesis import HypothesisTest, count_df, run_lr_test, solve_null
from mlebook.inference.sandwich import link_estimates
from mlebook.optimize.linalg import compute_axes
from mlebook.optimize.solution import Solution
from mlebook.typing import BoolArray, FloatArray

MAX_CONSTRAINT_ERROR = 1e-4  # in standard errors, by which null values may break a constraint
# On a straight slope the curvature is rounding error, and dividing by it gives any number. A score
# statistic that is this many times the drop in ℓ shows that.
MAX_SCORE_RATIO = 1e6
NOT_CONCAVE = (
    "A score test needs the log-likelihood to curve downwards at the null, and here it does not. "
    "That often happens with few rows, or a null that is far from the estimate. Use mle.lr_test."
)


def _require_interior(problem: Problem, values: FloatArray, purpose: str) -> None:
    if edges := problem.layout.list_at_bounds(values):
        raise ValueError(
            f"{purpose} is not χ² when the null puts {join_words(edges)} on the boundary of its "
            "range. Use mle.lr_test, which allows for that."
        )


def _correct_pvalue(
    test: HypothesisTest, problem: Problem, solution: Solution, values: FloatArray
) -> HypothesisTest:
    """Use the likelihood ratio's p-value if the quadratic overstates the evidence."""
    try:
        pvalue = run_lr_test(problem, solution, values, asymptotic=False).pvalue
    except ValueError:  # there is no likelihood-ratio test, as for a penalised fit
        return test
    own_z, z = -ndtri(np.array([test.pvalue, pvalue]) / 2)
    if not own_z > z + regularity.MAX_QUADRATIC_ERROR * max(z, 1):
        return test
    note = "The p-value is lr_test's, because the statistic overstates the evidence on these data."
    return replace(test, pvalue=pvalue, note=f"{note} asymptotic=True gives the one from χ².")


def _compute_distance(solution: Solution, gap: FloatArray, is_tested: BoolArray) -> FloatArray:
    """Return the squared length of a (p,) gap in standard errors, and the part that has no axis."""
    axes, gap = (get_axes(solution)[0] / solution.se[0])[:, is_tested], gap[is_tested]
    distance = np.linalg.lstsq(axes.T, gap)[0]
    return np.array([distance @ distance, np.abs(axes.T @ distance - gap).max()])


def run_wald_test(
    problem: Problem, solution: Solution, values: FloatArray, asymptotic: bool
) -> HypothesisTest:
    """See `wald_test`."""
    _require_interior(problem, values, "A Wald test")
    regularity.require_enough_rows(problem, asymptotic)
    layout, theta, sandwich = problem.layout, solution.theta[0], solution.sandwich
    is_tested, se = ~np.isnan(values), solution.se[0]
    if (missing := np.array(layout.labels)[is_tested & ~(se > 0)]).size:
        raise ValueError(
            f"A Wald test needs a standard error, but there is none for {join_words(missing)}. "
            f"{solution.message[0]} Try mle.lr_test."
        )
    gap = (theta - values) / se
    statistic, error = _compute_distance(solution, gap, is_tested).tolist()
    if error > MAX_CONSTRAINT_ERROR * (1 + np.nanmax(np.abs(gap)) / 10):
        raise ValueError(f"Those values break a constraint of {problem.name}, such as a sum of 1.")
    name = "Robust Wald test" if sandwich else "Wald test"
    df = count_df(problem, solution, is_tested)
    test = HypothesisTest(name, statistic, df, float(chdtrc(df, statistic)))
    if asymptotic:
        return test
    if sandwich:  # the p-value agrees with the default interval
        for j, (link, center, linked_se) in enumerate(link_estimates(problem, solution)):
            gap[j] = (center[0] - link.apply(values[j])) / linked_se[0]
        solution = replace(solution, axes=sandwich.interval_axes)
        statistic = _compute_distance(solution, gap, is_tested)[0]
    if size := regularity.get_wald_size(problem, solution):
        is_hotelling = sandwich is not None and sandwich.is_clustered  # T² has fewer df
        denominator_df = size.df[0] - is_hotelling * (df - 1)
        ratio = statistic * denominator_df / size.unit_count[0] / df
        note = f"The p-value is from F({df}, {denominator_df:g}) = {ratio:.3f}."
        test = replace(test, pvalue=float(fdtrc(df, denominator_df, ratio)), note=note)
    return test if sandwich else _correct_pvalue(test, problem, solution, values)


def run_score_test(
    problem: Problem, solution: Solution, values: FloatArray, asymptotic: bool
) -> HypothesisTest:
    """See `score_test`."""
    purpose, term = "A score test", problem.term
    _require_interior(problem, values, purpose)
    regularity.require_model_based(solution, purpose)
    regularity.require_unpenalized(problem, purpose)
    regularity.require_frequencies(problem, purpose)
    regularity.require_smooth(problem, purpose)
    regularity.require_status(solution, purpose, "boundary", "no_maximum")
    regularity.require_enough_rows(problem, asymptotic)
    null, kind = solve_null(problem, solution, values, purpose), "expected"
    if null.status[0] != "ok" or not np.isfinite(null.value[0]):
        raise ValueError(
            f"{purpose} needs a regular maximum under the null. {null.message[0]} Use mle.lr_test."
        )
    if isinstance(term, CategoricalTerm) and len(problem.free) == len(term.levels):  # Pearson's χ²
        expected = term.data.weight_sum * null.theta
        statistic = float(np.sum((term.count_levels() - expected) ** 2 / expected))
    elif problem.layout.constraint_count:
        raise ValueError(f"There is no score test for {problem.name}. Use mle.lr_test.")
    else:
        conditioning = condition(problem)
        point = conditioning.from_original(null.theta[:, None])[:, 0]
        _, score, information, _ = conditioning.problem.build_objective().compute_derivatives(point)
        if typical := _make_typical(conditioning.problem, point):
            information = typical.build_objective().compute_derivatives(point).information
        statistic = float(np.sum((compute_axes(information)[0] @ score[0]) ** 2))
        kind = "expected" if typical else "observed"
        is_straight = statistic > MAX_SCORE_RATIO * (1 + solution.value[0] - null.value[0])
        if np.isnan(statistic) or (is_straight and not typical):
            raise ValueError(NOT_CONCAVE)
    df = count_df(problem, solution, ~np.isnan(values))
    pvalue = float(chdtrc(df, statistic))
    test = HypothesisTest(f"Score test ({kind} information)", statistic, df, pvalue)
    # For counts, the expected information is the score's exact variance, and χ² holds well.
    if asymptotic or (kind == "expected" and type(term.family) is not NormalFamily):
        return test
    return _correct_pvalue(test, problem, solution, values)


def _make_typical(problem: Problem, theta: FloatArray) -> Problem | None:
    """Return data whose observed information at a (1, p) point is the expected information.

    Each row becomes two that share its weight. A count's log-probability is linear in y, so the
    integers on each side of its mean suffice. A normal one is quadratic, so mean ± sigma suffice.
    """
    term, data = problem.term, problem.term.data
    is_normal = type(term.family) is NormalFamily and regularity.is_fully_observed(problem)
    is_known = is_normal or regularity.has_simple_counts(problem)
    if not (is_known and isinstance(term, RowTerm) and term.has_independent_rows()):
        return None
    whole = problem.expand(theta[:, None])
    mean = term.predict(data, whole)[:, 0] * data.columns.get("trials", 1)
    low, high, fraction = np.floor(mean), np.ceil(mean), mean % 1
    if is_normal:
        values = term.model.compute_values(data, term.model.compute_predictors(data, whole))
        sigma = values[term.model.spec.get_key("sigma")][:, 0]
        low, high, fraction = mean - sigma, mean + sigma, np.full(mean.shape, 0.5)
    twice = term.with_data(data.select_rows(np.tile(np.arange(data.row_count), 2)))
    twice = twice.with_responses([np.hstack([low, high])])
    weights = twice.data.get_weights() * np.hstack([1 - fraction, fraction])
    return problem.with_term(term.with_data(twice.data.reweight(weights)))
