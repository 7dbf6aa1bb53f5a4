"""One fit for each row of an array, or for each group of a table's rows."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from mlebook.data.conversion import (
    SHOWN_ROW_COUNT,
    check_distinct_labels,
    get_column,
    get_shared_index,
    is_categorical,
    to_array,
    to_pandas,
    to_table,
)
from mlebook.data.grouping import split_groups
from mlebook.errors import DataError, join_words, warn
from mlebook.estimation.problem import Problem
from mlebook.estimation.term import DirectFamily
from mlebook.objectives.binding import resolve_arguments
from mlebook.objectives.spec import ModelSpec
from mlebook.optimize.solution import ANSWERED
from mlebook.resampling import batch, parallel
from mlebook.resampling.batch import Estimates
from mlebook.typing import IndexArray, split_range

Batches = list[tuple[IndexArray, Problem]]  # problems, each with the numbers of its data sets


def fit_each(
    spec: ModelSpec, Y: Any, keywords: Mapping[str, Any], n_jobs: int | None
) -> pd.DataFrame:
    """See `Model.fit_each`."""
    arguments, table = resolve_arguments(spec, keywords), to_pandas(Y)
    Y = to_array("Y", table)
    if Y.ndim < 2 or Y.size == 0:
        raise DataError(f"Y must have one row for each data set, but its shape is {Y.shape}.")
    (m, n), own = Y.shape[:2], {"y": Y}
    shared: dict[str, Any] = {}
    for name, value in arguments.items():
        shape = to_array(name, value).shape
        if shape[:2] != (m, n) and shape[:1] not in ((), (n,)):
            raise DataError(
                f"{name} must have {n} rows, to be shared by the data sets, or the shape ({m}, "
                f"{n}, ...), to differ between them; but its shape is {shape}."
            )
        if shape[:2] == (m, n):
            own[name] = to_array(name, value)
        else:
            shared[name] = value
        if isinstance(table, pd.DataFrame) and hasattr(value, "iloc"):
            labels = value.columns if name in own else value.index
            if name in own:
                get_shared_index({"Y": table, name: value})
            if set(labels) == set(table.columns) and not labels.equals(table.columns):
                raise DataError(
                    f"{name} has the labels of Y's columns in another order. Sort both in the same "
                    "way."
                )
    index = table.index if isinstance(table, pd.DataFrame) else pd.RangeIndex(m)
    if len(own) == 1 and Y.dtype.kind in "fiub" and not isinstance(spec.family, DirectFamily):
        problem = Problem.read(spec, shared | {"y": Y[0]})  # keeps a single copy of the design
        y = Y.astype(float).reshape(m, *problem.term.data.y.shape[1:])
        term = problem.term.with_data(problem.term.data.with_columns({"y": y}))
        return _fit_batches([(np.arange(m), problem.with_term(term))], index, {}, n_jobs)
    get_shared_index(shared)
    rows = np.tile(np.arange(n), m)
    long = {name: array.reshape(m * n, *array.shape[2:]) for name, array in own.items()}
    long |= {name: _select_rows(value, rows) for name, value in shared.items()}
    batches, errors = _read_groups(spec, long, np.arange(m).repeat(n), {}, pd.Index(rows))
    return _fit_batches(batches, index, errors, n_jobs)


def fit_groups(
    spec: ModelSpec, table: Any, by: Any, keywords: Mapping[str, Any], n_jobs: int | None
) -> pd.DataFrame:
    """See `Model.fit_groups`."""
    table, keys = to_table(table), by if isinstance(by, list) else [by]
    used_columns = [*keys, *np.atleast_1d(keywords["y"])]
    arguments = resolve_arguments(spec, {**keywords, "y": None}, table, used_columns)
    arguments["y"] = get_column(table, keywords["y"])
    for name, value in arguments.items():
        if np.ndim(value) and len(value) != len(table):
            raise DataError(f"{name} has {len(value)} rows, but the table has {len(table)}.")
    get_shared_index(arguments)
    columns = [get_column(table, key) for key in keys]
    for key, column in zip(keys, columns, strict=True):
        labels = column.dropna().unique()
        check_distinct_labels(f"Column {key!r}", labels, ignore_case=not is_categorical(column))
    named_columns = [column.rename(key) for key, column in zip(keys, columns, strict=True)]
    groups = columns[0].groupby(named_columns, dropna=False, observed=True)
    codes, errors = groups.ngroup().to_numpy(), {}
    for i in np.unique(codes[np.any([column.isna().to_numpy() for column in columns], axis=0)]):
        rows = join_words(table.index[codes == i], SHOWN_ROW_COUNT)
        errors[i] = (
            f"{join_words(keys)} must have no missing values, but the group is unknown for row "
            f"{rows}."
        )
    batches, errors = _read_groups(spec, arguments, codes, errors, table.index)
    return _fit_batches(batches, groups.size().index, errors, n_jobs)


def _select_rows(value: Any, rows: Any) -> Any:
    if isinstance(value, pd.Series | pd.DataFrame | pd.Categorical):
        return value[rows] if isinstance(value, pd.Categorical) else value.iloc[rows]
    return to_array("data", value)[rows] if np.ndim(value) else value


def _read_groups(
    spec: ModelSpec,
    arguments: dict[str, Any],
    codes: IndexArray,
    errors: dict[int, str],
    row_labels: pd.Index,
) -> tuple[Batches, dict[int, str]]:
    """Read all the groups together, so that they agree on the levels of every factor."""

    def read(rows: Any) -> Problem:
        selected = {name: _select_rows(value, rows) for name, value in arguments.items()}
        return Problem.read(spec, selected)

    rows: Any = ~np.isin(codes, list(errors)) if errors else slice(None)
    try:
        problem = read(rows)
    except DataError as first_error:  # only the groups that cannot be read are left out
        order = np.argsort(codes, kind="stable")
        for i, own_rows in enumerate(np.split(order, np.flatnonzero(np.diff(codes[order])) + 1)):
            try:
                read(own_rows)
            except DataError as error:
                errors.setdefault(i, str(error))
        if len(errors) == codes.max() + 1:
            raise first_error from None
        problem = read(rows := ~np.isin(codes, list(errors)))
    data = replace(problem.term.data, row_labels=row_labels[rows])
    parts = split_groups(data, codes[rows][None])
    batches = [(part.codes, problem.with_term(problem.term.with_data(part.data))) for part in parts]
    return batches, errors


def _fit_batches(
    batches: Batches, index: pd.Index, errors: dict[int, str], n_jobs: int | None
) -> pd.DataFrame:
    first = batches[0][1]
    batch.list_headings(first.layout.labels)
    batch.validate_function(problem for _, problem in batches)
    # In a large job, longer chunks spread the cost of the few slow fits that end each one.
    max_size = min(max(len(index) // 4, parallel.MAX_CHUNK_SIZE), parallel.MAX_UNIMODAL_CHUNK_SIZE)
    chunks = [
        (codes, problem, part)
        for codes, problem in batches
        for part in split_range(len(codes), parallel.choose_chunk_size(problem, max_size))
    ]
    tasks = ((len(codes[part]), problem.take(part)) for codes, problem, part in chunks)
    parts = parallel.run_chunks(batch.estimate_batch, tasks, len(index) - len(errors), n_jobs)
    found = Estimates.concatenate(parts)
    fits = Estimates.create_invalid(len(index), len(first.free))
    for target, source in zip(fits, found, strict=True):
        target[np.concatenate([codes for codes, _ in batches])] = source
    fits.message[list(errors)] = list(errors.values())
    if (is_failed := np.all([fits.status != status for status in ANSWERED], axis=0)).any():
        warn(
            f"{is_failed.sum()} of {len(is_failed)} fits have no estimate "
            f"({batch.format_counts(batch.count_statuses(fits.status[is_failed]))}): "
            f"{join_words(index[is_failed])}. See the columns status and message."
        )
    return fits.to_table(first.layout.labels, index)
