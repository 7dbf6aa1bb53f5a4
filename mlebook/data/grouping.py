"""Split rows into groups, and choose rows that represent long data."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mlebook.data.dataset import Dataset
from mlebook.typing import AnyArray, FloatArray, IndexArray

# Groups share a batch while padding adds less than half their rows plus this many, which cost
# about as much as the Python overhead of another batch.
FREE_PADDING_ROW_COUNT = 2000
GOLDEN_RATIO = 0.6180339887498949  # its multiples are spread evenly, and follow no design's period


class GroupBatch(NamedTuple):
    """Groups of similar size as a batch of s data sets, padded with rows of weight 0."""

    data: Dataset
    owners: IndexArray  # (s,) the data set that each group came from
    codes: IndexArray  # (s,) the group's number within that data set
    rows: IndexArray  # (s, n) the indices of its rows there, in their original order


def split_groups(data: Dataset, codes: AnyArray) -> Iterator[GroupBatch]:
    """Split each data set by the (m or 1, n) group `codes`, which count from 0."""
    m, n, code_count = data.dataset_count, data.row_count, int(codes.max()) + 1
    keys = (codes.astype(np.intp) + code_count * np.arange(m)[:, None]).ravel()
    cells = np.argsort(keys, kind="stable")
    if data.lengths is not None:
        cells = cells[cells % n < data.lengths[cells // n]]
    firsts = np.flatnonzero(np.diff(keys[cells], prepend=-1))
    sizes = np.diff(firsts, append=len(cells))
    pending = np.argsort(-sizes, kind="stable")
    while len(pending):
        length = sizes[pending[0]]
        padding = np.cumsum(length - 1.5 * sizes[pending])
        count = np.count_nonzero(padding <= FREE_PADDING_ROW_COUNT)
        groups, pending = np.sort(pending[:count]), pending[count:]
        is_real = np.arange(length) < sizes[groups, None]
        rows = cells[firsts[groups, None] + np.arange(length) * is_real] % n
        owners, group_codes = np.divmod(keys[cells[firsts[groups]]], code_count)
        batch = data.gather_rows(rows, owners)
        if not is_real.all():
            weights = np.where(is_real, batch.get_weights(), 0.0)
            batch = replace(batch, weights=weights, lengths=sizes[groups])
        yield GroupBatch(batch, owners, group_codes, rows)


def merge_equal_counts(data: Dataset) -> Dataset:
    """Return counts with no other columns as a frequency table, if that is shorter."""
    m, value_count = data.dataset_count, int(data.y.max()) + 1
    if 2 * value_count > data.row_count or data.y.min() < 0:
        return data
    cells = data.y.astype(np.intp) + value_count * np.arange(m)[:, None]
    weights = None if data.weights is None else np.broadcast_to(data.weights, cells.shape).ravel()
    table = np.bincount(cells.ravel(), weights, m * value_count).reshape(m, value_count)
    return Dataset({"y": np.arange(1.0 * value_count)[None]}).reweight(1.0 * table)


def draw_subsample(data: Dataset, size: int, *, favor_unusual_rows: bool) -> Dataset:
    """Return at most `size` rows whose weighted sums approximate those of all the rows.

    An even sample can miss a rare event or a small group. With `favor_unusual_rows`, such rows are
    drawn more often and weighted less, and the sample is stratified by y.
    """
    n = data.row_count
    marks = (np.arange(size) + np.arange(size) * GOLDEN_RATIO % 1) / size
    if not favor_unusual_rows and data.weights is None:
        return data.select_rows((marks * n).astype(np.intp)).reweight(np.full((1, size), n / size))
    chances = data.get_weights().mean(axis=0) * _score_unusual_rows(data)
    y = data.y[0].reshape(n, -1)[:, 0]
    # The leading 16 bits of a float give strata about 1% wide, and NumPy sorts them in linear time.
    strata = (y - y[n // 2]).astype(np.float32).view(np.uint32) >> 16
    order = np.argsort(strata.astype(np.uint16), kind="stable")
    cumulative = chances[order].cumsum()
    drawn = order[cumulative.searchsorted(marks * cumulative[-1], side="right")]
    rows, counts = np.unique(drawn, return_counts=True)
    sample, expected_counts = data.select_rows(rows), size * chances[rows] / cumulative[-1]
    return sample.reweight(sample.get_weights() * counts / expected_counts)


def _score_unusual_rows(data: Dataset) -> FloatArray:
    """Return (n,): 1 plus the mean over columns of each row's squared standard score."""
    total, column_count = np.zeros(data.row_count), 0
    for column in data.columns.values():
        for cells in column.reshape(len(column), data.row_count, -1).transpose(2, 0, 1):
            centered = cells - cells.mean(axis=1, keepdims=True)
            squares = np.einsum("mn,mn->n", centered, centered)
            if 0 < (variance := squares.mean()) < np.inf:
                total, column_count = total + squares / variance, column_count + 1
    return 1 + total / max(column_count, 1)
