"""Turn a formula such as "age + sex" into a design matrix, with formulaic as the parser.

formulaic sees only float and categorical columns, under generated identifiers. The user's column
names and levels are therefore never evaluated as code, and never shadow a function.
"""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd

from mlebook.data import conversion
from mlebook.data.conversion import MAX_LEVEL_COUNT, SHOWN_ROW_COUNT
from mlebook.data.design_matrix import INTERCEPT, DesignMatrix
from mlebook.errors import DataError, name_rows
from mlebook.typing import FloatArray

TOKEN = re.compile(
    r"""(?P<string>"[^"]*"|'[^']*')|(?P<factor>\bC\(\s*)?"""
    r"""(?:`(?P<quoted>[^`]+)`|(?<![\w.])(?P<name>[^\W\d][\w.]*))(?P<suffix>\s*(?:\(|=(?!=)))?"""
)
IDENTIFIER = re.compile(r"_column\d+_")
# An innermost call, or parentheses that hold no operator of interest and are not raised to a power.
INNER_GROUP = re.compile(r"\w\([^()]*\)|\([^()^*|~]*\)(?!\s*(\^|\*\*))")
FACTOR_CALL = re.compile(r"C\((_column\d+_)(,[^()]*(\([^()]*\))?)?\)")
MODULE_NAMES = ("np", "contr")
PYTHON_WORDS = ("and", "or", "not", "in", "if", "else", "True", "False", "None")
COMPARISON = r"(?<!\w)\([^()]*([<>]|[=!]=)[^()]*\)"
# Patterns that formulaic would reject obscurely, or read differently from R, with the remedy.
MISREAD_SYNTAX = {
    r"\bns\(": "write a natural spline as cr(x, df=3, constraints='center')",
    r"\bfactor\(": "write C(x) in place of factor(x)",
    r"(?<![\w.)'\"])\.(?![\w.])": "list the columns in place of the dot",
    r"-\s*offset\(": "an offset cannot be subtracted: write + offset(-x)",
    rf"{COMPARISON}\s*\+\s*{COMPARISON}": "+ between comparisons means 'or': multiply each by 1",
}
FUNCTIONS = {"offset": np.positive, "sqrt": np.sqrt, "log1p": np.log1p, "abs": np.abs}
ROUNDING_TOLERANCE = 1e-12  # in a term that is 0, between its values alone and among other rows


