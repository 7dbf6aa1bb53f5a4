"""Find the best regular maximum: Newton's method from the start, then from further starts.

Rounding error, an unbounded likelihood and a degenerate component are not answers while a regular
maximum exists. A tie goes to the maximum that is nearest to the start.
"""

from functools import partial

import numpy as np

from mlebook.optimize import candidates
from mlebook.optimize.candidates import Ranges, Starts
from mlebook.optimize.finite_differences import get_magnitude
from mlebook.optimize.linalg import multiply_vectors
from mlebook.optimize.line_search import MAX_NARROW_WIDTH
from mlebook.optimize.long_data import continue_on_all_rows
from mlebook.optimize.newton import Run, maximize
from mlebook.optimize.noise import NOISE_MARGIN, measure_noise, measure_path_noise
from mlebook.optimize.objective import Objective
from mlebook.optimize.regularity import (
    compute_handicaps,
    find_collapsed,
    find_singular,
    is_blocked,
    is_regular_maximum,
)
from mlebook.optimize.solution import LocalMaxima
from mlebook.typing import BoolArray, FloatArray, IndexArray

TIE = 1e-6  # values that differ by less are equal, to the accuracy of an unfinished run
DISTINCT_GAP = 1e-3  # values that differ by more belong to different maxima
UNFINISHED_GAP = 1.0  # runs that stop short of one irregular maximum can differ by this much
PATH_NOISE_MARGIN = 10 * NOISE_MARGIN  # of many runs, some end where the noise is measured too low
UNBOUNDED_RANK = -1e300  # below every finite value, but above a run that found none
IRREGULAR_HANDICAP = 1e6  # more than any run of a built-in family gains beside an unbounded region
SCREENING_TOLERANCE = 1e-8  # of Newton's method, for runs that are only being compared
PILOT_TOLERANCE = 3e-4  # on a subsample; a tenth of the decrement that its sampling error leaves
# Successive halving: (runs kept for each problem, further iterations) at each stage.
HALVING_STAGES = ((6, 10), (2, 40))
SUBSAMPLE_ROWS_PER_PARAMETER = 400  # for a warm start
SEARCH_ROWS_PER_PARAMETER = 1000  # for a global search, where a subsample must show every maximum
SUBSAMPLE_GROWTH = 8
MAX_SUBSAMPLE_MAXIMUM_COUNT = 4  # of a subsample's best maxima, which are refitted on all rows


def search(
    objective: Objective,
    starts: FloatArray,
    *,
    is_global: bool,
    has_exact_start: bool = False,
    has_reliable_start: bool = False,
) -> tuple[Run, LocalMaxima]:
    """Return the best run from (m, s, p) starts, and the local maxima that were found.

    The first start is the preferred one. If `is_global`, further starts are generated. Long data
    are first searched on a subsample, unless the start already comes from all the rows. With
    `has_reliable_start`, the other starts serve only if the first finds no regular maximum.
    """
    m, _, p = starts.shape
    size = p * (SEARCH_ROWS_PER_PARAMETER if is_global else SUBSAMPLE_ROWS_PER_PARAMETER)
    if starts.shape[1] == 1 and not is_global:
        subsample = None if has_exact_start else objective.draw_subsample(size)
        return _search_locally(objective, subsample, starts[:, 0]), LocalMaxima.create_empty(p)
    while not has_exact_start and (subsample := objective.draw_subsample(size)):
        pilot = _search_all_rows(subsample, starts, is_global)
        if pilot.is_regular.all():
            others = _list_distinct(pilot.maxima, pilot.best.value)
            warm, is_representative = continue_on_all_rows(objective, pilot.best, starts[:, 0])
            is_regular = is_regular_maximum(objective, warm, starts[:, 0]).all()
            if is_regular and (is_representative or not is_global):
                if not len(others.owners):
                    return warm, others
                state = MultistartState(objective, warm, starts[:, 0], is_global)
                state.add_starts(Starts(others.theta, others.owners), np.arange(m))
                return state.best, state.maxima
        size *= SUBSAMPLE_GROWTH
    state = _search_all_rows(objective, starts, is_global, has_reliable_start)
    return state.best, state.maxima


