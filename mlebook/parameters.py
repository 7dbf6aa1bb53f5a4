"""Named parameters, and their indices in the vector `theta` that the optimiser works on."""

import math
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mlebook.errors import join_words, suggest_name
from mlebook.typing import BoolArray, FloatArray, IndexArray


@dataclass(frozen=True, eq=False)
class Parameter:
    """A start value, and the range that the estimate must stay in.

    Parameters
    ----------
    start
        Where the search begins. An array makes a vector parameter.
    lower, upper
        The bounds, which may be arrays too. A bound belongs to the range wherever the likelihood
        is defined there.

    Examples
    --------
    >>> import mlebook as mle
    >>> mle.Parameter(0.5, lower=0, upper=1)
    Parameter(start=0.5, lower=0, upper=1)
    """

    start: Any
    _: KW_ONLY
    lower: Any = -math.inf
    upper: Any = math.inf

    def __post_init__(self) -> None:
        start, lower, upper = self._table
        if not (start.size and np.isfinite(start).all()):
            raise ValueError(
                f"A start must be a finite number, or an array of them; got {self.start!r}."
            )
        if not (lower < upper).all():
            raise ValueError(
                f"lower must be below upper; got {self.lower!s} and {self.upper!s}. "
                "To fix a parameter at one value, use model.fix."
            )
        if not ((lower <= start) & (start <= upper)).all():
            raise ValueError(
                f"The start {self.start!s} is outside {self.lower!s} to {self.upper!s}."
            )

    @cached_property
    def _table(self) -> FloatArray:
        """A copy of the start and the bounds, shape (3, elements)."""
        table = np.empty((3, *np.shape(self.start)))
        table[0], table[1], table[2] = self.start, self.lower, self.upper
        return table.reshape(3, -1)


REAL = Parameter(0.0)
POSITIVE = Parameter(1.0, lower=0)
PROBABILITY = Parameter(0.5, lower=0, upper=1)


def list_labels(name: str, shape: tuple[int, ...]) -> list[str]:
    """Return the label of each element of a parameter, such as "mu" or "beta[0]"."""
    return [f"{name}{list(index)}" for index in np.ndindex(shape)] if shape else [name]


