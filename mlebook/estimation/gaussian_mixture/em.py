"""The EM algorithm, run from many starts at once."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from mlebook.estimation.gaussian_mixture import components
from mlebook.estimation.gaussian_mixture.components import compute_whitener, join_point, split_point
from mlebook.optimize.linalg import get_diagonal
from mlebook.typing import BLOCK_SIZE, FloatArray, IndexArray, split_range

MAX_CYCLE_COUNT = 30  # enough to rank the runs; Newton's method finishes the best ones
MIN_GAIN = 1e-5  # in log-likelihood per cycle, below which a run has converged
SAME_MAXIMUM_GAP = 1e-2  # runs whose log-likelihoods are closer are at the same maximum
CATCH_UP_CYCLE_COUNT = 100  # a run stops if it needs more cycles than this to reach the best
MAX_REMAINING_GAIN = 0.5  # that a run which has not converged is assumed to make
MAX_STANDARD_OFFSET = 2000  # of a mean from the origin, beyond which raw moments cancel
MIN_RELATIVE_SD = 4e-15  # of a component, relative to its mean; less is rounding error
MAX_FEATURE_COUNT = 20_000_000  # numbers (160 MB) stored for one data set
MOMENT_EXCESS = 1e-14  # exceeds rounding error, so a narrow component is left to the centred step
MIN_LEAD = SAME_MAXIMUM_GAP / 10  # a run that exceeds the best by less does not replace it
# The limit on an extrapolation starts at 4 steps. It triples after a success, and falls otherwise.
FIRST_MAX_LENGTH, LENGTH_FACTOR, MIN_MAX_LENGTH = 4.0, 3, 1.5


@dataclass(frozen=True, eq=False)
class Sample:
    """The distinct rows of one data set, standardised and sorted."""

    y: FloatArray  # (d, n)
    frequencies: FloatArray  # (n,)
    count: float  # the observations in the whole data set, even if this is a subsample
    fixed: FloatArray  # (p,) in standard units, and NaN where free
    shift: FloatArray  # (p,) a point in the data's units is shift + scale * theta
    scale: FloatArray  # (p,)
    log_jacobian: float  # converts a log-likelihood to the data's units

    @classmethod
    def create(cls, y: FloatArray, frequencies: FloatArray, fixed: FloatArray) -> "Sample":
        """Standardise a (d, n) table whose rows have positive `frequencies`."""
        d, count = len(y), frequencies.sum()
        k = len(fixed) // (1 + d + d * d)
        centre = y[:, 0] + (y - y[:, :1]) @ frequencies / count  # exact for a constant column
        y = y - centre[:, None]
        sd = np.sqrt(y**2 @ frequencies / count)
        sd[sd == 0] = 1
        y /= sd[:, None]
        order = (np.cos(np.arange(d)) @ y).argsort()  # in this direction only equal rows tie
        y = y.take(order, axis=1)
        firsts = np.flatnonzero(np.r_[True, (y[:, 1:] != y[:, :-1]).any(axis=0)])
        y, frequencies = y.take(firsts, axis=1), np.add.reduceat(frequencies[order], firsts)
        shift = join_point(np.zeros(k), np.tile(centre, (k, 1)), np.zeros((k, d, d)))
        scale = join_point(np.ones(k), np.tile(sd, (k, 1)), np.tile(np.outer(sd, sd), (k, 1, 1)))
        log_jacobian = -count * np.log(sd).sum()
        return cls(y, frequencies, count, (fixed - shift) / scale, shift, scale, log_jacobian)

    @property
    def component_count(self) -> int:
        """The number of components, k."""
        return len(self.fixed) // (1 + len(self.y) + len(self.y) ** 2)

    @cached_property
    def features(self) -> FloatArray:
        """The (f, n) products of pairs from (1, y), in which a normal log-density is linear."""
        return components.compute_features(self.y)

    def draw_subsample(self, row_count: int) -> "Sample":
        """Return a systematic sample whose frequencies sum to `row_count`.

        Outlying rows are drawn more often and weighted less, so a small, distant cluster remains.
        """
        importance = 1 + np.einsum("dn,dn->n", self.y, self.y) / len(self.y)
        cumulative = (self.frequencies * importance).cumsum()
        levels = (np.arange(row_count) + 0.5) / row_count * cumulative[-1]
        rows, repeats = np.unique(cumulative.searchsorted(levels), return_counts=True)
        frequencies = repeats / importance[rows]
        frequencies *= row_count / frequencies.sum()
        return replace(self, y=self.y.take(rows, axis=1), frequencies=frequencies)


@dataclass(eq=False)
class Run:
    """One run of EM, in standard units."""

    path: list[FloatArray]  # the iterates, up to the last one that had not collapsed
    value: float  # the log-likelihood at the last iterate
    rank: float  # the value minus any handicap; -inf if a component is degenerate
    gain: float  # in the last cycle

    def predict_rank(self) -> float:
        """Return the rank that the run may reach if it is finished."""
        return self.rank + min(CATCH_UP_CYCLE_COUNT * self.gain, MAX_REMAINING_GAIN)


def _step_by_features(
    sample: Sample, theta: FloatArray, whitener: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Take the step with one matrix product for the E step and one for the M step."""
    weights, means, _ = split_point(theta, len(sample.y))
    r, k, d = means.shape
    affine = np.concatenate([-whitener @ means[..., None], whitener], axis=-1)
    natural = -components.pack_quadratic(affine.mT.copy() @ affine)
    natural[..., 0] += components.compute_log_peaks(weights, whitener)
    natural = natural.swapaxes(0, 1).reshape(k * r, -1)  # sums over k are then contiguous
    value, sums = np.zeros(r), np.zeros(natural.shape)
    for rows in split_range(sample.y.shape[1], 2 * BLOCK_SIZE // (k * r)):
        features, frequencies = sample.features[:, rows], sample.frequencies[rows]
        log_joint = (natural @ features).reshape(k, r, -1).swapaxes(0, 1)
        log_density, counts = components.normalize_joint(log_joint)
        counts *= frequencies
        value += log_density @ frequencies
        sums += counts.swapaxes(0, 1).reshape(k * r, -1) @ features.T
    totals = sums.reshape(k, r, -1).swapaxes(0, 1)
    _, means, squares = components.unpack_moments(totals / totals[..., :1], d)
    covariances = squares * (1 + MOMENT_EXCESS * np.eye(d)) - means[..., None] * means[..., None, :]
    return value, join_point(totals[..., 0] / sample.frequencies.sum(), means, covariances)


def run_em_step(sample: Sample, theta: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the log-likelihoods at (r, p) points, NaN after a collapse, and the next iterates."""
    (d, n), r = sample.y.shape, len(theta)
    _, means, covariances = split_point(theta, d)
    whitener = compute_whitener(covariances)
    offsets = (np.abs(whitener) * (1 + np.abs(means))[..., None, :]).max(axis=(1, 2, 3))
    is_wide = (offsets < MAX_STANDARD_OFFSET) & (n * (d + 1) * (d + 2) / 2 < MAX_FEATURE_COUNT)
    value, updated = np.full(r, np.nan), np.full(theta.shape, np.nan)
    if is_wide.any():
        step = _step_by_features(sample, theta[is_wide], whitener[is_wide])
        value[is_wide], updated[is_wide] = step
    if not is_wide.all():
        resolution = MIN_RELATIVE_SD * (np.abs(means) + MIN_RELATIVE_SD)
        is_resolved = (get_diagonal(whitener) * resolution < 1).all(axis=(1, 2))
        narrow = np.flatnonzero(is_resolved & ~is_wide)
        for block in split_range(len(narrow), BLOCK_SIZE // (means[0].size * n)):
            runs = narrow[block]
            log_density, responsibilities = components.run_e_step(theta[runs], sample.y)
            value[runs] = log_density @ sample.frequencies
            updated[runs] = components.run_m_step(responsibilities * sample.frequencies, sample.y)
    return value, components.impose_fixed(updated, sample.fixed, d)


def _extrapolate(
    iterates: FloatArray, max_length: FloatArray, d: int
) -> tuple[FloatArray, FloatArray]:
    """Return the limits that (3, r, p) iterates approach, and the (r,) step lengths used."""
    weights, _, covariances = split_point(iterates[1], d)
    sd, root = np.sqrt(get_diagonal(covariances))[..., None], np.sqrt(weights)[..., None]
    units = join_point(root[..., 0], sd[..., 0] / root, sd * sd.mT / root[..., None])
    velocity = iterates[1] - iterates[0]
    acceleration = iterates[2] - iterates[1] - velocity
    ratio = ((velocity / units) ** 2).sum(axis=1) / ((acceleration / units) ** 2).sum(axis=1)
    length = np.fmin(np.fmax(np.sqrt(ratio), 1), max_length)[:, None]
    theta = iterates[0] + length * (2 * velocity + length * acceleration)
    theta[:, : weights.shape[1]] /= theta[:, : weights.shape[1]].sum(axis=1, keepdims=True)
    return theta, length[:, 0]


def run_em(
    sample: Sample, starts: FloatArray, best_rank: float = -np.inf, quorum: float = np.inf
) -> list[Run]:
    """Run accelerated EM (SQUAREM: Varadhan and Roland, 2008) from (r, p) starts.

    Each cycle takes two steps, extrapolates, and takes a third step unless the log-likelihood
    fell. A run stops early if it is too slow to reach `best_rank`, or if `quorum` runs have.
    """
    r, d = len(starts), len(sample.y)
    theta = components.impose_fixed(starts, sample.fixed, d)
    ends, values, gains = theta.copy(), np.full(r, -np.inf), np.zeros(r)
    paths: list[list[FloatArray]] = [[] for _ in range(r)]
    active, has_collapsed = np.arange(r), np.zeros(r, dtype=bool)
    max_length = np.full(r, FIRST_MAX_LENGTH)

    def compute_ranks(runs: IndexArray) -> FloatArray:
        handicaps = components.compute_handicaps(ends[runs], sample.fixed, d, sample.count)
        return np.where(has_collapsed[runs], -np.inf, values[runs] - handicaps.max(axis=1))

    for cycle in range(MAX_CYCLE_COUNT):
        initial_value, first = run_em_step(sample, theta)
        value, second = run_em_step(sample, first)
        is_finite = np.isfinite(value)
        gain = value - (values[active] if cycle else initial_value)
        ends[active] = np.where(is_finite[:, None], first, theta)
        values[active[is_finite]] = value[is_finite]
        has_collapsed[active], gains[active] = ~is_finite, np.abs(gain)
        for i, run in enumerate(active):
            paths[run] += [theta[i], first[i]] if is_finite[i] else [theta[i]]
        leaders = active[(gain < SAME_MAXIMUM_GAP) & (value > best_rank + MIN_LEAD)]
        if leaders.size:
            best_rank = max(best_rank, compute_ranks(leaders).max())
        is_running = (gain >= MIN_GAIN) & (CATCH_UP_CYCLE_COUNT * gain > best_rank - value)
        if np.count_nonzero(np.abs(values - best_rank) < SAME_MAXIMUM_GAP) >= quorum:
            is_running &= value > best_rank + MIN_LEAD
        if not is_running.any():
            break
        active, iterates = active[is_running], np.stack([theta, first, second])[:, is_running]
        trial, length = _extrapolate(iterates, max_length[active], d)
        trial_value, following = run_em_step(sample, trial)
        is_accepted = trial_value >= value[is_running]
        theta = np.where(is_accepted[:, None], following, iterates[2])
        longer = np.maximum(max_length[active], LENGTH_FACTOR * length)
        shorter = np.maximum(length / LENGTH_FACTOR, MIN_MAX_LENGTH)
        max_length[active] = np.where(is_accepted, longer, shorter)
    return list(map(Run, paths, values, compute_ranks(np.arange(r)), gains))
