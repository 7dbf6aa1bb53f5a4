"""Data as the engine sees them: a batch of data sets of equal length, as float arrays."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from mlebook.typing import AnyArray, FloatArray, IndexArray, Selection, take_problems


@dataclass(frozen=True, eq=False)
class Dataset:
    """One data set, or m of them with n rows each.

    A row of weight 0 holds a copy of a row with positive weight, so its log-density is finite, and
    code that looks for extreme or equal values can ignore the weights.
    """

    columns: dict[str, FloatArray]  # "y" and the others, each (m or 1, n, ...)
    weights: FloatArray | None = None  # (m or 1, n) frequencies
    constants: dict[str, float] = field(default_factory=dict)  # scalars for a user's function
    row_labels: Any = None  # the pandas index of the table that was read
    positions: IndexArray | None = None  # (m or 1, n) each row's position in that table
    lengths: IndexArray | None = None  # (m,) the rows before any padding
    source_ids: IndexArray | None = None  # (m,) equal for copies of one data set

    @property
    def y(self) -> FloatArray:
        """The (m or 1, n, ...) responses."""
        return self.columns["y"]

    @cached_property
    def dataset_count(self) -> int:
        """m, the number of data sets."""
        counts = [len(column) for column in self.columns.values()]
        return max(*counts, 1 if self.weights is None else len(self.weights))

    @property
    def row_count(self) -> int:
        """n, the number of rows in each data set."""
        return self.y.shape[1]

    @property
    def group_codes(self) -> IndexArray:
        """The (n,) group of each row of the first data set, in a model with random effects."""
        return self.columns["group_id"][0].astype(np.intp)

    @cached_property
    def weight_sum(self) -> FloatArray:
        """The number of observations in each data set, shape (m or 1,)."""
        if self.weights is None:
            return np.array([1.0 * self.row_count])
        return self.weights.sum(axis=1)

    def get_weights(self) -> FloatArray:
        """Return the (m or 1, n) weights, which are ones by default."""
        return np.ones((1, self.row_count)) if self.weights is None else self.weights

    def sum_rows(self, rows: Any) -> FloatArray:
        """Return the weighted sums over the last axis of an array that broadcasts to (m, k, n)."""
        if np.ndim(rows) == 0 or rows.shape[-1] != self.row_count:
            return (rows * self.weight_sum[:, None, None])[..., 0]
        if self.weights is None:
            return np.einsum("...n->...", rows)
        return np.einsum("...kn,...n->...k", rows, self.weights)

    def take(self, selection: Selection) -> "Dataset":
        """Return some of the data sets. A single data set serves all problems, and is unchanged."""
        if self.dataset_count == 1 or (isinstance(selection, slice) and selection == slice(None)):
            return self

        def take(array: Any) -> Any:
            return None if array is None else take_problems(array, selection)

        ids = np.arange(self.dataset_count) if self.source_ids is None else self.source_ids
        columns = {name: take(column) for name, column in self.columns.items()}
        others = take(self.positions), take(self.lengths), take(ids)
        return Dataset(columns, take(self.weights), self.constants, self.row_labels, *others)

    def select_rows(self, selection: Selection) -> "Dataset":
        """Return the same rows of every data set."""
        columns = {name: column[:, selection] for name, column in self.columns.items()}
        weights = None if self.weights is None else self.weights[:, selection]
        return Dataset(columns, weights, self.constants, source_ids=self.source_ids)

    def gather_rows(self, rows: IndexArray, owners: IndexArray | None = None) -> "Dataset":
        """Return a data set for each row of (s, n) indices, from the (s,) data sets `owners`."""
        sources = (np.arange(len(rows)) if owners is None else owners)[:, None]

        def gather(array: Any) -> Any:
            return array[0].take(rows, axis=0) if len(array) == 1 else array[sources, rows]

        columns = {name: gather(column) for name, column in self.columns.items()}
        weights = None if self.weights is None else gather(self.weights)
        positions = rows if self.positions is None else gather(self.positions)
        return Dataset(columns, weights, self.constants, self.row_labels, positions)

    def with_columns(self, columns: dict[str, FloatArray]) -> "Dataset":
        """Return the data with columns added or replaced."""
        return replace(self, columns=self.columns | columns, source_ids=None)

    def reweight(self, weights: FloatArray | None) -> "Dataset":
        """Return the data with new (m or 1, n) weights, replacing each row of weight 0."""
        if weights is None or weights.all():
            return replace(self, weights=weights)
        rows = np.where(weights > 0, np.arange(self.row_count), weights.argmax(axis=1)[:, None])
        rows = np.broadcast_to(rows, (max(len(rows), self.dataset_count), self.row_count))
        return replace(self, columns=self.gather_rows(rows).columns, weights=weights)

    def remove_padding(self) -> "Dataset":
        """Return a single data set without the rows that pad it."""
        if self.lengths is None:
            return self
        data = self.gather_rows(np.arange(self.lengths[0])[None])
        return replace(data, weights=None) if (data.get_weights() == 1).all() else data

    def get_row_labels(self, rows: AnyArray) -> list[Any]:
        """Return the user's names for rows of a single data set: pandas labels, or positions."""
        rows = rows if self.positions is None else self.positions[0, rows]
        return list((rows if self.row_labels is None else self.row_labels[rows]).tolist())
