"""Special functions, in forms that avoid cancellation. Each accepts arrays and jets."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.polynomial.polynomial import polyval
from scipy.special import digamma, gammaln, zeta

from mlebook.jet import Jet, Value, apply_chain_rule, get_value
from mlebook.typing import FloatArray

LOG_2PI = float(np.log(2 * np.pi))
TINY = float(np.finfo(float).tiny)
HUGE = 1e100  # stands for an infinite df or size, from which no float can distinguish it
MIN_STIRLING_ARGUMENT = 50  # from here on, four terms of Stirling's series are exact to rounding
MAX_SERIES_ARGUMENT = 0.01  # up to here, nine terms of the series for log(1 + u) / u are exact
TABLE_SIZE = 1000  # counts below this are looked up, which is faster than Stirling's formula
LOG_HALF = -0.7  # roughly; above it expm1 keeps more digits of 1 − p than log1p does
MAX_LOG_RATIO = 200.0  # keeps a component of weight 0 finite, however much better it fits


def compute_log_deficit(ratio: Value, factor: Any = 1.0) -> Value:
    """Return log r − (r − 1) for r = ratio × factor. Rounding error in r cancels near its peak.

    A constant `factor` that is passed separately can be tiny without spoiling the derivatives.
    """
    r = get_value(ratio) * factor
    return apply_chain_rule(ratio, np.log(r) - (r - 1), lambda x: ((1 - r) / x, -1 / (x * x)))


def multiply_log(count: FloatArray, x: Value) -> Value:
    """Return count × log x, where 0 × log 0 is 0."""
    return count * np.log(x + (count == 0))


def compute_stirling_error(x: Value) -> Value:
    """Return S(x) = log Γ(x) − (x − ½) log x + x − ½ log 2π, the error of Stirling's formula."""
    v = get_value(x)
    u, log_v, is_large = 1 / (v * v), np.log(v), v > MIN_STIRLING_ARGUMENT
    has_large = np.count_nonzero(is_large)

    def compute_slopes(_: Any) -> tuple[Any, Any]:
        direct = digamma(v) - log_v + 0.5 / v, zeta(2, v) - 1 / v - u / 2
        if not has_large:
            return direct
        first = u * (u * (1 / 120 - u * (1 / 252 - u / 240)) - 1 / 12)
        second = u / v * (1 / 6 - u * (1 / 30 - u * (1 / 42 - u / 30)))
        return np.where(is_large, first, direct[0]), np.where(is_large, second, direct[1])

    value = gammaln(v) - (v - 0.5) * log_v + (v - LOG_2PI / 2)
    if has_large:
        value = np.where(is_large, (1 / 12 - u * (1 / 360 - u * (1 / 1260 - u / 1680))) / v, value)
    return apply_chain_rule(x, value, compute_slopes)


def compute_gamma_peak(shape: Value) -> Value:
    """Return the log-density of log y, for a gamma variable y at its mean."""
    return (np.log(shape) - LOG_2PI) / 2 - compute_stirling_error(shape)


def _compute_poisson_peak(y: FloatArray) -> FloatArray:
    positive = np.maximum(y, 1 / HUGE)
    return np.where(y > 0, -(LOG_2PI + np.log(positive)) / 2 - compute_stirling_error(positive), 0)


with np.errstate(all="ignore"):
    POISSON_PEAKS = _compute_poisson_peak(np.arange(1.0 * TABLE_SIZE))


def compute_poisson_peak(y: FloatArray) -> FloatArray:
    """Return the Poisson log-probability of a count y when the rate is y itself."""
    if y.max(initial=0) < TABLE_SIZE:
        return POISSON_PEAKS.take(y.astype(np.intp), mode="clip")
    return _compute_poisson_peak(y)


def compute_poisson_deficit(y: FloatArray, rate: Value) -> Value:
    """Return the Poisson log-probability less its peak, in a form that suits huge counts."""
    unit, is_zero = np.maximum(y, 1), y == 0
    ratio = get_value(rate) / unit

    def compute_slopes(rate: Any) -> tuple[Any, Any]:
        reciprocal = 1 / (rate + is_zero)
        return y * reciprocal - 1, -y * reciprocal * reciprocal

    value = y * np.log(ratio + is_zero) - unit * (ratio - ~is_zero)
    return apply_chain_rule(rate, value, compute_slopes)


def evaluate_per_count(function: Callable[..., Value], y: FloatArray, parameter: Value) -> Value:
    """Return function(y, parameter), computed once for each distinct count if that is cheaper."""
    largest = y.max(initial=0)
    if np.shape(get_value(parameter))[-1:] != (1,) or not 2 * largest < y.shape[-1]:
        return function(y, parameter)
    table, indices = function(np.arange(largest + 1), parameter), y.astype(np.intp)

    def look_up(entries: Any) -> Any:
        if indices.size == y.shape[-1]:
            return entries.take(indices.ravel(), axis=-1)
        return np.take_along_axis(entries, indices, axis=-1)

    return table.transform(look_up) if isinstance(table, Jet) else look_up(table)


def compute_log1p_ratio(x: Value) -> Value:
    """Return log(1 + x) / x, which is 1 at x = 0."""
    u = get_value(x)
    value = np.where(u == 0, 1.0, np.log1p(u) / u)

    def compute_slopes(u: Any) -> tuple[Any, Any]:
        first = (1 / (1 + u) - value) / u
        second = -(1 / (1 + u) ** 2 + 2 * first) / u
        if (is_small := np.abs(u) < MAX_SERIES_ARGUMENT).any():
            k = np.arange(1, 10)
            first[is_small] = -polyval(-u[is_small], k / (k + 1))
            second[is_small] = polyval(-u[is_small], k * (k + 1) / (k + 2))
        return first, second

    return apply_chain_rule(x, value, compute_slopes)


def compute_log_complement(log_probability: Value) -> Value:
    """Return log(1 − p) from log p, accurately for p near 0 and near 1."""
    x = get_value(log_probability)
    value = np.where(x > LOG_HALF, np.log(-np.expm1(x)), np.log1p(-np.exp(x)))

    def compute_slopes(x: Any) -> tuple[Any, Any]:
        slope = -1 / np.expm1(-x)
        return slope, slope * (1 - slope)

    return apply_chain_rule(log_probability, value, compute_slopes)


def compute_log_weighted_sum(weights: Sequence[Value], logs: Sequence[Value]) -> Value:
    """Return log Σ wᵢ exp(lᵢ) without overflow."""
    pairs = list(zip(weights, logs, strict=True))
    present = [np.where(get_value(weight) > 0, get_value(log), -np.inf) for weight, log in pairs]
    shift = np.maximum(np.maximum.reduce(np.broadcast_arrays(*present)), -HUGE)
    terms = [weight * np.exp(np.minimum(log - shift, MAX_LOG_RATIO)) for weight, log in pairs]
    return np.log(sum(terms[1:], terms[0])) + shift
