"""Continue a run from a subsample to all the rows, in as few passes over them as possible."""

import numpy as np

from mlebook.optimize.linalg import compute_axes, compute_variances, multiply_vectors
from mlebook.optimize.newton import TOLERANCE, Run, compute_newton_step, maximize
from mlebook.optimize.objective import Objective
from mlebook.typing import FloatArray

MAX_VARIANCE_RATIO = 2  # if a subsample's are this close, many rows determine every parameter
MAX_FINAL_DECREMENT = 1e-5  # a last step of 0.003 standard errors needs no check of the value
MAX_VARIANCE_CHANGE = 1e-5  # relative, over that step; more is worth another pass over the rows
MIN_LOGLIK_SIZE = 1e4  # a smaller |ℓ| shows that events are rare, however many rows there are
# A diverging parameter takes equal steps, each of at least 1% of its value. A last step is short if
# it is under these fractions of the value, or of the move from the subsample's estimate.
MAX_VALUE_FRACTION, MAX_MOVE_FRACTION = 1e-3, 0.1
MAX_ITERATION_COUNT = 4  # on all rows, which suffice from a representative subsample
MAX_DECREMENT_RATIO = 0.1  # between steps; if it is higher, a subsample's information is too poor


def continue_on_all_rows(objective: Objective, pilot: Run, start: FloatArray) -> tuple[Run, bool]:
    """Return the run on all rows, and whether the subsample of the `pilot` was representative.

    The pilot ran from the (m, p) `start`, which serves again if its estimate proves worse.
    """
    size = np.abs(pilot.value)
    tolerance = max(MAX_FINAL_DECREMENT / size.max() * (size.min() > MIN_LOGLIK_SIZE), TOLERANCE)
    run = maximize(
        objective,
        _follow_scores(objective, pilot),
        previous=pilot.derivatives,
        tolerance=tolerance,
        max_iteration_count=MAX_ITERATION_COUNT,
    )
    path, last = np.vstack([pilot.path[:-1], run.path]), run.derivatives
    axes, pilot_axes = compute_axes(last.information), compute_axes(pilot.derivatives.information)
    variances = compute_variances(axes)
    change = np.abs(np.log(variances / compute_variances(pilot_axes)))
    is_alike = bool((change < np.log(MAX_VARIANCE_RATIO)).all())
    step, move = multiply_vectors(axes.mT @ axes, last.score), run.theta - pilot.theta
    limit = np.maximum(MAX_VALUE_FRACTION * np.abs(run.theta), MAX_MOVE_FRACTION * np.abs(move))
    # Over the last step, each variance is taken to change at its rate since the pilot.
    fraction = np.sqrt(step**2 / variances / (move**2 / variances).mean(axis=1, keepdims=True))
    is_final = (np.abs(step) <= limit) & (change * fraction < MAX_VARIANCE_CHANGE)
    if is_alike and is_final.all() and run.converged.all():
        value = last.value + np.vecdot(last.score, step) / 2
        run = run._replace(derivatives=last._replace(value=value, score=0 * last.score))
    elif run.converged.all() or (run.value >= objective.evaluate_at(start)).all():
        run = maximize(objective, run.theta, previous=last)
    else:  # a row of high leverage that the subsample lacks can be fitted arbitrarily badly
        return maximize(objective, start), False
    return run._replace(path=np.vstack([path[:-1], run.theta[0]])), is_alike


def _follow_scores(objective: Objective, pilot: Run) -> FloatArray:
    """Take quasi-Newton steps from the `pilot`'s information, if scores are much cheaper."""
    if not (scorer := objective.omit_information()):
        return pilot.theta
    theta, decrement = pilot.theta, np.inf
    current = scorer.compute_derivatives(theta)._replace(information=pilot.derivatives.information)
    while True:
        step = compute_newton_step(objective, theta, current)
        ratio, decrement = step.squared_decrement.max() / decrement, step.squared_decrement.max()
        if not ratio < MAX_DECREMENT_RATIO:
            return theta
        if (ratio or 1) * decrement < MAX_FINAL_DECREMENT:  # the next decrement, as predicted
            return step.target
        new = scorer.compute_derivatives(step.target)
        if not (new.value > current.value).all():
            return theta
        change = current.score - new.score
        information = _update_information(current.information, step.target - theta, change)
        theta, current = step.target, new._replace(information=information)


def _update_information(
    information: FloatArray, step: FloatArray, change: FloatArray
) -> FloatArray:
    """Correct (m, p, p) matrices so that they map each step to its observed `change` (BFGS)."""
    for vector, sign in ((multiply_vectors(information, step), -1), (change, 1)):
        scaled = sign * vector / np.vecdot(vector, step)[:, None]
        information = information + scaled[:, :, None] * vector[:, None]
    return information
