"""Do long work in chunks, so that memory stays flat and processes can share the work."""

import sys
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

import numpy as np

from mlebook.estimation.problem import Problem
from mlebook.progress import computation
from mlebook.typing import Seed

Result = TypeVar("Result")

MAX_CHUNK_CELL_COUNT = 100_000  # rows in all the data sets of a chunk
MAX_CHUNK_COVARIANCE_SIZE = 1_000_000
# Multistart turns each data set into many problems, so its chunks are smaller.
MAX_UNIMODAL_CHUNK_SIZE, MAX_CHUNK_SIZE = 2000, 250
MAX_REPLICATE_COUNT = 10_000_000  # their results then take about a gigabyte


def choose_chunk_size(problem: Problem, max_size: int = MAX_CHUNK_SIZE) -> int:
    """Return how many data sets to fit at once. It never depends on the number of processes."""
    cell_count = sum(
        data.row_count * max(1, max(c[0, 0].size for c in data.columns.values()) // 4)
        for data in problem.term.datasets
    )
    if problem.term.is_unimodal and not problem.is_penalized:
        max_size = MAX_UNIMODAL_CHUNK_SIZE
    covariance_limit = MAX_CHUNK_COVARIANCE_SIZE // (len(problem.free) ** 2 + 1)
    return max(1, min(max_size, MAX_CHUNK_CELL_COUNT // cell_count, covariance_limit))


def run_chunks(
    work: Callable[..., Result], tasks: Iterable[tuple[Any, ...]], total: int, n_jobs: int | None
) -> list[Result]:
    """Call `work(*arguments)` for each task `(dataset_count, *arguments)`, keeping the order."""
    if n_jobs is not None and (not isinstance(n_jobs, int | np.integer) or n_jobs == 0):
        raise ValueError(f"n_jobs must be a number of processes, or -1 for all; got {n_jobs!r}.")
    finished: Iterator[tuple[int, Result]] = (_run_task(work, *task) for task in tasks)
    if n_jobs != 1 and (n_jobs or "joblib" in sys.modules):  # None defers to joblib.parallel_config
        from joblib import Parallel, delayed

        try:
            parallel = Parallel(n_jobs, return_as="generator")
        except ValueError:  # a back end that can only return all the results together
            parallel = Parallel(n_jobs)
        finished = iter(parallel(delayed(_run_task)(work, *task) for task in tasks))
    results = []
    with computation("fit", total) as progress:
        for count, result in finished:
            results.append(result)
            progress.advance(count)
    return results


def _run_task(work: Callable[..., Result], count: int, *arguments: Any) -> tuple[int, Result]:
    with np.errstate(all="ignore"):
        return count, work(*arguments)


def run_replicates(
    draw: Callable[[int, np.random.Generator], Any],
    work: Callable[[Any], Result],
    replicates: int,
    chunk_size: int,
    rng: Seed,
    n_jobs: int | None,
) -> list[Result]:
    """Call `work(draw(count, rng))` until the counts add up.

    The data are drawn in this process, so a sampler's own random state is never copied.
    """
    if not isinstance(replicates, int | np.integer) or not 2 <= replicates <= MAX_REPLICATE_COUNT:
        raise ValueError(
            f"replicates must be a whole number from 2 to {MAX_REPLICATE_COUNT:,}; got "
            f"{replicates!r}."
        )
    root = np.random.default_rng(np.random.default_rng(rng).integers(2**63, size=2))
    counts = (min(chunk_size, replicates - first) for first in range(0, replicates, chunk_size))
    tasks = (_run_task(draw, count, count, root.spawn(1)[0]) for count in counts)
    return run_chunks(work, tasks, replicates, n_jobs)
