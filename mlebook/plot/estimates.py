"""Plot many estimates of one quantity: from replicates, or from the groups of a fit."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from mlebook.api.fit import Fit
from mlebook.data.grouping import split_groups
from mlebook.errors import join_words
from mlebook.estimation.hierarchical import HierarchicalTerm
from mlebook.estimation.problem import Problem
from mlebook.plot.axes import escape_mathtext, label_x_axis, open_axes
from mlebook.plot.fitted_data import FittedData
from mlebook.plot.style import DATA, ESTIMATE, GUIDE, TRUTH
from mlebook.resampling.batch import estimate_batch
from mlebook.resampling.replicates import Replicates
from mlebook.typing import FloatArray

MIN_RELATIVE_GAP = 1e-9  # a smaller gap between estimates, relative to the largest, is rounding
LATTICE_TOLERANCE = 1e-5  # of a lattice step; it allows for the optimiser's error


def sampling(result: Replicates, name: str | None = None, /, *, ax: Axes | None = None) -> Axes:
    """Draw a histogram of the estimates from ``mle.simulate`` or ``fit.bootstrap``.

    A line marks the truth, or the original estimate. A note counts any replicates not drawn.

    >>> import mlebook as mle
    >>> study = mle.simulate(mle.Normal(), {"mu": 0, "sigma": 1}, n=5, rng=1)
    >>> mle.plot.sampling(study, "sigma").get_xlabel()
    'Estimate of sigma'
    """
    labels = result.labels
    if name is None and len(labels) > 1:
        raise ValueError(f"Name the quantity to draw: one of {join_words(labels)}.")
    name = labels[0] if name is None else name
    all_values = result.values(name)
    values, total = all_values[np.isfinite(all_values)], len(all_values)
    if not values.size:
        raise ValueError(f"No replicate has a finite estimate of {name}.")
    # Outliers would put all the other estimates into one bin.
    low, high = np.quantile(values, [0.05, 0.95])
    margin = 2 * (high - low) or np.inf
    values = values[(values >= low - margin) & (values <= high + margin)]
    reference_name, reference = result.get_reference(name)
    with open_axes(ax) as ax:
        edges = _choose_bin_edges(values).tolist()
        weights = np.full(len(values), 1 / total / (edges[1] - edges[0]))
        ax.hist(values, edges, weights=weights, color=ESTIMATE, alpha=0.45, label="replicates")
        if np.isfinite(reference):
            color = TRUTH if reference_name == "truth" else DATA
            ax.axvline(reference, color=color, label=reference_name)
        label = f"Estimate of {escape_mathtext(name)}"
        if omitted_count := total - len(values):
            label += f"\n({omitted_count} of {total} are off the scale or have no estimate)"
        ax.set(xlabel=label, ylabel="Density")
    return ax


def _choose_bin_edges(values: FloatArray) -> FloatArray:
    """Return equal-width bin edges, aligned with the lattice of discrete estimates."""
    distinct = np.unique(values)
    bin_count = int(np.clip(len(values) ** 0.5, 8, 45))
    if len(distinct) > 1:
        gaps = np.diff(distinct)
        step = gaps[gaps > MIN_RELATIVE_GAP * gaps.max()].min()
        if np.allclose(gaps / step, np.rint(gaps / step), rtol=0, atol=LATTICE_TOLERANCE):
            width = step * np.ceil(np.ptp(distinct) / step / bin_count)
            return np.arange(distinct[0] - step / 2, distinct[-1] + width, width)
    return np.histogram_bin_edges(values, bin_count)


def group_estimates(
    fit: Fit, name: str | None = None, /, *, level: float = 0.95, ax: Axes | None = None
) -> Axes:
    """Draw each group's estimate from its own rows beside its partially pooled one (chapter 19).

    ``name`` is a parameter that has a random effect. When a group is fitted alone, the parameters
    without one are fixed at their estimates in ``fit``. The pooled values and their intervals are
    those of ``fit.predict_random_effects(level)``. A triangle marks an estimate off the scale.

    >>> import mlebook as mle
    >>> model = mle.Normal().add_random_effects("mu", by="experiment")
    >>> fit = model.fit(mle.datasets.load("michelson"), y="speed")
    >>> mle.plot.group_estimates(fit).get_xlabel()
    'experiment'
    """
    table = fit.predict_random_effects(level)
    names = list(table.columns[::3])
    name = names[0] if name is None and len(names) == 1 else name
    if name not in names:
        raise ValueError(f"Name the parameter to draw: one of {join_words(names)}; got {name!r}.")
    fitted = FittedData(fit, "A plot of the groups")
    j, table = fitted.term.layout.get_index(name), table.sort_values(name, kind="stable")
    pooled, low, high = table[[name, f"{name}_low", f"{name}_high"]].to_numpy().T
    with open_axes(ax) as ax:
        alone = _fit_groups_alone(fitted)[name].loc[table.index].to_numpy()
        # Extreme estimates would hide the differences between all the others.
        margin = high.max() - low.min() or np.inf
        is_inside = (alone > low.min() - margin) & (alone < high.max() + margin)
        visible, x = np.r_[alone[is_inside], low, high], np.arange(len(table))
        padding = 0.05 * np.ptp(visible)
        clipped = alone.clip(visible.min() - padding, visible.max() + padding)
        ax.axhline(fitted.theta[0, 0, j], color=GUIDE, lw=1, ls=":", label="median group")
        ax.plot([x - 0.15, x + 0.15], [clipped, pooled], color=GUIDE, lw=0.7)
        for marker, is_shown in (("o", is_inside), ("^", alone > clipped), ("v", alone < clipped)):
            points, label = (x[is_shown] - 0.15, clipped[is_shown]), "alone" * (marker == "o")
            ax.plot(*points, marker, color=DATA, mfc="white", ms=5, label=label)
        ax.vlines(x + 0.15, low, high, color=ESTIMATE, lw=2, alpha=0.35)
        ax.plot(x + 0.15, pooled, "o", color=ESTIMATE, ms=5, label="partially pooled")
        label = escape_mathtext(table.index.name)
        if missing_count := np.isnan(alone).sum():
            label += f"\n({missing_count} of {len(x)} have no estimate alone)"
        label_x_axis(ax, label, pd.Categorical(table.index, list(table.index)))
        ax.set(ylabel=escape_mathtext(name))
    return ax


def _fit_groups_alone(fitted: FittedData) -> pd.DataFrame:
    """Return a table of the varying parameters, estimated from each group's rows only."""
    term = fitted.term
    assert isinstance(term, HierarchicalTerm)
    pooled, indices = term.pool(), sorted(term.effects.indices)
    fixed: FloatArray = fitted.theta[0, :, : len(pooled.layout.labels)].copy()
    fixed[:, indices] = np.nan
    estimates = np.full((len(term.model.group_levels), len(indices)), np.nan)
    for batch in split_groups(term.data, term.data.columns["group_id"]):
        problem = Problem(pooled.with_data(batch.data), fitted.problem.name, fixed)
        estimates[batch.codes] = estimate_batch(problem).known
    return pd.DataFrame(estimates, term.model.group_levels, list(problem.layout.labels))
