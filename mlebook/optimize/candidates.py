"""Propose further starts: scattered points, the flanks of the maximum, and fits to a few rows."""

from functools import cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from mlebook.optimize.finite_differences import get_magnitude
from mlebook.optimize.linalg import compute_axes, decouple, get_diagonal
from mlebook.optimize.line_search import step_on_log_scale
from mlebook.optimize.newton import Run, maximize
from mlebook.optimize.objective import Objective
from mlebook.typing import BoolArray, FloatArray, IndexArray

REMOTE_BOUND_RATIO = 10  # a bound this many times the start's size away is only a precaution
PATH_FRACTIONS = np.array([0.3, 0.6, 0.95])[:, None]  # from the maximum to a candidate
FLANK_DISTANCE = 4  # in standard errors
MAX_FLANK_RATIO = 100  # a flank that falls this many times too far is far from quadratic
SUBSET_COUNT = 16
SUBSET_TOLERANCE = 1e-4  # of Newton's method on a few rows, whose result is only a start
NEGLIGIBLE_INCREASE = 1e-7  # along a path; more shows that it climbs to another maximum
MAX_RELATIVE_CONVEXITY = 1e-3  # of a path's whole drop; less is numerical error
MIN_LOGARITHMIC_RATIO = 30  # of a range's ends; a wider range is filled on the log scale
TAIL_DISTANCE = 300  # in standard errors of a subset of rows
# At ten times the distance a concave function is ten times as far down, but a scale parameter's
# falls like a logarithm. These are the least factors for parameters with 0, 1 and 2 bounds.
MIN_TAIL_RATIOS = np.array([5, 1.3, 1.3])
POWERS_OF_TEN = 10.0 ** np.arange(-18, 19)


class Ranges(NamedTuple):
    """The parameters' ranges, each of shape (m or 1, 1, p)."""

    lower: FloatArray
    upper: FloatArray
    anchor: FloatArray  # what a parameter's size is measured from: a bound, or else 0
    bound_count: IndexArray

    @classmethod
    def create(cls, objective: Objective, start: FloatArray | None = None) -> "Ranges":
        """Count each finite bound, unless it is remote from the (m, p) starts, if given."""
        lower, upper = objective.lower[:, None], objective.upper[:, None]
        has_lower, has_upper = np.isfinite(lower), np.isfinite(upper)
        if start is not None:
            start = (start[:1] if (start == start[:1]).all() else start)[:, None]
            reach = REMOTE_BOUND_RATIO * get_magnitude(start)
            has_lower, has_upper = start - lower < reach, upper - start < reach
        anchor = np.where(has_lower, lower, np.where(has_upper, upper, 0))
        return cls(lower, upper, anchor, np.add(has_lower, has_upper, dtype=np.intp))

    @property
    def is_small_box(self) -> BoolArray:
        """An (m or 1,) mask: the ranges form a box that one round of candidates covers well."""
        return (self.bound_count == 2).all(axis=(1, 2)) & (self.lower.shape[2] <= 3)


class Starts(NamedTuple):
    """Further starts, each for one of the problems."""

    theta: FloatArray  # (r, p)
    owners: IndexArray  # (r,)

    @classmethod
    def select(cls, points: FloatArray, is_chosen: BoolArray | bool = True) -> "Starts":
        """Return those of the (m, k, p) points that an (m, k) mask chooses."""
        owners, columns = np.broadcast_to(is_chosen, points.shape[:2]).nonzero()
        return cls(points[owners, columns], owners)


