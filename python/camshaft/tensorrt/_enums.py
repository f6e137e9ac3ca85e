"""TensorRT's enumerations. Members that both 8.x and 10.x have are numbered as in 10.8."""

import enum
from typing import Any

import numpy as np

from .._dtypes import DTYPES


class _Enum(enum.IntEnum):
    """Members print with their names and are all true, as TensorRT's are."""

    def __str__(self) -> str:
        return f"{type(self).__name__}.{self.name}"

    def __format__(self, specification: str) -> str:
        return format(str(self), specification)

    def __bool__(self) -> bool:
        return True


class DataType(_Enum):
    FLOAT = 0
    HALF = 1
    INT8 = 2
    INT32 = 3
    BOOL = 4
    UINT8 = 5
    FP8 = 6
    BF16 = 7
    INT64 = 8
    INT4 = 9
    # Types that a model's inputs and outputs may have here, though not in TensorRT.
    DOUBLE = 100
    INT16 = 101
    UINT16 = 102
    UINT32 = 103
    UINT64 = 104

    @property
    def itemsize(self) -> float:
        return 0.5 if self is DataType.INT4 else np.dtype(nptype(self)).itemsize


# INT4 is left out: TensorRT packs two in a byte, and Camshaft does not.
ONNX_NUMBERS = {
    DataType.FLOAT: 1,
    DataType.UINT8: 2,
    DataType.INT8: 3,
    DataType.UINT16: 4,
    DataType.INT16: 5,
    DataType.INT32: 6,
    DataType.INT64: 7,
    DataType.BOOL: 9,
    DataType.HALF: 10,
    DataType.DOUBLE: 11,
    DataType.UINT32: 12,
    DataType.UINT64: 13,
    DataType.BF16: 16,
    DataType.FP8: 17,
}
DATA_TYPES = {DTYPES[number]: dtype for dtype, number in ONNX_NUMBERS.items()}


def nptype(trt_type: DataType) -> type[Any]:
    if trt_type not in ONNX_NUMBERS:
        raise TypeError(f"NumPy has no type for {trt_type}")
    return DTYPES[ONNX_NUMBERS[trt_type]].type


class Severity(_Enum):
    INTERNAL_ERROR = 0
    ERROR = 1
    WARNING = 2
    INFO = 3
    VERBOSE = 4


class NetworkDefinitionCreationFlag(_Enum):
    EXPLICIT_BATCH = 0
    STRONGLY_TYPED = 1
    EXPLICIT_PRECISION = 30


class BuilderFlag(_Enum):
    FP16 = 0
    INT8 = 1
    DEBUG = 2
    GPU_FALLBACK = 3
    REFIT = 4
    DISABLE_TIMING_CACHE = 5
    TF32 = 6
    SPARSE_WEIGHTS = 7
    SAFETY_SCOPE = 8
    OBEY_PRECISION_CONSTRAINTS = 9
    PREFER_PRECISION_CONSTRAINTS = 10
    DIRECT_IO = 11
    REJECT_EMPTY_ALGORITHMS = 12
    VERSION_COMPATIBLE = 13
    EXCLUDE_LEAN_RUNTIME = 14
    FP8 = 15
    ERROR_ON_TIMING_CACHE_MISS = 16
    BF16 = 17
    DISABLE_COMPILATION_CACHE = 18
    STRIP_PLAN = 19
    REFIT_IDENTICAL = 20
    WEIGHT_STREAMING = 21
    STRICT_TYPES = 30


class MemoryPoolType(_Enum):
    WORKSPACE = 0
    DLA_MANAGED_SRAM = 1
    DLA_LOCAL_DRAM = 2
    DLA_GLOBAL_DRAM = 3
    TACTIC_DRAM = 4
    TACTIC_SHARED_MEMORY = 5


class TacticSource(_Enum):
    CUBLAS = 0
    CUBLAS_LT = 1
    CUDNN = 2
    EDGE_MASK_CONVOLUTIONS = 3
    JIT_CONVOLUTIONS = 4


class PreviewFeature(_Enum):
    PROFILE_SHARING_0806 = 0
    FASTER_DYNAMIC_SHAPES_0805 = 30
    DISABLE_EXTERNAL_TACTIC_SOURCES_FOR_CORE_0805 = 31


class QuantizationFlag(_Enum):
    CALIBRATE_BEFORE_FUSION = 0


class ExecutionContextAllocationStrategy(_Enum):
    STATIC = 0
    ON_PROFILE_CHANGE = 1
    USER_MANAGED = 2


class HardwareCompatibilityLevel(_Enum):
    NONE = 0
    AMPERE_PLUS = 1


class ProfilingVerbosity(_Enum):
    LAYER_NAMES_ONLY = 0
    NONE = 1
    DETAILED = 2
    DEFAULT = LAYER_NAMES_ONLY
    VERBOSE = DETAILED


class DeviceType(_Enum):
    GPU = 0
    DLA = 1


class CalibrationAlgoType(_Enum):
    LEGACY_CALIBRATION = 0
    ENTROPY_CALIBRATION = 1
    ENTROPY_CALIBRATION_2 = 2
    MINMAX_CALIBRATION = 3


class TensorIOMode(_Enum):
    NONE = 0
    INPUT = 1
    OUTPUT = 2


class TensorLocation(_Enum):
    DEVICE = 0
    HOST = 1


class TensorFormat(_Enum):
    """Inputs and outputs are always `LINEAR`. Scripts name the others in order to test for them."""

    LINEAR = 0
    CHW2 = 1
    HWC8 = 2
    CHW4 = 3
    CHW16 = 4
    CHW32 = 5
    DHWC8 = 6
    CDHW32 = 7
    HWC = 8


class LayerInformationFormat(_Enum):
    ONELINE = 0
    JSON = 1


class OnnxParserFlag(_Enum):
    NATIVE_INSTANCENORM = 0


class ErrorCode(_Enum):
    SUCCESS = 0
    INTERNAL_ERROR = 1
    MEM_ALLOC_FAILED = 2
    MODEL_DESERIALIZE_FAILED = 3
    INVALID_VALUE = 4
    INVALID_GRAPH = 5
    INVALID_NODE = 6
    UNSUPPORTED_GRAPH = 7
    UNSUPPORTED_NODE = 8
