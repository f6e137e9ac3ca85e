from typing import Unpack

import numpy as np

from .. import _core
from .._engine import Engine
from .._options import Options, native_options


class PackedEngine:
    """An engine file's content, which Ray can send to machines that share no file system."""

    def __init__(self, engine: Engine) -> None:
        # Unlike bytes, an array stays in Ray's shared memory: one copy for each machine.
        self._content = np.frombuffer(_core.serialize(engine._native), np.uint8)

    def load(self, **options: Unpack[Options]) -> Engine:
        """As `camshaft.load`."""
        with native_options(options) as native:
            return Engine(_core.load_from_memory(self._content.tobytes(), native))
