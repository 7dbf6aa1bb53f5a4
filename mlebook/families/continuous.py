"""Continuous distributions whose likelihood has a single maximum."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from scipy import special

from mlebook.families.base import POSITIVE_REALS, Family, Support
from mlebook.families.sample import Nonexistence, Sample
from mlebook.families.special import LOG_2PI, TINY, compute_gamma_peak, compute_log_deficit
from mlebook.jet import Value
from mlebook.parameters import POSITIVE, REAL, Parameter
from mlebook.typing import EPSILON, FloatArray

Fixed = Mapping[str, Any]
Starts = list[dict[str, Any]]

# Either side of the median. The margin allows for rounding error in summed weights.
MEDIAN_FRACTIONS = (0.5 - 1e-13, 0.5 + 1e-13)


class NormalFamily(Family):
    """f(y) = exp(−z² / 2) / (sigma √(2π)), for z = (y − mu) / sigma."""

    parameters = {"mu": REAL, "sigma": POSITIVE}
    is_unimodal = True
    min_accurate_log_tail = -np.inf

    def transform(self, y: FloatArray) -> FloatArray:
        """Return the function of y that is normally distributed."""
        return y

    def logpdf(self, y: FloatArray, mu: Value, sigma: Value) -> Value:
        return -0.5 * ((y - mu) / sigma) ** 2 - (np.log(sigma) + LOG_2PI / 2)

    def logcdf(self, y: FloatArray, mu: Value, sigma: Value) -> Value:
        return special.log_ndtr((self.transform(y) - mu) / sigma)

    def logsf(self, y: FloatArray, mu: Value, sigma: Value) -> Value:
        return special.log_ndtr((mu - self.transform(y)) / sigma)

    def mean(self, mu: FloatArray, sigma: FloatArray) -> FloatArray:
        return mu

    def rvs(self, rng: Any, dimensions: Any, /, mu: FloatArray, sigma: FloatArray) -> Any:
        return mu + sigma * rng.standard_normal(dimensions)

    def estimate_starts(self, sample: Sample, fixed: Fixed) -> Starts:
        mu, sigma = sample.compute_moments(self.transform(sample.y), fixed.get("mu"))
        return [{"mu": mu, "sigma": sigma}]

    def check_existence(self, sample: Sample, fixed: Fixed) -> Iterator[Nonexistence]:
        if "sigma" not in fixed:
            location = self.get_median(fixed["mu"]) if "mu" in fixed else None
            limits = {"mu": self.transform(sample.maximum), "sigma": 0}
            yield from sample.find_constant(limits, "sigma goes to 0", location)
        if "mu" not in fixed:
            yield from sample.find_all_censored({"mu": np.inf}, "mu grows")
        elif "sigma" not in fixed:
            is_below = self.transform(sample.maximum) < fixed["mu"]
            for case in sample.find_all_censored({"sigma": 0}, "sigma goes to 0"):
                yield case._replace(applies=case.applies & is_below)

    def get_median(self, mu: FloatArray) -> FloatArray:
        """Return the median of y."""
        return mu


class LogNormalFamily(NormalFamily):
    """log y is normal."""

    support = POSITIVE_REALS

    def transform(self, y: FloatArray) -> FloatArray:
        return np.log(y)

    def get_median(self, mu: FloatArray) -> FloatArray:
        return np.exp(mu)

    def logpdf(self, y: FloatArray, mu: Value, sigma: Value) -> Value:
        log_y = np.log(y)
        return super().logpdf(log_y, mu, sigma) - log_y

    def mean(self, mu: FloatArray, sigma: FloatArray) -> FloatArray:
        return np.exp(mu + sigma**2 / 2)

    def rvs(self, rng: Any, dimensions: Any, /, mu: FloatArray, sigma: FloatArray) -> Any:
        return np.exp(super().rvs(rng, dimensions, mu, sigma))


class ExponentialFamily(Family):
    """S(y) = exp(−rate y)."""

    parameters = {"rate": POSITIVE}
    support = Support(0, rule="be 0 or more", includes_bounds=True)
    is_unimodal = True
    min_accurate_log_tail = -np.inf

    def logpdf(self, y: FloatArray, rate: Value) -> Value:
        return np.log(rate) - rate * y

    def logsf(self, y: FloatArray, rate: Value) -> Value:
        return rate * -y

    def mean(self, rate: FloatArray) -> FloatArray:
        return 1 / rate

    def rvs(self, rng: Any, dimensions: Any, /, rate: FloatArray) -> Any:
        return rng.standard_exponential(dimensions) / rate

    def estimate_starts(self, sample: Sample, fixed: Fixed) -> Starts:
        events = 1 if sample.is_censored is None else sample.compute_mean(~sample.is_censored)
        return [{"rate": events / sample.compute_mean(sample.y)}]

    def check_existence(self, sample: Sample, fixed: Fixed) -> Iterator[Nonexistence]:
        yield from sample.find_all_censored({"rate": 0}, "rate goes to 0")
        yield from sample.find_constant({"rate": np.inf}, "rate grows", location=0)


class WeibullFamily(Family):
    """S(y) = exp(−(y / scale) ** shape)."""

    parameters = {"shape": POSITIVE, "scale": POSITIVE}
    support = POSITIVE_REALS
    center_name = "scale"
    is_unimodal = True
    min_accurate_log_tail = -np.inf

    def logpdf(self, y: FloatArray, shape: Value, scale: Value) -> Value:
        log_y = np.log(y)
        log_hazard = shape * (log_y - np.log(scale))  # of the cumulative hazard
        return log_hazard - np.exp(log_hazard) + (np.log(shape) - log_y)

    def logsf(self, y: FloatArray, shape: Value, scale: Value) -> Value:
        return -np.exp(shape * (np.log(y) - np.log(scale)))

    def mean(self, shape: FloatArray, scale: FloatArray) -> FloatArray:
        return scale * special.gamma(1 + 1 / shape)

    def rvs(self, rng: Any, dimensions: Any, /, shape: FloatArray, scale: FloatArray) -> Any:
        return np.maximum(scale * rng.weibull(shape, dimensions), TINY)

    def estimate_starts(self, sample: Sample, fixed: Fixed) -> Starts:
        # log y has standard deviation π / (shape √6), and for any shape the best scale is known.
        logs = np.log(sample.y / sample.maximum[:, None])
        center = np.log(fixed["scale"] / sample.maximum) if "scale" in fixed else None
        shape = fixed.get("shape", np.pi / np.sqrt(6) / sample.compute_moments(logs, center)[1])
        shape = np.where(np.isfinite(shape), shape, 1.0)
        events = 1 if sample.is_censored is None else sample.compute_mean(~sample.is_censored)
        power_mean = sample.compute_mean(np.exp(shape[:, None] * logs)) / events
        return [{"shape": shape, "scale": sample.maximum * power_mean ** (1 / shape)}]

    def check_existence(self, sample: Sample, fixed: Fixed) -> Iterator[Nonexistence]:
        if "shape" not in fixed:
            limits = {"shape": np.inf, "scale": sample.maximum}
            yield from sample.find_constant(limits, "shape grows", fixed.get("scale"))
        if "scale" not in fixed:
            yield from sample.find_all_censored({"scale": np.inf}, "scale grows")


def _estimate_gamma_shape(log_gap: FloatArray) -> FloatArray:
    """Return the shape to within 2%, from log(mean y) − mean(log y). See Minka (2002)."""
    return (3 - log_gap + np.sqrt((log_gap - 3) ** 2 + 24 * log_gap)) / (12 * log_gap)


def _compute_log_gap(sample: Sample, values: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the mean of the values, and the gap from their mean log to their log mean."""
    mean = sample.compute_mean(values)
    return mean, -sample.compute_mean(compute_log_deficit(values / mean[:, None]))


