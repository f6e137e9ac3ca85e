"""What `import tensorrt` finds under `python -m camshaft.tensorrt`, which puts this folder on the path."""

import sys

import camshaft.tensorrt

sys.modules[__name__] = camshaft.tensorrt
