"""Match a `ModelSpec` to the user's data. Every entry point reads its input through this module."""

from collections.abc import Mapping
from dataclasses import replace
from graphlib import CycleError, TopologicalSorter
from typing import Any

import numpy as np
import pandas as pd

from mlebook.data.conversion import get_column, get_shared_index, to_factor, to_pandas, to_table
from mlebook.data.dataset import Dataset
from mlebook.data.design_matrix import DesignMatrix
from mlebook.data.function_caller import FunctionCaller
from mlebook.data.validation import read_dataset
from mlebook.errors import DataError, join_words, suggest_name
from mlebook.links import choose_link
from mlebook.objectives.row_differences import Range
from mlebook.objectives.row_model import FunctionNode, Predictor, RowModel
from mlebook.objectives.spec import ModelSpec
from mlebook.parameters import REAL, Layout, Parameter, list_labels


def get_variable_key(name: str) -> str:
    """Return the key of a column that a formula names, which may also be a keyword of `fit`."""
    return f"`{name}`"


def list_column_names(value: Any) -> list[str]:
    """Return the columns that a keyword's value names. It may hold the data themselves instead."""
    if isinstance(value, list | tuple | pd.Index) and all(isinstance(item, str) for item in value):
        return list(value)
    return [value] if isinstance(value, str) else []


def resolve_arguments(
    spec: ModelSpec, keywords: Mapping[str, Any], table: Any = None, used_names: Any = ()
) -> dict[str, Any]:
    """Return the data by name, from keywords that give values or name columns of a `table`."""
    known_names = [key for key in spec.declarations if key.isidentifier()]
    accepted = [*spec.data_names, *spec.variables]
    accepted += [name for name in known_names if name not in spec.formulas]
    for name in keywords.keys() - {"y", *accepted}:
        suggestion = suggest_name(name, accepted)
        raise TypeError(f"{spec.name} takes no data called {name!r}. {suggestion}")
    required = [name for name, is_required in spec.data_names.items() if is_required]
    arguments = {name: to_pandas(value) for name, value in keywords.items() if value is not None}
    if table is not None:
        table = to_table(table)
        named_columns = [name for value in keywords.values() for name in list_column_names(value)]
        mentioned = {*keywords, *required, *used_names, *spec.variables, *named_columns}
        for name in spec.data_names.keys() - mentioned:
            if name in table:
                raise DataError(
                    f"The table has a column called {name}, which the model can use. Pass "
                    f'{name}="{name}" to use it, or {name}=None to ignore it.'
                )
        arguments = {name: name for name in required if name in table} | arguments
        for name, value in arguments.items():
            arguments[name] = get_column(table, value) if list_column_names(value) else value
    missing = [name for name in required if name not in arguments]
    for name in spec.variables:
        key, is_data = get_variable_key(name), name == "y" or name in spec.data_names
        if table is not None and (is_data or name in spec.declarations or name not in arguments):
            arguments[key] = get_column(table, name)
        elif name in arguments:
            arguments[key] = arguments[name] if is_data else arguments.pop(name)
        else:
            missing.append(name)
    if missing:
        names = join_words(f"{name}=" for name in missing)
        raise TypeError(f"{spec.name} needs {names}, as keywords or as columns of a table.")
    return arguments


def read_rows(
    spec: ModelSpec, arguments: Mapping[str, Any], fitted: RowModel | None = None
) -> tuple[RowModel, Dataset]:
    """Convert resolved arguments to a data set. New rows are coded as in the `fitted` model."""
    row_labels = get_shared_index(arguments)
    coded_names = [name for formula in spec.formulas.values() for name in formula.coding.optional]
    coded_names += ["series_id", *map(get_variable_key, spec.variables)]
    plain = {name: value for name, value in arguments.items() if name not in coded_names}
    column_names = {k: list(v.columns) for k, v in plain.items() if isinstance(v, pd.DataFrame)}
    for name in column_names.keys() & (fitted.column_names if fitted else {}):
        plain[name] = get_column(plain[name], fitted.column_names[name])  # type: ignore[union-attr]
    family_data = spec.family.required_data + spec.family.optional_data
    own_names = [name for name in spec.function_data if name not in family_data]
    takes_y = any(function.function.takes_y for function in spec.functions.values())
    data = read_dataset(plain, tables=own_names + ["y"] * takes_y, scalars=own_names)
    columns, designs = dict(data.columns), {}
    codings = {p.name: p.coding for p in fitted.linear_predictors} if fitted else {}
    for name, formula in spec.formulas.items():
        coding = codings.get(name) or formula.coding
        variables = {key: arguments[get_variable_key(key)] for key in coding.required}
        designs[name] = coding.read({**arguments, **variables}, data.row_count)
        predictor = Predictor(name, slice(0))
        columns[predictor.matrix_key] = designs[name].matrix[None]
        if (offset := designs[name].offset) is not None:
            columns[predictor.offset_key] = offset[None]
    labels = {"series_id": ("series_id", arguments.get("series_id"))}
    if spec.random_effects:
        by = spec.random_effects.by
        labels["group_id"] = by, arguments.get(get_variable_key(by))
        has_series = spec.functions and not (spec.is_independent and spec.formulas)
        if has_series and arguments.get("series_id") is None:
            labels["series_id"] = labels["group_id"]
    levels = {}
    for key, (name, value) in labels.items():
        if value is not None:
            factor = to_factor(name, value, max_level_count=np.inf)
            if len(factor) != data.row_count:
                raise DataError(f"{name} has {len(factor)} rows, but y has {data.row_count}.")
            columns[key], levels[key] = factor.codes[None].astype(float), factor.categories
    data = replace(data, columns=columns, row_labels=row_labels)
    if fitted:
        return fitted, data
    model = _build_row_model(spec, data, designs)
    model.column_names |= column_names
    model.group_levels = levels.get("group_id")
    return model, data


