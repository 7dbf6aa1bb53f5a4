"""A family: the formulas of a distribution, for one row."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from mlebook.families.sample import Nonexistence, Sample
from mlebook.families.special import compute_log_complement
from mlebook.families.tails import integrate_tail, sum_tail
from mlebook.jet import Jet, Value, get_value
from mlebook.parameters import Parameter
from mlebook.typing import BoolArray, FloatArray

MAX_QUANTILE = np.float64(1e300)  # in size; the margin keeps the formulas from overflowing


@dataclass(frozen=True)
class Support:
    """The values that y can take. `rule` completes "y must ..." for those that it cannot."""

    lower: float = -np.inf
    upper: float = np.inf
    rule: str = ""
    includes_bounds: bool = False
    is_discrete: bool = False

    def contains(self, y: FloatArray) -> BoolArray:
        """Return a mask of the values in the support."""
        if not self.includes_bounds:
            return (y > self.lower) & (y < self.upper)
        is_inside = (y >= self.lower) & (y <= self.upper)
        return is_inside & (y == np.rint(y)) if self.is_discrete else is_inside

    @property
    def interior_value(self) -> float:
        """A value that can stand in for one where the formulas must not be evaluated."""
        return 0.0 if self.is_discrete else 0.5


REALS = Support()
POSITIVE_REALS = Support(0, rule="be above 0")
COUNTS = Support(0, rule="be whole numbers of 0 or more", includes_bounds=True, is_discrete=True)


class Limit(NamedTuple):
    """A bound of a parameter's range at which the family is still a distribution."""

    name: str
    value: float
    message: str
    idle_names: tuple[str, ...] = ()  # the parameters that have no effect there


