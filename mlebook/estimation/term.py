"""`Term`: the log-likelihood of some data, and everything that the library asks of one."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from mlebook.data.dataset import Dataset
from mlebook.data.validation import Violation, list_missing_values, raise_violations
from mlebook.families.base import Family
from mlebook.objectives.row_model import Predictor
from mlebook.optimize.objective import Objective
from mlebook.optimize.solution import Solution
from mlebook.parameters import Layout
from mlebook.typing import AnyArray, BoolArray, FloatArray, IndexArray, Selection

MAX_EXPANDED_ROW_COUNT = 10_000_000  # that weights may be written out into


class Limit(NamedTuple):
    """A bound at which the model is still a distribution, by indices into `theta`."""

    parameter_index: int
    value: float
    message: str
    idle_indices: list[int]


@dataclass(frozen=True, eq=False)
class Term(ABC):
    """A model with a batch of data sets, as a function of all its parameters.

    Its *units* are the independent contributions to the log-likelihood: rows, series or groups.
    """

    layout: Layout
    data: Dataset

    is_unimodal = False  # every local maximum is global
    needs_multistart = False
    has_curve = False  # a user's function gives a parameter, so Gauss–Newton serves the search
    has_quadrature = False  # the log-likelihood is an approximation, which `confirm` refines

    @property
    def family(self) -> Family | None:
        """The distribution that every row follows, if there is one."""
        return None

    @property
    def datasets(self) -> list[Dataset]:
        """The data of each likelihood that this one is the sum of."""
        return [self.data]

    def with_data(self, data: Dataset) -> Self:
        """Return the same model on other data."""
        return self if data is self.data else replace(self, data=data)

    def take(self, selection: Selection) -> Self:
        """Return some of the data sets."""
        return self.with_data(self.data.take(selection))

    @abstractmethod
    def evaluate_rows(self, theta: FloatArray) -> FloatArray:
        """Map (m, k, p) points to (m, k, rows) log-likelihoods, without weights."""

    @abstractmethod
    def draw(self, theta: FloatArray, rng: np.random.Generator) -> FloatArray:
        """Return (count, n, ...) responses from (count, p) points, on a single design."""

    @abstractmethod
    def build_objective(self, is_free: BoolArray, *, is_approximate: bool = False) -> Objective:
        """Return the log-likelihood. Its derivatives need be right only in the free parameters."""

    # Validation

    def list_violations(self) -> Iterator[Violation]:
        """Yield the rules for the data, with the cells that break them."""
        return list_missing_values(self.data)

    def validate(self, fixed: FloatArray) -> None:
        """Raise an error that names the cause if a single data set cannot be fitted."""
        raise_violations(self.data, self.list_violations())

    def find_suspects(self, fixed: FloatArray) -> BoolArray:
        """Return an (m,) mask of the data sets that `validate` might refuse."""
        is_suspect = np.zeros(self.data.dataset_count, dtype=bool)
        for _, _, is_broken in self.list_violations():
            if is_broken.any():
                is_suspect |= is_broken.reshape(len(is_broken), -1).any(axis=1)
        return is_suspect

    def replace_unused_rows(self) -> Self:
        """Return the term with each row of weight 0 replaced, as `Dataset` requires."""
        data = self.data
        return self if data.weights is None else self.with_data(data.reweight(data.weights))

    def pack_point(self, values: Mapping[str, Any], layout: Layout) -> FloatArray:
        """Return the point that the user's values name, in the `layout` of the free parameters."""
        return layout.pack(values)

    def check_point(self, theta: FloatArray) -> None:
        """Raise `ValueError` if a (p,) point breaks a constraint between parameters."""
        return

    # Solving

    def propose_starts(self, fixed: FloatArray, *, is_warm: bool = False) -> FloatArray:
        """Return (m or 1, starts, p) starts, given (m or 1, p) values that are NaN where free.

        If `is_warm`, the search follows a nearby maximum, as in a profile. Starts that a family
        marks "is_remote" lead to unrelated maxima, and are then left out.
        """
        return self.layout.start[None, None]

    def list_linear_predictors(self) -> list[Predictor]:
        """Return the parameters that follow a formula."""
        return []

    def list_varying_indices(self) -> list[int]:
        """Return the indices of the parameters that have random effects."""
        return []

    def get_sigma_index(self) -> int | None:
        """Return the index of sigma if the noise is normal with one sigma, and fully observed."""
        return None

    def list_limits(self) -> Iterable[Limit]:
        """Return the bounds at which the maximum may lie although no finite step reaches them."""
        return ()

    def compute_slack(self, theta: FloatArray) -> FloatArray | None:
        """Return (m, k, c) quantities that must not be negative, though no bound ensures it."""
        return None

    def describe_slack(self, is_active: BoolArray) -> str:
        """Return what it means that the (c,) active quantities are 0."""
        return "A constraint between the parameters is active."

    def confirm(self, theta: FloatArray) -> bool:
        """Check every shortcut at (m, k, p) answers. Correct a wrong one and return False."""
        return True

    def describe_inaccuracy(self) -> str:
        """Return why the log-likelihood is too inaccurate to report, or "" if it is not."""
        return ""

    def compute_fingerprint(self, theta: FloatArray) -> FloatArray:
        """Return numbers that change if a function of the user's changes, at a (p,) point."""
        return np.zeros(0)

    def get_hidden_error(self) -> str:
        """Return the last exception of a user's function that was taken for a domain error."""
        return ""

    # Inference and resampling

    def get_row_weights(self) -> FloatArray:
        """Return the (m or 1, rows) weights that go with `evaluate_rows`."""
        return self.data.get_weights()

    def get_unit_codes(self) -> IndexArray | None:
        """Return the unit of each row of `evaluate_rows`, or None if each row is a unit."""
        return None

    def require_independent(self, purpose: str) -> None:
        """Raise `ValueError` unless the units are independent."""
        return

    def is_discrete(self, theta: FloatArray) -> bool | None:
        """Return whether the rows have probabilities and not densities, or None if unknown."""
        return None

    def present(self, y: FloatArray) -> AnyArray:
        """Return responses as the user would hold them."""
        return y

    def predict(self, data: Dataset, theta: FloatArray) -> FloatArray:
        """Map (m, k, p) points to the (m, k, n) means at these rows."""
        raise ValueError("This model has no single mean to predict. Use fit.derive.")

    def simulate(self, theta: FloatArray, rng: np.random.Generator) -> Self:
        """Return a batch with one simulated data set for each of the (count, p) points."""
        return self.with_responses([self.draw(theta, rng)])

    def with_responses(self, responses: list[FloatArray]) -> Self:
        """Return a batch with new, uncensored (m, n, ...) responses for each of `datasets`."""
        return self.with_data(self.data.with_columns({"y": responses[0]}))

    def expand_weights(self, purpose: str) -> Self:
        """Return a single data set with repeated rows in place of weights."""
        if self.data.weights is None:
            return self
        if self.data.weight_sum[0] > MAX_EXPANDED_ROW_COUNT:
            raise ValueError(
                f"{purpose} writes out weighted rows, up to {MAX_EXPANDED_ROW_COUNT:,} of them; "
                f"these weights add up to {self.data.weight_sum[0]:,.0f}."
            )
        rows = np.repeat(np.arange(self.data.row_count), self.data.weights[0].astype(np.intp))
        return self.with_data(replace(self.data.select_rows(rows), weights=None))

    def get_unit_frequencies(self) -> list[IndexArray]:
        """Return how often each unit was seen, in one array for each data set of a joint fit."""
        codes = self.get_unit_codes()
        frequencies = self.get_row_weights()[0] if codes is None else np.ones(codes.max() + 1)
        return [frequencies.astype(np.intp)]

    def reweight_units(self, frequencies: FloatArray) -> Self:
        """Return a batch in which the units have these (m, units) frequencies."""
        if (codes := self.get_unit_codes()) is None:
            return self.with_data(self.data.reweight(frequencies))
        return self.with_data(replace(self.data, weights=frequencies[:, codes]))


