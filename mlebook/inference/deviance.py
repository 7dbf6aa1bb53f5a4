"""Goodness of fit for counts: how far a fit falls short of a free mean in every row (chapter 8)."""

import numpy as np
from scipy.special import chdtrc, kl_div

from mlebook.estimation.conditioning import count_identified
from mlebook.estimation.problem import Problem
from mlebook.families.discrete import BinomialFamily, PoissonFamily
from mlebook.inference import regularity
from mlebook.inference.delta_method import compute_slopes, get_axes
from mlebook.inference.hypothesis import HypothesisTest
from mlebook.optimize.solution import Solution
from mlebook.typing import FloatArray

MAX_SUMMED_MEAN = 60  # beyond this count, a row's deviance has the moments of χ² to within 0.3%
SUMMED_COUNTS = np.arange(130.0)  # covers that mean to nine standard deviations
# χ² is used while its mean is within this many standard deviations of the deviance's true mean,
# and its variance within this fraction. A 5% test then rejects under 9% of the time.
MAX_MEAN_ERROR, MAX_VARIANCE_ERROR = 0.25, 0.3
MIN_VARIANCE_FRACTION = 0.02  # with less left once the estimate is known, the test has no power
BLOCK_ROW_COUNT = 2000  # rows whose probabilities are summed together


def run_deviance_test(problem: Problem, solution: Solution) -> HypothesisTest:
    """See `Fit.deviance`."""
    term, data, purpose = problem.term, problem.term.data, "The deviance test"
    if not regularity.has_simple_counts(problem):
        raise ValueError(
            f"{purpose} is for binomial and Poisson counts with no censoring, truncation or random "
            f"effects, so not for this fit of {problem.name}."
        )
    regularity.require_model_based(solution, purpose)
    regularity.require_unpenalized(problem, purpose)
    regularity.require_frequencies(problem, purpose)
    regularity.require_supremum(problem, solution, purpose)
    is_binomial = isinstance(term.family, BinomialFamily)
    trials = data.columns.get("trials", 1 + 0 * data.y)[0]
    if is_binomial and trials.max() <= 1:
        raise ValueError(
            f"{purpose} says nothing about rows of single trials. Add up the rows that share their "
            "predictors, and fit the totals with trials=."
        )
    weights = data.get_weights()[0] * (trials > 0)
    row_count, p = int(weights.sum()), int(count_identified(problem)[0])
    if (df := row_count - p) <= 0:
        raise ValueError(f"{purpose} needs more rows than the {p} parameters; got {row_count}.")

    def predict_counts(theta: FloatArray) -> FloatArray:
        return term.predict(data, problem.expand(theta)) * trials

    mean, limit = predict_counts(solution.point[:, None])[0, 0], trials if is_binomial else None
    statistic = max(float(weights @ _compute_row_deviances(data.y[0], mean, limit)), 0)
    # Given the estimate, the deviance varies less, by its regression on the score (McCullagh 1986).
    means, variances, slopes = _compute_moments(mean, limit)
    mean_slopes = compute_slopes(predict_counts, solution.point, get_axes(solution), problem.layout)
    explained = mean_slopes[0] @ (weights * slopes)
    center = weights @ means * df / row_count
    variance = (weights @ variances - explained @ explained) * df / row_count
    is_centered = abs(center - df) < MAX_MEAN_ERROR * np.sqrt(2 * df)
    if is_centered and abs(variance / (2 * df) - 1) < MAX_VARIANCE_ERROR:
        return HypothesisTest("Deviance test", statistic, df, float(chdtrc(df, statistic)))
    if not variance > MIN_VARIANCE_FRACTION * weights @ variances:
        raise ValueError(
            f"{purpose} has no power on counts this sparse. Add up rows that have similar "
            "predictors."
        )
    scale = variance / (2 * center)
    note = (
        f"The expected counts are too small for χ², so the p-value uses the deviance's own mean "
        f"({center:.4g}) and standard deviation ({np.sqrt(variance):.3g}) under the fit."
    )
    pvalue = float(chdtrc(center / scale, statistic / scale))
    return HypothesisTest("Deviance test", statistic, df, pvalue, note)


def _compute_row_deviances(
    y: FloatArray, mean: FloatArray, trials: FloatArray | None
) -> FloatArray:
    return 2 * (kl_div(y, mean) + (0 if trials is None else kl_div(trials - y, trials - mean)))


def _compute_moments(mean: FloatArray, trials: FloatArray | None) -> FloatArray:
    """Return each row's mean deviance, its variance, and the slope of its regression on y."""
    rarer = mean if trials is None else np.minimum(mean, trials - mean)
    moments = np.array([[1.0], [2.0], [0.0]]).repeat(len(mean), axis=1)
    for rows in np.array_split(
        np.flatnonzero(rarer < MAX_SUMMED_MEAN), 1 + len(mean) // BLOCK_ROW_COUNT
    ):
        expected, size = rarer[rows, None], None if trials is None else trials[rows, None]
        y = np.minimum(SUMMED_COUNTS, np.inf if size is None else size)
        if size is None:
            logpdf = PoissonFamily().logpdf(y, expected)
        else:
            logpdf = BinomialFamily().logpdf(y, expected / size, size)
        probabilities = np.nan_to_num(np.exp(logpdf)) * (y == SUMMED_COUNTS)
        deviances = np.where(probabilities > 0, _compute_row_deviances(y, expected, size), 0)
        first = np.vecdot(probabilities, deviances)
        spread = np.vecdot(probabilities, (y - expected) ** 2)
        slope = np.nan_to_num(np.vecdot(probabilities, deviances * (y - expected)) / spread)
        variance = np.vecdot(probabilities, deviances**2) - first**2
        moments[:, rows] = first, variance, np.where(rarer == mean, 1, -1)[rows] * slope
    return moments
