"""The ways in which a network grows. Each move adds a node, or a few that passes like to meet together."""

from . import data_dependent, elementwise, products, quantized, rearranging, statistics
from .common import CHANNELS, INTEGERS, grow

__all__ = [
    "CHANNELS",
    "INTEGERS",
    "data_dependent",
    "elementwise",
    "grow",
    "products",
    "quantized",
    "rearranging",
    "statistics",
]
