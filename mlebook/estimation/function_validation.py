"""Mistakes in a user's function that would otherwise give a plausible wrong fit."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from mlebook.data.dataset import Dataset
from mlebook.data.function_caller import FunctionCaller
from mlebook.data.user_function import get_function_name
from mlebook.data.validation import quote_rows
from mlebook.errors import DataError
from mlebook.objectives.censoring import Values
from mlebook.objectives.row_model import FunctionNode, RowModel
from mlebook.optimize.finite_differences import get_magnitude
from mlebook.optimize.line_search import step_on_log_scale
from mlebook.parameters import Layout
from mlebook.typing import BoolArray, FloatArray

PROBE_DISTANCES = np.array([1, -1, 1e3, -1e3, 1e12, -1e12])  # in units of a parameter's size
MAX_DENSITY_TAIL_RATIO = 1e-3  # a function that is never negative and falls this far is a density
FAR_FACTOR, MIN_LOSS_INCREASE = 10, 3  # this far beyond the data, a loss has risen by this much
REPEAT_TOLERANCE = 1e-12  # relative, between two equal calls; threads may sum in another order
SUBSET_TOLERANCE = 1e-8  # relative, for rows that are evaluated without the others
SUBSET_ROW_COUNTS = (4, 2000)  # a few rows usually show dependence, and save the longer call
SMALL_STEP = 1e-3  # of a parameter: it changes the likelihood, but stays in its domain
PROBE_OFFSET = 0.05  # relative to the start: a start such as phi = 0 would hide dependence
NO_DATA = Dataset({"y": np.zeros((1, 1))})  # a prior is called like a function of one row


def check_functions(model: RowModel, data: Dataset, start: FloatArray) -> Values:
    """Try each function at a (p,) start, and return every parameter's values there."""
    _check_series(model, data)
    values = model.compute_inputs(data, model.compute_predictors(data, start[None, None]))
    for node in model.functions:
        inputs = node.select_inputs(values)
        values[node.key] = node.link.apply(_check_plain_call(node, data, inputs))
        rows, (lower, upper, _) = values[node.key][0, 0], model.ranges[node.key]
        if (is_invalid := ~(np.isfinite(rows) & (rows >= lower) & (rows <= upper))).any():
            bounds = f" between {lower:g} and {upper:g}" * bool(np.isfinite([lower, upper]).any())
            raise DataError(
                f"At the start values, {node.name} must give a finite {node.key.removesuffix('()')}"
                f"{bounds}, but it gives {quote_rows(data, rows, is_invalid)}. Choose starts under "
                "which every row is possible, and check the data in those rows."
            )
        if node.is_log_density and _is_not_logarithm(node.caller, data, inputs, rows):
            raise ValueError(
                f"{node.name} is not a log-density: it is never negative, or increases away from "
                "the data. Take the logarithm of a density (logpdf, not pdf), and do not negate it."
            )
    return values


def check_independence(model: RowModel, data: Dataset, start: FloatArray) -> None:
    """Record whether the rows are independent, and refuse weights if they are not."""
    is_shape_safe = all(node.caller.is_shape_safe for node in model.functions)
    if model.has_independent_rows is None and (is_shape_safe or data.weights is not None):
        model.has_independent_rows = detect_independence(model, data, start)
    if data.weights is None or model.has_independent_rows:
        return
    if model.has_independent_rows is False or not data.weights.all():
        raise ValueError(
            f"weights= repeat or remove rows, but in {model.spec.name} a row's value depends on "
            "other rows. Write out the repeated rows; to leave a row unscored, return 0 for it."
        )


def _check_series(model: RowModel, data: Dataset) -> None:
    """Refuse a formula that a function receives, if its value changes within a series."""
    if "series_id" not in data.columns:
        return
    series = data.columns["series_id"][0]
    _, first_rows, codes = np.unique(series, return_index=True, return_inverse=True)
    inputs = {key for node in model.functions for key in node.sources.values()}
    for predictor in model.linear_predictors:
        for key in data.columns.keys() & {predictor.matrix_key, predictor.offset_key}:
            column = data.columns[key][0].reshape(len(codes), -1)
            changed = np.flatnonzero((column != column[first_rows[codes]]).any(axis=1))
            if predictor.name in inputs and len(changed):
                raise DataError(
                    f"The formula for {predictor.name} must be constant within a series, but "
                    f"it changes in row {data.get_row_labels(changed[:1])[0]}."
                )


