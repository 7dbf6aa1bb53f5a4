"""`FittedData`: the rows, predictors and labels of a fit, in the form that the plots need."""

from functools import cached_property
from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd

from mlebook.api.fit import Fit
from mlebook.data.conversion import to_factor
from mlebook.data.formula import FormulaCoding
from mlebook.errors import suggest_name
from mlebook.estimation.row_term import RowTerm
from mlebook.inference.delta_method import get_estimate
from mlebook.inference.regularity import require_status
from mlebook.objectives.row_model import Predictor
from mlebook.objectives.spec import CENSORING_NAMES
from mlebook.plot.axes import escape_mathtext
from mlebook.plot.style import ACCENT, ESTIMATE, GUIDE, LIKELIHOOD, RIVAL, TRUTH
from mlebook.typing import BoolArray, FloatArray, IndexArray

GROUP_COLORS = (ESTIMATE, LIKELIHOOD, TRUTH, RIVAL, ACCENT, GUIDE)
MAX_DISTINCT_ROW_COUNT = 300  # over which a fitted density or survival curve is averaged


class FittedData:
    """A fit to a single data set. `purpose` names the plot in error messages."""

    def __init__(self, fit: Fit, purpose: str) -> None:
        require_status(fit.solution, purpose, "boundary")
        self.fit, self.problem = fit, fit.problem
        self.term, self.data = self.problem.term, self.problem.term.data
        if len(self.term.datasets) > 1:
            raise ValueError(f"{purpose} needs one data set, but this is a joint fit.")
        # (1, 1, free), and (1, 1, p) with the fixed parameters
        self.estimate = get_estimate(fit.solution)[None]
        self.theta = self.problem.expand(self.estimate)
        self.weights: FloatArray = self.data.get_weights()[0]
        self.is_used = self.weights > 0
        self.is_censored = isinstance(self.term, RowTerm) and self.term.is_censored

    def get_label(self, name: str) -> str:
        """Return the user's column name for an argument of `fit`, as plain text."""
        return escape_mathtext(self.fit.likelihood.column_names.get(name, name))

    @cached_property
    def is_discrete(self) -> bool:
        """Whether y is known to have probabilities, not a density."""
        return bool(self.term.is_discrete(self.theta[0, 0]))

    @cached_property
    def has_independent_rows(self) -> bool:
        """Whether the model can be evaluated at some rows without the others."""
        return not isinstance(self.term, RowTerm) or self.term.has_independent_rows()

    @cached_property
    def variables(self) -> dict[str, Any]:
        """Each column that could explain y, as an (n,) array or a `Categorical`."""
        if not isinstance(self.term, RowTerm):
            return {}
        model = self.term.model
        variables: dict[str, Any] = {}
        for name in model.spec.function_data.keys() & self.data.columns.keys():
            column = self.data.columns[name][0]
            if column.ndim > 1:
                table = column.reshape(len(column), -1).T
                names = model.column_names.get(name, [f"{name}[{j}]" for j in range(len(table))])
                variables |= dict(zip(map(str, names), table, strict=True))
            elif name not in ("trials", *CENSORING_NAMES):
                variables[name] = column
        for predictor in model.linear_predictors:
            variables |= self._read_formula_variables(predictor)
        if model.spec.random_effects:
            groups = pd.Categorical.from_codes(self.data.group_codes, model.group_levels)
            variables[model.spec.random_effects.by] = groups
        return dict(sorted(variables.items()))

    def _read_formula_variables(self, predictor: Predictor) -> dict[str, Any]:
        coding: Any = predictor.coding
        variables: dict[str, Any] = {}
        if isinstance(coding, FormulaCoding):
            for key, (name, _) in coding.variables.items():
                column = pd.Series(np.asarray(self.fit.likelihood.variables[name]).flat)
                column = column.reindex(range(self.data.row_count), method="ffill")
                if (levels := (coding.levels or {})[key]) is None:
                    variables[name] = column.to_numpy(float)
                else:
                    variables[name] = to_factor(name, column, levels)
            return variables
        widths = np.cumsum([len(names) for names in coding.terms.values()])
        blocks = np.split(self.data.columns[predictor.matrix_key][0], widths, axis=1)[1:-1]
        for (name, levels), block in zip(coding.levels.items(), blocks, strict=True):
            variables[name] = block @ np.arange(1, block.shape[1] + 1)  # indicators become codes
            if levels is not None:
                variables[name] = pd.Categorical.from_codes(variables[name].astype(int), levels)
        if predictor.offset_key in self.data.columns:
            variables["offset"] = self.data.columns[predictor.offset_key][0]
        return variables

    @cached_property
    def predictors(self) -> dict[str, Any]:
        """The `variables` that are not constant."""
        return {name: v for name, v in self.variables.items() if np.ptp(get_positions(v))}

    @cached_property
    def factor_names(self) -> list[str]:
        """The names of the categorical predictors."""
        return [name for name, v in self.predictors.items() if isinstance(v, pd.Categorical)]

    def find_predictor(self, name: str) -> str:
        """Return the key in `predictors` of an argument's name, or of its column's name."""
        names = {column: key for key, column in self.fit.likelihood.column_names.items()}
        if (key := name if name in self.predictors else names.get(name)) not in self.predictors:
            hint = suggest_name(name, self.predictors)
            raise ValueError(f"There is no predictor {name!r}. {hint}")
        return key

    def split_rows(self, by: str | None) -> list[tuple[BoolArray, dict[str, Any]]]:
        """Return a mask of the used rows, and line properties, for each level of `by`."""
        if by is None:
            return [(self.is_used, {"color": ESTIMATE, "label": "fit"})]
        factor = pd.Categorical(self.predictors[by])
        if by not in self.factor_names:
            factor = factor.rename_categories(lambda value: str(value).removesuffix(".0"))
        codes, groups = np.unique(factor.codes[self.is_used]), []
        for code, color in zip(codes, cycle(GROUP_COLORS)):
            label = f"{self.get_label(by)} = {escape_mathtext(factor.categories[code])}"
            # If colours repeat, a legend cannot tell the groups apart.
            style = {"label": label} if len(codes) <= len(GROUP_COLORS) else {"lw": 1, "label": ""}
            groups.append((self.is_used & (factor.codes == code), {"color": color, **style}))
        return groups

    def choose_representative_rows(self, rows: BoolArray) -> tuple[IndexArray, FloatArray]:
        """Return indices of `rows` with distinct distributions, and the proportion of each."""
        indices, ignored = np.flatnonzero(rows), ("y", "y_upper", "censored")
        others = [c[0, rows] for name, c in self.data.columns.items() if name not in ignored]
        cells = np.column_stack([0 * indices, *(c.reshape(len(c), -1) for c in others)])
        _, firsts, codes = np.unique(cells, axis=0, return_index=True, return_inverse=True)
        proportions = np.bincount(codes.ravel(), self.weights[rows]) / self.weights[rows].sum()
        if len(firsts) > MAX_DISTINCT_ROW_COUNT:  # take a systematic sample
            marks = (np.arange(MAX_DISTINCT_ROW_COUNT) + 0.5) / MAX_DISTINCT_ROW_COUNT
            firsts = firsts[proportions.cumsum().searchsorted(marks)]
            proportions = np.full(len(marks), 1 / len(marks))
        return indices[firsts], proportions


def get_positions(column: Any) -> FloatArray:
    """Return a predictor's coordinates on an axis: its values, or the codes of its levels."""
    return np.asarray(getattr(column, "codes", column), dtype=float)