def _search_locally(objective: Objective, subsample: Objective | None, start: FloatArray) -> Run:
    """Run from (m, p) starts, by way of the subsample's maximum if that is regular."""
    if subsample:
        pilot = maximize(subsample, start, tolerance=PILOT_TOLERANCE)
        if is_regular_maximum(subsample, pilot, start).all():
            run, is_representative = continue_on_all_rows(objective, pilot, start)
            if is_representative or is_regular_maximum(objective, run, start).all():
                return run
    return maximize(objective, start)


def _list_distinct(maxima: LocalMaxima, best_value: FloatArray) -> LocalMaxima:
    """Return one run for each of the highest maxima other than the best."""
    level = np.rint((best_value[maxima.owners] - maxima.value) / (100 * DISTINCT_GAP))
    first = np.unique(np.column_stack([maxima.owners, level]), axis=0, return_index=True)[1]
    distinct = maxima.take(first[level[first] > 0])
    return distinct.take(_rank_within_owner(distinct.owners) < MAX_SUBSAMPLE_MAXIMUM_COUNT)


def _rank_within_owner(sorted_owners: IndexArray) -> IndexArray:
    return np.arange(len(sorted_owners)) - np.searchsorted(sorted_owners, sorted_owners)


def _search_all_rows(
    objective: Objective, starts: FloatArray, is_global: bool, has_reliable_start: bool = False
) -> "MultistartState":
    (m, _, p), start = starts.shape, starts[:, 0]
    state = MultistartState(objective, maximize(objective, start), start, is_global)
    pending = np.arange(m)
    is_doubtful = ~(state.is_regular & has_reliable_start)
    state.add_starts(Starts.select(starts[:, 1:], is_doubtful[:, None]), pending)
    is_small_box = Ranges.create(objective, start).is_small_box
    for round_index in range(4 + 2 * min(p, 8) if is_global else 0):
        subset, best = objective.take(pending), state.best.take(pending)
        found, is_skewed = candidates.screen_candidates(
            subset, best, state.is_regular[pending], start[pending], round_index
        )
        state.idle_round_count += 1
        state.add_starts(found, pending)
        # A maximum on a constraint is not regular, but it is no sign of a poor start.
        is_lost = ~state.is_regular
        if objective.has_chain_rule and len(lost := np.flatnonzero(is_lost)):
            is_lost[lost] = ~is_blocked(objective.take(lost), state.best.take(lost))
        if round_index == 0:
            _add_targeted_starts(state, is_lost, is_skewed, is_small_box)
        # Signs of trouble call for more rounds: no regular maximum, or several maxima.
        if_regular = 1 + (p > 4 and len(found.owners) > 0) + state.is_multimodal * min(p, 8) // 2
        required = np.where(is_small_box, 1, np.where(is_lost, 2 * min(p, 4), if_regular))
        if not len(pending := np.flatnonzero(state.idle_round_count < required)):
            break
    if is_global and len(moved := np.flatnonzero(state.has_moved & ~is_small_box)):
        found = candidates.vary_start(objective.take(moved), start[moved], state.best.theta[moved])
        state.add_starts(found, moved)
    return state


def _add_targeted_starts(
    state: "MultistartState", is_lost: BoolArray, is_skewed: BoolArray, is_small_box: BoolArray
) -> None:
    """Add the starts that are worth their cost only after a sign of trouble."""
    objective, start = state.objective, state.start
    if len(indices := np.flatnonzero(is_lost)):
        state.add_starts(candidates.rescale_start(objective.take(indices), start[indices]), indices)
    if len(indices := np.flatnonzero((is_lost | state.has_other_ends) & ~is_small_box)):
        found = candidates.vary_start(objective.take(indices), start[indices], start[indices])
        state.add_starts(found, indices)
    if len(indices := np.flatnonzero(is_lost | is_skewed | state.has_other_ends)):
        best = state.best.take(indices)
        found = candidates.fit_row_subsets(objective.take(indices), best, start[indices])
        state.add_starts(found, indices)


