"""`Problem`: a term, its penalties and its fixed values. This is what is maximised."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from mlebook.data.function_caller import FunctionCaller
from mlebook.data.user_function import select_arguments
from mlebook.errors import join_words
from mlebook.estimation.function_validation import NO_DATA, check_prior, split_inputs
from mlebook.estimation.hierarchical import HierarchicalTerm
from mlebook.estimation.row_term import RowTerm
from mlebook.estimation.term import DirectFamily, Term
from mlebook.objectives.binding import read_rows
from mlebook.objectives.penalties import FirthPenalty, FunctionPenalty, PenalizedObjective
from mlebook.objectives.row_model import Predictor
from mlebook.objectives.spec import ModelSpec
from mlebook.optimize.objective import FixedObjective, Objective
from mlebook.parameters import Layout
from mlebook.typing import FloatArray, IndexArray, Selection, take_problems


class Prior:
    """A user's log prior, as a function of all the parameters."""

    def __init__(self, function: Callable[..., Any], layout: Layout) -> None:
        """Raise `ValueError` if `function` is not the logarithm of a prior density."""
        names = select_arguments(function, layout.shapes)
        self.indices = np.array([j for name in names for j in layout.indices[name].flat], np.intp)
        self.caller = FunctionCaller(function, layout.select(self.indices), ())
        check_prior(self.caller)

    def get_inputs(self, theta: FloatArray) -> dict[str, FloatArray]:
        """Split (m, k, p) points into the function's inputs."""
        return split_inputs(self.caller, theta[..., self.indices])

    def evaluate(self, theta: FloatArray, problems: Any = None) -> FloatArray:
        """Map (m, k, p) points to (m, k, 1) values."""
        return np.broadcast_to(self.caller(NO_DATA, self.get_inputs(theta)), (*theta.shape[:2], 1))


