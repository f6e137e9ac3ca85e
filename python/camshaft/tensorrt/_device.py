"""Where engines run, which decides what a script's addresses point at."""

import ctypes
import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _core
from ._enums import DataType, nptype
from ._logger import ILogger


@functools.cache
def device() -> str:
    """Never "auto": beside a GPU that cannot be used, that would hand device pointers to the CPU."""
    return "cuda" if _core.has_gpu() else "cpu"


def announce(logger: ILogger) -> None:
    logger.log(ILogger.INFO, f"this is Camshaft {_core.version()}, standing in for TensorRT")
    if device() == "cpu":
        logger.log(
            ILogger.WARNING,
            "there is no GPU, so Camshaft runs on the CPU: addresses are the host's, and streams are ignored",
        )


def copy_from(address: int, shape: Sequence[int], dtype: DataType, *, on_host: bool = False) -> NDArray[Any]:
    array = np.empty(tuple(shape), nptype(dtype))
    if on_host or device() == "cpu":
        ctypes.memmove(array.ctypes.data, address, array.nbytes)
    else:
        _core.download_from_gpu(array.ctypes.data, address, array.nbytes)
    return array
