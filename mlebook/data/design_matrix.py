"""Turn a regression's `X=` into named columns of numbers, with a column of ones in front."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np
import pandas as pd

from mlebook.data.conversion import get_column, is_categorical, to_factor, to_numbers, to_pandas
from mlebook.errors import DataError, join_words
from mlebook.typing import FloatArray, split_range

INTERCEPT = "intercept"
TRANSPOSED_ROW_COUNT = 4096  # at a time, because transposing is fastest within the cache


class DesignMatrix(NamedTuple):
    """The matrix of a linear predictor, and how it was coded."""

    matrix: FloatArray  # (n, p)
    offset: FloatArray | None  # (n,)
    coding: "Coding"


class Coding(Protocol):
    """A recipe for a design matrix. Once it has read data, it reads new rows in the same way."""

    @property
    def required(self) -> tuple[str, ...]:
        """The names of the data that it needs."""

    @property
    def optional(self) -> tuple[str, ...]:
        """The names of the data that it accepts."""

    @property
    def terms(self) -> dict[str, tuple[str, ...]]:
        """The names of the matrix's columns, in order, by term."""

    @property
    def learned_state(self) -> dict[str, str]:
        """What it took from the data to define its columns, such as each factor's baseline."""

    def read(self, arguments: Mapping[str, Any], row_count: int) -> DesignMatrix:
        """Return the matrix for these data."""


@dataclass(frozen=True, eq=False)
class MatrixCoding:
    """The coding of `X=` and `offset=`. A categorical column's first level is the baseline."""

    levels: dict[str, Any] | None = None  # by column of X, with None for a column of numbers
    column_labels: Any = None  # those of the table that was read, if it was not an array
    required: tuple[str, ...] = ()
    optional: tuple[str, ...] = ("X", "offset")

    @property
    def terms(self) -> dict[str, tuple[str, ...]]:
        """The names of the matrix's columns, in order, by column of X."""
        terms: dict[str, tuple[str, ...]] = {INTERCEPT: (INTERCEPT,)}
        for name, levels in (self.levels or {}).items():
            terms[name] = (name,) if levels is None else tuple(f"{name}[{v}]" for v in levels[1:])
        return terms

    @property
    def learned_state(self) -> dict[str, str]:
        """Each factor's baseline."""
        levels = (self.levels or {}).items()
        return {f"baseline of {name}": str(found[0]) for name, found in levels if found is not None}

    def read(self, arguments: Mapping[str, Any], row_count: int) -> DesignMatrix:
        """Return the matrix for these data."""
        table = self._read_table(arguments.get("X"), row_count)
        coding = self._learn_columns(table) if self.levels is None else self
        assert coding.levels is not None
        if len(table) != row_count:
            raise DataError(f"X has {len(table)} rows, but y has {row_count}.")
        # Each column is contiguous in memory, which makes weighting the rows faster.
        matrix = np.empty((sum(map(len, coding.terms.values())), row_count))
        matrix[0] = 1
        if isinstance(table, pd.DataFrame):
            for j, column in enumerate(coding._encode(table), 1):
                matrix[j] = column
        elif table.shape[1] == len(coding.levels) == len(matrix) - 1:
            for rows in split_range(row_count, TRANSPOSED_ROW_COUNT):
                matrix[1:, rows] = table[rows].T
        else:
            raise DataError(
                f"X must have the columns {join_words(coding.levels)} (in a DataFrame, if any is "
                f"categorical), but it is an array of shape {table.shape}."
            )
        if arguments.get("offset") is None:
            return DesignMatrix(matrix.T, None, coding)
        offset = to_numbers("offset", arguments["offset"]).squeeze()
        if offset.shape not in ((), (row_count,)):
            raise DataError(f"offset must have {row_count} rows, but its shape is {offset.shape}.")
        return DesignMatrix(matrix.T, np.full(row_count, offset), coding)

    def _read_table(self, X: Any, row_count: int) -> Any:
        """Return X as a DataFrame, or else as a two-dimensional array of numbers."""
        if isinstance(X, Mapping):
            raise DataError(f"X is a {type(X).__name__}. Make a pandas DataFrame of it first.")
        if isinstance(X, pd.Series | pd.Categorical):
            return pd.Series(X).to_frame()
        if isinstance(X, pd.DataFrame):
            return X
        array = np.empty((row_count, 0)) if X is None else to_numbers("X", X, copy=False)
        if array.ndim > 2:
            raise DataError(f"X must have rows and columns only, but its shape is {array.shape}.")
        return array if array.ndim == 2 else array.reshape(-1, 1)

    def _learn_columns(self, table: Any) -> "MatrixCoding":
        numbered = [f"x{j + 1}" for j in range(table.shape[1])]
        if not isinstance(table, pd.DataFrame):
            return MatrixCoding(dict.fromkeys(numbered))
        labels: list[Any] = list(table.columns)
        names = numbered if labels == list(range(len(labels))) else [str(label) for label in labels]
        for name, count in Counter([INTERCEPT, *names]).items():
            if count > 1:
                raise DataError(f"The name {name!r} would serve {count} columns of X. Rename one.")
        levels = dict.fromkeys(names)
        for name, (_, column) in zip(names, table.items(), strict=True):
            if is_categorical(column := to_pandas(column)):
                levels[name] = to_factor(f"Column {name!r} of X", column).categories
        return MatrixCoding(levels, labels)

    def _encode(self, table: pd.DataFrame) -> list[Any]:
        """Return the (n,) columns of numbers that stand for a table, matched by their labels."""
        assert self.levels is not None
        labels, count = self.column_labels or list(range(len(self.levels))), len(self.levels)
        if not set(labels) <= set(table.columns):
            is_unlabelled = list(range(count)) in (labels, list(table.columns))
            if set(self.levels) <= set(table.columns):
                labels = list(self.levels)
            elif is_unlabelled and table.shape[1] == count:
                labels = list(table.columns)
            else:
                missing = join_words(repr(label) for label in labels if label not in table)
                raise DataError(f"X needs the columns of the fit, but lacks {missing}.")
        columns = []
        for label, (name, levels) in zip(labels, self.levels.items(), strict=True):
            column, description = get_column(table, label), f"Column {name!r} of X"
            if levels is not None:
                codes = to_factor(description, column, levels).codes
                columns += [codes == code for code in range(1, len(levels))]
                continue
            try:
                columns.append(to_numbers(description, column, copy=False))
            except DataError as error:
                hint = " If its values name groups, convert it with .astype('category')."
                raise DataError(f"{error}{hint * (column.dtype.kind == 'O')}") from None
        return columns