def screen_candidates(
    objective: Objective, best: Run, is_regular: BoolArray, start: FloatArray, round_index: int
) -> tuple[Starts, BoolArray]:
    """Return the starts that may lead above `best`, and an (m,) mask of non-quadratic maxima."""
    (m, p), ranges, top = start.shape, Ranges.create(objective, start), best.value[:, None]
    points, values = _scatter_points(objective, ranges, best, start, round_index)
    theta = best.theta[:, None, None]
    between = (theta + PATH_FRACTIONS * (points[:, :, None] - theta)).reshape(m, -1, p)
    flanks, expected_drop = _find_flanks(ranges, best, start)
    probes = objective.evaluate(np.hstack([flanks, _find_tails(objective, best), between]))
    flank_values, tail_values, path = np.split(probes, [2 * p, 6 * p], axis=1)
    # If the path from a regular maximum to a point only descends, the point leads back to it.
    path = path.reshape(m, -1, len(PATH_FRACTIONS))
    is_descending = np.repeat((is_regular | ranges.is_small_box)[:, None], values.shape[1], axis=1)
    for earlier, later in pairwise([top, *path.transpose(2, 0, 1), values]):
        is_descending &= later <= earlier + NEGLIGIBLE_INCREASE
    is_separate = ~is_descending & (values > -np.inf)
    # A flank that falls much less than expected may rise again, to a second maximum nearby.
    drop_ratio = np.where(expected_drop > 1, (top - flank_values) / expected_drop, 1)
    is_chosen = np.hstack([is_separate, (drop_ratio < 0.5) & is_regular[:, None]])
    is_skewed = (drop_ratio > MAX_FLANK_RATIO).any(axis=1) & ~ranges.is_small_box
    # A tail levels off where a row can be treated as an outlier, and then favour another maximum.
    near, far = (top - tail_values).reshape(m, 2, 2, p).swapaxes(0, 1)
    is_heavy = (far < MIN_TAIL_RATIOS[ranges.bound_count] * near).any(axis=(1, 2))
    return Starts.select(np.hstack([points, flanks]), is_chosen), is_skewed | is_heavy