def _build_row_model(
    spec: ModelSpec, data: Dataset, designs: Mapping[str, DesignMatrix]
) -> RowModel:
    """Lay out the parameters, now that the formulas' columns are known."""
    parameters: dict[str, Parameter] = {}
    terms: dict[str, tuple[str, ...]] = {}
    predictors, known_names, ranges, column_names, index = [], [], {}, {}, 0
    for key, parameter in spec.declarations.items():
        labels = list_labels(key, np.shape(parameter.start))
        table = np.broadcast_arrays(parameter.lower, parameter.upper, parameter.start)
        for label, lower, upper, start in zip(labels, *map(np.ravel, table), strict=True):
            ranges[label] = Range(float(lower), float(upper), float(abs(start) or 1))
        if key in designs:
            coding, prefix = designs[key].coding, spec.formulas[key].prefix
            for term, columns in coding.terms.items():
                terms[prefix + term] = tuple(prefix + name for name in columns)
            names = [name for names in coding.terms.values() for name in names]
            link = choose_link(*ranges[key][:2], spec.formulas[key].link)
            predictors.append(Predictor(key, slice(index, index + len(names)), link, coding))
            column_names[predictors[-1].matrix_key] = names
            new = [(prefix + name, REAL) for name in names]
        elif key in data.columns and key not in spec.function_data and key not in spec.data_names:
            known_names.append(key)
            continue
        elif key.endswith("()"):
            continue
        else:
            predictors += [Predictor(name, slice(j, j + 1)) for j, name in enumerate(labels, index)]
            new = [(key, parameter)]
        for name, declared in new:
            if name in parameters:
                message = f"The model would have two parameters called {name!r}. Rename a column."
                raise DataError(message)
            parameters[name] = declared
        index = predictors[-1].indices.stop
    functions = _build_function_nodes(spec, "series_id" in data.columns, known_names)
    layout = Layout.from_parameters(parameters, terms=terms)
    model = RowModel(spec, layout, predictors, functions, known_names, ranges, column_names)
    model.has_independent_rows = spec.is_independent and (None if functions else True)
    return model


def _build_function_nodes(
    spec: ModelSpec, has_series: bool, known_names: list[str]
) -> list[FunctionNode]:
    nodes = {}
    for target, (function, link, prefix) in spec.functions.items():
        other_names, data_names = spec.split_arguments(target)
        keys = {name: prefix + name for name in function.parameters}
        keys = {name: key if key == target else spec.get_key(key) for name, key in keys.items()}
        keys |= {name: spec.get_key(prefix + name) for name in other_names}
        parameters = {name: spec.declarations[key] for name, key in keys.items()}
        layout, sources = Layout.from_parameters(parameters), dict[str, str]()
        for name, shape in layout.shapes.items():
            sources.update(zip(list_labels(name, shape), list_labels(keys[name], shape)))
        row_keys = [*known_names, *map(spec.get_key, spec.functions)]  # may vary within a series
        constant_labels = [label for label, key in sources.items() if key not in row_keys]
        series_labels = constant_labels if has_series else None
        arguments = ("y",) * function.takes_y + tuple(data_names)
        caller = FunctionCaller(function.function, layout, arguments, series_labels)
        transform = choose_link(-np.inf, np.inf, link or "identity")
        key = spec.get_key(target)
        nodes[key] = FunctionNode(key, caller, sources, transform, function.name, function.takes_y)
    graph = {key: nodes.keys() & node.sources.values() for key, node in nodes.items()}
    try:
        return [nodes[key] for key in TopologicalSorter(graph).static_order()]
    except CycleError as error:
        names = join_words(error.args[1][1:])
        raise ValueError(f"The functions for {names} need each other.") from None
