"""A slider's values, labels and initial index."""

import inspect
import itertools
import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

MAX_FRAME_COUNT = 200  # the website renders and stores every frame
RELATIVE_ROUNDING = 1e-14  # of a grid's ends; a smaller value within it is a rounded 0


@dataclass(frozen=True)
class Slider:
    name: str
    values: list[Any]
    labels: list[str]
    initial_index: int


def create_slider(name: str, grid: Iterable[Any], default: object) -> Slider:
    """Validate ``grid``, and label it with the fewest digits that keep its values distinct."""
    if isinstance(grid, str) or not np.iterable(grid):
        raise TypeError(f"expected a list of values for {name}, received {grid!r}")
    values = list(itertools.islice(grid, MAX_FRAME_COUNT + 1))  # grid may be infinite
    if not 2 <= len(values) <= MAX_FRAME_COUNT:
        raise ValueError(
            f"expected at least 2 and at most {MAX_FRAME_COUNT} values for {name}, "
            f"received {'more' if len(values) > MAX_FRAME_COUNT else len(values)}"
        )
    # Where a floating-point grid crosses zero, label a rounding error such as 1e-17 as 0.
    displayed = values
    if all(isinstance(value, float) for value in values):
        tolerance = RELATIVE_ROUNDING * max(abs(values[0]), abs(values[-1]))
        if values[0] * values[-1] < 0 and math.isfinite(tolerance):
            displayed = [0.0 if abs(value) < tolerance else value for value in values]
    for digit_count in range(4, 16):
        labels = [_format_label(value, digit_count) for value in displayed]
        if len(set(labels)) == len(labels):
            break
    if default is inspect.Parameter.empty:
        return Slider(name, values, labels, len(labels) // 2)
    if (default_label := _format_label(default, digit_count)) not in labels:
        raise ValueError(
            f"expected the default of {name} to be one of its slider's values "
            f"({', '.join(labels)}), received {default!r}"
        )
    return Slider(name, values, labels, labels.index(default_label))


def _format_label(value: object, digit_count: int) -> str:
    if isinstance(value, float | np.floating):
        return f"{float(f'{value:.{digit_count}g}'):.15g}"
    return str(value)
