"""Move each parameter away from a doubtful maximum, maximising over the others (chapter 13).

How far the profile stays level distinguishes a ridge from a limit or a kink.
"""

from typing import NamedTuple

import numpy as np

from mlebook.optimize.finite_differences import estimate_rounding_error, get_magnitude
from mlebook.optimize.newton import Run, maximize
from mlebook.optimize.noise import NOISE_MARGIN, measure_noise, measure_path_noise
from mlebook.optimize.objective import FixedObjective, Objective
from mlebook.typing import BoolArray, FloatArray, IndexArray, Selection

DISTANCES = 4.0 ** np.arange(-24, 10)  # in units of the parameter's size
CLEAR_CHANGE = 1e-2  # of the value: too large to be numerical error
MIN_FLATNESS_TOLERANCE = 1e-7  # a change of the value that corresponds to 5e-4 standard errors
MAX_ROUNDING_ERROR = 1e-5  # more than this is not allowed to count as level
NOISE_RATIO = 100  # a change under this many times the measured noise may be that noise
CLEAR_INCREASE = 1e-4  # the scan has then shown that it did not begin at a maximum
MIN_PLATEAU_WIDTH = 1e-6  # relative to the parameter; a narrower one is the edge of a jump
PLATEAU_POINT_COUNT = 100
# A stop is extreme this many sizes out, or this close to an end, relative to an ordinary distance.
MIN_EXTREME_DISTANCE, MAX_EXTREME_GAP = 100, 1e-6
MIN_SUDDEN_DROP = 300  # times the tolerance; a parabola falls only 16 times as far at each stop


class Scans(NamedTuple):
    """For each of m problems and p parameters, a scan downwards and a scan upwards."""

    is_level: BoolArray  # (m, p, 2) it went some way without falling
    is_endless: BoolArray  # (m, p, 2) it reached the end of the range without falling
    edge: FloatArray  # (m, p, 2) where the value changes clearly if the others stay fixed
    last: FloatArray  # (m, p, 2, p) its last point before any fall
    value: FloatArray  # (m, p, 2) the value there

    def take(self, selection: Selection | int) -> "Scans":
        """Return some of the problems."""
        return Scans._make(field[selection] for field in self)


class ScanPlan(NamedTuple):
    """The s = 2mp scans as a flat list."""

    parameter_index: IndexArray  # (s,) the parameter that moves
    end: FloatArray  # (s,) the end of its range
    stops: FloatArray  # (s, k) its values on the way
    is_extreme: BoolArray  # (s, k) the stops that are far from ordinary values
    top: FloatArray  # (s,) the value at the doubtful maximum
    tolerance: FloatArray  # (s,)


def compute_flatness_tolerance(objective: Objective, run: Run) -> FloatArray:
    """Return the (m,) change in the value that is too small to count."""
    expected = estimate_rounding_error(objective, run.theta, run.derivatives)
    error = np.fmax(expected, measure_noise(objective, run.theta))
    return MIN_FLATNESS_TOLERANCE + NOISE_MARGIN * np.minimum(error, MAX_ROUNDING_ERROR)


def scan_profiles(
    objective: Objective, run: Run, start: FloatArray, tolerance: FloatArray
) -> Scans:
    """Scan in every direction from each run's end. The (m, p) `start` holds ordinary values."""
    m, p = run.theta.shape
    i, j, is_upwards = np.indices((m, p, 2)).reshape(3, -1)
    lower, upper, _ = np.broadcast_arrays(objective.lower, objective.upper, start)
    end = np.where(is_upwards, upper[i, j], lower[i, j])
    stops, is_extreme = _list_stops(run.theta[i, j, None], end[:, None], start[i, j, None])
    plan = ScanPlan(j, end, stops, is_extreme, run.value[i], tolerance[i])
    objective = objective.take(i)
    scans, next_stop = _scan_slices(objective, plan, run.theta[i])
    scans = _continue_as_profiles(objective, plan, scans, next_stop, start[i])
    _search_plateaus(objective, plan, run.theta[i], scans)
    return Scans._make(field.reshape(m, p, 2, *field.shape[1:]) for field in scans)


