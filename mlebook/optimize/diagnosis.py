"""Decide what a search has found: a maximum, a boundary, a limit, a ridge, or none of them."""

from collections.abc import Sequence

import numpy as np

from mlebook.errors import format_values, join_words
from mlebook.optimize.finite_differences import get_magnitude
from mlebook.optimize.linalg import compute_axes, compute_inflation, decompose, get_diagonal
from mlebook.optimize.newton import TOLERANCE, Run, maximize
from mlebook.optimize.noise import (
    NOISE_MARGIN,
    measure_excess_noise,
    measure_noise,
    measure_path_noise,
)
from mlebook.optimize.nonsmooth import maximize_nonsmooth
from mlebook.optimize.objective import FixedObjective, NoisyObjective, Objective
from mlebook.optimize.profile_scan import (
    NOISE_RATIO,
    Scans,
    compute_flatness_tolerance,
    maximize_others,
    scan_profiles,
)
from mlebook.optimize.regularity import (
    find_collapsed,
    find_huge,
    find_redundant,
    find_underflowed,
    has_infinite_precision,
)
from mlebook.optimize.solution import ANSWERED, Solution
from mlebook.optimize.verification import MAX_TRUSTED_INFLATION, MIN_BOUND_DISTANCE_IN_SE, verify
from mlebook.typing import BoolArray, FloatArray

MIN_INCREASE = 1e-6  # a scan that rises by more did not begin at a maximum
MAX_REFIT_CHANGE = 1e-4  # of the value, when the other parameters are refitted at a bound
MAX_TOLERABLE_NOISE = 1e-3  # longer finite differences can still measure the curvature
MIN_KINK_RATIO = 0.35  # of the drop at half a step: 0.5 at a kink, 0.25 at a smooth maximum
RETRY_COUNT = 3
# Of a drop that is measured a short step inside a bound: a slope halves it at half the step.
MIN_BOUND_DROP, MIN_SLOPE_RATIO = 1e-5, 0.45
KINK_STEP, PEAK_STEP = 1e-5, 0.1  # relative to a parameter's size

NOT_FINITE = (
    "The log-likelihood is not finite at the start or at any other point tried. "
    "Choose start values under which every row is possible."
)
UNDERFLOW = (
    "The log-likelihood was still increasing slowly when {} became too small for floating-point "
    "arithmetic. Its supremum is probably at a limit outside this family, such as a power law."
)
INFINITE = (
    "The log-likelihood reaches infinity, so no value is best. Look for constant or tied data, and "
    "check that a function of your own returns the log-density, not its negative."
)


def describe_boundary(values: dict[str, float]) -> str:
    """Return the message for parameters that are estimated at a bound."""
    return (
        f"The maximum is on the boundary of the range: {format_values(values)}. "
        "A standard error does not apply there; use a profile interval."
    )


def describe_unbounded(limits: dict[str, float]) -> str:
    """Return the message for a likelihood that grows without limit."""
    return (
        f"The likelihood is unbounded as {format_values(limits, '→')}: the model matches some "
        "rows exactly. Look for constant or tied data, or use fewer parameters."
    )


def describe_divergence(limits: dict[str, float]) -> str:
    """Return the message for a finite supremum that no parameter values attain."""
    return (
        f"The likelihood keeps increasing as {format_values(limits, '→')}, so no value is best. "
        "Try a simpler model, bounds, a prior, or data over a wider range."
    )


def _describe_increase(labels: Sequence[str]) -> str:
    return (
        f"The log-likelihood was still increasing with {join_words(labels, 10)} when the search "
        "stopped. Try other start values, bounds, or centred and scaled data."
    )


