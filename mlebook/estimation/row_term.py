"""`RowTerm`: the term of every model that is built from a family, formulas and functions."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from mlebook.data.dataset import Dataset
from mlebook.data.validation import Violation, list_missing_values, raise_violations
from mlebook.errors import join_words, name_rows
from mlebook.estimation import function_validation
from mlebook.estimation.start_values import build_start, fill_missing, select_usable
from mlebook.estimation.term import Limit, Term
from mlebook.families.base import Family
from mlebook.families.composite import LogDensityFamily, MixtureFamily
from mlebook.families.continuous import NormalFamily
from mlebook.families.sample import Sample
from mlebook.jet import Jet
from mlebook.objectives import censoring
from mlebook.objectives.row_model import Predictor, RowModel
from mlebook.objectives.row_sum import RowSumObjective
from mlebook.objectives.sampling import draw_responses
from mlebook.objectives.spec import CENSORING_NAMES
from mlebook.optimize.objective import Objective
from mlebook.typing import AnyArray, BoolArray, FloatArray, IndexArray, take_problems

FINGERPRINT_PERIOD = 1009  # of the rows' weights: a prime, so it follows no design's period


@dataclass(frozen=True, eq=False)
class RowTerm(Term):
    """A `RowModel` with its data."""

    model: RowModel

    @property
    def family(self) -> Family:
        return self.model.family

    @property
    def is_unimodal(self) -> bool:  # type: ignore[override]
        names = {predictor.name for predictor in self.model.linear_predictors}
        center_name = self.family.center_name or next(iter(self.family.parameters))
        return self.family.is_unimodal and not self.model.functions and names <= {center_name}

    @property
    def needs_multistart(self) -> bool:  # type: ignore[override]
        family = self.family
        if self.model.functions or family.is_unimodal:
            return bool(self.model.functions)
        is_robust_regression = bool(self.model.linear_predictors) and not family.support.is_discrete
        return is_robust_regression or not family.has_sufficient_starts

    @property
    def has_curve(self) -> bool:  # type: ignore[override]
        return any(not node.is_log_density for node in self.model.functions)

    @property
    def is_plain(self) -> bool:
        """Whether all rows have one distribution, and are exact or censored on the right."""
        model, names = self.model, self.data.columns.keys() & {*CENSORING_NAMES} - {"censored"}
        return not (model.functions or model.linear_predictors or model.known_names or names)

    def list_linear_predictors(self) -> list[Predictor]:
        return self.model.linear_predictors

    def get_sigma_index(self) -> int | None:
        if not isinstance(self.family, NormalFamily) or "sigma" not in self._get_family_indices():
            return None
        is_input = any("sigma" in node.sources.values() for node in self.model.functions)
        is_incomplete = censoring.is_truncated(self.data.columns) or self.is_censored
        return None if is_input or is_incomplete else self.layout.get_index("sigma")

    def _get_family_indices(self) -> dict[str, int]:
        """Return the index of each of the family's parameters that is an element of `theta`."""
        names = self.family.parameters.keys() - self.model.spec.functions.keys()
        predictors = [p for p in self.model.predictors if p.name in names and not p.coding]
        return {predictor.name: predictor.indices.start for predictor in predictors}

    @property
    def is_censored(self) -> bool:
        """Whether any row is not observed exactly."""
        return not np.all(censoring.get_intervals(self.family, self.data.columns)[0])

    def evaluate_rows(self, theta: FloatArray) -> FloatArray:
        return self.model.evaluate_rows(self.data, theta)

    def build_objective(self, is_free: BoolArray, *, is_approximate: bool = False) -> Objective:
        return RowSumObjective(self.model, self.data, is_free, is_approximate=is_approximate)

    def list_violations(self) -> Iterator[Violation]:
        columns, model = self.data.columns, self.model
        is_own_y = "y_upper" in columns
        open_names = [*model.spec.function_data, *CENSORING_NAMES[1:], *["y"] * is_own_y]
        yield from list_missing_values(self.data, open_names)
        # A row of weight 0 is never evaluated, so it need not be in the support.
        is_used = True if self.data.weights is None else self.data.weights > 0
        for name, rule, is_broken in censoring.list_violations(self.family, columns):
            yield Violation(name, rule, is_broken & is_used)
        for name in model.known_names:
            value, (lower, upper, _) = columns[name], model.ranges[name]
            is_outside = (value < lower) | (value > upper) | (value == lower) & (upper == np.inf)
            yield Violation(name, f"lie between {lower:g} and {upper:g}", is_outside)

    def validate(self, fixed: FloatArray) -> None:
        model, is_free = self.model, np.isnan(fixed[0])
        raise_violations(self.data, self.list_violations(), model.column_names)
        free_labels = np.array(self.layout.labels)[is_free]
        if names := join_words(name for name in self.family.integer_names if name in free_labels):
            advice = "Fix it with model.fix, or pass it as data."
            raise ValueError(f"{names} must be an integer. {advice}")
        data = self.replace_unused_rows().data
        start, rows = self._build_declared_start(data, fixed)[0], data.select_rows(slice(2))
        if model.functions:
            values = function_validation.check_functions(model, data, start)
            function_validation.check_parameters(model, data, start, is_free)
            function_validation.check_independence(model, self.data, start)
        else:
            values = model.compute_values_at(rows, start[None, None])
        # The family's formulas are tried with jets, on two rows.
        arguments = model.get_family_arguments(rows, {k: v[..., :2] for k, v in values.items()})
        for j, name in enumerate(self.family.parameters):
            arguments[name] = Jet.create_variable(arguments[name], j)
        try:
            model.apply_family(rows, arguments)
        except (TypeError, AttributeError):
            model.has_exact_formulas = False

    def replace_unused_rows(self) -> Self:
        data = self.data
        if "trials" in data.columns and not self.model.functions:
            # A row of no trials must add no level or degree of freedom, so it gets weight 0.
            weights = data.get_weights() * (data.columns["trials"] > 0)
            if (weights != data.get_weights()).any() and weights.any(axis=1).all():
                return self.with_data(data.reweight(weights))
        return super().replace_unused_rows()

    def _build_declared_start(self, data: Dataset, fixed: FloatArray) -> FloatArray:
        """Return the (m, p) points at which the user's functions must work."""
        return build_start(self.model, data, self.layout, fixed, {})

    def find_suspects(self, fixed: FloatArray) -> BoolArray:
        is_suspect = super().find_suspects(fixed)
        if self.model.functions and not is_suspect.all():
            data = self.take(np.flatnonzero(~is_suspect)).replace_unused_rows().data
            theta = self._build_declared_start(data, take_problems(fixed, ~is_suspect))
            rows = self.model.evaluate_rows(data, theta[:, None])
            is_suspect[~is_suspect] = ~np.isfinite(rows).all(axis=(1, 2))
        return is_suspect

    @cached_property
    def sample(self) -> Sample:
        """The responses, as the family's start values and existence conditions take them."""
        data, columns = self.data, self.data.columns
        y = censoring.get_typical_y(self.family, columns)
        y = np.broadcast_to(y, (data.dataset_count, data.row_count))
        is_censored = columns["censored"] == 1 if "censored" in columns else None
        return Sample(y, data.weights, is_censored, censoring.get_family_data(self.family, columns))

    def get_fixed_values(self, fixed: FloatArray) -> dict[str, FloatArray]:
        """Return the (m or 1,) values of the family's own parameters that are fixed."""
        indices = self._get_family_indices()
        return {name: fixed[:, j] for name, j in indices.items() if not np.isnan(fixed[0, j])}

    def propose_starts(self, fixed: FloatArray, *, is_warm: bool = False) -> FloatArray:
        estimates: list[dict[str, Any]] = [{}]
        if self.data.y.ndim == 2 and not isinstance(self.family, LogDensityFamily):
            estimates = self.family.estimate_starts(self.sample, self.get_fixed_values(fixed))
        estimates = [start for start in estimates if not (is_warm and start.get("is_remote"))]
        allows_limits = self.is_plain and self.is_unimodal  # a start at a limit is then the answer
        levels = [select_usable(self.model, estimate, allows_limits) for estimate in estimates]
        starts = [build_start(self.model, self.data, self.layout, fixed, own) for own in levels]
        return fill_missing(fixed[:, None], np.stack(starts, axis=1))

    def list_limits(self) -> Iterator[Limit]:
        indices, functions = self._get_family_indices(), self.model.spec.functions
        for name, value, message, idle_names in self.family.limits:
            if name in indices:
                idle = [p for p in self.model.predictors if p.name in {*idle_names} - {*functions}]
                idle_indices = [j for p in idle for j in range(p.indices.start, p.indices.stop)]
                yield Limit(indices[name], value, message, idle_indices)

    def compute_slack(self, theta: FloatArray) -> FloatArray | None:
        model = self.model
        weight_names = self.family.weight_names if isinstance(self.family, MixtureFamily) else []
        if not model.constrained_keys and len(weight_names) < 2:
            return None
        values, slacks = model.compute_values_at(self.data, theta), list[Any]()
        for key in model.constrained_keys:
            lower, upper, _ = model.ranges[key]
            slacks += [values[key] - lower] if lower > -np.inf else []
            slacks += [upper - values[key]] if upper < np.inf else []
        if len(weight_names) > 1:
            slacks.append(1 - sum(values[model.spec.get_key(name)] for name in weight_names))
        shape = (*theta.shape[:2], self.data.row_count)
        return np.concatenate([np.broadcast_to(slack, shape) for slack in slacks], axis=2)

    def describe_slack(self, is_active: BoolArray) -> str:
        rows = np.unique(np.flatnonzero(is_active) % self.data.row_count)
        names = [key.removesuffix("()") for key in self.model.constrained_keys]
        subject = join_words(names) or "the last weight"
        labels = name_rows(self.data.get_row_labels(rows))
        return f"The maximum takes {subject} to the end of its range, in {labels}."

    def confirm(self, theta: FloatArray) -> bool:
        return self.model.confirm_calls(self.data, theta)

    def compute_fingerprint(self, theta: FloatArray) -> FloatArray:
        if not self.model.functions:
            return np.zeros(0)
        outputs = np.nan_to_num(self.model.compute_outputs(self.data, theta), posinf=0, neginf=0)
        weights = 1.5 + np.sin(np.arange(FINGERPRINT_PERIOD))
        return outputs @ np.resize(weights, self.data.row_count)

    def get_hidden_error(self) -> str:
        errors = [node.caller.last_domain_error for node in self.model.functions]
        return next(filter(None, errors), "")

    def get_unit_codes(self) -> IndexArray | None:
        codes = self.data.columns.get("series_id")
        return None if codes is None else codes[0].astype(np.intp)

    def has_independent_rows(self) -> bool:
        """Return whether each row's log-likelihood is known to depend on that row alone."""
        if self.model.has_independent_rows is not None:
            return self.model.has_independent_rows
        data, fixed = self.data.take(slice(1)), np.full((1, len(self.layout.labels)), np.nan)
        start = self._build_declared_start(data, fixed)[0]
        return bool(function_validation.detect_independence(self.model, data, start))

    def require_independent(self, purpose: str) -> None:
        if self.get_unit_codes() is None and not self.has_independent_rows():
            raise ValueError(
                f"{purpose} needs independent rows, but in {self.model.spec.name} a row's "
                "log-density depends on more than that row's data."
            )

    def is_discrete(self, theta: FloatArray) -> bool | None:
        if not any(node.is_log_density for node in self.model.functions):
            return self.family.support.is_discrete
        if (self.data.y % 1).any():
            return False
        # A user's function gives probabilities if nothing lies between the integers.
        between = self.data.with_columns({"y": self.data.y + 0.5})
        rows = self.model.evaluate_rows(between, theta[None, None])
        return None if np.isfinite(rows).any() else True

    def present(self, y: FloatArray) -> AnyArray:
        return y.astype(int) if self.family.support.is_discrete else y

    def draw(self, theta: FloatArray, rng: np.random.Generator) -> FloatArray:
        predictors = self.model.compute_predictors(self.data, theta[:, None])
        return draw_responses(self.model, self.data, predictors, rng, len(theta))

    def compute_observed_fractions(self, theta: FloatArray) -> dict[str, float]:
        """Return each component's expected fraction of the rows of a truncated mixture."""
        family, data = self.family, self.data
        if not (isinstance(family, MixtureFamily) and censoring.is_truncated(data.columns)):
            return {}
        arguments = self.model.get_family_arguments(data, self.model.compute_values_at(data, theta))
        limits, fractions = censoring.get_truncation(data.columns), {}
        total = censoring.compute_log_interval(family, *limits, arguments)
        weights, parts = family.get_weights(arguments), family.split_values(arguments)
        for name, weight, (component, own) in zip(family.components, weights, parts):
            rows = weight * np.exp(censoring.compute_log_interval(component, *limits, own) - total)
            fractions[name] = float(data.sum_rows(rows)[0, 0] / data.weight_sum[0])
        return fractions

    def with_responses(self, responses: list[FloatArray]) -> Self:
        columns = {k: c for k, c in self.data.columns.items() if k not in ("censored", "y_upper")}
        return self.with_data(replace(self.data, columns=columns | {"y": responses[0]}))

    def predict(self, data: Dataset, theta: FloatArray) -> FloatArray:
        values = self.model.compute_values_at(data, theta)
        mean = self.family.mean(**self.model.get_family_arguments(data, values))
        return np.broadcast_to(mean, (*theta.shape[:2], data.row_count))
