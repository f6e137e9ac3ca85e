"""Arrays on their way in and out: shared where they can be, copied where they must be."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

from . import _core
from ._dtypes import DTYPES, NUMBERS, UNSIGNED
from ._errors import ArgumentError
from ._records import Port

Value: TypeAlias = _core.Array | list[_core.Array] | None

_CUDA = 2
_GPU_MEMORY = (_CUDA, 13)  # DLPack's numbers for plain and for managed memory.
# DLPack keeps 0 out of use, and calls CUDA's default stream by its other handle.
_DEFAULT_STREAM = 1
_NO_STREAM = -1


@dataclass(frozen=True, slots=True)
class Stream:
    handle: int = _DEFAULT_STREAM
    owner: object = None

    @staticmethod
    def of(stream: Any) -> "Stream":
        """Takes a handle, or a stream of PyTorch, CuPy, or whatever else has `__cuda_stream__`."""
        if stream is None:
            return DEFAULT_STREAM
        if hasattr(stream, "__cuda_stream__"):
            protocol = stream.__cuda_stream__
            handle = (protocol() if callable(protocol) else protocol)[1]
        else:
            handle = getattr(stream, "cuda_stream", getattr(stream, "ptr", stream))
        if type(handle) is not int or handle < 0:
            raise ArgumentError(
                f"{stream!r} is no CUDA stream\n"
                "  hint: give a stream of PyTorch or CuPy, or its handle as an int"
            )
        return Stream(handle or _DEFAULT_STREAM, stream)


DEFAULT_STREAM = Stream()


class DeviceArray:
    """An output on the GPU. Any `from_dlpack`, and `Engine.run`, take it without a copy."""

    __slots__ = ("_array", "_engine", "_ready", "_stream")

    def __init__(self, array: _core.Array, engine: _core.Engine, stream: Stream, ready: bool) -> None:
        self._array = array
        self._engine = engine
        self._stream = stream
        self._ready = ready

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self._array.shape)

    @property
    def dtype(self) -> np.dtype[Any]:
        return DTYPES[self._array.dtype]

    @property
    def device(self) -> str:
        return self._engine.device

    @property
    def address(self) -> int:
        """The first element's device pointer."""
        return self._array.address

    def numpy(self) -> NDArray[Any]:
        """A copy on the host, once the run has finished."""
        return to_numpy(self._engine.download(self._array, self._stream.handle))

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ValueError(f"{self!r} cannot reach the host without a copy")
        return np.asarray(self.numpy(), dtype)

    def __dlpack_device__(self) -> tuple[int, int]:
        return _CUDA, self._array.gpu or 0

    def __dlpack__(self, *, stream: int | None = None, **wishes: Any) -> object:
        return self._for_stream(stream or _DEFAULT_STREAM).exported().__dlpack__(**wishes)

    def __repr__(self) -> str:
        return f"DeviceArray(shape={self.shape}, dtype={self.dtype}, device={self.device!r})"

    def _for_stream(self, consumer: int) -> _core.Array:
        if consumer != self._stream.handle:
            self._array.leave_stream()
            if not self._ready and consumer != _NO_STREAM:
                self._engine.order_streams(self._stream.handle, consumer)
        return self._array


def to_numpy(array: _core.Array) -> NDArray[Any]:
    return array.bits().view(DTYPES[array.dtype])


def to_python(value: Value) -> NDArray[Any] | list[NDArray[Any]] | None:
    if isinstance(value, list):
        return [to_numpy(array) for array in value]
    return None if value is None else to_numpy(value)


def _view_of(array: NDArray[Any]) -> _core.Array:
    if array.dtype not in NUMBERS:
        raise ArgumentError(f"Camshaft has no type for its elements ({array.dtype})")
    return _core.Array(array.view(UNSIGNED[array.itemsize]), NUMBERS[array.dtype])


def _from_numpy(array: NDArray[Any]) -> _core.Array:
    flags = array.flags
    if not (flags.c_contiguous and flags.aligned and array.dtype.isnative):
        array = array.astype(array.dtype if array.dtype.isnative else array.dtype.newbyteorder(), order="C")
    return _view_of(array)


