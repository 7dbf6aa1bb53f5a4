"""Start values for a `RowModel`: the user's, or else the family's, or else the declared ones."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from mlebook.data.dataset import Dataset
from mlebook.objectives.row_model import Predictor, RowModel
from mlebook.objectives.spec import ModelSpec
from mlebook.optimize.linalg import multiply_vectors
from mlebook.parameters import Layout
from mlebook.typing import FloatArray

MAX_START_ETA = 5.0  # stands for an infinite start on a link scale, such as that of p = 1
MAX_SAMPLE_ROW_COUNT = 2000  # rows of X, enough to show how its columns are related


def fill_missing(values: FloatArray, defaults: FloatArray) -> FloatArray:
    """Return `values`, with `defaults` in place of NaN."""
    return np.where(np.isnan(values), defaults, values)


def pack_user_starts(spec: ModelSpec, layout: Layout) -> FloatArray:
    """Return (p,) with the starts that the user gave for elements of `theta`, and NaN elsewhere."""
    starts = {name: value for name, value in spec.starts.items() if name not in spec.formulas}
    return layout.pack_partial(starts)


def select_usable(model: RowModel, estimates: Mapping[str, Any], allows_limits: bool) -> Any:
    """Return the family's (m,) `estimates`, with the declared start for any outside its range."""
    spec, usable = model.spec, {}
    for name in estimates.keys() & model.ranges.keys() - {*spec.functions, *spec.starts}:
        value, (lower, upper, _) = estimates[name], model.ranges[name]
        is_usable = (value > lower) & (value < upper)
        for limit in model.family.limits if allows_limits else ():
            is_usable |= (value == limit.value) & (limit.name == name)
        usable[name] = np.where(is_usable, value, spec.declarations[name].start)
    return usable


def build_start(
    model: RowModel, data: Dataset, layout: Layout, fixed: FloatArray, levels: Mapping[str, Any]
) -> FloatArray:
    """Return (m, p) points at which the named parameters have these `levels` on average.

    A formula's free coefficients allow for its `fixed` ones. Other fixed values are not applied.
    """
    spec, theta = model.spec, np.tile(layout.start, (max(data.dataset_count, len(fixed)), 1))
    for predictor in model.predictors:
        name = predictor.name
        if predictor.coding:
            level = levels.get(name, spec.starts.get(name, spec.declarations[name].start))
            _set_coefficients(theta, predictor, data, level, fixed[:, predictor.indices])
        elif name in levels:
            theta[:, predictor.indices.start] = levels[name]
    return fill_missing(pack_user_starts(spec, layout), theta)


def _set_coefficients(
    theta: FloatArray, predictor: Predictor, data: Dataset, level: Any, fixed: FloatArray
) -> None:
    """Set a linear predictor's elements of (m, p) `theta`, so that it is near link(`level`)."""
    is_free, X = np.isnan(fixed[0]), data.columns[predictor.matrix_key]
    theta[:, predictor.indices] = np.nan_to_num(fixed)
    eta = predictor.link.apply(np.asarray(level, float))
    eta = np.nan_to_num(eta, posinf=MAX_START_ETA, neginf=-MAX_START_ETA)
    if predictor.offset_key in data.columns:
        eta = eta - data.columns[predictor.offset_key].mean(axis=1)
    eta, coefficients = np.reshape(eta, (-1, 1)), theta[:, predictor.indices]
    if is_free[:1].all() and not coefficients.any() and (X[:, :, :1] == 1).all():
        coefficients[:, :1] = eta
    else:  # by least squares, the free coefficients cancel what they can of the fixed ones
        X = np.nan_to_num(X[:, :: 1 + X.shape[1] // MAX_SAMPLE_ROW_COUNT])
        residuals = eta - multiply_vectors(X, coefficients)
        coefficients[:, is_free] = multiply_vectors(np.linalg.pinv(X[..., is_free]), residuals)
