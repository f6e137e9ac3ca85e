import logging
import operator
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import (
    Any,
    Literal,
    Protocol,
    SupportsFloat,
    SupportsIndex,
    TypeAlias,
    TypedDict,
    runtime_checkable,
)

from . import _core
from ._calibration import Calib, Preprocessing, source_of
from ._errors import ArgumentError
from ._records import Progress

Path: TypeAlias = str | os.PathLike[str]
Shape: TypeAlias = str | Sequence[int | tuple[int, int, int]]
Precision: TypeAlias = Literal["fp32", "tf32", "fp16", "bf16", "int8", "fp8"]

_LEVELS = (logging.DEBUG, logging.INFO, logging.WARNING)


@runtime_checkable
class _Indexable(Protocol):
    """Python iterates over these too, such as PyTorch's data sets."""

    def __getitem__(self, index: int, /) -> Any: ...


class Options(TypedDict, total=False):
    """The keywords of `build`, `load`, `open` and `run_reference`.

    On loading, those left out come from the engine file.
    """

    device: str
    """ "auto" (the GPU if there is one), "cpu", "cuda" or "cuda:N"."""
    precision: Precision | None
    shapes: Mapping[str, Shape]
    """Sizes by input name: (1, 3, 224, 224), or with least, usual and most, ((1, 8, 32), 3, 224, 224)."""
    memory: int | str | None
    """The most to allocate, building and running: bytes, or text like "512MiB". Else what is free."""
    calib: Calib | None
    """For "int8" and "fp8": a folder or a list of pictures, .npy or .npz files; a calibration cache; or any
    iterable of batches, each a dict by input name, a tuple in the inputs' order, or one array."""
    calib_cache: Path | None
    """Read if it suits the model and the data, and written otherwise."""
    calib_method: Literal["minmax", "entropy", "percentile", "mse"] | None
    percentile: float | None
    """The share of a tensor's values that its range holds, such as 99.99. It implies that method."""
    preprocessing: Preprocessing | None
    """For calibration pictures."""
    max_error: float | None
    """Lifts the fewest layers out of 8 bits that keep each output's relative error on `calib` under this."""
    layer_precisions: Mapping[str, Precision]
    """By pattern of node names, in which * is any text. Where several match, the last counts."""
    threads: int
    """For running on the CPU and for compiling kernels; 0 means one for each core."""
    plugins: Sequence[Path]
    """Shared libraries that provide operators."""
    metadata: Mapping[str, str]
    """Stored in the engine file, along with the model's own."""
    newest_kernels: Literal["plain", "mma", "wgmma"] | None
    architecture: str
    """Plans for a GPU that is not here, such as "sm_87". The engine can be saved but not run."""
    cache_directory: Path | None
    """Where timings and kernel binaries are kept between builds; "" keeps none."""
    on_log: Callable[[int, str], object] | None
    """Takes a level of the logging module and a line. Unless set, lines go to the logger "camshaft"."""
    on_progress: Callable[[Progress], bool | None] | None
    """Return False to stop the build with `CancelledError`."""


_TYPES: dict[str, tuple[Any, str]] = {
    "device": (object, "a device"),
    "precision": (str | None, "text"),
    "shapes": (Mapping, "a dict by input name"),
    "memory": (SupportsIndex | str | None, 'a number of bytes or text such as "512MiB"'),
    "calib": (Iterable | _Indexable | os.PathLike | None, "a path or an iterable of batches"),
    "calib_cache": (str | os.PathLike | None, "a path"),
    "calib_method": (str | None, "text"),
    "percentile": (SupportsFloat | None, "a number"),
    "preprocessing": (Preprocessing | None, "a camshaft.Preprocessing"),
    "max_error": (SupportsFloat | None, "a number"),
    "layer_precisions": (Mapping, "a dict by pattern"),
    "threads": (SupportsIndex, "an integer"),
    "plugins": (Iterable | os.PathLike, "a list of paths"),
    "metadata": (Mapping, "a dict"),
    "newest_kernels": (str | None, "text"),
    "architecture": (str, "text"),
    "cache_directory": (str | os.PathLike | None, "a path"),
    "on_log": (Callable | None, "a function"),
    "on_progress": (Callable | None, "a function"),
}


def checked_path(path: Path) -> Path:
    """Bytes are no path here: `build` takes them for a model's content."""
    if not isinstance(path, str | os.PathLike):
        raise ArgumentError(
            f"a path is needed, not {type(path).__name__}\n"
            "  hint: give a str or a pathlib.Path; only `build` takes a model from memory"
        )
    return path


def _require_types(options: Mapping[str, Any]) -> None:
    """The native module would refuse these too, but without saying which option is wrong."""
    for name, value in options.items():
        if name not in _TYPES:
            raise TypeError(f"there is no option {name!r}; there are {', '.join(_TYPES)}")
        types, wanted = _TYPES[name]
        if not isinstance(value, types):
            raise TypeError(f"the option {name!r} must be {wanted}, not {type(value).__name__}")
    for name, text in options.get("metadata", {}).items():
        if not (isinstance(name, str) and isinstance(text, str)):
            raise TypeError(f"the option 'metadata' must map text to text, not {name!r} to {text!r}")


def _range_of(name: str, shape: Shape) -> str | tuple[list[int], list[int], list[int]]:
    if isinstance(shape, str):
        return shape
    least, usual, most = [], [], []
    try:
        for axis in shape:
            low, middle, high = map(operator.index, axis if isinstance(axis, Sequence) else [axis] * 3)
            least.append(low)
            usual.append(middle)
            most.append(high)
    except (TypeError, ValueError):
        raise ArgumentError(
            f'the shape of "{name}" is {shape!r}\n'
            "  hint: give each axis a size or (least, usual, most), as in ((1, 8, 32), 3, 224, 224)"
        ) from None
    return least, usual, most


@contextmanager
def _native_calibration(options: Options) -> Iterator[_core.Calibration]:
    percentile = options.get("percentile")
    with source_of(options.get("calib")) as (source, next_batch):
        yield _core.Calibration(
            source=source,
            next_batch=next_batch,
            cache=options.get("calib_cache") or "",
            method=options.get("calib_method") or (None if percentile is None else "percentile"),
            percentile=percentile,
            pictures=(options.get("preprocessing") or Preprocessing())._native(),
        )


@contextmanager
def native_options(options: Options) -> Iterator[_core.Options]:
    _require_types(options)
    log = options.get("on_log") or logging.getLogger("camshaft").log
    report = options.get("on_progress")
    plugins = options.get("plugins", ())
    memory = options.get("memory")

    def on_log(severity: int, line: str) -> None:
        log(_LEVELS[severity], line)

    with _native_calibration(options) as calibration:
        yield _core.Options(
            device=str(options.get("device", "auto")),  # So that a torch.device will do.
            precision=options.get("precision"),
            shapes={name: _range_of(name, shape) for name, shape in options.get("shapes", {}).items()},
            newest_kernels=options.get("newest_kernels"),
            architecture=options.get("architecture", ""),
            threads=options.get("threads", 0),
            cache_directory=options.get("cache_directory"),
            metadata=dict(options.get("metadata", {})),
            plugins=[plugins] if isinstance(plugins, str | os.PathLike) else list(map(checked_path, plugins)),
            memory=None if memory is None else _core.parse_bytes(str(memory)),
            calibration=calibration,
            max_error=options.get("max_error"),
            layer_precisions=[
                f"{pattern}={name}" for pattern, name in options.get("layer_precisions", {}).items()
            ],
            on_log=on_log,
            on_progress=(lambda *fields: report(Progress(*fields)) is not False) if report else None,
        )
