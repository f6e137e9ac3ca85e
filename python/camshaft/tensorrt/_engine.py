from collections.abc import Iterator

from .. import _core
from .._engine import Engine
from .._errors import Error
from .._records import Port
from ._basics import Dims, IHostMemory, Scoped
from ._context import IExecutionContext
from ._enums import (
    DATA_TYPES,
    DataType,
    ExecutionContextAllocationStrategy,
    TensorFormat,
    TensorIOMode,
    TensorLocation,
)
from ._inspector import EngineInspector
from ._logger import ILogger
from ._model import require_plain_tensors
from ._profile import profiles_of


class ICudaEngine(Scoped):
    """Its tensors are the inputs and then the outputs. TensorRT 8's bindings repeat them for each profile."""

    max_batch_size = 1
    has_implicit_batch_dimension = False
    refittable = False
    num_aux_streams = 0
    name = "Unnamed Network 0"

    def __init__(self, engine: Engine, logger: ILogger) -> None:
        self._engine = engine
        self._logger = logger
        self._ports = (*engine.inputs, *engine.outputs)
        require_plain_tensors(*self._ports)
        self._input_count = len(engine.inputs)
        self._numbers = {port.name: number for number, port in reversed(list(enumerate(self._ports)))}
        self._profiles = profiles_of(engine)

    def serialize(self) -> IHostMemory:
        return IHostMemory(_core.serialize(self._engine._native))

    def create_execution_context(
        self, strategy: ExecutionContextAllocationStrategy | None = None
    ) -> IExecutionContext | None:
        """Whatever the strategy, a context allocates its own memory."""
        try:
            return IExecutionContext(self)
        except Error as error:
            self._logger.log(ILogger.ERROR, str(error))
            return None

    create_execution_context_without_device_memory = create_execution_context

    def create_engine_inspector(self) -> EngineInspector:
        return EngineInspector(self._engine)

    @property
    def num_layers(self) -> int:
        return len(self._engine.steps)

    @property
    def num_optimization_profiles(self) -> int:
        return len(self._profiles)

    @property
    def device_memory_size(self) -> int:
        return self._engine.activation_bytes

    device_memory_size_v2 = device_memory_size

    # Tensors by name.

    @property
    def num_io_tensors(self) -> int:
        return len(self._ports)

    def get_tensor_name(self, index: int) -> str:
        return self._ports[index].name

    def get_tensor_shape(self, name: str | int) -> Dims:
        return Dims._of(self._port(name))

    def get_tensor_dtype(self, name: str | int) -> DataType:
        return DATA_TYPES[self._port(name).dtype]

    def get_tensor_mode(self, name: str) -> TensorIOMode:
        if name not in self._numbers:
            return TensorIOMode.NONE
        return TensorIOMode.INPUT if self.binding_is_input(name) else TensorIOMode.OUTPUT

    def get_tensor_location(self, name: str | int) -> TensorLocation:
        return TensorLocation.HOST if self.is_shape_inference_io(name) else TensorLocation.DEVICE

    def get_tensor_format(self, name: str | int, profile_index: int = 0) -> TensorFormat:
        self._number(name)
        return TensorFormat.LINEAR

    def get_tensor_vectorized_dim(self, name: str | int, profile_index: int = 0) -> int:
        self._number(name)
        return -1

    def is_shape_inference_io(self, name: str | int) -> bool:
        return bool(self._profiles[0].get_shape_input(self._port(name).name))

    def get_tensor_profile_shape(self, name: str | int, profile_index: int) -> list[Dims]:
        """Min, opt and max. Where no profile bounds an input, all are the shape that was tuned for."""
        port = self._port(name)
        if not self.binding_is_input(name) and -1 in self.get_tensor_shape(name):
            return self._bounds_of_output(name, profile_index)
        return self._profiles[profile_index].get_shape(port.name) or [
            Dims(port.usual_shape) for _ in range(3)
        ]

    def get_tensor_profile_values(self, profile_index: int, name: str | int) -> list[list[int]]:
        return self._profiles[profile_index].get_shape_input(self._port(name).name)

    # Bindings by number or name.

    @property
    def num_bindings(self) -> int:
        return len(self._ports) * len(self._profiles)

    def get_binding_name(self, index: int) -> str:
        profile = index // len(self._ports)
        return self._port(index).name + (f" [profile {profile}]" if profile else "")

    def get_binding_index(self, name: str) -> int:
        if name in self._numbers:
            return self._numbers[name]
        return next((k for k in range(self.num_bindings) if self.get_binding_name(k) == name), -1)

    def binding_is_input(self, binding: str | int) -> bool:
        return self._number(binding) < self._input_count

    def is_execution_binding(self, binding: str | int) -> bool:
        return not self.is_shape_inference_io(binding)

    def get_profile_shape(self, profile_index: int, binding: str | int) -> list[Dims]:
        return self.get_tensor_profile_shape(binding, profile_index)

    get_binding_shape = get_tensor_shape
    get_binding_dtype = get_tensor_dtype
    get_binding_format = get_tensor_format
    get_binding_vectorized_dim = get_tensor_vectorized_dim
    get_location = get_tensor_location
    get_profile_shape_input = get_tensor_profile_values
    is_shape_binding = is_shape_inference_io

    def __len__(self) -> int:
        return len(self._ports)

    def __iter__(self) -> Iterator[str]:
        return (port.name for port in self._ports)

    def __getitem__(self, key: str | int) -> str | int:
        return self.get_binding_index(key) if isinstance(key, str) else self._port(key).name

    def _bounds_of_output(self, name: str | int, profile_index: int) -> list[Dims]:
        """Its shapes at the inputs' bounds. Scripts size their buffers by the last."""
        context = IExecutionContext(self)
        context.active_optimization_profile = profile_index
        shapes = []
        for bound in range(3):
            for port in range(self._input_count):
                context.set_binding_shape(port, self.get_tensor_profile_shape(port, profile_index)[bound])
            shapes.append(context.get_tensor_shape(name))
        return shapes

    def _number(self, binding: str | int) -> int:
        index = self.get_binding_index(binding) if isinstance(binding, str) else binding
        if not 0 <= index < self.num_bindings:
            failure = KeyError if isinstance(binding, str) else IndexError
            raise failure(f"the engine has no tensor {binding!r}; it has {list(self)}")
        return index % len(self._ports)

    def _port(self, binding: str | int) -> Port:
        return self._ports[self._number(binding)]
