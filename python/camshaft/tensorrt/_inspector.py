import json

from .._engine import Engine
from .._records import Step
from ._basics import Scoped
from ._enums import LayerInformationFormat


def name_of(step: Step) -> str:
    return " + ".join(step.nodes) or step.operation


def _fields_of(step: Step) -> dict[str, str]:
    return {
        "Name": name_of(step),
        "LayerType": step.operation,
        "TacticName": f"{step.tactic} {step.variant}".strip(),
        "Precision": step.precision,
        "Output": step.output,
    }


class EngineInspector(Scoped):
    """Its layers are the engine's steps."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self.execution_context: object = None

    def get_layer_information(self, layer_index: int, format: LayerInformationFormat) -> str:
        fields = _fields_of(self._engine.steps[layer_index])
        if format == LayerInformationFormat.JSON:
            return json.dumps(fields, indent=2)
        return ", ".join(f"{key}: {value}" for key, value in fields.items())

    def get_engine_information(self, format: LayerInformationFormat) -> str:
        steps = self._engine.steps
        if format == LayerInformationFormat.JSON:
            names = [port.name for port in (*self._engine.inputs, *self._engine.outputs)]
            return json.dumps({"Layers": list(map(_fields_of, steps)), "Bindings": names}, indent=2)
        return "\n".join(self.get_layer_information(index, format) for index in range(len(steps)))