def diagnose(
    objective: Objective,
    run: Run,
    start: FloatArray,
    labels: Sequence[str],
    retry_count: int = RETRY_COUNT,
    has_active_bound: bool = False,
) -> Solution:
    """Verify each run, and diagnose those that fail. The (m, p) `start` holds ordinary values."""
    solution = Solution.create(run.theta, run.value)
    is_fixed = _find_active_bounds(objective, run, solution)
    if len(inside := np.flatnonzero(~is_fixed.any(axis=1))):
        verified, passed = verify(objective.take(inside), run.take(inside))
        passed &= ~has_infinite_precision(objective.take(inside), run.take(inside), start[inside])
        solution.put(inside, verified)
        if len(failed := inside[~passed]):
            arguments = objective.take(failed), run.take(failed), start[failed], labels
            found, is_fixed[failed] = _investigate(*arguments, retry_count, has_active_bound)
            solution.put(failed, found)
    for pattern in np.unique(is_fixed[is_fixed.any(axis=1)], axis=0):
        indices = np.flatnonzero((is_fixed == pattern).all(axis=1))
        subset, previous = objective.take(indices), solution.take(indices)
        solution.put(indices, _refit_at_bounds(subset, previous, start[indices], labels, pattern))
    for i in np.flatnonzero((solution.value == np.inf) & (solution.status != "no_maximum")):
        solution.theta[i, ~is_fixed[i]] = np.nan
        solution.mark(i, "no_maximum", INFINITE)
    solution.path = np.vstack([run.path[:-1], solution.point[:1]])
    return solution


def _find_active_bounds(objective: Objective, run: Run, solution: Solution) -> BoolArray:
    """Return an (m, p) mask of the bounds that hold a maximum, and move `solution` onto them."""
    information = run.derivatives.information
    scale = np.fmin(np.abs(get_diagonal(information)) ** -0.5, objective.upper - objective.lower)
    # A smooth maximum that lies on the bound is only approached, as when a scale enters squared.
    is_smooth = compute_inflation(information, compute_axes(information)) < MAX_TRUSTED_INFLATION
    margin = np.where(is_smooth[:, None], 2 * MIN_BOUND_DISTANCE_IN_SE * scale, 0)
    is_lower = run.theta - objective.lower <= margin
    is_upper = objective.upper - run.theta <= margin
    if not (is_near := is_lower | is_upper).any():
        return is_near
    theta = np.where(is_lower, objective.lower, np.where(is_upper, objective.upper, run.theta))
    # The score is least accurate beside a bound, so take real steps inside.
    lengths = np.nan_to_num(1e-3 * scale * (1.0 * is_lower - is_upper), posinf=0, neginf=0)
    steps = lengths[:, :, None] * np.eye(len(theta[0]))
    values = objective.evaluate(theta[:, None] + np.hstack([0 * steps[:, :1], steps, steps / 2]))
    drop, half_drop = np.split(values[:, :1] - values[:, 1:], 2, axis=1)
    is_sloped = (drop > MIN_BOUND_DROP) & (half_drop > MIN_SLOPE_RATIO * drop)
    is_active = is_near & (is_sloped | (is_smooth & run.converged)[:, None] & (drop > 0))
    is_active &= (values[:, 0] > run.value - MIN_INCREASE)[:, None]
    solution.theta[is_active] = solution.point[is_active] = theta[is_active]
    return is_active


def _refit_at_bounds(
    objective: Objective,
    previous: Solution,
    start: FloatArray,
    labels: Sequence[str],
    is_fixed: BoolArray,
) -> Solution:
    """Keep the (p,) fixed parameters at `previous.point`, and diagnose the others."""
    point, free = previous.point, np.flatnonzero(~is_fixed)
    part = Solution.create(point[:, free], objective.evaluate_at(point))
    if len(free):
        rest, is_finite = FixedObjective(objective, point, free), np.isfinite(point).all()
        run, free_labels = maximize(rest, point[:, free]), [labels[j] for j in free.tolist()]
        part = diagnose(rest, run, start[:, free], free_labels, has_active_bound=bool(is_finite))
    solution = part.embed(point, free)
    solution.theta[:, is_fixed] = previous.theta[:, is_fixed]
    for i, status in enumerate(solution.status):
        values = {labels[j]: solution.theta[i, j] for j in np.flatnonzero(is_fixed).tolist()}
        change, message = abs(solution.value[i] - previous.value[i]), solution.message[i]
        if not change < MAX_REFIT_CHANGE and solution.value[i] < np.inf:
            solution.mark(i, "not_converged", _describe_increase(labels))
        elif status in ANSWERED:
            message = f"{previous.message[i] or describe_boundary(values)} {message}".strip()
            solution.mark(i, "boundary", message, no_se=is_fixed)
        else:
            solution.message[i] = f"With {format_values(values)}: {message}"
            solution.has_se[i, is_fixed] = False
    return solution


