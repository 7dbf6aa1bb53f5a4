"""Distributions of counts."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import special

from mlebook.families.base import COUNTS, Family, Limit, Support
from mlebook.families.continuous import Fixed, Starts
from mlebook.families.sample import Nonexistence, Sample
from mlebook.families.special import (
    HUGE,
    TINY,
    compute_log_deficit,
    compute_poisson_deficit,
    compute_poisson_peak,
    compute_stirling_error,
    evaluate_per_count,
    multiply_log,
)
from mlebook.jet import Value, apply_chain_rule, compose, get_value, to_jet
from mlebook.links import Link
from mlebook.parameters import POSITIVE, PROBABILITY, Parameter
from mlebook.typing import EPSILON, FloatArray

USE_PROFILE = "A standard error does not apply there: use fit.interval."
LOG_FACTORIALS = special.gammaln(np.arange(1, 1001))
# An excess variance under this fraction of the variance is rounding error.
MIN_RELATIVE_EXCESS = 16 * EPSILON
ZERO_MEAN = f"Every count is 0, so mean is 0 and size has no effect. {USE_PROFILE}"
INFINITE_SIZE = (
    "The counts vary no more than {} counts would, so size is infinite. "
    "Use {}(), or fit.interval for a lower limit on size."
)
BINARY = Support(0, 1, "be 0 or 1 (or give trials= for counts)", True, True)
PROBABILITY_LIMITS = (
    Limit("p", 0, f"Every trial failed, so p is 0. {USE_PROFILE}"),
    Limit("p", 1, f"Every trial succeeded, so p is 1. {USE_PROFILE}"),
)


def _compute_binomial_peak(y: FloatArray, trials: FloatArray) -> FloatArray:
    """Return the binomial log-probability of y when p is y / trials."""
    return compute_poisson_peak(y) + compute_poisson_peak(trials - y) - compute_poisson_peak(trials)


def _compute_log_binomial_coefficient(y: FloatArray, trials: FloatArray) -> FloatArray:
    total = np.maximum(trials, 1)
    entropy = multiply_log(y, y / total) + multiply_log(trials - y, (trials - y) / total)
    return _compute_binomial_peak(y, trials) - entropy


class BinomialFamily(Family):
    """P(y) = C(trials, y) p^y (1 − p)^(trials − y). Without `trials`, there is one trial."""

    parameters = {"p": PROBABILITY}
    support = COUNTS
    required_data: tuple[str, ...] = ("trials",)
    is_unimodal = True
    limits: tuple[Limit, ...] = PROBABILITY_LIMITS

    def logpdf(self, y: FloatArray, p: Value, trials: Any = None) -> Value:
        if trials is None:
            return np.log((1 - y) + (2 * y - 1) * p)
        successes = compute_poisson_deficit(y, trials * p)
        failures = compute_poisson_deficit(trials - y, trials * (1 - p))
        return successes + failures + _compute_binomial_peak(y, trials)

    def logpdf_from_link(self, y: FloatArray, link: Link, eta: Value, trials: Any = None) -> Value:
        """Return `logpdf` from the link scale, where p and 1 − p keep their digits near 0."""
        if trials is None:
            return link.compute_log_probability(eta, 2 * y - 1)
        successes = y * link.compute_log_probability(eta, 1.0)
        failures = (trials - y) * link.compute_log_probability(eta, -1.0)
        return successes + failures + _compute_log_binomial_coefficient(y, trials)

    def logsf(self, y: FloatArray, p: FloatArray, trials: Any = 1) -> Value:
        return np.where(y < trials, np.log(special.betainc(y + 1, trials - y, p)), -np.inf)

    def logcdf(self, y: FloatArray, p: FloatArray, trials: Any = 1) -> Value:
        return np.where(y < trials, np.log(special.betaincc(y + 1, trials - y, p)), 0)

    def mean(self, p: FloatArray, **_: Any) -> FloatArray:
        return p

    def rvs(self, rng: Any, dimensions: Any, /, p: FloatArray, trials: Any = 1) -> Any:
        return rng.binomial(np.asarray(trials).astype(np.int64), p, dimensions)

    def estimate_starts(self, sample: Sample, fixed: Fixed) -> Starts:
        trials = sample.compute_mean(sample.data["trials"]) if sample.data else 1.0
        return [{"p": np.nan_to_num(sample.compute_mean(sample.y) / trials, nan=0.5)}]

    def list_violations(self, y: FloatArray, **data: FloatArray) -> Iterator[tuple[str, str, Any]]:
        if "trials" not in data:
            yield "y", BINARY.rule, ~BINARY.contains(y)
            return
        yield "trials", COUNTS.rule, ~COUNTS.contains(data["trials"])
        yield from super().list_violations(y)
        yield "y", "not exceed trials", y > data["trials"]


class BernoulliFamily(BinomialFamily):
    """P(1) = p and P(0) = 1 − p."""

    support = BINARY
    required_data = ()

    def rvs(self, rng: Any, dimensions: Any, /, p: FloatArray, trials: Any = 1) -> Any:
        return rng.random(dimensions) < p


class BinaryRegressionFamily(BinomialFamily):
    """The binomial distribution, with one trial in each row unless `trials` is given."""

    required_data, optional_data = (), ("trials",)


class PoissonFamily(Family):
    """P(y) = exp(−rate) rate^y / y!."""

    parameters = {"rate": POSITIVE}
    support = COUNTS
    is_unimodal = True
    limits = (Limit("rate", 0, f"Every count is 0, so rate is 0. {USE_PROFILE}"),)

    def logpdf(self, y: FloatArray, rate: Value) -> Value:
        return compute_poisson_deficit(y, rate) + compute_poisson_peak(y)

    def logpdf_from_link(self, y: FloatArray, link: Link, eta: Value) -> Value:
        """Return `logpdf` from the log of the rate, which cannot underflow."""
        if y.max(initial=0) >= len(LOG_FACTORIALS):  # the three terms below would cancel
            return self.logpdf(y, np.exp(eta))
        rate = np.exp(get_value(eta))
        value = y * get_value(eta) - rate - LOG_FACTORIALS.take(y.astype(np.intp), mode="clip")
        return apply_chain_rule(eta, value, lambda _: (y - rate, -rate))

    def logsf(self, y: FloatArray, rate: FloatArray) -> Value:
        return np.log(special.gammainc(y + 1, rate))

    def logcdf(self, y: FloatArray, rate: FloatArray) -> Value:
        return np.log(special.gammaincc(y + 1, rate))

    def mean(self, rate: FloatArray) -> FloatArray:
        return rate

    def rvs(self, rng: Any, dimensions: Any, /, rate: FloatArray) -> Any:
        return rng.poisson(rate, dimensions)

    def estimate_starts(self, sample: Sample, fixed: Fixed) -> Starts:
        return [{"rate": sample.compute_mean(sample.y)}]


def _compute_gamma_ratio_error(count: FloatArray, size: Value) -> Value:
    """Return log Γ(size + count) − log Γ(size), less the large terms of Stirling's formula."""
    error = compute_stirling_error(size + count) - compute_stirling_error(size)
    return error - 0.5 * np.log1p(count / size)


