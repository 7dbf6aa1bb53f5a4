"""Convert the user's arrays and tables to numbers or to factors, or say what is wrong with them."""

from collections.abc import Mapping
from decimal import Decimal
from numbers import Real
from typing import Any
from unicodedata import normalize

import narwhals as nw
import numpy as np
import pandas as pd

from mlebook.errors import DataError, join_words, name_rows, suggest_name
from mlebook.typing import FloatArray

SHOWN_ROW_COUNT = 3  # offending rows that a message quotes
MAX_LEVEL_COUNT = 1000  # a factor with more levels is probably an identifier
COMMA_SEARCH_CELL_COUNT = 20  # enough to find a decimal comma in a column of text


def to_pandas(value: Any) -> Any:
    """Return a table or column from any library as pandas, and any other value unchanged."""
    if isinstance(value, np.ndarray | list | tuple | str | Real | pd.DataFrame | None):
        return value
    if isinstance(value, pd.Series | pd.Categorical | pd.Index):
        is_arrow_dictionary = str(value.dtype).startswith("dictionary")
        return value.astype(object).astype("category") if is_arrow_dictionary else value
    wrapped = nw.from_native(value, allow_series=True, pass_through=True)
    if isinstance(wrapped, nw.DataFrame):
        columns = {column.name: to_pandas(column.to_native()) for column in wrapped.iter_columns()}
        return pd.DataFrame(columns)
    if not isinstance(wrapped, nw.Series):
        return value
    column = pd.Series(wrapped.to_numpy(), name=wrapped.name or None)
    if isinstance(wrapped.dtype, nw.Enum):
        return column.astype(pd.CategoricalDtype(list(wrapped.dtype.categories)))
    return column.astype("category") if wrapped.dtype == nw.Categorical else column


def to_table(table: Any) -> pd.DataFrame:
    """Return a table as a pandas DataFrame."""
    table = pd.DataFrame(table) if isinstance(table, Mapping) else to_pandas(table)
    if not isinstance(table, pd.DataFrame):
        raise TypeError(f"Expected a pandas or polars DataFrame; got {type(table).__name__}.")
    if not len(table):
        raise DataError("The table has no rows.")
    return table


def get_column(table: pd.DataFrame, name: Any) -> Any:
    """Return one column, or a table of several. A level of the index counts as a column."""
    if pd.api.types.is_list_like(name):
        return pd.DataFrame({item: get_column(table, item).array for item in name}, table.index)
    if name not in table and name is not None and name in table.index.names:
        return pd.Series(table.index.get_level_values(name), table.index)
    if name not in table:
        raise DataError(f"The table has no column {name!r}. {suggest_name(name, table.columns)}")
    if (column := table[name]).ndim > 1:
        raise DataError(f"The table has more than one column called {name!r}.")
    return to_pandas(column)


def get_shared_index(arguments: Mapping[str, Any]) -> Any:
    """Return the row labels of the pandas arguments, which must agree: rows pair by position."""
    indexes = [(name, value.index) for name, value in arguments.items() if hasattr(value, "iloc")]
    for name, index in indexes[1:]:
        first_name, expected = indexes[0]
        if len(index) == len(expected) and not index.equals(expected):
            row = int(np.argmax([a != b for a, b in zip(index, expected, strict=True)]))
            raise DataError(
                f"The pandas indexes of {first_name} and {name} disagree, first at position {row} "
                f"({expected[row]} and {index[row]}). Take both from one table, or pass "
                ".to_numpy() if the rows are already in matching order."
            )
    return indexes[0][1] if indexes else None


def to_array(name: str, value: Any) -> Any:
    """Return an array with NaN for masked cells, in which one word does not make numbers text."""
    is_list = isinstance(value, list | tuple)
    if is_list and any(issubclass(kind, np.ma.MaskedArray) for kind in set(map(type, value))):
        value = [to_array(name, item) for item in value]
    if isinstance(value, np.ma.MaskedArray):
        cells = value.data.astype(float if value.dtype.kind in "fiub" else object)
        return np.where(np.ma.getmaskarray(value), np.nan, cells)
    try:
        array = np.asarray(value)
    except ValueError:
        raise DataError(
            f"{name} must have rows of equal length. For data sets of unequal size, use fit_groups."
        ) from None
    return np.asarray(value, dtype=object) if array.dtype.kind in "US" else array


