"""Tensors as the Open Inference Protocol spells them."""

import math
import struct
from itertools import chain
from typing import Any, TypeAlias

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from ._http import RequestError, brief

Array: TypeAlias = NDArray[Any]

DATATYPES: dict[np.dtype[Any], str] = {
    np.dtype(bool): "BOOL",
    **{np.dtype(f"int{bits}"): f"INT{bits}" for bits in (8, 16, 32, 64)},
    **{np.dtype(f"uint{bits}"): f"UINT{bits}" for bits in (8, 16, 32, 64)},
    **{np.dtype(f"float{bits}"): f"FP{bits}" for bits in (16, 32, 64)},
    np.dtype(ml_dtypes.bfloat16): "BF16",
}
_JSON_TYPES: dict[str, set[type]] = {"b": {bool}, "i": {int}, "u": {int}}


def from_bytes(data: memoryview, dtype: np.dtype[Any], shape: list[int]) -> Array:
    needed = math.prod(shape) * dtype.itemsize
    if len(data) != needed:
        raise RequestError(f"it has {len(data)} bytes, but {DATATYPES[dtype]} {shape} takes {needed}")
    array = np.frombuffer(data, np.uint8) != 0 if dtype.kind == "b" else np.frombuffer(data, dtype)
    return array.reshape(shape)


def from_json(data: list[Any], dtype: np.dtype[Any], shape: list[int]) -> Array:
    """Takes flat or nested lists. NumPy alone would wrap, truncate and parse what is refused here."""
    values = _flattened(data, shape)
    if len(values) != math.prod(shape):
        raise RequestError(f"it has {len(values)} values, but the shape {shape} takes {math.prod(shape)}")
    allowed = _JSON_TYPES.get(dtype.kind, {int, float})
    if not allowed.issuperset(map(type, values)):
        wrong = next(value for value in values if type(value) not in allowed)
        raise RequestError(f"{brief(wrong)} is no {DATATYPES[dtype]} value")
    array = _converted(values, dtype)
    if array is None:
        raise RequestError(f"a value is outside the range of {DATATYPES[dtype]}")
    return array.reshape(shape)


def _flattened(data: list[Any], shape: list[int]) -> list[Any]:
    if len(shape) < 2 or not data or not isinstance(data[0], list):
        return data
    values = [data]
    for size in shape:
        if not all(isinstance(part, list) and len(part) == size for part in values):
            raise RequestError(f"its nested lists do not have the shape {shape}")
        values = list(chain.from_iterable(values))
    return values


def _converted(values: list[Any], dtype: np.dtype[Any]) -> Array | None:
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        fits = limits.min <= min(values, default=0) and max(values, default=0) <= limits.max
        return np.array(values, dtype) if fits else None
    try:
        exact = np.array(values, np.float64)
    except OverflowError:
        return None
    with np.errstate(over="ignore"):
        array = exact.astype(dtype)
    return array if np.array_equal(np.isinf(array), np.isinf(exact)) else None


def top_classes(scores: Array, count: int, has_rows: bool) -> Array:
    """Triton's classification extension: "score:index" for the best of each row, or of the whole tensor."""
    rows = scores.shape[:1] if has_rows else ()
    lists = scores.astype(np.float64).reshape(*rows, math.prod(scores.shape[len(rows) :]))
    best = np.argsort(-lists, axis=-1, kind="stable")[..., :count]
    pairs = zip(np.take_along_axis(lists, best, -1).flat, best.flat, strict=True)
    return np.array([f"{score:f}:{index}" for score, index in pairs], object).reshape(best.shape)


def datatype_of(array: Array) -> str:
    return "BYTES" if array.dtype == object else DATATYPES[array.dtype]


def to_bytes(array: Array) -> bytes:
    if array.dtype == object:
        return b"".join(struct.pack("<I", len(text)) + text.encode() for text in array.flat)
    return array.tobytes()