def _investigate(
    objective: Objective,
    run: Run,
    start: FloatArray,
    labels: Sequence[str],
    retry_count: int,
    has_active_bound: bool,
) -> tuple[Solution, BoolArray]:
    """Diagnose runs that failed verification. Also return the (m, p) parameters to fix."""

    def retry(subset: Objective, points: FloatArray, start: FloatArray) -> Solution:
        run = _maximize_short_of_noise(subset, points, start)
        return diagnose(subset, run, start, labels, retry_count - 1, has_active_bound)

    solution, is_fixed = Solution.create(run.theta, run.value), np.zeros(run.theta.shape, bool)
    solution.mark(~np.isfinite(run.value), "not_converged", NOT_FINITE)
    has_underflowed = find_underflowed(objective, run)
    for i in np.flatnonzero(has_underflowed.any(axis=1)):
        names = join_words(np.array(labels)[has_underflowed[i]])
        solution.mark(i, "not_converged", UNDERFLOW.format(names))
    is_collapsed = find_collapsed(objective, run, start) & (solution.status == "ok")[:, None]
    is_lower = run.theta - objective.lower <= objective.upper - run.theta
    is_lower &= ~find_huge(objective, run.theta, start)
    bounds = np.where(is_lower, objective.lower, objective.upper)
    for i in np.flatnonzero(is_collapsed.any(axis=1)):
        limits = {labels[j]: bounds[i, j] for j in np.flatnonzero(is_collapsed[i]).tolist()}
        solution.theta[i, is_collapsed[i]], solution.value[i] = list(limits.values()), np.inf
        solution.mark(i, "no_maximum", describe_unbounded(limits))
    is_pending = solution.status == "ok"
    if retry_count > 0 and (objective.may_cancel or not objective.is_exact):
        noise = measure_excess_noise(objective, run.theta, run.derivatives)
        is_noisy = is_pending & (noise > 0) & (noise < MAX_TOLERABLE_NOISE)
        for i in np.flatnonzero(is_noisy)[:, None]:
            noisy = NoisyObjective(objective.take(i), float(noise[i[0]]))
            found = retry(noisy, run.theta[i], start[i])
            is_noisy[i] = _confirm_noise(noisy, run.take(i), found)
            solution.put(i[is_noisy[i]], found.take(is_noisy[i]))
        is_pending &= ~is_noisy
    if not len(pending := np.flatnonzero(is_pending)):
        return solution, is_fixed
    objective, run, start = objective.take(pending), run.take(pending), start[pending]
    tolerance = compute_flatness_tolerance(objective, run)
    scans = scan_profiles(objective, run, start, tolerance)
    is_improved = (scans.value.max(axis=(1, 2)) > run.value + MIN_INCREASE) & (retry_count > 0)
    if len(improved := np.flatnonzero(is_improved)):
        subset = objective.take(improved)
        points = _find_best_points(subset, run.take(improved), scans.take(improved))
        solution.put(pending[improved], retry(subset, points, start[improved]))
    for i in np.flatnonzero(~is_improved)[:, None]:
        problem = objective.take(i), run.take(i), start[i], labels
        found, is_fixed[pending[i]] = _interpret_scans(
            *problem, scans.take(i[0]), run.value[i[0]] - tolerance[i[0]], has_active_bound
        )
        solution.put(pending[i], found)
    return solution, is_fixed


def _confirm_noise(noisy: NoisyObjective, run: Run, found: Solution) -> BoolArray:
    """Return a (1,) mask of whether noise explains a failed `run`, given a retry's result, `found`.

    A kink can pass for noise, but then the long steps lead to a lower value, where it is absent.
    With exact derivatives, scans diagnose a failure better than a retry that did not converge.
    """
    remaining = measure_noise(noisy, found.point, run.derivatives.information)
    max_loss = np.fmin(3 * noisy.noise + MAX_REFIT_CHANGE, NOISE_RATIO * remaining + MIN_INCREASE)
    needs_scans = (found.status == "not_converged") & noisy.inner.is_exact
    return np.asarray(~(run.value - found.value > max_loss) & ~needs_scans)


def _maximize_short_of_noise(objective: Objective, points: FloatArray, start: FloatArray) -> Run:
    """Run from (m, p) points, but stay there if the whole increase could be rounding error."""
    run = maximize(objective, points)
    if not objective.is_exact:
        noise = measure_path_noise(objective, start, run.theta)
        increase = run.value - objective.evaluate_at(points)
        is_noise = (noise > MAX_TOLERABLE_NOISE) & (increase < NOISE_MARGIN * noise)
        if len(noisy := np.flatnonzero(is_noise)):
            run.put(noisy, maximize(objective.take(noisy), points[noisy], max_iteration_count=0))
    return run