def _compute_negative_binomial_peak(y: FloatArray, size: Value) -> Value:
    """Return the log-probability of y when the mean is y itself."""
    return _compute_gamma_ratio_error(y, size) + compute_poisson_peak(y)


def _compute_negative_binomial_deficit(y: FloatArray, mean: Value, size: Value) -> Value:
    """Return y log(mean r / y) + size log r, for r = (size + y) / (size + mean)."""
    mu, k = get_value(mean), get_value(size)
    reciprocal = 1 / (k + mu)
    ratio = (k + y) * reciprocal
    log_deficit = compute_log_deficit(ratio)
    value = compute_poisson_deficit(y, mu * ratio) + k * log_deficit
    if mu is mean and k is size:
        return value
    # Written out, the derivatives take a third of the operations that jets would.
    excess, inverse_mean = (y - mu) * reciprocal, 1 / np.maximum(mu, TINY)
    relative_y = y * inverse_mean
    second = {
        (0, 0): ratio * reciprocal - relative_y * inverse_mean,
        (0, 1): excess * reciprocal,
        (1, 1): excess * excess / (k + y),
    }
    first = [k * reciprocal * (relative_y - 1), log_deficit]
    return compose(value, [to_jet(mean), to_jet(size)], first, second)


class NegativeBinomialFamily(Family):
    """P(y) = Γ(y + k) / (Γ(k) y!) (k / (k + mean))^k (mean / (k + mean))^y, for k = size."""

    parameters = {"mean": POSITIVE, "size": POSITIVE}
    support = COUNTS
    is_unimodal = True
    limits = (
        Limit("mean", 0, ZERO_MEAN, idle_names=("size",)),
        Limit("size", np.inf, INFINITE_SIZE.format("Poisson", "Poisson")),
    )

    def logpdf(self, y: FloatArray, mean: Value, size: Value) -> Value:
        size = np.minimum(size, HUGE)
        deficit = _compute_negative_binomial_deficit(y, mean, size)
        return deficit + evaluate_per_count(_compute_negative_binomial_peak, y, size)

    def logsf(self, y: FloatArray, mean: FloatArray, size: FloatArray) -> Value:
        size = np.minimum(size, 1 / EPSILON)
        return np.log(special.betainc(y + 1, size, mean / (size + mean)))

    def logcdf(self, y: FloatArray, mean: FloatArray, size: FloatArray) -> Value:
        size = np.minimum(size, 1 / EPSILON)
        return np.log(special.betaincc(y + 1, size, mean / (size + mean)))

    def mean(self, mean: FloatArray, size: FloatArray) -> FloatArray:
        return mean

    def rvs(self, rng: Any, dimensions: Any, /, mean: FloatArray, size: FloatArray) -> Any:
        size = np.minimum(size, HUGE)
        return rng.poisson(rng.gamma(size, mean / size, dimensions))

    def estimate_starts(self, sample: Sample, fixed: Fixed) -> Starts:
        average = sample.compute_mean(sample.y)
        mean, deviation = sample.compute_moments(sample.y, fixed.get("mean", average))
        excess = deviation**2 - average  # size is finite exactly if this is positive
        is_overdispersed = excess > MIN_RELATIVE_EXCESS * deviation**2
        return [{"mean": mean, "size": np.where(is_overdispersed, mean * mean / excess, np.inf)}]

    def check_existence(self, sample: Sample, fixed: Fixed) -> Iterator[Nonexistence]:
        if "mean" in fixed and "size" not in fixed:
            message = "Every count is 0, so the likelihood keeps increasing as size goes to 0."
            yield Nonexistence((sample.maximum == 0) & (fixed["mean"] > 0), message, 0, {"size": 0})


