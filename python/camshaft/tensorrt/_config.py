import os
from dataclasses import dataclass, field

from ._basics import IHostMemory, Scoped
from ._calibrators import IInt8Calibrator
from ._enums import (
    BuilderFlag,
    DeviceType,
    HardwareCompatibilityLevel,
    MemoryPoolType,
    PreviewFeature,
    ProfilingVerbosity,
    QuantizationFlag,
)
from ._profile import IOptimizationProfile


class ITimingCache(Scoped):
    """Camshaft keeps timings in a cache of its own. This one gives back what it was given."""

    def __init__(self, content: bytes) -> None:
        self._content = IHostMemory(content)

    def serialize(self) -> IHostMemory:
        return self._content

    def combine(self, input_cache: "ITimingCache", ignore_mismatch: bool) -> bool:
        self._content = self._content or input_cache._content
        return True

    def reset(self) -> bool:
        self._content = IHostMemory()
        return True


@dataclass(slots=True, eq=False)
class IBuilderConfig(Scoped):
    flags: int = 1 << BuilderFlag.TF32
    int8_calibrator: IInt8Calibrator | None = None
    default_device_type: DeviceType = DeviceType.GPU
    # These guide TensorRT's search for tactics, and mean nothing to Camshaft's.
    DLA_core: int = -1
    avg_timing_iterations: int = 1
    builder_optimization_level: int = 3
    hardware_compatibility_level: HardwareCompatibilityLevel = HardwareCompatibilityLevel.NONE
    max_aux_streams: int = -1
    max_workspace_size: int = 0
    min_timing_iterations: int = 1
    profile_stream: int = 0
    profiling_verbosity: ProfilingVerbosity = ProfilingVerbosity.LAYER_NAMES_ONLY

    _profiles: list[IOptimizationProfile] = field(default_factory=list)
    _calibration_profile: IOptimizationProfile | None = None
    _pool_limits: dict[MemoryPoolType, int] = field(default_factory=dict)
    _preview_features: dict[PreviewFeature, bool] = field(default_factory=dict)
    _tactic_sources: int = 0
    _timing_cache: ITimingCache | None = None

    def set_flag(self, flag: BuilderFlag) -> None:
        self.flags |= 1 << flag

    def clear_flag(self, flag: BuilderFlag) -> None:
        self.flags &= ~(1 << flag)

    def get_flag(self, flag: BuilderFlag) -> bool:
        return bool(self.flags & (1 << flag))

    @property
    def num_optimization_profiles(self) -> int:
        return len(self._profiles)

    def add_optimization_profile(self, profile: IOptimizationProfile) -> int:
        self._profiles.append(profile)
        return len(self._profiles) - 1

    def set_calibration_profile(self, profile: IOptimizationProfile) -> bool:
        self._calibration_profile = profile
        return True

    def get_calibration_profile(self) -> IOptimizationProfile | None:
        return self._calibration_profile

    def set_memory_pool_limit(self, pool: MemoryPoolType, pool_size: int) -> None:
        self._pool_limits[pool] = pool_size

    def get_memory_pool_limit(self, pool: MemoryPoolType) -> int:
        return self._pool_limits.get(pool, self.max_workspace_size)

    def set_tactic_sources(self, tactic_sources: int) -> bool:
        self._tactic_sources = tactic_sources
        return True

    def get_tactic_sources(self) -> int:
        return self._tactic_sources

    def set_preview_feature(self, feature: PreviewFeature, enable: bool) -> None:
        self._preview_features[feature] = enable

    def get_preview_feature(self, feature: PreviewFeature) -> bool:
        return self._preview_features.get(feature, False)

    def set_quantization_flag(self, flag: QuantizationFlag) -> None:
        """Camshaft always calibrates before it fuses."""

    def create_timing_cache(self, serialized_timing_cache: bytes) -> ITimingCache:
        return ITimingCache(serialized_timing_cache)

    def set_timing_cache(self, cache: ITimingCache, ignore_mismatch: bool) -> bool:
        self._timing_cache = cache
        return True

    def get_timing_cache(self) -> ITimingCache | None:
        return self._timing_cache

    @property
    def _allows_tf32(self) -> bool:
        return self.get_flag(BuilderFlag.TF32) and os.environ.get("NVIDIA_TF32_OVERRIDE") != "0"
