import functools
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, SupportsInt

import numpy as np
from numpy.typing import NDArray

from .. import _core
from .._errors import ArgumentError, Error
from ._basics import Dims, Scoped, volume
from ._callbacks import IOutputAllocator, IProfiler
from ._device import copy_from
from ._inspector import name_of
from ._logger import ILogger

if TYPE_CHECKING:
    from ._engine import ICudaEngine

_Arguments = ParamSpec("_Arguments")
_ALIGNMENT = 256


def _succeeds(
    method: Callable[Concatenate["IExecutionContext", _Arguments], None],
) -> Callable[Concatenate["IExecutionContext", _Arguments], bool]:
    """TensorRT's calls log a failure and give False."""

    @functools.wraps(method)
    def logged(self: "IExecutionContext", /, *args: _Arguments.args, **kwargs: _Arguments.kwargs) -> bool:
        try:
            method(self, *args, **kwargs)
        except (Error, KeyError) as error:
            self.engine._logger.log(ILogger.ERROR, f"{method.__name__}: {error.args[0]}")
            return False
        return True

    return logged


class IExecutionContext(Scoped):
    def __init__(self, engine: "ICudaEngine") -> None:
        self.engine = engine
        self.name = ""
        self.profiler: IProfiler | None = None
        self._profile = 0
        self._ports = engine._ports
        self._host_ports = {k for k in range(len(engine)) if engine.is_shape_inference_io(k)}
        self._session = _core.PointerSession(engine._engine._native, self._host_ports)
        self._shapes: list[Dims | None] = [None] * engine._input_count
        self._addresses = [0] * len(engine)
        self._allocators: dict[int, IOutputAllocator] = {}
        self._shape_values: dict[int, NDArray[Any]] = {}
        for port in range(engine._input_count):
            if -1 not in (shape := engine.get_tensor_shape(port)):
                self._set_shape(port, shape)

    # Shapes.

    @property
    def active_optimization_profile(self) -> int:
        return self._profile

    @active_optimization_profile.setter
    def active_optimization_profile(self, index: int) -> None:
        if not self.set_optimization_profile_async(index, 0):
            raise RuntimeError(f"the engine has no optimisation profile {index}")

    @_succeeds
    def set_optimization_profile_async(self, profile_index: int, stream_handle: SupportsInt) -> None:
        if not 0 <= profile_index < (count := self.engine.num_optimization_profiles):
            raise ArgumentError(f"there is no profile {profile_index}, among the engine's {count}")
        self._profile = profile_index

    @_succeeds
    def set_input_shape(self, name: str, shape: Iterable[int]) -> None:
        self._set_shape(self.engine._number(name), Dims(shape))

    @_succeeds
    def set_binding_shape(self, binding: int, shape: Iterable[int]) -> None:
        self._set_shape(self.engine._number(binding), Dims(shape))

    @_succeeds
    def set_shape_input(self, binding: int, shape: Iterable[int]) -> None:
        port = self.engine._number(binding)
        if port not in self._host_ports:
            raise ArgumentError(f'"{self._ports[port].name}" was no shape input in the engine\'s profile')
        values = np.array(list(shape), self._ports[port].dtype)
        if values.size != volume(self.get_tensor_shape(port)):
            raise ArgumentError(
                f'"{self._ports[port].name}" is {self.get_tensor_shape(port)}, not {values.shape}'
            )
        self._shape_values[port] = values

    def get_tensor_shape(self, name: str | int) -> Dims:
        """-1 stands for a size that rests on an input without a shape, or on the data."""
        port = self.engine._number(name)
        if port < len(self._shapes):
            return Dims(self._shapes[port] or self.engine.get_tensor_shape(port))
        if self.all_binding_shapes_specified and not self._ports[port].is_measured:
            try:
                return Dims(self._session.output_shape(port))
            except Error as error:
                self.engine._logger.log(ILogger.ERROR, str(error))
        return self.engine.get_tensor_shape(port)

    get_binding_shape = get_tensor_shape

    def get_max_output_size(self, name: str) -> int:
        """-1 if it is not known before the run."""
        shape = self.get_tensor_shape(name)
        return -1 if -1 in shape else volume(shape) * self.engine._port(name).dtype.itemsize

    def infer_shapes(self) -> list[str]:
        """The inputs that still lack a shape."""
        return [self._ports[port].name for port, shape in enumerate(self._shapes) if shape is None]

    @property
    def all_binding_shapes_specified(self) -> bool:
        return not self.infer_shapes()

    @property
    def all_shape_inputs_specified(self) -> bool:
        return all(self._addresses[port] or port in self._shape_values for port in self._host_ports)

    # Memory.

    @_succeeds
    def set_tensor_address(self, name: str, memory: SupportsInt) -> None:
        self._addresses[self.engine._number(name)] = int(memory or 0)

    def get_tensor_address(self, name: str) -> int:
        return self._addresses[self.engine._number(name)]

    @_succeeds
    def set_output_allocator(self, name: str, output_allocator: IOutputAllocator | None) -> None:
        port = self.engine._number(name)
        if port < len(self._shapes):
            raise ArgumentError(f'"{name}" is an input')
        self._allocators.pop(port, None)
        if output_allocator is not None:
            self._allocators[port] = output_allocator

    def get_output_allocator(self, name: str) -> IOutputAllocator | None:
        return self._allocators.get(self.engine._number(name))

    # Running.

    @_succeeds
    def execute_async_v3(self, stream_handle: SupportsInt) -> None:
        self._run(list(self._addresses), int(stream_handle or 0), wait=False)

    @_succeeds
    def execute_v2(self, bindings: Sequence[SupportsInt]) -> None:
        self._run(self._addresses_in(bindings), 0, wait=True)

    @_succeeds
    def execute_async_v2(
        self, bindings: Sequence[SupportsInt], stream_handle: SupportsInt, input_consumed: object = None
    ) -> None:
        self._start(bindings, stream_handle, input_consumed)

    @_succeeds
    def execute(self, batch_size: int = 1, bindings: Sequence[SupportsInt] = ()) -> None:
        self._check_batch_size(batch_size)
        self._run(self._addresses_in(bindings), 0, wait=True)

    @_succeeds
    def execute_async(
        self,
        batch_size: int = 1,
        bindings: Sequence[SupportsInt] = (),
        stream_handle: SupportsInt = 0,
        input_consumed: object = None,
    ) -> None:
        self._check_batch_size(batch_size)
        self._start(bindings, stream_handle, input_consumed)

    def _start(self, bindings: Sequence[SupportsInt], stream: SupportsInt, input_consumed: object) -> None:
        if input_consumed is not None:
            raise ArgumentError(
                "input_consumed must be None\n  hint: record your event on the stream after this call"
            )
        self._run(self._addresses_in(bindings), int(stream or 0), wait=False)

    def _set_shape(self, port: int, shape: Dims) -> None:
        name = self._ports[port].name
        if port >= len(self._shapes):
            raise ArgumentError(f'"{name}" is an output, whose shape follows from those of the inputs')
        if bounds := self.engine._profiles[self._profile].get_shape(name):
            least, _, most = bounds
            if len(shape) != len(least) or not all(
                a <= b <= c for a, b, c in zip(least, shape, most, strict=True)
            ):
                raise ArgumentError(
                    f'input "{name}" was given {shape}, but profile {self._profile} takes {least} to {most}\n'
                    "  hint: build the engine with a profile that holds this shape"
                )
        self._session.set_input_shape(port, list(shape))
        self._shapes[port] = shape

    def _check_batch_size(self, batch_size: int) -> None:
        if batch_size > max((shape[0] for shape in self._shapes if shape), default=1):
            raise ArgumentError(
                f"the batch size is {batch_size}, but the inputs are {self._shapes}\n"
                "  hint: a batch is an axis of the inputs: set their shapes, and call execute_v2"
            )

    def _addresses_in(self, bindings: Sequence[SupportsInt]) -> list[int]:
        count = len(self._ports)
        first = self._profile * count if len(bindings) > count else 0
        if len(bindings) < first + count:
            raise ArgumentError(f"there are {len(bindings)} bindings, but the engine has {list(self.engine)}")
        return [int(address or 0) for address in bindings[first : first + count]]

    def _run(self, addresses: list[int], stream: int, *, wait: bool) -> None:
        if missing := self.infer_shapes():
            raise ArgumentError(f'input "{missing[0]}" has no shape\n  hint: call set_input_shape first')
        for port, values in self._shape_values.items():
            addresses[port] = values.ctypes.data
        if not all(addresses):
            self._check_unbound(addresses)

        def allocate(port: int, shape: Sequence[int], size: int) -> int:
            allocator, name = self._allocators[port], self._ports[port].name
            # A null address would read as a failure, so an empty tensor gets a byte.
            address = allocator.reallocate_output_async(name, addresses[port], size or 1, _ALIGNMENT, stream)
            allocator.notify_shape(name, Dims(shape))
            return int(address or 0)

        self._session.enqueue(addresses, set(self._allocators), allocate, stream, wait or bool(self.profiler))
        if self.profiler:
            self._report_times(self.profiler, addresses)

    def _check_unbound(self, addresses: list[int]) -> None:
        """Only an empty tensor, or an output with an allocator, can do without an address."""
        for port, address in enumerate(addresses):
            if address or port in self._allocators or 0 in (shape := self.get_tensor_shape(port)):
                continue
            name, side = self._ports[port].name, "input" if port < len(self._shapes) else "output"
            advice = "call set_output_allocator" if -1 in shape else "call set_tensor_address"
            if self.engine._number(name) != port:
                advice = "an input has the same name, so give bindings by number to execute_async_v2"
            raise ArgumentError(f'{side} "{name}" is {shape}, and its address is null\n  hint: {advice}')

    def _report_times(self, profiler: IProfiler, addresses: list[int]) -> None:
        inputs = {
            self._ports[port].name: copy_from(
                addresses[port],
                shape or (),
                self.engine.get_tensor_dtype(port),
                on_host=port in self._host_ports,
            )
            for port, shape in enumerate(self._shapes)
        }
        engine = self.engine._engine
        for step, ms in zip(engine.steps, engine.create_context().profile(inputs), strict=True):
            profiler.report_layer_time(name_of(step), ms)
