"""Call a user's function at many points: with arrays where that is safe, and otherwise plainly.

The *plain call* defines the function: one point, one data set, its own rows, read-only. A faster
calling mode is used only while it agrees with plain calls.
"""

from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from mlebook.data.dataset import Dataset
from mlebook.data.grouping import split_groups
from mlebook.data.user_function import RELATIVE_TOLERANCE, is_shape_safe
from mlebook.parameters import Layout
from mlebook.typing import FloatArray

# Each maps an input's label to its values: (m, k, 1), or (m, k, n) if they differ between rows.
Inputs = Mapping[str, FloatArray]

NEIGHBOR_FACTORS = (1, 0.999, 1.001)  # make a check resemble a call of the search
# These mean that a point is outside the function's domain, as for math.log(-1). Any other
# exception is a fault in the function, and reaches the user.
DOMAIN_ERRORS = (ArithmeticError, ValueError)
# Pooled: several data sets in one call. Broadcast: inputs (k, 1) give (k, n). Loop: inputs (k,)
# give (n, k), as in a Python loop over trials.
POOLED, BROADCAST, LOOP = "pooled", "broadcast", "loop"


class FunctionCaller:
    """A user's function, with what has been learned about calling it on one table of data."""

    def __init__(
        self,
        function: Callable[..., Any],
        layout: Layout,
        data_names: tuple[str, ...],
        series_labels: Collection[str] | None = None,
    ) -> None:
        """`layout` describes the inputs. If "y" is in `data_names`, it is passed by position.

        With `series_labels`, the function is called once for each series of rows, and receives
        those inputs, which are constant within a series, as single numbers.
        """
        self.function, self.layout, self.data_names = function, layout, data_names
        self.series_labels, self.is_shape_safe = series_labels, is_shape_safe(function)
        self.integer_names: tuple[str, ...] = ()  # the data that the function uses as indices
        self.verdicts: dict[Any, bool] = {}  # whether each faster mode agrees with plain calls
        self.last_domain_error = ""

    @property
    def prefers_few_calls(self) -> bool:
        """Whether the function loops over rows, so that a call costs the same for many points."""
        return self.verdicts.get((LOOP,), False)

    def __call__(self, data: Dataset, inputs: Inputs, *, is_plain: bool = False) -> FloatArray:
        """Return the (m, k, n) values, with NaN at points outside the function's domain."""
        m, k = np.broadcast_shapes((data.dataset_count, 1), *(a.shape[:2] for a in inputs.values()))
        inputs = dict(inputs)
        for label, array in inputs.items():
            if array.shape[:2] != (m, k):
                inputs[label] = np.broadcast_to(array, (m, k, array.shape[2]))
        if self.series_labels is not None and "series_id" in data.columns:
            return self._call_by_series(data, inputs, (m, k), is_plain)
        inputs |= {label: inputs[label][..., :1] for label in self.series_labels or ()}
        if data.lengths is None:
            return self._call_batch(data, inputs, (m, k), is_plain)
        values = np.empty((m, k, data.row_count))
        lengths = np.broadcast_to(data.lengths, m)
        for length in np.unique(lengths):
            indices = np.flatnonzero(lengths == length)
            part = {label: array[indices, :, :length] for label, array in inputs.items()}
            rows = data.take(indices).select_rows(slice(length))
            values[indices, :, :length] = self._call_batch(rows, part, (len(indices), k), is_plain)
            values[indices, :, length:] = values[indices, :, :1]  # padding copies the first row
        return values

    def _call_by_series(
        self, data: Dataset, inputs: Inputs, shape: tuple[int, ...], is_plain: bool
    ) -> FloatArray:
        full_shape, grid = (*shape, data.row_count), (data.dataset_count, -1, data.row_count)
        values = np.zeros(full_shape).reshape(grid)
        inputs = {label: np.broadcast_to(array, full_shape) for label, array in inputs.items()}
        columns = {name: data.columns[name] for name in data.columns if name != "series_id"}
        for series in split_groups(replace(data, columns=columns), data.columns["series_id"]):
            part = {}
            for label, array in inputs.items():
                rows = series.rows[:, :1] if label in (self.series_labels or ()) else series.rows
                part[label] = array.reshape(grid)[series.owners[:, None], :, rows].mT
            found = self(series.data, part, is_plain=is_plain)
            values[series.owners[:, None], :, series.rows] = found.mT
        return values.reshape(*shape, -1)

    def _call_batch(
        self, data: Dataset, inputs: Inputs, shape: tuple[int, ...], is_plain: bool
    ) -> FloatArray:
        """Evaluate data sets of one length, with as few calls as are safe."""
        (m, k), n = shape, data.row_count
        if all(len(data.columns.get(name, [0])) == 1 for name in self.data_names):
            inputs = {label: array.reshape(1, m * k, -1) for label, array in inputs.items()}
            modes = () if is_plain or m * k == 1 else (BROADCAST, LOOP)
            if (values := self._try_modes(modes, data, inputs)) is None:
                values = self._call_plainly(data, inputs, m * k)
            return values.reshape(m, k, n)
        if not is_plain and (values := self._try_modes((POOLED,), data, inputs)) is not None:
            return values
        values, ids = np.empty((m, k, n)), data.source_ids
        if is_plain:
            for i in range(m):
                part = {label: array[i : i + 1] for label, array in inputs.items()}
                values[i] = self._call_plainly(data, part, k, i)
            return values
        copies: dict[int, list[int]] = {}  # of each data set, which share a call
        for i, source_id in enumerate(range(m) if ids is None else ids.tolist()):
            copies.setdefault(source_id, []).append(i)
        for indices in copies.values():
            first = slice(indices[0], indices[0] + 1)
            selection = indices if len(indices) > 1 else first
            part = {label: array[selection] for label, array in inputs.items()}
            values[selection] = self._call_batch(data.take(first), part, (len(indices), k), False)
        return values

    def bind(self, data: Dataset, index: Any = 0) -> Callable[..., Any]:
        """Return the function with read-only data filled in. `index` selects from each column."""
        arguments: dict[str, Any] = {}
        for name in self.data_names:
            if name in data.columns:
                column = data.columns[name]
                column = column[0] if len(column) == 1 else column[index]
                arguments[name] = column.astype(int) if name in self.integer_names else column
                arguments[name].flags.writeable = False
            elif name in data.constants:
                arguments[name] = data.constants[name]
        positional = [arguments.pop("y")] if "y" in arguments else []
        return partial(self.function, *positional, **arguments)

    def build_arguments(self, inputs: list[Any]) -> dict[str, Any]:
        """Name a value for each label. A vector keeps its own axes first, so beta[0] works."""
        arguments = {}
        for name, indices in self.layout.indices.items():
            if indices.ndim:
                elements = np.array([inputs[j] for j in indices.flat])
                arguments[name] = elements.reshape(indices.shape + elements.shape[1:])
            else:
                arguments[name] = inputs[indices]
        return arguments

    def _call_plainly(
        self, data: Dataset, inputs: Inputs, point_count: int, index: int = 0
    ) -> FloatArray:
        """Evaluate one data set at (1, point_count, ...) inputs, one point at a time."""
        function, values = self.bind(data, index), np.empty((1, point_count, data.row_count))
        arrays = [inputs[label][0] for label in self.layout.labels]
        arrays = [array[:, 0] if array.shape[1] == 1 else array.copy() for array in arrays]
        for j in range(point_count):
            try:
                values[0, j] = function(**self.build_arguments([array[j] for array in arrays]))
            except DOMAIN_ERRORS as error:
                values[0, j], self.last_domain_error = np.nan, f"{type(error).__name__}: {error}"
        return values

    def _call_in_mode(self, mode: str, data: Dataset, inputs: Inputs) -> FloatArray | None:
        """Make one call for all the points, and return None if its result is unusable."""
        arrays = [inputs[label] for label in self.layout.labels]
        expected_shape = (*arrays[0].shape[:2], data.row_count)
        selection: Any = {POOLED: np.s_[:], BROADCAST: np.s_[0], LOOP: np.s_[0, :, 0]}[mode]
        if mode == LOOP and any(array.shape[2] > 1 for array in arrays):
            return None
        try:
            arguments = self.build_arguments([array[selection].copy() for array in arrays])
            result = self.bind(data, np.s_[:, None])(**arguments)
            if mode == LOOP and isinstance(result, list) and np.ndim(result[0]) == 0:
                result = np.broadcast_arrays(*result)
            values = np.asarray(result, dtype=float)
        except Exception:  # code that is written for single numbers can fail in any way
            return None
        values = values if mode == POOLED else (values.T if mode == LOOP else values)[None]
        return values if values.shape == expected_shape else None

    def _try_modes(
        self, modes: tuple[str, ...], data: Dataset, inputs: Inputs
    ) -> FloatArray | None:
        """Return the values from the first mode that agrees with plain calls, if there is one."""
        pooled_names = [name for name in self.data_names if len(data.columns.get(name, [])) > 1]
        for mode in modes if self.is_shape_safe and inputs else ():
            if (key := (mode, *pooled_names)) not in self.verdicts:
                self.verdicts[key] = self._probe(mode, data, inputs)
            if self.verdicts[key]:
                values = self._call_in_mode(mode, data, inputs)
                # A guard such as np.any(mean < 0) gives every point the value of its worst one.
                return values if values is not None and _has_variation(values) else None
        return None

    def _probe(self, mode: str, data: Dataset, inputs: Inputs) -> bool:
        """Compare a mode with plain calls, at irregular points around the first of `inputs`."""
        m = 2 if mode == POOLED else 1
        data = data.take(slice(m))
        # The number of points differs from every other length, so a wrong broadcast fails.
        lengths = {data.row_count}.union(*self.layout.shapes.values())
        k = next(count for count in (3, 5, 7, 11) if count not in lengths)
        points = {}
        for j, label in enumerate(self.layout.labels):
            center, lower, upper = inputs[label][:m, :1], self.layout.lower[j], self.layout.upper[j]
            # Offsets of mixed signs and sizes, which differ between parameters.
            offsets = np.sin(np.arange(k) * 2.3 + j + 1) * np.geomspace(0.02, 0.5, k)
            scale = np.abs(center) + (center == 0)
            points[label] = (center + offsets[:, None] * scale).clip(lower, upper)
        values = self._call_in_mode(mode, data, points)
        return values is not None and self._agrees(values, data, points)

    def _agrees(self, values: FloatArray, data: Dataset, inputs: Inputs) -> bool:
        expected = self(data, inputs, is_plain=True)
        size = np.abs(np.nan_to_num(expected, posinf=0, neginf=0)).max(axis=2, keepdims=True)
        is_close = np.abs(values - expected) <= RELATIVE_TOLERANCE * size
        return bool((is_close | ~(np.isfinite(values) | np.isfinite(expected))).all())

    def confirm(self, data: Dataset, inputs: Inputs) -> bool:
        """Check the modes in use at (m, k, ...) answers. If they disagree, drop the fastest."""
        if not (keys := [key for key, verdict in self.verdicts.items() if verdict]):
            return True
        spread = {
            label: np.concatenate([array * factor for factor in NEIGHBOR_FACTORS], axis=1)
            for label, array in inputs.items()
        }
        k = next(iter(inputs.values())).shape[1]
        if self._agrees(self(data, spread)[:, :k], data, inputs):
            return True
        self.verdicts |= dict.fromkeys([key for key in keys if key[0] == POOLED] or keys, False)
        return False


def _has_variation(values: FloatArray) -> bool:
    """Return whether (m, k, n) values are finite somewhere and differ between some points."""
    flat = values.reshape(-1, values.shape[2])
    if np.isfinite(flat[0, -1]) and flat[0, -1] != flat[-1, -1]:
        return True
    return bool(((np.isfinite(flat) | np.isfinite(flat[0])) & (flat != flat[0])).any())
