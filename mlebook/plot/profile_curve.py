"""Plot the profile log-likelihood of a parameter or of a derived quantity."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from scipy.special import erf, erfinv

from mlebook.api.derived import Derived
from mlebook.api.fit import Fit
from mlebook.errors import join_words
from mlebook.inference.regularity import compute_cutoffs
from mlebook.plot.axes import escape_mathtext, open_axes
from mlebook.plot.style import ESTIMATE, GUIDE, LIKELIHOOD
from mlebook.typing import FloatArray

# The signed roots, in units of the cutoff's, at which a derived quantity's profile is computed.
RELATIVE_ROOTS = np.arange(1, 7) / 4
MAX_LEVEL = 1 - 1e-12  # a confidence level must stay below 1 after rounding
MAX_CUTOFF_RATIO = 1.03  # a limit whose drop exceeds the cutoff by more is visibly off its line


def profile(
    source: Fit | Derived,
    name: Any = None,
    /,
    *,
    level: float = 0.95,
    asymptotic: bool = False,
    ax: Axes | None = None,
) -> Axes:
    """Draw a profile log-likelihood, relative to its maximum, with the interval that it gives.

    Parameters
    ----------
    source, name
        A fit and one of its parameters, or the result of ``fit.derive``. For a derived vector,
        ``name`` selects an element; for a derived number, it labels the axis.
    level, asymptotic
        As in ``fit.interval``. The χ² limits of a normal ``sigma`` have no common cutoff, so a
        dotted line joins each to the curve.

    Examples
    --------
    >>> import mlebook as mle
    >>> fit = mle.Binomial().fit(7, trials=10)
    >>> mle.plot.profile(fit, "p").get_xlabel()
    'p'
    >>> mle.plot.profile(fit.derive(lambda p: p / (1 - p)), "odds").get_xlabel()
    'odds'
    """
    fit = source.fit if isinstance(source, Derived) else source
    cutoffs = compute_cutoffs(fit.problem, fit.solution, level, asymptotic)
    cutoff = -float(cutoffs.profile[0] ** 2) / 2
    with open_axes(ax) as ax:
        if isinstance(source, Derived):
            index = _find_element(source, name)
            estimate = np.ravel(source.value)[index]
            limits = np.atleast_2d(source.interval(level, "profile", asymptotic=asymptotic))[index]
            grid, logliks = _trace_derived(source, index, cutoffs.profile[0] * RELATIVE_ROOTS)
        else:
            limits = np.array(fit.interval(name, level, "profile", asymptotic=asymptotic))
            estimate = fit.solution.theta[0, fit.labels.index(name)]
            grid, logliks = _trace_parameter(fit, name, limits, level)
        ax.plot(grid, logliks, color=LIKELIHOOD)
        limit_logliks = np.interp(limits, grid, logliks)
        if cutoffs.profile_df is not None and (limit_logliks < MAX_CUTOFF_RATIO * cutoff).any():
            ax.vlines(limits, cutoff, limit_logliks, color=GUIDE, lw=1, ls=":")
        else:
            ax.axhline(cutoff, color=GUIDE, lw=1, ls=":")
        ends = np.where(np.isfinite(limits), limits, [grid.min(), grid.max()])
        ax.plot(ends, [cutoff] * 2, color=ESTIMATE, label=f"{100 * level:g}% interval")
        for end, limit, open_end in zip(ends, limits, "<>", strict=True):
            ax.plot(end, cutoff, "|" if np.isfinite(limit) else open_end, color=ESTIMATE, mew=2)
        if np.isfinite(estimate):
            ax.plot(estimate, 0, "o", color=ESTIMATE, label="estimate")
        kind = "penalised profile" if fit.problem.is_penalized else "profile log-likelihood"
        ax.set_xlabel(escape_mathtext("Derived quantity" if name is None else name))
        ax.set(ylabel=f"Relative {kind}", ylim=(2.2 * cutoff, -0.15 * cutoff))
    return ax


def _trace_parameter(fit: Fit, name: str, limits: FloatArray, level: float) -> FloatArray:
    """Return (2, points): values of a parameter, and the relative profile log-likelihood."""
    curve = fit.profile(name, level=1 - (1 - level) / 10).to_numpy()
    if np.isinf(limits).sum() == 1:  # show the asymptote on the unbounded side
        end, side = limits[np.isinf(limits).argmin()], np.sign(limits[np.isinf(limits)][0])
        if np.isfinite(end):
            extension = np.linspace(end, end + 5 * side * abs(end), 40)
            curve = fit.profile(name, np.union1d(curve[:, 0], extension)).to_numpy()
    return np.array([curve[:, 0], -curve[:, -1]])


def _find_element(derived: Derived, name: Any) -> int:
    """Return the index of the element that `name` selects, which is 0 for a single number."""
    if np.size(derived.value) == 1:
        return 0
    if name not in (labels := list(derived.value.index)):
        raise ValueError(f"Name the quantity to draw: one of {join_words(labels)}; got {name!r}.")
    return labels.index(name)


def _trace_derived(derived: Derived, index: int, roots: FloatArray) -> FloatArray:
    """Return (2, points) on the profile, which is root²/2 below its maximum at each limit."""
    from scipy.interpolate import PchipInterpolator

    # Limits are traced with the normal quantile, whose cutoff is the root itself.
    levels = erf(roots / np.sqrt(2)).clip(max=MAX_LEVEL)
    limits = [np.atleast_2d(derived.interval(p, "profile", asymptotic=True))[index] for p in levels]
    values = np.r_[np.ravel(derived.value)[index], np.ravel(limits)]
    signed_roots = np.r_[0, np.outer(erfinv(levels) * np.sqrt(2), [-1, 1]).ravel()]
    # A limit that repeats is at a bound, where the drop is unknown.
    is_kept = np.isfinite(values) & ((values[:, None] == values).sum(axis=1) == 1)
    is_kept[0] = np.isfinite(values[0])
    if is_kept.sum() < 2:
        raise ValueError("The derived quantity has no finite profile limits to draw.")
    order = np.flatnonzero(is_kept)[signed_roots[is_kept].argsort()]
    knots = signed_roots[order]
    grid = np.union1d(np.linspace(knots[0], knots[-1], 200), knots)
    return np.array([PchipInterpolator(knots, values[order])(grid), -(grid**2) / 2])
