"""Predictions with confidence bands: Wald's where it is accurate, and otherwise the profile."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from mlebook.errors import join_words, name_rows, warn
from mlebook.estimation.function_validation import detect_independence
from mlebook.estimation.hierarchical import HierarchicalTerm
from mlebook.estimation.problem import Problem
from mlebook.estimation.row_term import RowTerm
from mlebook.inference import regularity
from mlebook.inference.delta_method import (
    compute_slopes,
    find_dependence,
    get_axes,
    get_estimate,
    propagate,
)
from mlebook.inference.derived_profile import find_derived_limits
from mlebook.inference.intervals import compute_wald_limits
from mlebook.inference.prediction import Prediction
from mlebook.inference.profile import is_small
from mlebook.inference.regularity import MAX_QUADRATIC_ERROR, Cutoffs, Method
from mlebook.objectives.spec import CENSORING_NAMES
from mlebook.optimize.line_search import step_on_log_scale
from mlebook.optimize.solution import ANSWERED, Solution
from mlebook.typing import FloatArray, split_range

CHECKED_ROW_COUNT = 7  # at which the Wald band is compared with the likelihood
MAX_PROFILE_WORK = 3e6  # new rows times fitted rows; more would take over a minute
PROFILE_BLOCK_SIZE = 50  # new rows that are profiled together
MAX_ROW_DEPENDENCE = 0.01  # of a curve on its other rows, which allows for an ODE solver's error


def predict(
    prediction: Prediction,
    solution: Solution,
    level: float,
    method: Method | None,
    asymptotic: bool,
) -> pd.DataFrame:
    """See `Fit.predict`."""
    if not solution.has_status(*ANSWERED)[0]:
        prediction, solution = _fix_undetermined(prediction, solution)
    problem, data, link = prediction.problem, prediction.data, prediction.link
    regularity.choose_method(solution, method)
    cutoffs = regularity.compute_cutoffs(problem, solution, level, asymptotic)
    estimate = get_estimate(solution)
    _require_separate_rows(prediction, estimate)
    value = prediction.evaluate(estimate[:, None])[0, 0]
    if (is_missing := np.isnan(value)).any() and isinstance(problem.term, RowTerm):
        unknown = [name for name, column in data.columns.items() if np.isnan(column).all()]
        rows = join_words(data.get_row_labels(np.flatnonzero(is_missing)))
        cause = "a value leaves its range there, or the mean does not exist"
        cause = f"it needs {join_words(unknown)}" if unknown else cause
        raise ValueError(f"{problem.name} has no prediction in row {rows}: {cause}.")
    solution = regularity.apply_variance_floor(solution, cutoffs)
    center, se = propagate(partial(prediction.evaluate, is_linked=True), solution, problem.layout)
    if prediction.effects == "group":
        se = np.sqrt(se**2 + prediction.compute_group_variance(estimate))
    limits = compute_wald_limits(center, se, cutoffs)[0]
    whole = problem.expand(estimate[:, None])[0, 0]
    is_discrete = prediction.quantile and problem.term.is_discrete(whole)
    has_no_band = is_discrete or not (asymptotic or regularity.has_enough_rows(problem))
    is_wald_only = (
        solution.sandwich or problem.has_fractional_weights or prediction.effects == "group"
    )
    if method == "profile" and (has_no_band or is_wald_only):
        raise ValueError("This prediction has no profile band. Leave out method=.")
    if method != "wald" and regularity.is_smooth(problem) and not (has_no_band or is_wald_only):
        is_forced = method == "profile"
        if is_forced or not _is_wald_accurate(prediction, solution, center[0], se[0], cutoffs):
            limits = _profile_rows(prediction, solution, cutoffs, is_forced=is_forced)
    band = link.invert(limits) + (np.nan if has_no_band else 0)
    if solution.status[0] == "ok":  # a value of exactly 0 or 1, such as a curve's at its origin
        band = np.where(np.isinf(center[0, :, None]), value[:, None], band)
    columns = [prediction.name, "low", "high"]
    table = pd.DataFrame(np.column_stack([value, band]), data.row_labels, columns)
    return table if data.weights is None else table.iloc[np.flatnonzero(data.weights[0])]


def _fix_undetermined(prediction: Prediction, solution: Solution) -> tuple[Prediction, Solution]:
    """Return the fit of the other parameters, if no row needs one that has no estimate.

    A rare level that is separated, or an empty cell, then leaves the other rows' predictions valid.
    """
    problem, point, is_missing = prediction.problem, solution.point, ~np.isfinite(solution.theta)
    missing, others = np.flatnonzero(is_missing), np.flatnonzero(~is_missing)
    # If the missing parameters have no axes, fixing them removes none of the others' uncertainty.
    if not (len(others) and solution.has_se[0, others].all()) or solution.axes[..., missing].any():
        regularity.require_status(solution, "A prediction")
    linked = partial(prediction.evaluate, is_linked=True)
    if len(rows := np.flatnonzero(find_dependence(linked, point, is_missing, problem.layout))):
        labels = name_rows(prediction.data.get_row_labels(rows))
        regularity.require_status(solution, f"A prediction in {labels}")
    reduced = replace(solution.select(others), status=np.array(["ok"], dtype=object))
    return replace(prediction, problem=problem.fix(missing, point[:, missing])), reduced


def _require_separate_rows(prediction: Prediction, estimate: FloatArray) -> None:
    """Refuse new rows for a curve that would be redefined by them, as by x − x.mean()."""
    problem, term = prediction.problem, prediction.problem.term
    if not isinstance(term, RowTerm) or prediction.data is term.data:
        return
    model, point = term.model, problem.expand(estimate[:, None])[0, 0]
    is_suspect = model.functions and model.spec.is_independent and not model.has_independent_rows
    if is_suspect and detect_independence(model, term.data, point, MAX_ROW_DEPENDENCE) is False:
        raise ValueError(
            f"In {problem.name} a row's value depends on the other rows, as with x.mean(), so new "
            "rows would change the model. Compute such a constant outside the function, or say "
            "independent=False."
        )


def _is_wald_accurate(
    prediction: Prediction, solution: Solution, center: FloatArray, se: FloatArray, cutoffs: Cutoffs
) -> bool:
    """Return whether ℓ is quadratic and the prediction linear out to the ends of the Wald band."""
    problem, finite = prediction.problem, np.flatnonzero(np.isfinite(center) & (se != 0))
    if np.isnan(se[finite]).any() or not len(finite):
        return not len(finite)
    # The check below follows a straight line, and so cannot see that a dispersion is uncertain.
    has_dispersion = problem.term.family is not None and len(problem.term.family.parameters) > 1
    has_few_trials = cutoffs.profile_df is not None  # where only the profile's cutoff is widened
    if cutoffs.wald_df is None and (has_few_trials or (has_dispersion and is_small(problem))):
        return False
    ranks = np.linspace(0, len(finite) - 1, CHECKED_ROW_COUNT).astype(int)
    rows = np.unique([*finite[np.argsort(center[finite])[ranks]], finite[se[finite].argmax()]])
    axes = get_axes(solution)
    part = _select_rows(prediction, rows)
    slopes = compute_slopes(part, solution.point, axes, problem.layout)[0].T
    moves = cutoffs.wald * slopes / se[rows, None] @ axes[0]
    moves, layout = np.vstack([-moves, moves]), problem.layout
    is_bounded = np.isfinite(layout.lower) | np.isfinite(layout.upper)
    on_log_scale = step_on_log_scale(solution.point, moves, layout.lower, layout.upper)
    points = np.where(is_bounded & (moves != 0), on_log_scale, solution.point + moves)[None]
    roots = np.sqrt(2 * (solution.value - problem.build_objective().evaluate(points)[0]))
    ends = part(points).reshape(2, len(rows), len(rows)).diagonal(axis1=1, axis2=2)
    changes = np.abs(ends - center[rows]) / se[rows]
    return bool((np.abs(changes.ravel() / roots - 1) < MAX_QUADRATIC_ERROR).all())


def _select_rows(prediction: Prediction, rows: Any) -> Any:
    """Return the prediction on the link scale at some of its rows, as a function."""
    term = prediction.problem.term
    if isinstance(term, RowTerm) and not term.model.can_split_rows:
        return lambda theta: prediction.evaluate(theta, is_linked=True)[..., rows]
    part = replace(prediction, data=prediction.data.select_rows(rows))
    return partial(part.evaluate, is_linked=True)


def _profile_rows(
    prediction: Prediction, solution: Solution, cutoffs: Cutoffs, *, is_forced: bool
) -> FloatArray:
    """Return the (n, 2) profile limits on the link scale, found once for each distinct row."""
    problem, data = prediction.problem, prediction.data
    ignored = ("y", *CENSORING_NAMES)
    columns = [column[0] for name, column in data.columns.items() if name not in ignored]
    flat = [np.nan_to_num(column).reshape(data.row_count, -1) for column in columns]
    cells = np.column_stack([np.zeros(data.row_count), *flat])
    _, rows, inverse = np.unique(cells, axis=0, return_index=True, return_inverse=True)
    term = problem.term
    if isinstance(term, RowTerm) and term.model.functions and not term.model.can_split_rows:
        rows = inverse = np.arange(data.row_count)
    if len(rows) * problem.term.data.row_count > MAX_PROFILE_WORK and not is_forced:
        warn(
            f"A Wald band would be inaccurate for this fit, and a profile band for {len(rows)} "
            "rows would be slow, so the band is NaN. Predict at fewer rows, or pass "
            'method="profile" or method="wald".'
        )
        return np.full((data.row_count, 2), np.nan)
    parts = (_select_rows(prediction, rows[s]) for s in split_range(len(rows), PROFILE_BLOCK_SIZE))
    blocks = [find_derived_limits(problem, solution, part, cutoffs).limit[0] for part in parts]
    return np.vstack(blocks)[inverse.ravel()]


def predict_random_effects(problem: Problem, solution: Solution, level: float) -> pd.DataFrame:
    """See `Fit.predict_random_effects`."""
    term = problem.term
    if not isinstance(term, HierarchicalTerm) or term.model.spec.random_effects is None:
        raise ValueError(f"{problem.name} has no random effects. Add them with add_random_effects.")
    regularity.require_status(solution, "A prediction", "boundary")
    effects, cutoffs = term.effects, regularity.compute_cutoffs(problem, solution, level, True)

    def compute_linked(theta: FloatArray) -> FloatArray:
        whole = problem.expand(theta)
        centers = [link.apply(whole[..., j]) for j, link in zip(effects.indices, effects.links)]
        values = np.stack(centers, axis=-1)[:, :, None] + term.find_conditional_modes(whole)[0]
        return values.reshape(*theta.shape[:2], -1)

    # The variance adds that of the population's estimates to that of the group given them.
    center = compute_linked(solution.point[:, None])[:, 0]
    slopes = compute_slopes(compute_linked, solution.point, get_axes(solution), problem.layout)
    axes = term.find_conditional_modes(problem.expand(solution.point[:, None]))[1]
    se = np.sqrt((axes**2).sum(axis=3).reshape(1, -1) + (slopes**2).sum(axis=1))
    linked = np.dstack([center, compute_wald_limits(center, se, cutoffs)])
    linked = linked.reshape(-1, len(effects.links), 3)
    names, by, _ = term.model.spec.random_effects
    columns = {
        name + suffix: link.invert(linked[:, i, j])
        for i, (name, link) in enumerate(zip(names, effects.links, strict=True))
        for j, suffix in enumerate(["", "_low", "_high"])
    }
    return pd.DataFrame(columns, pd.Index(term.model.group_levels, name=by))
