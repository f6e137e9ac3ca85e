from .._errors import Error
from ._basics import IHostMemory, Scoped
from ._build import Build
from ._config import IBuilderConfig
from ._device import announce
from ._engine import ICudaEngine
from ._logger import ILogger
from ._network import INetworkDefinition
from ._profile import IOptimizationProfile


class Builder(Scoped):
    # Setting one of TensorRT 7's attributes, such as `fp16_mode`, must fail and not pass unnoticed.
    __slots__ = ("logger", "max_batch_size", "max_threads")

    platform_has_fast_fp16 = True
    platform_has_fast_int8 = True
    platform_has_tf32 = True
    num_DLA_cores = 0

    def __init__(self, logger: ILogger) -> None:
        self.logger = logger
        self.max_batch_size = 1
        self.max_threads = 1
        announce(logger)

    def create_network(self, flags: int = 0) -> INetworkDefinition:
        return INetworkDefinition(flags)

    def create_builder_config(self) -> IBuilderConfig:
        return IBuilderConfig()

    def create_optimization_profile(self) -> IOptimizationProfile:
        return IOptimizationProfile()

    def build_engine(self, network: INetworkDefinition, config: IBuilderConfig) -> ICudaEngine | None:
        """None, once the reason has been logged, if the build fails."""
        try:
            return ICudaEngine(Build(network, config, self.logger).run(), self.logger)
        except Error as error:
            self.logger.log(ILogger.ERROR, str(error))
            return None

    build_engine_with_config = build_engine

    def build_serialized_network(
        self, network: INetworkDefinition, config: IBuilderConfig
    ) -> IHostMemory | None:
        engine = self.build_engine(network, config)
        return None if engine is None else engine.serialize()
