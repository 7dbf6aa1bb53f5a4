"""Maxima at which a constraint between parameters is active, such as a curve that reaches p = 1.

No parameter is at a bound there, so the maximum is found with a logarithmic barrier.
"""

from functools import partial

import numpy as np

from mlebook.estimation.problem import Problem
from mlebook.jet import Value, get_value
from mlebook.objectives.penalties import FunctionPenalty, PenalizedObjective
from mlebook.optimize.newton import maximize
from mlebook.optimize.regularity import find_redundant
from mlebook.optimize.solution import Solution
from mlebook.typing import BoolArray, FloatArray, IndexArray

BARRIER_WEIGHTS = (1e-2, 1e-4, 1e-6, 1e-8)  # the last leaves ℓ about 1e-8 short for each constraint
MAX_SUSPECT_SLACK = 1e-4  # a run that ends further than this from a constraint was not blocked
MAX_ACTIVE_SLACK = 1e3  # in units of the barrier's weight, to which an active slack is proportional
MAX_ITERATION_COUNT = 80  # for each weight
# Starts on the way back to the previous point. The first serves only once a barrier has acted.
BACKTRACK_FRACTIONS = np.array([0, 0.1, 0.01, 0.001, -0.01])[:, None]
PROBE_STEP, MIN_PROBE_SIZE = 1e-3, 1e-2  # a relative change that would cross an active constraint


def solve_at_constraints(
    problem: Problem, theta: FloatArray, start: FloatArray, solution: Solution
) -> BoolArray:
    """Fill in the problems whose (m, p) ends touch a constraint, and return a mask of them."""
    is_solved = np.zeros(len(theta), dtype=bool)
    indices = np.flatnonzero(_find_active(problem, theta, MAX_SUSPECT_SLACK).any(axis=1))
    if not len(indices):
        return is_solved
    problem, theta, previous = problem.take(indices), theta[indices], start[indices]
    objective, last_weight = problem.build_objective(), np.full(len(indices), np.nan)

    def compute_slack(points: FloatArray, problems: IndexArray) -> FloatArray:
        subset = problem.take(problems)
        return subset.term.compute_slack(subset.expand(points))  # type: ignore[return-value]

    m, p = theta.shape
    for weight in BARRIER_WEIGHTS:
        transform = partial(_compute_barrier, weight)
        barrier = FunctionPenalty(compute_slack, problem.layout, range(p), m, transform)
        penalized = PenalizedObjective(objective, barrier)
        fractions = BACKTRACK_FRACTIONS[1:] if weight == BARRIER_WEIGHTS[0] else BACKTRACK_FRACTIONS
        guesses = objective.clip(theta[:, None] + fractions * (previous - theta)[:, None])
        best = guesses[np.arange(m), penalized.evaluate_finite(guesses).argmax(axis=1)]
        run = maximize(penalized, best, max_iteration_count=MAX_ITERATION_COUNT)
        previous, theta = theta, np.where(run.converged[:, None], run.theta, theta)
        last_weight[run.converged] = weight
    is_active = _find_active(problem, theta, MAX_ACTIVE_SLACK * last_weight[:, None])
    is_unique = ~find_redundant(objective, theta, start[indices]).any(axis=1)
    found = Solution.create(theta, objective.evaluate_at(theta))
    for i in np.flatnonzero(is_active.any(axis=1) & is_unique & (last_weight < BARRIER_WEIGHTS[0])):
        cause = problem.take(np.array([i])).term.describe_slack(is_active[i])
        message = f"{cause} Standard errors do not apply there; use profile intervals."
        found.mark(i, "boundary", message)
        is_solved[indices[i]] = True
    solution.put(np.flatnonzero(is_solved), found.take(is_solved[indices]))
    return is_solved


def _compute_barrier(weight: float, slack: Value) -> Value:
    return weight * np.log(slack + (get_value(slack) == 0))  # a curve may be 0 by its form


def _find_active(problem: Problem, theta: FloatArray, max_slack: FloatArray | float) -> BoolArray:
    """Return an (m, c) mask of the constraints that a small change would violate."""
    if (slack := problem.term.compute_slack(problem.expand(theta[:, None]))) is None:
        return np.zeros((len(theta), 0), dtype=bool)
    if (is_near := slack[:, 0] < max_slack).any():
        changes = PROBE_STEP * np.vstack([np.eye(theta.shape[1]), -np.eye(theta.shape[1])])
        points = theta[:, None] + changes * np.maximum(np.abs(theta), MIN_PROBE_SIZE)[:, None]
        points = points.clip(problem.layout.lower, problem.layout.upper)
        moved = problem.term.compute_slack(problem.expand(points))
        is_near &= (np.asarray(moved) < 0).any(axis=1)
    return is_near
