"""Camshaft compiles an ONNX model into an engine tuned for one device, and runs it.

engine = camshaft.build("model.onnx", precision="fp16")
outputs = engine.run({"images": images})
"""

from . import _core
from ._arrays import DeviceArray
from ._building import build, load, open, read_inputs, run_reference
from ._calibration import Preprocessing
from ._engine import Context, Engine
from ._errors import ArgumentError, CancelledError, DeviceError, Error, FileError, InternalError, ModelError
from ._options import Options
from ._records import (
    Batching,
    LiveTensor,
    MemoryReport,
    Port,
    Progress,
    Roofline,
    Step,
    StepCost,
    TiledRegion,
    Timing,
)

__version__: str = _core.version()

__all__ = [
    "ArgumentError",
    "Batching",
    "CancelledError",
    "Context",
    "DeviceArray",
    "DeviceError",
    "Engine",
    "Error",
    "FileError",
    "InternalError",
    "LiveTensor",
    "MemoryReport",
    "ModelError",
    "Options",
    "Port",
    "Preprocessing",
    "Progress",
    "Roofline",
    "Step",
    "StepCost",
    "TiledRegion",
    "Timing",
    "build",
    "load",
    "open",
    "read_inputs",
    "run_reference",
]