@dataclass(frozen=True, eq=False)
class Problem:
    """A batch of likelihoods, as functions of their free parameters."""

    term: Term
    name: str
    fixed: FloatArray  # (m or 1, all parameters), NaN where free
    priors: tuple[Prior, ...] = ()
    has_firth_penalty: bool = False

    @classmethod
    def read(cls, spec: ModelSpec, arguments: Mapping[str, Any]) -> "Problem":
        """Read one data set for a model, without validating its values."""
        if isinstance(spec.family, DirectFamily):
            if others := join_words(map(repr, arguments.keys() - {"y", "weights"})):
                raise TypeError(f"{spec.name} takes no data called {others}.")
            return cls.create(spec, spec.family.read(arguments))
        model, data = read_rows(spec, arguments)
        if spec.random_effects:
            return cls.create(spec, HierarchicalTerm.create(model, data))
        return cls.create(spec, RowTerm(model.layout, data, model))

    @classmethod
    def create(cls, spec: ModelSpec, term: Term) -> "Problem":
        """Add a model's fixed values and penalties to its term."""
        priors = tuple(Prior(function, term.layout) for function in spec.priors)
        fixed = term.layout.pack_partial(spec.fixed)[None]
        return cls(term, spec.name, fixed, priors, spec.has_firth_penalty)

    def validate(self) -> "Problem":
        """Return a single data set ready for fitting, or raise an error that names the cause."""
        self.term.validate(self.fixed)
        return self.with_term(self.term.replace_unused_rows())

    @cached_property
    def free(self) -> IndexArray:
        """The indices of the free parameters among all of the term's."""
        return np.flatnonzero(np.isnan(self.fixed[0]))

    @cached_property
    def layout(self) -> Layout:
        """The layout of the free parameters."""
        layout = self.term.layout
        return layout if len(self.free) == len(layout.labels) else layout.select(self.free)

    @property
    def count(self) -> int:
        """m, the number of problems."""
        return max(self.term.data.dataset_count, len(self.fixed))

    @property
    def observation_count(self) -> FloatArray:
        """The (m or 1,) numbers of rows, counting weights as repeats."""
        return sum((data.weight_sum for data in self.term.datasets), np.zeros(1))

    @property
    def is_penalized(self) -> bool:
        """Whether the objective is more than the log-likelihood."""
        return bool(self.priors) or self.has_firth_penalty

    @property
    def has_fractional_weights(self) -> bool:
        """Whether some weight is not a count, so that the sample size is unknown."""
        weights = [data.weights for data in self.term.datasets if data.weights is not None]
        return any((array % 1).any() for array in weights)

    @property
    def plain_term(self) -> RowTerm | None:
        """The term, if its family's exact conditions apply."""
        if isinstance(self.term, RowTerm) and self.term.is_plain and not self.is_penalized:
            return self.term
        return None

    def get_sigma_index(self) -> int | None:
        """Return the free index of sigma, if the exact theory of normal noise applies."""
        index = None if self.is_penalized else self.term.get_sigma_index()
        return None if index is None else self.find_free_index(index)

    def find_free_index(self, index: int) -> int | None:
        """Return the index among the free parameters of one of the term's, or None if fixed."""
        return int(self.free.searchsorted(index)) if index in self.free else None

    def list_free_coefficients(self) -> Iterator[tuple[Predictor, IndexArray, IndexArray]]:
        """Yield each linear predictor, the free indices of its coefficients, and their columns."""
        for predictor in self.term.list_linear_predictors():
            first, last = predictor.indices.start, predictor.indices.stop
            if len(indices := np.arange(*self.free.searchsorted([first, last]))):
                yield predictor, indices, self.free[indices] - first

    def with_term(self, term: Term) -> "Problem":
        """Return the problem with another term that has the same parameters."""
        return self if term is self.term else replace(self, term=term)

    def take(self, selection: Selection) -> "Problem":
        """Return some of the problems, which may repeat."""
        if self.count == 1:
            return self
        fixed = take_problems(self.fixed, selection)
        return replace(self, term=self.term.take(selection), fixed=fixed)

    def fix(self, indices: Sequence[int] | IndexArray, values: FloatArray) -> "Problem":
        """Return the problem with some free parameters fixed at (m or 1, len(indices)) values."""
        fixed = np.repeat(self.fixed, len(values) if len(self.fixed) == 1 else 1, axis=0)
        fixed[:, self.free[indices]] = values
        return replace(self, fixed=fixed)

    def expand(self, theta: FloatArray) -> FloatArray:
        """Add the fixed values to (m, k, free) or (m, free) points."""
        if len(self.free) == self.fixed.shape[1]:
            return theta
        whole = np.empty((*theta.shape[:-1], self.fixed.shape[1]))
        whole[:] = self.fixed[:, None] if theta.ndim == 3 else self.fixed
        whole[..., self.free] = theta
        return whole

    def restrict(self, objective: Objective) -> Objective:
        """Return an objective of all the parameters as one of the free parameters."""
        if len(self.free) == self.fixed.shape[1]:
            return objective
        return FixedObjective(objective, self.fixed, self.free)

    def build_objective(
        self, *, is_approximate: bool = False, is_penalized: bool = True
    ) -> Objective:
        """Assemble the log-likelihood, then the penalties, then the fixed values."""
        term = self.term
        objective = term.build_objective(np.isnan(self.fixed[0]), is_approximate=is_approximate)
        for prior in self.priors if is_penalized else ():
            variables = np.intersect1d(prior.indices, self.free).tolist()
            penalty = FunctionPenalty(prior.evaluate, term.layout, variables, 1)
            objective = PenalizedObjective(objective, penalty)
        if self.has_firth_penalty and is_penalized:
            (predictor,) = term.list_linear_predictors()
            objective = PenalizedObjective(objective, FirthPenalty(predictor, term.data))
        return self.restrict(objective)

    def evaluate_rows(self, theta: FloatArray) -> FloatArray:
        """Map (m, k, free) points to the (m, k, rows) log-likelihoods, without weights."""
        return self.term.evaluate_rows(self.expand(theta))

    def compute_loglik(self, point: FloatArray, value: FloatArray) -> FloatArray:
        """Return the (m,) log-likelihoods at points where the objective has these values."""
        if not self.is_penalized:
            return value
        loglik = self.build_objective(is_penalized=False).evaluate_at(point)
        return np.where(np.isfinite(loglik), loglik, value)

    def confirm(self, theta: FloatArray) -> bool:
        """Check every shortcut at (m, k, free) answers. Correct a wrong one and return False."""
        whole = self.expand(theta)
        verdicts = [prior.caller.confirm(NO_DATA, prior.get_inputs(whole)) for prior in self.priors]
        return self.term.confirm(whole) and all(verdicts)

    def compute_fingerprint(self, theta: FloatArray) -> FloatArray:
        """Return numbers that change if a function of the user's changes, at a (free,) point."""
        whole = self.expand(theta[None, None])
        values = [prior.evaluate(whole).ravel() for prior in self.priors]
        return np.concatenate([self.term.compute_fingerprint(whole[0, 0]), *values])

    def pack_point(self, values: Mapping[str, Any]) -> FloatArray:
        """Return the (free,) point that the user's values name, once it has been checked."""
        theta = self.term.pack_point(values, self.layout)
        if theta.ndim > 1 or np.isnan(theta).any():
            raise ValueError("Give each parameter one value, and not NaN.")
        self.layout.check_bounds(theta)
        self.term.check_point(self.expand(theta[None])[0])
        return theta

    def simulate(self, theta: FloatArray, count: int, rng: np.random.Generator) -> "Problem":
        """Return a batch of data sets that are simulated from a (free,) point."""
        points = np.tile(self.expand(theta[None]), (count, 1))
        return self.with_term(self.term.simulate(points, rng))
