"""Simulate responses from a `RowModel`."""

from typing import Any

import numpy as np

from mlebook.data.dataset import Dataset
from mlebook.families.base import Family
from mlebook.objectives.censoring import Columns, Values, get_truncation, is_truncated
from mlebook.objectives.row_model import RowModel
from mlebook.typing import FloatArray

REJECTION_ROUND_COUNT = 20  # together they cost less than inverting the distribution function


def draw_responses(
    model: RowModel, data: Dataset, predictors: Values, rng: np.random.Generator, count: int
) -> FloatArray:
    """Return (count, n, ...) uncensored responses, given (count, 1, ...) predictors."""
    if model.spec.sampler is not None:
        return _call_sampler(model, data, predictors, rng, count)
    values = model.compute_values(data, predictors)
    if np.any(model.find_out_of_range(values)):
        name = model.constrained_keys[0]
        raise ValueError(f"At these values {model.spec.name} leaves the range of {name}.")
    arguments, shape = model.get_family_arguments(data, values), (count, 1, data.row_count)
    y = model.family.rvs(rng, shape, **arguments).astype(float)
    if is_truncated(data.columns):
        _redraw_outside(model.family, y, data.columns, arguments, rng)
    return y[:, 0]


def _redraw_outside(
    family: Family, y: FloatArray, columns: Columns, arguments: Values, rng: np.random.Generator
) -> None:
    """Replace the draws that lie outside the truncation limits by draws from within them."""
    lower, upper = (np.reshape(limit, (1, 1, -1)) for limit in get_truncation(columns))

    def select(array: Any) -> FloatArray:
        return np.broadcast_to(array, y.shape)[is_outside]

    for round_index in range(REJECTION_ROUND_COUNT + 1):
        if not (is_outside := (y <= lower) | (y > upper)).any():
            return
        values = {name: select(value) for name, value in arguments.items()}
        if round_index < REJECTION_ROUND_COUNT:
            y[is_outside] = family.rvs(rng, (is_outside.sum(),), **values)
    draws, limits = [], (select(lower), select(upper))
    for is_upper in (True, False):  # invert whichever tail is nearer, and so more accurate
        ends = [family.compute_log_tail(limit, is_upper, values) for limit in limits]
        fraction = rng.random(len(ends[0]))
        log_tail = np.logaddexp(np.log(fraction) + ends[0], np.log1p(-fraction) + ends[1])
        draws.append((family.invert_tail(log_tail, is_upper, values), ends[0]))
    y[is_outside] = np.where(draws[0][1] < np.log(0.5), draws[0][0], draws[1][0])


def _call_sampler(
    model: RowModel, data: Dataset, predictors: Values, rng: np.random.Generator, count: int
) -> FloatArray:
    """Call the user's sampler once for each data set and series, with its function's arguments."""
    node, sampler = model.functions[-1], model.spec.sampler
    assert sampler is not None
    compute = model.compute_values if len(model.functions) > 1 else model.compute_inputs
    inputs = node.select_inputs(compute(data, predictors)).values()
    codes = data.columns.get("series_id", np.zeros((1, data.row_count)))[0]
    order, pieces = np.argsort(codes, kind="stable"), []
    for rows in np.split(order, np.flatnonzero(np.diff(codes[order])) + 1):
        bound: Any = node.caller.bind(data.select_rows(rows))  # its keywords are the data but y
        drawn = []
        for i in range(count):
            arguments = node.build_plain_arguments((x[i % len(x), 0] for x in inputs), rows)
            drawn.append(sampler(rng, len(rows), **bound.keywords, **arguments))
        pieces.append(np.array(drawn, dtype=float))
        if (shape := pieces[-1].shape[1:])[:1] != (len(rows),):
            message = f"The sampler must return {len(rows)} rows, but returned shape {shape}."
            raise ValueError(message)
    return np.concatenate(pieces, axis=1)[:, np.argsort(order)]
