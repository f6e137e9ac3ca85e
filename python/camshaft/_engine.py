from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import numpy as np

from . import _core
from ._arrays import Borrower, DeviceArray, Stream, Value, host_values, to_numpy, to_python
from ._errors import ArgumentError, ModelError
from ._options import Path, checked_path
from ._records import Batching, MemoryReport, Port, Roofline, Step, StepCost, Timing

_MOST_IDLE_CONTEXTS = 16


class Engine:
    """A compiled model. It never changes, and threads may share it."""

    def __init__(self, native: _core.Engine) -> None:
        self._native = native
        self._ports = _Ports(native)
        self._idle: deque[Context] = deque(maxlen=_MOST_IDLE_CONTEXTS)

    @property
    def inputs(self) -> tuple[Port, ...]:
        return tuple(self._ports.inputs.values())

    @property
    def outputs(self) -> tuple[Port, ...]:
        return tuple(self._ports.outputs.values())

    @cached_property
    def steps(self) -> tuple[Step, ...]:
        return tuple(map(Step._of, self._native.steps))

    @property
    def metadata(self) -> dict[str, str]:
        return dict(self._native.metadata)

    @property
    def device(self) -> str:
        """One of "cpu" and "cuda:N", or the architecture that the engine was planned for."""
        return self._native.device

    @property
    def device_name(self) -> str:
        return self._native.device_name

    @property
    def precision(self) -> str:
        """The precision in effect, which on the CPU is always "fp32"."""
        return self._native.precision

    @property
    def weight_bytes(self) -> int:
        return self._native.weight_bytes

    @property
    def activation_bytes(self) -> int:
        """The memory that each context needs for intermediate tensors, at the usual sizes."""
        return self._native.activation_bytes

    @cached_property
    def memory(self) -> MemoryReport:
        """What the engine and one context take, against the budget."""
        return MemoryReport._of(self._native.memory)

    @cached_property
    def batching(self) -> Batching:
        """The first use reads the model again."""
        return Batching(*self._native.batching())

    @property
    def calibration_cache(self) -> str:
        """The scales that it was calibrated with, as the text of a cache; empty if there are none."""
        return self._native.calibration_cache

    def save(self, path: Path) -> None:
        """Writes the whole file or, on failure, leaves what was there."""
        self._native.save(checked_path(path))

    def create_context(self) -> "Context":
        return Context(self)

    def run(
        self, inputs: Mapping[str, Any], *, out: Mapping[str, Any] | None = None, stream: Any = None
    ) -> dict[str, Any]:
        """As `Context.run`, in a context that no other thread is using."""
        try:
            context = self._idle.pop()
        except IndexError:
            context = self.create_context()
        try:
            return context.run(inputs, out=out, stream=stream)
        finally:
            self._idle.append(context)

    def benchmark(self, inputs: Mapping[str, Any] | None = None, seconds: float = 1.0) -> Timing:
        """As `Context.benchmark`, in a context of its own."""
        return self.create_context().benchmark(inputs, seconds)

    def __repr__(self) -> str:
        inputs, outputs = ", ".join(self._ports.inputs), ", ".join(self._ports.outputs)
        return f"<camshaft.Engine ({inputs}) -> ({outputs}), {self.precision} on {self.device}>"


class _Ports:
    def __init__(self, engine: _core.Engine) -> None:
        self.inputs = {port.name: Port._of(port) for port in engine.inputs}
        self.outputs = {port.name: Port._of(port) for port in engine.outputs}
        ports = [*self.inputs.values(), *self.outputs.values()]
        self.all_tensors = not any(port.is_sequence or port.is_optional for port in ports)


