"""Plots that check a fit's distributional assumptions."""

import numpy as np
from matplotlib.axes import Axes
from scipy.special import ndtri

from mlebook.api.fit import Fit
from mlebook.estimation.categorical import CategoricalTerm
from mlebook.families.composite import LogDensityFamily
from mlebook.inference import regularity
from mlebook.plot import survival
from mlebook.plot.axes import add_jitter, label_x_axis, open_axes
from mlebook.plot.fitted_data import FittedData, get_positions
from mlebook.plot.regression import compute_centers
from mlebook.plot.style import DATA, ESTIMATE, GUIDE, SHADE
from mlebook.resampling.replicates import get_design
from mlebook.typing import Seed

Z_95 = float(ndtri(0.975))
BAND_LABEL = "95% band, point by point"
MAX_BIN_COUNT = 12  # of the residuals' means
MIN_ROWS_PER_BIN = 10  # so that a mean's bar is short enough to show a trend
SIMULATED_VALUE_COUNT = 4_000_000  # in a QQ plot's 40 to 1,000 data sets, which limits its memory
MIN_RELATIVE_JUMP = 1e-3  # Turnbull's iteration leaves smaller probabilities in place of 0


def qq(fit: Fit, /, *, rng: Seed = 0, ax: Axes | None = None) -> Axes:
    """Draw the sorted data against the same in data sets simulated from the fit.

    Each point stays inside the band in 95% of those data sets. Where rows have distributions of
    their own, as in a regression, each is first standardised by its mean and standard deviation.

    Censored data are not simulated. Each row's limits become quantile residuals, whose Kaplan–Meier
    curve is compared with the normal distribution, in Greenwood's band. With ``y_upper`` the curve
    is Turnbull's, and there is no band.

    >>> import mlebook as mle
    >>> mle.plot.qq(mle.Normal().fit([4.1, 5.3, 4.8, 6.0, 5.1, 4.4])).get_xlabel()
    'Quantile under the fit'
    """
    fitted = FittedData(fit, "A QQ plot")
    if fitted.data.y[0, 0].size > 1 or isinstance(fitted.term, CategoricalTerm):
        raise ValueError("A QQ plot needs y to be one column of numbers. Use mle.plot.fitted.")
    with open_axes(ax) as ax:
        if fitted.is_censored:
            _draw_censored_qq(ax, fitted)
        else:
            _draw_simulated_qq(ax, fitted, np.random.default_rng(rng))
    return ax