def _list_stops(
    origin: FloatArray, end: FloatArray, start: FloatArray
) -> tuple[FloatArray, BoolArray]:
    """Return ever more distant values that approach `end`, and a mask of the extreme ones."""
    size = np.maximum(np.abs(origin), get_magnitude(start))
    distance, room = size * DISTANCES, np.abs(end - origin)
    approaching = end + (origin - end) * np.exp(-distance / room)
    stops = np.where(distance < 0.3 * room, origin + np.sign(end - origin) * distance, approaching)
    # On the way back from an extreme value, the start itself must not be skipped.
    is_beyond = ((stops - start) * (start - origin) > 0) & (np.abs(start - origin) > 0.3 * size)
    stops = np.where(is_beyond & (is_beyond.cumsum(axis=1) == 1), start, stops)
    nearest = np.minimum(room, np.where(start == end, room, np.abs(end - start)))
    is_at_end = np.abs(stops - end) <= MAX_EXTREME_GAP * nearest
    return stops, np.where(np.isinf(end), DISTANCES > MIN_EXTREME_DISTANCE, is_at_end)


def _scan_slices(
    objective: Objective, plan: ScanPlan, theta: FloatArray
) -> tuple[Scans, IndexArray]:
    """Move one parameter alone. Wherever that is level, so is the profile.

    Returns the scans so far, and the (s,) index of the stop from which each must continue.
    """
    each = np.arange(len(theta))
    points = np.repeat(theta[:, None], len(DISTANCES), axis=1)
    points[each, :, plan.parameter_index] = plan.stops
    change = np.abs(objective.evaluate(points) - plan.top[:, None])
    is_same = change < plan.tolerance[:, None]
    size = np.abs(theta[each, plan.parameter_index, None])
    # Noise sets in gradually, so a change that is clear at once is not noise.
    noise, is_tested = np.zeros(change.shape), ~is_same & (change < CLEAR_CHANGE)
    if is_tested.any():
        noise[is_tested] = measure_noise(objective.take(is_tested.nonzero()[0]), points[is_tested])
    is_noise = change < NOISE_RATIO * noise
    is_noise[:, :-1] |= is_noise[:, 1:] & (change[:, :-1] < 10 * noise[:, 1:])
    is_noise &= is_tested
    # Noise that grows with this parameter hides the rest of the scan. Nearer in, it is another's.
    is_same |= is_noise & (np.abs(np.log(np.abs(plan.stops) / size)) < 0.2)
    is_failure = is_noise | (plan.is_extreme & ~np.isfinite(change))
    is_unknown = np.logical_or.accumulate(is_failure & ~is_same, axis=1)
    is_clear = ~(change < CLEAR_CHANGE) & ~is_unknown
    is_endless = np.asarray((is_same | is_unknown).all(axis=1))
    first_change = (~is_same & ~is_unknown).argmax(axis=1)
    next_stop = np.where(is_clear.any(axis=1), is_clear.argmax(axis=1), first_change)
    # A plateau is not a sliver beside a barrier, nor far shorter than the opposite scan.
    is_wide = (next_stop > 8) & (next_stop + 5 > next_stop.reshape(-1, 2)[:, ::-1].ravel())
    # Two stops earlier, at a sixteenth of the distance, a parabola has already fallen a little.
    is_sudden = change[each, np.maximum(next_stop - 2, 0)] < 10 * MIN_FLATNESS_TOLERANCE
    reached = len(DISTANCES) - 1 - (is_same & ~is_unknown)[:, ::-1].argmax(axis=1)
    last = np.where((is_endless & is_same.any(axis=1))[:, None], points[each, reached], theta)
    edge = np.where(is_endless, plan.end, plan.stops[each, next_stop])
    is_level = is_clear.any(axis=1) & is_wide & is_sudden
    return Scans(is_level, is_endless, edge, last, plan.top.copy()), next_stop