class Family(ABC):
    """A distribution for independent rows. Only `parameters` and `logpdf` are required.

    Every formula is elementwise and takes the parameters by name, as arrays that broadcast against
    y. One that uses only NumPy arithmetic is differentiated exactly (see `mlebook.jet`), and any
    other by finite differences.
    """

    parameters: Mapping[str, Parameter]
    support = REALS
    required_data: tuple[str, ...] = ()  # further columns that the formulas take, such as trials
    optional_data: tuple[str, ...] = ()
    center_name = ""  # the parameter that a `Curve` gives, if it is not the first
    is_unimodal = False  # every local maximum is global, whichever parameters are fixed
    has_sufficient_starts = False  # `estimate_starts` makes a global search unnecessary
    min_reliable_row_count = np.inf  # with this many rows, the first start alone is sufficient
    may_be_unbounded = False  # a component can collapse onto a few rows
    limits: tuple[Limit, ...] = ()
    has_open_bounds = True  # no bound is a distribution, except those in `limits`
    nonsmooth_names: tuple[str, ...] = ()  # `estimate_starts` is exact for these parameters
    nonsmooth_message = ""
    has_moving_support = False  # the estimate is an extreme y, so that Wilks's theorem fails
    integer_names: tuple[str, ...] = ()  # parameters that must be fixed, or given as data
    search_lower: Mapping[str, float] = {}  # bounds that keep the search from an unbounded region
    min_accurate_log_tail = -650.0  # below this, `logcdf` and `logsf` may have underflowed

    def __repr__(self) -> str:
        return f"{type(self).__name__.removesuffix('Family')}()"

    @abstractmethod
    def logpdf(self, y: FloatArray, *args: Any, **values: Any) -> Value:
        """Return the log-density or log-probability, with every constant."""

    def logcdf(self, y: FloatArray, *args: Any, **values: Any) -> Value:
        """Return log P(Y <= y). A family defines this or `logsf`, or both, to allow censoring."""
        if type(self).logsf is Family.logsf:
            raise ValueError(
                f"{self!r} has no distribution function, which this calculation needs."
            )
        return compute_log_complement(self.logsf(y, **values))

    def logsf(self, y: FloatArray, *args: Any, **values: Any) -> Value:
        """Return log P(Y > y)."""
        return compute_log_complement(self.logcdf(y, **values))

    def mean(self, *args: Any, **values: Any) -> FloatArray:
        """Return the mean of y, or of y / trials."""
        raise ValueError(f"{self!r} has no mean to predict. Ask for a parameter or a quantile.")

    def rvs(self, rng: np.random.Generator, dimensions: Any, /, *args: Any, **values: Any) -> Any:
        """Return random draws in an array of the given dimensions."""
        return self.ppf(rng.random(dimensions), **values)

    def estimate_starts(self, sample: Sample, fixed: Mapping[str, Any]) -> list[dict[str, Any]]:
        """Return one or more starts, the preferred one first, as (m,) values by name."""
        return [{}]

    def check_existence(self, sample: Sample, fixed: Mapping[str, Any]) -> Iterable[Nonexistence]:
        """Yield the data sets that are known to have no maximum, given the (m,) fixed values."""
        return ()

    def explain_failure(self, sample: Sample, estimates: Any, fixed: Any) -> Iterable[Nonexistence]:
        """Yield the data sets whose search failed at `estimates` for a known cause."""
        return ()

    def is_regular(self, **values: Any) -> Any:
        """Return where the large-sample theory of standard errors holds."""
        return True

    def list_violations(self, y: FloatArray, **data: FloatArray) -> Iterator[tuple[str, str, Any]]:
        """Yield (column, rule, mask of the cells that break it) for exactly observed y."""
        if self.support.rule:
            yield "y", self.support.rule, ~self.support.contains(y)

    def compute_log_tail(
        self, y: FloatArray, is_upper: bool, values: Mapping[str, Any], *, is_refined: bool = True
    ) -> Value:
        """Return `logsf` or `logcdf` for any y. If `is_refined`, far tails do not underflow."""
        support = self.support
        y = np.floor(y) if support.is_discrete else y
        is_below = y < support.lower if support.is_discrete else y <= support.lower
        is_outside = is_below | (y >= support.upper) | (y == -np.inf)
        inside = np.where(is_outside, support.interior_value, y) if is_outside.any() else y
        result = self.logsf(inside, **values) if is_upper else self.logcdf(inside, **values)
        can_refine = is_refined and not isinstance(result, Jet)
        if can_refine and (result < self.min_accurate_log_tail).any():
            result = self._integrate_far_tail(result, inside, is_upper, values)
        if inside is y:
            return result
        return np.where(is_outside, np.where((y < support.upper) == is_upper, 0, -np.inf), result)

    def _integrate_far_tail(
        self, result: FloatArray, y: FloatArray, is_upper: bool, values: Mapping[str, Any]
    ) -> FloatArray:
        """Replace inaccurate tail probabilities by a sum or an integral of the density."""
        result, y, *arrays = np.broadcast_arrays(result, y, *map(get_value, values.values()))
        is_far = result < self.min_accurate_log_tail
        own = {name: array[is_far] for name, array in zip(values, arrays, strict=True)}
        data = {name: own[name] for name in own.keys() - self.parameters.keys()}

        def compute_logpdf(x: FloatArray) -> FloatArray:
            logpdf = self.logpdf(x, **own)
            is_impossible = np.isnan(logpdf) | ~self.support.contains(x)
            for _, _, is_broken in self.list_violations(x, **data):
                is_impossible = is_impossible | is_broken
            return np.where(is_impossible, -np.inf, logpdf)

        result, y = result.copy(), y[is_far]
        if self.support.is_discrete:
            tail = sum_tail(compute_logpdf, y, is_upper)
        else:
            tail = integrate_tail(compute_logpdf, y, self.get_ends(**own)[is_upper])
        result[is_far] = np.where(np.isfinite(tail), tail, result[is_far])
        return result

    def get_ends(self, **values: Any) -> tuple[Any, Any]:
        """Return the lower and upper ends of the support at these values of the parameters."""
        return self.support.lower, self.support.upper

    def ppf(self, probability: Any, **values: Any) -> FloatArray:
        """Return the smallest y with P(Y <= y) >= probability, by bisection on all floats."""
        shape = np.broadcast_shapes(np.shape(probability), *map(np.shape, values.values()))
        return self.invert_tail(np.broadcast_to(np.log(probability), shape), False, values)

    def invert_tail(
        self, log_tail: FloatArray, is_upper: bool, values: Mapping[str, Any]
    ) -> FloatArray:
        """Return the y at which `compute_log_tail` reaches each value."""

        def to_float(ranks: Any) -> FloatArray:  # integers and floats have the same order
            return np.copysign(np.abs(ranks).view(np.float64), ranks)

        high = np.full(log_tail.shape, MAX_QUANTILE.view(np.int64))
        low = -high
        for _ in range(64):  # one step for each bit
            middle = (low >> 1) + (high >> 1) + (low & high & 1)
            y = to_float(middle)
            tail = self.compute_log_tail(y, is_upper, values, is_refined=False)
            is_reached = tail <= log_tail if is_upper else tail >= log_tail
            is_reached = np.where(np.isnan(tail), y > 0, is_reached)  # a formula overflowed
            low, high = np.where(is_reached, low, middle), np.where(is_reached, middle, high)
        return np.where(np.isnan(tail), np.nan, to_float(high))
