"""Plot the fitted mean against a predictor, with a confidence band for each group."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from mlebook.data.dataset import Dataset
from mlebook.estimation.row_term import RowTerm
from mlebook.families.composite import LogDensityFamily
from mlebook.inference.bands import predict
from mlebook.inference.prediction import Prediction
from mlebook.objectives import censoring
from mlebook.plot.axes import add_jitter, draw_band, label_x_axis
from mlebook.plot.fitted_data import GROUP_COLORS, FittedData, get_positions
from mlebook.plot.style import DATA, ESTIMATE
from mlebook.typing import BoolArray, FloatArray, IndexArray

CURVE_POINT_COUNT = 200
BAND_POINT_COUNT = 40  # fewer, because each may need a profile
JITTER_WIDTH = 0.6  # within which the rows of a level are drawn
LEVEL_MARKER: dict[str, Any] = {"marker": "D", "ls": "", "mec": "white", "zorder": 3}
CENSORED_MARKER: dict[str, Any] = {"mfc": "none", "ms": 4.5, "mew": 0.8}


def create_prediction(fitted: FittedData, data: Dataset, is_median: bool) -> Prediction:
    """Return the mean or median at these rows, each in its own group if effects are random."""
    effects = "group" if "group_id" in data.columns else "median"
    return Prediction(fitted.problem, data, None, 0.5 if is_median else None, effects)


def compute_centers(fitted: FittedData) -> tuple[FloatArray, bool]:
    """Return each row's fitted mean, or its median if there is no mean, and whether the median."""
    try:
        centers = create_prediction(fitted, fitted.data, False).evaluate(fitted.estimate)[0, 0]
    except ValueError:
        if isinstance(fitted.term.family, LogDensityFamily):
            raise
        centers = np.array([np.nan])
    if np.isfinite(centers).all():
        return centers, False
    return create_prediction(fitted, fitted.data, True).evaluate(fitted.estimate)[0, 0], True


def draw_regression(
    ax: Axes, fitted: FittedData, x: str | None, by: str | None, level: float | None
) -> None:
    """Draw the data and the fit against the predictor `x`, or else against the fitted values."""
    centers, is_median = compute_centers(fitted)
    column = centers if x is None else fitted.predictors[x]
    positions, is_factor = get_positions(column), isinstance(column, pd.Categorical)
    has_curves = fitted.predictors.keys() <= {x, by}
    groups = fitted.split_rows(by)
    level = level if len(groups) <= len(GROUP_COLORS) else None
    if x is None:
        ax.plot(*[[centers.min(), centers.max()]] * 2, color=DATA if by else ESTIMATE, label="fit")
    for index, (rows, style) in enumerate(groups):
        width = is_factor * JITTER_WIDTH / len(groups)
        shift = width * (index - (len(groups) - 1) / 2)
        if has_curves:
            prediction, grid, indices = _choose_curve_rows(fitted, x, rows, is_median)
            values = prediction.evaluate(fitted.estimate)[0, 0, indices]
            marker = LEVEL_MARKER if is_factor else {}
            ax.plot(grid + shift, values, **marker, **style)
            if level is not None:
                kept, band = _compute_band(fitted, prediction, grid, indices, level)
                draw_band(ax, kept + shift, band, style["color"], None if by else level, is_factor)
        elif x is not None:
            ax.plot(positions[rows] + shift, centers[rows], "_", ms=9, mew=2, **style)
        jittered = add_jitter(positions[rows] + shift, 0.7 * width)
        color, label = (style["color"], style["label"] * (x is None)) if by else (DATA, "data")
        dot_style = {"color": color, "label": label, "alpha": 0.35 if is_factor else None}
        _draw_rows(ax, fitted, rows, jittered, dot_style)
    y_label = fitted.get_label("y")
    if "trials" in fitted.data.columns:
        y_label = "Proportion" + f" ({y_label})" * (y_label != "y")
    label_x_axis(ax, "Fitted value" if x is None else fitted.get_label(x), column)
    is_truncated = censoring.is_truncated(fitted.data.columns)
    notes = ["median"] * is_median + ["before truncation"] * is_truncated
    ax.set(ylabel=f"{y_label}\n(fit: {', '.join(notes)})" if notes else y_label)