def _compute_log_rising_ratio(count: FloatArray, size: Value) -> Value:
    """Return log(Γ(size + count) / (Γ(size) size^count)), which tends to 0 as size grows."""
    large_terms = (size + count) * np.log1p(count / size) - count
    return _compute_gamma_ratio_error(count, size) + large_terms


class BetaBinomialFamily(BinomialFamily):
    """Binomial counts with a beta-distributed probability: a = p size and b = (1 − p) size."""

    parameters = {"p": PROBABILITY, "size": Parameter(5.0, lower=0)}
    is_unimodal, has_sufficient_starts = False, True
    limits = (
        *(limit._replace(idle_names=("size",)) for limit in PROBABILITY_LIMITS),
        Limit("size", np.inf, INFINITE_SIZE.format("binomial", "Binomial")),
    )

    def logpdf(self, y: FloatArray, p: Value, size: Value, trials: FloatArray) -> Value:  # type: ignore[override]
        size = np.minimum(size, HUGE)
        successes = _compute_log_rising_ratio(y, p * size + (y == 0))
        failures = _compute_log_rising_ratio(trials - y, (1 - p) * size + (y == trials))
        correction = successes + failures - _compute_log_rising_ratio(trials, size)
        return super().logpdf(y, p, trials) + correction

    def _sum_tail(self, y: FloatArray, is_upper: bool, values: dict[str, Any]) -> FloatArray:
        total, trials = np.full(np.shape(y), -np.inf), values["trials"]
        for count in range(int(trials.max()) + 1):
            is_included = ((count > y) == is_upper) & (count <= trials)
            term = self.logpdf(np.minimum(count, trials), **values)
            total = np.logaddexp(total, np.where(is_included, term, -np.inf))
        return total

    def logsf(self, y: FloatArray, **values: Any) -> Value:  # type: ignore[override]
        return self._sum_tail(y, True, values)

    def logcdf(self, y: FloatArray, **values: Any) -> Value:  # type: ignore[override]
        return self._sum_tail(y, False, values)

    def rvs(self, rng: Any, dimensions: Any, /, p: FloatArray, size: Any, trials: Any) -> Any:  # type: ignore[override]
        size = np.minimum(size, HUGE)
        drawn = rng.beta(p * size + 1 / HUGE, (1 - p) * size + 1 / HUGE, dimensions)
        return super().rvs(rng, dimensions, drawn, trials)