class MultistartState:
    """The best run so far in each of m problems, and what is known of the other maxima."""

    def __init__(self, objective: Objective, best: Run, start: FloatArray, is_global: bool) -> None:
        m = len(start)
        self.objective, self.best, self.start, self.is_global = objective, best, start, is_global
        self.rank, self.handicap, self.is_regular = self._assess(best, np.arange(m))
        self.maxima = LocalMaxima(np.arange(m), best.theta, best.value).take(self.is_regular)
        self.idle_round_count = np.zeros(m, dtype=int)  # rounds since the best run improved
        self.has_moved = np.zeros(m, dtype=bool)  # the first run is no longer the best
        self.has_other_ends = np.zeros(m, dtype=bool)  # some run ended at another value
        self.is_multimodal = np.zeros(m, dtype=bool)  # some run converged at another value

    def _assess(self, run: Run, owners: IndexArray) -> tuple[FloatArray, FloatArray, BoolArray]:
        """Return the runs' values less any noise, their handicaps, and which are regular."""
        objective, start = self.objective.take(owners), self.start[owners]
        rank = np.where(np.isfinite(run.value), run.value, -np.inf)
        is_regular = is_regular_maximum(objective, run, start)
        if not objective.is_exact:
            rank -= PATH_NOISE_MARGIN * measure_path_noise(objective, start, run.theta)
            if len(rough := np.flatnonzero(~is_regular)):
                information = run.derivatives.information[rough]
                noise = measure_noise(objective.take(rough), run.theta[rough], information)
                rank[rough] -= NOISE_MARGIN * noise
        is_unbounded = find_collapsed(objective, run, start).any(axis=1)
        rank[is_unbounded] = UNBOUNDED_RANK
        handicap = compute_handicaps(objective, run)
        if objective.may_be_unbounded and len(rough := np.flatnonzero(~is_regular)):
            is_singular = find_singular(objective.take(rough), run.take(rough), start[rough])
            handicap[rough[is_singular]] = IRREGULAR_HANDICAP
        if not (self.is_global or is_regular.all()):  # only a regular maximum or a limit counts
            is_own = np.eye(run.theta.shape[1], dtype=bool)
            at_limits = objective.evaluate_finite(
                np.where(is_own, objective.upper[:, None], run.theta[:, None])
            )
            is_above_limits = at_limits.max(axis=1) < run.value - DISTINCT_GAP
            handicap[~is_regular & is_above_limits] = IRREGULAR_HANDICAP
        return rank, handicap, is_regular & ~is_unbounded

    def add_starts(self, starts: Starts, problems: IndexArray) -> None:
        """Run from further starts, whose owners index `problems`, and keep any better maximum."""
        if not len(owners := problems[starts.owners]):
            return
        threshold = (self.rank - self.handicap)[owners]
        runs = self._run_successive_halving(starts.theta, owners, threshold)
        is_elsewhere = ~(np.abs(runs.value - self.best.value[owners]) <= DISTINCT_GAP)
        self.has_other_ends[owners[is_elsewhere]] = True
        self.is_multimodal[owners[is_elsewhere & runs.converged]] = True
        found = LocalMaxima(owners, runs.theta, runs.value)
        is_regular = is_regular_maximum(self.objective.take(owners), runs, self.start[owners])
        change = runs.theta - self.best.theta[owners]
        is_apart = np.vecdot(change, multiply_vectors(runs.derivatives.information, change)) > 1
        self.maxima = self.maxima.concatenate(found.take(is_regular & (is_elsewhere | is_apart)))
        is_nearer = self._measure_distance(runs.theta, owners) + DISTINCT_GAP < (
            self._measure_distance(self.best.theta[owners], owners) * self.has_moved[owners]
        )
        margin = np.where(is_nearer & runs.converged, -TIE, TIE) * (1 + 1e-7 * np.abs(runs.value))
        if len(kept := np.flatnonzero(runs.value > threshold + margin)):
            self._promote(runs.take(kept), owners[kept], starts.theta[kept], margin[kept])

    def _measure_distance(self, theta: FloatArray, owners: IndexArray) -> FloatArray:
        """Return the (r,) distances from the start: in ranges if bounded, and otherwise in logs."""
        start, objective = self.start[owners], self.objective.take(owners)
        change, width = np.abs(theta - start), objective.upper - objective.lower
        shrinkage = np.nan_to_num(np.log(start / theta), posinf=0)
        relative = np.fmax(change / get_magnitude(start), shrinkage)
        is_narrow = width < MAX_NARROW_WIDTH * get_magnitude(start)
        return np.where(is_narrow, change / width, relative).sum(axis=1)

    def _promote(
        self, runs: Run, owners: IndexArray, origins: FloatArray, margin: FloatArray
    ) -> None:
        """Finish the most promising run of each problem, and keep it if it is better."""
        for is_finished in (False, True):
            rank, handicap, is_regular = self._assess(runs, owners)
            # A degenerate maximum gives way only to a regular one.
            is_sound = is_regular & (handicap == 0)
            to_beat = self.rank[owners] - self.handicap[owners] * (is_sound | (handicap > 0))
            distance = np.log1p(self._measure_distance(runs.theta, owners))
            order = np.lexsort((-rank, handicap - rank + 10 * TIE * distance, owners))
            is_better = rank - handicap > to_beat + margin
            is_better |= (handicap == self.handicap[owners]) & (rank > self.rank[owners] + margin)
            order = order[is_better[order]]
            if not len(top := order[_rank_within_owner(owners[order]) == 0]):
                return
            runs, owners, origins, margin = runs.take(top), owners[top], origins[top], margin[top]
            if not is_finished:
                runs = maximize(self.objective.take(owners), runs.theta, previous=runs.derivatives)
        gap = np.where(is_regular[top], DISTINCT_GAP, UNFINISHED_GAP)
        self.idle_round_count[owners[rank[top] > self.rank[owners] + gap]] = 0
        self.has_moved[owners] |= np.abs(rank[top] - self.rank[owners]) > DISTINCT_GAP
        self.rank[owners], self.handicap[owners] = rank[top], handicap[top]
        self.is_regular[owners] = is_regular[top]
        self.best.put(owners, runs)
        if owners[0] == 0:
            path = np.vstack([origins[0], runs.path[:-1], runs.theta[0]])
            self.best = self.best._replace(path=path)

    def _run_successive_halving(
        self, starts: FloatArray, owners: IndexArray, target: FloatArray
    ) -> Run:
        """Iterate from every start, but give further iterations only to each problem's best."""
        screen = partial(maximize, tolerance=SCREENING_TOLERANCE)
        objective = self.objective.take(owners)
        is_known = self.is_regular & self.objective.is_interior(self.best.theta)
        known = self.best._replace(converged=is_known).take(owners)
        runs = screen(objective, starts, max_iteration_count=5, target_value=target, known=known)
        for kept_count, iteration_count in HALVING_STAGES:
            active = np.flatnonzero(~runs.converged & np.isfinite(runs.value))
            active = active[np.lexsort((-runs.value[active], owners[active]))]
            limit = np.where(self.is_regular[owners[active]], kept_count, 3 * kept_count)
            if len(active := active[_rank_within_owner(owners[active]) < limit]):
                continued = screen(
                    objective.take(active),
                    runs.theta[active],
                    previous=runs.derivatives.take(active),
                    max_iteration_count=iteration_count,
                    target_value=target[active],
                )
                runs.put(active, continued)
        return runs
