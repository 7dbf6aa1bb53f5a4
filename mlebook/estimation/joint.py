"""The sum of the log-likelihoods of independent data sets, which share parameters by name."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self, cast

import numpy as np

from mlebook.data.dataset import Dataset
from mlebook.estimation.problem import Problem
from mlebook.estimation.row_term import RowTerm
from mlebook.estimation.start_values import fill_missing
from mlebook.estimation.term import Limit, Term
from mlebook.objectives.row_model import RowModel
from mlebook.optimize.finite_differences import Derivatives
from mlebook.optimize.objective import Objective
from mlebook.parameters import Layout, Parameter
from mlebook.typing import BoolArray, FloatArray, IndexArray, Selection


class JointObjective(Objective):
    """The sum of objectives, each a function of some of the parameters."""

    def __init__(self, parts: list[Objective], indices: list[IndexArray], layout: Layout) -> None:
        self.parts, self.indices = parts, indices
        self.lower, self.upper = layout.lower[None], layout.upper[None]
        self.has_chain_rule = all(part.has_chain_rule for part in parts)
        self.is_exact = all(part.is_exact for part in parts)
        self.may_cancel = any(part.may_cancel for part in parts)
        self.noise = sum(part.noise for part in parts)
        self.may_be_unbounded = any(part.may_be_unbounded for part in parts)

    def take(self, selection: Selection) -> Self:
        return self.replace(parts=[part.take(selection) for part in self.parts])

    def evaluate(self, theta: FloatArray) -> FloatArray:
        values = [part.evaluate(theta[..., own]) for part, own in zip(self.parts, self.indices)]
        return np.sum(values, axis=0)

    def evaluate_rows(self, theta: FloatArray) -> FloatArray | None:
        rows = [part.evaluate_rows(theta[..., own]) for part, own in zip(self.parts, self.indices)]
        return np.concatenate(cast(list[FloatArray], rows), axis=2)

    def compute_derivatives(
        self, theta: FloatArray, previous: Derivatives | None = None, step_scale: float = 0
    ) -> Derivatives:
        if not self.has_chain_rule:
            return super().compute_derivatives(theta, previous, step_scale)
        m, p = theta.shape
        total = Derivatives(np.zeros(m), np.zeros((m, p)), np.zeros((m, p, p)))
        for part, own in zip(self.parts, self.indices, strict=True):
            value, score, information, _ = part.compute_derivatives(theta[:, own], None, step_scale)
            total.value[:] += value
            total.score[:, own] += score
            total.information[:, own[:, None], own] += information
        return total


@dataclass(frozen=True, eq=False)
class JointTerm(Term):
    """Several problems. `data` is that of the first, and gives the size of the batch."""

    parts: tuple[Problem, ...]
    indices: list[IndexArray]  # of each part's free parameters

    needs_multistart = True  # data sets that disagree can each have a maximum

    @property
    def terms(self) -> list[Term]:
        """The term of each part."""
        return [part.term for part in self.parts]

    @property
    def datasets(self) -> list[Dataset]:
        return [term.data for term in self.terms]

    def _with_terms(self, terms: Iterable[Term]) -> Self:
        parts = tuple(map(Problem.with_term, self.parts, terms))
        return replace(self, data=parts[0].term.data, parts=parts)

    def _map_parts(self, method: Callable[..., Any], theta: FloatArray) -> Iterator[Any]:
        """Apply a method of `Problem` to each part, at that part's own elements of `theta`."""
        return (method(part, theta[..., own]) for part, own in zip(self.parts, self.indices))

    def take(self, selection: Selection) -> Self:
        return self._with_terms(term.take(selection) for term in self.terms)

    def evaluate_rows(self, theta: FloatArray) -> FloatArray:
        return np.concatenate([*self._map_parts(Problem.evaluate_rows, theta)], axis=2)

    def build_objective(self, is_free: BoolArray, *, is_approximate: bool = False) -> Objective:
        parts = [part.build_objective(is_approximate=is_approximate) for part in self.parts]
        return JointObjective(parts, self.indices, self.layout)

    def find_suspects(self, fixed: FloatArray) -> BoolArray:
        return np.zeros(self.data.dataset_count, dtype=bool)

    def replace_unused_rows(self) -> Self:
        return self

    def propose_starts(self, fixed: FloatArray, *, is_warm: bool = False) -> FloatArray:
        """Return one start for each part, in which that part decides the shared parameters."""
        lower, upper, count = self.layout.lower, self.layout.upper, len(self.parts)
        starts = np.tile(self.layout.start, (self.data.dataset_count, count, 1))
        proposals = [part.term.propose_starts(part.fixed)[:, 0, part.free] for part in self.parts]
        for i in range(count):
            for j in [*range(count), i]:
                own, proposal = self.indices[j], proposals[j]
                is_inside = (proposal > lower[own]) & np.isfinite(proposal)
                starts[:, i, own] = np.where(is_inside, proposal, starts[:, i, own])
        return fill_missing(fixed[:, None], starts.clip(lower, upper))

    def get_sigma_index(self) -> int | None:
        own = [part.get_sigma_index() for part in self.parts]
        shared = {None if j is None else int(indices[j]) for j, indices in zip(own, self.indices)}
        return shared.pop() if len(shared) == 1 else None

    def list_limits(self) -> Iterator[Limit]:
        for part, own in zip(self.parts, self.indices, strict=True):
            for index, value, message, _ in part.term.list_limits():
                if value == np.inf and (j := part.find_free_index(index)) is not None:
                    yield Limit(int(own[j]), value, message, [])

    def confirm(self, theta: FloatArray) -> bool:
        return all(self._map_parts(Problem.confirm, theta))

    def describe_inaccuracy(self) -> str:
        return next(filter(None, (term.describe_inaccuracy() for term in self.terms)), "")

    def compute_fingerprint(self, theta: FloatArray) -> FloatArray:
        return np.concatenate([*self._map_parts(Problem.compute_fingerprint, theta)])

    def get_row_weights(self) -> FloatArray:
        return np.hstack([term.get_row_weights() for term in self.terms])

    def get_unit_codes(self) -> IndexArray | None:
        if all(term.get_unit_codes() is None for term in self.terms):
            return None
        pieces, first = [], 0
        for term in self.terms:
            if (codes := term.get_unit_codes()) is None:
                codes = np.arange(term.get_row_weights().shape[1])
            pieces.append(first + codes)
            first += codes.max() + 1
        return np.concatenate(pieces)

    def require_independent(self, purpose: str) -> None:
        for term in self.terms:
            term.require_independent(purpose)

    def draw(self, theta: FloatArray, rng: np.random.Generator) -> FloatArray:
        advice = "Use the model of one data set."
        raise ValueError(f"A joint likelihood has no single response. {advice}")

    def simulate(self, theta: FloatArray, rng: np.random.Generator) -> Self:
        points = self._map_parts(Problem.expand, theta)
        return self._with_terms(term.simulate(own, rng) for term, own in zip(self.terms, points))

    def with_responses(self, responses: list[FloatArray]) -> Self:
        return self._with_terms(term.with_responses([y]) for term, y in zip(self.terms, responses))

    def expand_weights(self, purpose: str) -> Self:
        return self._with_terms(term.expand_weights(purpose) for term in self.terms)

    def get_unit_frequencies(self) -> list[IndexArray]:
        return [term.get_unit_frequencies()[0] for term in self.terms]

    def reweight_units(self, frequencies: FloatArray) -> Self:
        ends = np.cumsum([len(own) for own in self.get_unit_frequencies()])
        pieces = np.split(frequencies, ends[:-1], axis=1)
        return self._with_terms(term.reweight_units(own) for term, own in zip(self.terms, pieces))


