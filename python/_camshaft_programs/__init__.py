"""The commands that pip puts on PATH. They stay outside `camshaft`, whose import would load NumPy first."""

import os
import signal
import sys
from importlib import metadata
from typing import NoReturn


def _become(name: str) -> NoReturn:
    program = str(metadata.distribution("camshaft").locate_file(f"camshaft/bin/{name}"))
    # Python ignores these, and the program would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.environ.setdefault("CAMSHAFT_PYTHON", sys.executable)  # For `camshaft serve`.
    os.execv(program, sys.argv)


def camshaft() -> NoReturn:
    _become("camshaft")


def camexec() -> NoReturn:
    _become("camexec")
