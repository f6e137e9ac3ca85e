"""Turns a network and its config into Camshaft's options, and builds."""

import re
import struct
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Unpack

from .._building import build
from .._engine import Engine
from .._errors import ArgumentError, Error
from .._options import Options, Precision
from ._calibrators import IInt8Calibrator, batches_of, cache_of, method_of
from ._config import IBuilderConfig
from ._device import device
from ._enums import BuilderFlag, DataType, DeviceType, NetworkDefinitionCreationFlag
from ._layer_types import LayerType
from ._logger import ILogger, on_log_of
from ._network import ILayer, INetworkDefinition, ITensor
from ._profile import metadata_for, shapes_covering

_REFUSED_FLAGS = {
    BuilderFlag.REFIT: "build again when the weights change, which reuses the tuning",
    BuilderFlag.REFIT_IDENTICAL: "leave it out",
    BuilderFlag.STRIP_PLAN: "leave it out: an engine always holds its weights",
    BuilderFlag.SAFETY_SCOPE: "leave it out",
}
_IGNORED_FLAGS = (
    BuilderFlag.DEBUG,
    BuilderFlag.SPARSE_WEIGHTS,
    BuilderFlag.ERROR_ON_TIMING_CACHE_MISS,
    BuilderFlag.WEIGHT_STREAMING,
)
_FLOAT_PRECISIONS: dict[DataType, Precision] = {
    DataType.FLOAT: "fp32",
    DataType.HALF: "fp16",
    DataType.BF16: "bf16",
}


