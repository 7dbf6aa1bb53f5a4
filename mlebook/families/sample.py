"""Summaries of the responses, from which a family finds start values and missing maxima."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from mlebook.typing import BoolArray, FloatArray

RELATIVE_ROUNDING = 1e-15  # a spread under this fraction of the values' size is no spread


class Nonexistence(NamedTuple):
    """Data sets whose likelihood has a supremum that no parameter values attain."""

    applies: BoolArray  # (m,)
    message: str
    supremum: Any  # a number, or (m,)
    limits: Mapping[str, Any]  # what parameters tend to; the others are undetermined
    status: Any = "no_maximum"  # or "not_identified", if many values attain the supremum


@dataclass(frozen=True, eq=False)
class Sample:
    """The responses of m data sets. Each summary has shape (m,)."""

    y: FloatArray  # (m, n)
    weights: FloatArray | None = None  # (m or 1, n)
    is_censored: BoolArray | None = None  # (m or 1, n), on the right
    data: Mapping[str, FloatArray] = field(default_factory=dict)  # such as trials

    def compute_mean(self, values: Any) -> FloatArray:
        """Return the weighted mean of (m, n) values."""
        if self.weights is None:
            numbers = 1.0 * values if values.dtype == bool else values
            return np.einsum("mn->m", numbers) / values.shape[1]
        return np.vecdot(self.weights, values) / self.weights.sum(axis=1)

    def compute_moments(
        self, values: FloatArray, center: Any = None
    ) -> tuple[FloatArray, FloatArray]:
        """Return the mean of (m, n) values, and their root mean square about it or `center`."""
        if center is None:  # measuring from one of the values keeps every digit
            center = values[:, 0] + self.compute_mean(values - values[:, :1])
        return center, np.sqrt(self.compute_mean((values - center[:, None]) ** 2))

    def compute_quantiles(self, fractions: Any) -> FloatArray:
        """Return (len(fractions), m): the first y at which the weight reaches each fraction."""
        fractions = np.asarray(fractions)
        y, cumulative = self.sorted
        if cumulative is None:
            return y[:, np.maximum(np.ceil(fractions * y.shape[1]) - 1, 0).astype(int)].T
        ranks = [(cumulative < fraction * cumulative[:, -1:]).sum(axis=1) for fraction in fractions]
        return y[np.arange(len(y)), np.array(ranks)]

    @cached_property
    def sorted(self) -> tuple[FloatArray, Any]:
        """The sorted y, and the cumulative weights if there are weights."""
        if self.weights is None:
            return np.sort(self.y, axis=1), None
        order = self.y.argsort(axis=1)
        weights = np.take_along_axis(self.weights, order, axis=1)
        return np.take_along_axis(self.y, order, axis=1), weights.cumsum(axis=1)

    @cached_property
    def minimum(self) -> FloatArray:
        """The smallest y."""
        return self.y.min(axis=1)

    @cached_property
    def maximum(self) -> FloatArray:
        """The largest y."""
        return self.y.max(axis=1)

    def find_constant(
        self, limits: Mapping[str, Any], consequence: str, location: Any = None
    ) -> Iterator[Nonexistence]:
        """Yield the data sets whose events all have one value (`location`) that no row exceeds."""
        first, last, subject = self.minimum, self.maximum, "The values of y are all equal"
        if self.is_censored is not None:
            first = np.where(self.is_censored, np.inf, self.y).min(axis=1)
            subject = "Every uncensored value equals the largest y"
        has_events = np.isfinite(first)
        if location is not None:
            first, last = np.minimum(first, location), np.maximum(last, location)
        message = (
            f"{subject}, so the likelihood is unbounded as {consequence}. "
            "Check the data, or fix a parameter with model.fix."
        )
        is_constant = has_events & (last - first <= RELATIVE_ROUNDING * np.abs(last))
        yield Nonexistence(is_constant, message, np.inf, limits)

    def find_all_censored(
        self, limits: Mapping[str, Any], consequence: str
    ) -> Iterator[Nonexistence]:
        """Yield the data sets that have no event."""
        if self.is_censored is not None:
            message = (
                f"Every row is censored, so the likelihood keeps increasing as {consequence}. "
                "Check that censored= is true only where the event was not seen, or add a prior."
            )
            has_no_event = np.asarray(self.is_censored.all(axis=1) & self.y.any(axis=1))
            yield Nonexistence(has_no_event, message, 0, limits)