def _scatter_points(
    objective: Objective, ranges: Ranges, best: Run, start: FloatArray, round_index: int
) -> tuple[FloatArray, FloatArray]:
    """Return the best (m, k, p) points in each slice of each range, and their (m, k) values."""
    (m, p), declared = start.shape, Ranges.create(objective)
    is_box, size = (declared.bound_count == 2).all(), max(p, 2)
    wide_count = 2 ** min(4 + 2 * size if is_box else 3 + size + size // 3, 10)
    near_count = 2 ** min(2 + size, 8)
    wide = _fill_ranges(declared, best.theta, start, wide_count, round_index)
    if (ranges.bound_count != declared.bound_count).any():  # half the points stay near the start
        others = _fill_ranges(ranges, best.theta, start, wide_count, round_index)
        wide = np.where(np.arange(wide_count)[:, None] < wide_count // 2, wide, others)
    _, is_flipped, factors, distances = _draw_pattern(near_count, p, round_index)
    factors = np.where((ranges.bound_count == 0) & is_flipped & (factors != 1), -factors, factors)
    se = np.nan_to_num(np.abs(get_diagonal(best.derivatives.information)) ** -0.5, posinf=0)
    scaled = ranges.anchor + (best.theta[:, None] - ranges.anchor) * factors
    shifted = best.theta[:, None] + se[:, None] * distances
    wide = np.broadcast_to(wide, (m, wide_count, p))
    points = objective.clip(np.concatenate([wide, scaled, shifted], axis=1))
    values = objective.evaluate_finite(points)
    winners = [
        np.sort(members[np.arange(len(members)), values[:, members].argmax(axis=2)], axis=1)
        for members in _list_slices(wide_count, near_count, p, round_index, 8 if is_box else 4)
    ]
    chosen = np.arange(m)[:, None], np.hstack(winners)
    values = values[chosen]
    values[:, 1:][chosen[1][:, 1:] == chosen[1][:, :-1]] = -np.inf  # a repeated point
    return points[chosen], values


def _fill_ranges(
    ranges: Ranges, theta: FloatArray, start: FloatArray, count: int, round_index: int
) -> FloatArray:
    """Return (m or 1, count, p) points that fill a box, or else vary the start's magnitude."""
    lower, upper, anchor, bound_count = ranges
    size = start[:, None] - anchor
    if not size.all():
        size = np.where(size != 0, size, theta[:, None] - anchor)
        size[size == 0] = 1
    size = size[:1] if (size == size[:1]).all() else size
    uniform, is_flipped, _, _ = _draw_pattern(count, start.shape[1], round_index)
    decades, shift = (1.5, 2, 0.5, 3)[round_index % 4], (0, -1, 0, 0, 1, -2)[round_index % 6]
    factors = 10 ** (uniform * np.abs(uniform) * decades + shift)
    scaled = anchor + size * np.where((bound_count == 0) & is_flipped, -factors, factors)
    fraction = (0.5 + 0.56 * uniform).clip(0, 1)  # includes the faces of the box
    is_logarithmic = (lower > 0) & (upper > MIN_LOGARITHMIC_RATIO * lower)
    linear, logarithmic = lower + (upper - lower) * fraction, lower * (upper / lower) ** fraction
    return np.where(bound_count == 2, np.where(is_logarithmic, logarithmic, linear), scaled)


@cache
def _draw_pattern(
    count: int, p: int, seed: int
) -> tuple[FloatArray, BoolArray, FloatArray, FloatArray]:
    """Return fixed (count, p) arrays: even numbers in (−1, 1), sign flips, factors and distances.

    The last two change only a few parameters at a time, because changing all ruins any fit.
    """
    root = 2.0
    for _ in range(60):  # multiples of this number's powers form a low-discrepancy sequence
        root = (1 + root) ** (1 / (p + 1))
    rng = np.random.default_rng(seed)
    sequence = rng.random(p) + np.arange(count)[:, None] * root ** -np.arange(1.0, p + 1)
    uniform = 2 * (sequence % 1) - 1
    is_changed = rng.random((count, p)) < 1.5 / p
    is_changed[np.arange(count), np.arange(count) % p] = True
    factors = np.where(is_changed, 10 ** (1.5 * uniform * np.abs(uniform)), 1)
    distances = np.where(is_changed, np.sign(uniform) * 4 * 300 ** np.abs(uniform) ** 1.5, 0)
    return uniform, rng.random((count, p)) < 0.15, factors, distances


@cache
def _list_slices(
    wide_count: int, near_count: int, p: int, seed: int, slice_count: int
) -> list[IndexArray]:
    """Return the (slices, points) indices of the points in each slice, for both kinds of point."""
    wide = _draw_pattern(wide_count, p, seed)[0].T[:8].argsort(axis=1)
    near = _draw_pattern(near_count, p, seed)[0].T[:8].argsort(axis=1).reshape(-1, near_count // 2)
    near = np.vstack([near, near_count + near])
    return [wide.reshape(-1, wide_count // slice_count), wide_count + near]


def _find_flanks(ranges: Ranges, best: Run, start: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return (m, 2p, p) points along each parameter's profile, and the (m, 2p) expected drops.

    A parameter at a bound moves well inside instead, and its expected drop counts as infinite.
    """
    lower, upper, _, bound_count = ranges
    theta, information = best.theta[:, None], best.derivatives.information
    is_at_bound = ((theta == lower) | (theta == upper))[:, 0]
    axes = compute_axes(decouple(information, is_at_bound))
    cov = axes.mT @ axes
    steps = cov * (FLANK_DISTANCE / np.sqrt(get_diagonal(cov)))[:, :, None]
    steps = np.concatenate([steps, -steps], axis=1)
    moved = np.where(bound_count == 1, step_on_log_scale(theta, steps, lower, upper), theta + steps)
    points = moved.clip(lower, upper)
    steps += points - moved
    expected_drop = np.minimum(np.vecdot(steps @ information, steps), FLANK_DISTANCE**2) / 2
    i, j = is_at_bound.nonzero()
    inside = np.where(bound_count == 2, theta / 2 + (lower + upper) / 4, start[:, None])
    points[i, j], points[i, j, j] = theta[i, 0], inside[i, 0, j]
    expected_drop[i, j], expected_drop[i, j + start.shape[1]] = np.inf, 0
    return np.where(np.isnan(points), theta, points), expected_drop


def vary_start(objective: Objective, start: FloatArray, best: FloatArray) -> Starts:
    """Return starts that share most values with the (m, p) `start`, to find the nearest maximum.

    Each differs from the start by factors of up to 2, or in one bounded parameter, or is the
    `best` point with one parameter put back.
    """
    p, (lower, upper, anchor, bound_count) = start.shape[1], Ranges.create(objective, start)
    scaled = anchor + (start[:, None] - anchor) * 2 ** _draw_pattern(8, p, 0)[0]
    is_own = np.eye(p, dtype=bool)[:8]
    points = [scaled, np.where(is_own, start[:, None], best[:, None])]
    for fraction in (0.25, 0.5, 0.75):
        inside = lower + fraction * (upper - lower)
        points.append(np.where(is_own & (bound_count == 2), inside, start[:, None]))
    joined = objective.clip(np.hstack(points))
    is_new = (joined != start[:, None]).any(axis=2) & (joined != best[:, None]).any(axis=2)
    return Starts.select(joined, is_new)


def rescale_start(objective: Objective, start: FloatArray) -> Starts:
    """Return the (m, p) starts with each parameter in turn moved to its best power of ten."""
    m, p = start.shape
    points = np.tile(start[:, None, None], (1, p, len(POWERS_OF_TEN), 1))
    points[:, range(p), :, range(p)] = np.where(start == 0, 1, start).T[..., None] * POWERS_OF_TEN
    points = objective.clip(points.reshape(m, -1, p))
    values = objective.evaluate_finite(points).reshape(m, p, -1)
    # Among near ties, the smallest change is the least likely to lie on a plateau.
    best = (values - 0.1 * np.abs(np.log10(POWERS_OF_TEN))).argmax(axis=2)
    points = points[np.arange(m)[:, None], best + len(POWERS_OF_TEN) * np.arange(p)]
    return Starts.select(points, (points != start[:, None]).any(axis=2))


def _find_tails(objective: Objective, best: Run) -> FloatArray:
    """Return (m, 4p, p) points far from the maximum on both sides, then ten times as far."""
    p, theta = best.theta.shape[1], best.theta[:, None]
    se = np.abs(get_diagonal(best.derivatives.information)) ** -0.5
    # A subset of about 4p rows has standard errors that are larger by √(n / 4p); |ℓ| stands for n.
    se = se * np.sqrt(np.fmax(np.abs(best.value) / (4 * p), 2))[:, None]
    far = objective.clip(theta + TAIL_DISTANCE * np.vstack([np.eye(p), -np.eye(p)]) * se[:, None])
    return np.hstack([0.9 * theta + 0.1 * far, far])


def fit_row_subsets(objective: Objective, best: Run, start: FloatArray) -> Starts:
    """Return the ends of short runs on a few rows each, unless they lead back to `best`.

    Where different rows favour different maxima, chance sends some subsets to each of them.
    """
    m, p = start.shape
    if (subsets := objective.split_rows(m, SUBSET_COUNT, p)) is None:
        return Starts.select(start[:, None], False)
    run = maximize(
        subsets, start.repeat(SUBSET_COUNT, 0), tolerance=SUBSET_TOLERANCE, max_iteration_count=4
    )
    ends, ranges = run.theta.reshape(m, SUBSET_COUNT, p), Ranges.create(objective, start)
    # On so few rows a scale often collapses, and a start from there would stay degenerate.
    is_scale = (ranges.bound_count == 1) & (ranges.anchor == ranges.lower)
    halfway = (ranges.lower + np.minimum(best.theta, start)[:, None]) / 2
    ends = np.where(is_scale, np.maximum(ends, halfway), ends)
    # Around a single maximum the path to each end descends ever more steeply.
    theta, fractions = best.theta[:, None, None], np.linspace(0.25, 1, 4)[:, None]
    path = objective.evaluate((theta + fractions * (ends[:, :, None] - theta)).reshape(m, -1, p))
    drops = (best.value[:, None] - path).reshape(m, SUBSET_COUNT, -1)
    steepening = np.diff(np.diff(drops, prepend=0), prepend=0).min(axis=2)
    is_concave = (steepening > -MAX_RELATIVE_CONVEXITY * np.abs(drops[..., -1])).all(axis=1)
    return Starts.select(ends, ~is_concave[:, None] & np.isfinite(drops[..., -1]))