def _check_codings(models: list[RowModel]) -> None:
    """Refuse shared coefficients that would mean different things in different data sets."""
    states: dict[tuple[str, str], str] = {}
    for model in models:
        for name, _, link, coding in model.linear_predictors:
            assert coding is not None
            for subject, state in {"link": link.name, **coding.learned_state}.items():
                if states.setdefault((name, subject), state) != state:
                    raise ValueError(
                        f"The likelihoods share the coefficients of {name}, but the {subject} "
                        "differs between them. Use one link, categoricals with the same first "
                        "level, and columns that are transformed before the table is split."
                    )


def _check_groups(models: list[RowModel]) -> None:
    """Refuse a group that would get an independent random effect in each data set."""
    groups: Counter[tuple[str, Any]] = Counter()
    for model in models:
        if effects := model.spec.random_effects:
            groups.update((effects.by, label) for label in model.group_levels)
    for (by, label), count in groups.items():
        if count > 1:
            raise ValueError(
                f"The data sets of a joint likelihood are independent, but {by} {label!r} is in "
                f"{count} of them. Fit one table, or give different groups different labels."
            )


def _merge_layouts(layouts: list[Layout]) -> Layout:
    """Lay out every parameter once. A shared one must keep to every one of its ranges."""
    parameters: dict[str, Parameter] = {}
    for layout in layouts:
        for name, own in layout.indices.items():
            start, lower, upper = layout.start[own], layout.lower[own], layout.upper[own]
            if other := parameters.get(name):
                if (shape := np.shape(other.start)) != start.shape:
                    raise ValueError(f"{name} has the shapes {shape} and {start.shape}.")
                lower, upper = np.maximum(lower, other.lower), np.minimum(upper, other.upper)
                is_inside = (other.start > lower) & (other.start < upper)
                start = np.where(is_inside, other.start, start).clip(lower, upper)
            parameters[name] = Parameter(start, lower=lower, upper=upper)
    terms = {term: labels for layout in layouts for term, labels in layout.terms.items()}
    return Layout.from_parameters(parameters, terms=terms)


def join_problems(problems: Sequence[Problem]) -> Problem:
    """Return the joint likelihood of independent data sets."""
    parts, models = list[Problem](), []
    for problem in problems:
        parts += problem.term.parts if isinstance(problem.term, JointTerm) else [problem]
    for part in parts:
        if not isinstance(part.term, RowTerm) or part.is_penalized:
            raise ValueError(
                f"{part.name} cannot be part of a joint likelihood, because it has a prior, a "
                "penalty or constrained parameters. Add a prior as a likelihood of its own, such "
                "as one normal row."
            )
        models.append(part.term.model)
    _check_codings(models)
    _check_groups(models)
    layout = _merge_layouts([part.layout for part in parts])
    indices = [np.fromiter(map(layout.get_index, part.layout.labels), np.intp) for part in parts]
    term = JointTerm(layout, parts[0].term.data, tuple(parts), indices)
    name = " + ".join(part.name for part in parts)
    return Problem(term, name, np.full((1, len(layout.labels)), np.nan))
