"""The options of `camshaft build`, for a command that is written in Python."""

import argparse
from collections.abc import Callable
from dataclasses import fields
from fractions import Fraction
from typing import TypeVar, cast, get_args

from .. import _core
from .._building import read_inputs
from .._calibration import Preprocessing
from .._errors import ArgumentError
from .._options import Options, Precision

_T = TypeVar("_T")


def checked(parse: Callable[[str], _T], wanted: str, allows: Callable[[_T], object]) -> Callable[[str], _T]:
    """A `type` for argparse whose complaint says what is wanted."""

    def convert(text: str) -> _T:
        try:
            if allows(value := parse(text)):
                return value
        except (ValueError, ArithmeticError):
            pass
        raise argparse.ArgumentTypeError(f'"{text}" is not {wanted}')

    return convert


def _real(text: str) -> float:
    return float(Fraction(text))


number = checked(_real, "a number that is not negative", lambda value: value >= 0)
size = checked(_core.parse_bytes, "a size such as 512MiB", lambda value: 0 < value < 1 << 62)
_threads = checked(int, "a number from 0 to 4096", lambda value: 0 <= value <= 4096)
_per_channel = checked(
    lambda text: [_real(part) for part in text.split(",")], "one number or three", lambda x: len(x) in (1, 3)
)
_layer_precision = checked(
    lambda text: text.rpartition("=")[::2],
    "a pattern and a precision, as in /head/*=fp16",
    lambda pair: pair[0] and pair[1] in get_args(Precision),
)


def add_build_arguments(parser: argparse.ArgumentParser) -> None:
    """Each is stored under the name of its keyword, and only if it was given."""
    add = parser.add_argument_group(
        "Engine", "As for `camshaft build`, whose help describes them.", argument_default=argparse.SUPPRESS
    ).add_argument
    add("--device")
    add("--precision", choices=get_args(Precision), metavar="PRECISION")
    add("--shape", action="append", metavar="NAME=SIZES")
    add("--memory", type=size, metavar="BYTES", help="For each replica")
    add("--threads", type=_threads, metavar="N", help="For each replica")
    add("--plugin", action="append", dest="plugins", metavar="LIBRARY")
    add("--kernels", choices=("wgmma", "mma", "plain"), dest="newest_kernels", metavar="FAMILY")
    add("--cache", dest="cache_directory", metavar="DIR")
    add("--no-cache", action="store_const", const="", dest="cache_directory")
    add("--calib", metavar="PATH")
    add("--calib-cache", metavar="FILE")
    add("--calib-method", choices=("minmax", "entropy", "percentile", "mse"), metavar="METHOD")
    add("--percentile", type=number, metavar="P")
    add("--max-error", type=number, metavar="E")
    add("--layer-precision", type=_layer_precision, action="append", metavar="PATTERN=TYPE")
    add("--resize", choices=("stretch", "crop", "letterbox"), metavar="MODE")
    add("--pad", type=number, metavar="LEVEL")
    add("--channel-order", choices=("rgb", "bgr"), metavar="ORDER")
    add("--scale", type=number, metavar="X")
    add("--mean", type=_per_channel, metavar="X[,X,X]")
    add("--std", type=_per_channel, metavar="X[,X,X]")


def build_options(arguments: argparse.Namespace) -> Options:
    given = vars(arguments)
    options = {name: value for name, value in given.items() if name in Options.__annotations__}
    if pictures := {field.name: given[field.name] for field in fields(Preprocessing) if field.name in given}:
        options["preprocessing"] = Preprocessing(**pictures)
    if "layer_precision" in given:
        options["layer_precisions"] = dict(given["layer_precision"])
    if "shape" in given:
        options["shapes"] = _shapes_by_name(given["shape"], arguments.model)
    return cast(Options, options)


def _shapes_by_name(texts: list[str], model: str) -> dict[str, str]:
    """Those without a name fill the remaining inputs in order."""
    shapes = dict(text.rpartition("=")[::2] for text in texts if "=" in text)
    unnamed = [text for text in texts if "=" not in text]
    remaining = [port.name for port in read_inputs(model) if port.name not in shapes]
    if len(unnamed) > len(remaining):
        raise ArgumentError(f"no input is left for --shape {unnamed[len(remaining)]}")
    return shapes | dict(zip(remaining, unnamed, strict=False))
