"""A function that the user wrote: which of its arguments are parameters, and which are data."""

import dis
import inspect
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from functools import partial
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from mlebook.errors import join_words, suggest_name
from mlebook.parameters import Parameter
from mlebook.typing import FloatArray

RESERVED_NAMES = ("y", "weights", "rng", "series_id")  # for neither a parameter nor further data
DATA_NAMES = ("censored", "trials")  # for data only
MAX_PARAMETER_COUNT = 100  # finite differences take about p² calls
RELATIVE_TOLERANCE = 1e-9  # between two calls of a function, which may sum in different orders
# These check the shapes of their arguments, so that a wrong shape raises an exception.
STANDARD_MODULES = {"builtins", "math", "itertools", "functools", "_operator"}
SAFE_PACKAGES = STANDARD_MODULES | {"numpy", "scipy", "pandas"}


@dataclass(frozen=True, eq=False)
class UserFunction:
    """A function that returns one number for each row."""

    function: Callable[..., Any]
    parameters: dict[str, Parameter]
    takes_y: bool  # a log-density takes the response first; a curve does not
    required: tuple[str, ...]  # the other arguments: data, or other parameters of the model
    optional: tuple[str, ...]

    @classmethod
    def create(
        cls, function: Callable[..., Any], starts: Mapping[str, Any], *, takes_y: bool = False
    ) -> "UserFunction":
        """Match the function's arguments to the parameters that `starts` declares."""
        if not callable(function):
            raise TypeError(f"Expected a function; got {type(function).__name__}.")
        arguments = list(inspect.signature(function).parameters.values())
        if takes_y and (not arguments or arguments[0].name in starts):
            raise TypeError("The first argument of a log-density must be the response, y.")
        arguments = arguments[takes_y:]
        named = {a.name: a for a in arguments if a.kind not in (a.VAR_POSITIONAL, a.VAR_KEYWORD)}
        reserved = {*RESERVED_NAMES, "independent", "sampler"} & {*starts, *named}
        if clashes := sorted(reserved | {*DATA_NAMES} & {*starts}):
            names = join_words(map(repr, clashes))
            raise ValueError(f"The library has its own use for {names}. Choose another name.")
        takes_all = any(a.kind == a.VAR_KEYWORD for a in arguments)
        if not takes_all and (unknown := [name for name in starts if name not in named]):
            hint = suggest_name(unknown[0], named)
            raise TypeError(f"The function has no argument {unknown[0]!r}. {hint}")
        parameters = {k: v if isinstance(v, Parameter) else Parameter(v) for k, v in starts.items()}
        if (count := sum(np.size(p.start) for p in parameters.values())) > MAX_PARAMETER_COUNT:
            raise ValueError(
                f"A function of your own can have at most {MAX_PARAMETER_COUNT} parameters, "
                f"because its numerical derivatives take about p² calls; got {count}."
            )
        others = [a for a in named.values() if a.name not in parameters]
        required = tuple(a.name for a in others if a.default is a.empty)
        optional = tuple(a.name for a in others if a.default is not a.empty)
        return cls(function, parameters, takes_y, required, optional)

    @property
    def name(self) -> str:
        """The function's name, for messages."""
        return get_function_name(self.function)


def get_function_name(function: Any) -> str:
    """Return a function's name, or "function" if it has none."""
    return getattr(function, "__name__", "function")


def is_unchanged(actual: FloatArray, expected: FloatArray) -> bool:
    """Return whether a function's `actual` values are those that it gave before."""
    return np.allclose(actual, expected, rtol=RELATIVE_TOLERANCE, atol=0, equal_nan=True)


def select_arguments(function: Callable[..., Any], available: Collection[str]) -> list[str]:
    """Return the available names that a function of the parameters takes."""
    if not callable(function):
        raise TypeError(f"Expected a function of the parameters; got {type(function).__name__}.")
    arguments = inspect.signature(function).parameters
    for name, argument in arguments.items():
        is_variadic = argument.kind in (argument.VAR_KEYWORD, argument.VAR_POSITIONAL)
        if name not in available and argument.default is argument.empty and not is_variadic:
            hint = suggest_name(name, available)
            raise TypeError(f"The function's argument {name!r} is not a parameter. {hint}")
    takes_all = any(argument.kind == argument.VAR_KEYWORD for argument in arguments.values())
    return [name for name in available if takes_all or name in arguments]


def is_shape_safe(value: Any, seen: dict[int, Any] | None = None) -> bool:
    """Return whether calling `value` with unexpected shapes can do no worse than raise.

    Compiled code checks no indices. Anything that is not known to be safe counts as compiled.
    """
    seen = {} if seen is None else seen
    if id(value) in seen:
        return True
    seen[id(value)] = value  # the reference keeps the id from being reused
    if isinstance(value, partial):
        return is_shape_safe([value.func, *value.args, *value.keywords.values()], seen)
    if isinstance(value, list | tuple | dict):
        items = value.values() if isinstance(value, dict) else value
        return all(is_shape_safe(item, seen) for item in items if not isinstance(item, int | float))
    module = value.__name__ if isinstance(value, ModuleType) else type(value).__module__
    if inspect.isroutine(value) or inspect.isclass(value):
        module = getattr(value, "__module__", None) or module
    if module.partition(".")[0] in SAFE_PACKAGES:
        return True
    if not isinstance(value, FunctionType):
        return False
    references = [cell.cell_contents for cell in value.__closure__ or ()]
    references += [value.__defaults__, value.__kwdefaults__]
    codes = [value.__code__]
    for code in codes:  # includes those of nested functions
        codes += [constant for constant in code.co_consts if isinstance(constant, CodeType)]
        for instruction in dis.get_instructions(code):
            if instruction.opname == "LOAD_GLOBAL":
                references.append(value.__globals__.get(instruction.argval))
            elif instruction.opname == "IMPORT_NAME":
                references.append(ModuleType(instruction.argval))
    return all(is_shape_safe(reference, seen) for reference in references)
