"""Writes a script's changes to a network's inputs and outputs into its ONNX model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from .._errors import ArgumentError

if TYPE_CHECKING:
    from onnx import GraphProto, ValueInfoProto


@dataclass(frozen=True)
class PortEdit:
    """What one of the model's tensors is to look like from outside. None leaves a property as it is."""

    tensor: str
    name: str
    element_type: int | None = None
    shape: Sequence[int] | None = None

    @property
    def needs_node(self) -> bool:
        return self.name != self.tensor or self.element_type is not None

    @property
    def inner_name(self) -> str:
        return f"{self.tensor} (inside)" if self.needs_node else self.tensor


def edited(
    content: bytes, node_names: Sequence[str], inputs: Sequence[PortEdit], outputs: Sequence[PortEdit]
) -> bytes:
    try:
        import onnx
    except ImportError:
        raise ArgumentError(
            "changing a network's inputs or outputs, or asking for an inner tensor's type, takes the package "
            "onnx\n  hint: pip install onnx"
        ) from None
    model = onnx.ModelProto.FromString(content)
    graph = model.graph
    for node, name in zip(graph.node, node_names, strict=True):
        node.name = name  # An invented name rests on the node's position, which may change.
    _rename(graph, {port.tensor: port.inner_name for port in (*inputs, *outputs)})
    del graph.value_info[:]

    declared = {info.name: info for info in graph.input}
    for port in inputs:
        info = declared[port.tensor]
        if port.shape is not None:
            _reshape(info, port.shape)
        if port.needs_node:
            own_type = info.type.tensor_type.elem_type
            graph.node.insert(0, onnx.helper.make_node("Cast", [port.name], [port.inner_name], to=own_type))
            info.name = port.name
            info.type.tensor_type.elem_type = port.element_type or own_type

    del graph.output[:]
    for port in outputs:
        graph.output.add(name=port.name)  # Its type follows from the graph.
        if not port.needs_node or port.tensor in declared:
            continue
        ends = [port.inner_name], [port.name]
        if port.element_type:
            graph.node.append(onnx.helper.make_node("Cast", *ends, to=port.element_type))
        else:
            graph.node.append(onnx.helper.make_node("Identity", *ends))
    return model.SerializeToString()


def _rename(graph: "GraphProto", names: Mapping[str, str]) -> None:
    for tensor in graph.initializer:
        tensor.name = names.get(tensor.name, tensor.name)
    for node in graph.node:
        node.input[:] = [names.get(name, name) for name in node.input]
        node.output[:] = [names.get(name, name) for name in node.output]
        for body in (attribute.g for attribute in node.attribute if attribute.HasField("g")):
            for info in (*body.input, *body.output):
                info.name = names.get(info.name, info.name)
            _rename(body, names)


def _reshape(info: "ValueInfoProto", sizes: Sequence[int]) -> None:
    axes = info.type.tensor_type.shape.dim
    names = [axis.dim_param for axis in axes] if len(axes) == len(sizes) else [""] * len(sizes)
    del axes[:]
    for size, name in zip(sizes, names, strict=True):
        axis = axes.add()
        if size >= 0:
            axis.dim_value = size
        elif name:
            axis.dim_param = name
