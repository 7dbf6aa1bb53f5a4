"""Create axes, legends and labels for the plotting functions."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes

from mlebook.plot.style import SHADE, use_style
from mlebook.progress import computation
from mlebook.typing import FloatArray

MAX_TICK_LABEL_COUNT = 30  # more labels overlap, even when rotated
MAX_TICK_TEXT_LENGTH = 50  # characters that fit side by side


@contextmanager
def open_axes(ax: Axes | None, *, has_legend: bool = True) -> Iterator[Axes]:
    """Yield `ax`, or new axes in the book's style if it is None, and then add the legend."""
    with _create_axes() if ax is None else nullcontext(ax) as ax, computation():
        yield ax
        if has_legend and ax.get_legend_handles_labels()[0]:
            # The frame keeps the legend's markers from being taken for data.
            ax.legend(frameon=True, edgecolor=SHADE, framealpha=0.9)


@contextmanager
def _create_axes() -> Iterator[Axes]:
    import matplotlib.pyplot as plt

    # The first figure switches on Jupyter's display, which rc_context would switch off again.
    figure = plt.figure()
    try:
        with mpl.rc_context():
            use_style()
            figure.set(size_inches=mpl.rcParams["figure.figsize"], layout_engine="constrained")
            yield figure.add_subplot()
    except Exception:
        plt.close(figure)
        raise


def draw_band(
    ax: Axes, x: FloatArray, band: FloatArray, color: str, level: float | None, is_factor: bool
) -> None:
    """Draw (2, n) limits as a band, or as bars for a factor. A `level` adds a legend entry."""
    if not np.isfinite(band).any():
        return
    label = "" if level is None else f"{100 * level:g}% confidence"
    if is_factor:
        ax.vlines(x, *band, color=color, lw=2, label=label, zorder=2.8)
    else:
        ax.fill_between(x, *band, color=color, alpha=0.18, lw=0, label=label)


def add_jitter(x: FloatArray, width: float) -> FloatArray:
    """Return x with reproducible uniform noise of this total `width`, to separate tied points."""
    return x + width * (np.random.default_rng(0).random(len(x)) - 0.5)


def label_x_axis(ax: Axes, label: str, column: Any) -> None:
    """Set the x label, and a tick for each level if `column` is categorical."""
    ax.set(xlabel=label)
    if hasattr(column, "categories"):
        names = [escape_mathtext(level) for level in column.categories]
        names = names if len(names) <= MAX_TICK_LABEL_COUNT else []
        is_crowded = len(names) * max(map(len, names), default=0) > MAX_TICK_TEXT_LENGTH
        ax.set_xticks(range(len(names)), names, rotation=90 * is_crowded)
        ax.set_xlim(-0.6, len(column.categories) - 0.4)


def escape_mathtext(text: object) -> str:
    """Escape dollar signs, so that Matplotlib does not parse a user's label as mathtext."""
    return str(text).replace("$", r"\$")
