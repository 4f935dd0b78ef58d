"""Time wide tables, many small classes and categories beside scikit-learn, on one thread."""

import argparse
import tracemalloc
import warnings

import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from speed.timing import best
from threadpoolctl import threadpool_limits

import quadric as q

SHAPES = [(100, 2_000, 2), (200, 16_000, 3), (500, 50_000, 4), (20, 1_000_000, 2)]


def table(rng, rows, width, classes):
    """Five common factors, noise, and class means about four standard deviations apart."""
    y = np.arange(rows) % classes
    X = rng.normal(size=(rows, width))
    X += rng.normal(size=(rows, 5)) @ rng.normal(size=(5, width)) / 2
    X += rng.normal(size=(classes, width))[y] * 3 / np.sqrt(width)
    return X, y


def seconds(model, X, y):
    """To fit the rows and predict them."""
    return best(lambda: model.fit(X, y).predict(X)).seconds


def peak(model, X, y):
    """The memory of that, over the input's."""
    tracemalloc.start()
    model.fit(X, y).predict(X)
    found = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return found / X.nbytes


def line(case, peer, X, y):
    theirs = seconds(peer, X, y)
    ours = [seconds(model, X, y) for model in (q.LinearDiscriminant(), q.AutoDiscriminant())]
    cells = " | ".join(f"{each:.3g} s, {theirs / each:.1f}x" for each in ours)
    return f"| {case} | {theirs:.3g} s | {cells} |"


def wide(rng):
    for shape in SHAPES:
        X, y = table(rng, *shape)
        timed = line("{:,} × {:,}, {}".format(*shape), LinearDiscriminantAnalysis(), X, y)
        print(timed, f"{peak(q.AutoDiscriminant(), X, y):.1f} |", flush=True)


def classes(rng):
    """Each class also varies along three directions of its own."""
    y, means, shapes = np.arange(52_000) % 1000, rng.normal(size=(1000, 768)), (1000, 3, 768)
    X = rng.normal(size=(len(y), 768)) + means[y] / 8
    for k, directions in enumerate(rng.normal(size=shapes)):
        X[k::1000] += rng.normal(size=(52, 3)) @ directions / 3
    for model in (q.AutoDiscriminant(), q.LinearDiscriminant()):
        timed = best(lambda model=model: model.fit(X[2000:], y[2000:]))
        error = 1 - model.score(X[:2000], y[:2000])
        print(f"{model} on 50,000 × 768, 1,000: {timed.seconds:.3g} s, error {error:.1%}")


def categories(rng):
    y, words = rng.integers(3, size=1_000_000), np.array([f"level {n}" for n in range(8)])
    cells = {f"c{n}": words[(rng.integers(6, size=len(y)) + y) % 8] for n in range(10)}
    frame = pd.DataFrame(cells | {f"x{n}": rng.normal(size=len(y)) + y for n in range(4)})
    encoder = OneHotEncoder(drop="first", sparse_output=False)
    encoded = make_column_transformer((encoder, list(cells)), remainder="passthrough")
    peer = make_pipeline(encoded, LinearDiscriminantAnalysis(solver="lsqr"))
    print(line("1,000,000 rows, ten categories", peer, frame, y))


if __name__ == "__main__":
    parts = {part.__name__: part for part in (wide, classes, categories)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", q.QuadricWarning)
    with threadpool_limits(1):
        parts[arguments.part](np.random.default_rng(arguments.seed))
