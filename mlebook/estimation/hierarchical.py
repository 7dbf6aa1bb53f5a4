"""`HierarchicalTerm`: a `RowTerm` in which some parameters vary between groups."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product
from typing import Any, Self

import numpy as np

from mlebook.data.dataset import Dataset
from mlebook.errors import suggest_name
from mlebook.estimation.row_term import RowTerm
from mlebook.estimation.start_values import fill_missing, pack_user_starts
from mlebook.estimation.term import Limit
from mlebook.links import choose_link
from mlebook.objectives.censoring import Values
from mlebook.objectives.random_effects import MarginalObjective, RandomEffects
from mlebook.objectives.row_model import RowModel
from mlebook.objectives.row_sum import RowSumObjective
from mlebook.objectives.sampling import draw_responses
from mlebook.optimize.linalg import compute_axes, decouple, get_diagonal, multiply_vectors
from mlebook.parameters import POSITIVE, Layout, Parameter
from mlebook.typing import BoolArray, FloatArray, IndexArray

# The nodes for each effect, by the number of effects. Three are exact for a normal linear model.
NODE_COUNTS = {
    1: (7, 11, 17, 27, 43, 69),
    2: (3, 5, 7, 11, 15, 21, 29),
    3: (3, 5, 7, 9, 13),
    4: (3, 5, 7, 9),
}
# More nodes must change ℓ, the estimates (in standard errors) and the information by less.
MAX_LOGLIK_CHANGE, MAX_ESTIMATE_CHANGE, MAX_INFORMATION_CHANGE = 3e-4, 2e-3, 5e-3
NEGLIGIBLE_LOGLIK_CHANGE = 1e-6  # summed over groups; the derivatives then need no check
MAX_TOLERATED_ERROR = 0.02  # of ℓ with the most nodes; a larger error is not_converged
UNMEASURED_ERROR = 1e-2  # assumed until the first check
LINKED_SD_RANGE = (0.05, 1)  # of a start on a log or logit scale; beyond it, the scores mislead
MIN_EXCESS_VARIANCE = 0.25  # of the scores, relative to chance, so that a start is not near 0
# For one effect: its standard deviation as a fraction of the ordinary start, and its correlations.
OTHER_STARTS = ((0.5, 0.5), (0.5, -0.5), (0.01, 0.0))


@dataclass(eq=False)
class Quadrature:
    """The node count that these data have needed so far, and the measured error of ℓ."""

    node_counts: tuple[int, ...]  # the first is in use, and the second checks it
    error: float = UNMEASURED_ERROR


@dataclass(frozen=True, eq=False)
class HierarchicalTerm(RowTerm):
    """A model with random effects. Its units are the groups."""

    effects: RandomEffects
    quadrature: Quadrature

    is_unimodal = needs_multistart = is_plain = False
    has_quadrature = True

    @classmethod
    def create(cls, model: RowModel, data: Dataset) -> "HierarchicalTerm":
        """Add the effects' standard deviations and correlations to the model's parameters."""
        assert model.spec.random_effects is not None
        (names, _, is_correlated), base = model.spec.random_effects, model.layout
        for name in set(names) - set(base.labels):
            suggestion = suggest_name(name, base.labels)
            raise ValueError(f"There is no parameter {name!r} to vary. {suggestion}")
        indices = [base.get_index(name) for name in names]
        links = [choose_link(base.lower[j], base.upper[j]) for j in indices]
        effects = RandomEffects(indices, links, len(base.labels), is_correlated)
        parameters = {f"{name}_sd": POSITIVE for name in names}
        for i, j in effects.pairs:
            parameters[f"corr[{names[i]},{names[j]}]"] = Parameter(0.0, lower=-1, upper=1)
        for name in parameters.keys() & base.labels:
            raise ValueError(f"The model would have two parameters called {name!r}. Rename one.")
        added = Layout.from_parameters(parameters)
        table = np.hstack([[part.start, part.lower, part.upper] for part in (base, added)])
        layout = Layout(base.shapes | added.shapes, base.labels + added.labels, *table)
        layout = replace(layout, terms=base.terms)
        return cls(layout, data, model, effects, Quadrature(NODE_COUNTS[len(names)]))

    def list_varying_indices(self) -> list[int]:
        return self.effects.indices

    def get_sigma_index(self) -> None:
        return None

    def pool(self) -> RowTerm:
        """Return the same model with no variation between groups."""
        spec, added = self.model.spec, self.layout.labels[self.effects.first_sd_index :]
        starts = {name: value for name, value in spec.starts.items() if name not in added}
        model = replace(self.model, spec=replace(spec, starts=starts))
        return RowTerm(model.layout, self.data, model)

    def build_objective(self, is_free: Any, *, is_approximate: bool = False) -> MarginalObjective:
        is_variable = is_free | np.isin(np.arange(len(self.layout.labels)), self.effects.indices)
        conditional = RowSumObjective(self.model, self.data, is_variable)
        node_count = self.quadrature.node_counts[0]
        objective = MarginalObjective(conditional, self.effects, self.layout, node_count)
        return objective.replace(noise=self.quadrature.error)

    def evaluate_rows(self, theta: FloatArray) -> FloatArray:
        return self.build_objective(is_free=False).evaluate_groups(theta)

    def estimate_start(self, pooled: FloatArray, fixed: FloatArray) -> FloatArray:
        """Extend (m, p) pooled estimates by standard deviations based on the groups' scores."""
        (m, p), q, layout = pooled.shape, len(self.effects.indices), self.model.layout
        theta = np.tile(self.layout.start, (m, 1))
        is_usable = (pooled > layout.lower) & (pooled < layout.upper)
        theta[:, :p] = np.where(is_usable, pooled, self.propose_starts(fixed)[:, 0, :p])
        # With L = I and z = 0, the integrand's derivatives are the groups' own, plus the prior's.
        objective, sums = self.build_objective(np.isnan(fixed[0])), np.zeros((m, q, 3))
        for integrand, (problems, _, _) in objective.list_integrands(theta[:, None]):
            derivatives = integrand.compute_derivatives(np.zeros((len(problems), q)))
            information = np.abs(get_diagonal(derivatives.information) - 1)
            terms = np.dstack([derivatives.score**2, information, information**2])
            np.add.at(sums, problems, np.nan_to_num(terms, posinf=0))
        # A group's score has variance I + sd² I², where I is its information.
        squared_scores, information, squared_information = np.moveaxis(sums, 2, 0)
        excess = np.maximum(squared_scores - information, MIN_EXCESS_VARIANCE * information)
        sd = np.nan_to_num(np.sqrt(excess / squared_information), nan=1, posinf=1)
        is_linked = [link.name != "identity" for link in self.effects.links]
        theta[:, p : p + q] = np.where(is_linked, sd.clip(*LINKED_SD_RANGE), sd)
        given = pack_user_starts(self.model.spec, self.layout)
        theta[:, p:] = fill_missing(given[p:], theta[:, p:])
        return fill_missing(fixed, theta)

    def vary_correlations(self, theta: FloatArray, fixed: FloatArray) -> FloatArray:
        """Return (m, starts, p) points that try each effect near 0, and with both signs.

        Beside a standard deviation of 0, the slope of ℓ has the sign of that effect's correlations.
        So each sign can have a maximum of its own, and a search that reaches 0 stays there.
        """
        first, count = self.effects.first_sd_index, len(self.effects.indices)
        ordinary, starts = self.estimate_start(theta[:, :first], fixed), []
        for i, (fraction, correlation) in product(range(count), OTHER_STARTS):
            start = np.hstack([ordinary[:, :first], theta[:, first:]])
            start[:, first + i] = fraction * ordinary[:, first + i]
            start[:, first + count :] = [correlation * (i in pair) for pair in self.effects.pairs]
            starts.append(fill_missing(fixed, start))
        return np.stack(starts, axis=1)

    def list_limits(self) -> Iterator[Limit]:
        yield from super().list_limits()
        first, count = self.effects.first_sd_index, len(self.effects.indices)
        for i in range(count):
            idle = [first + count + j for j, pair in enumerate(self.effects.pairs) if i in pair]
            message = (
                "The groups differ no more than chance would make them, so "
                f"{self.layout.labels[first + i]} is 0. A standard error does not apply there; use "
                "a profile interval."
            )
            yield Limit(first + i, 0.0, message, idle)

    def compute_slack(self, theta: FloatArray) -> FloatArray | None:
        if len(self.effects.pairs) < 2:
            return None
        count = len(self.effects.indices)
        correlations = np.tile(np.eye(count), (*theta.shape[:2], 1, 1))
        for j, (a, b) in enumerate(self.effects.pairs, self.effects.first_sd_index + count):
            correlations[..., a, b] = correlations[..., b, a] = theta[..., j]
        return np.linalg.det(correlations)[..., None]

    def describe_slack(self, is_active: BoolArray) -> str:
        return "The correlation matrix is singular: one effect is a combination of the others."

    def confirm(self, theta: FloatArray) -> bool:
        return super().confirm(theta) and self._confirm_quadrature(theta)

    def describe_inaccuracy(self) -> str:
        if self.quadrature.error <= MAX_TOLERATED_ERROR:
            return ""
        return (
            "The integral over the random effects is not accurate: with "
            f"{self.quadrature.node_counts[0]} nodes for each, more still change the "
            f"log-likelihood by {self.quadrature.error:.2g}. Use fewer effects, or a prior on any "
            "standard deviation that is very large."
        )

    def _confirm_quadrature(self, theta: FloatArray) -> bool:
        """Compare with more nodes, and adopt them if the answers change."""
        (m, k, p), state = theta.shape, self.quadrature
        term = self.take(np.arange(m).repeat(k)) if k > 1 else self
        objective, theta = term.build_objective(is_free=True), theta.reshape(m * k, p)
        rules = [objective.replace(node_count=count) for count in state.node_counts[:2]]
        coarse, fine = (rule.evaluate_rows(theta[:, None])[:, 0] for rule in rules)
        changes = np.nan_to_num(fine - coarse, posinf=0, neginf=0)
        state.error = float(np.abs(changes.sum(axis=1)).max())
        inexact = np.flatnonzero(np.abs(changes).sum(axis=1) > NEGLIGIBLE_LOGLIK_CHANGE)
        if len(state.node_counts) == 2 or not len(inexact):
            return True
        rules, is_close = [rule.take(inexact) for rule in rules], state.error <= MAX_LOGLIK_CHANGE
        if is_close and self._have_equal_derivatives(rules, theta[inexact]):
            return True
        state.node_counts = state.node_counts[1:]
        return False

    def _have_equal_derivatives(self, rules: list[MarginalObjective], theta: FloatArray) -> bool:
        """Return whether two rules give the same estimates and information near (m, p) points."""
        coarse, fine = (rule.compute_derivatives(theta) for rule in rules)
        is_at_bound = (theta <= self.layout.lower) | (theta >= self.layout.upper)
        axes = compute_axes(decouple(fine.information, is_at_bound)) * ~is_at_bound[:, None]
        score_change = np.nan_to_num(fine.score - coarse.score)
        shift = np.linalg.norm(multiply_vectors(axes, score_change), axis=1)
        change = np.abs(axes @ np.nan_to_num(fine.information - coarse.information) @ axes.mT)
        return not ((shift > MAX_ESTIMATE_CHANGE).any() or (change > MAX_INFORMATION_CHANGE).any())

    def get_row_weights(self) -> FloatArray:
        return 1.0 * (np.bincount(self.data.group_codes) > 0)[None]

    def get_unit_codes(self) -> IndexArray | None:
        return None

    def require_independent(self, purpose: str) -> None:
        return

    def reweight_units(self, frequencies: FloatArray) -> Self:
        columns = {"group_weight": frequencies[:, self.data.group_codes]}
        return self.with_data(self.data.with_columns(columns))

    def shift_predictors(self, data: Dataset, predictors: Values, effects: FloatArray) -> Any:
        """Add (m, k, n or 1, q) effects, on the link scale, to the predictors of these rows."""
        shifted = dict(predictors)
        for i, (j, link) in enumerate(zip(self.effects.indices, self.effects.links, strict=True)):
            (predictor,), change = self.model.select_predictors([j]), effects[..., i]
            if (X := data.columns.get(predictor.matrix_key)) is not None:
                change = change * X[:, None, :, j - predictor.indices.start]
            shifted[predictor.name] = link.invert(link.apply(shifted[predictor.name]) + change)
        return shifted

    def draw(self, theta: FloatArray, rng: np.random.Generator) -> FloatArray:
        codes = self.data.group_codes
        z = rng.standard_normal((len(theta), codes.max() + 1, len(self.effects.indices)))
        effects = (z @ self.effects.compute_factor_matrix(theta).mT)[:, None, codes]
        predictors = self.model.compute_predictors(self.data, theta[:, None])
        predictors = self.shift_predictors(self.data, predictors, effects)
        return draw_responses(self.model, self.data, predictors, rng, len(theta))

    def find_conditional_modes(self, theta: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return the (m, k, groups, q) modes of the effects, and their (..., q, q) axes."""
        shape = (*theta.shape[:2], len(self.model.group_levels), len(self.effects.indices))
        modes, axes = np.zeros(shape), np.zeros((*shape, shape[-1]))
        for chunk in self.build_objective(is_free=False).find_modes(theta):
            modes[chunk.cells] = multiply_vectors(chunk.integrand.factor, chunk.modes)
            axes[chunk.cells] = chunk.axes @ chunk.integrand.factor.mT
        return modes, axes
