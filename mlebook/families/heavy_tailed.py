"""Continuous distributions whose likelihood can have several maxima, and unbounded regions."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import special

from mlebook.families.base import Family, Limit
from mlebook.families.continuous import Fixed, Starts
from mlebook.families.sample import Nonexistence, Sample
from mlebook.families.special import (
    HUGE,
    LOG_2PI,
    compute_log1p_ratio,
    compute_stirling_error,
)
from mlebook.jet import Value
from mlebook.parameters import POSITIVE, REAL, Parameter
from mlebook.typing import FloatArray

SMALL_ROW_COUNT = 40  # with fewer rows, a chance cluster can hold the highest maximum
CLUSTER_COUNT = 24  # quantiles that are tried as the location of such a maximum
OTHER_GEV_SHAPES = (-0.8, -0.4, 0.0, 0.5, 1.5)
MAX_EDGE_SHAPE = -0.9  # a failed search that ends below this was heading for −1
# With a fixed scale, these shapes are also tried with the smallest y near the end of the support.
HEAVY_GEV_SHAPES = (0.3, 1.5)
EDGE_FRACTION = 0.3  # of the way from that end to the mode; from further in, Newton overshoots


def _find_two_halves(sample: Sample, df: Any) -> Nonexistence:
    """Return the Cauchy samples that are split equally between two values (Copas 1975)."""
    ends = (sample.minimum, sample.maximum)
    low, high = (sample.compute_mean(sample.y == end[:, None]) for end in ends)
    count = sample.y.shape[1] if sample.weights is None else sample.weights.sum(axis=1)
    message = (
        "y has two values, each in half of the rows, so a semicircle of values of loc and scale "
        "fits equally well. Fix one of them with model.fix."
    )
    applies = (df == 1) & np.isclose(low, 0.5, 0, 1e-12) & np.isclose(high, 0.5, 0, 1e-12)
    supremum = -count * np.log(np.pi * (sample.maximum - sample.minimum))
    return Nonexistence(applies, message, supremum, {}, "not_identified")


class StudentTFamily(Family):
    """f(y) ∝ (1 + z² / df) ** (−(df + 1) / 2) / scale, for z = (y − loc) / scale."""

    parameters = {"loc": REAL, "scale": POSITIVE, "df": Parameter(5.0, lower=0)}
    has_sufficient_starts = True
    limits: tuple[Limit, ...] = (
        Limit(
            "df",
            np.inf,
            "The tails are no heavier than the normal distribution's, so df is infinite. "
            "Use Normal(), or fit.interval for a lower limit on df.",
        ),
    )

    def logpdf(self, y: FloatArray, loc: Value, scale: Value, df: Value) -> Value:
        df = np.minimum(df, HUGE)
        stirling_errors = compute_stirling_error((df + 1) / 2) - compute_stirling_error(df / 2)
        peak = stirling_errors + (compute_log1p_ratio(1 / df) - 1 - LOG_2PI) / 2 - np.log(scale)
        return np.log1p(((y - loc) / (scale * np.sqrt(df))) ** 2) * (-0.5 * (df + 1)) + peak

    def logcdf(self, y: FloatArray, loc: FloatArray, scale: FloatArray, df: Any = 1.0) -> Value:
        return np.log(special.stdtr(df, (y - loc) / scale))

    def logsf(self, y: FloatArray, loc: FloatArray, scale: FloatArray, df: Any = 1.0) -> Value:
        return self.logcdf(-y, -loc, scale, df)

    def mean(self, loc: FloatArray, scale: FloatArray, df: FloatArray) -> FloatArray:
        return np.where(df > 1, loc, np.nan)

    def rvs(self, rng: Any, dimensions: Any, /, loc: Any, scale: Any, df: Any) -> Any:
        return loc + scale * rng.standard_t(np.minimum(df, HUGE), dimensions)

    def estimate_starts(self, sample: Sample, fixed: Fixed) -> Starts:
        fractions = np.array([0.02, 0.25, 0.5, 0.75, 0.98])
        first, lower, median, upper, last = sample.compute_quantiles(fractions)
        # The ratio of the outer range to the interquartile range shows the tails.
        dfs = np.array([20, 10, 4, 2, 1, 0.5])
        ratios = special.stdtrit(dfs, 0.98) / special.stdtrit(dfs, 0.75)
        tail = np.interp(np.log((last - first) / (upper - lower)), np.log(ratios), 1 / dfs)
        df = fixed.get("df", np.where(tail > 0, 1 / tail, 5.0))
        spread = np.where(upper > lower, upper - lower, sample.maximum - sample.minimum)
        scale = spread / (2 * special.stdtrit(np.maximum(df, 0.5), 0.75))
        scale = np.hypot(scale, median - fixed.get("loc", median))
        starts = [{"loc": median, "scale": scale, "df": df}]
        is_small = sample.y.shape[1] < SMALL_ROW_COUNT
        if "df" not in fixed and (is_small or (df > 4).any()):
            mean, deviation = sample.compute_moments(sample.y, fixed.get("loc"))
            starts.append({"loc": mean, "scale": deviation, "df": 100.0})
        # With df of 1 or more and a free scale, the maximum is unique (Kent and Tyler 1991).
        if "scale" in fixed or (df < 1).any() or (is_small and "df" not in fixed):
            count = 1 if "loc" in fixed else CLUSTER_COUNT if fixed else CLUSTER_COUNT // 4
            locations = sample.compute_quantiles((np.arange(count) + 0.5) / count)
            starts += [{"loc": loc, "scale": scale / 5, "df": 1.0} for loc in locations]
        return starts

    def check_existence(self, sample: Sample, fixed: Fixed) -> Iterator[Nonexistence]:
        if "scale" in fixed:
            return
        limits = {"loc": sample.maximum, "scale": 0}
        yield from sample.find_constant(limits, "scale goes to 0", fixed.get("loc"))
        if "df" in fixed and sample.is_censored is None:
            mode = fixed.get("loc", sample.compute_quantiles([0.5])[0])
            tied_fraction = sample.compute_mean(sample.y == mode[:, None])
            message = (
                "So many values are equal that the likelihood is unbounded as scale goes to 0 with "
                "loc at that value. That takes over df / (df + 1) of the rows, or half for the "
                "Cauchy distribution. Round y less, or fix scale with model.fix."
            )
            is_unbounded = tied_fraction * (1 + 1 / fixed["df"]) > 1 + 1e-12
            yield Nonexistence(is_unbounded, message, np.inf, {"loc": mode, "scale": 0})
            if "loc" not in fixed:
                yield _find_two_halves(sample, fixed["df"])

    def explain_failure(self, sample: Sample, estimates: Any, fixed: Any) -> Iterator[Nonexistence]:
        if "df" in self.parameters.keys() - fixed.keys():
            is_collapsed = estimates["scale"] < 1e-9 * (sample.maximum - sample.minimum)
            message = (
                "The likelihood is unbounded as scale goes to 0 with loc at one value of y, and it "
                "has no other maximum. There are too few rows, or too many ties. Fix df."
            )
            yield Nonexistence(is_collapsed, message, np.inf, {"loc": estimates["loc"], "scale": 0})


class CauchyFamily(StudentTFamily):
    """f(y) = 1 / (π scale (1 + z²)), which is Student's t with one degree of freedom."""

    parameters = {"loc": REAL, "scale": POSITIVE}
    limits = ()

    def logpdf(self, y: FloatArray, loc: Value, scale: Value, df: Value = None) -> Value:
        return -np.log(np.pi * scale) - np.log1p(((y - loc) / scale) ** 2)

    def mean(self, *args: Any, **values: Any) -> FloatArray:
        raise ValueError("The Cauchy distribution has no mean to predict. Its median is loc.")

    def rvs(self, rng: Any, dimensions: Any, /, loc: Any, scale: Any, df: Any = None) -> Any:
        return loc + scale * rng.standard_cauchy(dimensions)

    def estimate_starts(self, sample: Sample, fixed: Fixed) -> Starts:
        return super().estimate_starts(sample, {**fixed, "df": np.ones(1)})

    def check_existence(self, sample: Sample, fixed: Fixed) -> Iterator[Nonexistence]:
        return super().check_existence(sample, {**fixed, "df": np.ones(1)})


