"""Families that are made from other families: mixtures, and counts with extra zeros."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import islice, pairwise, permutations
from typing import Any

import numpy as np

from mlebook.families.base import Family, Limit
from mlebook.families.continuous import Fixed, Starts
from mlebook.families.sample import Sample
from mlebook.families.special import compute_log_weighted_sum
from mlebook.jet import Value
from mlebook.parameters import Parameter
from mlebook.typing import FloatArray

MAX_ORDER_COUNT = 6  # of the assignments of components to slices of the sorted data
WEIGHT_TOLERANCE = 1e-15  # the rounding error by which a sum of weights may exceed 1
OUTSIDE_WEIGHT = 0.01  # of the rows outside a slice, so that a slice of tied values has a spread
ZERO_START_RANGE = (0.01, 0.9)  # keeps the start of `zero` away from its bounds
NO_EXTRA_ZEROS = "There are no more zeros than the counts' distribution explains, so zero is 0."


class LogDensityFamily(Family):
    """The family of a user's `Model`, whose function gives its only parameter: the log-density."""

    parameters = {"log density": Parameter(0.0)}
    may_be_unbounded = True

    def __repr__(self) -> str:
        return "A Model of your own"

    def logpdf(self, y: FloatArray, **values: Any) -> Value:
        return values["log density"]

    def mean(self, **values: Any) -> FloatArray:
        raise ValueError("A Model does not know its mean. Use fit.derive with a formula for it.")

    def rvs(self, rng: Any, dimensions: Any, /, **values: Any) -> Any:
        raise ValueError("This model cannot simulate data. Give the Model a sampler=.")


class ZeroInflatedFamily(Family):
    """P(0) = zero + (1 − zero) f(0), and P(y) = (1 − zero) f(y) otherwise."""

    def __init__(self, counts: Family) -> None:
        if not (counts.support.is_discrete or isinstance(counts, LogDensityFamily)):
            raise ValueError(f"ZeroInflated needs a distribution of counts; got {counts!r}.")
        self.counts, self.support = counts, counts.support
        self.parameters = {**counts.parameters, "zero": Parameter(0.2, lower=0, upper=1)}
        self.required_data, self.optional_data = counts.required_data, counts.optional_data
        self.center_name = counts.center_name
        self.limits = (*counts.limits, Limit("zero", 0, NO_EXTRA_ZEROS))
        self.has_sufficient_starts = counts.is_unimodal or counts.has_sufficient_starts

    def logpdf(self, y: FloatArray, zero: Value, **values: Any) -> Value:
        logpdf = self.counts.logpdf(y, **values)
        is_zero = y == 0
        # A row with y = 0 has log(zero + (1 − zero) f), and any other log(1 − zero) + log f.
        shift = np.where(is_zero, 0, logpdf)
        return np.log(zero * is_zero + (1 - zero) * np.exp(np.where(is_zero, logpdf, 0))) + shift

    def logsf(self, y: FloatArray, zero: Value, **values: Any) -> Value:
        return np.log1p(-zero) + self.counts.compute_log_tail(y, True, values)

    def mean(self, zero: FloatArray, **values: Any) -> FloatArray:
        return (1 - zero) * self.counts.mean(**values)

    def rvs(self, rng: Any, dimensions: Any, /, zero: FloatArray, **values: Any) -> Any:
        return self.counts.rvs(rng, dimensions, **values) * (rng.random(dimensions) >= zero)

    def list_violations(self, y: FloatArray, **data: FloatArray) -> Iterator[tuple[str, str, Any]]:
        return self.counts.list_violations(y, **data)

    def estimate_starts(self, sample: Sample, fixed: Fixed) -> Starts:
        zero_fraction = sample.compute_mean(sample.y == 0)
        start = self.counts.estimate_starts(sample, fixed)[0]
        return [start | {"zero": (0.5 * zero_fraction).clip(*ZERO_START_RANGE)}]


