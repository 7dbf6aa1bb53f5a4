"""Is one fitted model a special case of another, and does it lie on the other's boundary?

Names prove nothing, since one model can be written in many ways. So the search is for the point of
the full model that gives every row the log-likelihood that the reduced fit gives it.
"""

from collections.abc import Iterator
from itertools import islice, product

import numpy as np

from mlebook.estimation.hierarchical import HierarchicalTerm
from mlebook.estimation.problem import Problem
from mlebook.estimation.row_term import RowTerm
from mlebook.estimation.solve import make_finite
from mlebook.objectives.orthogonalization import orthogonalize, select_columns
from mlebook.objectives.row_model import Predictor
from mlebook.optimize.multistart import search
from mlebook.optimize.newton import maximize
from mlebook.optimize.objective import FixedObjective, FunctionObjective, Objective
from mlebook.optimize.solution import Solution
from mlebook.typing import BoolArray, FloatArray

RELATIVE_MISMATCH = 1e-7  # of the rows' log-likelihoods, which the fits give to about 1e-9
MAX_IDLE_CHANGE = 1e-7  # in any row's log-likelihood, when a parameter with no effect moves
MAX_BATCH_CELL_COUNT = 1e6  # rows times points times parameters; more are evaluated one by one
MAX_GUESS_COUNT = 8  # from which a search for the match starts
MAX_COMBINED_COUNT = 3  # of extra parameters whose special values are tried in every combination


def find_embedding(
    full: Problem, solution: Solution, reduced: Problem, null_point: FloatArray
) -> FloatArray | None:
    """Return the (p,) point of the full model that equals the reduced fit, if one can be found."""
    target = reduced.evaluate_rows(null_point[None, None])
    if isinstance(full.term, HierarchicalTerm) and not isinstance(reduced.term, HierarchicalTerm):
        weights = reduced.term.get_row_weights()[0]
        target = np.bincount(full.term.data.group_codes, target[0, 0] * weights).astype(float)
    if target.shape[-1] != full.term.get_row_weights().shape[1]:
        return None
    template = full.build_objective()
    tolerance = (RELATIVE_MISMATCH * (10 + np.linalg.norm(target)) + 10 * template.noise) ** 2

    def compute_match(points: FloatArray, _: object) -> FloatArray:
        flat = points.reshape(1, -1, points.shape[2])
        is_small = target.size * points.size < MAX_BATCH_CELL_COUNT
        blocks = [flat] if is_small else np.split(flat, flat.shape[1], axis=1)
        gaps = (row - target.ravel() for block in blocks for row in full.evaluate_rows(block)[0])
        return np.array([-np.vdot(gap, gap) for gap in gaps]).reshape(points.shape[:2])

    objective = FunctionObjective(compute_match, template, 1)
    guesses = np.array(list(_list_guesses(full, solution, reduced, null_point)))
    matches = np.fmax(objective.evaluate(guesses[None])[0], -np.inf)
    if matches.max() > -tolerance:
        return guesses[np.argmax(matches > -tolerance)]
    if full.layout.constraint_count or _is_linear(full):
        return None
    order = np.argsort(-matches)[: min(MAX_GUESS_COUNT, np.isfinite(matches).sum())]
    return _search_for_match(objective, guesses[order], tolerance)


def _is_linear(problem: Problem) -> bool:
    model = problem.term.model if isinstance(problem.term, RowTerm) else None
    return model is not None and bool(model.linear_predictors) and not model.functions


def _list_guesses(
    full: Problem, solution: Solution, reduced: Problem, null_point: FloatArray
) -> Iterator[FloatArray]:
    """Yield (p,) points with the reduced fit's values by name, and special values for the rest."""
    layout, estimate = full.layout, make_finite(solution.point[0])
    whole = reduced.expand(null_point[None, None])[0, 0]
    known = dict(zip(reduced.term.layout.labels, whole, strict=True))
    # A parameter may have another name in the reduced model, as StudentT's loc is Normal's mu.
    taken = {*layout.labels}.union(*reduced.layout.terms.values())
    unmatched = [value for label, value in known.items() if label not in taken]
    for projected in [{}, *_project_predictors(full, reduced, null_point)]:
        values = known | projected
        extra = [j for j, label in enumerate(layout.labels) if label not in values]
        renamed = unmatched if max(len(extra), len(unmatched)) <= MAX_COMBINED_COUNT else []
        choices = [(0, layout.lower[j], layout.upper[j], 1, estimate[j], *renamed) for j in extra]
        for choice in product(*choices) if len(extra) <= MAX_COMBINED_COUNT else zip(*choices):
            guess = np.array([values.get(label, 0.0) for label in layout.labels])
            guess[extra] = choice
            yield guess.clip(layout.lower, layout.upper)
    yield estimate


