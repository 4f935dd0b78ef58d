"""The kernels that finish scores, in arithmetic that vectorises as the C library's does not."""

import numpy as np
from numba import types

from quadric.passes.kernels.jit import GIVEN, VECTOR, inlined, takes

_LN_2 = 0.6931471805599453


@inlined
def _exp(x: float) -> float:
    """exp(x) to 1e-13, for x below 709. Below −709 it is 0."""
    x = max(x, -709.0)
    twos = np.floor(x * (1 / _LN_2) + 0.5)
    r = x - twos * _LN_2
    series = 1 / 362880 + r * (1 / 3628800 + r * (1 / 39916800 + r * (1 / 479001600)))
    series = 1 / 120 + r * (1 / 720 + r * (1 / 5040 + r * (1 / 40320 + r * series)))
    series = 1 + r * (1 + r * (1 / 2 + r * (1 / 6 + r * (1 / 24 + r * series))))
    return series * np.int64(np.int64(np.int32(twos) + 1023) << 52).view(np.float64)


@takes(VECTOR, seconds=0.2)
def exp(values: np.ndarray) -> None:
    """values = exp(values)."""
    for i in range(len(values)):
        values[i] = _exp(values[i])


@takes(GIVEN, VECTOR, seconds=0.3)
def softmax_of_two(scores: np.ndarray, out: np.ndarray) -> None:
    """out = the two probabilities of each row in turn."""
    for i in range(scores.shape[1]):
        lead = scores[1, i] - scores[0, i]
        odds = _exp(-abs(lead))
        larger = 1 / (1 + odds)
        smaller = odds * larger
        out[np.uintp(2 * i)] = smaller if lead > 0 else larger
        out[np.uintp(2 * i + 1)] = larger if lead > 0 else smaller


@takes(VECTOR, seconds=0.2)
def log1p(values: np.ndarray) -> None:
    """values = ln(1 + values), none of which is negative. NaN and infinity stay as they are.

    With 1 + x = 2ⁿ (1 + f) and 1 + f within √2 of 1, ln(1 + f) = 2 artanh(f / (2 + f)).
    """
    for i in range(len(values)):
        x = values[i]
        bits = np.float64(1 + x).view(np.int64)
        twos = (bits - 0x3FE6A09E667F3BCD) >> 52  # less the bits of 1/√2
        f = np.int64(bits - (twos << 52)).view(np.float64) - 1 if twos else x
        s = f / (2 + f)
        r = s * s
        series = 1 / 11 + r * (1 / 13 + r * (1 / 15 + r * (1 / 17 + r * (1 / 19))))
        series = 1 + r * (1 / 3 + r * (1 / 5 + r * (1 / 7 + r * (1 / 9 + r * series))))
        values[i] = np.int32(twos) * _LN_2 + 2 * s * series if x < np.inf else x


@takes(GIVEN, types.intp[::1], seconds=0.4)
def first_largest(scores: np.ndarray, out: np.ndarray) -> None:
    """out[i] = argmax(scores[:, i])."""
    top = scores[0].copy()
    out[:] = 0
    for k in range(1, len(scores)):
        for i in range(len(out)):
            better = scores[k, i] > top[i]
            top[i] = scores[k, i] if better else top[i]
            out[i] = k if better else out[i]
