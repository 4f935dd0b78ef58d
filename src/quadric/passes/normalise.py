"""From a block of scores (classes × rows, overwritten) to probabilities or choices.

With a finite `tail` ν, below 2 or a power of two, probabilities go as (1 + gap/ν)^−ν, where the gap
is to the row's best score. With an infinite one they go as exp(−gap): the softmax.
"""

import math

import numpy as np

from quadric.data.device import HOST, Array, Device
from quadric.passes.compiled import Kernel, kernel

_FLOAT = np.dtype(np.float64)


def probabilities(scores: Array, device: Device, cells: int, tail: float = math.inf) -> Array:
    """Each row's probabilities."""
    xp = device.xp
    scores -= scores.max(axis=0) if device is HOST else xp.max(scores, axis=0)
    if tail < 2:
        scores = (tail / (tail - scores)) ** tail
    elif tail < math.inf:
        scores = tail / (tail - scores)
        for _ in range(round(math.log2(tail))):
            scores *= scores
    elif device is HOST and (compiled := _kernel_for("exp_of_negatives", scores, cells)):
        scores = scores if scores.flags.forc else scores.copy()
        compiled(scores.ravel("K"))
    else:
        scores = xp.exp(scores)
    scores *= 1 / (scores.sum(axis=0) if device is HOST else xp.sum(scores, axis=0))
    return scores


def log_probabilities(scores: Array, device: Device, cells: int, tail: float = math.inf) -> Array:
    """The logarithms of `probabilities`, right also where those underflow."""
    xp = device.xp
    scores -= xp.max(scores, axis=0)
    if tail < math.inf:
        scores = -tail * xp.log1p(scores / -tail)
    scores -= xp.log(xp.sum(xp.exp(scores), axis=0))
    return scores


def choices(scores: Array, device: Device, cells: int) -> Array:
    """The class of each row's best score; the first, in a tie."""
    if device is not HOST:
        return device.xp.argmax(scores, axis=0)
    by_class = scores.flags.c_contiguous and not scores.flags.f_contiguous
    if by_class and (compiled := _kernel_for("first_largest", scores, cells)):
        out = np.empty(scores.shape[1], np.intp)
        compiled(scores, out)
        return out
    return scores.argmax(axis=0)


def _kernel_for(name: str, scores: np.ndarray, cells: int) -> Kernel | None:
    return kernel(f"scoring.{name}", _FLOAT, 3e-9 * scores.size, cells / max(scores.size, 1))
