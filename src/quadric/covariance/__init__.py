"""The structures that a scatter or a covariance can have, and the algebra of each."""

from quadric.covariance.base import Covariance, Scatter
from quadric.covariance.diagonal import DiagonalCovariance, DiagonalScatter
from quadric.covariance.full import FullCovariance, FullScatter, SharedScatter
from quadric.covariance.low_rank import LowRankScatter

SCATTERS = {
    each.name: each for each in (FullScatter, SharedScatter, DiagonalScatter, LowRankScatter)
}

__all__ = [
    "SCATTERS",
    "Covariance",
    "DiagonalCovariance",
    "DiagonalScatter",
    "FullCovariance",
    "FullScatter",
    "LowRankScatter",
    "Scatter",
    "SharedScatter",
]
