"""Products of steps, where thresholds interact: forward selection, as in Friedman's MARS.

Of s steps, factor j is step j, factor s + j is 1 less it, and factor 2s is the constant 1.
"""

import numpy as np

MOST_FACTORS = 4

_SHORTLIST = 8  # times as many candidates as can be taken in a round are judged exactly
_DIRECTIONS = 3  # of the residuals of many classes, which the shortlist looks along


def multiplied(steps: np.ndarray, products: np.ndarray) -> np.ndarray:
    """The steps (s, n), followed by the `products` (q, MOST_FACTORS) of them."""
    if not len(products):
        return steps
    factors = np.concatenate([steps, 1 - steps, np.ones((1, steps.shape[1]))])
    lines = np.concatenate([steps, factors[products[:, 0]]])
    for place, further in enumerate(products[:, 1:].tolist(), len(steps)):
        for factor in further:
            if factor < 2 * len(steps):
                lines[place] *= factors[factor]
    return lines


def chosen_products(
    steps: np.ndarray,
    candidates: np.ndarray,
    indicators: np.ndarray,
    weights: np.ndarray,
    rounds: int,
    per_round: int,
    threshold: float,
) -> np.ndarray:
    """Products of the `candidates` among the steps (s, n) that explain the `indicators` (K, n).

    Each round may multiply any earlier term by one more step. A product is taken if its χ² passes
    the `threshold`, which on noise hardly any does.
    """
    flipped = steps[candidates].mean(axis=1) > 0.5  # a product is of each step's rarer side
    singles = np.abs(steps[candidates] - flipped[:, None]).astype(np.float32)
    factors, root = (candidates + flipped * len(steps)).tolist(), np.sqrt(weights, dtype=np.float32)
    terms, values, targets = [(factor,) for factor in factors], singles * root, indicators * root
    for _ in range(rounds):
        design = np.vstack([root, values])
        precision = np.linalg.inv((design @ design.T).astype(float) + np.eye(len(design)))
        slopes = (targets.astype(np.float32) @ design.T @ precision).astype(np.float32)
        residuals = targets.astype(np.float32) - slopes @ design
        open_terms = np.array([len(term) < MOST_FACTORS for term in terms])
        promise = _promise(values, singles, residuals, root) * open_terms[:, None]
        promise[: len(singles)] = np.triu(promise[: len(singles)])
        best = _largest(promise.ravel(), _SHORTLIST * per_round, threshold)
        parents, extras = np.unravel_index(best, promise.shape)
        trials = values[parents] * singles[extras]
        taken = _forward(trials, design, precision, residuals, per_round, threshold)
        if not taken:
            break
        terms += [(*terms[parents[at]], factors[extras[at]]) for at in taken]
        values = np.vstack([values, trials[taken]])
    padded = [term + (2 * len(steps),) * (MOST_FACTORS - len(term)) for term in terms]
    return np.array(padded, int)[len(singles) :]


def _promise(
    values: np.ndarray, singles: np.ndarray, residuals: np.ndarray, root: np.ndarray
) -> np.ndarray:
    """Terms × steps: about the χ² of each product, with a variance that allows for odd rows."""
    count = min(max(len(residuals) - 1, 1), _DIRECTIONS)
    along = np.linalg.eigh(residuals @ residuals.T)[1].T[-count:] @ residuals
    weights = root * root
    terms = values - np.outer(values @ root / weights.sum(), root)
    steps = singles - (singles @ weights / weights.sum())[:, None]
    squares = sum((terms @ (steps * each).T) ** 2 for each in along)
    noise = (along * along).sum(axis=0)
    noise = (noise + 0.3 * noise.mean()) / 1.3
    return squares * count**0.5 / ((terms * terms) @ (steps * steps * noise).T + 1e-9)


def _largest(values: np.ndarray, most: int, least: float) -> np.ndarray:
    passing = np.flatnonzero(values > least)
    return passing[np.argsort(-values[passing], kind="stable")[:most]]


def _forward(
    trials: np.ndarray,
    design: np.ndarray,
    precision: np.ndarray,
    residuals: np.ndarray,
    most: int,
    threshold: float,
) -> list[int]:
    """The trials that in turn explain most of what the design and the earlier ones leave."""
    cross = (trials @ design.T).astype(float)
    scatter = trials @ trials.T - cross @ precision @ cross.T + 3 * np.eye(len(trials))
    pull, taken = (trials @ residuals.T).astype(float), []
    noise = float((residuals * residuals).sum()) / float(design[0] @ design[0])
    least = noise * threshold / 2 / max(len(residuals) - 1, 1) ** 0.5
    for _ in range(min(most, len(trials))):
        gains = np.vecdot(pull, pull) / np.maximum(scatter.diagonal(), 1e-6)
        if gains[best := int(gains.argmax())] <= least:
            break
        taken.append(best)
        shares = scatter[best] / scatter[best, best]
        pull -= np.outer(shares, pull[best])
        scatter -= np.outer(shares, scatter[best])
    return taken
