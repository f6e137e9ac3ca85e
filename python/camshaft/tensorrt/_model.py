"""The ONNX model behind a network."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from .. import _core
from .._errors import Error, ModelError
from .._options import Shape, native_options
from .._records import Port
from ._enums import DATA_TYPES


class Outline(NamedTuple):
    inputs: list[Port]
    outputs: list[Port]
    nodes: list[_core.Node]


@dataclass(frozen=True)
class Model:
    content: bytes
    path: Path | None
    """Where it was read from, if that is known."""

    @property
    def folder(self) -> Path:
        """Of its external data."""
        return self.path.parent if self.path else Path()

    @contextmanager
    def named_in_errors(self) -> Iterator[None]:
        try:
            yield
        except Error as error:
            if self.path:
                error.args = (str(error).replace("<model in memory>", self.path.name),)
            raise

    def outline(self, shapes: Mapping[str, Shape] | None = None) -> Outline:
        # Building gives the same warnings.
        with self.named_in_errors(), native_options({"shapes": shapes or {}, "on_log": _ignore}) as options:
            inputs, outputs, nodes = _core.read_outline(self.content, options, self.folder)
        return Outline(list(map(Port._of, inputs)), list(map(Port._of, outputs)), nodes)


def _ignore(level: int, line: str) -> None:
    pass


def require_plain_tensors(*ports: Port) -> None:
    for port in ports:
        if port.is_sequence or port.is_optional or port.dtype not in DATA_TYPES:
            kind = "a sequence or an optional" if port.dtype in DATA_TYPES else f"a tensor of {port.dtype}"
            raise ModelError(
                f'"{port.name}" is {kind}, which TensorRT\'s API cannot bind\n'
                "  hint: run this model with camshaft.build, or change its inputs and outputs"
            )