@dataclass(frozen=True, eq=False)
class Layout:
    """Which elements of `theta` belong to which name."""

    shapes: dict[str, tuple[int, ...]]
    labels: tuple[str, ...]
    start: FloatArray  # (p,)
    lower: FloatArray  # (p,)
    upper: FloatArray  # (p,)
    # (c, p): `equality_constraints @ theta` is constant, as a sum of probabilities is.
    equality_constraints: FloatArray | None = None
    terms: dict[str, tuple[str, ...]] = field(default_factory=dict)  # labels by formula term

    @classmethod
    def from_parameters(cls, parameters: Mapping[str, Parameter], **options: Any) -> "Layout":
        """Lay the parameters out in their given order."""
        shapes = {name: np.shape(parameter.start) for name, parameter in parameters.items()}
        labels = tuple(label for item in shapes.items() for label in list_labels(*item))
        tables = [parameter._table for parameter in parameters.values()]
        return cls(shapes, labels, *np.hstack([np.empty((3, 0)), *tables]), **options)

    @cached_property
    def constraint_count(self) -> int:
        """The number of independent equality constraints."""
        constraints = self.equality_constraints
        if constraints is None or not constraints.size:
            return 0
        return int(np.linalg.matrix_rank(constraints))

    @property
    def free_count(self) -> int:
        """The number of parameters that AIC and degrees of freedom count."""
        return len(self.labels) - self.constraint_count

    @cached_property
    def indices(self) -> dict[str, IndexArray]:
        """The indices in `theta` of each name, in an array of that parameter's shape."""
        indices, first = {}, 0
        for name, shape in self.shapes.items():
            last = first + math.prod(shape)
            indices[name], first = np.arange(first, last).reshape(shape), last
        return indices

    def select(self, kept: IndexArray) -> "Layout":
        """Return the layout of some elements. Part of a vector goes by its elements' labels."""
        shapes: dict[str, tuple[int, ...]] = {}
        is_kept = np.isin(np.arange(len(self.labels)), kept)
        for name, indices in self.indices.items():
            if is_kept[indices].all():
                shapes[name] = indices.shape
            else:
                shapes |= {self.labels[j]: () for j in indices.flat if is_kept[j]}
        labels = tuple(self.labels[j] for j in kept)
        start, lower, upper = self.start[kept], self.lower[kept], self.upper[kept]
        constraints = self.equality_constraints
        constraints = None if constraints is None else constraints[:, kept]
        free = {name: tuple(filter(labels.__contains__, own)) for name, own in self.terms.items()}
        terms = {name: own for name, own in free.items() if own}
        return Layout(shapes, labels, start, lower, upper, constraints, terms)

    def get_index(self, label: str) -> int:
        """Return the index of one element in `theta`."""
        if label not in self.labels:
            raise ValueError(f"There is no parameter {label!r}. {suggest_name(label, self.labels)}")
        return self.labels.index(label)

    def unpack(self, theta: FloatArray) -> dict[str, Any]:
        """Split (..., p) into a new (..., *shape) array for each name."""
        return {name: theta.take(indices, axis=-1) for name, indices in self.indices.items()}

    def to_dict(self, theta: FloatArray) -> dict[str, Any]:
        """Split (p,) into floats, and arrays for vector parameters."""
        values = self.unpack(theta)
        return {name: value if value.ndim else float(value) for name, value in values.items()}

    def pack(self, values: Mapping[str, ArrayLike]) -> FloatArray:
        """Join a value for every name into (..., p), broadcasting any leading axes."""
        for name in values.keys() - self.shapes.keys():
            raise TypeError(f"There is no parameter {name!r}. {suggest_name(name, self.shapes)}")
        if missing := [name for name in self.shapes if name not in values]:
            raise TypeError(f"A value is needed for {join_words(missing)}.")
        pieces = []
        for name, shape in self.shapes.items():
            value = np.asarray(values[name], dtype=float)
            leading = value.shape[: max(value.ndim - len(shape), 0)]
            if value.shape != leading + shape:
                raise ValueError(f"{name} must have shape {shape}, but has shape {value.shape}.")
            pieces.append(value.reshape(*leading, math.prod(shape)))
        grid = np.broadcast_shapes(*(piece.shape[:-1] for piece in pieces))
        pieces = [np.broadcast_to(piece, grid + piece.shape[-1:]) for piece in pieces]
        return np.concatenate([np.empty((*grid, 0)), *pieces], axis=-1)

    def pack_partial(self, values: Mapping[str, ArrayLike]) -> FloatArray:
        """Return (p,) with the values given by name, label or formula term, and NaN elsewhere."""
        theta = np.full(len(self.labels), np.nan)
        for name, value in values.items():
            if np.isnan(np.asarray(value, dtype=float)).any():
                raise ValueError(f"{name} cannot be fixed at {value!s}.")
            labels = self.terms.get(name, [name])
            is_name = name in self.indices
            indices = self.indices[name] if is_name else np.array([*map(self.get_index, labels)])
            if np.size(value) not in (1, indices.size):
                shape, actual = indices.shape, np.shape(value)
                raise ValueError(f"{name} must have shape {shape}, but has shape {actual}.")
            theta[indices.ravel()] = np.ravel(value)
        self.check_bounds(theta)
        return theta

    def check_bounds(self, theta: FloatArray) -> None:
        """Raise `ValueError` if a (p,) point lies outside the parameters' ranges."""
        for j in np.flatnonzero((theta < self.lower) | (theta > self.upper)):
            raise ValueError(
                f"{self.labels[j]} must lie between {self.lower[j]:g} and {self.upper[j]:g}; "
                f"got {theta[j]:g}."
            )

    def find_at_bounds(self, theta: FloatArray) -> BoolArray:
        """Return a mask of the elements of (..., p) points that are at a bound."""
        return np.asarray((theta == self.lower) | (theta == self.upper))

    def list_at_bounds(self, theta: FloatArray) -> list[str]:
        """Return the labels of the parameters that a (p,) point puts at a bound."""
        return [self.labels[j] for j in np.flatnonzero(self.find_at_bounds(theta))]
