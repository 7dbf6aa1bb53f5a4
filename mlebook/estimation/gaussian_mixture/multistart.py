"""The search among the local maxima of one data set. Its starts are the same in every fit."""

import numpy as np

from mlebook.estimation.gaussian_mixture import components
from mlebook.estimation.gaussian_mixture.components import join_point, split_point
from mlebook.estimation.gaussian_mixture.em import MIN_LEAD, SAME_MAXIMUM_GAP, Run, Sample, run_em
from mlebook.typing import FloatArray

STARTS_PER_COMPONENT = 12  # in the first round; local maxima multiply with the components
WARM_STARTS_PER_COMPONENT = 4  # that check a start which is known to be near a maximum
QUORUM_FRACTION = 0.75  # if so many of the first runs reach the best maximum, the search ends
MAX_ROUND_COUNT = 16
MAX_STALLED_ROUND_COUNT = 5  # consecutive rounds that find no better maximum
SUBSAMPLE_ROW_COUNT = 1500  # enough to show a component with 1% of the rows
SUBSAMPLE_GROWTH = 8  # the factor between successive subsamples
MAX_CONTENDER_COUNT = 24  # distinct maxima that go on to a larger subsample
ROWS_PER_PARAMETER = 8  # at least, in the first subsample
CONTENDER_MARGIN = 2.5  # times √rows: a few standard errors of a difference in log-likelihood
MAX_FAILED_ROUND_COUNT = 3  # consecutive rounds in which every run is degenerate
MAX_SUBSAMPLE_STALLED_COUNT = 2  # rounds on a subsample, whose ranking is only provisional
MIN_VOLUME = 0.02  # of a component at the start, relative to the largest
JITTER = 1e-9  # keeps a variance or a sampling probability positive


def select_distinct(runs: list[Run]) -> list[Run]:
    """Return one run for each non-degenerate maximum, the best first."""
    distinct: list[Run] = []
    for run in sorted(runs, key=lambda run: -run.rank):
        previous_rank = distinct[-1].rank if distinct else np.inf
        if previous_rank - MIN_LEAD > run.rank > -np.inf:
            distinct.append(run)
    return distinct


def run_multistart(sample: Sample, start: FloatArray | None) -> list[Run]:
    """Return runs of EM on all the rows. Any (p,) `start` is the maximum of a similar problem."""
    (d, n), k = sample.y.shape, sample.component_count
    if k == 1:
        return run_em(sample, components.run_m_step(sample.frequencies[None, None], sample.y))
    free_count = k * (d + 1) * (d + 2) // 2
    row_count = max(SUBSAMPLE_ROW_COUNT, ROWS_PER_PARAMETER * free_count)
    stalled_limit = min(2 * k - 3, MAX_STALLED_ROUND_COUNT)
    if n <= 2 * row_count:
        return _run_rounds(sample, start, stalled_limit)
    stalled_limit = min(stalled_limit, MAX_SUBSAMPLE_STALLED_COUNT)
    runs = _run_rounds(sample.draw_subsample(row_count), start, stalled_limit)
    is_first_stage = True
    while row_count < n and (contenders := _select_contenders(runs, row_count, free_count)):
        row_count = min(SUBSAMPLE_GROWTH * row_count, n)
        row_count = n if 2 * row_count >= n else row_count
        subsample = sample.draw_subsample(row_count) if row_count < n else sample
        runs = run_em(subsample, np.array([run.path[-1] for run in contenders]))
        for run, earlier in zip(runs, contenders, strict=True):
            run.path[:1] = earlier.path
        # Where maxima are this close, the best one may not exist in the first subsample.
        ranks = [run.rank for run in select_distinct(runs)]
        if is_first_stage and len(ranks) > 1 and ranks[0] - ranks[1] < np.sqrt(row_count):
            runs += _run_rounds(subsample, None, 0)
        is_first_stage = False
    # A component may have collapsed only because its rows were not in the subsample.
    return runs if select_distinct(runs) else _run_rounds(sample, start, 1)


def _select_contenders(runs: list[Run], row_count: int, free_count: int) -> list[Run]:
    """Return the runs that sampling error alone could have put behind the best one."""
    distinct, margin = select_distinct(runs), free_count / 2 + CONTENDER_MARGIN * np.sqrt(row_count)
    return [run for run in distinct[:MAX_CONTENDER_COUNT] if run.rank > distinct[0].rank - margin]


def _has_quorum(runs: list[Run]) -> bool:
    """Return whether most of the runs reached the best maximum."""
    threshold = max(run.rank for run in runs) - SAME_MAXIMUM_GAP
    return sum(run.rank > threshold for run in runs) >= QUORUM_FRACTION * len(runs)


