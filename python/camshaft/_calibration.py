"""Calibration data on its way to the library."""

import itertools
import os
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, TypeAlias

import numpy as np

from . import _core
from ._arrays import Borrower, is_on_gpu
from ._errors import ArgumentError

Calib: TypeAlias = str | os.PathLike[str] | Iterable[Any]
_NextBatch: TypeAlias = Callable[[], dict[str, _core.Array] | None]


@dataclass(frozen=True, kw_only=True)
class Preprocessing:
    """How calibration pictures become tensors: `(pixel * scale - mean) / std`, for a pixel from 0 to 255."""

    resize: Literal["stretch", "crop", "letterbox"] = "stretch"
    pad: float = 114
    """The grey of a letterbox's bars."""
    channel_order: Literal["rgb", "bgr"] = "rgb"
    scale: float | None = None
    """1/255 unless set."""
    mean: float | Sequence[float] = ()
    std: float | Sequence[float] = ()

    def _native(self) -> _core.Preprocessing:
        return _core.Preprocessing(
            resize=_position_of(self.resize, "resize", ("stretch", "crop", "letterbox")),
            pad=self.pad,
            order=_position_of(self.channel_order, "channel_order", ("rgb", "bgr")),
            scale=self.scale,
            mean=np.ravel(self.mean).tolist(),
            deviation=np.ravel(self.std).tolist(),
        )


def _position_of(choice: str, field: str, choices: tuple[str, ...]) -> int:
    if choice not in choices:
        raise ArgumentError(f"there is no {field} {choice!r}\n  hint: choose one of {', '.join(choices)}")
    return choices.index(choice)


def _is_tensor(value: object) -> bool:
    return hasattr(value, "__dlpack__")


def _on_host(value: Any) -> Any:
    if not (_is_tensor(value) and is_on_gpu(value)):
        return value
    fetch = getattr(value, "cpu", None) or getattr(value, "get", None)  # PyTorch's and CuPy's.
    return fetch() if fetch else np.asarray(value)


def _arrays_in(batch: Any, number: int) -> dict[str, _core.Array]:
    """Arrays without names fill the inputs in order, as those of `numpy.savez` do."""
    if not isinstance(batch, Mapping):
        is_several = isinstance(batch, tuple | list) and any(map(_is_tensor, batch))
        batch = {f"arr_{k}": value for k, value in enumerate(batch if is_several else [batch])}
    arrays, refusals = {}, []
    for name, value in batch.items():
        try:
            arrays[str(name)] = Borrower().array(_on_host(value))
        except ArgumentError as error:
            refusals.append(error)  # A loader's batch may also hold file names and the like.
    if refusals and not arrays:
        raise ArgumentError(f"calibration batch {number}: {refusals[0]}")
    return arrays


def _next_batch_of(batches: Iterable[Any]) -> _NextBatch:
    converted = (_arrays_in(batch, number) for number, batch in enumerate(batches))
    return lambda: next(converted, None)


@contextmanager
def source_of(calib: Calib | None) -> Iterator[tuple[str | os.PathLike[str], _NextBatch | None]]:
    """A path or a callback, which last as long as the context."""
    if calib is None or isinstance(calib, str | os.PathLike):
        yield calib or "", None
        return
    items = iter([calib] if isinstance(calib, Mapping) or _is_tensor(calib) else calib)
    first = list(itertools.islice(items, 1))
    if not (first and isinstance(first[0], str | os.PathLike)):
        yield "", _next_batch_of(itertools.chain(first, items))
        return
    with tempfile.NamedTemporaryFile(prefix="calib-", suffix=".txt") as listing:
        listing.writelines(bytes(Path(path).absolute()) + b"\n" for path in itertools.chain(first, items))
        listing.flush()
        yield listing.name, None
