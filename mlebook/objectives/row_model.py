"""`RowModel`: from a vector of parameters to the log-likelihood of each row.

Each parameter of the family comes from a *predictor*, or from a user's function of predictors. A
predictor is an element of `theta`, or a linear predictor η = Xβ + offset with a link. Given jets
for the predictors, the same code returns every row's derivatives with respect to them.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from mlebook.data.dataset import Dataset
from mlebook.data.design_matrix import Coding
from mlebook.data.function_caller import FunctionCaller
from mlebook.families.base import Family
from mlebook.jet import Value, get_value
from mlebook.links import Link
from mlebook.objectives.censoring import Values, compute_observed_logliks, get_family_data
from mlebook.objectives.row_differences import Differencing, Range, differentiate_rows
from mlebook.objectives.spec import CENSORING_NAMES, ModelSpec
from mlebook.parameters import Layout
from mlebook.typing import BLOCK_SIZE, FloatArray, IndexArray, Selection


class Predictor(NamedTuple):
    """A scalar that is one element of `theta`, or, with a coding, a linear predictor."""

    name: str
    indices: slice  # of its elements in `theta`
    link: Link = Link()
    coding: Coding | None = None

    @property
    def matrix_key(self) -> str:
        """The column that holds X. Its space keeps it apart from the user's argument names."""
        return f"matrix of {self.name}"

    @property
    def offset_key(self) -> str:
        """The column that holds the offset, if there is one."""
        return f"offset of {self.name}"

    def evaluate(self, data: Dataset, theta: FloatArray) -> FloatArray:
        """Map (m, k, p) points to the (m, k, 1 or n) values on the link scale."""
        coefficients = theta[..., self.indices]
        if self.coding is None:
            return coefficients
        X, (m, k, count) = data.columns[self.matrix_key], coefficients.shape
        if len(X) == 1:
            eta = (coefficients.reshape(m * k, count) @ X[0].T).reshape(m, k, -1)
        else:
            eta = coefficients @ X.mT
        offset = data.columns.get(self.offset_key)
        return eta if offset is None else eta + offset[:, None]


class FunctionNode(NamedTuple):
    """A user's function within a model."""

    key: str  # of its output
    caller: FunctionCaller
    sources: dict[str, str]  # the key of each input, by the label that the function knows
    link: Link
    name: str
    is_log_density: bool

    def evaluate(self, data: Dataset, inputs: dict[str, FloatArray], selection: Selection) -> Value:
        """Call the function on some of the data sets."""
        return self.caller(data.take(selection), inputs)

    def select_inputs(self, values: Mapping[str, Any]) -> dict[str, Any]:
        """Return the entries that belong to the function's inputs, under their labels."""
        return {label: values[key] for label, key in self.sources.items()}

    def build_plain_arguments(self, inputs: Iterable[Any], rows: IndexArray) -> dict[str, Any]:
        """Name (1 or n,) inputs as a plain call on the `rows` of one series receives them."""
        arrays = dict(zip(self.sources, (x if len(x) == 1 else x[rows] for x in inputs)))
        constants = self.caller.series_labels or ()
        values = [x[0] if len(x) == 1 or label in constants else x for label, x in arrays.items()]
        return self.caller.build_arguments(values)


