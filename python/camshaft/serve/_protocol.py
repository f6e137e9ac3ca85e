"""Inference requests and responses of the Open Inference Protocol, with Triton's binary tensor extension."""

import json
import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from .._engine import Engine
from .._errors import ArgumentError
from .._records import Port
from ._http import Reply, RequestError, brief
from ._stacking import Tensors
from ._tensors import DATATYPES, Array, datatype_of, from_bytes, from_json, to_bytes, top_classes

JSON_LENGTH = "Inference-Header-Content-Length"
VERSION = "1"

_MOST_AXES = 16
_REQUIRED = object()
_JSON_TYPES = {bool: "true or false", int: "an integer", str: "a string", list: "an array", dict: "an object"}


@dataclass(frozen=True)
class WantedOutput:
    is_binary: bool
    classes: int = 0


@dataclass(frozen=True)
class Inference:
    inputs: Tensors
    outputs: Mapping[str, WantedOutput]
    id: str | None = None


def sizes_of(port: Port) -> list[int]:
    return [-1] if port.shape is None else [size if isinstance(size, int) else -1 for size in port.shape]


def require_servable(engine: Engine) -> None:
    for port in (*engine.inputs, *engine.outputs):
        if port.is_sequence or port.dtype not in DATATYPES:
            what = "a sequence" if port.is_sequence else port.dtype.name
            raise ArgumentError(
                f'"{port.name}" is {what}, which the Open Inference Protocol cannot carry\n'
                f"  hint: export the model to take and give tensors of {', '.join(DATATYPES.values())}"
            )


