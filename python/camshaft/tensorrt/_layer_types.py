"""The kind of layer that TensorRT would make of each ONNX operator."""

from enum import auto

from ._enums import _Enum


class LayerType(_Enum):
    CONVOLUTION = 0
    CAST = auto()
    ACTIVATION = auto()
    POOLING = auto()
    LRN = auto()
    SCALE = auto()
    SOFTMAX = auto()
    DECONVOLUTION = auto()
    CONCATENATION = auto()
    ELEMENTWISE = auto()
    PLUGIN = auto()
    UNARY = auto()
    PADDING = auto()
    SHUFFLE = auto()
    REDUCE = auto()
    TOPK = auto()
    GATHER = auto()
    MATRIX_MULTIPLY = auto()
    RAGGED_SOFTMAX = auto()
    CONSTANT = auto()
    IDENTITY = auto()
    PLUGIN_V2 = auto()
    SLICE = auto()
    SHAPE = auto()
    PARAMETRIC_RELU = auto()
    RESIZE = auto()
    TRIP_LIMIT = auto()
    RECURRENCE = auto()
    ITERATOR = auto()
    LOOP_OUTPUT = auto()
    SELECT = auto()
    FILL = auto()
    QUANTIZE = auto()
    DEQUANTIZE = auto()
    CONDITION = auto()
    CONDITIONAL_INPUT = auto()
    CONDITIONAL_OUTPUT = auto()
    SCATTER = auto()
    EINSUM = auto()
    ASSERTION = auto()
    ONE_HOT = auto()
    NON_ZERO = auto()
    GRID_SAMPLE = auto()
    NMS = auto()
    REVERSE_SEQUENCE = auto()
    NORMALIZATION = auto()
    FULLY_CONNECTED = auto()


_OPERATORS = {
    LayerType.ACTIVATION: "Celu Clip Elu Gelu HardSigmoid LeakyRelu Relu Selu Sigmoid Softplus Softsign Tanh",
    LayerType.CAST: "Cast CastLike",
    LayerType.CONCATENATION: "Concat",
    LayerType.CONDITIONAL_OUTPUT: "If",
    LayerType.CONSTANT: "Constant",
    LayerType.CONVOLUTION: "Conv",
    LayerType.DECONVOLUTION: "ConvTranspose",
    LayerType.DEQUANTIZE: "DequantizeLinear TRT_FP8DequantizeLinear TRT_INT4DequantizeLinear",
    LayerType.EINSUM: "Einsum",
    LayerType.ELEMENTWISE: "Add And Div Equal Greater GreaterOrEqual HardSwish Less LessOrEqual Max Mean Min "
    "Mish Mod Mul Or Pow Sub Sum Xor",
    LayerType.FILL: "ConstantOfShape RandomNormal RandomUniform Range",
    LayerType.GATHER: "Gather GatherElements GatherND",
    LayerType.GRID_SAMPLE: "GridSample",
    LayerType.IDENTITY: "Dropout Identity",
    LayerType.LOOP_OUTPUT: "GRU Loop LSTM RNN Scan",
    LayerType.LRN: "LRN",
    LayerType.MATRIX_MULTIPLY: "Gemm MatMul",
    LayerType.NMS: "NonMaxSuppression",
    LayerType.NON_ZERO: "NonZero",
    LayerType.NORMALIZATION: "GroupNormalization InstanceNormalization LayerNormalization RMSNormalization",
    LayerType.ONE_HOT: "OneHot",
    LayerType.PARAMETRIC_RELU: "PRelu",
    LayerType.POOLING: "AveragePool LpPool MaxPool",
    LayerType.QUANTIZE: "QuantizeLinear TRT_FP8QuantizeLinear TRT_INT4QuantizeLinear",
    LayerType.REDUCE: "GlobalAveragePool GlobalMaxPool ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp "
    "ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum ReduceSumSquare",
    LayerType.RESIZE: "Resize Upsample",
    LayerType.REVERSE_SEQUENCE: "ReverseSequence",
    LayerType.SCALE: "BatchNormalization",
    LayerType.SCATTER: "Scatter ScatterElements ScatterND",
    LayerType.SELECT: "Where",
    LayerType.SHAPE: "Shape Size",
    LayerType.SHUFFLE: "DepthToSpace Flatten Reshape SpaceToDepth Squeeze Transpose Unsqueeze",
    LayerType.SLICE: "Expand Pad Slice Split Tile",
    LayerType.SOFTMAX: "LogSoftmax Softmax",
    LayerType.TOPK: "ArgMax ArgMin TopK",
    LayerType.UNARY: "Abs Acos Acosh Asin Asinh Atan Atanh Ceil Cos Cosh Erf Exp Floor IsInf IsNaN Log Neg "
    "Not Reciprocal Round Sign Sin Sinh Sqrt Tan",
}
_LAYER_TYPES = {operator: kind for kind, operators in _OPERATORS.items() for operator in operators.split()}


def layer_type_of(operator: str) -> LayerType:
    return _LAYER_TYPES.get(operator, LayerType.PLUGIN_V2)
