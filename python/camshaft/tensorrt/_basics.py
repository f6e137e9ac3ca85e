"""Shapes, buffers, and what all of TensorRT's objects share."""

import math
import operator
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Self, SupportsIndex, overload

from .._records import Port
from ._enums import DataType


def not_provided(name: str) -> AttributeError:
    return AttributeError(
        f"Camshaft's TensorRT API has no {name}\n"
        "  hint: it has the route from an ONNX model to a running engine; see docs/tensorrt-python.md"
    )


class Scoped:
    """Works in `with`, which frees nothing."""

    __slots__ = ("__weakref__",)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *failure: object) -> None:
        pass

    if not TYPE_CHECKING:

        def __getattr__(self, name):
            raise not_provided(f"{type(self).__name__}.{name}")


class Dims(Sequence[int]):
    """A shape, with -1 for a size that is open. It equals a tuple or a list of the same sizes."""

    MAX_DIMS = 8

    def __init__(self, shape: Iterable[SupportsIndex] = ()) -> None:
        self._sizes = [operator.index(size) for size in shape]

    @staticmethod
    def _of(port: Port) -> "Dims":
        return Dims([-1] if port.shape is None else (-1 if isinstance(k, str) else k for k in port.shape))

    @overload
    def __getitem__(self, index: int) -> int: ...
    @overload
    def __getitem__(self, index: slice) -> tuple[int, ...]: ...
    def __getitem__(self, index: int | slice) -> int | tuple[int, ...]:
        return tuple(self._sizes)[index]

    def __setitem__(self, index: int, size: int) -> None:
        self._sizes[index] = operator.index(size)

    def __len__(self) -> int:
        return len(self._sizes)

    def __iter__(self) -> Iterator[int]:
        return iter(self._sizes)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and self._sizes == list(other)

    def __repr__(self) -> str:
        return repr(tuple(self._sizes))


class FixedRankDims(Dims):
    """`Dims2`, `Dims3`, `Dims4` and `DimsHW`, which also take their sizes one by one."""

    def __init__(self, *sizes: int | Iterable[int]) -> None:
        super().__init__(k for size in sizes for k in (size if isinstance(size, Iterable) else [size]))


def volume(iterable: Iterable[int]) -> int:
    return math.prod(iterable)


class IHostMemory(bytes):
    """A serialised engine or cache."""

    dtype = DataType.INT8

    @property
    def nbytes(self) -> int:
        return len(self)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *failure: object) -> None:
        pass

    def __repr__(self) -> str:
        return f"<IHostMemory of {len(self)} bytes>"

    __str__ = __repr__
