"""The route from an ONNX model to a running engine in TensorRT's Python API, 8.x and 10.x alike.

Write `import camshaft.tensorrt as trt`, or run a script as it is: `python -m camshaft.tensorrt script.py`.
"""

import sys
from typing import TYPE_CHECKING, Literal

from ._basics import Dims, FixedRankDims, IHostMemory, not_provided, volume
from ._builder import Builder
from ._calibrators import (
    IInt8Calibrator,
    IInt8EntropyCalibrator,
    IInt8EntropyCalibrator2,
    IInt8LegacyCalibrator,
    IInt8MinMaxCalibrator,
)
from ._callbacks import IOutputAllocator, IProfiler, Profiler
from ._config import IBuilderConfig, ITimingCache
from ._context import IExecutionContext
from ._engine import ICudaEngine
from ._enums import (
    BuilderFlag,
    CalibrationAlgoType,
    DataType,
    DeviceType,
    ErrorCode,
    ExecutionContextAllocationStrategy,
    HardwareCompatibilityLevel,
    LayerInformationFormat,
    MemoryPoolType,
    NetworkDefinitionCreationFlag,
    OnnxParserFlag,
    PreviewFeature,
    ProfilingVerbosity,
    QuantizationFlag,
    TacticSource,
    TensorFormat,
    TensorIOMode,
    TensorLocation,
    nptype,
)
from ._inspector import EngineInspector
from ._layer_types import LayerType
from ._logger import ILogger, Logger
from ._network import ILayer, INetworkDefinition, ITensor
from ._parser import OnnxParser, ParserError
from ._profile import IOptimizationProfile
from ._runtime import Runtime

__version__ = "10.8.0"
"""The release whose API this follows, since scripts choose their calls by it."""

Dims2 = Dims3 = Dims4 = DimsHW = FixedRankDims

float32 = DataType.FLOAT
float16 = DataType.HALF
bfloat16 = DataType.BF16
fp8 = DataType.FP8
int4 = DataType.INT4
int8 = DataType.INT8
int32 = DataType.INT32
int64 = DataType.INT64
uint8 = DataType.UINT8
bool = DataType.BOOL


def init_libnvinfer_plugins(logger: ILogger | None, namespace: str) -> Literal[True]:
    """Those of TensorRT's plugins that Camshaft has are ordinary operators here, and always present."""
    return True


def install() -> None:
    """Makes `import tensorrt` give this module from now on, in this process."""
    module = sys.modules[__name__]
    if sys.modules.setdefault("tensorrt", module) is not module:
        raise ImportError(
            "another tensorrt was imported already\n  hint: call install() before anything imports it"
        )


if not TYPE_CHECKING:

    def __getattr__(name):
        raise not_provided(name)


__all__ = [
    "Builder",
    "BuilderFlag",
    "CalibrationAlgoType",
    "DataType",
    "DeviceType",
    "Dims",
    "Dims2",
    "Dims3",
    "Dims4",
    "DimsHW",
    "EngineInspector",
    "ErrorCode",
    "ExecutionContextAllocationStrategy",
    "HardwareCompatibilityLevel",
    "IBuilderConfig",
    "ICudaEngine",
    "IExecutionContext",
    "IHostMemory",
    "IInt8Calibrator",
    "IInt8EntropyCalibrator",
    "IInt8EntropyCalibrator2",
    "IInt8LegacyCalibrator",
    "IInt8MinMaxCalibrator",
    "ILayer",
    "ILogger",
    "INetworkDefinition",
    "IOptimizationProfile",
    "IOutputAllocator",
    "IProfiler",
    "ITensor",
    "ITimingCache",
    "LayerInformationFormat",
    "LayerType",
    "Logger",
    "MemoryPoolType",
    "NetworkDefinitionCreationFlag",
    "OnnxParser",
    "OnnxParserFlag",
    "ParserError",
    "PreviewFeature",
    "Profiler",
    "ProfilingVerbosity",
    "QuantizationFlag",
    "Runtime",
    "TacticSource",
    "TensorFormat",
    "TensorIOMode",
    "TensorLocation",
    "bfloat16",
    "float16",
    "float32",
    "fp8",
    "init_libnvinfer_plugins",
    "install",
    "int4",
    "int8",
    "int32",
    "int64",
    "nptype",
    "uint8",
    "volume",
]
