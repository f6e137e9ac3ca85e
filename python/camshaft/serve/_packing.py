import tempfile
from pathlib import Path
from typing import Unpack

import numpy as np

from .._building import load
from .._engine import Engine
from .._options import Options


class PackedEngine:
    """An engine file's content, which Ray can send to machines that share no file system."""

    def __init__(self, engine: Engine) -> None:
        with tempfile.TemporaryDirectory(prefix="camshaft-") as folder:
            path = Path(folder, "packed.engine")
            engine.save(path)
            # Unlike bytes, an array stays in Ray's shared memory: one copy for each machine.
            self._content = np.fromfile(path, np.uint8)

    def load(self, **options: Unpack[Options]) -> Engine:
        """As `camshaft.load`."""
        with tempfile.TemporaryDirectory(prefix="camshaft-") as folder:
            path = Path(folder, "packed.engine")
            self._content.tofile(path)
            return load(path, **options)
