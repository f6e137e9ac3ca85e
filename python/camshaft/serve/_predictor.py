from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any, TypeAlias, Unpack

import numpy as np
from numpy.typing import NDArray

from .._building import open as open_model
from .._errors import ArgumentError
from .._options import Options, Path
from ._packing import PackedEngine
from ._stacking import Mode, Stacking, has_rows, require_rows

Column: TypeAlias = NDArray[Any]
_RowNumbers: TypeAlias = NDArray[np.intp]


class Predictor:
    """A class for Ray Data's `map_batches`, which adds a column for each of the model's outputs.

    A row holds each input without its first axis. `columns` names an input's column where that differs from
    the input's own name. Those columns are dropped, unless `keep_inputs` is set; all others are kept.
    """

    def __init__(
        self,
        model: Path | PackedEngine,
        *,
        columns: Mapping[str, str] | None = None,
        keep_inputs: bool = False,
        batching: Mode = "auto",
        max_batch: int = 32,
        **options: Unpack[Options],
    ) -> None:
        engine = model.load(**options) if isinstance(model, PackedEngine) else open_model(model, **options)
        self._engine = engine
        self._stacking = Stacking.of(engine, batching, max_batch)
        self._keep_inputs = keep_inputs
        self._columns = {port.name: port.name for port in engine.inputs}
        if unknown := set(columns or ()) - set(self._columns):
            raise ArgumentError(f"the model has no input {unknown.pop()!r}; it has {list(self._columns)}")
        self._columns.update(columns or {})
        self._require_single_rows()

    def __call__(self, batch: Mapping[str, Column]) -> dict[str, Column]:
        inputs = self._inputs_in(batch)
        used = () if self._keep_inputs else self._columns.values()
        kept = {name: column for name, column in batch.items() if name not in used}
        for port in self._engine.outputs:
            if port.name in kept:
                raise ArgumentError(
                    f"the column {port.name!r} would be overwritten by the output of that name\n"
                    "  hint: rename or drop it first"
                )

        runs = [
            (numbers, self._stacking.run(self._engine, [_rows_of(inputs, numbers)])[0])
            for numbers in self._stacks_in(inputs)
        ]
        for port in self._engine.outputs:
            # An output with no axis for the rows comes from one row, and belongs to it whole.
            whole = ... if has_rows(port, self._engine) else np.newaxis
            pieces = [(numbers, outputs[port.name][whole]) for numbers, outputs in runs]
            for numbers, rows in pieces:
                require_rows({port.name: rows}, len(numbers))
            kept[port.name] = _column_of(pieces) if pieces else np.empty(0, port.dtype)
        return kept

    def _require_single_rows(self) -> None:
        engine = self._engine
        ports = (*engine.inputs, *engine.outputs)
        if not engine.inputs or any(port.is_sequence or port.is_optional for port in ports):
            raise ArgumentError("a predictor needs a model with inputs, and only tensors among its ports")
        for port in engine.inputs:
            if port.shape == ():
                raise ArgumentError(f'input "{port.name}" has no first axis, so it cannot take rows')
        if not self._stacking.most_rows and engine.batching.least_rows > 1:
            raise ArgumentError(
                f"the model takes {engine.batching.least_rows} rows at once, but rows cannot be stacked: "
                f"{self._stacking.why_not}"
            )

    def _inputs_in(self, batch: Mapping[str, Column]) -> dict[str, Column]:
        if not isinstance(batch, Mapping):
            raise ArgumentError(f'the batch is a {type(batch).__name__}\n  hint: use batch_format="numpy"')
        for name, column in self._columns.items():
            if column not in batch:
                raise ArgumentError(
                    f'there is no column {column!r} for input "{name}"; the columns are {list(batch)}\n'
                    f"  hint: say which it is, as in columns={{{name!r}: ...}}"
                )
        return {name: batch[column] for name, column in self._columns.items()}

    def _stacks_in(self, inputs: Mapping[str, Column]) -> Iterator[_RowNumbers]:
        """Ray gives a column whose rows differ in shape as an array of objects."""
        ragged = [column for column in inputs.values() if column.dtype == object]
        by_shape = defaultdict(list)
        for number in range(len(next(iter(inputs.values())))):
            by_shape[tuple(np.shape(column[number]) for column in ragged)].append(number)
        for numbers in by_shape.values():
            is_stackable = self._stacking.rows_in(_rows_of(inputs, np.array(numbers[:1])))
            size = self._stacking.most_rows if is_stackable else 1
            for start in range(0, len(numbers), size):
                yield np.array(numbers[start : start + size])


def _rows_of(columns: Mapping[str, Column], numbers: _RowNumbers) -> dict[str, Column]:
    return {
        name: np.stack(list(column[numbers])) if column.dtype == object else column[numbers]
        for name, column in columns.items()
    }


def _column_of(pieces: list[tuple[_RowNumbers, Column]]) -> Column:
    count = sum(len(numbers) for numbers, _ in pieces)
    _, first = pieces[0]
    if all(rows.shape[1:] == first.shape[1:] for _, rows in pieces):
        column = np.empty((count, *first.shape[1:]), first.dtype)
        for numbers, rows in pieces:
            column[numbers] = rows
        return column
    column = np.empty(count, object)
    for numbers, rows in pieces:
        for number, row in zip(numbers, rows, strict=True):
            column[number] = row
    return column