def _draw_simulated_qq(ax: Axes, fitted: FittedData, rng: np.random.Generator) -> None:
    """Draw the order statistics of y against those of simulated data sets."""
    term = get_design(fitted.problem, "A QQ plot").term
    data = term.data
    count = np.clip(SIMULATED_VALUE_COUNT // data.row_count, 40, 1000)
    drawn = term.draw(np.tile(fitted.theta[0], (count, 1)), rng).reshape(count, -1)
    y, label = data.y.ravel(), "Observed quantile"
    if any((c != c[:, :1]).any() for name, c in data.columns.items() if name != "y"):
        mean, sd = drawn.mean(axis=0), drawn.std(axis=0)
        sd = np.where(sd > 0, sd, sd.max() / len(drawn) ** 0.5)  # a row that never varied
        y, drawn, label = (y - mean) / sd, (drawn - mean) / sd, "Standardised residual"
    drawn.sort(axis=1)
    low, middle, high = np.quantile(drawn, [0.025, 0.5, 0.975], axis=0)
    if term.family and term.family.support.is_discrete:  # medians of counts have many ties
        middle = drawn.mean(axis=0)
    ax.fill_between(middle, low, high, color=SHADE, lw=0, label=BAND_LABEL)
    ax.plot(middle[[0, -1]], middle[[0, -1]], color=GUIDE, lw=1)
    ax.plot(middle, np.sort(y), "o", color=DATA, ms=3.5, label="data")
    ax.set(xlabel="Quantile under the fit", ylabel=label)


def _draw_censored_qq(ax: Axes, fitted: FittedData) -> None:
    """Draw quantile residuals against the normal quantiles of their nonparametric distribution."""
    regularity.require_frequencies(fitted.problem, "A QQ plot")
    limits, rows = np.array(survival.get_intervals(fitted)), fitted.is_used
    if fitted.is_discrete:  # an exact count is the interval y - 1 < Y <= y
        limits[0] -= limits[0] == limits[1]
    tails = survival.compute_survival(fitted, fitted.data, fitted.estimate, limits)[:, rows]
    curve = survival.estimate_survival(survival.Intervals(*-ndtri(tails)), fitted.weights[rows])
    jumps = -np.diff(curve.survival, prepend=1)
    is_event = jumps > MIN_RELATIVE_JUMP / len(jumps)
    # A continuous curve is compared at the middle of each step, and Turnbull's at its end.
    has_band = not np.isnan(curve.log_variance).all()
    middle = (curve.survival + has_band * jumps / 2)[is_event]
    spread = np.exp(Z_95 * np.sqrt(curve.log_variance) / -np.log(curve.survival))[is_event]
    first, last = tails[2].max(), tails[3].min()
    expected, low, high = (
        -ndtri(last + (first - last) * middle**power) for power in (1, 1 / spread, spread)
    )
    observed = curve.times[is_event]
    if has_band:  # Greenwood's interval for log(−log S), placed around the diagonal
        ax.fill_between(expected, low, high, color=SHADE, lw=0, label=BAND_LABEL)
    finite = expected[np.isfinite(expected)]
    ax.plot(finite, finite, color=GUIDE, lw=1)
    ax.plot(expected, observed, "o", color=DATA, ms=3.5, label="data")
    ax.set(xlabel=f"Normal quantile ({curve.name})", ylabel="Quantile residual")


def residuals(fit: Fit, x: str | None = None, /, *, rng: Seed = 0, ax: Axes | None = None) -> Axes:
    """Draw ``fit.compute_residuals(rng)`` against the fitted values, or the predictor ``x``.

    If the model is right they are standard normal everywhere, so about 95% lie between the dotted
    lines. Their mean in each bin or level has a bar of 1.96 standard errors. If the rows have no
    fitted values that differ, the axis is the row number (chapter 17).

    >>> import mlebook as mle
    >>> fit = mle.Normal().add_formulas(mu="speed").fit(mle.datasets.load("cars"), y="distance")
    >>> mle.plot.residuals(fit, "speed").get_ylabel()
    'Quantile residual'
    """
    with open_axes(ax) as ax:
        fitted, values = FittedData(fit, "A residual plot"), fit.compute_residuals(rng).to_numpy()
        label, column = "Row", np.arange(1.0 * fitted.data.row_count)
        if x is not None:
            x = fitted.find_predictor(x)
            label, column = fitted.get_label(x), fitted.predictors[x]
        elif fitted.predictors and not isinstance(fitted.term.family, LogDensityFamily):
            centers = compute_centers(fitted)[0]
            label, column = ("Fitted value", centers) if np.ptp(centers) else (label, column)
        positions, weights = get_positions(column)[fitted.is_used], fitted.weights[fitted.is_used]
        ax.axhline(0, color=GUIDE, lw=1)
        for limit in (-Z_95, Z_95):
            ax.axhline(limit, color=GUIDE, lw=1, ls=":")
        sizes = (16 if len(values) < 200 else 5) * weights / weights.mean()
        jittered = add_jitter(positions, 0.4 * (x in fitted.factor_names))
        ax.scatter(jittered, values, sizes, DATA, lw=0, alpha=0.55)
        bins = positions.astype(np.intp)
        if x not in fitted.factor_names:
            bin_count = np.clip(len(values) // MIN_ROWS_PER_BIN, 1, MAX_BIN_COUNT)
            edges = np.quantile(positions, np.arange(1, bin_count) / bin_count)
            bins = edges.searchsorted(positions)
        bins = np.unique(bins, return_inverse=True)[1]
        totals = np.bincount(bins, weights)
        means = [np.bincount(bins, weights * series) / totals for series in (positions, values)]
        errors = Z_95 * np.sqrt(np.bincount(bins, weights**2)) / totals
        ax.errorbar(means[0], means[1], errors, fmt="D", color=ESTIMATE, ms=4, lw=1.5, label="mean")
        label_x_axis(ax, label, column)
        ax.set(ylabel="Quantile residual")
    return ax
