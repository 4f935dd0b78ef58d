"""Whether the default model flatters itself or decays, on a folder of CSV files.

    python benchmarks/honesty.py FOLDER [--only reported|copies|updates|absent|single] [--each]

The files and the folds are those of quality.py. Cells are means over the files.
"""

import argparse
import pickle
import warnings
from functools import reduce
from pathlib import Path

import numpy as np
from quality import read, splits

import quadric as q

NOISE_SEEDS = 200
FIRST_ROWS, UPDATES = 20, 360


def figures(probabilities, y, weights=None):
    """Error and log-loss."""
    own = np.maximum(probabilities[np.arange(len(y)), y], 1e-15)
    return np.average([probabilities.argmax(axis=1) != y, -np.log(own)], axis=1, weights=weights)


def tested(model, X, y):
    return figures(model.predict_proba(X), y)


def reported_and_true(X, y, train, test, weights=None):
    """The held-out error, then the error and log-loss on the test rows."""
    shares = np.bincount(y[np.unique(train)]) / len(np.unique(train))
    model = q.AutoDiscriminant(priors=shares).fit(X[train], y[train], weights)
    # The training rows may have other class shares than the test rows.
    each = np.ones(len(train)) if weights is None else weights
    back = each * (np.bincount(y[test]) / np.bincount(y[train], each))[y[train]]
    held_out = model.leave_one_out(X[train], y[train], weights)
    return [figures(held_out, y[train], back)[0], *tested(model, X[test], y[test])]


def reported(X, y):
    """Reported error, then error and log-loss on unseen rows."""
    sizes = {"Full": None, "10 rows per class": 10}
    return {
        size: np.mean([reported_and_true(X, y, *fold) for fold in splits(y, per_class)], axis=0)
        for size, per_class in sizes.items()
    }


def copies(X, y):
    """Reported error, then error and log-loss on unseen rows."""
    rng, results = np.random.default_rng(0), {}
    for train, test in list(splits(y, None))[:2]:
        classes = [train[y[train] == k] for k in np.unique(y)]
        most = max(map(len, classes))
        drawn = [np.r_[rows, rng.choice(rows, 2 * most - len(rows))] for rows in classes]
        cases = {
            "As they are": (train, None),
            "Each row twice": (np.tile(train, 2), None),
            "A weight of 100": (train, np.full(len(train), 100.0)),
            "Oversampled to twice the largest class": (np.concatenate(drawn), None),
            "Survey weights": (train, 1000 * rng.lognormal(0, 0.7, len(train))),
        }
        for name, (rows, weights) in cases.items():
            results.setdefault(name, []).append(reported_and_true(X, y, rows, test, weights))
    return {name: np.mean(each, axis=0) for name, each in results.items()}


def through_a_file(model):
    return pickle.loads(pickle.dumps(model))


def updates(X, y):
    """Error and log-loss."""
    train, test = next(splits(y, None))
    first = np.concatenate([train[y[train] == k][:2] for k in np.unique(y)])
    train = np.r_[first, train[~np.isin(train, first)]][: FIRST_ROWS + UPDATES]
    test = np.setdiff1d(np.arange(len(y)), train)[:: max(1, len(y) // 2000)]
    classes = [train[y[train] == k] for k in np.unique(y)]

    def updated(model, rows):
        return through_a_file(model.partial_fit(X[rows], y[rows]))

    by_row = [train[:FIRST_ROWS], *train[FIRST_ROWS:, None]]
    models = {
        "One fit": q.AutoDiscriminant().fit(X[train], y[train]),
        "The first rows alone": updated(q.AutoDiscriminant(), by_row[0]),
        "Row by row": reduce(updated, by_row, q.AutoDiscriminant()),
        "Class by class": reduce(updated, classes, q.AutoDiscriminant()),
        "A file per class, merged": reduce(
            q.AutoDiscriminant.merge, (updated(q.AutoDiscriminant(), rows) for rows in classes)
        ),
    }
    return {name: tested(model, X[test], y[test]) for name, model in models.items()}


def absent(X, y):
    """Error and log-loss with 50%, 75%, 90% and 99% of the columns absent."""
    (train, test), rng, results = next(splits(y, None)), np.random.default_rng(0), []
    train, test, width = train[:1000], rng.permutation(test)[:300], X.shape[1]
    models = [each().fit(X[train], y[train]) for each in (q.AutoDiscriminant, q.LinearDiscriminant)]
    for share in (0.5, 0.25, 0.1, 0.01) * 3:
        kept = rng.permutation(width) < max(1, int(share * width))
        refit = q.AutoDiscriminant().fit(X[train][:, kept], y[train])
        results.append([tested(each, np.where(kept, X[test], np.nan), y[test]) for each in models])
        results[-1].append(tested(refit, X[test][:, kept], y[test]))
    names = "The default model", "The linear model", "A refit on the columns that are left"
    return dict(zip(names, np.mean(results, axis=0), strict=True))


def single(X, y):
    """Error and log-loss from one row per class, on classes of equal weight."""
    classes, weights = y.max() + 1, 1 / np.bincount(y)[y]
    results = []
    for train, test in splits(y, 1):
        model = q.AutoDiscriminant().fit(X[train], y[train])
        results.append(figures(model.predict_proba(X[test]), y[test], weights[test]))
    return {
        "The default model": np.mean(results, axis=0),
        "Guessing": np.array([1 - 1 / classes, np.log(classes)]),
    }


def reported_on_noise(seed):
    X, y = np.random.default_rng(seed).normal(size=(40, 30)), np.arange(40) % 2
    return figures(q.AutoDiscriminant().leave_one_out(X, y), y)[0]


def shown(values):
    return ", ".join([*(f"{error:.1%}" for error in values[:-1]), f"{values[-1]:.3f}"])


def main():
    checks = {check.__name__: check for check in (reported, copies, updates, absent, single)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", choices=checks)
    parser.add_argument("--each", action="store_true", help="also print each file's figures")
    options = parser.parse_args()
    tables = {path.stem: read(path, False) for path in sorted(options.folder.glob("*.csv"))}
    warnings.simplefilter("ignore")
    for check in [checks[options.only]] if options.only else checks.values():
        results = []
        for name, (X, y) in tables.items():
            results.append(check(X, y))
            if options.each:
                print(name, *map(shown, results[-1].values()), sep=" | ", flush=True)
        print(f"\n| {check.__name__.capitalize()} | {check.__doc__[:-1]} |\n|---|---|")
        for case in results[0]:
            print(f"| {case} | {shown(np.mean([each[case] for each in results], axis=0))} |")
        if check is reported:
            noise = np.mean([reported_on_noise(seed) for seed in range(NOISE_SEEDS)])
            print(f"| Noise: 40 rows, 30 features, {NOISE_SEEDS} seeds | {noise:.1%}, 50.0% |")


if __name__ == "__main__":
    main()
