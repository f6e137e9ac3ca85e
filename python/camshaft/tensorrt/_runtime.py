from .. import _core
from .._engine import Engine
from .._errors import Error
from .._options import native_options
from ._basics import Scoped
from ._device import announce, device
from ._engine import ICudaEngine
from ._logger import ILogger, on_log_of


class Runtime(Scoped):
    num_DLA_cores = 0

    def __init__(self, logger: ILogger) -> None:
        self.logger = logger
        self.DLA_core = -1
        self.engine_host_code_allowed = False
        self.max_threads = 1
        announce(logger)

    def deserialize_cuda_engine(
        self, serialized_engine: bytes | bytearray | memoryview
    ) -> ICudaEngine | None:
        """None, once the reason has been logged, if this is not a sound Camshaft engine."""
        content = serialized_engine if isinstance(serialized_engine, bytes) else bytes(serialized_engine)
        try:
            with native_options({"device": device(), "on_log": on_log_of(self.logger)}) as options:
                return ICudaEngine(Engine(_core.load_from_memory(content, options)), self.logger)
        except Error as error:
            self.logger.log(ILogger.ERROR, str(error))
            return None
