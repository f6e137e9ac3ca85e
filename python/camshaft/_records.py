from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from . import _core
from ._dtypes import DTYPES


@dataclass(frozen=True)
class Port:
    """An input or output of the model. For a sequence, the type and shapes are those of its tensors."""

    name: str
    dtype: np.dtype[Any]
    shape: tuple[int | str, ...] | None
    """An open size is a name or formula, such as "batch". None if even the number of axes varies."""
    usual_shape: tuple[int, ...]
    """What the engine was tuned for."""
    is_sequence: bool
    is_optional: bool
    is_measured: bool
    """Whether only the run itself reveals this output's shape."""

    @classmethod
    def _of(cls, port: _core.Port) -> Self:
        shape = tuple(port.shape) if port.has_rank else None
        kind = port.is_sequence, port.is_optional, port.is_measured
        return cls(port.name, DTYPES[port.dtype], shape, tuple(port.usual_shape), *kind)


@dataclass(frozen=True)
class Batching:
    """Whether the inputs of separate runs may be stacked into one, along their first axis."""

    least_rows: int
    most_rows: int
    doubt: str
    """Empty if it is proven that each row gets what it would alone; otherwise, what stands in the way."""


@dataclass(frozen=True)
class Step:
    """One kernel of the plan."""

    nodes: tuple[str, ...]
    """The ONNX nodes whose work it does."""
    operation: str
    output: str
    tactic: str
    variant: str
    precision: str
    tuned_ms: float | None
    """The time that the tuner saw, if it timed this step."""
    passed_over: tuple[tuple[str, str], ...]
    """Each tactic that was not taken, and why."""
    note: str = ""
    """Why it has its precision, where that is not what one might expect."""

    @classmethod
    def _of(cls, step: _core.Step) -> Self:
        choice = step.tactic, step.variant, step.precision, step.tuned_ms
        return cls(
            tuple(step.nodes), step.operation, step.output, *choice, tuple(step.passed_over), step.note
        )


@dataclass(frozen=True)
class LiveTensor:
    """An intermediate tensor that holds memory at the peak."""

    node: str
    type: str
    bytes: int


@dataclass(frozen=True)
class TiledRegion:
    """A part of the model that runs piece by piece."""

    nodes: tuple[str, ...]
    split: str
    tiles: int
    streamed: bool


@dataclass(frozen=True)
class MemoryReport:
    """What an engine and one context take, in bytes."""

    budget: int | None
    """None if the device is not here and no budget was given."""
    budget_was_given: bool
    """Otherwise it is what was free."""
    weights: int
    activations: int
    workspace: int
    staging: int
    """A GPU's copies of inputs and outputs, if all of those are on the host."""
    overhead: int
    total: int
    peak_live: int
    """The largest sum of tensors alive together: the least for an arena."""
    peak_step: int | None
    live_at_peak: tuple[LiveTensor, ...]
    tiling: tuple[TiledRegion, ...]

    @classmethod
    def _of(cls, fields: dict[str, Any]) -> Self:
        fields["live_at_peak"] = tuple(LiveTensor(*tensor) for tensor in fields["live_at_peak"])
        fields["tiling"] = tuple(TiledRegion(*region) for region in fields["tiling"])
        return cls(**fields)


@dataclass(frozen=True)
class Timing:
    """Time for one inference with its data already on the device."""

    median_ms: float
    least_ms: float
    most_ms: float
    runs: int


@dataclass(frozen=True)
class StepCost:
    """One step's time and work, over all the times that it ran."""

    ms: float
    flop: float | None
    """The multiplies and adds of its products. This and `bytes` are None if its sizes depend on the data."""
    bytes: float | None
    """What it reads and writes, each element once."""
    floor_ms: float | None
    """The longer of its arithmetic and its traffic at the device's peaks, if those are known."""


@dataclass(frozen=True)
class Roofline:
    """How near each step comes to what the device can do."""

    steps: tuple[StepCost, ...]
    """One for each of `Engine.steps`."""
    flop_per_second: dict[str, float]
    """The device's peaks by precision. Empty on the CPU."""
    bytes_per_second: float | None


@dataclass(frozen=True)
class Progress:
    stage: str
    done: int
    total: int