class Codec:
    """Reads requests for one model, and writes its responses."""

    def __init__(self, name: str, engine: Engine, has_rows: bool, most_bytes: int) -> None:
        self._name = name
        self._inputs = {port.name: port for port in engine.inputs}
        self._outputs = {port.name: port for port in engine.outputs}
        self._has_rows = has_rows
        self._most_bytes = most_bytes

    def decode(self, body: bytes, json_length: int | None) -> Inference:
        if json_length == 0:
            return self._decode_raw(body)
        if json_length is not None and json_length > len(body):
            raise RequestError(f"{JSON_LENGTH} is {json_length}, but the body has only {len(body)} bytes")
        try:
            content = json.loads(body[:json_length])
        except (ValueError, RecursionError) as error:
            hint = f"; a body with binary tensors needs the header {JSON_LENGTH}" * (json_length is None)
            raise RequestError(f"the request is not valid JSON: {error}{hint}") from None
        binary = memoryview(body)[json_length or len(body) :]
        is_binary = _field(_parameters_of(content), "binary_data_output", bool, False)
        return Inference(
            self._decode_inputs(_field(content, "inputs", list), binary),
            self._decode_outputs(_field(content, "outputs", list, []), is_binary),
            _field(content, "id", str, None),
        )

    def encode(self, request: Inference, results: Tensors) -> Reply:
        entries, blobs = [], []
        for name, wanted in request.outputs.items():
            if (array := results[name]) is None:  # An empty optional.
                continue
            if wanted.classes:
                array = top_classes(array, wanted.classes, self._has_rows)
            entry: dict[str, Any] = {"name": name, "datatype": datatype_of(array), "shape": array.shape}
            if wanted.is_binary:
                blobs.append(to_bytes(array))
                entry["parameters"] = {"binary_data_size": len(blobs[-1])}
            else:
                entry["data"] = array.ravel().tolist()
            entries.append(entry)
        identity = {} if request.id is None else {"id": request.id}
        reply = Reply.of_json(
            {**identity, "model_name": self._name, "model_version": VERSION, "outputs": entries}
        )
        if not blobs:
            return reply
        headers = {"content-type": "application/octet-stream", JSON_LENGTH.lower(): str(len(reply.body))}
        return Reply(b"".join([reply.body, *blobs]), headers)

    def _decode_inputs(self, entries: list[Any], binary: memoryview) -> Tensors:
        inputs: dict[str, Array | None] = {}
        for entry in entries:
            port = _port_for(entry, "input", self._inputs, inputs)
            with _within(f'input "{port.name}"'):
                shape = self._checked_shape(entry, port)
                size = _field(_parameters_of(entry), "binary_data_size", int, None)
                if size is None:
                    inputs[port.name] = from_json(_field(entry, "data", list), port.dtype, shape)
                    continue
                if entry.get("data"):
                    raise RequestError('it has both "data" and "binary_data_size"')
                if not 0 <= size <= len(binary):
                    raise RequestError(
                        f"binary_data_size is {brief(size)}, but {len(binary)} bytes are left after the "
                        f"JSON, whose length {JSON_LENGTH} gives"
                    )
                inputs[port.name], binary = from_bytes(binary[:size], port.dtype, shape), binary[size:]
        for name, port in self._inputs.items():
            if inputs.setdefault(name) is None and not port.is_optional:
                raise RequestError(f'input "{name}" is missing')
        if binary:
            raise RequestError(f"the body ends with {len(binary)} bytes that belong to no input")
        return inputs

    def _checked_shape(self, entry: dict[str, Any], port: Port) -> list[int]:
        datatype, shape = _field(entry, "datatype", str), _field(entry, "shape", list)
        if datatype != DATATYPES[port.dtype]:
            raise RequestError(f"its datatype is {brief(datatype)}; the model takes {DATATYPES[port.dtype]}")
        if len(shape) > _MOST_AXES or not all(type(size) is int and size >= 0 for size in shape):
            raise RequestError(f"its shape {brief(shape)} is not a list of at most {_MOST_AXES} sizes")
        # An empty tensor costs its sender nothing, but its other sizes may be those of an output.
        if math.prod(filter(None, shape)) > self._most_bytes:
            raise RequestError(f"its shape {brief(shape)} is beyond the limit of {self._most_bytes} bytes")
        return shape

    def _decode_outputs(self, entries: list[Any], is_binary: bool) -> dict[str, WantedOutput]:
        outputs: dict[str, WantedOutput] = {}
        for entry in entries:
            name = _port_for(entry, "output", self._outputs, outputs).name
            with _within(f'output "{name}"'):
                parameters = _parameters_of(entry)
                classes = _field(parameters, "classification", int, 0)
                if classes < 0:
                    raise RequestError(f"{brief(classes)} is no number of classes")
                outputs[name] = WantedOutput(_field(parameters, "binary_data", bool, is_binary), classes)
        return outputs or dict.fromkeys(self._outputs, WantedOutput(is_binary))

    def _decode_raw(self, body: bytes) -> Inference:
        """With no JSON, the body is the one input: a single row, if the model has rows."""
        if len(self._inputs) != 1:
            raise RequestError(f"{JSON_LENGTH} is 0, which only a model with one input allows")
        [port] = self._inputs.values()
        shape = [1, *sizes_of(port)[1:]] if self._has_rows else sizes_of(port)
        if shape.count(-1) > 1:
            raise RequestError(f"{JSON_LENGTH} is 0, but the body's size alone cannot fill in {shape}")
        step = math.prod(size for size in shape if size > 0) * port.dtype.itemsize
        shape = [len(body) // step if size < 0 else size for size in shape]
        with _within(f'input "{port.name}"'):
            inputs = {port.name: from_bytes(memoryview(body), port.dtype, shape)}
        return Inference(inputs, self._decode_outputs([], is_binary=True))


@contextmanager
def _within(place: str) -> Iterator[None]:
    try:
        yield
    except RequestError as error:
        raise RequestError(f"{place}: {error}") from None


def _field(holder: object, key: str, kind: type, default: object = _REQUIRED) -> Any:
    """Clients write null for what they leave out."""
    if not isinstance(holder, dict):
        raise RequestError(f"{brief(holder)} stands where a JSON object should")
    value = holder.get(key)
    if value is None and default is _REQUIRED:
        raise RequestError(f'"{key}" is missing')
    if value is not None and type(value) is not kind:
        raise RequestError(f'"{key}" must be {_JSON_TYPES[kind]}, not {brief(value)}')
    return default if value is None else value


def _parameters_of(holder: object) -> dict[str, Any]:
    parameters = _field(holder, "parameters", dict, {})
    if "shared_memory_region" in parameters:
        raise RequestError("shared memory is not supported: send tensors in the body")
    return parameters


def _port_for(entry: object, side: str, ports: Mapping[str, Port], seen: Mapping[str, object]) -> Port:
    with _within(f"{side} number {len(seen) + 1}"):
        name = _field(entry, "name", str)
    if name not in ports:
        raise RequestError(f"the model has no {side} {brief(name)}; its {side}s are {list(ports)}")
    if name in seen:
        raise RequestError(f'{side} "{name}" is named twice')
    return ports[name]
