"""The mean, a parameter, a quantile or a survival probability, as a function of the parameters."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import product
from numbers import Real
from typing import Any

import numpy as np
from numpy.polynomial.hermite_e import hermegauss

from mlebook.data.conversion import to_factor
from mlebook.data.dataset import Dataset
from mlebook.errors import suggest_name
from mlebook.estimation.hierarchical import HierarchicalTerm
from mlebook.estimation.problem import Problem
from mlebook.estimation.row_term import RowTerm
from mlebook.links import Link, choose_link
from mlebook.typing import FloatArray

EFFECT_CHOICES = ("group", "median", "average")
AVERAGING_NODE_COUNTS = {1: 41, 2: 17, 3: 9, 4: 7}  # by the number of random effects
EFFECT_STEP = 1e-3  # in conditional standard deviations, for the slope in a group's effect


@dataclass(frozen=True, eq=False)
class Prediction:
    """What is predicted at some rows, as a function of the free parameters."""

    problem: Problem
    data: Dataset
    parameter: str | None = None
    quantile: float | None = None
    effects: str = "median"
    survival: float | None = None  # the value that y is to exceed

    @classmethod
    def create(
        cls,
        problem: Problem,
        new_rows: tuple[Dataset, Any] | None,
        parameter: str | None = None,
        quantile: float | None = None,
        effects: str | None = None,
        survival: float | None = None,
    ) -> "Prediction":
        """Check the request. `new_rows` comes from `read_new_rows`; None means the fitted rows."""
        term, (data, groups) = problem.term, new_rows or (problem.term.data, None)
        option_count = sum(option is not None for option in (parameter, quantile, survival))
        if option_count > 1:
            raise ValueError("Give only one of parameter=, quantile= and survival=.")
        if survival is not None and not (isinstance(survival, Real) and np.isfinite(survival)):
            raise ValueError(f"survival must be one finite value of y; got {survival!r}.")
        if quantile is not None and (np.ndim(quantile) or not 0 < quantile < 1):
            raise ValueError(f"quantile must be one number between 0 and 1; got {quantile!r}.")
        if not isinstance(term, RowTerm):
            if option_count or len(term.datasets) > 1:
                raise ValueError(f"{problem.name} cannot predict that. Use fit.derive.")
            return cls(problem, data)
        names = [key.removesuffix("()") for key in term.model.ranges]
        if parameter is not None and parameter not in names:
            raise ValueError(
                f"There is no parameter {parameter!r} to predict. {suggest_name(parameter, names)}"
            )
        needs_trials = "trials" in term.data.columns and (quantile or survival is not None)
        if needs_trials and np.isnan(data.columns.get("trials", np.nan)).any():
            raise ValueError("A quantile or survival probability of counts needs trials= too.")
        has_groups = isinstance(term, HierarchicalTerm) and (new_rows is None or groups is not None)
        effects = effects or ("group" if has_groups else "median")
        if effects not in EFFECT_CHOICES:
            raise ValueError(f"effects must be one of {EFFECT_CHOICES}; got {effects!r}.")
        if effects == "group" and not has_groups:
            raise ValueError("effects='group' needs random effects, and their grouping column.")
        if effects == "average" and quantile:
            raise ValueError("A quantile cannot be averaged over groups. Use effects='median'.")
        if effects == "group" and groups is not None and term.model.spec.random_effects:
            by = term.model.spec.random_effects.by
            codes = to_factor(by, groups, term.model.group_levels).codes
            data = data.with_columns({"group_id": np.broadcast_to(1.0 * codes, data.y.shape[:2])})
        effects = effects if isinstance(term, HierarchicalTerm) else "median"
        return cls(problem, data, parameter, quantile, effects, survival)

    @property
    def name(self) -> str:
        """The heading of the predicted values."""
        if self.survival is not None:
            return "survival"
        return self.parameter or ("quantile" if self.quantile else "mean")

    @property
    def key(self) -> str | None:
        """The value in the model that is predicted, if the prediction is one of them."""
        term = self.problem.term
        if not isinstance(term, RowTerm) or self.quantile or self.survival is not None:
            return None
        if self.parameter:
            return self.parameter if self.parameter in term.model.ranges else f"{self.parameter}()"
        family, (first, *others) = term.family, term.family.parameters or [""]
        is_mean = not others and family.support.is_discrete and hasattr(family, "logpdf_from_link")
        return term.model.spec.get_key(first) if is_mean else None

    @property
    def link(self) -> Link:
        """The scale on which the band is symmetric, so that it stays within the possible values."""
        term = self.problem.term
        if not isinstance(term, RowTerm):
            return Link()
        if self.survival is not None:
            return choose_link(0, 1)
        links = {p.name: p.link for p in term.model.linear_predictors if p.link.name != "identity"}
        if self.key:
            return links.get(self.key) or choose_link(*term.model.ranges[self.key][:2])
        family, support = term.family, term.family.support
        is_proportion = (
            not self.quantile and "trials" in family.required_data + family.optional_data
        )
        return choose_link(support.lower, 1 if is_proportion else support.upper)

    def evaluate(self, theta: FloatArray, *, is_linked: bool = False) -> FloatArray:
        """Map (m, k, p) points to the (m, k, n) predictions, on the link scale if `is_linked`."""
        term = self.problem.term
        whole = self.problem.expand(theta)
        shape = (*theta.shape[:2], self.data.row_count)
        if not isinstance(term, RowTerm):
            return term.predict(self.data, whole)
        predictors = term.model.compute_predictors(self.data, whole)
        if isinstance(term, HierarchicalTerm) and self.effects == "average":
            effect_count = len(term.effects.indices)
            nodes, weights = hermegauss(AVERAGING_NODE_COUNTS[effect_count])
            factor, total = term.effects.compute_factor_matrix(whole), np.zeros(shape)
            for cell in map(list, product(range(len(nodes)), repeat=effect_count)):
                effects = (factor @ nodes[cell])[:, :, None]
                weight = np.prod(weights[cell] / weights.sum())
                shifted = term.shift_predictors(self.data, predictors, effects)
                total += weight * self._evaluate_predictors(term, shifted)
            return self.link.apply(total) if is_linked else total
        if isinstance(term, HierarchicalTerm) and self.effects == "group":
            modes = term.find_conditional_modes(whole)[0][:, :, self.data.group_codes]
            predictors = term.shift_predictors(self.data, predictors, modes)
        return np.broadcast_to(self._evaluate_predictors(term, predictors, is_linked), shape)

    def _evaluate_predictors(
        self, term: RowTerm, predictors: Mapping[str, FloatArray], is_linked: bool = False
    ) -> FloatArray:
        model, link = term.model, self.link
        if is_linked and (self.key, link) in [(p.name, p.link) for p in model.linear_predictors]:
            return predictors[self.key or ""]  # which keeps its digits where p rounds to 0 or 1
        values = model.compute_values(self.data, predictors)
        arguments = model.get_family_arguments(self.data, values)
        if self.key:
            result = values[self.key]
        elif self.quantile:
            result = model.family.ppf(self.quantile, **arguments)
        elif self.survival is not None:
            threshold = np.full(1, self.survival)
            result = np.exp(model.family.compute_log_tail(threshold, True, arguments))
        else:
            result = model.family.mean(**arguments)
        result = np.where(model.find_out_of_range(values), np.nan, result)
        return link.apply(result) if is_linked else result

    def compute_group_variance(self, theta: FloatArray) -> FloatArray:
        """Return the (1, n) variance on the link scale that is due to a group's unknown effects."""
        term, whole = self.problem.term, self.problem.expand(theta[:, None])
        assert isinstance(term, HierarchicalTerm)
        codes = self.data.group_codes
        predictors = term.model.compute_predictors(self.data, whole)
        modes, axes = (part[:, :, codes] for part in term.find_conditional_modes(whole))
        total = np.zeros((1, len(codes)))
        for move in EFFECT_STEP * np.moveaxis(axes, 3, 0):
            ends = [term.shift_predictors(self.data, predictors, modes + m) for m in (move, -move)]
            high, low = (self._evaluate_predictors(term, end, is_linked=True) for end in ends)
            total += ((high - low)[:, 0] / (2 * EFFECT_STEP)) ** 2
        return total
