"""Quantile residuals, which are standard normal if the model is right (Dunn and Smyth 1996)."""

import numpy as np
from scipy.special import ndtri

from mlebook.estimation.hierarchical import HierarchicalTerm
from mlebook.estimation.problem import Problem
from mlebook.estimation.row_term import RowTerm
from mlebook.inference import regularity
from mlebook.objectives import censoring
from mlebook.optimize.solution import Solution
from mlebook.typing import FloatArray

MAX_SUMMED_COUNT = 2000  # values of y over which a user's probabilities are added up
ORDERINGS = np.less, np.equal, np.greater
MAX_MISSING_PROBABILITY = 1e-6  # outside the observed range, for that to count as the support
SIMULATION_COUNT = 1000  # data sets among which y is ranked, for a user's density


def compute_residuals(problem: Problem, solution: Solution, rng: np.random.Generator) -> FloatArray:
    """Return Φ⁻¹(u) for each row, where u is drawn from the range of F that matches y."""
    term, whole = problem.term, problem.expand(solution.point[:, None])
    regularity.require_status(solution, "A quantile residual", "boundary")
    if not isinstance(term, RowTerm) or term.data.y.ndim > 2:
        raise ValueError(
            f"{problem.name} has no single distribution function, and so no quantile residuals."
        )
    model, data = term.model, term.data
    predictors = model.compute_predictors(data, whole)
    if isinstance(term, HierarchicalTerm):
        # A draw from each group's posterior is a draw from the prior if the model is right. The
        # mode would not be, because it is fitted to the same rows.
        modes, axes = term.find_conditional_modes(whole)
        effects = modes + (rng.standard_normal(modes.shape)[..., None, :] @ axes)[..., 0, :]
        predictors = term.shift_predictors(data, predictors, effects[:, :, data.group_codes])
    if any(node.is_log_density for node in model.functions):
        below, within, above = _sum_user_probabilities(term, predictors, whole, rng)
    else:
        arguments = model.get_family_arguments(data, model.compute_values(data, predictors))
        columns = {name: column[:, None] for name, column in data.columns.items()}
        is_exact, lower, upper = censoring.get_intervals(term.family, columns)
        lower = np.where(is_exact, columns["y"] - term.family.support.is_discrete, lower)
        upper = np.where(is_exact, columns["y"], upper)
        first, last = censoring.get_truncation(columns)
        ranges = (first, lower), (lower, upper), (upper, last)
        logs = [censoring.compute_log_interval(term.family, a, b, arguments) for a, b in ranges]
        log_masses = np.fmax(np.broadcast_arrays(*logs), -np.inf)[:, 0, 0]
        below, within, above = np.exp(log_masses - np.logaddexp.reduce(log_masses))
    fraction = rng.random(data.row_count)
    below, above = below + fraction * within, above + (1 - fraction) * within
    return np.where(below < above, ndtri(below), -ndtri(above))  # the smaller tail is more accurate


def _sum_user_probabilities(
    term: RowTerm, predictors: dict[str, FloatArray], theta: FloatArray, rng: np.random.Generator
) -> FloatArray:
    """Return the probabilities below, at and above each y, for a user's log-density."""
    model, data, y = term.model, term.data, term.data.y[0]
    if not term.has_independent_rows():
        raise ValueError(
            f"Quantile residuals need independent rows, which {model.spec.name} does not have."
        )
    if not (y % 1).any() and np.ptp(y) < MAX_SUMMED_COUNT:
        counts = np.arange(y.min(), y.max() + 1)
        datasets = (data.with_columns({"y": 0 * data.y + count}) for count in counts)
        logliks = [model.compute_logliks(own, predictors)[0, 0] for own in datasets]
        masses = np.nan_to_num(np.exp(logliks))
        if np.allclose(masses.sum(axis=0), 1, atol=MAX_MISSING_PROBABILITY):
            return np.array([(masses * test(counts[:, None], y)).sum(axis=0) for test in ORDERINGS])
    if model.spec.sampler is None:
        raise ValueError(
            f"Quantile residuals of {model.spec.name} are found by simulation. Give the Model a "
            "sampler=."
        )
    drawn = np.vstack([term.draw(theta[0].repeat(SIMULATION_COUNT - 1, axis=0), rng), y])
    return np.array([test(drawn, y).mean(axis=0) for test in ORDERINGS])
