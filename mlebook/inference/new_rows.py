"""Read the rows at which a fit predicts, so that they cannot change the model."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from mlebook.data.conversion import to_table
from mlebook.data.dataset import Dataset
from mlebook.data.validation import list_missing_values, raise_violations
from mlebook.errors import DataError, join_words, suggest_name
from mlebook.estimation.problem import Problem
from mlebook.estimation.row_term import RowTerm
from mlebook.objectives.binding import (
    get_variable_key,
    list_column_names,
    read_rows,
    resolve_arguments,
)


def read_new_rows(
    problem: Problem, sources: Mapping[str, Any], table: Any, keywords: Mapping[str, Any]
) -> tuple[Dataset, Any]:
    """Read rows with a blank y, coded as in the fit. Also return their groups, if given.

    `sources` holds the fit's own keywords that named columns.
    """
    term, fitted = problem.term, problem.term.data
    if not isinstance(term, RowTerm):
        raise ValueError(f"{problem.name} cannot predict at new rows. Use fit.derive.")
    spec, given = term.model.spec, dict(keywords)
    used = [name for name in spec.function_data if name in fitted.columns]
    codings = [p.coding for p in term.model.linear_predictors if p.coding]
    offsets = [p.coding for p in term.model.linear_predictors if p.offset_key in fitted.columns]
    used += ["offset"] * any(coding and "offset" in coding.optional for coding in offsets)
    used += ["X"] * any("X" in coding.optional and len(coding.terms) > 1 for coding in codings)
    if table is not None:
        table = to_table(table)
        for name in [
            *used,
            *term.model.known_names,
            *fitted.columns.keys() & {"trials", "series_id"},
        ]:
            source = sources.get(name, name)
            if name not in given and all(column in table for column in list_column_names(source)):
                given[name] = source
    accepted = [*spec.data_names, *spec.variables, *spec.declarations]
    for name in given.keys() - {"y", *accepted}:
        raise TypeError(
            f"{spec.name} takes no data called {name!r}. {suggest_name(name, accepted)}"
        )
    for name in given.keys() & {"truncation_lower", "truncation_upper"} - {*used}:
        raise TypeError(f"Predictions are for the whole population, so they take no {name}=.")
    if missing := [f"{name}=" for name in used if given.get(name) is None]:
        raise DataError(f"The fit used {join_words(missing)}, so new rows need it too.")
    by = spec.random_effects.by if spec.random_effects else None
    has_groups = by in given or (table is not None and by in table)
    # The mean is per trial, and need not involve a known parameter.
    blanks = [*term.model.known_names, *{*spec.family.required_data} - {*used}]
    given = (
        dict.fromkeys(spec.data_names) | dict.fromkeys(blanks, np.nan) | fitted.constants | given
    )
    read_spec = spec if has_groups else replace(spec, random_effects=None)
    arguments = resolve_arguments(read_spec, given, table)
    X: Any = arguments.get("X")
    if np.ndim(X) == 1 and any(len(coding.terms) > 2 for coding in codings[:1]):  # a single row
        arguments["X"] = X.to_frame().T.infer_objects() if isinstance(X, pd.Series) else [X]
    count = max((len(value) for value in arguments.values() if np.ndim(value)), default=1)
    y = np.zeros(count) if table is None else pd.Series(0.0, table.index)
    data = read_rows(spec, arguments | {"y": y}, term.model)[1]
    unchecked = [name for name in blanks if given[name] is np.nan]
    checked = {name: column for name, column in data.columns.items() if name not in unchecked}
    violations = list_missing_values(replace(data, columns=checked), spec.function_data)
    raise_violations(data, violations, term.model.column_names)
    return data, arguments[get_variable_key(by)] if by and has_groups else None
