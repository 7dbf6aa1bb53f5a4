"""The sandwich covariance I⁻¹ (Σ s sᵀ) I⁻¹, which allows the model to be wrong (chapter 14)."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from mlebook.data.conversion import get_shared_index, to_factor, to_pandas
from mlebook.errors import DataError, join_words
from mlebook.estimation.hierarchical import HierarchicalTerm
from mlebook.estimation.problem import Problem
from mlebook.inference import regularity
from mlebook.inference.delta_method import apply_link, compute_slopes, get_axes
from mlebook.links import Link, choose_link
from mlebook.optimize.linalg import decompose
from mlebook.optimize.solution import Sandwich, Solution
from mlebook.typing import FloatArray, IndexArray

# A direction whose robust variance is this small a fraction of the model's has no scatter at all:
# the scores of the rows that determine it cancel exactly.
MIN_VARIANCE_RATIO = 1e-9
MAX_UNMEASURED_FRACTION = 0.1  # of a parameter's standard error that may lie in such directions
# With fewer rows or clusters, a robust variance below the model's is too often mere chance.
MIN_TRUSTED_UNIT_COUNT = 30
MIN_MIXTURE_UNIT_COUNT = 100  # each component has only some of the rows


def compute_sandwich(
    problem: Problem, solution: Solution, clusters: IndexArray | None
) -> tuple[Solution, FloatArray]:
    """Return the robust solution, and the (m, p, p) axes along which the scores do not vary.

    With few units, default intervals and tests use the model's variance in each direction where
    that is the larger. The standard errors are the sandwich's in every case.
    """
    regularity.require_smooth(problem, "The sandwich")
    regularity.require_unpenalized(problem, "The sandwich")
    axes, weights = get_axes(solution), problem.term.get_row_weights()[:, None]
    scores = compute_slopes(problem.evaluate_rows, solution.point, axes, problem.layout)
    if clusters is None:  # a row of weight w is w independent rows
        scores = scores * np.sqrt(weights)
        count = float(weights[0].sum())
        df = max(count - problem.layout.free_count, 1)
    else:
        rows = (scores * weights).reshape(-1, len(clusters))
        scores = np.reshape([np.bincount(clusters, row) for row in rows], (*scores.shape[:2], -1))
        count = len(np.unique(clusters[weights[0, 0] > 0]))
        df = count - 1
    ratios, directions = decompose(scores @ scores.mT)  # of the robust variance to the model's
    ratios, directions = ratios.clip(0)[:, :, None], directions.mT @ axes
    is_mixture = regularity.is_continuous_mixture(problem)
    floor = int(count < (MIN_MIXTURE_UNIT_COUNT if is_mixture else MIN_TRUSTED_UNIT_COUNT))
    sandwich = Sandwich(count, df, clusters is not None, np.sqrt(ratios.clip(floor)) * directions)
    robust = replace(solution, axes=np.sqrt(ratios) * directions, sandwich=sandwich)
    return robust, directions * (ratios < MIN_VARIANCE_RATIO)


def link_estimates(problem: Problem, solution: Solution) -> Iterator[tuple[Link, Any, Any]]:
    """Yield each parameter's link, and the (m,) centres and errors of its default robust interval.

    The sigma of normal noise is centred on its estimate from the residual degrees of freedom.
    """
    assert solution.sandwich is not None
    theta, se = solution.theta.copy(), replace(solution, axes=solution.sandwich.interval_axes).se
    j = problem.get_sigma_index()
    if j is not None and (size := regularity.get_likelihood_ratio_size(problem)):
        theta[:, j], se[:, j] = np.sqrt(size.unit_count / size.df) * [theta[:, j], se[:, j]]
    for j, link in enumerate(map(choose_link, problem.layout.lower, problem.layout.upper)):
        yield link, *apply_link(link, theta[:, j], se[:, j])


def make_robust(problem: Problem, solution: Solution, clusters: Any) -> Solution:
    """See `Fit.robust`."""
    if solution.sandwich:
        raise ValueError("This fit is robust already. Call robust on the plain fit.")
    regularity.require_status(solution, "The sandwich", "boundary")
    regularity.require_frequencies(problem, "The sandwich")
    if clusters is None:
        problem.term.require_independent("The sandwich without clusters")
    codes = problem.term.get_unit_codes() if clusters is None else _read_clusters(problem, clusters)
    robust, flat_axes = compute_sandwich(problem, solution, codes)
    assert robust.sandwich is not None
    count, units = robust.sandwich.unit_count, "rows" if codes is None else "clusters"
    if count <= problem.layout.free_count:
        raise ValueError(
            f"The sandwich measures the scatter between {units}, so it needs more of them than the "
            f"{problem.layout.free_count} parameters, and ideally dozens; got {count:g}."
        )
    is_affected = np.linalg.norm(flat_axes[0], axis=0) > MAX_UNMEASURED_FRACTION * solution.se[0]
    if is_affected.any():
        raise ValueError(
            "The sandwich would understate the error of "
            f"{join_words(np.array(problem.layout.labels)[is_affected])}, because the {units} that "
            "determine it are fitted exactly and show no scatter. It needs more of them."
        )
    return robust


def _read_clusters(problem: Problem, clusters: Any) -> IndexArray:
    """Return the cluster of each row of `evaluate_rows`, from labels of any kind."""
    term, clusters = problem.term, to_pandas(clusters)
    row_count = sum(data.row_count for data in term.datasets)
    if np.shape(clusters) not in ((row_count,), (row_count, 1)):
        raise DataError(
            f"clusters must have a label for each of the {row_count} rows, but its shape is "
            f"{np.shape(clusters)}."
        )
    if term.data.row_labels is not None:
        get_shared_index({"y": pd.Series(0, term.data.row_labels), "clusters": clusters})
    codes = to_factor("clusters", clusters, max_level_count=np.inf).codes.astype(np.intp)
    if isinstance(term, HierarchicalTerm):
        groups = term.data.group_codes
        by_group = codes[np.unique(groups, return_index=True)[1]]
        if (by_group[groups] != codes).any():
            raise DataError("Each group of the random effects must lie within one of the clusters.")
        return by_group
    return codes