def _check_plain_call(node: FunctionNode, data: Dataset, inputs: Values) -> FloatArray:
    """Call a function as the user would, and let any exception reach the user.

    The check is on the first series. The result holds the (1, 1, n) values of all the rows.
    """
    caller, rows, series = node.caller, np.arange(data.row_count), data
    if caller.series_labels is not None and "series_id" in data.columns:
        rows = rows[data.columns["series_id"][0] == data.columns["series_id"][0, 0]]
        series = data.select_rows(rows)
    arrays, n = [array[0, 0] for array in inputs.values()], len(rows)

    def call() -> Any:
        return caller.bind(series)(**node.build_plain_arguments(arrays, rows))

    if (result := _call_with_indices(call, node, series)) is None:
        raise TypeError(f"{node.name} returned None. Is its return statement missing?")
    result = np.array(result, dtype=float)
    if result.shape != (n,) and (result.ndim or (node.is_log_density and n > 1)):
        actual = f"shape {result.shape}" if result.ndim else "a single number. Leave out the sum"
        expected = f"one value for each of the {n} rows"
        raise ValueError(f"{node.name} must return {expected}, but returned {actual}.")
    _check_repeatable(node.name, result, call())
    return np.broadcast_to(result, (1, 1, n)) if series is data else caller(data, inputs)


def _check_repeatable(name: str, first: Any, second: Any) -> None:
    """Refuse a function that gave two values at one point."""
    if np.array_equal(first, second):  # much faster than the test with a tolerance
        return
    if not np.allclose(first, second, rtol=REPEAT_TOLERANCE, atol=0, equal_nan=True):
        raise ValueError(
            f"{name} gave two different values at the same point. Draw any random numbers once, "
            "outside the function, and do not change its variables between calls."
        )


def _call_with_indices(call: Callable[[], Any], node: FunctionNode, data: Dataset) -> Any:
    """Call with float data. If that fails, pass integers for the columns that serve as indices."""
    try:
        return call()
    except Exception as error:
        original_names = node.caller.integer_names
        names = [name for name in node.caller.data_names if name in data.columns]
        names = [name for name in names if (data.columns[name] % 1 == 0).all()]
        is_index_error = isinstance(error, IndexError | TypeError) or not node.caller.is_shape_safe
        for choice in [*((name,) for name in names), tuple(names)] if is_index_error else ():
            node.caller.integer_names = choice
            try:
                return call()
            except Exception:
                node.caller.integer_names = original_names
        advice = "It receives the data as read-only NumPy arrays."
        error.add_note(f"{node.name} failed at the start values. {advice}")
        raise


def _is_not_logarithm(caller: FunctionCaller, data: Dataset, inputs: Values, rows: Any) -> bool:
    """Return whether a function that gave these (n,) `rows` is a density or a loss."""
    shifted = []
    if "y" not in caller.integer_names and caller.is_shape_safe:
        distance = FAR_FACTOR * (np.abs(data.y).max() + 1)
        with suppress(Exception):  # y may serve as an index or a key
            for y in (data.y + distance, data.y - distance):
                shifted.append(caller(data.with_columns({"y": y}), inputs))
    # A log-density cannot increase without limit in both directions away from the data.
    if sum(values.min() > rows.max() + MIN_LOSS_INCREASE for values in shifted) == 2:
        return True
    if not rows.any() or any((values < 0).any() for values in [rows, *shifted]):
        return False
    center = np.array([array.mean() for array in inputs.values()])
    points = _list_probe_points(caller.layout, center)[:, None, None]
    return not any((caller(data, split_inputs(caller, point)) < 0).any() for point in points)


