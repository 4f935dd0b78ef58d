"""Rates of false alarms and ROC areas on real rows, beside scikit-learn's detectors.

    python benchmarks/alarms.py rates PATH... [--each] [--peers] [--gaps] [--splits 10]
    python benchmarks/alarms.py lives PATH...
    python benchmarks/alarms.py unknown EMBEDDINGS.npz
    python benchmarks/alarms.py gaussian
    python benchmarks/alarms.py contaminated PATH...

A PATH is a folder of CSV files whose last column is the label, one such file, or the .npz that
benchmarks/embeddings.py makes. Text columns become indicators. Sets count if a class has 200 rows.
"""

import argparse
import pickle
import time
import timeit
import warnings
from collections import defaultdict
from functools import reduce
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.covariance import EllipticEnvelope, LedoitWolf, MinCovDet
from sklearn.ensemble import IsolationForest
from sklearn.metrics import roc_auc_score
from sklearn.neighbors import NearestNeighbors

import quadric as q

ALPHAS = np.array([0.01, 0.05])
FEWEST_ROWS, MOST_ROWS = 200, 3000
GAP_SHARE = 0.1


def read(paths):
    """Each set's name, rows and labels."""
    for path in (f for p in paths for f in (sorted(p.glob("*.csv")) if p.is_dir() else [p])):
        if path.suffix == ".npz":
            with np.load(path) as cached:
                X, y = cached["X"].astype(float), cached["y"]
        else:
            table = pd.read_csv(path)
            X, y = pd.get_dummies(table.iloc[:, :-1]).to_numpy(float), table.iloc[:, -1]
        y = pd.factorize(y)[0]
        if np.bincount(y).max() >= FEWEST_ROWS:
            yield path.stem, X, y


