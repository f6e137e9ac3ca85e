"""Optimisation profiles, and how an engine keeps them."""

from collections.abc import Iterable, Mapping, Sequence

from .. import _core
from .._engine import Engine
from .._errors import ArgumentError, ModelError
from .._options import Shape
from ._basics import Dims, Scoped

_MOST_PROFILES = 1024
# camexec reads and writes the same keys: see docs/engine-file.md.
_COUNT_KEY = "tensorrt.profiles"
_RANGE_KEY = "tensorrt.profiles.{}.{}.{}"


def _checked_range(name: str, *bounds: Iterable[int]) -> list[Dims]:
    least, usual, most = map(Dims, bounds)
    is_ordered = len(least) == len(usual) == len(most) and all(
        low <= middle <= high for low, middle, high in zip(least, usual, most, strict=True)
    )
    if not is_ordered:
        raise RuntimeError(
            f'the profile of "{name}" needs min <= opt <= max, but has {least}, {usual} and {most}'
        )
    return [least, usual, most]


class IOptimizationProfile(Scoped):
    def __init__(self) -> None:
        self._shapes: dict[str, list[Dims]] = {}
        self._values: dict[str, list[Dims]] = {}
        self.extra_memory_target = 1.0

    def set_shape(self, input: str, min: Iterable[int], opt: Iterable[int], max: Iterable[int]) -> None:
        bounds = _checked_range(input, min, opt, max)
        if any(size < 0 for size in bounds[0]):
            raise RuntimeError(
                f'the profile of "{input}" needs a size on each axis, but its min is {bounds[0]}'
            )
        self._shapes[input] = bounds

    def get_shape(self, input: str) -> list[Dims]:
        return list(map(Dims, self._shapes.get(input, [])))

    def set_shape_input(self, input: str, min: Iterable[int], opt: Iterable[int], max: Iterable[int]) -> None:
        """Makes this a shape input, which is bound to host memory."""
        self._values[input] = _checked_range(input, min, opt, max)

    def get_shape_input(self, input: str) -> list[list[int]]:
        return list(map(list, self._values.get(input, [])))


def shapes_covering(profiles: Sequence[IOptimizationProfile]) -> dict[str, Shape]:
    """One range for each input that holds every profile's, and is tuned for the first."""
    shapes: dict[str, Shape] = {}
    for name in dict.fromkeys(name for profile in profiles for name in profile._shapes):
        least, usual, most = zip(
            *(each._shapes[name] for each in profiles if name in each._shapes), strict=True
        )
        if len(set(map(len, usual))) > 1:
            raise ArgumentError(f'the profiles give "{name}" different numbers of axes: {usual}')
        shapes[name] = [
            (min(shape[axis] for shape in least), size, max(shape[axis] for shape in most))
            for axis, size in enumerate(usual[0])
        ]
    return shapes


def metadata_for(profiles: Sequence[IOptimizationProfile]) -> Mapping[str, str]:
    """What the engine's own ranges do not say."""
    has_several = len(profiles) > 1
    metadata = {_COUNT_KEY: str(len(profiles))} if has_several else {}
    for number, profile in enumerate(profiles):
        for kind, ranges in (("shape", profile._shapes if has_several else {}), ("values", profile._values)):
            for name, bounds in ranges.items():
                texts = ("x".join(map(str, bound)) or "scalar" for bound in bounds)
                metadata[_RANGE_KEY.format(number, kind, name)] = ",".join(texts)
    return metadata


def profiles_of(engine: Engine) -> list[IOptimizationProfile]:
    try:
        count = int(engine.metadata.get(_COUNT_KEY, 1))
        if not 1 <= count <= _MOST_PROFILES:
            raise ValueError(f"there are said to be {count}")
        return [_profile_of(engine, number) for number in range(count)]
    except (ValueError, TypeError, RuntimeError) as error:
        raise ModelError(
            f"the engine's metadata does not describe profiles: {error}\n"
            f"  hint: remove the keys that begin with {_COUNT_KEY} from the model, and build it again"
        ) from None


def _profile_of(engine: Engine, number: int) -> IOptimizationProfile:
    profile = IOptimizationProfile()
    for name, bounds in _core.shape_ranges(engine._native).items():
        profile.set_shape(name, *bounds)
    for port in engine.inputs:
        for kind, keep in (("shape", profile.set_shape), ("values", profile.set_shape_input)):
            if stored := engine.metadata.get(_RANGE_KEY.format(number, kind, port.name)):
                texts = stored.split(",")
                keep(port.name, *([] if text == "scalar" else map(int, text.split("x")) for text in texts))
    return profile