def check_prior(caller: FunctionCaller) -> None:
    """Refuse a function that is not the logarithm of a prior density."""
    name, start = get_function_name(caller.function), caller.layout.start
    first, second = (caller.function(**caller.build_arguments(list(start))) for _ in range(2))
    if first is None or np.ndim(first):
        actual = f"{first!r}. Add up its terms"
        raise ValueError(f"The log prior must return one number, but returned {actual}.")
    _check_repeatable(name, first, second)
    if first >= 0 and len(start):
        points = np.vstack([start, _list_probe_points(caller.layout, start)])
        values = caller(NO_DATA, split_inputs(caller, points[None]))
        finite = values[np.isfinite(values)]
        has_tail = (finite < MAX_DENSITY_TAIL_RATIO * finite.max(initial=0)).any()
        if has_tail and not (values < 0).any():
            raise ValueError(
                f"The prior {name} is never negative, so it is not a log-density. Take the "
                "logarithm of the density (logpdf, not pdf), and do not negate it."
            )


def split_inputs(caller: FunctionCaller, points: FloatArray) -> dict[str, FloatArray]:
    """Split (m, k, inputs) points into a function's (m, k, 1) inputs."""
    return {label: points[..., j, None] for j, label in enumerate(caller.layout.labels)}


def _list_probe_points(layout: Layout, center: FloatArray) -> FloatArray:
    """Return (k, p) points that move each parameter near and far from a (p,) centre."""
    moves = PROBE_DISTANCES[:, None, None] * np.diag(np.maximum(np.abs(center), 1))
    return (center + moves).reshape(-1, len(center)).clip(layout.lower, layout.upper)


def check_parameters(model: RowModel, data: Dataset, start: FloatArray, is_free: BoolArray) -> None:
    """Refuse a parameter that must be an integer, or a matrix of which one triangle is unused."""
    layout, identity = model.layout, np.eye(len(start))

    def evaluate(*steps: Any) -> FloatArray:
        return model.evaluate_rows(data, (start + np.array(steps))[None])[0]

    for j, (label, value, upper) in enumerate(zip(layout.labels, start, layout.upper)):
        if is_free[j] and value % 1 == 0 and 1 < value < upper:
            near, next_integer = evaluate(SMALL_STEP * identity[j]), evaluate(identity[j])
            if np.isfinite(next_integer).all() and not np.isfinite(near).any():
                raise ValueError(
                    f"The likelihood is defined only where {label} is an integer, so it has no "
                    "derivatives. Fix it at each candidate value with model.fix, and compare the "
                    "fits."
                )
    for name, indices in layout.indices.items():
        if indices.ndim == 2 and 1 < len(indices) == indices.shape[1]:
            pair, size = [indices[0, 1], indices[1, 0]], np.abs(start[indices]).max()
            rows = evaluate(0 * start, *SMALL_STEP * size * identity[pair])
            if is_free[pair].all() and (rows[1:] == rows[0]).all(axis=1).sum() == 1:
                raise ValueError(
                    f"The function reads only one triangle of {name}. Make the parameters of a "
                    "symmetric matrix its standard deviations and correlations, or a Cholesky "
                    "factor."
                )


def detect_independence(
    model: RowModel, data: Dataset, start: FloatArray, tolerance: float = SUBSET_TOLERANCE
) -> bool | None:
    """Return whether the functions give some rows the same values without the others.

    The answer is None if they cannot be called on fewer rows.
    """
    n, lower, upper = data.row_count, model.layout.lower, model.layout.upper
    start = start[: len(lower)]  # without the parameters of any random effects
    offset = PROBE_OFFSET * np.cos(np.arange(len(start))) * get_magnitude(start)
    point = step_on_log_scale(start, offset, lower, upper).clip(lower, upper)
    whole = model.compute_outputs(data, point)
    size = np.abs(np.nan_to_num(whole, posinf=0, neginf=0)).max(axis=1, keepdims=True)
    for row_count in SUBSET_ROW_COUNTS:  # alternate rows, without the first and the last
        rows = np.arange(n)[n > 1 : max(2 * n // 3, 2) : 2][:row_count]
        try:
            part = model.compute_outputs(data.select_rows(rows), point)
        except Exception:
            return None
        if np.isnan(part).all():
            return None
        if (np.abs(part - whole[:, rows]) > tolerance * size).any():
            return False
    return True


def choose_integer_data(model: RowModel, data: Dataset, theta: FloatArray) -> None:
    """Try the curves of a model with no y yet, so that they receive indices as integers."""
    values = model.compute_inputs(data, model.compute_predictors(data, theta[None, None]))
    for node in model.functions:
        if not node.is_log_density:
            output = _check_plain_call(node, data, node.select_inputs(values))
            values[node.key] = node.link.apply(output)
