"""The categorical distribution, whose maximum is the table of proportions (chapter 3)."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import xlogy

from mlebook.data.conversion import SHOWN_ROW_COUNT, get_shared_index, is_categorical, to_series
from mlebook.data.dataset import Dataset
from mlebook.data.validation import read_dataset
from mlebook.errors import DataError, join_words, name_rows
from mlebook.estimation.term import DirectFamily, DirectTerm
from mlebook.optimize.solution import Solution
from mlebook.parameters import Layout
from mlebook.typing import EPSILON, AnyArray, FloatArray

MAX_LEVEL_COUNT = 2000  # the covariance matrix has an entry for every pair of levels
SUM_TOLERANCE = 1e-9  # of the probabilities, which users give to about ten digits


def _format_level(level: Any) -> str:
    """Return a level as text in which 2 and 2.0 are alike, as are 0 and -0.0."""
    is_float = isinstance(level, float | np.floating)
    return str(level + 0).removesuffix(".0") if is_float else str(level)


def _get_sort_key(level: Any) -> tuple[int, Any]:
    """Return a key that puts numbers first, in order, and then text."""
    return (0, level) if isinstance(level, Real | Decimal | np.bool_) else (1, str(level))


@dataclass(frozen=True, eq=False)
class CategoricalTerm(DirectTerm):
    """Rows that hold the index of their level."""

    levels: AnyArray

    is_unimodal = True

    @classmethod
    def create(cls, data: Dataset, levels: AnyArray) -> "CategoricalTerm":
        """Name one probability after each level."""
        names = tuple(map(_format_level, levels))
        for name, count in Counter(names).items():
            if count > 1:
                example = "such as a number and its text"
                raise DataError(f"y has two levels that read {name!r}, {example}.")
        shapes, ones = dict.fromkeys(names, ()), np.ones(len(names))
        layout = Layout(dict(shapes), names, ones / len(ones), 0 * ones, ones, ones[None])
        return cls(layout, data, levels)

    def evaluate_rows(self, theta: FloatArray) -> FloatArray:
        is_possible = np.abs(theta.sum(axis=2, keepdims=True) - 1) < SUM_TOLERANCE
        logs = np.where(is_possible, np.log(theta), np.nan)
        return np.take_along_axis(logs, self.data.y[:, None].astype(np.intp), axis=2)

    def count_levels(self) -> FloatArray:
        """Return how often each level occurs in each data set, shape (m, levels)."""
        data, m, level_count = self.data, self.data.dataset_count, len(self.levels)
        cells = data.y.astype(np.intp) + level_count * np.arange(m)[:, None]
        weights = np.broadcast_to(data.get_weights(), cells.shape)
        counts = np.bincount(cells.ravel(), weights.ravel(), m * level_count)
        return counts.reshape(m, level_count).astype(float)

    def solve(
        self, fixed: FloatArray, start: FloatArray | None, *, lists_maxima: bool = False
    ) -> Solution:
        """The free levels divide what the fixed ones leave, in proportion to their counts."""
        counts, fixed = np.broadcast_arrays(self.count_levels(), fixed)
        is_free, names = np.isnan(fixed[0]), np.array([repr(name) for name in self.layout.labels])
        total = (counts * is_free).sum(axis=1, keepdims=True)
        remainder = 1 - np.nansum(fixed, axis=1, keepdims=True)
        is_excessive = remainder[:, 0] < -SUM_TOLERANCE
        remainder = np.where(remainder > 4 * EPSILON, remainder, 0)
        fractions = np.where(total > 0, counts * is_free / total, is_free / is_free.sum())
        theta = np.where(is_free, remainder * fractions, fixed)
        axes = np.eye(len(names)) - fractions[:, None]
        axes *= np.where(total > 0, remainder * np.sqrt(fractions / total), 0)[:, :, None]
        loglik = np.where(is_excessive, -np.inf, xlogy(counts, theta).sum(axis=1))
        solution = Solution.create(theta, loglik, axes)
        is_at_bound = is_free & ((theta == 0) | (theta == 1))
        for i in np.flatnonzero(is_at_bound.any(axis=1)):
            levels = zip(names[is_at_bound[i]], theta[i, is_at_bound[i]], strict=True)
            message = (
                f"The probability of {join_words(f'{name} is {p:g}' for name, p in levels)}, on "
                "the boundary, where a standard error does not apply. Use fit.interval."
            )
            solution.mark(i, "boundary", message, is_at_bound[i])
        is_unseen = ((total == 0) & (remainder > 0))[:, 0] & (is_free.sum() > 1)
        message = f"{join_words(names[is_free])} never occur, so only their sum is known."
        solution.mark(is_unseen, "not_identified", message, is_free)
        message = (
            f"The values fixed for {join_words(names[~is_free])} are impossible. The probabilities "
            "must sum to 1, and leave some for every level that occurs."
        )
        solution.mark(solution.value == -np.inf, "no_maximum", message)
        solution.theta[(is_unseen | (solution.value == -np.inf))[:, None] & is_free] = np.nan
        return solution

    def check_point(self, theta: FloatArray) -> None:
        if abs(theta.sum() - 1) >= SUM_TOLERANCE:
            raise ValueError(f"The probabilities must sum to 1, but sum to {theta.sum():.12g}.")

    def draw(self, theta: FloatArray, rng: np.random.Generator) -> FloatArray:
        cumulative = theta.cumsum(axis=1)
        uniform = rng.random((len(theta), self.data.row_count)) * cumulative[:, -1:]
        return np.array([a.searchsorted(b, "right") for a, b in zip(cumulative, uniform)], float)

    def present(self, y: FloatArray) -> AnyArray:
        return self.levels[y.astype(np.intp)]

    def is_discrete(self, theta: FloatArray) -> bool:
        return True


class CategoricalFamily(DirectFamily):
    """P(y = level) is that level's own parameter."""

    def read(self, arguments: Mapping[str, Any]) -> CategoricalTerm:
        y = arguments["y"]
        column = to_series("y", np.array(y, dtype=object) if isinstance(y, list | tuple) else y)
        if column.dtype == object and column.map(np.ndim).any():
            raise DataError("y must be a single column of labels, but holds a list or an array.")
        if is_categorical(column):
            codes, levels = column.cat.codes.to_numpy(), np.asarray(column.cat.categories)
        else:
            codes, levels = pd.factorize(column.mask(column.isin([np.inf, -np.inf])).to_numpy())
        if len(levels) > MAX_LEVEL_COUNT:
            raise DataError(
                f"y has {len(levels)} levels, and the limit is {MAX_LEVEL_COUNT}. Merge the rare "
                "ones, or use a continuous distribution."
            )
        if (codes < 0).any():
            rows = name_rows(column.index[codes < 0], SHOWN_ROW_COUNT)
            raise DataError(f"y must have no missing or infinite values, but has some in {rows}.")
        if not is_categorical(column):
            keys = [_get_sort_key(level) for level in levels]
            order = np.array(sorted(range(len(keys)), key=keys.__getitem__), dtype=np.intp)
            codes, levels = order.argsort()[codes], levels[order]
        data = read_dataset({**arguments, "y": codes})
        return CategoricalTerm.create(replace(data, row_labels=get_shared_index(arguments)), levels)

    def build_blank(self, row_count: int, values: Mapping[str, Any]) -> CategoricalTerm:
        if not values:
            raise TypeError("Give each level's probability, as in sample(9, heads=0.5, tails=0.5).")
        levels = np.array(list(values), dtype=object)
        return CategoricalTerm.create(Dataset({"y": np.zeros((1, row_count))}), levels)