class GammaFamily(Family):
    """f(y) = y^(shape − 1) exp(−y / scale) / (Γ(shape) scale^shape), in Stirling's form."""

    parameters = {"shape": POSITIVE, "scale": POSITIVE}
    support = POSITIVE_REALS
    center_name = "scale"
    is_unimodal = True

    def logpdf(self, y: FloatArray, shape: Value, scale: Value) -> Value:
        deficit = compute_log_deficit(1 / (shape * scale), y)
        return shape * deficit + (compute_gamma_peak(shape) - np.log(y))

    def logcdf(self, y: FloatArray, shape: FloatArray, scale: FloatArray) -> Value:
        return np.log(special.gammainc(shape, y / scale))

    def logsf(self, y: FloatArray, shape: FloatArray, scale: FloatArray) -> Value:
        return np.log(special.gammaincc(shape, y / scale))

    def mean(self, shape: FloatArray, scale: FloatArray) -> FloatArray:
        return shape * scale

    def rvs(self, rng: Any, dimensions: Any, /, shape: FloatArray, scale: FloatArray) -> Any:
        return np.maximum(rng.gamma(shape, scale, dimensions), TINY)

    def estimate_starts(self, sample: Sample, fixed: Fixed) -> Starts:
        mean, log_gap = _compute_log_gap(sample, sample.y)
        shape = mean / fixed["scale"] + 0.5 if "scale" in fixed else _estimate_gamma_shape(log_gap)
        shape = fixed.get("shape", shape)
        return [{"shape": shape, "scale": mean / shape}]

    def check_existence(self, sample: Sample, fixed: Fixed) -> Iterator[Nonexistence]:
        if not fixed:
            limits = {"shape": np.inf, "scale": 0}
            yield from sample.find_constant(limits, "shape grows and scale goes to 0")
        name = "shape" if "scale" in fixed else "scale"
        yield from sample.find_all_censored({name: np.inf}, f"{name} grows")


