"""The classes that a script's calibrator derives from, and the data that such a calibrator gives."""

import traceback
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, SupportsInt

from numpy.typing import NDArray

from .._errors import ArgumentError
from .._options import Options
from ._device import copy_from
from ._enums import CalibrationAlgoType, DataType
from ._logger import ILogger


class IInt8Calibrator:
    def get_algorithm(self) -> CalibrationAlgoType:
        raise NotImplementedError(f"{type(self).__name__} must define get_algorithm()")

    def get_batch_size(self) -> int:
        return 1

    def get_batch(self, names: list[str]) -> Sequence[SupportsInt] | None:
        """An address for each input, or None once there are no more batches."""
        return None

    def read_calibration_cache(self) -> bytes | None:
        return None

    def write_calibration_cache(self, cache: memoryview) -> None:
        pass


class IInt8EntropyCalibrator(IInt8Calibrator):
    def get_algorithm(self) -> CalibrationAlgoType:
        return CalibrationAlgoType.ENTROPY_CALIBRATION


class IInt8EntropyCalibrator2(IInt8Calibrator):
    def get_algorithm(self) -> CalibrationAlgoType:
        return CalibrationAlgoType.ENTROPY_CALIBRATION_2


class IInt8MinMaxCalibrator(IInt8Calibrator):
    def get_algorithm(self) -> CalibrationAlgoType:
        return CalibrationAlgoType.MINMAX_CALIBRATION


class IInt8LegacyCalibrator(IInt8Calibrator):
    def get_algorithm(self) -> CalibrationAlgoType:
        return CalibrationAlgoType.LEGACY_CALIBRATION

    def get_quantile(self) -> float:
        return 0.9999


def method_of(calibrator: IInt8Calibrator) -> Options:
    match calibrator.get_algorithm():
        case CalibrationAlgoType.MINMAX_CALIBRATION:
            return {"calib_method": "minmax"}
        case CalibrationAlgoType.LEGACY_CALIBRATION:
            quantile = getattr(calibrator, "get_quantile", IInt8LegacyCalibrator().get_quantile)
            return {"percentile": 100 * quantile()}
        case _:
            return {"calib_method": "entropy"}


def cache_of(calibrator: IInt8Calibrator, logger: ILogger) -> bytes:
    """Empty if it has none, or only one from another kind of calibrator, which TensorRT passes over too."""
    cache = bytes(calibrator.read_calibration_cache() or b"")
    header = cache.partition(b"\n")[0].strip().decode(errors="replace")
    is_min_max = calibrator.get_algorithm() == CalibrationAlgoType.MINMAX_CALIBRATION
    if header.startswith("TRT-") and ("MinMax" in header) != is_min_max:
        logger.log(ILogger.WARNING, f"the calibration cache is {header}, which this calibrator does not make")
        return b""
    return cache


def batches_of(
    calibrator: IInt8Calibrator, inputs: Mapping[str, tuple[Sequence[int], DataType]], logger: ILogger
) -> Iterator[dict[str, NDArray[Any]]]:
    """Each is copied at once: a calibrator may free or refill its buffers whenever it runs again."""
    shapes = _within_batch_size([shape for shape, _ in inputs.values()], calibrator.get_batch_size())
    while addresses := _next_addresses(calibrator, list(inputs), logger):
        if len(addresses) != len(inputs) or not all(addresses):
            raise ArgumentError(
                f"the calibrator's get_batch gave {addresses}, for the inputs {list(inputs)}\n"
                "  hint: give one address for each name, as an integer, or None after the last batch"
            )
        yield {
            name: copy_from(address, shape, dtype)
            for (name, (_, dtype)), address, shape in zip(inputs.items(), addresses, shapes, strict=True)
        }


def _within_batch_size(shapes: list[Sequence[int]], batch_size: int) -> list[Sequence[int]]:
    """A calibrator that fills the whole shape may say 1. Any other size shows how far its buffers reach."""
    if all(len(shape) > 1 and 1 < batch_size < shape[0] == shapes[0][0] for shape in shapes):
        return [(batch_size, *shape[1:]) for shape in shapes]
    return shapes


def _next_addresses(calibrator: IInt8Calibrator, names: list[str], logger: ILogger) -> list[int]:
    try:
        addresses = calibrator.get_batch(names)
    except StopIteration:
        return []
    except Exception:  # Scripts count on this to end their calibration.
        logger.log(ILogger.ERROR, f"get_batch failed, which ends the calibration:\n{traceback.format_exc()}")
        return []
    return [int(address or 0) for address in addresses or ()]
