"""A user's function of the parameters, as a quantity that has a standard error and a profile."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from mlebook.data.conversion import to_table
from mlebook.data.function_caller import DOMAIN_ERRORS
from mlebook.data.user_function import select_arguments
from mlebook.estimation.problem import Problem
from mlebook.inference.new_rows import read_new_rows
from mlebook.inference.prediction import Prediction
from mlebook.typing import FloatArray

SPECIAL_ARGUMENTS = ("params", "predict")
PREDICTION_OPTIONS = {"parameter", "quantile", "effects", "survival"}


class DerivedQuantity:
    """The function as a map from (m, k, p) points to (m, k, r) values. It is called plainly."""

    def __init__(
        self,
        function: Callable[..., Any],
        problem: Problem,
        point: FloatArray,
        sources: Mapping[str, Any] | None = None,
    ) -> None:
        """Try the function at a (p,) point. `sources` are the fit's keywords that named columns."""
        self.function, self.problem, self.sources = function, problem, sources or {}
        self.predictions: dict[Any, Prediction] = {}
        names = select_arguments(function, [*problem.layout.shapes, *SPECIAL_ARGUMENTS])
        explicit = getattr(getattr(function, "__code__", None), "co_varnames", SPECIAL_ARGUMENTS)
        self.names = [name for name in names if name in problem.layout.shapes or name in explicit]
        result = self._call(point)
        result = pd.Series(result, dtype=float) if isinstance(result, Mapping) else result
        if np.ndim(np.squeeze(result)) > 1 or result is None:
            raise ValueError(
                "The function must return a number or a vector, but returned shape "
                f"{np.shape(result)}."
            )
        self.size = int(np.size(result))
        self.labels: Any = pd.RangeIndex(self.size) if self.size != 1 else None  # None for a number
        if isinstance(result, pd.Series):
            self.labels = result.index

    def _call(self, theta: FloatArray) -> Any:
        values = {name: value[()] for name, value in self.problem.layout.unpack(theta).items()}

        def predict(table: Any = None, /, **keywords: Any) -> FloatArray:
            return self._get_prediction(table, keywords).evaluate(theta[None, None])[0, 0]

        available = {"params": values, "predict": predict} | values
        return self.function(**{name: available[name] for name in self.names})

    def _get_prediction(self, table: Any, keywords: dict[str, Any]) -> Prediction:
        """Read each distinct table once, however often the function asks for it."""
        key: Any = tuple(
            (name, repr(np.asarray(value).tolist())) for name, value in keywords.items()
        )
        if table is not None:
            table = to_table(table)
            key += (*table.columns, pd.util.hash_pandas_object(table).to_numpy().tobytes())
        if key not in self.predictions:
            options = {name: keywords.pop(name) for name in PREDICTION_OPTIONS & keywords.keys()}
            has_rows = keywords or table is not None
            rows = read_new_rows(self.problem, self.sources, table, keywords) if has_rows else None
            self.predictions[key] = Prediction.create(self.problem, rows, **options)
        return self.predictions[key]

    def __call__(self, theta: FloatArray) -> FloatArray:
        values = np.empty((*theta.shape[:2], self.size))
        for index in np.ndindex(theta.shape[:2]):
            try:
                result = self._call(theta[index])
                is_mapping = isinstance(result, Mapping)
                values[index] = list(result.values()) if is_mapping else np.ravel(result)
            except DOMAIN_ERRORS:
                values[index] = np.nan
        return values
