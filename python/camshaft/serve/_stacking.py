"""Runs several requests as one, where that gives each the answer that it would get alone."""

from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Any, Literal, Self, TypeAlias

import numpy as np

from .._engine import Engine
from .._errors import ArgumentError, ModelError
from .._records import Port

Tensors: TypeAlias = Mapping[str, Any]
Mode: TypeAlias = Literal["auto", "on", "off"]
_Axes: TypeAlias = tuple[tuple[str, int], ...]

MODES = ("auto", "on", "off")


def has_rows(output: Port, engine: Engine) -> bool:
    """Whether the output's first axis has the size of an input's, whatever that is."""
    first_axes = {port.shape[0] for port in engine.inputs if port.shape} - {"?"}
    if not output.shape:
        return False
    # First axes that have different names, or none, meet in a size that the importer names so.
    is_their_broadcast = len(first_axes) > 1 and str(output.shape[0]).startswith("broadcast@")
    return output.shape[0] in first_axes or is_their_broadcast


def require_rows(outputs: Tensors, rows: int) -> None:
    """What a model declares of an output's shape need not be so."""
    for name, array in outputs.items():
        if array.shape[:1] != (rows,):
            raise ModelError(
                f'output "{name}" has the shape {list(array.shape)} in a run of {rows} rows\n'
                "  hint: its first axis is not that of the inputs, so turn batching off"
            )


def _obstacle_in(engine: Engine) -> str:
    """What rules stacking out, whatever the model computes."""
    for port in (*engine.inputs, *engine.outputs):
        if port.is_sequence or port.is_optional or not port.shape:
            return f'"{port.name}" is not a plain tensor with a first axis'
    for port in engine.outputs:
        if not has_rows(port, engine):
            return f'the first axis of output "{port.name}" is not that of the inputs'
    return "the size of the first axis is fixed at 1" if engine.batching.most_rows < 2 else ""


def _ties_in(engine: Engine) -> tuple[_Axes, ...]:
    """Each group of axes, after the first, to which the inputs give one name."""
    by_name = defaultdict(list)
    for port in engine.inputs:
        for axis, size in enumerate(port.shape or ()):
            if axis and isinstance(size, str):
                by_name[size].append((port.name, axis))
    return tuple(tuple(axes) for axes in by_name.values() if len(axes) > 1)


@dataclass(frozen=True)
class Stacking:
    """How an engine's requests are joined along their first axis."""

    most_rows: int = 0
    """With 0, each request runs as it came."""
    least_rows: int = 0
    """A shorter stack is padded."""
    ties: tuple[_Axes, ...] = ()
    """The proof took each group to have one size. The engine also runs requests in which it has not."""
    why_not: str = ""

    @classmethod
    def of(cls, engine: Engine, mode: Mode, most_rows: int) -> Self:
        """In "auto", only a model that provably keeps its rows apart is stacked. "on" vouches for that."""
        if mode not in MODES:
            raise ArgumentError(f"batching is {mode!r}, which is not one of {', '.join(MODES)}")
        if most_rows < 1:
            raise ArgumentError(f"a batch of {most_rows} rows holds nothing\n  hint: allow 1 or more")
        if mode == "off":
            return cls(why_not="it was turned off")
        obstacle = _obstacle_in(engine)
        if obstacle and mode == "on":
            raise ArgumentError(
                f"batching cannot be on: {obstacle}\n"
                "  hint: export the model with one open first axis on every input and output"
            )
        if obstacle:
            return cls(why_not=obstacle)
        batching = engine.batching
        if batching.doubt and mode == "auto":
            return cls(why_not=f"{batching.doubt}; if no row depends on another, set batching to on")
        # Requests may as well take the place of padding.
        most_rows = max(min(most_rows, batching.most_rows), batching.least_rows)
        return cls(most_rows, batching.least_rows, _ties_in(engine) if mode == "auto" else ())

    def rows_in(self, request: Tensors) -> int:
        """0 for a request that must run alone."""
        counts = {array.shape[:1] for array in request.values()} if self.most_rows else set()
        for axes in self.ties:
            if len({request[name].shape[axis : axis + 1] for name, axis in axes}) > 1:
                return 0
        return sum(counts.pop()) if len(counts) == 1 else 0

    @staticmethod
    def kind_of(request: Tensors) -> Hashable:
        """Only requests of one kind can be stacked."""
        return frozenset((name, array.dtype, array.shape[1:]) for name, array in request.items())

    def run(self, engine: Engine, requests: Sequence[Tensors]) -> list[Tensors]:
        """The outputs for each request, from one run. Several must be of one kind, and all have rows."""
        counts = [self.rows_in(request) for request in requests]
        missing = max(self.least_rows - sum(counts), 0)
        if len(requests) == 1 and not (counts[0] and missing):
            return [engine.run(requests[0])]

        # Zeros might be no valid input, so the padding repeats a real row.
        padding = {name: array[:1].repeat(missing, axis=0) for name, array in requests[0].items()}
        outputs = engine.run(
            {name: np.concatenate([part[name] for part in (*requests, padding)]) for name in padding}
        )
        require_rows(outputs, sum(counts) + missing)
        return [
            {name: array[start:end] for name, array in outputs.items()}
            for start, end in pairwise(accumulate(counts, initial=0))
        ]
