"""Check that likelihoods are of the same observations, measured in the same way."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mlebook.estimation.conditioning import count_identified
from mlebook.estimation.joint import JointTerm
from mlebook.estimation.problem import Problem
from mlebook.estimation.row_term import RowTerm
from mlebook.estimation.term import Term
from mlebook.objectives import censoring
from mlebook.optimize.solution import Solution


def list_terms(problem: Problem) -> list[Term]:
    """Return the term of each data set of a joint likelihood, or else the only term."""
    term = problem.term
    return [part.term for part in term.parts] if isinstance(term, JointTerm) else [term]


def require_fewer_parameters(full: Problem, reduced: Problem) -> int:
    """Return how many more parameters the full model has, and refuse fits in the wrong order."""
    counts = [int(count_identified(problem)[0]) for problem in (full, reduced)]
    if counts[1] >= counts[0]:
        raise ValueError(
            f"The second fit must have fewer parameters than the first; got {counts[0]}, then "
            f"{counts[1]}. Put the full model first. If neither is nested in the other, use "
            "mle.compare."
        )
    return counts[0] - counts[1]


def require_same_data(fits: Sequence[tuple[Problem, Solution]], purpose: str) -> None:
    """Refuse fits whose data differ, or that mix probabilities with densities."""
    seen: dict[tuple[int, str], tuple[str, Any]] = {}
    kinds: dict[bool | None, str] = {}
    for problem, solution in fits:
        terms = list_terms(problem)
        observations = {(0, "the number of data sets"): len(terms)}
        for i, term in enumerate(terms):
            observations |= {(i, key): value for key, value in _describe(term).items()}
        for key, value in observations.items():
            other_name, expected = seen.setdefault(key, (problem.name, value))
            if not np.array_equal(value, expected):
                raise ValueError(
                    f"{purpose} needs fits to the same data, row for row, but those of "
                    f"{other_name} and {problem.name} differ in {key[1]}. To transform y, use a "
                    "model of y itself, such as LogNormal in place of Normal for log y."
                )
        point = problem.expand(solution.point[:, None])[0, 0]
        kinds[problem.term.is_discrete(point)] = problem.name
    if True in kinds and False in kinds:
        raise ValueError(
            f"{purpose} cannot weigh {kinds[True]} against {kinds[False]}: one gives probabilities "
            "and the other densities, which change with the units of y."
        )


def _describe(term: Term) -> dict[str, Any]:
    columns, zeros = term.data.columns, np.zeros((1, term.data.row_count))
    y = term.present(term.data.y[0]) if term.family is None else term.data.y[0]
    description: dict[str, Any] = {"y": np.squeeze(y), "weights": term.data.get_weights()}
    description |= {key: columns[key] for key in columns.keys() & {"trials"}}
    # A user's log-density may handle censoring itself, under other names.
    if isinstance(term, RowTerm) and not any(node.is_log_density for node in term.model.functions):
        is_exact, _, upper = censoring.get_intervals(term.family, columns)
        description["censoring"] = np.where(is_exact, 0, upper) + zeros
        description["truncation"] = [limit + zeros for limit in censoring.get_truncation(columns)]
    return description
