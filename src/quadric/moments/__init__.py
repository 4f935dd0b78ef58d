"""Count, mean and scatter: the statistics from which every model follows."""

from quadric.moments.classwise import ClassMoments
from quadric.moments.sequential import Moments, as_moments

__all__ = ["ClassMoments", "Moments", "as_moments"]
