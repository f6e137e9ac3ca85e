"""Engines on Ray: the `camshaft serve` command, and a predictor for Ray Data. See docs/serving.md."""

from ._confinement import confine_ray
from ._packing import PackedEngine
from ._predictor import Predictor

__all__ = ["PackedEngine", "Predictor", "confine_ray"]
