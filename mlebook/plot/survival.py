"""Compare a fit to censored data with the nonparametric estimate of the survival function."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes

from mlebook.data.dataset import Dataset
from mlebook.estimation.hierarchical import HierarchicalTerm
from mlebook.estimation.row_term import RowTerm
from mlebook.families.composite import LogDensityFamily
from mlebook.inference import regularity
from mlebook.inference.delta_method import propagate
from mlebook.inference.intervals import compute_wald_limits
from mlebook.objectives import censoring
from mlebook.optimize.solution import Solution
from mlebook.plot.axes import draw_band
from mlebook.plot.fitted_data import GROUP_COLORS, FittedData
from mlebook.plot.style import DATA
from mlebook.typing import BoolArray, FloatArray, IndexArray

MAX_EM_ITERATION_COUNT = 5000  # Turnbull's iteration converges only linearly
EM_TOLERANCE = 1e-7  # of the change in any probability


class Intervals(NamedTuple):
    """For each row: lower < Y <= upper (equal if exact), seen only if first < Y <= last."""

    lower: FloatArray
    upper: FloatArray
    first: FloatArray
    last: FloatArray


class SurvivalCurve(NamedTuple):
    """A step function that estimates P(Y > time), given that Y is within the truncation limits."""

    name: str
    times: FloatArray
    survival: FloatArray
    log_variance: FloatArray  # Greenwood's variance of log survival, or NaN


def get_intervals(fitted: FittedData) -> Intervals:
    """Return the (n,) limits of censoring and truncation."""
    assert fitted.term.family is not None
    columns = {name: column[0] for name, column in fitted.data.columns.items()}
    is_exact, *limits = censoring.get_intervals(fitted.term.family, columns)
    limits = [np.where(is_exact, columns["y"], limit) for limit in limits]
    return Intervals(*np.broadcast_arrays(*limits, *censoring.get_truncation(columns)))


def estimate_survival(intervals: Intervals, weights: FloatArray) -> SurvivalCurve:
    """Return the Kaplan–Meier curve, or Turnbull's if some row has a finite upper limit."""
    lower, upper, first, last = intervals
    is_exact = lower == upper
    if np.isfinite(upper[~is_exact]).any() or np.isfinite(last).any():
        return _estimate_turnbull(intervals, weights)
    times, exits = np.unique(lower, return_inverse=True)
    entries = np.minimum(times.searchsorted(first, "right"), exits + ~is_exact)
    at_risk = _sum_ranges(entries, exits + 1, weights, len(times))
    events = np.bincount(exits, weights * is_exact)
    hazard = np.nan_to_num(events / at_risk).clip(0, 1)
    variance = np.where(events > 0, hazard / (at_risk - events), 0).cumsum()
    return SurvivalCurve("Kaplan–Meier", times, np.cumprod(1 - hazard), variance)


def _estimate_turnbull(intervals: Intervals, weights: FloatArray) -> SurvivalCurve:
    """Maximise the likelihood of a probability at each upper limit, by self-consistency."""
    times = np.unique(intervals.upper)
    starts, stops, first, last = (times.searchsorted(limit, "right") for limit in intervals)
    starts = starts - (intervals.lower == intervals.upper)
    ranges = (starts, stops), (np.minimum(first, starts), last)
    mass = np.full(len(times), 1 / len(times))
    for _ in range(MAX_EM_ITERATION_COUNT):
        cdf = np.r_[0, mass.cumsum()]
        observed, observable = (
            _sum_ranges(a, b, weights / (cdf[b] - cdf[a]), len(times)) for a, b in ranges
        )
        previous, mass = mass, mass * observed / observable
        mass /= mass.sum()
        if np.abs(mass - previous).max() < EM_TOLERANCE:
            break
    is_finite = np.isfinite(times)
    survival = (1 - mass.cumsum()).clip(0)[is_finite]
    return SurvivalCurve("Turnbull", times[is_finite], survival, survival * np.nan)


def _sum_ranges(
    starts: IndexArray, stops: IndexArray, weights: FloatArray, size: int
) -> FloatArray:
    """Return, for each index below `size`, the weight of the ranges start <= index < stop."""
    changes = np.bincount(starts, weights, size + 1) - np.bincount(stops, weights, size + 1)
    return changes.cumsum()[:-1]