def _continue_as_profiles(
    objective: Objective, plan: ScanPlan, scans: Scans, next_stop: IndexArray, start: FloatArray
) -> Scans:
    """Continue from each `next_stop`, maximising over the other parameters, until a fall."""
    is_level, is_endless, _, last, last_value = scans
    slopes, is_large = np.zeros_like(last), np.abs(last) > 30 * np.maximum(np.abs(start), 1)
    active, stop_count = np.flatnonzero(~is_endless), 0
    while len(active):
        here, index, subset = last[active], plan.parameter_index[active], objective.take(active)
        target, tolerance = plan.stops[active, next_stop[active]], plan.tolerance[active]
        move, stop_count = (target - last[active, index])[:, None], stop_count + 1
        # The others stay, continue straight, settle like 1 / target, or grow in proportion.
        ratio = np.nan_to_num(target / last[active, index], posinf=1, neginf=1)[:, None]
        onward = slopes[active] * move
        continued = [here, here + onward, here + onward / 16, here * ratio]
        guesses = np.stack([*continued, here * ratio ** is_large[active]], axis=1)
        guesses[np.arange(len(active)), :, index] = target[:, None]
        point, value = maximize_others(subset, guesses, index)
        drop = plan.top[active] - value
        noise = measure_noise(subset, point) + measure_path_noise(subset, start[active], point)
        is_noise = np.abs(drop) < NOISE_RATIO * noise
        has_fallen = ~(drop < tolerance) | (is_noise & (drop < -tolerance))
        # After some level stops, a fall that is extreme or within the noise is numerical error.
        is_error = plan.is_extreme[active, next_stop[active]] | is_noise
        is_endless[active] = has_fallen & (stop_count > 2) & is_error
        # A wide parabola also starts level, but then falls gradually.
        is_wide = (stop_count > 1) & (DISTANCES[next_stop[active]] > MIN_PLATEAU_WIDTH)
        is_level[active] |= has_fallen & is_wide & ~(drop < MIN_SUDDEN_DROP * tolerance)
        slopes[active] = np.nan_to_num((point - here) / move)
        active = active[~has_fallen]
        point, value, target = (array[~has_fallen] for array in (point, value, target))
        last[active], last_value[active] = point, value
        next_stop[active] += 1
        is_endless[active] = (target == plan.end[active]) | (next_stop[active] == len(DISTANCES))
        active = active[~is_endless[active] & (value < plan.top[active] + CLEAR_INCREASE)]
    return scans._replace(is_level=is_level | is_endless)


def _search_plateaus(objective: Objective, plan: ScanPlan, theta: FloatArray, scans: Scans) -> None:
    """Sample each level region finely, because a low maximum may lie between two stops."""
    if not len(level := np.flatnonzero(scans.is_level & ~scans.is_endless)):
        return
    each, index = np.arange(len(level)), plan.parameter_index[level]
    lines = np.repeat(theta[level, None], PLATEAU_POINT_COUNT, axis=1)
    ends = theta[level, index], scans.edge[level]
    lines[each, :, index] = np.linspace(*ends, PLATEAU_POINT_COUNT, axis=1)
    values = objective.take(level).evaluate_finite(lines)
    best = each, values.argmax(axis=1)
    is_higher = values[best] > scans.value[level] + 10 * plan.tolerance[level]
    scans.last[level[is_higher]] = lines[best][is_higher]
    scans.value[level[is_higher]] = values[best][is_higher]


def maximize_others(
    objective: Objective, guesses: FloatArray, index: IndexArray
) -> tuple[FloatArray, FloatArray]:
    """Maximise over all but the (m,) parameters `index`, from the best of (m, k, p) guesses."""
    guesses = objective.clip(guesses)
    values = objective.evaluate_finite(guesses)
    point = guesses[np.arange(len(guesses)), values.argmax(axis=1)]
    others = np.arange(guesses.shape[2] - 1)
    if not others.size:
        return point, values[:, 0]
    fixed = FixedObjective(objective, point, others + (others >= index[:, None]))
    # Newton's tolerance is relative to the value, and must stay under the flatness tolerance.
    size = np.nan_to_num(np.abs(values.max(axis=1)), posinf=0).min()
    tolerance = MIN_FLATNESS_TOLERANCE / 10 / max(1000, size)
    run = maximize(fixed, fixed.reduce(point), tolerance=tolerance, max_iteration_count=40)
    return fixed.expand(run.theta[:, None])[:, 0], run.value