def _find_best_points(objective: Objective, run: Run, scans: Scans) -> FloatArray:
    """Return the (m, p) points from which to continue, where some scan increased the value."""
    m, p = run.theta.shape
    best = np.arange(m), scans.value.reshape(m, -1).argmax(axis=1)
    points, value = scans.last.reshape(m, -1, p)[best], scans.value.reshape(m, -1)[best]
    # A very small increase may be what Newton's tolerance left, and need no move along a ridge.
    if (is_small := value - run.value < 100 * TOLERANCE * np.abs(value)).any():
        near, near_value = maximize_others(objective, run.theta[:, None], best[1] // 2)
        points = np.where((is_small & (near_value > value - MIN_INCREASE))[:, None], near, points)
    return points


def _interpret_scans(
    objective: Objective,
    run: Run,
    start: FloatArray,
    labels: Sequence[str],
    scans: Scans,
    floor: float,
    has_active_bound: bool,
) -> tuple[Solution, BoolArray]:
    """Diagnose one problem, for which any value above `floor` is as good as the run's."""
    solution, is_fixed = Solution.create(run.theta, run.value), np.zeros(len(labels), dtype=bool)
    names, is_level = np.array(labels, dtype=object), scans.is_level.any(axis=1)
    is_increasing = (scans.value > run.value[0] + MIN_INCREASE).any(axis=1)
    if is_increasing.any() or not is_level.any():
        return _diagnose_nonsmooth(objective, run, start, names, is_increasing), is_fixed
    ends = np.stack([objective.lower[0], objective.upper[0]], axis=1)
    # A scan that begins at the end of its range is level only because it does not move.
    has_moved = (scans.is_level & (ends != run.theta[0, :, None])).any(axis=1)
    is_redundant = find_redundant(objective, run.theta, start)[0]
    if (is_redundant & has_moved).any():  # rounding error can cut a scan short
        has_moved |= find_redundant(objective, run.theta, run.theta)[0]
    is_level |= is_redundant & has_moved
    is_unidentified = scans.is_endless.all(axis=1) | is_redundant & has_moved
    diverging = np.flatnonzero(scans.is_endless.any(axis=1) & ~is_unidentified)
    side = scans.is_endless.argmax(axis=1)
    limits = ends[np.arange(len(labels)), side]
    for j in diverging:  # a limit that is itself a distribution is a boundary
        point = np.where(np.arange(len(labels)) == j, limits[j], scans.last[j, side[j]])
        value = objective.evaluate_at(point[None])[0]
        is_reached = value >= floor and (np.isfinite(limits[j]) or _is_proper(objective, point))
        # As with 0 * log(0), only the arithmetic may fail at a finite limit.
        if is_reached or (np.isnan(value) and np.isfinite(limits[j]) and len(diverging) == 1):
            solution.point[0] = point if is_reached else scans.last[j, side[j]]
            solution.theta[0], is_fixed[j] = point, True
            return solution, is_fixed
    if len(diverging):  # the other parameters are nearest their limits where the scan ended
        solution.theta[0] = scans.last[diverging[0], side[diverging[0]]]
        solution.theta[0, is_level], solution.theta[0, diverging] = np.nan, limits[diverging]
        values = dict(zip(names[diverging], limits[diverging], strict=True))
        solution.mark(0, "no_maximum", describe_divergence(values))
    elif has_active_bound and not is_unidentified.any():
        # A curve that a bound makes steep has a maximum that is unique, but flat within rounding.
        j = is_level.argmax()
        line = np.repeat(run.theta[:, None], 501, axis=1)
        line[0, :, j] = np.linspace(scans.edge[j, 0], scans.edge[j, 1], line.shape[1])
        flat = np.append(line[0, objective.evaluate(line)[0] >= floor, j], run.theta[0, j])
        solution.theta[0, j] = solution.point[0, j] = (flat.min() + flat.max()) / 2
        is_fixed[j] = True
        solution.message[0] = (
            f"There the likelihood barely changes for {names[j]} from {flat.min():.3g} to "
            f"{flat.max():.3g}; the middle is given."
        )
    else:
        solution = _maximize_across_ridge(objective, run, is_level)
        solution.theta[0, is_level] = np.nan
        kind, pronoun = ("values", "it") if is_level.sum() == 1 else ("combinations", "them")
        message = (
            f"Many {kind} of {join_words(names[is_level], 10)} fit equally well, so the data "
            f"cannot determine {pronoun}. Fix a parameter with model.fix, or remove one."
        )
        solution.mark(0, "not_identified", message, no_se=is_level)
    return solution, is_fixed


def _is_proper(objective: Objective, point: FloatArray) -> bool:
    """Return whether a limit at infinity is a proper model, and does not make rows certain."""
    rows = objective.evaluate_rows(point[None, None])
    return rows is not None and not (rows == 0).any()


def _maximize_across_ridge(objective: Objective, run: Run, is_involved: BoolArray) -> Solution:
    """Return the maximum with just enough of the (p,) involved parameters fixed to be unique."""
    free, information = np.arange(len(is_involved)), run.derivatives.information
    while is_involved[free].any() and len(free) > 1:
        scale = np.abs(get_diagonal(information)) ** -0.5
        flattest = decompose(information * scale[:, :, None] * scale[:, None])[1][0, :, 0]
        room = np.minimum(run.theta - objective.lower, objective.upper - run.theta)[0, free]
        is_idle = ~np.isfinite(scale[0]) | (room < 100 * MIN_BOUND_DISTANCE_IN_SE * scale[0])
        free = np.delete(free, np.argmax(is_involved[free] * (1 + np.abs(flattest) + is_idle)))
        rest = FixedObjective(objective, run.theta, free)
        refit = maximize(rest, run.theta[:, free])
        verified, passed = verify(rest, refit)
        if passed[0]:
            return verified.embed(run.theta, free)
        information = refit.derivatives.information
    return Solution.create(run.theta, run.value)


def _diagnose_nonsmooth(
    objective: Objective, run: Run, start: FloatArray, names: np.ndarray, is_increasing: BoolArray
) -> Solution:
    """Continue without derivatives, and tell a kink from a barrier and from noise."""
    theta, value, converged = maximize_nonsmooth(objective, run.theta[0], start[0])
    solution, p = Solution.create(theta[None], np.array([value])), len(theta)
    # An estimate and its start can both be near 0 by chance. Its standard error then sets its size.
    se = np.fmin(np.abs(get_diagonal(run.derivatives.information[0])) ** -0.5, 1)
    sizes = np.maximum(np.abs(theta), np.maximum(0.1 * get_magnitude(start[0]), se)) * np.eye(p)
    points = theta + KINK_STEP * np.vstack([sizes, -sizes, sizes / 2, -sizes / 2])
    drops = (value - objective.evaluate(objective.clip(points[None]))).reshape(2, 2, p)
    drop, half_drop = drops.sum(axis=1)
    is_barrier = ~np.isfinite(drop)
    is_kink = (half_drop > MIN_KINK_RATIO * drop) & (half_drop < (1 - MIN_KINK_RATIO) * drop)
    is_kink &= drop > NOISE_RATIO * measure_noise(objective, theta[None])[0]
    # Rounding error on a plateau also has kinks, but there a long step loses nothing.
    distant = objective.clip((theta + PEAK_STEP * np.vstack([sizes, -sizes]))[None])
    is_peak = ~(objective.evaluate(distant) > value - MIN_INCREASE) | (distant == theta).all(axis=2)
    if is_barrier.any():
        message = (
            f"The log-likelihood is not finite just beyond this value of "
            f"{join_words(names[is_barrier], 10)}. If that is the end of a range, declare it with "
            "Parameter(lower=, upper=)."
        )
    elif is_kink.any() and is_peak.all() and converged and (drops > -MIN_INCREASE / 100).all():
        solution.message[0] = (
            f"The maximum is at a kink in {join_words(names[is_kink], 10)}, where there is no "
            "curvature and so no standard error. Use fit.interval."
        )
        return solution
    elif is_increasing.any():
        message = _describe_increase(list(names[is_increasing]))
    else:
        message = (
            f"The log-likelihood is not smooth here in {join_words(names, 10)}, so the maximum "
            "could not be verified. Look for a jump, an integer parameter, or numerical noise."
        )
    solution.mark(0, "not_converged", message)
    solution.has_supremum[0] = converged
    return solution