def compute_survival(
    fitted: FittedData, data: Dataset, estimate: FloatArray, times: FloatArray
) -> FloatArray:
    """Return (t, n): P(Y > time) in each row, for (t, 1 or n) times and a (1, 1, free) point."""
    term, theta = fitted.term, fitted.problem.expand(estimate)
    assert isinstance(term, RowTerm)
    predictors = term.model.compute_predictors(data, theta)
    if isinstance(term, HierarchicalTerm):
        modes = term.find_conditional_modes(theta)[0][:, :, data.group_codes]
        predictors = term.shift_predictors(data, predictors, modes)
    if isinstance(term.family, LogDensityFamily):  # the user's function handles `censored` itself
        ones = np.ones_like(data.y)
        tables = [data.with_columns({"y": ones * time, "censored": ones}) for time in times]
        logliks = [term.model.compute_logliks(table, predictors)[0, 0] for table in tables]
        return np.where(np.isinf(times), times < 0, np.exp(logliks))
    arguments = term.model.get_family_arguments(data, term.model.compute_values(data, predictors))
    logs = term.family.compute_log_tail(times[None], True, arguments, is_refined=False)
    return np.broadcast_to(np.exp(logs[0]), (len(times), data.row_count))


def draw_survival(ax: Axes, fitted: FittedData, by: str | None, level: float | None) -> None:
    """Draw each group's nonparametric curve, and the mean of its rows' fitted curves."""
    intervals, groups = get_intervals(fitted), fitted.split_rows(by)
    ends = np.r_[intervals.lower, intervals.upper]
    ends = ends[np.isfinite(ends)]
    start = 0 if 0 < ends.min() < np.ptp(ends) else ends.min()
    for rows, style in groups:
        own = Intervals(*(limit[rows] for limit in intervals))
        curve, color = estimate_survival(own, fitted.weights[rows]), style["color"] if by else DATA
        window = own.first.min(), own.last.max()
        grid = np.linspace(max(start, window[0]), min(ends.max(), window[1]), 300)
        times, survival = np.r_[grid[0], curve.times], np.r_[1, curve.survival]
        ax.step(times, survival, where="post", color=color, lw=1.2, label="" if by else curve.name)
        if (marks := own.lower[np.isinf(own.upper)]).size:
            heights = survival[curve.times.searchsorted(marks, "right")]
            ax.plot(marks, heights, "|", color=color, ms=8, label="" if by else "censored")
        solution = fitted.fit.solution
        if level is not None:
            cutoffs = regularity.compute_cutoffs(fitted.problem, solution, level, False)
            solution = regularity.apply_variance_floor(solution, cutoffs)
        log_hazard, se = _estimate_log_hazard(fitted, solution, rows, np.r_[grid, window])
        ax.plot(grid, np.exp(-np.exp(log_hazard[0])), **style)
        # With random effects, the standard error would omit the uncertainty of each group's effect.
        is_hierarchical = isinstance(fitted.term, HierarchicalTerm)
        if level is not None and len(groups) <= len(GROUP_COLORS) and not is_hierarchical:
            band = np.exp(-np.exp(compute_wald_limits(log_hazard, se, cutoffs)[0].T))
            draw_band(ax, grid, band, style["color"], None if by else level, is_factor=False)
    name = fitted.get_label("y")
    ax.set(xlabel=name, ylabel=f"Probability of exceeding {name}", ylim=(0, 1.03))
    if "y_upper" in fitted.data.columns:
        label = f"Between {name} and {fitted.get_label('y_upper')}"
        ax.set(xlabel=label, ylabel="Probability of exceeding this value")


def _estimate_log_hazard(
    fitted: FittedData, solution: Solution, rows: BoolArray, times: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Return log(−log S) and its standard error, given that Y is between the last two `times`."""
    indices, weights = fitted.choose_representative_rows(rows)
    data = fitted.data
    if fitted.has_independent_rows:
        data, indices = replace(data, weights=None).select_rows(indices), np.arange(len(indices))

    def evaluate(point: FloatArray) -> FloatArray:
        rows = compute_survival(fitted, data, point[None, None], times[:, None])[:, indices]
        *survival, first, last = rows @ weights
        return np.log(-np.log(((survival - last) / (first - last)).clip(0, 1)))

    evaluate_points = partial(np.apply_along_axis, evaluate, 2)
    return propagate(evaluate_points, solution, fitted.problem.layout)