def _run_rounds(sample: Sample, start: FloatArray | None, stalled_limit: int) -> list[Run]:
    """Try starts until most agree, or until `stalled_limit` rounds find no better maximum."""
    rng, k = np.random.default_rng(0), sample.component_count
    runs: list[Run] = []
    if start is not None:
        starts = np.vstack([start, _draw_starts(sample, WARM_STARTS_PER_COMPONENT * k, rng)])
        runs = run_em(sample, starts, quorum=QUORUM_FRACTION * len(starts))
        if _has_quorum(runs) and runs[0].rank > max(run.rank for run in runs) - SAME_MAXIMUM_GAP:
            return runs
        rng = np.random.default_rng(0)  # continue with the starts of a search without `start`
    count = STARTS_PER_COMPONENT * k
    first_runs = run_em(sample, _draw_starts(sample, count, rng), quorum=QUORUM_FRACTION * count)
    runs += first_runs
    if _has_quorum(first_runs):
        return runs
    best, stalled_count = max(runs, key=lambda run: run.rank), 0
    for _ in range(MAX_ROUND_COUNT):
        if stalled_count >= (stalled_limit if best.rank > -np.inf else MAX_FAILED_ROUND_COUNT):
            break
        starts = _draw_starts(sample, count // 2, rng)
        parent = best.path[-1] if best.rank > -np.inf else starts[0]
        starts = np.vstack([starts, _perturb_point(sample, parent, count, rng)])
        runs += run_em(sample, starts, best.rank)
        previous, best = best, max(runs, key=lambda run: run.rank)
        stalled_count = 0 if best.rank > previous.rank + SAME_MAXIMUM_GAP else stalled_count + 1
    return runs


def _draw_starts(sample: Sample, count: int, rng: np.random.Generator) -> FloatArray:
    """Return (count, p) starts in three alternating styles.

    Style 0 is k-means++, for separated clusters. Style 1 has the covariance of all the data, for
    elongated, parallel clusters. Style 2 has unequal volumes, for one cluster inside another.
    """
    y, frequencies, k = sample.y, sample.frequencies, sample.component_count
    (d, n), style = y.shape, np.arange(count)[:, None] % 3
    means, nearest = np.empty((count, k, d)), np.ones((count, n))
    for j in range(k):
        means[:, j] = _draw_rows(y, frequencies * np.where(style == 0, nearest, nearest > 0), rng)
        distances = sum((y[column] - means[:, j, column, None]) ** 2 for column in range(d))
        nearest = np.minimum(nearest if j else np.inf, distances)
    variances = nearest @ frequencies / (d * frequencies.sum())
    spherical = np.where(variances > 0, variances, 1)[:, None, None] * np.eye(d)
    overall = (y * frequencies) @ y.T / frequencies.sum() + JITTER * np.eye(d)
    shapes = np.where(style[..., None] == 1, overall, spherical) / 2
    volumes = np.where(style == 2, _draw_volumes((count, k), rng), 1)
    volumes /= volumes.max(axis=1, keepdims=True)
    covariances = shapes[:, None] * volumes[..., None, None] ** (2 / d)
    return _sort_components(volumes, means, covariances)


def _perturb_point(
    sample: Sample, theta: FloatArray, count: int, rng: np.random.Generator
) -> FloatArray:
    """Return (count, p) copies of a (p,) point, each with one component moved to a row.

    The component takes part of the volume of the one that held that row. Half of the copies
    favour the rows of lowest density.
    """
    d, k, runs = len(sample.y), sample.component_count, np.arange(count)
    log_density = components.compute_log_joint(theta, sample.y).max(axis=0)
    misfit = JITTER + (log_density.max() - log_density) ** 2
    probabilities = sample.frequencies * np.where(runs[:, None] // k % 2, misfit, 1)
    rows = _draw_rows(sample.y, probabilities, rng)
    hosts = components.compute_log_joint(theta, rows.T).argmax(axis=0)
    volumes = _draw_volumes((count,), rng)
    weights, means, covariances = split_point(np.tile(theta, (count, 1)), d)
    weights[runs, runs % k] = weights[runs, hosts] * volumes
    means[runs, runs % k] = rows
    covariances[runs, runs % k] = covariances[runs, hosts] * volumes[:, None, None] ** (2 / d)
    return _sort_components(weights, means, covariances)


def _sort_components(weights: FloatArray, means: FloatArray, covariances: FloatArray) -> FloatArray:
    """Return (r, p) points with normalised weights, in ascending order of the first mean."""
    order = np.arange(len(means))[:, None], means[..., 0].argsort(axis=1)
    weights = weights / weights.sum(axis=1, keepdims=True)
    return join_point(weights[order], means[order], covariances[order])


def _draw_volumes(shape: tuple[int, ...], rng: np.random.Generator) -> FloatArray:
    """Return volumes between `MIN_VOLUME` and 1, with more of them near 1."""
    return MIN_VOLUME ** (rng.random(shape) ** 1.5)


def _draw_rows(y: FloatArray, probabilities: FloatArray, rng: np.random.Generator) -> FloatArray:
    """Return (r, d) rows by stratified sampling, given (r, n) unnormalised probabilities."""
    cumulative, r = probabilities.cumsum(axis=1), len(probabilities)
    levels = (rng.permutation(r) + rng.random(r))[:, None] / r * cumulative[:, -1:]
    return y.T[(cumulative >= levels).argmax(axis=1)]
