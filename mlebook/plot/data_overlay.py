"""Plot a fit over its data."""

from dataclasses import replace

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from mlebook.api.fit import Fit
from mlebook.estimation.categorical import CategoricalTerm
from mlebook.estimation.row_term import RowTerm
from mlebook.objectives.censoring import get_truncation
from mlebook.plot.axes import escape_mathtext, open_axes
from mlebook.plot.fitted_data import FittedData
from mlebook.plot.regression import draw_regression
from mlebook.plot.style import DATA, ESTIMATE, SHADE
from mlebook.plot.survival import draw_survival
from mlebook.typing import FloatArray

MAX_BAR_COUNT = 60  # in a histogram; more would be too narrow to read
CONTOUR_FRACTIONS = np.array([0.02, 0.1, 0.3, 0.7])  # of the highest density


def fitted(
    fit: Fit,
    x: str | None = None,
    /,
    *,
    by: str | None = None,
    level: float | None = 0.95,
    ax: Axes | None = None,
) -> Axes:
    """Draw a fit over its data.

    A distribution is drawn over a histogram. A curve or a regression is drawn against its
    predictor, and censored data as a Kaplan–Meier curve (Turnbull's, with ``y_upper``) unless there
    is a single numeric predictor. The fitted survival curve is the mean over the rows.

    Parameters
    ----------
    x
        The predictor on the horizontal axis. If others besides ``by`` vary, each row's fitted value
        is marked. With several predictors and no ``x``, the axis has the fitted values.
    by
        The predictor whose levels each get a curve. The default is the only factor, which may be
        the grouping column of the random effects.
    level
        The level of the pointwise confidence band, or None for no band. A mean has the band of
        ``fit.predict``, and a survival curve a Wald band. More than six groups have none.

    Examples
    --------
    >>> import mlebook as mle
    >>> mle.plot.fitted(mle.Poisson().fit([0, 1, 1, 2, 2, 3, 5])).get_ylabel()
    'Probability'
    >>> fit = mle.Normal().add_formulas(mu="speed").fit(mle.datasets.load("cars"), y="distance")
    >>> mle.plot.fitted(fit).get_ylabel()
    'distance'
    """
    with open_axes(ax) as ax:
        rows = FittedData(fit, "A plot of the fit")
        x, by = (name and rows.find_predictor(name) for name in (x, by))
        factors = [name for name in rows.factor_names if name != x]
        if by is None and len(factors) == 1 and (len(rows.predictors) > 1 or rows.is_censored):
            by = factors[0]
        others = [name for name in rows.predictors if name != by]
        if x is None and len(others) == 1 and not (rows.is_censored and others[0] in factors):
            x = others[0]
        if x is None and rows.is_censored:
            draw_survival(ax, rows, by, level)
        elif rows.predictors:
            draw_regression(ax, rows, x if others else by, by, level)
        elif rows.data.y[0, 0].size > 1:
            _draw_bivariate(ax, rows)
        elif rows.is_discrete:
            _draw_probabilities(ax, rows)
        else:
            _draw_density(ax, rows)
    return ax


def _evaluate_density(rows: FittedData, y: FloatArray) -> FloatArray:
    """Return the fitted density at new values of y, averaged over the rows' other data."""
    if not rows.has_independent_rows:
        raise ValueError(
            f"A plot of the fitted distribution needs independent rows, but in {rows.problem.name} "
            "a row's log-density depends on other rows."
        )
    density = np.zeros(len(y))
    for row, proportion in zip(*rows.choose_representative_rows(rows.is_used), strict=True):
        data = replace(rows.data, weights=None).select_rows(np.full(len(y), row))
        term = rows.term.with_data(data).with_responses([y[None]])
        values = np.nan_to_num(np.exp(term.evaluate_rows(rows.theta)[0, 0]), posinf=np.nan)
        if y.ndim == 1:
            first, last = get_truncation(data.columns)
            is_below = (y <= first) if rows.is_discrete else (y < first)
            is_above = y > np.minimum(last, data.columns.get("trials", np.inf))
            values = np.where(np.ravel(is_below | is_above), 0, values)
        density += proportion * values
    return density


def _draw_density(ax: Axes, rows: FittedData) -> None:
    """Draw the fitted density over a histogram."""
    y, weights = rows.data.y.ravel(), rows.weights / rows.data.weight_sum
    edges = np.histogram_bin_edges(y, int(np.clip(2 * len(y) ** 0.4, 5, MAX_BAR_COUNT))).tolist()
    ax.hist(y, edges, weights=weights, density=True, color=SHADE, ec="white", label="data")
    grid = np.linspace(edges[0], edges[-1], 400)
    ax.plot(grid, _evaluate_density(rows, grid), color=ESTIMATE, label="fit")
    ax.set(xlabel=rows.get_label("y"), ylabel="Density")


def _draw_probabilities(ax: Axes, rows: FittedData) -> None:
    """Draw the fitted probability of each count or level over its observed proportion."""
    term, data, y = rows.term, rows.data, rows.data.y.ravel()
    levels = term.layout.labels if isinstance(term, CategoricalTerm) else ()
    low, high = y.min(), y.max()
    if levels:
        low, high = 0, len(levels) - 1
    elif "trials" in data.columns:
        low, high = max(low - 4, 0), min(high + 4, data.columns["trials"].max())
    else:
        low, high = max(low - 2, min(low, 0)), high + 2 if high > 1 else 1
    grid = np.unique(np.linspace(low, high, 2000).round())
    width = np.ceil((high - low + 1) / MAX_BAR_COUNT)
    edges = np.arange(low, high + width + 1, width) - 0.5
    weights = rows.weights / data.weight_sum / width
    ax.hist(y, edges.tolist(), weights=weights, color=SHADE, rwidth=0.9, label="data")
    line_format = "o" if width == 1 else "-"
    ax.plot(grid, _evaluate_density(rows, grid), line_format, ms=5, color=ESTIMATE, label="fit")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    if levels:
        ax.set_xticks(grid, [escape_mathtext(level) for level in levels])
    ax.set(xlabel=rows.get_label("y"), ylabel="Probability")


def _draw_bivariate(ax: Axes, rows: FittedData) -> None:
    """Draw contours of the fitted density over two columns of y."""
    term, y = rows.term, rows.data.y[0]
    if y.shape[1:] != (2,):
        raise ValueError(f"Only one or two columns of y can be drawn; y has shape {y.shape}.")
    margin = 0.1 * np.ptp(y, axis=0)
    grid = np.meshgrid(*np.linspace(y.min(axis=0) - margin, y.max(axis=0) + margin, 100).T)
    points = np.stack(grid, axis=-1).reshape(-1, 2)
    density = _evaluate_density(rows, points).reshape(100, 100)
    ax.plot(*y.T, "o", color=DATA, ms=2.5, label="data")
    ax.contour(*grid, density, density.max() * CONTOUR_FRACTIONS, colors=ESTIMATE, linewidths=1.3)
    ax.plot([], [], color=ESTIMATE, label="fit")
    column_names = getattr(term.model if isinstance(term, RowTerm) else term, "column_names", {})
    names = column_names.get("y") or ("y[0]", "y[1]")
    ax.set(xlabel=escape_mathtext(names[0]), ylabel=escape_mathtext(names[1]))