def _project_predictors(
    full: Problem, reduced: Problem, null_point: FloatArray
) -> Iterator[dict[str, float]]:
    """Yield coefficients whose linear predictors match the reduced fit's parameters.

    A parameter that the reduced model lacks is matched with each that the full model lacks, and
    with its negative: a negative binomial's mean is a Poisson rate, and a scale is 1 / rate.
    """
    term, other = full.term, reduced.term
    if not (isinstance(term, RowTerm) and isinstance(other, RowTerm)):
        return
    predictors = other.model.compute_predictors(other.data, reduced.expand(null_point[None, None]))
    links = {predictor.name: predictor.link for predictor in other.model.predictors}
    values = other.model.compute_values(other.data, predictors)
    unmatched = [key for key in values if key.removesuffix("()") not in term.model.ranges]
    choices = []
    for predictor in term.model.linear_predictors:
        key = other.model.spec.get_key(predictor.name)
        key = key if key in values else predictor.name
        etas = [
            predictors[own]
            if links.get(own) == predictor.link
            else predictor.link.apply(values[own])
            for own in ([key] if key in values else unmatched[:MAX_COMBINED_COUNT])
        ]
        etas += [] if key in values else [-eta for eta in etas]
        choices.append([_fit_coefficients(full, predictor, eta) for eta in etas] or [{}])
    for parts in islice(product(*choices), MAX_GUESS_COUNT) if choices else ():
        yield {label: value for part in parts for label, value in part.items()}


def _fit_coefficients(problem: Problem, predictor: Predictor, eta: FloatArray) -> dict[str, float]:
    """Return the free coefficients of a linear predictor that best match (1, 1, n) values."""
    data, is_free = problem.term.data, np.isnan(problem.fixed[0, predictor.indices])
    fixed_part = predictor.evaluate(data, np.nan_to_num(problem.fixed)[:, None])
    residual = np.nan_to_num(eta)[0, 0] - fixed_part[0, 0]
    X = select_columns(data.columns[predictor.matrix_key], np.flatnonzero(is_free))
    basis = orthogonalize(X)
    fitted = basis.basis[0] @ (residual @ basis.transform(X)[0]) / len(residual)
    labels = np.array(problem.term.layout.labels[predictor.indices])[is_free].tolist()
    return dict(zip(labels, fitted, strict=True))


def _search_for_match(
    objective: Objective, guesses: FloatArray, tolerance: float
) -> FloatArray | None:
    """Search from (k, p) guesses, best first, for a point where the mismatch vanishes."""
    for start in guesses:  # faces of the range come first, as a search inside only approaches them
        free = np.flatnonzero((start != objective.lower[0]) & (start != objective.upper[0]))
        if 0 < len(free) < len(start):
            face = FixedObjective(objective, start[None], free)
            run = maximize(face, start[None, free], max_iteration_count=60)
            if run.value[0] > -tolerance:
                return face.expand(run.theta[None])[0, 0]
    if not len(starts := guesses[np.isfinite(guesses).all(axis=1)][:4]):
        return None
    run = search(objective, starts[None], is_global=True)[0]
    if not objective.evaluate_at(point := run.theta)[0] > -tolerance:
        return None
    for j, bounds in product(range(point.shape[1]), (objective.lower, objective.upper)):
        moved = np.where(np.arange(point.shape[1]) == j, bounds, point)
        point = moved if objective.evaluate_at(moved)[0] > -100 * tolerance else point
    return point[0]


def find_idle(problem: Problem, solution: Solution, point: FloatArray) -> BoolArray:
    """Return a (p,) mask of the parameters that make no difference to any row at a point."""
    layout, is_idle = problem.layout, np.zeros(len(point), dtype=bool)
    is_regression = problem.term.is_unimodal and _is_linear(problem)
    if layout.constraint_count or (is_regression and not layout.list_at_bounds(point)):
        return is_idle
    size = np.fmax(solution.se[0], np.abs(make_finite(point)) / 10)
    rows = problem.evaluate_rows(point[None, None])
    for j in np.flatnonzero(np.isfinite(point)):
        moved = np.tile(point, (1, 2, 1))
        values = point[j] + np.array([1, -1]) * (size[j] or 0.1)
        moved[0, :, j] = values.clip(layout.lower[j], layout.upper[j])
        is_idle[j] = (np.abs(problem.evaluate_rows(moved) - rows) < MAX_IDLE_CHANGE).all()
    return is_idle
