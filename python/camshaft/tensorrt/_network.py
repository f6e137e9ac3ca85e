"""A parsed model, which a script can walk, and whose inputs, outputs and precisions it can change."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import TypeVar

from .. import _core
from .._errors import ArgumentError
from .._records import Port
from ._basics import Dims, Scoped
from ._editing import PortEdit, edited
from ._enums import DATA_TYPES, ONNX_NUMBERS, DataType, NetworkDefinitionCreationFlag, TensorFormat
from ._layer_types import layer_type_of
from ._model import Model, require_plain_tensors

_Item = TypeVar("_Item")


def item_at(items: Sequence[_Item], index: int) -> _Item | None:
    return items[index] if 0 <= index < len(items) else None


class ITensor(Scoped):
    __slots__ = ("_dtype", "_network", "_onnx_name", "_shape", "dynamic_range", "name")

    is_shape_tensor = False
    is_execution_tensor = True

    def __init__(self, network: "INetworkDefinition", name: str) -> None:
        self._network = network
        self._onnx_name = name
        self._dtype: DataType | None = None
        self._shape: Dims | None = None
        self.name = name
        self.dynamic_range: tuple[float, float] | None = None

    @property
    def shape(self) -> Dims:
        return Dims._of(self._network._type_of(self)) if self._shape is None else Dims(self._shape)

    @shape.setter
    def shape(self, shape: Iterable[int]) -> None:
        if not self.is_network_input:
            raise ValueError(f'"{self.name}" is not an input, so its shape follows from the model')
        if (sizes := Dims(shape)) != self.shape:
            self._shape = sizes
            self._network._forget_computed_types()

    @property
    def dtype(self) -> DataType:
        return self._dtype or DATA_TYPES[self._network._type_of(self).dtype]

    @dtype.setter
    def dtype(self, dtype: DataType) -> None:
        if dtype not in ONNX_NUMBERS:
            raise ValueError(f'"{self.name}" cannot be bound as {dtype}')
        self._dtype = None if dtype == DATA_TYPES[self._network._type_of(self).dtype] else DataType(dtype)

    @property
    def allowed_formats(self) -> int:
        return 1 << TensorFormat.LINEAR

    @allowed_formats.setter
    def allowed_formats(self, formats: int) -> None:
        if not formats & self.allowed_formats:
            raise ValueError(f'"{self.name}" can only be bound in TensorFormat.LINEAR')

    @property
    def is_network_input(self) -> bool:
        return self in self._network._inputs

    @property
    def is_network_output(self) -> bool:
        return self in self._network._outputs

    def set_dynamic_range(self, min: float, max: float) -> bool:
        self.dynamic_range = (min, max)
        return True

    def reset_dynamic_range(self) -> None:
        self.dynamic_range = None

    def _edit(self) -> PortEdit:
        if self._dtype in (DataType.INT8, DataType.FP8):  # TensorRT would scale it, and a cast does not.
            raise ArgumentError(
                f'"{self.name}" cannot be bound as {self._dtype}, which needs a scale\n'
                "  hint: keep its type, or put a QuantizeLinear or DequantizeLinear there in the model"
            )
        return PortEdit(self._onnx_name, self.name, self._dtype and ONNX_NUMBERS[self._dtype], self._shape)


class ILayer(Scoped):
    """One node of the ONNX model."""

    __slots__ = ("_inputs", "_onnx_name", "_output_types", "_outputs", "_precision", "name", "type")

    def __init__(self, network: "INetworkDefinition", node: _core.Node) -> None:
        self._inputs = [network._tensor(name) if name else None for name in node.inputs]
        self._outputs = [network._tensor(name) for name in node.outputs if name]
        self._onnx_name = node.name
        self._precision: DataType | None = None
        self._output_types: dict[int, DataType] = {}
        self.name = node.name
        self.type = layer_type_of(node.op_type)

    @property
    def num_inputs(self) -> int:
        return len(self._inputs)

    @property
    def num_outputs(self) -> int:
        return len(self._outputs)

    def get_input(self, index: int) -> ITensor | None:
        return item_at(self._inputs, index)

    def get_output(self, index: int) -> ITensor | None:
        return item_at(self._outputs, index)

    @property
    def precision(self) -> DataType:
        return self._precision or self._outputs[0].dtype

    @precision.setter
    def precision(self, dtype: DataType) -> None:
        self._precision = DataType(dtype)

    @property
    def precision_is_set(self) -> bool:
        return self._precision is not None

    def reset_precision(self) -> None:
        self._precision = None

    def set_output_type(self, index: int, dtype: DataType) -> None:
        self._output_types[index] = DataType(dtype)

    def get_output_type(self, index: int) -> DataType:
        return self._output_types.get(index) or self._outputs[index].dtype

    def output_type_is_set(self, index: int) -> bool:
        return index in self._output_types

    def reset_output_type(self, index: int) -> None:
        self._output_types.pop(index, None)


class INetworkDefinition(Scoped):
    """Empty until an `OnnxParser` has filled it."""

    has_implicit_batch_dimension = False

    def __init__(self, flags: int) -> None:
        self.flags = flags
        self.name = "Unnamed Network 0"
        self._model: Model | None = None
        self._tensors: dict[str, ITensor] = {}
        self._types: dict[str, Port] = {}
        self._inputs: list[ITensor] = []
        self._outputs: list[ITensor] = []
        self._own_outputs: list[ITensor] = []
        self._layers: list[ILayer] = []

    @property
    def num_inputs(self) -> int:
        return len(self._inputs)

    @property
    def num_outputs(self) -> int:
        return len(self._outputs)

    @property
    def num_layers(self) -> int:
        return len(self._layers)

    def get_flag(self, flag: NetworkDefinitionCreationFlag) -> bool:
        return bool(self.flags & (1 << flag))

    def get_input(self, index: int) -> ITensor | None:
        return item_at(self._inputs, index)

    def get_output(self, index: int) -> ITensor | None:
        return item_at(self._outputs, index)

    def get_layer(self, index: int) -> ILayer | None:
        return item_at(self._layers, index)

    def __len__(self) -> int:
        return len(self._layers)

    def __getitem__(self, index: int) -> ILayer:
        return self._layers[index]

    def __iter__(self) -> Iterator[ILayer]:
        return iter(self._layers)

    def mark_output(self, tensor: ITensor) -> None:
        if getattr(tensor, "_network", None) is not self:
            raise ValueError(f"mark_output needs a tensor of this network, not {tensor!r}")
        if tensor not in self._outputs:
            self._outputs.append(tensor)

    def unmark_output(self, tensor: ITensor) -> None:
        self._outputs = [output for output in self._outputs if output is not tensor]

    def _fill(self, model: Model) -> None:
        inputs, outputs, nodes = model.outline()
        require_plain_tensors(*inputs, *outputs)
        self._model = model
        self._types = {port.name: port for port in (*inputs, *outputs)}
        self._inputs = [self._tensor(port.name) for port in inputs]
        self._own_outputs = [self._tensor(port.name) for port in outputs]
        self._outputs = list(self._own_outputs)
        self._layers = [ILayer(self, node) for node in nodes]

    def _tensor(self, name: str) -> ITensor:
        return self._tensors.setdefault(name, ITensor(self, name))

    def _forget_computed_types(self) -> None:
        self._types = {tensor._onnx_name: self._type_of(tensor) for tensor in self._inputs}

    def _type_of(self, tensor: ITensor) -> Port:
        """A script that asks about one inner tensor will ask about all, so they are found together."""
        if tensor._onnx_name not in self._types:
            read = (each for layer in self._layers for each in layer._inputs if each)
            names = dict.fromkeys(each._onnx_name for each in (tensor, *self._own_outputs, *read))
            inputs = [PortEdit(each._onnx_name, each._onnx_name, shape=each._shape) for each in self._inputs]
            outputs = self._with_ports(inputs, [PortEdit(name, name) for name in names]).outline().outputs
            self._types = {port.name: port for port in outputs} | self._types
        return self._types[tensor._onnx_name]

    def _with_ports(self, inputs: Sequence[PortEdit], outputs: Sequence[PortEdit]) -> Model:
        assert self._model
        names = [layer._onnx_name for layer in self._layers]
        return replace(self._model, content=edited(self._model.content, names, inputs, outputs))

    def _model_as_changed(self) -> Model | None:
        inputs, outputs = ([tensor._edit() for tensor in side] for side in (self._inputs, self._outputs))
        is_changed = any(port.needs_node or port.shape is not None for port in (*inputs, *outputs))
        if is_changed or self._outputs != self._own_outputs:
            return self._with_ports(inputs, outputs)
        return self._model