@dataclass(frozen=True, eq=False)
class FormulaCoding:
    """The coding of a formula."""

    text: str
    code: str  # the formula in generated identifiers
    variables: dict[str, tuple[str, bool]]  # by identifier: the column, and whether C() wraps it
    levels: dict[str, Any] | None = None  # by identifier, with None for a column of numbers
    model_spec: Any = None  # formulaic's state, such as the mean in center(x)
    optional: tuple[str, ...] = ()

    @classmethod
    def parse(cls, text: str) -> "FormulaCoding":
        """Find the columns that a formula uses, and refuse syntax that would be misread."""
        if not isinstance(text, str):
            raise TypeError(f'A formula must be a string such as "age + sex"; got {text!r}.')
        identifiers: dict[tuple[str, bool], str] = {}

        def substitute(match: re.Match[str]) -> str:
            name, suffix = match["quoted"] or match["name"], match["suffix"] or ""
            if not match["quoted"]:
                if name is None or name in PYTHON_WORDS or name.partition(".")[0] in MODULE_NAMES:
                    return match[0]
                if suffix:  # a function, a keyword, or a method such as x.mean()
                    name, dot, method = name.rpartition(".")
                    if not dot:
                        return match[0]
                    suffix = f".{method}{suffix}"
            is_factor = bool(match["factor"]) and text[match.end() :].lstrip()[:1] in (",", ")")
            identifier = identifiers.setdefault((name, is_factor), f"_column{len(identifiers)}_")
            return f"{match['factor'] or ''}{identifier}{suffix}"

        code = TOKEN.sub(substitute, text)
        outside_calls = code
        while INNER_GROUP.search(outside_calls):
            outside_calls = INNER_GROUP.sub("", outside_calls)
        is_power = re.search(r"_\s*(\^|\*\*)|(?<![)\s])\s*\^", outside_calls)
        if is_power or re.search(r"\bI\([^)]*\^", code):
            raise ValueError(f"In the formula {text!r}, write a power as I(x**2).")
        for pattern, advice in MISREAD_SYNTAX.items():
            if re.search(pattern, code):
                raise ValueError(f"In the formula {text!r}, {advice}.")
        if re.search("[~|]", outside_calls):
            raise ValueError(
                f"A formula lists only terms, with no ~ or |; got {text!r}. Name the response with "
                "y= in fit, and use add_random_effects for grouped effects."
            )
        return cls(text, code, {identifier: key for key, identifier in identifiers.items()})

    @property
    def required(self) -> tuple[str, ...]:
        """The names of the columns that the formula uses."""
        return tuple(dict.fromkeys(name for name, _ in self.variables.values()))

    @property
    def terms(self) -> dict[str, tuple[str, ...]]:
        """The names of the matrix's columns, in order, by term."""
        names = self.model_spec.column_names
        return {
            self._restore_names(str(term)): tuple(self._restore_names(names[j]) for j in indices)
            for term, indices in self.model_spec.term_indices.items()
            if not _is_offset(str(term))
        }

    @property
    def learned_state(self) -> dict[str, str]:
        """Each factor's baseline, and the centre, scale or knots of each transformation."""
        state, columns = {}, " ".join(self.model_spec.column_names)
        for identifier, levels in (self.levels or {}).items():
            if levels is not None and f"[{levels[0]}]" not in columns:
                state[f"baseline of {self.variables[identifier][0]}"] = str(levels[0])
        for call, learned in self.model_spec.transform_state.items():
            if learned:
                state[f"definition of {self._restore_names(call)}"] = repr(learned)
        return state

    def _restore_names(self, label: str) -> str:
        label = FACTOR_CALL.sub(r"\1", label).replace("[T.", "[")
        restored = IDENTIFIER.sub(lambda match: self.variables[match[0]][0], label)
        return INTERCEPT if label in ("1", "Intercept") else restored

    def read(self, arguments: Mapping[str, Any], row_count: int) -> DesignMatrix:
        """Return the matrix for these data."""
        columns = {key: self._read_column(key, arguments, row_count) for key in self.variables}
        frame = pd.DataFrame(columns, pd.RangeIndex(row_count), copy=False)
        if self.levels is None:
            levels = {key: getattr(column, "categories", None) for key, column in columns.items()}
            matrix, model_spec = replace(self, levels=levels)._evaluate(frame)
            coding = replace(self, levels=levels, model_spec=model_spec)
            coding._check_rows_are_separate(frame, matrix)
        else:
            coding, (matrix, model_spec) = self, self._evaluate(frame)
        is_offset = np.array([_is_offset(name) for name in model_spec.column_names], dtype=bool)
        if not is_offset.any():
            return DesignMatrix(matrix, None, coding)
        return DesignMatrix(matrix[:, ~is_offset], matrix[:, is_offset].sum(axis=1), coding)

    def _read_column(self, identifier: str, arguments: Mapping[str, Any], row_count: int) -> Any:
        name, is_factor = self.variables[identifier]
        column, description = conversion.to_series(name, arguments[name]), f"Column {name!r}"
        if np.ndim(arguments[name]) == 0:
            column = column.repeat(row_count).reset_index(drop=True)
        if len(column) != row_count:
            raise DataError(f"{name} has {len(column)} rows, but y has {row_count}.")
        if self.levels is not None:
            is_factor = self.levels[identifier] is not None
        elif not is_factor:
            is_factor = conversion.holds_labels(column)
        if is_factor:
            if column.dtype.kind == "f" and (column % 1 == 0).all():
                column = column.astype(int)
            return conversion.to_factor(description, column, (self.levels or {}).get(identifier))
        try:
            numbers = conversion.to_numbers(description, column, copy=False)
        except DataError as error:
            advice = f"If that marks a missing value, drop the row. For labels, write C({name})."
            raise DataError(f"{error} {advice}") from None
        if (is_invalid := ~np.isfinite(numbers)).any():
            rows = name_rows(column.index[is_invalid], SHOWN_ROW_COUNT)
            raise DataError(
                f"{description} must have no missing or infinite values, but has some in {rows}."
            )
        return numbers

    def _evaluate(self, frame: pd.DataFrame) -> tuple[FloatArray, Any]:
        from formulaic.errors import FormulaicError

        try:
            source = self.model_spec or self._check_terms(_parse_terms(self.code))
            options = {} if self.model_spec else {"na_action": "ignore", "output": "numpy"}
            matrix = source.get_model_matrix(frame, context=FUNCTIONS, **options)
        except FormulaicError as error:
            reason = self._restore_names(str(error))
            raise ValueError(f"The formula {self.text!r} cannot be evaluated: {reason}") from None
        return np.asarray(matrix, dtype=float, order="F"), matrix.model_spec

    def _check_terms(self, formula: Any) -> Any:
        """Refuse a misplaced offset, and an interaction with too many columns."""
        levels = self.levels or {}
        for term in map(str, formula):
            if "offset(" in term and not _is_offset(term):
                raise ValueError(f"In the formula {self.text!r}, offset(...) must be a term alone.")
            factors = [levels[key] for key in IDENTIFIER.findall(term) if levels[key] is not None]
            if (count := math.prod(map(len, factors))) > MAX_LEVEL_COUNT:
                name = self._restore_names(term)
                raise DataError(f"{name} has {count} levels, and the limit is {MAX_LEVEL_COUNT}.")
        return formula

    def _check_rows_are_separate(self, frame: pd.DataFrame, matrix: FloatArray) -> None:
        """Refuse a term such as I(x - x.mean()), which new rows would compute differently."""
        for row in {0, len(frame) // 2, len(frame) - 1} if re.search("[({]", self.code) else ():
            alone = self._evaluate(frame.iloc[[row]])[0][0]
            is_equal = np.isclose(alone, matrix[row], atol=ROUNDING_TOLERANCE, equal_nan=True)
            for j in np.flatnonzero(~is_equal):
                raise ValueError(
                    f"The term {self._restore_names(self.model_spec.column_names[j])} depends on "
                    "other rows, so predictions would change it. Use center() or scale(), or add "
                    "it to the table as a column."
                )


@lru_cache
def _parse_terms(code: str) -> Any:
    from formulaic import Formula

    return Formula(code)


def _is_offset(term: str) -> bool:
    return term.startswith("offset(") and term.endswith(")") and "):" not in term
