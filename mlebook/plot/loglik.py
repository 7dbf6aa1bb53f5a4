"""Plot the log-likelihood: slices, contours and the optimiser's iterates."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from mlebook.api.fit import Fit, Likelihood
from mlebook.errors import join_words
from mlebook.optimize.solution import ANSWERED
from mlebook.plot.axes import escape_mathtext, open_axes
from mlebook.plot.style import DATA, ESTIMATE, LIKELIHOOD
from mlebook.progress import computation
from mlebook.typing import FloatArray

MAX_DROP = 6  # in the log-likelihood, beyond which a default grid ends
MIN_CONTOUR_DROP = 1e-9  # contours nearer to the maximum would show only rounding error
GRID_SIZES = {1: 300, 2: 80}  # points along each axis, by the number of axes
ESTIMATE_STYLE: dict[str, Any] = {"color": ESTIMATE, "label": "estimate", "clip_on": False}


@computation()
def likelihood(
    source: Fit | Likelihood, /, *names: str, ax: Axes | None = None, **values: ArrayLike
) -> Axes:
    """Draw the log-likelihood along one parameter, with the others fixed.

    Name the parameter, or give it an array of values. The others stay at their estimates, unless
    they are given a number. This is a slice: for an interval, see ``profile``.

    >>> import numpy as np
    >>> import mlebook as mle
    >>> loglik = mle.Binomial().likelihood(7, trials=10)
    >>> mle.plot.likelihood(loglik, p=np.linspace(0.2, 0.99, 80)).get_xlabel()
    'p'
    """
    loglik_slice = LikelihoodSlice(source, names, values, 1)
    with open_axes(ax, has_legend=bool(loglik_slice.get_estimate())) as ax:
        loglik_slice.draw_curve(ax)
    return ax


def surface(
    source: Fit | Likelihood, /, *names: str, ax: Axes | None = None, **values: ArrayLike
) -> Axes:
    """Draw contours of the log-likelihood over two parameters, named as in ``likelihood``.

    Each contour is labelled with its log-likelihood relative to the maximum.

    >>> import mlebook as mle
    >>> fit = mle.Normal().fit([4.1, 5.3, 4.8, 6.0, 5.1, 4.4])
    >>> mle.plot.surface(fit).get_ylabel()
    'sigma'
    """
    with open_axes(ax, has_legend=False) as ax:
        LikelihoodSlice(source, names, values, 2).draw_contours(ax)
    return ax


def path(fit: Fit, /, *names: str, ax: Axes | None = None, **values: ArrayLike) -> Axes:
    """Draw the optimiser's iterates on the log-likelihood, over one parameter or two.

    Any other parameters are fixed at their estimates, although they too moved on the way.

    >>> import mlebook as mle
    >>> model = mle.Model(lambda y, mu: -abs(y - mu) ** 3, mu=0.0)
    >>> mle.plot.path(model.fit([1.0, 2.0, 4.0])).get_xlabel()
    'mu'
    """
    named_count = len({*names, *(name for name, value in values.items() if np.ndim(value))})
    dimension = 1 if (named_count or len(fit.labels)) == 1 else 2
    with open_axes(ax) as ax:
        loglik_slice = LikelihoodSlice(fit, names, values, dimension, included_points=fit.path)
        iterates = list(fit.path[:, loglik_slice.indices].T)
        if dimension == 1:
            loglik_slice.draw_curve(ax)
            iterates.append(loglik_slice.evaluate(*iterates))
        else:
            loglik_slice.draw_contours(ax)
        ax.plot(*iterates, ".-", color=DATA, lw=1, label="iterates")
        ax.plot(iterates[0][0], iterates[1][0], "s", color=DATA, mfc="white", label="start")
    return ax


class LikelihoodSlice:
    """A likelihood as a function of `dimension` of its parameters, with a grid for each."""

    def __init__(
        self,
        source: Fit | Likelihood,
        names: Sequence[str],
        values: Mapping[str, Any],
        dimension: int,
        included_points: FloatArray | None = None,
    ) -> None:
        self.loglik = source.likelihood if isinstance(source, Fit) else source
        layout = self.layout = self.loglik.problem.layout
        if layout.constraint_count:
            raise ValueError(
                f"The parameters of {self.loglik.problem.name} have equality constraints, "
                "so none can vary alone."
            )
        grids = {k: v for k, v in values.items() if np.ndim(v) > len(layout.shapes.get(k, ()))}
        fixed = layout.pack_partial({k: v for k, v in values.items() if k not in grids})
        free = [label for label, value in zip(layout.labels, fixed, strict=True) if np.isnan(value)]
        self.names = list(dict.fromkeys([*names, *grids])) or free
        if len(self.names) != dimension:
            raise ValueError(
                f"This plot needs {dimension} of the parameters ({join_words(layout.labels)}), "
                f"each named or given an array of values; got {len(self.names)}."
            )
        self.indices = [layout.get_index(name) for name in self.names]
        self.fit = source if isinstance(source, Fit) else None
        if self.fit is None and {*free, *self.names} - {*grids}:
            self.fit = self.loglik.maximize()
        self.theta = fixed
        if self.fit is not None:
            self.theta = np.where(np.isnan(fixed), self.fit.solution.point[0], fixed)
        for name, j in zip(self.names, self.indices, strict=True):
            if name not in grids:
                grids[name] = self._build_grid(j, GRID_SIZES[dimension], included_points)
        self.grids = [np.asarray(grids[name], dtype=float) for name in self.names]

    def _build_grid(self, j: int, size: int, included_points: FloatArray | None) -> FloatArray:
        """Return `size` values of parameter j that span its estimate and `included_points`."""
        assert self.fit is not None
        center, se = self.theta[j], np.nan_to_num(self.fit.solution.se[0, j])
        if not np.isfinite(center):
            name = self.layout.labels[j]
            raise ValueError(f"{name} has no finite estimate, so give it an array of values.")
        lower, upper = self.layout.lower[j], self.layout.upper[j]
        distances = se * np.linspace(2, 4, 9)
        if not se:  # no scale is known, so search over many orders of magnitude
            distances = (abs(center) or 1) * np.geomspace(1e-6, 3, 99)
        ends = []
        for side in (-1, 1):
            points = np.tile(self.theta, (len(distances), 1))
            points[:, j] = (center + side * distances).clip(lower, upper)
            drop = self.fit.loglik - self.loglik(**self.layout.unpack(points))
            ends.append(points[np.argmax(drop > MAX_DROP) if (drop > MAX_DROP).any() else -1, j])
        if included_points is not None:
            ends += list(included_points[np.isfinite(included_points[:, j]), j])
            margin = 0.08 * np.ptp(ends)
            ends += [min(ends) - margin, max(ends) + margin]
        grid = np.linspace(max(min(ends), lower), min(max(ends), upper), size)
        return np.union1d(grid, center)

    def evaluate(self, *coordinates: Any) -> Any:
        """Return the log-likelihood at broadcast values of the varying parameters."""
        points = np.tile(self.theta, (*np.broadcast(*coordinates).shape, 1))
        for j, values in zip(self.indices, coordinates, strict=True):
            points[..., j] = values
        return self.loglik(**self.layout.unpack(points))

    def get_estimate(self) -> list[float]:
        """Return the coordinates of the estimate, or [] unless it lies in this slice."""
        if self.fit is None or self.fit.status not in ANSWERED:
            return []
        theta = self.fit.solution.theta[0]
        estimate = theta[self.indices]
        is_inside = all(g.min() <= x <= g.max() for g, x in zip(self.grids, estimate, strict=True))
        return list(estimate) if is_inside and np.array_equal(self.theta, theta) else []

    def draw_curve(self, ax: Axes) -> None:
        """Draw a slice along one parameter, and mark the estimate."""
        logliks = self.evaluate(*self.grids)
        ax.plot(*self.grids, np.where(np.isfinite(logliks), logliks, np.nan), color=LIKELIHOOD)
        if estimate := self.get_estimate():
            ax.plot(*estimate, self.evaluate(*estimate), "o", **ESTIMATE_STYLE)
        ax.set(xlabel=escape_mathtext(self.names[0]), ylabel="Log-likelihood")

    def draw_contours(self, ax: Axes) -> None:
        """Draw labelled contours of a slice through two parameters, and mark the estimate."""
        x, y = self.grids
        logliks = self.evaluate(x, y[:, None])
        is_finite, estimate = np.isfinite(logliks), self.get_estimate()
        if not is_finite.any():
            raise ValueError("The log-likelihood is not finite anywhere on this grid.")
        max_loglik = self.evaluate(*estimate) if estimate else logliks[is_finite].max()
        logliks = np.ma.masked_invalid(np.minimum(logliks - max_loglik, 0))
        median_drop = max(-np.median(logliks.compressed()), MIN_CONTOUR_DROP)
        # Levels in a rough geometric series show contours both near the maximum and far below it.
        mantissas = [1, 2, 5] if median_drop < 40 else [1, 3]
        candidate_drops = np.outer(10.0 ** np.arange(-12, 300), mantissas).ravel()
        last = int(np.searchsorted(candidate_drops, median_drop)) + 1
        levels = -candidate_drops[max(last - 5, 0) : last + 1][::-1]
        colors = colormaps["Blues"](np.linspace(0.08, 0.6, len(levels)))
        ax.contourf(x, y, logliks, [*levels, 0], colors=colors)
        lines = ax.contour(x, y, logliks, levels, colors=LIKELIHOOD, linewidths=0.7, linestyles="-")
        ax.clabel(lines, fmt=lambda level: f"−{-level:g}", fontsize=9, colors=DATA)
        if estimate:
            ax.plot(*estimate, "o", mec="white", ms=8, zorder=3, **ESTIMATE_STYLE)
        ax.set(xlabel=escape_mathtext(self.names[0]), ylabel=escape_mathtext(self.names[1]))