def one_class_split(X, y, rng):
    """Two thirds of the largest class, its other third, and rows of the other classes."""
    largest = y == np.bincount(y).argmax()
    own, others = rng.permutation(X[largest]), rng.permutation(X[~largest])
    cut = min(2 * len(own) // 3, MOST_ROWS)
    return own[:cut], own[cut:][:MOST_ROWS], others[:MOST_ROWS]


def area(usual, odd):
    """The ROC area of scores that are to be larger for the `odd` rows."""
    return roc_auc_score(np.r_[np.zeros(len(usual)), np.ones(len(odd))], np.r_[usual, odd])


def ours(train, robust=True):
    """Like each peer, a function from rows to oddness, and its limit at each of the `ALPHAS`."""
    detector = q.GaussianDetector(robust=robust).fit(train)
    limits = [-detector.set_params(alpha=alpha).offset_ for alpha in ALPHAS]
    return lambda rows: -detector.score_samples(rows), limits


def peer(fit):
    """A detector on standardised, mean-filled rows, with limits at its training rows' quantiles."""

    def fitted(train):
        mean, spread = np.nanmean(train, axis=0), np.nanstd(train, axis=0)

        def standard(rows):
            return np.nan_to_num((rows - mean) / np.where(spread > 0, spread, 1))

        oddness, own = fit(standard(train))
        return lambda rows: oddness(standard(rows)), np.quantile(own, 1 - ALPHAS)

    return fitted


def by_distance(model):
    def fit(train):
        model.fit(train)

        def oddness(rows):  # rounding in a singular covariance gives NaN, which counts as near
            return np.nan_to_num(model.mahalanobis(rows))

        return oddness, oddness(train)

    return fit


def forest(train):
    model = IsolationForest(random_state=0).fit(train)
    return lambda rows: -model.score_samples(rows), -model.score_samples(train)


def neighbours(train):
    model = NearestNeighbors(n_neighbors=5).fit(train)
    return lambda rows: model.kneighbors(rows)[0][:, -1], model.kneighbors()[0][:, -1]


OURS = {"`GaussianDetector`": ours}
PEERS = {
    "`EllipticEnvelope`": peer(by_distance(EllipticEnvelope(random_state=0))),
    "`IsolationForest`": peer(forest),
    "Fifth nearest neighbour": peer(neighbours),
    "Ledoit–Wolf": peer(by_distance(LedoitWolf())),
}


def show(header, lines):
    print(f"\n| {' | '.join(header)} |\n|{'---|' * len(header)}")
    for line in lines:
        print(f"| {' | '.join(map(str, line))} |")


def rate_cells(rates):
    """The mean and the worst over sets × alphas."""
    rates = np.array(rates)
    return [f"{column.mean():.1%} ({column.max():.1%})" for column in rates.T]


def rates(options):
    """Detectors fitted to the largest class: false alarms, and the ROC area for other classes."""
    results = defaultdict(list)
    for name, X, y in read(options.paths):
        for label, fit in (OURS | PEERS if options.peers else OURS).items():
            rng, figures = np.random.default_rng(options.seed), []
            rows = np.where(rng.random(X.shape) < GAP_SHARE * options.gaps, np.nan, X)
            for _ in range(options.splits):
                train, usual, odd = one_class_split(rows, y, rng)
                start = time.process_time()
                oddness, limits = fit(train)
                seconds, scores = time.process_time() - start, oddness(usual)
                flagged = np.mean(scores[:, None] > limits, axis=0)
                figures.append([*flagged, area(scores, oddness(odd)), seconds])
            results[label].append(np.mean(figures, axis=0))
            if options.each:
                print(f"{name}, {label}:", results[label][-1].round(4), flush=True)
    lines = []
    for label, figures in results.items():
        figures = np.array(figures)
        mean = figures.mean(axis=0)
        lines.append([label, *rate_cells(figures[:, :2]), f"{mean[2]:.3f}", f"{mean[3]:.3f}"])
    show([f"{len(figures)} sets", "At 1%", "At 5%", "ROC area", "Fit, s"], lines)


def through_files(model):
    return pickle.loads(pickle.dumps(model))


def updated(make, X, y, parts):
    """The first tenth fitted, and the rest added in parts, with a save and a load after each."""
    first = len(X) // 10
    model = make().partial_fit(X[:first], y[:first])
    for part in np.array_split(np.arange(first, len(X)), parts):
        model = through_files(model).partial_fit(X[part], y[part])
    return model


def merged(make, X, y, parts):
    models = [make().partial_fit(X[at::parts], y[at::parts]) for at in range(parts)]
    return reduce(lambda first, second: first.merge(second), map(through_files, models))


LIVES = {
    "Default model": lambda X, y: q.AutoDiscriminant().fit(X, y),
    "Quadratic": lambda X, y: q.QuadraticDiscriminant().fit(X, y),
    "Linear": lambda X, y: q.LinearDiscriminant().fit(X, y),
    "Naive Bayes": lambda X, y: q.NaiveBayes().fit(X, y),
    "Quadratic, 20 updates": lambda X, y: updated(q.QuadraticDiscriminant, X, y, 20),
    "Quadratic, 2 merged": lambda X, y: merged(q.QuadraticDiscriminant, X, y, 2),
    "Quadratic, 8 merged": lambda X, y: merged(q.QuadraticDiscriminant, X, y, 8),
    "Quadratic, forgetting 0.995": lambda X, y: q.QuadraticDiscriminant(forgetting=0.995).fit(X, y),
}


def lives(options):
    """Classifiers, also updated and merged: how often a new row is atypical of its own class."""
    results = defaultdict(list)
    for name, X, y in read(options.paths):
        whole = ~np.isnan(X).any(axis=0)  # gaps are measured by `rates`, and EM is slow
        for label, fit in LIVES.items():
            rng, flagged = np.random.default_rng(options.seed), []
            for _ in range(options.splits):
                order, cut = rng.permutation(len(X)), min(2 * len(X) // 3, MOST_ROWS)
                train, test = order[:cut], order[cut:][:MOST_ROWS]
                model, test = fit(X[train][:, whole], y[train]), test[np.isin(y[test], y[train])]
                own = np.arange(len(test)), np.searchsorted(model.classes_, y[test])
                chances = model.typicality(X[test][:, whole])[own]
                flagged.append(np.mean(chances[:, None] < ALPHAS, axis=0))
            results[label].append(np.mean(flagged, axis=0))
            if options.each:
                print(f"{name}, {label}:", results[label][-1].round(4), flush=True)
    show(["Model", "At 1%", "At 5%"], [[k, *rate_cells(each)] for k, each in results.items()])


def ledoit_wolf_distances(X, y, rows):
    """Each row's squared distance from the nearest mean, under the pooled shrunk covariance."""
    means = {k: X[y == k].mean(axis=0) for k in np.unique(y)}
    pooled = LedoitWolf(assume_centered=True).fit(X - [means[k] for k in y])
    factor = np.linalg.cholesky(pooled.precision_)
    whitened = rows @ factor
    return np.min([np.sum((whitened - m @ factor) ** 2, axis=1) for m in means.values()], axis=0)


def unknown(options):
    """Twelve classes are known, from so many rows each: how well are the other classes told?"""
    ((_, X, y),), lines = read(options.paths), []
    for size in (5, 10, 20, 30, 33, 50, 70):
        rng, figures = np.random.default_rng(options.seed), []
        for _ in range(options.splits):
            known, train = np.sort(rng.permutation(y.max() + 1)[:12]), np.zeros(len(y), bool)
            for k in known:
                train[rng.permutation(np.flatnonzero(y == k))[10:][:size]] = True
            usual = np.isin(y[~train], known)
            chances = q.QuadraticDiscriminant().fit(X[train], y[train]).typicality(X[~train])
            own = chances[usual, np.searchsorted(known, y[~train][usual])]
            scores = -chances.max(axis=1), ledoit_wolf_distances(X[train], y[train], X[~train])
            areas = [area(each[usual], each[~usual]) for each in scores]
            figures.append([*np.mean(own[:, None] < ALPHAS, axis=0), *areas])
        mean = np.mean(figures, axis=0)
        lines.append([size, *(f"{m:.1%}" for m in mean[:2]), *(f"{m:.3f}" for m in mean[2:])])
    show(["Rows per class, at most", "At 1%", "At 5%", "ROC area", "Ledoit–Wolf's"], lines)


def gaussian_rows(rng, rows, width):
    """Correlated through three factors."""
    loadings = np.sin(np.outer([1, 2, 3], range(width)))
    return rng.normal(size=(rows, width)) + rng.normal(size=(rows, 3)) @ loadings


def gaussian(options):
    """Simulated Gaussian rows: false alarms, and how many noisier rows are caught at 1%."""
    from scipy import stats

    lines = []
    for rows, width in ((8, 2), (6, 5), (15, 5), (11, 10), (20, 10), (30, 10), (20, 60), (130, 60)):
        rng, figures = np.random.default_rng(options.seed), []
        for _ in range(100 * options.splits):
            train, usual = gaussian_rows(rng, rows, width), gaussian_rows(rng, 200, width)
            usual[rng.random(usual.shape) < GAP_SHARE * options.gaps] = np.nan
            odd = usual + rng.normal(size=usual.shape) * 4.5 / width**0.25
            detector, exact = q.GaussianDetector().fit(train), np.nan
            if rows > width:
                distances = q.Gaussian(train.mean(0), np.cov(train.T)).squared_distance(odd)
                ratio = distances * rows * (rows - width) / ((rows**2 - 1) * width)
                exact = np.mean(stats.f(width, rows - width).sf(ratio) < ALPHAS[0])
            flagged = np.mean(detector.typicality(usual)[:, None] < ALPHAS, axis=0)
            figures.append([*flagged, np.mean(detector.predict(odd) < 0), exact])
        cells = (f"{m:.1%}".replace("nan%", "") for m in np.mean(figures, axis=0))
        lines.append([f"{rows} × {width}", *cells])
    show(["Rows × features", "At 1%", "At 5%", "Caught", "Caught by the F law alone"], lines)


def spoil(rows, how, rng):
    """Gross errors: one cluster far off, rows scattered widely, or one cell a hundred sd out."""
    spread, shape = np.nanstd(rows, axis=0), rows.shape
    if how == "A cluster":
        return rows + 10 * spread * rng.choice([-1, 1], shape[1])
    if how == "Scattered":
        return rows + 10 * spread * rng.normal(size=shape)
    return rows + 100 * spread * np.eye(shape[1])[rng.integers(shape[1], size=shape[0])]


def contaminated(options):
    """A tenth of the training rows are spoiled: ROC areas for more such, and for other classes."""
    fits = OURS | {"`robust=False`": lambda train: ours(train, robust=False)}
    fits["`EllipticEnvelope`"], results, speedups = PEERS["`EllipticEnvelope`"], {}, []
    for name, X, y in read(options.paths):
        if X.shape[1] > 60:  # MinCovDet is too slow
            continue
        for how in ("A cluster", "Scattered", "One cell"):
            rng = np.random.default_rng(options.seed)
            train, usual, others = one_class_split(X, y, rng)
            train, spoiled = train[:1000], spoil(X[y == np.bincount(y).argmax()], how, rng)
            spoiled = rng.permutation(spoiled)
            train[: len(train) // 10] = spoiled[: len(train) // 10]
            for label, fit in fits.items():
                oddness, _ = fit(train)
                odd = spoiled[len(train) // 10 :], others
                areas = [area(oddness(usual), oddness(rows)) for rows in odd]
                results.setdefault(label, {}).setdefault(how, []).append(areas)
                if options.each:
                    print(f"{name}, {how}, {label}:", np.round(areas, 3), flush=True)
        train = train[~np.isnan(train).any(axis=1)]
        speedups.append(seconds(MinCovDet(), train) / seconds(q.GaussianDetector(), train))
    lines = [
        [label, *("{:.3f}, {:.3f}".format(*np.mean(areas, axis=0)) for areas in each.values())]
        for label, each in results.items()
    ]
    show([f"{len(speedups)} sets", "A cluster", "Scattered", "One cell"], lines)
    print(f"\nFaster than MinCovDet: {min(speedups):.0f} to {max(speedups):.0f} times.")


def seconds(model, rows):
    return min(timeit.repeat(lambda: model.fit(rows), timer=time.process_time, number=1, repeat=2))


def main():
    parts = {part.__name__: part for part in (rates, lives, unknown, gaussian, contaminated)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("part", choices=parts)
    parser.add_argument("paths", nargs="*", type=Path)
    parser.add_argument("--each", action="store_true", help="also print each set's figures")
    parser.add_argument("--peers", action="store_true", help="rates: also the peers, which is slow")
    parser.add_argument("--gaps", action="store_true", help="rates, gaussian: remove 10%% of cells")
    parser.add_argument("--splits", type=int, default=10)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    parts[options.part](options)


if __name__ == "__main__":
    main()
