"""A 32-bit hash of each value, whose sums keep removal honest.

When the rows removed held nearly all of a column's scatter, what is left is rounding error, and
the column may be constant again or merely swamped. Hashes have no outliers, so their own scatter
still tells which.
"""

import numpy as np

MIXER = 0x61C88647
"""Odd, so it can be undone, and 2³² / φ², so neighbouring values get distant hashes."""

_UNMIXER = pow(MIXER, -1, 1 << 32)


def hashes_of(values: np.ndarray, out: np.ndarray) -> np.ndarray:
    """`out`, holding the high word xor the low word, mixed, of each float64 in contiguous lines."""
    halves = values.ravel().view(np.int32) if values.flags.c_contiguous else values.view(np.int32)
    words = halves[..., ::2] ^ halves[..., 1::2]
    words *= MIXER
    out[...] = words.reshape(out.shape)
    return out


def value_with_hash(hashes: np.ndarray, near: np.ndarray) -> np.ndarray:
    """For each hash, the value that has it and lies nearest to `near`."""
    high = (near.view(np.int64) >> 32) + np.array([[-1], [0], [1]])
    low = (high ^ hashes.astype(np.int64) * _UNMIXER) & 0xFFFFFFFF
    candidates = (high << 32 | low).view(np.float64)
    candidates = np.where(hashes == 0, 0.0, np.where(np.isfinite(candidates), candidates, 0.0))
    return candidates[np.abs(candidates - near).argmin(axis=0), np.arange(len(near))]
