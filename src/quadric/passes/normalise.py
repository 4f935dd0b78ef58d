"""From a block of scores (classes × rows, overwritten) to probabilities or choices.

With a finite `tail` ν, below 2 or a power of two, probabilities go as (1 + gap/ν)^−ν, where the gap
is to the row's best score. With an infinite one they go as exp(−gap): the softmax.
"""

import math

import numpy as np

from quadric.data.device import HOST, Array, Device
from quadric.passes.compiled import Kernel, kernel

_FLOAT = np.dtype(np.float64)
_FEW = 256  # cells or rows below which the number of calls is all that matters
_LARGEST_LOG_ODDS = 600  # their exponential is far from overflow


def probabilities(scores: Array, device: Device, cells: int, tail: float = math.inf) -> Array:
    """Each row's probabilities. A single row's scores may be a vector."""
    if tail < math.inf:
        odds = _heavy_tailed_odds(scores, device, tail)
    elif device is HOST:
        if scores.size >= _FEW and len(scores) == 2 and (both := _of_two(scores)) is not None:
            return both
        odds = _odds(scores)
    else:
        odds = device.xp.exp(scores - device.xp.max(scores, axis=0))
    odds *= 1 / (np.add.reduce(odds) if device is HOST else device.xp.sum(odds, axis=0))
    return odds


def log_probabilities(scores: Array, device: Device, cells: int, tail: float = math.inf) -> Array:
    """The logarithms of `probabilities`, right also where those underflow."""
    xp = device.xp
    scores -= xp.max(scores, axis=0)
    if tail < math.inf:
        scores = -tail * log1p(scores / -tail, device)
    odds = _exp(scores.copy("K")) if device is HOST else xp.exp(scores)
    scores -= xp.log(xp.sum(odds, axis=0))
    return scores


def choices(scores: Array, device: Device, cells: int) -> Array:
    """The class of each row's best score; the first, in a tie."""
    if device is not HOST:
        return device.xp.argmax(scores, axis=0)
    classes, length = scores.shape
    if length >= _FEW and classes == 2:
        return (scores[1] > scores[0]).astype(np.intp)
    if length < _FEW or classes > 255 or not scores.flags.c_contiguous:
        return scores.argmax(axis=0)
    if compiled := _kernel_for("first_largest", scores, 5e-10):
        out = np.empty(length, np.intp)
        compiled(scores, out)
        return out
    # NumPy's argmax would turn the block over, and then make a call for each row.
    from_last = np.arange(classes - 1, -1, -1, dtype=np.uint8)[:, None]
    best = (scores == scores.max(axis=0)).view(np.uint8)
    return (classes - 1 - (best * from_last).max(axis=0)).astype(np.intp)


def log1p(values: Array, device: Device = HOST) -> Array:
    """ln(1 + values), for values (overwritten) that are not negative."""
    if device is not HOST:
        return device.xp.log1p(values)
    if values.size < _FEW or not (compiled := _kernel_for("log1p", values, 6e-9)):
        return np.log1p(values, values)
    compiled(values.ravel("K"))
    return values


def _exp(values: np.ndarray) -> np.ndarray:
    """exp(values), in place. None of them overflows."""
    if values.size < _FEW or not (compiled := _kernel_for("exp", values, 4e-9)):
        return np.exp(values, values)
    compiled(values.ravel("K"))
    return values


def _of_two(scores: np.ndarray) -> np.ndarray | None:
    """The softmax with each row's two probabilities together, if there is a kernel."""
    if not (
        scores.flags.c_contiguous and (compiled := _kernel_for("softmax_of_two", scores, 4e-9))
    ):
        return None
    compiled(scores, out := np.empty(scores.size))
    return out.reshape(-1, 2).T


def _odds(scores: np.ndarray) -> np.ndarray:
    """Against the best class; or if that is safe against the first, which saves an exponential."""
    if scores.shape[-1] >= _FEW and 1 < len(scores) <= 4 and scores.flags.c_contiguous:
        odds = scores - scores[0]
        if odds[1:].max() < _LARGEST_LOG_ODDS:
            odds[0] = 1
            _exp(odds[1:])
            return odds
    scores -= np.maximum.reduce(scores)
    return _exp(scores)


def _heavy_tailed_odds(scores: Array, device: Device, tail: float) -> Array:
    scores -= np.maximum.reduce(scores) if device is HOST else device.xp.max(scores, axis=0)
    odds = tail / (tail - scores)
    if tail < 2 or (device is HOST and odds.size < _FEW):
        return odds**tail
    for _ in range(round(math.log2(tail))):
        odds *= odds
    return odds


def _kernel_for(name: str, values: np.ndarray, saving: float) -> Kernel | None:
    """For contiguous values, on each of which it saves that many seconds."""
    if not values.flags.forc:
        return None
    return kernel(f"elementary.{name}", _FLOAT, saving * values.size)