def _draw_rows(
    ax: Axes, fitted: FittedData, rows: BoolArray, x: FloatArray, dot_style: dict[str, Any]
) -> None:
    """Draw exact rows as dots, and censored rows as limits of the same colour."""
    columns = {name: column[0, rows] for name, column in fitted.data.columns.items()}
    assert fitted.term.family is not None
    y, trials = columns["y"], columns.get("trials", 1)
    is_exact, _, upper = np.broadcast_arrays(*censoring.get_intervals(fitted.term.family, columns))
    sizes = (22 if fitted.data.row_count < 200 else 6) * fitted.weights[rows]
    dots = x[is_exact], (y / trials)[is_exact], sizes[is_exact] / fitted.weights.mean()
    ax.scatter(*dots, lw=0, zorder=2.5, **dot_style)
    for limits, marker in ((y / trials, "^"), (upper / trials, "v")):  # pointing into the interval
        if (is_shown := ~is_exact & np.isfinite(limits)).any():
            label = "" if "censored" in ax.get_legend_handles_labels()[1] else "censored"
            points = x[is_shown], limits[is_shown]
            ax.plot(*points, marker, mec=dot_style["color"], label=label, **CENSORED_MARKER)


def _choose_curve_rows(
    fitted: FittedData, x: Any, rows: BoolArray, is_median: bool
) -> tuple[Prediction, FloatArray, IndexArray]:
    """Return a prediction for one group, sorted values of x, and the prediction's row for each."""
    positions, data = get_positions(fitted.predictors[x]), fitted.data
    indices = np.flatnonzero(rows)[np.argsort(positions[rows])]
    if x in fitted.factor_names:
        indices = indices[np.unique(positions[indices], return_index=True)[1]]
    elif fitted.has_independent_rows:  # otherwise new rows would change the user's function
        observed = positions[indices]
        grid = np.union1d(np.linspace(observed[0], observed[-1], CURVE_POINT_COUNT), observed)
        prediction = create_prediction(fitted, _fill_grid(fitted, x, indices, grid), is_median)
        return prediction, grid, np.arange(len(grid))
    return create_prediction(fitted, data, is_median), positions[indices], indices


def _fill_grid(fitted: FittedData, x: str, indices: IndexArray, grid: FloatArray) -> Dataset:
    """Return rows like the sorted `indices`, in which only x varies, at each value of `grid`."""
    observed, term = fitted.predictors[x][indices], fitted.term
    columns = {
        name: np.apply_along_axis(lambda v: np.interp(grid, observed, v), 1, column[:, indices])
        for name, column in fitted.data.columns.items()
    }
    variables = {name: v[indices[:1].repeat(len(grid))] for name, v in fitted.variables.items()}
    for predictor in term.model.linear_predictors if isinstance(term, RowTerm) else ():
        if predictor.coding and x in predictor.coding.required:  # its terms need not be linear
            matrix, offset, _ = predictor.coding.read(variables | {x: grid}, len(grid))
            columns[predictor.matrix_key] = matrix[None]
            if offset is not None:
                columns[predictor.offset_key] = offset[None]
    return Dataset(columns, None, fitted.data.constants)


def _compute_band(
    fitted: FittedData, prediction: Prediction, grid: FloatArray, indices: IndexArray, level: float
) -> tuple[FloatArray, FloatArray]:
    """Return some values of `grid`, and the (2, values) limits of `fit.predict` there."""
    data = prediction.data
    if fitted.has_independent_rows:
        if len(grid) > BAND_POINT_COUNT:
            marks = np.linspace(grid[0], grid[-1], BAND_POINT_COUNT)
            kept = np.unique(grid.searchsorted(marks))
            grid, indices = grid[kept], indices[kept]
        data, indices = data.select_rows(indices), np.arange(len(indices))
    table = predict(replace(prediction, data=data), fitted.fit.solution, level, None, False)
    indices = (data.get_weights()[0] > 0).cumsum()[indices] - 1  # rows of weight 0 are omitted
    return grid, table[["low", "high"]].to_numpy()[indices].T