def to_numbers(name: str, value: Any, *, copy: bool = True) -> FloatArray:
    """Return a float array with NaN for whatever is missing. Text and dates are refused."""
    cells = to_array(name, value)
    if cells.dtype.kind in "fiub":
        return cells.astype(float, copy=copy)
    if cells.dtype.kind in "mM" or any(isinstance(cell, np.timedelta64) for cell in cells.flat):
        raise DataError(f"{name} holds dates or durations. Convert them to numbers in some unit.")
    flat = [np.nan if cell is None or cell is pd.NA else cell for cell in cells.flat]
    invalid = [i for i, cell in enumerate(flat) if not isinstance(cell, Real | Decimal | np.bool_)]
    if not invalid:
        return np.array(flat, dtype=float).reshape(cells.shape)
    # One stray word makes pandas read a whole column as text, so the message quotes that word.
    words = [i for i in invalid if not is_numeric_text(flat[i])]
    width = cells[0].size if cells.ndim > 1 else 1
    labels = value.index if hasattr(value, "iloc") else range(len(flat))
    shown = (words or invalid)[:SHOWN_ROW_COUNT]
    found = [f"row {labels[i // width]} is {flat[i]!r}" for i in shown]
    advice = "" if words else " These are numbers stored as text: convert them first."
    if len(words) == len(flat) and isinstance(flat[0], str):
        advice = f" Code labels as numbers or truth values, as by comparing them with {flat[0]!r}."
        texts = [cell for cell in flat[:COMMA_SEARCH_CELL_COUNT] if isinstance(cell, str)]
        if any(is_numeric_text(text.replace(",", ".")) for text in texts):
            advice = ' If these are decimal commas, read the file with decimal=",".'
    raise DataError(f"{name} must hold numbers, but {join_words(found)}.{advice}")


def is_numeric_text(cell: Any) -> bool:
    """Return whether the cell's text is a real number."""
    try:
        float(str(cell))
    except ValueError:
        return False
    return True


def is_categorical(column: Any) -> bool:
    """Return whether a column is declared to hold categories."""
    return isinstance(getattr(column, "dtype", None), pd.CategoricalDtype)


def holds_labels(column: pd.Series) -> bool:
    """Return whether a column is categorical or mostly words. Words among numbers are errors."""
    if column.dtype.kind != "O" or is_categorical(column):
        return is_categorical(column)
    values = column.dropna().unique()[:MAX_LEVEL_COUNT]
    number_count = sum(is_numeric_text(str(value).replace(",", ".")) for value in values)
    return 2 * number_count < len(values) and all(isinstance(value, str) for value in values)


def to_series(name: str, value: Any) -> pd.Series:
    """Return a single column of labels or numbers as a pandas Series."""
    value = to_pandas(value)
    if isinstance(value, pd.DataFrame) and value.shape[1] == 1:
        value = to_pandas(value.iloc[:, 0])
    if isinstance(value, pd.Series | pd.Categorical):
        return pd.Series(value)
    cells = np.atleast_1d(to_array(name, value))
    if cells.shape[1:] not in ((), (1,)):
        raise DataError(f"{name} must be a single column, but its shape is {cells.shape}.")
    return pd.Series(cells.ravel())


def to_factor(
    name: str, value: Any, levels: Any = None, max_level_count: float = MAX_LEVEL_COUNT
) -> pd.Categorical:
    """Return a column as categories: the given `levels`, or else those that occur.

    Levels are sorted, unless the column is categorical and so has an order of its own.
    """
    column = to_series(name, value)
    if (is_missing := column.isna().to_numpy()).any():
        rows = name_rows(column.index[is_missing], SHOWN_ROW_COUNT)
        raise DataError(f"{name} must have no missing values, but has some in {rows}.")
    factor = pd.Categorical(column).remove_unused_categories()
    if levels is not None:
        factor = factor.set_categories(levels)
        if (unknown := np.flatnonzero(factor.codes < 0)[:SHOWN_ROW_COUNT]).size:
            found = join_words(f"row {column.index[i]} is {column.iloc[i]}" for i in unknown)
            raise DataError(f"{name} must hold the levels {join_words(levels)}, but {found}.")
    elif len(factor.categories) > max_level_count:
        raise DataError(
            f"{name} has {len(factor.categories)} levels, and the limit is {max_level_count}. If "
            "it is an identifier, use fit_groups or add_random_effects; otherwise merge rare "
            "levels."
        )
    else:
        check_distinct_labels(name, factor.categories, ignore_case=not is_categorical(column))
    return factor


def check_distinct_labels(name: str, labels: Any, *, ignore_case: bool) -> None:
    """Refuse labels that differ only in spaces, Unicode form, type or (optionally) case."""
    seen: dict[str, Any] = {}
    for label in () if pd.api.types.is_numeric_dtype(labels) else labels:
        key = normalize("NFKC", str(label)).strip()
        other = seen.setdefault(key.casefold() if ignore_case else key, label)
        if other is not label:
            remedy = "make the column categorical" if key not in seen else "rename one"
            raise DataError(
                f"{name} has the labels {other!a} and {label!a}, which look alike. Merge them, or "
                f"if they are distinct, {remedy}."
            )