class MixtureFamily(Family):
    """f(y) = Σ wⱼ fⱼ(y), where the last component has the weight that the others leave."""

    has_open_bounds = False

    def __init__(self, components: Mapping[str, Family]) -> None:
        self.components, families = dict(components), list(components.values())
        known = [family.support for family in families if not isinstance(family, LogDensityFamily)]
        if len({support.is_discrete for support in known}) > 1:
            raise ValueError("A Mixture cannot combine probabilities of counts with densities.")
        if known and known[0].is_discrete:
            self.support = max(known, key=lambda support: support.upper)
        elif len(known) == len(families) and len(set(known)) == 1:
            self.support = known[0]
        self.weight_names = [f"{name}_weight" for name in components][:-1]
        weight = Parameter(1 / len(families), lower=0, upper=1)
        self.parameters = {
            f"{name}_{key}": parameter
            for name, family in components.items()
            for key, parameter in family.parameters.items()
        } | dict.fromkeys(self.weight_names, weight)
        self.required_data = tuple({key: None for f in families for key in f.required_data})
        self.optional_data = tuple({key: None for f in families for key in f.optional_data})
        self.may_be_unbounded = not self.support.is_discrete
        self.min_accurate_log_tail = -np.inf

    def get_weights(self, values: Mapping[str, Any]) -> list[Value]:
        """Return the weight of each component. The last is NaN if the others exceed 1."""
        weights = [values[name] for name in self.weight_names]
        last = 1 - sum(weights, np.zeros(1))
        return [*weights, last + np.where(last < -WEIGHT_TOLERANCE, np.nan, 0)]

    def split_values(self, values: Mapping[str, Any]) -> Iterator[tuple[Family, dict[str, Any]]]:
        """Yield each component with its own parameters and data, under its own names."""
        for name, family in self.components.items():
            own = {key: f"{name}_{key}" for key in family.parameters}
            own |= {key: key for key in family.required_data + family.optional_data}
            yield family, {key: values[source] for key, source in own.items() if source in values}

    def logpdf(self, y: FloatArray, **values: Any) -> Value:
        logs = []
        for family, own in self.split_values(values):
            is_inside = family.support.contains(y)
            inside = np.where(is_inside, y, family.support.interior_value)
            logs.append(np.where(is_inside, family.logpdf(inside, **own), -np.inf))
        return compute_log_weighted_sum(self.get_weights(values), logs)

    def _sum_tails(self, y: FloatArray, is_upper: bool, values: Mapping[str, Any]) -> Value:
        logs = [f.compute_log_tail(y, is_upper, own) for f, own in self.split_values(values)]
        return compute_log_weighted_sum(self.get_weights(values), logs)

    def logcdf(self, y: FloatArray, **values: Any) -> Value:
        return self._sum_tails(y, False, values)

    def logsf(self, y: FloatArray, **values: Any) -> Value:
        return self._sum_tails(y, True, values)

    def mean(self, **values: Any) -> FloatArray:
        means = [family.mean(**own) for family, own in self.split_values(values)]
        terms = (w * mean for w, mean in zip(self.get_weights(values), means, strict=True))
        return np.asarray(sum(terms))

    def rvs(self, rng: Any, dimensions: Any, /, **values: Any) -> Any:
        remaining, y = rng.random(dimensions), np.full(dimensions, np.nan)
        for weight, (family, own) in zip(self.get_weights(values), self.split_values(values)):
            y = np.where(remaining >= 0, family.rvs(rng, dimensions, **own), y)
            remaining = remaining - weight
        return y

    def list_violations(self, y: FloatArray, **data: FloatArray) -> Iterator[tuple[str, str, Any]]:
        for family in self.components.values():
            if family.required_data:
                return family.list_violations(y, **data)
        is_inside = np.logical_or.reduce([f.support.contains(y) for f in self.components.values()])
        return iter([("y", self.support.rule or "be possible under some component", ~is_inside)])

    def estimate_starts(self, sample: Sample, fixed: Fixed) -> Starts:
        # Each component starts from one slice of the sorted data, or from all the data.
        count, weights = len(self.components), 1.0 if sample.weights is None else sample.weights
        edges = sample.compute_quantiles(np.linspace(0, 1, count + 1))[..., None]
        slices = [(sample.y >= low) & (sample.y <= high) for low, high in pairwise(edges)]
        orders = [list(order) for order in islice(permutations(slices), MAX_ORDER_COUNT)]
        everything = np.ones(sample.y.shape, dtype=bool)
        orders += [[own if own is mask else everything for own in slices] for mask in slices]
        starts: Starts = [{} for _ in orders]
        for start, masks in zip(starts, orders, strict=True):
            for name, mask, (family, own) in zip(self.components, masks, self.split_values(fixed)):
                is_inside = family.support.contains(sample.y)
                y = np.where(is_inside, sample.y, sample.maximum[:, None])
                part = replace(sample, y=y, weights=weights * (mask + OUTSIDE_WEIGHT) * is_inside)
                found = family.estimate_starts(part, own)[0]
                start |= {f"{name}_{key}": value for key, value in found.items()}
        return starts
