"""Fit a batch of unvalidated data sets as `fit` would fit each, and tabulate the answers."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from mlebook.errors import DataError, join_words
from mlebook.estimation.problem import Problem
from mlebook.estimation.solve import solve
from mlebook.optimize.solution import Solution
from mlebook.typing import AnyArray, FloatArray

INVALID = "invalid_data"
STATUSES = ("ok", "boundary", "no_maximum", "not_identified", "not_converged", INVALID)


class Estimates(NamedTuple):
    """What is kept of m fits."""

    theta: FloatArray  # (m, p)
    se: FloatArray  # (m, p)
    loglik: FloatArray  # (m,)
    status: AnyArray  # (m,)
    message: AnyArray  # (m,)

    @classmethod
    def create(cls, problem: Problem, solution: Solution) -> "Estimates":
        """Extract the estimates from a solved batch."""
        loglik = problem.compute_loglik(solution.point, solution.value)
        return cls(solution.theta, solution.se, loglik, solution.status, solution.message)

    @classmethod
    def create_invalid(cls, m: int, p: int) -> "Estimates":
        """Return the results for m data sets that were not fitted."""
        status, message = np.full(m, INVALID, dtype=object), np.full(m, "", dtype=object)
        theta, se = np.full((2, m, p), np.nan)
        return cls(theta, se, np.full(m, np.nan), status, message)

    @classmethod
    def concatenate(cls, parts: Sequence["Estimates"]) -> "Estimates":
        """Join the results of several chunks."""
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    @property
    def known(self) -> FloatArray:
        """The (m, p) estimates, without the last iterates of searches that failed."""
        return np.where((self.status == "not_converged")[:, None], np.nan, self.theta)

    def to_table(
        self, labels: Sequence[str], index: Any = None, others: Mapping[str, Any] | None = None
    ) -> pd.DataFrame:
        """Return a table with a row for each fit."""
        values = [*self.theta.T, *self.se.T, self.loglik, self.status, self.message]
        columns = dict(zip(list_headings(labels), values, strict=True))
        return pd.DataFrame(columns | dict(others or {}), index=index)


def list_headings(labels: Sequence[str], others: Sequence[str] = ()) -> list[str]:
    """Return the columns of a table of fits, which must all differ."""
    names = [*labels, *(f"{label}_se" for label in labels), "loglik", "status", "message", *others]
    if repeated := [repr(name) for name, count in Counter(names).items() if count > 1]:
        raise ValueError(
            f"The table of fits would have two columns called {join_words(repeated)}. "
            "Rename the parameter, or the column of X, that has this name."
        )
    return names


def count_statuses(status: AnyArray) -> dict[str, int]:
    """Return how many fits have each status that occurs."""
    counts = Counter(status.tolist())
    return {name: counts[name] for name in STATUSES if counts[name]}


def format_counts(counts: Mapping[str, int]) -> str:
    """Return counts of statuses as text."""
    return ", ".join(f"{count} {status}" for status, count in counts.items())


def validate_one(problem: Problem, index: int) -> None:
    """Raise the error that `fit` would raise for one data set of a batch."""
    term = problem.term.take(slice(index, index + 1))
    term.with_data(term.data.remove_padding()).validate(problem.fixed)


def validate_function(batches: Iterable[Problem]) -> None:
    """Raise the error of a user's function that works on none of the data sets."""
    first_error = None
    for problem, index in ((part, i) for part in batches for i in range(part.count)):
        try:
            return validate_one(problem, index)
        except DataError:
            continue
        except Exception as error:
            first_error = first_error or error
    if first_error:
        raise first_error


def solve_batch(problem: Problem, start: FloatArray | None = None) -> Solution:
    """Validate and fit each data set. Any (p,) `start` is tried first in all of them."""
    m, p = problem.count, len(problem.free)
    solution = Solution.create(np.full((m, p), np.nan), np.full(m, np.nan))
    solution.status[:], is_valid = INVALID, np.ones(m, dtype=bool)
    try:
        suspects = np.flatnonzero(problem.term.find_suspects(problem.fixed))
    except Exception:  # a user's function may raise anything on some of the data sets
        suspects = np.arange(problem.count)
    for i in suspects.tolist():
        try:
            validate_one(problem, i)
        except Exception as error:
            kind = "" if isinstance(error, DataError) else f"{type(error).__name__}: "
            is_valid[i], solution.message[i] = False, f"{kind}{error}"
    if len(valid := np.flatnonzero(is_valid)):
        subset = problem if is_valid.all() else problem.take(valid)
        starts = None if start is None else np.tile(start, (len(valid), 1))
        solution.put(valid, solve(subset.with_term(subset.term.replace_unused_rows()), starts))
    return solution


def estimate_batch(problem: Problem, start: FloatArray | None = None) -> Estimates:
    """Return the estimates from `solve_batch`."""
    return Estimates.create(problem, solve_batch(problem, start))