class BetaFamily(Family):
    """f(y) = y^(a − 1) (1 − y)^(b − 1) / B(a, b), in Stirling's form."""

    parameters = {"a": POSITIVE, "b": POSITIVE}
    support = Support(0, 1, "lie strictly between 0 and 1")
    is_unimodal = True

    def logpdf(self, y: FloatArray, a: Value, b: Value) -> Value:
        total = a + b
        peak = compute_gamma_peak(a) + compute_gamma_peak(b) - compute_gamma_peak(total)
        deficit = a * compute_log_deficit(total / a, y) + b * compute_log_deficit(total / b, 1 - y)
        return deficit + (peak - np.log(y * (1 - y)))

    def logcdf(self, y: FloatArray, a: FloatArray, b: FloatArray) -> Value:
        return np.log(special.betainc(a, b, y))

    def logsf(self, y: FloatArray, a: FloatArray, b: FloatArray) -> Value:
        return np.log(special.betaincc(a, b, y))

    def mean(self, a: FloatArray, b: FloatArray) -> FloatArray:
        return a / (a + b)

    def rvs(self, rng: Any, dimensions: Any, /, a: FloatArray, b: FloatArray) -> Any:
        return rng.beta(a, b, dimensions).clip(TINY, 1 - EPSILON / 2)  # draws can round to 0 or 1

    def estimate_starts(self, sample: Sample, fixed: Fixed) -> Starts:
        mean, gap = _compute_log_gap(sample, sample.y)
        complement, complement_gap = _compute_log_gap(sample, 1 - sample.y)
        total = _estimate_gamma_shape(mean * gap + complement * complement_gap)
        if fixed:
            total = fixed["a"] / mean if "a" in fixed else fixed["b"] / complement
        return [{"a": mean * total, "b": complement * total}]

    def check_existence(self, sample: Sample, fixed: Fixed) -> Iterator[Nonexistence]:
        if not fixed:
            yield from sample.find_constant({"a": np.inf, "b": np.inf}, "a and b grow")


class UniformFamily(Family):
    """f(y) = 1 / (upper − lower) between the two."""

    parameters = {"lower": REAL, "upper": Parameter(1.0)}
    is_unimodal = has_moving_support = True
    nonsmooth_names = ("lower", "upper")
    nonsmooth_message = (
        "Each estimate is an extreme of the data, where the likelihood is discontinuous, so there "
        "is no standard error. Use fit.bootstrap or mle.simulate."
    )
    min_accurate_log_tail = -np.inf

    def logpdf(self, y: FloatArray, lower: Value, upper: Value) -> Value:
        is_inside = (lower <= y) & (y <= upper) & (lower < upper)
        return np.where(is_inside, -np.log(upper - lower), -np.inf)

    def logcdf(self, y: FloatArray, lower: FloatArray, upper: FloatArray) -> Value:
        return np.log(np.clip((y - lower) / np.where(lower < upper, upper - lower, np.nan), 0, 1))

    def mean(self, lower: FloatArray, upper: FloatArray) -> FloatArray:
        return (lower + upper) / 2

    def rvs(self, rng: Any, dimensions: Any, /, lower: FloatArray, upper: FloatArray) -> Any:
        if (lower > upper).any():
            raise ValueError(f"lower must not exceed upper; got {lower.max()} and {upper.min()}.")
        return rng.uniform(lower, upper, dimensions)

    def estimate_starts(self, sample: Sample, fixed: Fixed) -> Starts:
        return [{"lower": sample.minimum, "upper": sample.maximum}]

    def check_existence(self, sample: Sample, fixed: Fixed) -> Iterator[Nonexistence]:
        limits = dict.fromkeys(self.parameters, sample.maximum)
        yield from sample.find_constant(limits, "lower and upper meet", *fixed.values())


class LaplaceFamily(Family):
    """f(y) = exp(−|y − loc| / scale) / (2 scale)."""

    parameters = {"loc": REAL, "scale": POSITIVE}
    is_unimodal = True
    nonsmooth_names = ("loc",)
    nonsmooth_message = (
        "loc is the median, where the likelihood has a kink and no curvature, so it has no "
        "standard error. Use fit.interval or fit.bootstrap."
    )
    min_accurate_log_tail = -np.inf

    def logpdf(self, y: FloatArray, loc: Value, scale: Value) -> Value:
        return -np.abs(y - loc) / scale - np.log(2 * scale)

    def logcdf(self, y: FloatArray, loc: Value, scale: Value) -> Value:
        z = (y - loc) / scale
        return np.where(z < 0, z - np.log(2), np.log1p(-np.exp(-np.abs(z)) / 2))

    def logsf(self, y: FloatArray, loc: Value, scale: Value) -> Value:
        return self.logcdf(-y, -loc, scale)

    def mean(self, loc: FloatArray, scale: FloatArray) -> FloatArray:
        return loc

    def rvs(self, rng: Any, dimensions: Any, /, loc: FloatArray, scale: FloatArray) -> Any:
        return rng.laplace(loc, scale, dimensions)

    def estimate_starts(self, sample: Sample, fixed: Fixed) -> Starts:
        loc = fixed.get("loc", sample.compute_quantiles(MEDIAN_FRACTIONS).mean(axis=0))
        return [{"loc": loc, "scale": sample.compute_mean(np.abs(sample.y - loc[:, None]))}]

    def check_existence(self, sample: Sample, fixed: Fixed) -> Iterator[Nonexistence]:
        if "scale" not in fixed:
            limits = {"loc": sample.maximum, "scale": 0}
            yield from sample.find_constant(limits, "scale goes to 0", fixed.get("loc"))
