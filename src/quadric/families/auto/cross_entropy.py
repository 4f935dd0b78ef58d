"""The members' held-out scores, and the cross-entropy of a blend of them."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np


@dataclass(frozen=True, eq=False)
class HeldOut:
    """Rows to learn from: the members' scores (E, C, n) for C of the classes, at `classes` (C,).

    `truth` (n,) indexes those C. `weights` (n,) sum to the number of rows that they are worth.
    """

    scores: np.ndarray
    classes: np.ndarray
    log_priors: np.ndarray
    truth: np.ndarray
    weights: np.ndarray

    @classmethod
    def of(
        cls, scores: np.ndarray, truth: np.ndarray, weights: np.ndarray, worth: np.ndarray
    ) -> HeldOut:
        """Scores for all classes, with the weights of each scaled to sum to its `worth` (K,)."""
        totals = np.maximum(np.bincount(truth, weights, len(worth)), 1e-300)
        weights = weights / totals[truth] * worth[truth]
        return cls(scores, np.arange(len(worth)), np.zeros(len(worth)), truth, weights)

    @classmethod
    def none(cls, members: int, classes: int) -> HeldOut:
        """No rows."""
        return cls.of(
            np.empty((members, classes, 0)), np.empty(0, int), np.empty(0), np.ones(classes)
        )

    def __add__(self, other: HeldOut) -> HeldOut:
        if not len(other.truth):
            return self
        joined = {
            name: np.concatenate([getattr(self, name), getattr(other, name)], axis=-1)
            for name in ("scores", "truth", "weights")
        }
        return replace(self, **joined)

    def times(self, factors: np.ndarray) -> HeldOut:
        """The rows with their weights multiplied by `factors` (n,)."""
        return replace(self, weights=self.weights * factors)

    def among(self, classes: np.ndarray, priors: np.ndarray) -> HeldOut:
        """The rows that count, with only these of all the classes, and with priors (K,)."""
        kept = self.weights > 0
        truth = np.searchsorted(classes, self.truth[kept])
        scores = self.scores if kept.all() else self.scores[:, :, kept]
        scores = scores if len(classes) == len(priors) else scores[:, classes]
        return HeldOut(scores, classes, np.log(priors[classes]), truth, self.weights[kept])

    def class_totals(self, classes: int) -> np.ndarray:
        """What the rows of each of all the classes are worth."""
        return np.bincount(self.classes[self.truth], self.weights, classes)

    def fits(self) -> np.ndarray:
        """Each member's mean log density for a row's own class, (E,)."""
        own = self.scores[:, self.truth, np.arange(len(self.truth))]
        return own @ self.weights / self.weights.sum()

    def margins(self) -> np.ndarray:
        """Each member's mean absolute lead of the own class over the best other, (E,)."""
        own = slice(None), self.truth, np.arange(len(self.truth))
        others = self.scores.copy()
        others[own] = -np.inf
        lead = self.scores[own] - others.max(axis=1)
        return np.maximum(np.abs(lead) @ self.weights / self.weights.sum(), 1e-6)


class CrossEntropy:
    """With a share `smoothing` of each row's target spread over the other classes.

    `derivatives` are those at the point of the last `value`.
    """

    def __init__(
        self, held_out: HeldOut, margins: np.ndarray, share: float, size: int, smoothing: float
    ) -> None:
        members, classes, length = held_out.scores.shape
        self.columns = np.arange(length)
        self.used = np.flatnonzero(held_out.scores.any(axis=(1, 2)))
        self.scores = held_out.scores[self.used]
        self.scores -= self.scores[:, held_out.truth, self.columns][:, None]
        self.scores /= margins[self.used, None, None]
        # A row's scores matter up to a constant. They are kept as leads over these classes.
        self.leaders = (np.arange(classes)[:, None] == held_out.truth) * 1.0
        self.log_priors, self.weights, self.size = (
            held_out.log_priors,
            held_out.weights * share,
            size,
        )
        self.biased = held_out.classes + members if size > members else None
        self.targets = np.full((classes, length), smoothing / (classes - 1))
        self.targets[held_out.truth, self.columns] = 1 - smoothing

    def value(self, point: np.ndarray, tail: float) -> float:
        members, classes, length = self.scores.shape
        offsets = self.log_priors + (0 if self.biased is None else point[self.biased])
        scores = (point[self.used] @ self.scores.reshape(members, classes * length)).reshape(
            classes, length
        )
        scores += offsets[:, None]
        gap = scores.max(axis=0) - scores
        self.tail, self.best = tail, gap == 0
        self.pull = tail / (tail + gap)
        logs = tail * np.log(self.pull)
        self.probabilities = np.exp(logs)
        totals = self.probabilities.sum(axis=0)
        self.probabilities /= totals
        return float(self.weights @ (np.log(totals) - (self.targets * logs).sum(axis=0)))

    def derivatives(self, exact: bool) -> tuple[np.ndarray, np.ndarray]:
        """The gradient, and the Hessian or else its positive semi-definite Gauss–Newton part."""
        used, weights = self.used, self.weights
        best = self.best / self.best.sum(axis=0)
        leads, moved = self.scores, np.flatnonzero((best != self.leaders).any(axis=0))
        leads[:, :, moved] -= np.einsum("ekn,kn->en", leads[:, :, moved], best[:, moved])[:, None]
        self.leaders = best
        flat = leads.reshape(len(used), best.size)
        expected = self.probabilities * self.pull
        errors = (expected - self.targets * self.pull) * weights
        bends = (expected * weights + exact * errors / self.tail) * self.pull
        means = np.einsum("ekn,kn->en", leads, expected)
        bent = leads * bends
        gradient, hessian = np.zeros(self.size), np.zeros((self.size, self.size))
        gradient[used] = flat @ errors.ravel()
        hessian[used[:, None], used] = bent.reshape(flat.shape) @ flat.T - means * weights @ means.T
        if self.biased is not None:
            # A bias moves a class's lead by 1, less 1 if it is the best class's.
            shifts = expected - best * expected.sum(axis=0)
            gradient[self.biased] = errors.sum(axis=1) - best @ errors.sum(axis=0)
            across = bent @ np.ones(len(weights)) - np.ones(len(best)) @ bent @ best.T
            across -= means * weights @ shifts.T
            hessian[used[:, None], self.biased] = hessian[self.biased, used[:, None]] = across
            paired = bends @ best.T
            among = (
                np.diag(bends.sum(axis=1)) + best * bends.sum(axis=0) @ best.T - paired - paired.T
            )
            hessian[self.biased[:, None], self.biased] = among - shifts * weights @ shifts.T
        return gradient, hessian
