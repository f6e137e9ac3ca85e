"""`camshaft serve`."""

import argparse
import logging
import os
import re
import signal
import socket
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import fields
from importlib.util import find_spec
from pathlib import Path

from .._building import open as open_model
from .._errors import ArgumentError, Error
from .._options import Options
from .._records import Progress
from ._build_arguments import add_build_arguments, build_options, checked, number, size
from ._packing import PackedEngine
from ._protocol import require_servable
from ._settings import Settings
from ._stacking import MODES, Stacking

_EXAMPLES = """Examples:
  camshaft serve model.engine
  camshaft serve model.onnx --precision fp16 --shape images=1..16..32x3x224x224 --replicas 2
  camshaft serve model.engine --address auto --host 0.0.0.0 --replicas 8"""
_STOPPING_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_SECONDS_BETWEEN_PROGRESS_LINES = 5
_SECONDS_TO_CONNECT = 10

_log = logging.getLogger("camshaft")
_count = checked(int, "a number from 1 up", lambda value: value > 0)
# An empty host, as from a variable that is not set, would mean every interface.
_host = checked(str, "a host's name or address", lambda text: re.fullmatch(r"[\w.:%-]+", text, re.ASCII))
# Ray has other words, such as "local", with which it starts an instance that is open to the network.
_address = checked(
    str, "HOST:PORT or auto", lambda text: re.fullmatch(r"auto|[\w.:%\[\]-]+:\d{1,5}", text, re.ASCII)
)
_port = checked(int, "a port from 1 to 65535", lambda value: 0 < value < 65536)
_route = checked(str, "a path such as /digits", lambda text: re.fullmatch(r"/|(/[\w.-]+)+", text, re.ASCII))
_name = checked(str, "a printable name with no / or #", lambda text: text and text == _as_name(text))
_gpus = checked(float, "a share of one GPU, from 0 to 1", lambda value: 0 <= value <= 1)


def main(words: Sequence[str]) -> int:
    arguments = _parser().parse_args(words)
    _log.setLevel(arguments.log_level)
    _log.addHandler(_Console())
    try:
        _serve(arguments)
    except Error as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("interrupted before the model was served", file=sys.stderr)
        return 1
    return 0


def _as_name(text: str) -> str:
    """A name stands in URLs and in metrics."""
    return "".join(letter if letter.isprintable() and letter not in "/#" else "_" for letter in text)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="camshaft serve",
        usage="%(prog)s MODEL [OPTIONS]",
        description="Serve a model over HTTP on Ray Serve, for Triton's and KServe's clients",
        epilog=_EXAMPLES,
        formatter_class=lambda prog: argparse.RawDescriptionHelpFormatter(prog, max_help_position=30),
        allow_abbrev=False,
    )
    parser.add_argument("model", metavar="MODEL", help="An ONNX file or an engine")

    def add(flag: str, value: str, parse: Callable[[str], object], default: str | None, text: str) -> None:
        usual = f"; {default} by default" if default else ""
        parser.add_argument(flag, metavar=value, type=parse, default=default, help=text + usual)

    mode = checked(str, f"one of {', '.join(MODES)}", MODES.__contains__)
    add(
        "--name", "NAME", _name, None, "The model's name for clients; the file's, less its suffix, by default"
    )
    add("--host", "HOST", _host, "127.0.0.1", "The address to listen on")
    add("--port", "PORT", _port, "8000", "The port to listen on")
    add("--route", "PATH", _route, "/", "What stands before /v2 in URLs")
    add("--address", "ADDRESS", _address, None, "A Ray cluster to join, as HOST:PORT or auto")
    add("--replicas", "N", _count, "1", "Processes that run the model")
    add("--gpus-per-replica", "X", _gpus, None, "The share of a GPU to reserve for each")
    add("--batching", "MODE", mode, "auto", "auto (where that is proven right), on or off")
    add("--max-batch", "ROWS", _count, "32", "The most rows to join into one run")
    add("--max-delay", "MS", number, "0", "How long a request may wait for others to join it")
    add("--max-request", "BYTES", size, "64MiB", "The largest body, also once decompressed")
    add("--max-queue", "N", _count, "1024", "The most requests that wait for a replica")
    level = parser.add_mutually_exclusive_group()
    for flags, value, text in (
        (("-v", "--verbose"), logging.DEBUG, "Log every decision"),
        (("-q", "--quiet"), logging.WARNING, "Log only warnings and errors"),
    ):
        level.add_argument(*flags, action="store_const", const=value, dest="log_level", help=text)
    parser.set_defaults(log_level=logging.INFO)
    add_build_arguments(parser)
    return parser