class Build:
    def __init__(self, network: INetworkDefinition, config: IBuilderConfig, logger: ILogger) -> None:
        model = network._model_as_changed()
        if model is None:
            raise ArgumentError(
                "the network is empty\n  hint: parse an ONNX model, and see that it gives True"
            )
        self._model = model
        self._network = network
        self._config = config
        self._logger = logger
        self._shapes = shapes_covering(config._profiles)

    def run(self) -> Engine:
        self._check_config()
        if not self._config.get_flag(BuilderFlag.INT8) or self._is_strongly_typed():
            return self._build(self._float_precision())
        if any(layer.type == LayerType.DEQUANTIZE for layer in self._network):
            self._logger.log(ILogger.INFO, "the model is quantised already, so nothing is calibrated")
            return self._build(self._float_precision())
        ranges = self._cache_of_dynamic_ranges()
        if (calibrator := self._config.int8_calibrator) is not None:
            if ranges:
                self._logger.log(ILogger.WARNING, "there is a calibrator, so dynamic ranges are not used")
            return self._calibrate(calibrator)
        if ranges:
            return self._build_from_ranges(ranges)
        raise ArgumentError(
            "BuilderFlag.INT8 needs scales, but the model is not quantised\n"
            "  hint: set config.int8_calibrator or the tensors' dynamic ranges, or use BuilderFlag.FP16"
        )

    def _check_config(self) -> None:
        config = self._config
        for flag, advice in _REFUSED_FLAGS.items():
            if config.get_flag(flag):
                raise ArgumentError(f"Camshaft cannot honour {flag}\n  hint: {advice}")
        if config.default_device_type == DeviceType.DLA:
            if not config.get_flag(BuilderFlag.GPU_FALLBACK):
                raise ArgumentError("Camshaft cannot use a DLA\n  hint: set BuilderFlag.GPU_FALLBACK")
            self._logger.log(ILogger.WARNING, "Camshaft cannot use a DLA, so every layer falls back")
        ignored = [str(flag) for flag in _IGNORED_FLAGS if config.get_flag(flag)]
        if config._pool_limits or config.max_workspace_size:
            ignored.append("the workspace limit")
        if config._timing_cache:
            ignored.append("the timing cache")
        if ignored:
            self._logger.log(ILogger.INFO, f"these have no effect in Camshaft: {', '.join(ignored)}")

    def _is_strongly_typed(self) -> bool:
        return self._network.get_flag(NetworkDefinitionCreationFlag.STRONGLY_TYPED)

    def _float_precision(self) -> Precision:
        if not self._is_strongly_typed():
            if self._config.get_flag(BuilderFlag.FP16):
                return "fp16"
            if self._config.get_flag(BuilderFlag.BF16):
                return "bf16"
        return "tf32" if self._config._allows_tf32 and device() != "cpu" else "fp32"

    def _layer_precisions(self, precision: Precision) -> dict[str, Precision]:
        precisions = _FLOAT_PRECISIONS | ({DataType.INT8: precision} if precision == "int8" else {})
        pinned = {
            layer._onnx_name: precisions[dtype]
            for layer in self._network
            if (dtype := _pinned_type(layer)) in precisions
        }
        if not pinned:
            return {}
        # A layer that was folded away has no precision, and Camshaft would take its name for a mistake.
        nodes = self._model.outline(self._shapes).nodes
        return {node.name: pinned[node.name] for node in nodes if node.computes and node.name in pinned}

    def _cache_of_dynamic_ranges(self) -> bytes:
        lines = []
        for tensor in self._network._tensors.values():
            if tensor.dynamic_range:
                scale = struct.pack(">f", max(map(abs, tensor.dynamic_range)) / 127).hex()
                is_port = tensor.is_network_input or tensor.is_network_output
                lines.append(f"{tensor._edit().inner_name if is_port else tensor._onnx_name}: {scale}\n")
        return "".join(lines).encode()

    def _build_from_ranges(self, cache: bytes) -> Engine:
        try:
            return self._build_from_cache(cache, "the dynamic ranges")
        except Error as error:
            if not (missing := re.search("it has no scale for (.*)", str(error))):
                raise
            raise ArgumentError(
                f"too few tensors have a dynamic range: {missing[1]}, for one, has none\n"
                "  hint: give one to each input of a convolution or product, or set config.int8_calibrator"
            ) from None

    def _calibrate(self, calibrator: IInt8Calibrator) -> Engine:
        if cache := cache_of(calibrator, self._logger):
            subject = "read_calibration_cache()"
            try:
                return self._build_from_cache(cache, subject)
            except Error as error:
                if not str(error).startswith(subject):
                    raise
                reason = str(error).removeprefix(f"{subject}:").strip().partition("\n")[0]
                reason = reason.partition(", and there is no data")[0]
                self._logger.log(ILogger.WARNING, f"{subject}: {reason}; calibrating again")
        inputs = {each.name: (self._calibration_shape(each), each.dtype) for each in self._network._inputs}
        options = method_of(calibrator)
        options["calib"] = batches_of(calibrator, inputs, self._logger)
        engine = self._build("int8", **options)
        if engine.calibration_cache:
            calibrator.write_calibration_cache(memoryview(engine.calibration_cache.encode()))
        return engine

    def _calibration_shape(self, tensor: ITensor) -> Sequence[int]:
        if -1 not in tensor.shape:
            return tensor.shape
        for profile in (self._config._calibration_profile, *self._config._profiles):
            if profile and (bounds := profile.get_shape(tensor.name)):
                return bounds[1]
        raise ArgumentError(
            f'input "{tensor.name}" is {tensor.shape}, so the size of a calibration batch is not known\n'
            "  hint: add an optimisation profile; batches have its opt shape"
        )

    def _build_from_cache(self, cache: bytes, subject: str) -> Engine:
        """Messages call the cache `subject`."""
        log = on_log_of(self._logger)
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "scales")
            path.write_bytes(cache)
            try:
                return self._build(
                    "int8",
                    calib=path,
                    on_log=lambda level, line: log(level, line.replace(str(path), subject)),
                )
            except Error as error:
                error.args = (str(error).replace(str(path), subject),)
                raise

    def _build(self, chosen: Precision, /, **own: Unpack[Options]) -> Engine:
        options: Options = {
            "device": device(),
            "precision": chosen,
            "shapes": self._shapes,
            "layer_precisions": self._layer_precisions(chosen),
            "metadata": metadata_for(self._config._profiles),
            "on_log": on_log_of(self._logger),
        }
        if self._config.get_flag(BuilderFlag.DISABLE_TIMING_CACHE):
            options["cache_directory"] = ""
        options.update(own)
        with self._model.named_in_errors():
            return build(self._model.content, folder=self._model.folder, **options)


def _pinned_type(layer: ILayer) -> DataType | None:
    dtype = layer._precision or layer._output_types.get(0)
    # An activation always computes in FP32. Pinning it would pin the convolution that it is fused into.
    return None if layer.type == LayerType.ACTIVATION and dtype == DataType.FLOAT else dtype