def _compute_gev_quantile(gumbel: Any, shape: Any) -> Any:
    """Return the standard GEV quantile that corresponds to a standard Gumbel quantile."""
    return gumbel * special.exprel(shape * gumbel)


class GEVFamily(Family):
    """F(y) = exp(−(1 + shape z) ** (−1 / shape)), for z = (y − loc) / scale."""

    parameters = {"loc": REAL, "scale": POSITIVE, "shape": REAL}
    has_sufficient_starts = True
    min_reliable_row_count = 30
    search_lower = {"shape": -1.0}
    nonsmooth_message = (
        "With shape at −0.5 or below, the upper end of the distribution is so sharp that standard "
        "errors do not apply, and profile intervals are only approximate. Check their coverage "
        "with mle.simulate."
    )
    min_accurate_log_tail = -np.inf

    def logpdf(self, y: FloatArray, loc: Value, scale: Value, shape: Value) -> Value:
        z = (y - loc) / scale
        gumbel = z * compute_log1p_ratio(shape * z)
        logpdf = -(1 + shape) * gumbel - np.exp(-gumbel) - np.log(scale)
        return np.where(shape * z > -1, logpdf, -np.inf)

    def logcdf(self, y: FloatArray, loc: Value, scale: Value, shape: Value) -> Value:
        z = (y - loc) / scale
        inside = -np.exp(-z * compute_log1p_ratio(shape * z))
        return np.where(shape * z > -1, inside, np.where(shape > 0, -np.inf, 0))

    def mean(self, loc: FloatArray, scale: FloatArray, shape: FloatArray) -> FloatArray:
        series = np.euler_gamma + shape * np.pi**2 / 12
        gumbel = np.where(np.abs(shape) < 1e-5, series, special.gammaln(1 - shape) / shape)
        return np.where(shape < 1, loc + scale * _compute_gev_quantile(gumbel, shape), np.inf)

    def rvs(self, rng: Any, dimensions: Any, /, loc: Any, scale: Any, shape: Any) -> Any:
        return loc + scale * _compute_gev_quantile(rng.gumbel(size=dimensions), shape)

    def is_regular(self, **values: Any) -> Any:
        return values["shape"] > -0.5  # Smith (1985)

    def estimate_starts(self, sample: Sample, fixed: Fixed) -> Starts:
        # These three quantiles have gaps in the ratio 4 ** shape.
        fractions = 0.5 ** np.array([4, 1, 0.25])
        quantiles = sample.compute_quantiles(fractions)
        ratio = (quantiles[2] - quantiles[1]) / (quantiles[1] - quantiles[0])
        first = np.nan_to_num(np.log(ratio) / np.log(4), posinf=0, neginf=0).clip(-0.4, 2)
        is_doubtful = sample.y.shape[1] < 8 * SMALL_ROW_COUNT or bool(fixed)
        shapes = [fixed["shape"]] if "shape" in fixed else [first, *OTHER_GEV_SHAPES * is_doubtful]
        rare = 0.1 / max(sample.y.shape[1], 2)
        gumbels = -np.log(-np.log(np.array([rare, *fractions, 1 - rare])))[:, None]
        starts = []
        for shape in shapes:  # each start has every row well inside the support
            lowest, low, middle, high, highest = _compute_gev_quantile(gumbels, shape)
            scale = fixed.get("scale", (quantiles[2] - quantiles[0]) / (high - low))
            loc = fixed.get("loc", quantiles[1] - scale * middle)
            if "scale" not in fixed:
                needed = np.maximum(
                    (sample.minimum - loc) / lowest, (sample.maximum - loc) / highest
                )
                scale = np.maximum(scale, needed)
            elif "loc" not in fixed:
                above, below = sample.maximum - scale * highest, sample.minimum - scale * lowest
                loc = np.where(shape < 0, np.maximum(loc, above), np.minimum(loc, below))
            starts.append({"loc": loc, "scale": scale, "shape": shape})
        # If a fixed scale is too large, the sharp mode of a heavy tail can hold a regular maximum.
        for shape in HEAVY_GEV_SHAPES if fixed.keys() == {"scale"} else ():
            mode = _compute_gev_quantile(-np.log1p(np.array([shape])), shape)
            z = EDGE_FRACTION * mode - (1 - EDGE_FRACTION) / shape
            loc = sample.minimum - fixed["scale"] * z
            starts.append({"loc": loc, "shape": shape, "is_remote": True})
        return starts

    def check_existence(self, sample: Sample, fixed: Fixed) -> Iterator[Nonexistence]:
        if "scale" not in fixed:
            limits = {"loc": sample.maximum, "scale": 0}
            yield from sample.find_constant(limits, "scale goes to 0", fixed.get("loc"))

    def explain_failure(self, sample: Sample, estimates: Any, fixed: Any) -> Iterator[Nonexistence]:
        shape, (loglik, limits) = estimates["shape"], self._maximize_at_edge(sample, fixed)
        if "shape" in fixed:
            is_attained = (shape == -1) & np.isfinite(loglik)
            yield Nonexistence(is_attained, self.nonsmooth_message, loglik, limits, "ok")
        elif fixed:  # as in a profile, which needs the supremum over shapes from −1
            message = (
                "The likelihood increases as shape falls to −1, where the upper end of the "
                "distribution meets the largest y. The log-likelihood is its limit there, since "
                "lower shapes are excluded. Fix shape above −1, or add a prior."
            )
            yield Nonexistence((shape < MAX_EDGE_SHAPE) & np.isfinite(loglik), message, loglik, {})
        message = (
            "The likelihood increases as shape falls to −1, and below that it is unbounded where "
            "the upper end of the distribution meets the largest y. Fix shape above −1, or add a "
            "prior."
        )
        is_unbounded = shape < -1 if "shape" in fixed else (shape < MAX_EDGE_SHAPE) & (not fixed)
        yield Nonexistence(is_unbounded, message, np.inf, {})
        message = (
            "The likelihood is unbounded where shape is large and the lower end of the "
            "distribution meets the smallest y, and it has no other maximum. There are too few "
            "rows, or too many ties. Fix shape at a smaller value, or add a prior."
        )
        gap = 1 + shape * (sample.minimum - estimates["loc"]) / estimates["scale"]
        yield Nonexistence((shape > 0) & (gap < 1e-3), message, np.inf, {})

    def _maximize_at_edge(self, sample: Sample, fixed: Fixed) -> tuple[FloatArray, dict[str, Any]]:
        """Return the maximum at shape −1, where loc + scale − y is exponential, and its point."""
        top, mean = sample.maximum, sample.compute_mean(sample.y)
        scale = top - mean
        if "loc" in fixed:
            scale = np.maximum(top - fixed["loc"], fixed["loc"] - mean)
        scale = fixed.get("scale", scale)
        loc = fixed.get("loc", top - scale)
        count = sample.y.shape[1] if sample.weights is None else sample.weights.sum(axis=1)
        loglik = -count * (np.log(scale) + 1 + (loc - mean) / scale)
        margin = 4 * np.spacing(np.abs(top) + scale)  # keeps the largest y inside the support
        is_valid = top <= loc + scale + margin
        if sample.is_censored is not None:  # the formula is for exact rows
            is_valid = is_valid & ~sample.is_censored.any(axis=1)
        return np.where(is_valid, loglik, np.nan), {"loc": loc + margin, "scale": scale + margin}