def _serve(arguments: argparse.Namespace) -> None:
    arguments.name = arguments.name or _as_name(Path(arguments.model).stem)
    settings = Settings(**{field.name: getattr(arguments, field.name) for field in fields(Settings)})
    if not settings.address:
        _require_free_port(settings)
    elif settings.address != "auto":
        _require_listener(settings.address)
    _require_ray()

    options = build_options(arguments)
    options["on_progress"] = _progress_printer()
    engine = open_model(arguments.model, **options)
    require_servable(engine)
    stacking = Stacking.of(engine, arguments.batching, arguments.max_batch)
    if stacking.most_rows:
        _log.info("requests are batched, up to %d rows", stacking.most_rows)
    else:
        _log.info("requests are not batched: %s", stacking.why_not)

    from ._deployment import deployed

    service = deployed(PackedEngine(engine), engine.device, _for_replicas(options), stacking, settings)
    del engine  # Its memory on the GPU is for the replicas.
    _log.info("joining the Ray cluster" if settings.address else "starting Ray")
    _interrupt_on_signals()
    with service as url:
        with suppress(KeyboardInterrupt):
            print(f"serving {settings.name} at {url}", flush=True)
            while True:
                time.sleep(1)  # Unlike pause(), this also returns when another thread took the signal.
        _log.info("stopping")


def _for_replicas(options: Options) -> Options:
    """What an engine file does not store. Replicas have working folders of their own."""
    own: Options = {"device": options.get("device", "auto"), "threads": options.get("threads", 0)}
    own["plugins"] = [Path(plugin).absolute() for plugin in options.get("plugins", ())]
    if (cache := options.get("cache_directory")) is not None:
        own["cache_directory"] = cache and Path(cache).absolute()
    return own


def _require_ray() -> None:
    if not (find_spec("ray") and find_spec("starlette")):
        raise Error(
            f"serving needs Ray Serve, which {sys.executable} lacks\n"
            "  hint: install the package's extra, as in: pip install 'camshaft[serve]'; or, in Camshaft's "
            "source tree, run: make serve-setup"
        )


def _require_free_port(settings: Settings) -> None:
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    try:
        socket.create_server((settings.host, settings.port), family=family).close()
    except OSError as error:
        raise ArgumentError(
            f"cannot listen on {settings.host}, port {settings.port}: {_reason_for(error)}\n"
            "  hint: choose another --port, or a --host that is an address of this machine"
        ) from None


def _require_listener(address: str) -> None:
    """Ray would go on trying for minutes, and only after the engine was built."""
    host, _, port = address.rpartition(":")
    try:
        socket.create_connection((host.strip("[]"), int(port)), _SECONDS_TO_CONNECT).close()
    except (OSError, UnicodeError) as error:
        raise ArgumentError(
            f"cannot reach a Ray cluster at {address}: {_reason_for(error)}\n"
            "  hint: give the address that `ray start --head` printed, or leave --address out to start Ray"
        ) from None


def _reason_for(error: OSError | UnicodeError) -> str:
    if isinstance(error, socket.gaierror | UnicodeError):
        return "the name is not known"
    return os.strerror(error.errno) if error.errno and error.errno > 0 else str(error)


def _interrupt_on_signals() -> None:
    """A second signal ends the process at once. One that is ignored, as under nohup, stays so."""
    heeded = [which for which in _STOPPING_SIGNALS if signal.getsignal(which) != signal.SIG_IGN]

    def interrupt(*_: object) -> None:
        for which in heeded:
            signal.signal(which, signal.SIG_DFL)
        raise KeyboardInterrupt

    for which in heeded:
        signal.signal(which, interrupt)


def _progress_printer() -> Callable[[Progress], None]:
    last = time.monotonic()

    def show(progress: Progress) -> None:
        nonlocal last
        if time.monotonic() - last >= _SECONDS_BETWEEN_PROGRESS_LINES:
            last = time.monotonic()
            _log.info("%s%s", progress.stage, f" {progress.done}/{progress.total}" if progress.total else "")

    return show


class _Console(logging.Handler):
    """Lines as the other commands write them."""

    def emit(self, record: logging.LogRecord) -> None:
        prefix = "warning: " if record.levelno == logging.WARNING else ""
        print(prefix + self.format(record), file=sys.stderr)
