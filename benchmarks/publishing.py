"""The figures of docs/statistics.md: the tests' sizes, selection's speed, explanations' accuracy.

Usage: python benchmarks/publishing.py [sizes|selection|explanations]...
"""

import sys
import time
import warnings
from itertools import product
from unittest.mock import patch

import numpy as np
from sklearn.datasets import load_breast_cancer, load_iris, load_wine
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.feature_selection import SequentialFeatureSelector

import quadric as q
from quadric.analysis.held_out import performance
from quadric.analysis.selection import Selected
from quadric.data.batch import Batch

SETS = {"iris": load_iris, "wine": load_wine, "breast cancer": load_breast_cancer}


def sizes(rng):
    """How often each test rejects at 5% when real rows get shuffled labels."""
    cases = [(name, 0, 1000) for name in SETS] + [("iris", 0.1, 300)]
    for name, gaps, repeats in cases:
        (X, y), chances = SETS[name](return_X_y=True), []
        for _ in range(repeats):
            rows = np.where(rng.random(X.shape) < gaps, np.nan, X)
            found = q.QuadraticDiscriminant().fit(rows, rng.permutation(y)).summary()
            tests = found.anova.p_value[0], found.distances.p_value[0, 1]
            chances.append([*tests, found.wilks.p_value, found.pillai.p_value, found.box_m.p_value])
        shares = zip(
            ("F", "D2", "Wilks", "Pillai", "Box"), np.mean(np.less(chances, 0.05), 0), strict=True
        )
        print(f"{name}, {gaps:.0%} gaps:", *(f"{test} {share:.1%}" for test, share in shares))


def seconds(selector, X, y, repeats):
    times = []
    for _ in range(repeats):
        start = time.process_time()
        selector.fit(X, y)
        times.append(time.process_time() - start)
    return min(times)


def selection(rng):
    """Seconds beside scikit-learn's wrapper, and the held-out error of columns chosen in noise."""
    for name, size in ("iris", 2), ("wine", 5), ("breast cancer", 10):
        X, y = SETS[name](return_X_y=True)
        peer = SequentialFeatureSelector(LinearDiscriminantAnalysis(), n_features_to_select=size)
        ours, theirs = seconds(q.StepwiseSelector(size), X, y, 5), seconds(peer, X, y, 1)
        print(f"{size} of {name}: {ours:.4f} s against {theirs:.2f} s, {theirs / ours:,.0f}x")
    y, errors = np.arange(100) % 2, []
    wide = seconds(q.StepwiseSelector(20), rng.normal(size=(100, 20_000)), y, 3)
    print(f"20 of 100 x 20,000: {wide:.2f} s")
    for _ in range(10):
        noise = Batch.of(rng.normal(size=(100, 20_000)), y)
        found = Selected.of(q.LinearDiscriminant.unfitted, 10, noise, None, None)
        errors.append([performance(found).error, performance(found.final).error])
    inside, outside = np.mean(errors, axis=0)
    print(f"10 columns of noise: {inside:.1%} selecting in each fold, {outside:.1%} selecting once")


def explanations(rng):
    """How far contributions from some orders of 12 columns are from those of all orders."""
    for name, kind in product(
        ("wine", "breast cancer"), (q.BayesianDiscriminant, q.FlexibleDiscriminant)
    ):
        X, y = SETS[name](return_X_y=True)
        model, rows = kind().fit(X[:, :12], y), rng.permutation(X[:, :12])[:50]
        found = model.explain(rows)
        with patch("quadric.decide.explanations._MOST_ENUMERATED", 12):
            exact = model.explain(rows).contributions
        gap = np.abs(found.contributions - exact).sum() / np.abs(exact).sum()
        same = np.abs(found.contributions).argmax(axis=1) == np.abs(exact).argmax(axis=1)
        print(f"{kind.__name__}, {name}: {gap:.1%} apart, same top column in {same.mean():.0%}")


if __name__ == "__main__":
    warnings.simplefilter("ignore", q.QuadricWarning)
    for part in sizes, selection, explanations:
        if part.__name__ in sys.argv[1:] or len(sys.argv) == 1:
            part(np.random.default_rng(0))
