"""Predicting and learning row by row, beside river.

    python benchmarks/stream.py speed [--seed N]
    python benchmarks/stream.py drift [FOLDER]
    python benchmarks/stream.py schedule FOLDER

FOLDER has complete numeric tables whose last column is the label. `drift` takes those named by
--ordered in the order of their rows. `schedule` shuffles them all, and compares the default model's
log-loss in a loop with that of a model that is brought up to date for each row.
"""

import argparse
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from river import drift, linear_model, naive_bayes, preprocessing, tree
from threadpoolctl import threadpool_limits

import quadric as q

MODELS = {
    "`NaiveBayes`": q.NaiveBayes,
    "`LinearDiscriminant`": q.LinearDiscriminant,
    "`QuadraticDiscriminant`": q.QuadraticDiscriminant,
    '`BayesianDiscriminant("reference")`': partial(q.BayesianDiscriminant, "reference"),
    "`LinearDiscriminant(shrinkage=0.1)`": partial(q.LinearDiscriminant, shrinkage=0.1),
    "`BayesianDiscriminant`": q.BayesianDiscriminant,
    "`AutoDiscriminant`": q.AutoDiscriminant,
}
RIVALS = {
    "river's `GaussianNB`": naive_bayes.GaussianNB,
    "The same, retrained on drift": lambda: drift.DriftRetrainingClassifier(
        naive_bayes.GaussianNB()
    ),
    "river's softmax regression": lambda: (
        preprocessing.StandardScaler() | linear_model.SoftmaxRegression()
    ),
    "river's adaptive Hoeffding tree": partial(tree.HoeffdingAdaptiveTreeClassifier, seed=0),
}


def rows_of(length, width, classes, rng):
    y = rng.integers(classes, size=length)
    mixing = np.eye(width) + rng.normal(size=(classes, width, width)) / (2 * width**0.5)
    X, centres = rng.normal(size=(length, width)), rng.normal(size=(classes, width)) / width**0.5
    for k in range(classes):
        X[y == k] = X[y == k] @ mixing[k] + centres[k]
    return X, y


def loop(model, X, y):
    for at in range(len(X)):
        model.predict_proba(X[at : at + 1])
        model.partial_fit(X[at : at + 1], y[at : at + 1])


def in_one_call(model, X, y):
    model.predict_then_learn(X, y)


def river_loop(model, X, y, classes):
    """The probabilities, and the seconds that the model took."""
    records, found = [dict(enumerate(row)) for row in X.tolist()], []
    start = time.perf_counter()
    for record, label in zip(records, y.tolist(), strict=True):
        found.append(model.predict_proba_one(record))
        model.learn_one(record, label)
    seconds = time.perf_counter() - start
    return np.array([[each.get(k, 0) for k in range(classes)] for each in found]), seconds


def seconds_a_row(way, make, X, y, first):
    """The better of two runs, unless one is long."""
    times = []
    while len(times) < 2 and sum(times) < 2:
        model = make().partial_fit(X[:first], y[:first])
        start = time.perf_counter()
        way(model, X[first:], y[first:])
        times.append(time.perf_counter() - start)
    return min(times) / (len(X) - first)


def speed(seed):
    rng = np.random.default_rng(seed)
    for width, classes, first, length in (
        (8, 3, 50, 10_000),
        (64, 3, 400, 3000),
        (384, 18, 2000, 2000),
    ):
        X, y = rows_of(first + length, width, classes, rng)
        few = max(16_000 // width, 150)
        runs = [river_loop(naive_bayes.GaussianNB(), X[:few], y[:few], classes) for _ in range(2)]
        theirs = min(seconds for _, seconds in runs) / few
        print(f"\n{length:,} × {width}, {classes} classes; river {theirs * 1e6:,.0f} µs")
        for name, make in MODELS.items():
            if width > 100 and make not in (q.LinearDiscriminant, q.AutoDiscriminant):
                continue
            ours = [seconds_a_row(way, make, X, y, first) for way in (loop, in_one_call)]
            cells = [f"{each * 1e6:,.1f} µs, {theirs / each:.1f}x" for each in ours]
            print("|", " | ".join([name, *cells]), "|", flush=True)


def turning(rng, length=10_000, width=8, classes=3):
    """Classes whose centres turn once about the origin, and change places half way."""
    X, y = rows_of(length, width, classes, rng)
    time_passed = np.arange(length) / length
    angles = 2 * np.pi * (time_passed + (y + (time_passed > 0.5)) / classes)
    X[:, :2] += 2 * np.column_stack([np.cos(angles), np.sin(angles)])
    return X, y


def read(path):
    table = pd.read_csv(path)
    return table.iloc[:, :-1].to_numpy(float), pd.factorize(table.iloc[:, -1])[0]


def losses(probabilities, y):
    """Each row's log-loss. A class's first row cannot be foreseen, so there is a floor."""
    return -np.log(np.maximum(probabilities[np.arange(len(y)), y], 1e-6))


def drifting(paths):
    streams = {"turning": turning(np.random.default_rng(0))} | {p.stem: read(p) for p in paths}
    print("| Model |", " | ".join(streams), "|")

    def report(name, predict):
        cells = []
        for X, y in streams.values():
            found = predict(X, y)
            cells.append(
                f"{np.mean(found.argmax(axis=1) != y):.1%} / {losses(found, y).mean():.3f}"
            )
        print("|", " | ".join([name, *cells]), "|", flush=True)

    for make in q.AutoDiscriminant, q.LinearDiscriminant:
        for forgetting in None, 0.995:
            report(
                f"`{make.__name__}(forgetting={forgetting})`",
                lambda X, y, make=make, by=forgetting: make(forgetting=by).predict_then_learn(X, y),
            )
    for name, make in RIVALS.items():
        report(name, lambda X, y, make=make: river_loop(make(), X, y, y.max() + 1)[0])


def schedule(paths, forgetting, length=800, first=20, checks=100):
    pairs = []
    for path in paths:
        X, y = read(path)
        order = np.random.default_rng(0).permutation(len(y))[:length]
        X, y = X[order], y[order]
        make = partial(q.AutoDiscriminant, forgetting=forgetting)
        looped = losses(make().predict_then_learn(X, y), y)
        model, done, exact = make(), 0, []
        checked = np.unique(np.linspace(first, len(y) - 1, checks).astype(int))
        for at in checked:
            model.partial_fit(X[done:at], y[done:at], classes=np.unique(y))
            exact.append(losses(model.predict_proba(X[[at, at]])[:1], y[[at]])[0])
            done = at
        pairs.append((looped[checked].mean(), np.mean(exact)))
        print(f"{path.stem}: {pairs[-1][0]:.3f} against {pairs[-1][1]:.3f}", flush=True)
    print("Forgetting {}: {:.4f} against {:.4f}".format(forgetting, *np.mean(pairs, axis=0)))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=["speed", "drift", "schedule"])
    parser.add_argument("folder", nargs="?", type=Path)
    parser.add_argument("--ordered", nargs="*", default=["satellite", "vehicle"])
    parser.add_argument("--forgetting", type=float)
    parser.add_argument("--checks", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    asked = parser.parse_args()
    paths = sorted(asked.folder.glob("*.csv")) if asked.folder else []
    warnings.simplefilter("ignore", q.QuadricWarning)
    with threadpool_limits(1):
        if asked.job == "speed":
            speed(asked.seed)
        elif asked.job == "drift":
            drifting([path for path in paths if path.stem in asked.ordered])
        else:
            schedule(paths, asked.forgetting, checks=asked.checks)


if __name__ == "__main__":
    main()
