import os
from collections.abc import Mapping
from typing import Any, Protocol, Unpack

from . import _core
from ._arrays import host_values, to_python
from ._engine import Engine
from ._errors import ArgumentError
from ._options import Options, Path, checked_path, native_options
from ._records import Port


class _Message(Protocol):
    """An `onnx.ModelProto`, without a need for that package."""

    def SerializeToString(self) -> bytes: ...


def _bytes_of(model: bytes | bytearray | memoryview | _Message) -> bytes:
    if isinstance(model, bytes | bytearray | memoryview):
        return bytes(model)
    if not hasattr(model, "SerializeToString"):
        raise ArgumentError(
            f"the model has the type {type(model).__name__}\n"
            "  hint: give an ONNX file's path, its bytes, or an onnx.ModelProto"
        )
    try:
        return model.SerializeToString()
    except Exception as error:
        raise ArgumentError(
            f"the model cannot be serialised: {error}\n"
            "  hint: one of over 2 GB must be saved with external data, and given by its path"
        ) from error


def build(
    model: Path | bytes | bytearray | memoryview | _Message, *, folder: Path = "", **options: Unpack[Options]
) -> Engine:
    """Compiles an ONNX model, given as a path, as bytes or as an `onnx.ModelProto`. See `Options`.

    A model in memory looks for its external data in `folder`. An engine file's model is compiled afresh.
    """
    with native_options(options) as native:
        if isinstance(model, str | os.PathLike):
            return Engine(_core.build(model, native))
        return Engine(_core.build_from_memory(_bytes_of(model), native, checked_path(folder)))


def load(path: Path, **options: Unpack[Options]) -> Engine:
    """Opens an engine file. If its plan does not suit this device, release or options, it plans again."""
    with native_options(options) as native:
        return Engine(_core.load(checked_path(path), native))


def open(path: Path, **options: Unpack[Options]) -> Engine:
    """Loads an engine file or builds an ONNX model, whichever its content shows it to be."""
    with native_options(options) as native:
        return Engine(_core.open(checked_path(path), native))


def read_inputs(path: Path) -> tuple[Port, ...]:
    """The inputs of an ONNX model or an engine file as declared, without compiling anything."""
    return tuple(map(Port._of, _core.read_inputs(checked_path(path))))


def run_reference(path: Path, inputs: Mapping[str, Any], **options: Unpack[Options]) -> dict[str, Any]:
    """Evaluates the unoptimised model, slowly and plainly: the answer that engines are checked against."""
    ports = {port.name: port for port in read_inputs(path)}
    with native_options(options) as native:
        results = _core.run_reference(path, host_values(inputs, ports, "the reference"), native)
    return {name: to_python(value) for name, value in results.items()}
