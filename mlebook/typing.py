"""Array types, and the letters that docstrings use for shapes.

``m`` counts the problems that are solved together (data sets or starts), ``k`` the points evaluated
in each, ``n`` the rows of a data set and ``p`` the parameters. An axis of length 1 in place of
``m`` is shared by all problems. ``theta`` holds every parameter in one vector.
"""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

FloatArray: TypeAlias = NDArray[np.floating[Any]]
BoolArray: TypeAlias = NDArray[np.bool_]
IndexArray: TypeAlias = NDArray[np.intp]
AnyArray: TypeAlias = NDArray[Any]
Selection: TypeAlias = IndexArray | BoolArray | slice
Seed: TypeAlias = int | np.random.Generator | None

EPSILON = float(np.finfo(float).eps)
# Elements per NumPy call. Temporary arrays of this size stay in the processor's cache.
BLOCK_SIZE = 32_000


def take_problems(array: AnyArray, selection: Selection) -> AnyArray:
    """Select problems along the first axis, unless all problems share the array."""
    return array if len(array) == 1 else array[selection]


def split_range(length: int, size: int) -> list[slice]:
    """Return consecutive slices of at most `size` elements that cover `range(length)`."""
    size = max(size, 1)
    return [slice(first, first + size) for first in range(0, length, size)]
