"""Cuts a quantised model apart, so that each convolution can be judged on the reference's own input."""

import onnx
import onnxruntime
from onnx import helper


def convolutions_apart(path, feed):
    """The convolutions side by side, from codes to codes, with their inputs and ONNX Runtime's outputs."""
    model = onnx.load(path)
    graph = model.graph
    makers = {name: node for node in graph.node for name in node.output}
    readers = {name: node for node in graph.node for name in node.input}
    sources, results = {}, []
    for conv in (node for node in graph.node if node.op_type == "Conv"):
        sources[f"codes{len(sources)}"] = makers[conv.input[0]].input[0], conv
        last = conv
        while last.op_type != "QuantizeLinear":
            last = readers[last.output[0]]
        results.append(last.output[0])

    del graph.output[:]
    wanted = [name for name, _ in sources.values()] + results
    graph.output.extend(map(helper.make_empty_tensor_value_info, dict.fromkeys(wanted)))
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    arrays = onnxruntime.InferenceSession(model.SerializeToString(), options).run(wanted, feed)
    inputs = dict(zip(sources, arrays[: len(sources)], strict=True))

    del graph.output[:]
    graph.output.extend(map(helper.make_empty_tensor_value_info, results))
    for name, (_, conv) in sources.items():
        code_type = helper.np_dtype_to_tensor_dtype(inputs[name].dtype)
        graph.input.append(helper.make_tensor_value_info(name, code_type, inputs[name].shape))
        grid = makers[conv.input[0]].input[1:]
        graph.node.append(helper.make_node("DequantizeLinear", [name, *grid], [f"{name} as reals"]))
        conv.input[0] = f"{name} as reals"
    return model, feed | inputs, arrays[len(sources) :]