class DirectObjective(Objective):
    """The log-likelihood of a term that only evaluates its rows."""

    def __init__(self, term: Term) -> None:
        self.term, self.lower, self.upper = term, term.layout.lower[None], term.layout.upper[None]

    def take(self, selection: Selection) -> Self:
        return self.replace(term=self.term.take(selection))

    def evaluate(self, theta: FloatArray) -> FloatArray:
        return self.term.data.sum_rows(self.term.evaluate_rows(theta))


class DirectTerm(Term):
    """A term with data-dependent parameters, equality constraints and its own solver."""

    def build_objective(self, is_free: BoolArray, *, is_approximate: bool = False) -> Objective:
        return DirectObjective(self)

    @abstractmethod
    def solve(
        self, fixed: FloatArray, start: FloatArray | None, *, lists_maxima: bool = False
    ) -> Solution:
        """Maximise each data set, given (m or 1, p) values that are NaN where free.

        The solution covers all p parameters. Any (m, p) `start` is a nearby maximum. With
        `lists_maxima`, the runs to lower maxima are finished too, which can double the time.
        """


class DirectFamily(Family):
    """The family of a `DirectTerm`. No formula, function, prior or censoring can be added to it."""

    parameters = {}

    def logpdf(self, y: FloatArray, **values: Any) -> FloatArray:
        raise ValueError(f"{self!r} cannot be part of another model.")

    @abstractmethod
    def read(self, arguments: Mapping[str, Any]) -> DirectTerm:
        """Return the term for "y" and any "weights"."""

    @abstractmethod
    def build_blank(self, row_count: int, values: Mapping[str, Any]) -> DirectTerm:
        """Return a term with a blank y, whose layout suits the parameters' `values`."""