def _from_numbers(numbers: object, dtype: np.dtype[Any] | None) -> NDArray[Any]:
    """Python's numbers have no width, so they take the model's type, if that can hold them."""
    try:
        given = np.asarray(numbers)
    except ValueError as error:
        raise ArgumentError(str(error)) from None
    if given.dtype not in NUMBERS:
        raise ArgumentError(
            f"it is a {type(numbers).__name__}, not a tensor\n"
            "  hint: give a NumPy array, any tensor that has __dlpack__, or numbers"
        )
    if dtype is None:
        return given
    with np.errstate(invalid="ignore"):
        converted = given.astype(dtype)
    if "float" not in dtype.name and not np.array_equal(converted.astype(given.dtype), given):
        raise ArgumentError(f"its numbers do not fit {dtype}, which the model takes")
    return converted


def is_on_gpu(tensor: Any) -> bool:
    return tensor.__dlpack_device__()[0] in _GPU_MEMORY


def _from_dlpack(tensor: Any, stream: Stream) -> _core.Array:
    ordering = {"stream": stream.handle} if is_on_gpu(tensor) else {}
    if getattr(tensor, "requires_grad", False):
        tensor = tensor.detach()
    try:
        capsule = tensor.__dlpack__(max_version=(1, 1), **ordering)
    except TypeError:  # It predates DLPack 1.0.
        capsule = tensor.__dlpack__(**ordering)
    return _core.Array(capsule)


class Borrower:
    """Takes in the arrays of one call. GPU tensors are ordered before `stream`."""

    __slots__ = ("copied_on_gpu", "on_gpu", "on_host", "stream")

    def __init__(self, stream: Stream = DEFAULT_STREAM) -> None:
        self.stream = stream
        self.on_host = self.on_gpu = self.copied_on_gpu = False

    def inputs(self, given: Mapping[str, Any], ports: Mapping[str, Port]) -> dict[str, Value]:
        if not isinstance(given, Mapping):
            example = ", ".join(f"{name!r}: ..." for name in ports)
            raise ArgumentError(
                f"the inputs are a {type(given).__name__}\n  hint: give them by name, as in {{{example}}}"
            )
        values = {}
        for name, value in given.items():
            try:
                values[str(name)] = self._value(value, ports.get(name))
            except ArgumentError as error:
                raise ArgumentError(f'input "{name}": {error}') from None
        return values

    def array(self, value: Any, dtype: np.dtype[Any] | None = None) -> _core.Array:
        """Python's numbers take `dtype`."""
        return self._noted(self._dense(value, dtype))

    def output(self, name: str, target: Any) -> _core.Array:
        """Never a copy, which would leave `target` unwritten."""
        try:
            if isinstance(target, np.ndarray):
                if not target.flags.c_contiguous:
                    raise ArgumentError("it is not contiguous")
                return self._noted(_view_of(target))
            if not hasattr(target, "__dlpack__"):
                raise ArgumentError(f"it is a {type(target).__name__}, not a tensor")
            return self._noted(self._shared(target))
        except ArgumentError as error:
            raise ArgumentError(f'output "{name}": {error}') from None

    def _value(self, value: Any, port: Port | None) -> Value:
        if value is None:
            return None
        dtype = port.dtype if port else None
        if port and port.is_sequence and isinstance(value, Sequence):
            return [self.array(item, dtype) for item in value]
        return self.array(value, dtype)

    def _dense(self, value: Any, dtype: np.dtype[Any] | None) -> _core.Array:
        if isinstance(value, np.ndarray | np.generic):
            return _from_numpy(np.asarray(value))
        if not hasattr(value, "__dlpack__"):
            return _from_numpy(_from_numbers(value, dtype))
        array = self._shared(value)
        if array.gpu is None:
            return array if array.is_dense else _from_numpy(to_numpy(array))
        if array.is_dense:
            return array
        self.copied_on_gpu = True
        if hasattr(value, "contiguous"):
            array = self._shared(value.contiguous())
        elif hasattr(value, "copy"):
            array = self._shared(value.copy())
        if not array.is_dense:
            raise ArgumentError("it is on the GPU and not contiguous\n  hint: give a row-major copy")
        return array

    def _shared(self, tensor: Any) -> _core.Array:
        if isinstance(tensor, DeviceArray):
            return tensor._for_stream(self.stream.handle)
        return _from_dlpack(tensor, self.stream)

    def _noted(self, array: _core.Array) -> _core.Array:
        if array.gpu is None:
            self.on_host = True
        else:
            self.on_gpu = True
        return array


def host_values(given: Mapping[str, Any], ports: Mapping[str, Port], caller: str) -> dict[str, Value]:
    borrower = Borrower()
    values = borrower.inputs(given, ports)
    if borrower.on_gpu:
        raise ArgumentError(
            f"{caller} takes its inputs from the host\n  hint: give NumPy arrays or CPU tensors"
        )
    return values
