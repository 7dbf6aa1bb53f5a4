"""Where simulated data come from: a model at known values, or a function of the user's."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from mlebook.data.conversion import to_table
from mlebook.data.dataset import Dataset
from mlebook.data.validation import raise_violations
from mlebook.estimation.function_validation import choose_integer_data
from mlebook.estimation.problem import Problem
from mlebook.estimation.row_term import RowTerm
from mlebook.estimation.term import DirectFamily
from mlebook.objectives.binding import resolve_arguments
from mlebook.objectives.spec import ModelSpec
from mlebook.typing import FloatArray

Source = Callable[[int, np.random.Generator], Problem]  # returns a batch of that many data sets
RESPONSE_DATA = ("weights", "censored", "y_upper")  # these describe y, and so are no design


def split_keywords(
    spec: ModelSpec, keywords: Mapping[str, Any]
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Split the keywords of `sample` into data, and the values of parameters."""
    names = [] if isinstance(spec.family, DirectFamily) else [*spec.data_names, *spec.variables]
    # A scalar parameter that has a value for each row is data too.
    scalars = [
        name for name, parameter in spec.declarations.items() if not np.ndim(parameter.start)
    ]
    names += [name for name in scalars if np.ndim(keywords.get(name, 0)) == 1]
    data = {name: value for name, value in keywords.items() if name in names}
    return data, {name: value for name, value in keywords.items() if name not in names}


def count_rows(rows: Any, data: Mapping[str, Any]) -> int:
    """Return the number of rows, given that number, a table, or neither."""
    if rows is None:
        rows = next((len(value) for value in data.values() if np.ndim(value)), None)
    elif hasattr(rows, "columns"):
        rows = len(rows)
    if not isinstance(rows, int | np.integer) or rows < 1:
        raise ValueError(
            "Give the number of rows, as in sample(100, ...) or simulate(..., n=100); got "
            f"{rows!r}."
        )
    return int(rows)


def read_design(
    spec: ModelSpec, rows: Any, data: Mapping[str, Any], values: Mapping[str, Any]
) -> tuple[Problem, FloatArray]:
    """Return a problem with a blank y, and the (p,) point of `values`. `rows` may be a table."""
    row_count = count_rows(rows, data)
    if names := [name for name in RESPONSE_DATA if data.get(name) is not None]:
        raise ValueError(
            f"A model draws plain responses, so {names[0]}= cannot be part of the design. "
            f"In mle.simulate, give a source= function that returns a dict with y and {names[0]}."
        )
    if isinstance(spec.family, DirectFamily):
        problem = Problem.create(spec, spec.family.build_blank(row_count, {**values, **spec.fixed}))
        return problem, problem.pack_point(values)
    table = to_table(rows) if hasattr(rows, "columns") else None
    arguments = resolve_arguments(spec, {**dict.fromkeys(RESPONSE_DATA), **data}, table)
    y = np.zeros(row_count) if table is None else pd.Series(0.0, table.index)
    problem = Problem.read(spec, arguments | {"y": y})
    term, theta = problem.term, problem.pack_point(values)
    assert isinstance(term, RowTerm)
    violations = (violation for violation in term.list_violations() if violation.name != "y")
    raise_violations(term.data, violations, term.model.column_names)
    choose_integer_data(term.model, term.data, problem.expand(theta[None, None])[0, 0])
    return problem, theta


def create_model_source(
    spec: ModelSpec, source: ModelSpec, rows: Any, data: Mapping[str, Any]
) -> Source:
    """Return the source that draws from another model, all of whose parameters are fixed."""
    source_data = split_keywords(source, data)[0]
    rows = count_rows(rows, data) if rows is None else rows
    try:
        design, theta = read_design(source, rows, source_data, {})
    except TypeError as error:
        error.add_note("A source model needs all its parameters set, with model.fix(...).")
        raise
    y = design.term.present(design.simulate(theta, 1, np.random.default_rng(0)).term.data.y[0])
    source_only = source_data.keys() - {*spec.data_names, *spec.variables}
    keywords = {name: value for name, value in data.items() if name not in source_only}
    arguments = resolve_arguments(spec, keywords, rows if hasattr(rows, "columns") else None)
    example = Problem.read(spec, arguments | {"y": y})
    has_levels = isinstance(spec.family, DirectFamily) and example.term.is_discrete(theta)
    if has_levels and example.term.layout.labels != design.term.layout.labels:
        raise ValueError(
            f"{spec.name} needs the same levels in every data set. Give a source= function that "
            "returns a pandas Categorical."
        )
    return lambda count, rng: example.with_term(
        example.term.with_responses([design.simulate(theta, count, rng).term.data.y])
    )


def create_function_source(
    spec: ModelSpec, function: Callable[..., Any], row_count: int, data: Mapping[str, Any]
) -> Source:
    """Return the source that calls `function(rng, n)` for y, or a dict of y and other data."""

    def draw_one(rng: np.random.Generator) -> Problem:
        drawn = function(rng, row_count)
        drawn = dict(drawn) if isinstance(drawn, Mapping) else {"y": drawn}
        if drawn.get("y") is None:
            raise ValueError('The source must return the responses, or a dict that has "y".')
        if repeated := drawn.keys() & data.keys():
            raise ValueError(f"{min(repeated)} comes both from the source and from a keyword.")
        problem = Problem.read(spec, resolve_arguments(spec, {**data, **drawn}))
        if (own := problem.term.data).row_count != row_count:
            raise ValueError(
                f"The source must return {row_count} rows, but returned {own.row_count}."
            )
        # A single number that changes between replicates has to be a column of the batch.
        constants = {name: value for name, value in own.constants.items() if name not in drawn}
        varying = drawn.keys() & own.constants
        columns = {name: np.full((1, row_count), own.constants[name]) for name in varying}
        own = replace(own, columns=own.columns | columns, constants=constants)
        return problem.with_term(problem.term.with_data(own))

    def describe(problem: Problem) -> Any:
        shapes = {name: column.shape for name, column in problem.term.data.columns.items()}
        return problem.layout.labels, problem.term.data.weights is None, shapes

    example = draw_one(np.random.default_rng(0))

    def draw(count: int, rng: np.random.Generator) -> Problem:
        problems = [draw_one(rng) for _ in range(count)]
        if any(describe(problem) != describe(example) for problem in problems):
            raise ValueError(
                "The source must return the same columns and levels every time. Give categories "
                "as a pandas Categorical that lists them all."
            )
        sets, first = [problem.term.data for problem in problems], example.term.data
        columns = {
            name: c if name in data else np.concatenate([d.columns[name] for d in sets])
            for name, c in first.columns.items()
        }
        weights = None if first.weights is None else np.vstack([own.get_weights() for own in sets])
        return example.with_term(example.term.with_data(Dataset(columns, weights, first.constants)))

    return draw
