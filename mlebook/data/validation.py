"""Rules that data must keep, and the messages that name the rows which break them."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from mlebook.data.conversion import SHOWN_ROW_COUNT, get_shared_index, to_numbers
from mlebook.data.dataset import Dataset
from mlebook.errors import DataError, join_words
from mlebook.typing import BoolArray, FloatArray


class Violation(NamedTuple):
    """A rule for one column, "<name> must <rule>", and the cells that break it."""

    name: str
    rule: str
    is_broken: BoolArray  # (m or 1, n, ...)


def read_dataset(
    arguments: Mapping[str, Any], tables: Collection[str] = (), scalars: Collection[str] = ()
) -> Dataset:
    """Copy the arguments, "y" among them, into one data set.

    Each has a value for each row, and a single number stands for every row. Those in `tables` may
    have several columns. A single number for one in `scalars` stays a number.
    """
    row_labels = get_shared_index(arguments)
    arrays = {name: to_numbers(name, value) for name, value in arguments.items()}
    arrays["y"] = np.atleast_1d(arrays["y"])
    if not arrays["y"].size:
        raise DataError("y has no rows.")
    row_count, columns, constants = len(arrays["y"]), {}, {}
    for name, array in arrays.items():
        if array.ndim == 0 and name in scalars and not np.isnan(array):
            constants[name] = float(array)
            continue
        array = np.full(row_count, array) if array.ndim == 0 else array
        array = array[:, 0] if array.shape[1:] == (1,) else array
        if array.ndim > 1 and name not in tables:
            raise DataError(f"{name} must be a single column, but its shape is {array.shape}.")
        if len(array) != row_count:
            raise DataError(f"{name} has {len(array)} rows, but y has {row_count}.")
        columns[name] = array[None]
    weights = columns.pop("weights", None)
    return Dataset(columns, weights, constants, row_labels)


def list_missing_values(
    data: Dataset, may_be_infinite: Collection[str] = ()
) -> Iterator[Violation]:
    """Yield the violations of the rules that hold for every model."""
    rule = "have no missing or infinite values"
    for name, column in data.columns.items():
        if name in may_be_infinite:
            yield Violation(name, "have no missing values", np.isnan(column))
        elif not np.vdot(cells := column.ravel("K"), cells) < np.inf:  # the fastest test
            yield Violation(name, rule, ~np.isfinite(column))
    if data.weights is not None:
        yield Violation("weights", rule, ~np.isfinite(data.weights))
        yield Violation("weights", "be frequencies of 0 or more", data.weights < 0)
        is_empty = ~data.weights.any(axis=1, keepdims=True)
        yield Violation("weights", "not all be 0", is_empty & (data.weights == 0))


def raise_violations(
    data: Dataset, violations: Iterable[Any], column_names: Mapping[str, Any] | None = None
) -> None:
    """Raise a `DataError` for the first rule that a single data set breaks.

    `column_names` holds the names of the columns of any argument that is a table.
    """
    for name, rule, is_broken in violations:
        if is_broken.any():
            values = (data.get_weights() if name == "weights" else data.columns[name])[0]
            cells, names = np.argwhere(is_broken[0]), (column_names or {}).get(name)
            found = []
            for label, cell in zip(data.get_row_labels(cells[:SHOWN_ROW_COUNT, 0]), cells):
                location = f"row {label}"
                if len(cell) > 1:
                    location += f" of column {names[cell[1]] if names else cell[1]}"
                found.append(f"{location} is {values[tuple(cell)]:.15g}")
            total = f" ({len(cells)} values in all)" if len(cells) > SHOWN_ROW_COUNT else ""
            raise DataError(f"{name} must {rule}, but {join_words(found)}{total}.")


def quote_rows(data: Dataset, values: FloatArray, is_chosen: BoolArray) -> str:
    """Return the first few chosen of (n,) values with their rows, for a message."""
    rows = np.flatnonzero(is_chosen)[:SHOWN_ROW_COUNT]
    pairs = zip(values[rows], data.get_row_labels(rows), strict=True)
    return join_words(f"{value:g} in row {label}" for value, label in pairs)
