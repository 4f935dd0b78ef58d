"""A `Scorer` for one complete row, whose time goes into NumPy's calls and not into arithmetic.

So all that is a clipped line becomes one such, and all of a view's Gaussians one matrix.
"""

import numpy as np

from quadric.families.flexible.scorer import Mixture, Scorer
from quadric.moments.statistics import Needs

_MOST_NUMBERS = 1 << 19  # in those matrices; past this, the arithmetic is what counts
_ZERO, _ONE = np.array(0.0), np.array(1.0)


class SingleRow:
    """For a scorer that it `suits`."""

    def __init__(self, scorer: Scorer) -> None:
        columns, self._scorer = scorer.basis.columns, scorer
        width, (owners, slopes, levels) = len(columns.used), columns.as_lines()
        # After the cells and all the steps come the factors of the products.
        kept, first = width + columns.kept, len(owners)
        owners = np.concatenate([owners, owners[kept], owners[kept], [0]])
        slopes = np.concatenate([slopes, slopes[kept], -slopes[kept], [0]])
        self._levels = np.concatenate([levels, levels[kept], 1 - levels[kept], [1]])
        low, high = columns.fences[:, owners]
        self._features, self._low, self._slopes = columns.used[owners], low, slopes / (high - low)
        self._steps = slice(first, first + len(kept))
        self._products = np.ascontiguousarray(scorer.basis.products.T) + first
        self._to_scores = _to_scores(columns.rises, width)
        self._stacks = [(view == "scores", *_stacked(each)) for view, each in scorer.mixtures]

    @staticmethod
    def suits(scorer: Scorer) -> bool:
        """Whether the model is narrow enough, and has no category of many levels."""
        columns = scorer.basis.columns
        width = len(columns.used)
        count = sum(len(mixture.sharpness) for _, each in scorer.mixtures for mixture in each)
        small = width <= Needs.most_dense and count * width**2 <= _MOST_NUMBERS
        return small and not (scorer.levels or columns.encoding.counted)

    def __call__(self, features: np.ndarray) -> np.ndarray:
        """Members × classes × 1, for a row's features."""
        scorer, lines = self._scorer, (features.take(self._features) - self._low) * self._slopes
        lines = np.minimum(np.maximum(lines + self._levels, _ZERO), _ONE)
        width, reach = self._to_scores.shape
        scores, logs = self._to_scores.dot(lines[:reach]), []
        for of_scores, matrix, origins, peaks, firsts in self._stacks:
            whitened = matrix.dot(scores if of_scores else lines[:width]).reshape(origins.shape)
            whitened -= origins
            logs.append(np.logaddexp.reduceat(peaks - np.vecdot(whitened, whitened), firsts))
        ramps = lines[self._steps]
        if self._products.size:
            ramps = np.concatenate([ramps, np.multiply.reduce(lines.take(self._products))])
        readings = scorer.readings(ramps[:, None], scorer.basis.bumps(scores[:, None]))
        stacked = np.concatenate([*logs, *readings], axis=None)
        return stacked.reshape(-1, len(scorer.absent), 1) + scorer.absent


def _to_scores(rises: np.ndarray, width: int) -> np.ndarray:
    """From the cells and then the ramps, to the numbers' normal scores and the flags."""
    count = rises.shape[1]
    flags = np.diag(np.arange(width) >= count)
    return np.hstack([flags, *(np.eye(width, count) * line for line in rises)])


def _stacked(mixtures: list[Mixture]) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """A log density is its peak less |matrix x − origin|². The last is as `Mixture.firsts`."""
    origins: list[np.ndarray] = []
    matrices, peaks, firsts = [], [], []
    for densities, sharpness, log_shares, own_firsts in mixtures:
        firsts.append(own_firsts + len(origins))
        peaks.append(densities.peaks + log_shares)
        for k, centre in enumerate(densities.centres):
            whitened = densities.covariance.whiten(k, np.eye(len(centre))).T
            matrices.append(whitened * np.sqrt(sharpness[k] / 2))
            origins.append(matrices[-1] @ centre)
    # One more, of density 0, is where a last class without subclasses begins.
    matrix, ends = np.vstack([*matrices, matrices[0]]), np.array([*origins, origins[0]])
    return matrix, ends, np.hstack([*peaks, -1e30]), np.hstack(firsts)
