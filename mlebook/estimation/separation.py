"""Separation: a direction for β that improves some rows' fit and worsens none (chapter 13).

After Newton's method has diverged, those rows are *saturated*: moving their linear predictor
further changes nothing. The other rows determine every coefficient that stays finite.
"""

from typing import Any, NamedTuple

import numpy as np

from mlebook.errors import join_words, name_rows
from mlebook.estimation.problem import Problem
from mlebook.estimation.row_term import RowTerm
from mlebook.objectives.orthogonalization import orthogonalize, select_columns
from mlebook.objectives.row_model import Predictor
from mlebook.typing import BoolArray, FloatArray, IndexArray

SHIFT = 30.0  # on a link scale, enough to saturate any row
MAX_SATURATED_CHANGE = 1e-6  # of a row's log-likelihood; Newton's tolerance leaves less than this
MIN_MARGIN = 1e-9  # a row at a smaller angle to the separating plane lies on it


class Separation(NamedTuple):
    """What was found in one data set. Indices count the free parameters."""

    undetermined: IndexArray  # the coefficients that the other rows do not determine
    redundant: IndexArray  # those to fix so that the rest have a maximum
    limits: FloatArray  # of each undetermined one: ±inf if it must diverge that way, or else NaN
    rows: BoolArray  # (n,) those that are separated
    name: str  # of the parameter that follows the formula


def find_separation(problem: Problem, theta: FloatArray) -> Separation | None:
    """Examine a single data set at the (p,) point where Newton's method ended."""
    term = problem.term
    if not isinstance(term, RowTerm) or problem.is_penalized:
        return None
    for predictor, own, selected in problem.list_free_coefficients():
        sides = _find_saturated_sides(term, predictor, problem.expand(theta[None, None]))
        X = term.data.columns[predictor.matrix_key][0]
        if sides.any() and (found := _analyze_directions(select_columns(X, selected), sides)):
            rows, is_undetermined, is_redundant, limits = found
            indices = own[is_undetermined], own[is_redundant]
            return Separation(*indices, limits[is_undetermined], rows, predictor.name)
    return None


def _find_saturated_sides(term: RowTerm, predictor: Predictor, theta: FloatArray) -> FloatArray:
    """Return (n,): 1 or −1 for a row that is saturated as η goes up or down, and otherwise 0."""
    predictors = term.model.compute_predictors(term.data, theta)
    eta = predictors[predictor.name]
    shift = SHIFT if predictor.link.name != "identity" else SHIFT * (1 + np.abs(eta).max())
    moves = (predictors | {predictor.name: eta + change} for change in (0, shift, -shift))
    here, up, down = (term.model.compute_logliks(term.data, moved)[0, 0] for moved in moves)
    is_up, is_down = (np.abs(other - here) < MAX_SATURATED_CHANGE for other in (up, down))
    return np.where(is_up & is_down, np.sign(eta[0, 0]), 1.0 * is_up - is_down)


def _analyze_directions(X: FloatArray, sides: FloatArray) -> tuple[Any, ...] | None:
    """Return the separated rows, the undetermined and redundant columns, and their limits."""
    from scipy.optimize import nnls

    is_saturated, p = sides != 0, X.shape[1]
    if is_saturated.all():
        directions, is_undetermined = orthogonalize(X[None]).basis[0], np.ones(p, dtype=bool)
        is_redundant, margins = is_undetermined, X @ directions
    else:  # β can move only where the other rows do not notice
        others = orthogonalize(X[None], 1.0 * ~is_saturated[None])
        if not others.is_null.any():
            return None
        is_undetermined, is_redundant = others.is_aliased[0], others.find_redundant_columns(0)
        directions = others.basis[0][:, others.is_null[0]] * is_undetermined[:, None]
        margins = X @ directions - X[(~is_saturated).argmax()] @ directions
        rotation = np.linalg.inv(np.linalg.qr(margins[is_saturated], mode="r"))
        directions, margins = directions @ rotation, margins @ rotation
    lengths = np.linalg.norm(margins, axis=1)
    rows = is_saturated & (lengths > MIN_MARGIN * lengths.max())
    normals = margins[rows] * (sides / lengths)[rows, None]
    # The direction of the widest margin solves a least-distance problem (Lawson and Hanson).
    system = np.vstack([normals.T, np.ones(len(normals))])
    amounts = nnls(system, np.eye(len(system))[-1])[0]
    direction = np.linalg.lstsq(normals[amounts > 0], np.ones((amounts > 0).sum()))[0]
    if not (normals @ direction > 0.5).all():  # every margin is at least 1 if one exists
        return None
    limits = np.full(p, np.nan)
    for j in np.flatnonzero(is_undetermined):
        # By Farkas's lemma, a coefficient must diverge if it is a positive combination of margins.
        target = np.sign(directions[j] @ direction) * directions[j] / np.linalg.norm(directions[j])
        if target.any() and nnls(normals.T, target)[1] < MIN_MARGIN:
            limits[j] = np.copysign(np.inf, directions[j] @ direction)
    return rows, is_undetermined, is_redundant, limits


def describe_separation(problem: Problem, separation: Separation) -> str:
    """Return the message that names the coefficients, the rows and the remedies."""
    labels, data = np.array(problem.layout.labels)[separation.undetermined], problem.term.data
    is_used = data.get_weights()[0] > 0
    rows, is_complete = np.flatnonzero(separation.rows & is_used), separation.rows[is_used].all()
    where = "every row" if is_complete else name_rows(data.get_row_labels(rows))
    limits = zip(labels, separation.limits, strict=True)
    diverging = [f"{label} → {limit:g}" for label, limit in limits if np.isinf(limit)]
    change = join_words(diverging) or f"{join_words(labels)} grow together"
    remedy = "Report a profile interval, pool these rows with others, or use with_prior."
    if separation.name == "p":
        remedy = "Report a profile interval, or use with_prior or LogisticRegression(firth=True)."
    return (
        f"{'Complete' if is_complete else 'Quasi-complete'} separation: the likelihood keeps "
        f"increasing as {change}, which takes {separation.name} to the end of its range in "
        f"{where}. {remedy}"
    )