class Context:
    """The memory for one inference at a time. Threads that share one take turns."""

    def __init__(self, engine: Engine) -> None:
        # Not the engine itself, whose idle contexts would then keep it and its memory alive.
        self._engine = engine._native
        self._ports = engine._ports
        self._session = _core.Session(self._engine)

    def run(
        self, inputs: Mapping[str, Any], *, out: Mapping[str, Any] | None = None, stream: Any = None
    ) -> dict[str, Any]:
        """Runs the model and gives its outputs by name, in the model's order.

        An input is a NumPy array, any tensor that has `__dlpack__`, or Python's numbers; a list of those for
        a sequence; or None for an empty optional. The outputs are NumPy arrays, or `DeviceArray`s if any
        tensor given is on the GPU. Those named in `out` are written into the tensors there, and given back.

        The call waits for the results, unless it is given a CUDA `stream` and only contiguous GPU tensors.
        """
        borrower = Borrower(Stream.of(stream))
        values = borrower.inputs(inputs, self._ports.inputs)
        if not (borrower.on_gpu or out or stream is not None):
            results = self._session.run(values)
            return {name: to_python(results[name]) for name in self._ports.outputs}

        if not self._ports.all_tensors:
            raise ArgumentError(
                "GPU tensors, `out` and `stream` need a model with no sequence or optional among its inputs "
                "and outputs\n  hint: call run with host arrays alone"
            )
        out = out or {}
        if unknown := out.keys() - self._ports.outputs.keys():
            names = ", ".join(f'"{name}"' for name in self._ports.outputs)
            raise ArgumentError(f'the model has no output named "{unknown.pop()}"; its outputs are {names}')
        targets = {name: borrower.output(name, target) for name, target in out.items()}
        arrays = {name: value for name, value in values.items() if isinstance(value, _core.Array)}
        # Host arrays and our own copies may be gone once this returns.
        wait = stream is None or not borrower.on_gpu or borrower.on_host or borrower.copied_on_gpu
        made = self._session.enqueue(arrays, targets, borrower.on_gpu, borrower.stream.handle, wait)

        def result(array: _core.Array) -> object:
            return (
                DeviceArray(array, self._engine, borrower.stream, wait)
                if borrower.on_gpu
                else to_numpy(array)
            )

        return {name: out[name] if name in out else result(made[name]) for name in self._ports.outputs}

    def benchmark(self, inputs: Mapping[str, Any] | None = None, seconds: float = 1.0) -> Timing:
        """Runs for about `seconds`, after warming up. Without `inputs`, on zeros of the usual shapes."""
        with self._to_time(inputs) as values:
            return Timing(*self._session.benchmark(values, seconds))

    def profile(self, inputs: Mapping[str, Any] | None = None) -> list[float]:
        """The milliseconds that each of `Engine.steps` takes."""
        with self._to_time(inputs) as values:
            return self._session.profile(values)

    def roofline(self, inputs: Mapping[str, Any] | None = None) -> Roofline:
        """The same times, each beside the step's work and the least time that the device could do it in."""
        with self._to_time(inputs) as values:
            steps, flop_per_second, bytes_per_second = self._session.roofline(values)
        return Roofline(tuple(StepCost(*step) for step in steps), flop_per_second, bytes_per_second or None)

    @contextmanager
    def _to_time(self, inputs: Mapping[str, Any] | None) -> Iterator[dict[str, Value]]:
        ports = self._ports.inputs
        given = {name: _zeros_for(port) for name, port in ports.items()} if inputs is None else inputs
        try:
            yield host_values(given, ports, "timing")
        except (ArgumentError, ModelError) as error:
            if inputs is None:
                error.add_note("No inputs were given, so they are zeros of the usual shapes.")
            raise


def _zeros_for(port: Port) -> object:
    if port.shape is None and not (port.is_sequence or port.is_optional):
        raise ArgumentError(
            f'input "{port.name}" does not say how many axes it has\n'
            "  hint: give inputs, or build the engine with `shapes`"
        )
    zeros = np.zeros(port.usual_shape, port.dtype)
    return [zeros] if port.is_sequence else zeros
