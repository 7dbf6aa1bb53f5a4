"""`ModelSpec`: everything that defines a model, before it meets any data."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from mlebook.data.design_matrix import Coding
from mlebook.data.formula import FormulaCoding
from mlebook.data.user_function import UserFunction
from mlebook.errors import suggest_name
from mlebook.families.base import Family
from mlebook.parameters import Parameter

CENSORING_NAMES = ("censored", "y_upper", "truncation_lower", "truncation_upper")


class FormulaSpec(NamedTuple):
    """A parameter that follows a linear predictor, through a link."""

    coding: Coding
    link: str | None  # None for the link that the parameter's range implies
    prefix: str  # of the coefficients' names


class FunctionSpec(NamedTuple):
    """A parameter that is a user's function of data and of other parameters."""

    function: UserFunction
    link: str | None = None  # applied to the function's value
    prefix: str = ""  # of its parameters' names, within a mixture


class RandomEffectsSpec(NamedTuple):
    """Parameters that vary between the groups of one column."""

    names: tuple[str, ...]
    by: str
    is_correlated: bool


@dataclass(frozen=True, eq=False)
class ModelSpec:
    """A family, and the parts that are added to it. Their order of addition does not matter."""

    family: Family
    name: str
    functions: Mapping[str, FunctionSpec] = field(default_factory=dict)  # by the parameter given
    formulas: Mapping[str, FormulaSpec] = field(default_factory=dict)
    random_effects: RandomEffectsSpec | None = None
    priors: tuple[Callable[..., Any], ...] = ()
    has_firth_penalty: bool = False
    fixed: Mapping[str, Any] = field(default_factory=dict)
    starts: Mapping[str, Any] = field(default_factory=dict)
    sampler: Callable[..., Any] | None = None
    is_independent: bool = True

    @cached_property
    def declarations(self) -> dict[str, Parameter]:
        """Every parameter, in order. One that a function gives has the key "name()"."""
        declarations: dict[str, Parameter] = {}

        def declare(name: str, parameter: Parameter, owner: str | None) -> None:
            key = f"{name}()" if name in self.functions and name != owner else name
            if key in declarations:
                raise ValueError(f"The model has two parameters called {name!r}. Rename one.")
            declarations[key] = parameter
            if key != name:
                function, _, prefix = self.functions[name]
                for own_name, own in function.parameters.items():
                    declare(prefix + own_name, own, name)

        for name, parameter in self.family.parameters.items():
            declare(name, parameter, None)
        return declarations

    def get_key(self, name: str) -> str:
        """Return the key in `declarations` of the value that a family or function receives."""
        return f"{name}()" if name in self.functions else name

    def get_scalar_parameter(self, name: str) -> Parameter:
        """Return the declaration of a parameter that a formula or a function can replace."""
        if name in self.functions and name not in self.declarations:
            raise ValueError(f"{name} is already given by a function. Name one of its parameters.")
        if name not in self.declarations:
            names = [key for key in self.declarations if not key.endswith("()")]
            raise ValueError(f"There is no parameter {name!r}. {suggest_name(name, names)}")
        if name in self.formulas:
            raise ValueError(f"{name} already follows a formula.")
        if name in self.family.nonsmooth_names or hasattr(self.declarations[name].start, "__len__"):
            raise ValueError(
                f"{name} cannot vary between rows in {self.name}: it must be a scalar parameter in "
                "which the likelihood is smooth."
            )
        return self.declarations[name]

    def split_arguments(self, target: str) -> tuple[list[str], list[str]]:
        """Split a function's other arguments into the model's parameters, and data."""
        function, _, prefix = self.functions[target]
        arguments = function.required + function.optional
        others = [name for name in arguments if prefix + name != target]
        parameters = [name for name in others if self.get_key(prefix + name) in self.declarations]
        return parameters, [name for name in arguments if name not in parameters]

    @cached_property
    def function_data(self) -> dict[str, bool]:
        """The data that the user's functions take, and whether each is required."""
        required = {name for spec in self.functions.values() for name in spec.function.required}
        names = [name for target in self.functions for name in self.split_arguments(target)[1]]
        return {name: name in required for name in names}

    @cached_property
    def data_names(self) -> dict[str, bool]:
        """Every keyword of `fit` other than y and `variables`, and whether each is required."""
        optional = ["weights", *CENSORING_NAMES, *self.family.optional_data]
        optional += ["series_id"] * bool(self.functions)
        optional += [name for formula in self.formulas.values() for name in formula.coding.optional]
        required = dict.fromkeys(self.family.required_data, True)
        return dict.fromkeys(optional, False) | self.function_data | required

    @cached_property
    def variables(self) -> list[str]:
        """The table's columns that formulas and random effects name."""
        codings = [formula.coding for formula in self.formulas.values()]
        names = [name for c in codings if isinstance(c, FormulaCoding) for name in c.required]
        names += [self.random_effects.by] if self.random_effects else []
        return list(dict.fromkeys(names))