@dataclass(eq=False)
class RowModel:
    """A `ModelSpec` that has been matched to the columns of some data."""

    spec: ModelSpec
    layout: Layout
    predictors: list[Predictor]
    functions: list[FunctionNode]  # each after those whose outputs it takes
    known_names: list[str]  # the parameters that are given as data
    ranges: dict[str, Range]  # by key
    column_names: dict[str, Any] = field(default_factory=dict)  # of the data that are tables
    group_levels: Any = None
    # The next two are found by trial when the data are validated.
    has_exact_formulas: bool = True  # the family's formulas accept jets
    has_independent_rows: bool | None = True  # None if unknown

    @property
    def family(self) -> Family:
        """The distribution of each row."""
        return self.spec.family

    @cached_property
    def linear_predictors(self) -> list[Predictor]:
        """The predictors that follow a formula."""
        return [predictor for predictor in self.predictors if predictor.coding]

    @cached_property
    def censoring_names(self) -> list[str]:
        """The kinds of censoring and truncation that no log-density of the user's handles."""
        own = [name for f in self.functions if f.is_log_density for name in f.caller.data_names]
        return [name for name in CENSORING_NAMES if name not in own]

    @cached_property
    def constrained_keys(self) -> list[str]:
        """The values that can leave their range, because no bound or link confines them."""
        keys = [node.key for node in self.functions]
        for name, _, link, _ in self.linear_predictors:
            if link.name == "identity" or (link.name == "log" and link.upper - link.lower < np.inf):
                keys.append(name)
        return [key for key in keys if np.isfinite(self.ranges[key][:2]).any()]

    @cached_property
    def can_split_rows(self) -> bool:
        """Whether some rows may be evaluated without the others, for speed."""
        is_shape_safe = all(node.caller.is_shape_safe for node in self.functions)
        return is_shape_safe and bool(self.has_independent_rows)

    def select_predictors(self, indices: Iterable[int]) -> list[Predictor]:
        """Return the predictors that depend on these elements of `theta`."""
        chosen = set(indices)
        return [p for p in self.predictors if chosen & {*range(p.indices.start, p.indices.stop)}]

    def compute_predictors(self, data: Dataset, theta: FloatArray) -> dict[str, Value]:
        """Map (m, k, p) points to each predictor's (m, k, 1 or n) values on its link scale."""
        return {predictor.name: predictor.evaluate(data, theta) for predictor in self.predictors}

    def compute_inputs(self, data: Dataset, predictors: Values) -> dict[str, Value]:
        """Return the parameters that no user's function computes, on their natural scales."""
        values = {p.name: p.link.invert(predictors[p.name]) for p in self.predictors}
        return values | {name: data.columns[name][:, None] for name in self.known_names}

    def compute_values(
        self, data: Dataset, predictors: Values, differencing: Differencing = Differencing()
    ) -> dict[str, Value]:
        """Return every parameter on its natural scale, by key."""
        values = self.compute_inputs(data, predictors)
        for node in self.functions:
            inputs, ranges = node.select_inputs(values), node.select_inputs(self.ranges)
            settings = differencing.adapt_to_log_density() if node.is_log_density else differencing
            output = differentiate_rows(partial(node.evaluate, data), inputs, ranges, settings)
            values[node.key] = node.link.apply(output)
        return values

    def compute_values_at(self, data: Dataset, theta: FloatArray) -> dict[str, FloatArray]:
        """Map (m, k, p) points to every parameter's (m, k, 1 or n) values, by key."""
        return self.compute_values(data, self.compute_predictors(data, theta))

    def compute_outputs(self, data: Dataset, theta: FloatArray) -> FloatArray:
        """Map a (p,) point to the (functions, n) values of the user's functions."""
        values = self.compute_values_at(data, theta[None, None])
        return np.array([values[node.key][0, 0] for node in self.functions])

    def get_family_arguments(self, data: Dataset, values: Values) -> dict[str, Value]:
        """Return the keyword arguments of the family's formulas."""
        arguments = {name: values[self.spec.get_key(name)] for name in self.family.parameters}
        columns = get_family_data(self.family, data.columns)
        return arguments | {name: column[:, None] for name, column in columns.items()}

    def find_out_of_range(self, values: Values) -> Any:
        """Return a mask of the rows in which some value is outside its range, or False."""
        is_outside = False
        for key in self.constrained_keys:
            value, (lower, upper, _) = get_value(values[key]), self.ranges[key]
            if not (value.min() >= lower and value.max() <= upper):
                is_outside = is_outside | (value < lower) | (value > upper)
        return is_outside

    def compute_logliks(
        self, data: Dataset, predictors: Values, differencing: Differencing = Differencing()
    ) -> Value:
        """Return the (m, k, n) log-likelihood of each row, without weights."""
        family: Any = self.family
        if self._is_on_link_scale and not data.columns.keys() & self.censoring_names:
            ((name, _, link, _),) = self.predictors
            others = {"trials": data.columns["trials"][:, None]} if "trials" in data.columns else {}
            return family.logpdf_from_link(data.y[:, None], link, predictors[name], **others)
        values = self.compute_values(data, predictors, differencing)
        arguments = self.get_family_arguments(data, values)
        if self.has_exact_formulas:
            logliks = self.apply_family(data, arguments)
        else:
            ranges = {name: self.ranges[self.spec.get_key(name)] for name in family.parameters}
            formulas = partial(self.apply_family, data)
            differencing = differencing.adapt_to_log_density()
            logliks = differentiate_rows(formulas, arguments, ranges, differencing)
        is_outside = self.find_out_of_range(values)
        return logliks if is_outside is False else logliks + np.where(is_outside, np.nan, 0)

    def apply_family(self, data: Dataset, arguments: Values, selection: Any = slice(None)) -> Value:
        """Return the family's log-likelihoods of the selected data sets, with any censoring."""
        columns, names = data.take(selection).columns, ["y", *self.censoring_names]
        observed = {name: columns[name][:, None] for name in names if name in columns}
        return compute_observed_logliks(self.family, observed, arguments)

    @cached_property
    def _is_on_link_scale(self) -> bool:
        """Whether the family's only parameter is a linear predictor that it can use directly."""
        is_single = len(self.family.parameters) == len(self.linear_predictors) == 1
        is_direct = is_single and not (self.functions or self.constrained_keys)
        return is_direct and hasattr(self.family, "logpdf_from_link")

    def evaluate_rows(self, data: Dataset, theta: FloatArray) -> FloatArray:
        """Map (m, k, p) points to the (m, k, n) log-likelihoods of the rows."""
        return self.compute_logliks(data, self.compute_predictors(data, theta))

    def confirm_calls(self, data: Dataset, theta: FloatArray) -> bool:
        """Return whether plain calls of the user's functions agree at these (m, k, p) points."""
        if not self.functions:
            return True
        if self.can_split_rows and data.lengths is None:  # longer data are called in blocks
            data = data.select_rows(slice(2 * BLOCK_SIZE))
        values = self.compute_values_at(data, theta)
        return all(node.caller.confirm(data, node.select_inputs(values)) for node in self.functions)
