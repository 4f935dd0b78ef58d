"""The flexible model beside gradient boosting, a forest, an SVM and R's mixtures.

    python benchmarks/peers.py FOLDER... [--models A,B] [--folds N] [--per-class N] [--each]

Each file's last column is the label; text columns are categories and empty cells are gaps. Classes
of under five rows are dropped. Of four stratified folds, one is run above 4,000 rows and two above
1,200, with at most 3,000 training rows. Peers run at their defaults on one thread, with indicators
for categories. Times are CPU seconds to fit and predict; MclustDA's include starting R.
"""

import argparse
import json
import resource
import subprocess
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from quality import MOST_ROWS, measure
from sklearn.base import BaseEstimator
from sklearn.ensemble import RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.model_selection import StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from threadpoolctl import threadpool_limits

import quadric as q

MCLUST = """
setTimeLimit(cpu = 30); suppressMessages(library(mclust)); set.seed(0)
read <- function(name) as.matrix(read.table(name))
X <- read("X"); varies <- apply(X, 2, sd) > 0
fit <- MclustDA(X[, varies], read("y")[, 1], verbose = FALSE)
write.table(predict(fit, read("new")[, varies])$z, "z", row.names = FALSE, col.names = FALSE)
"""


class MclustDA(BaseEstimator):
    """R's, at its defaults. It counts as refusing a set that takes it over 30 seconds."""

    def fit(self, X, y):
        self.training_ = X, y
        return self

    def predict_proba(self, X):
        with tempfile.TemporaryDirectory() as folder:
            for name, values in zip(("X", "y", "new"), (*self.training_, X), strict=True):
                np.savetxt(Path(folder, name), values)
            # R's own limit cannot interrupt mclust's compiled code.
            command = ["timeout", "60", "Rscript", "-e", MCLUST]
            done = subprocess.run(command, cwd=folder, capture_output=True)
            if done.returncode:
                raise ValueError(done.stderr.decode())
            return np.loadtxt(Path(folder, "z"))


def lightgbm():
    from lightgbm import LGBMClassifier

    return LGBMClassifier(n_jobs=1, verbose=-1)


def catboost():
    from catboost import CatBoostClassifier

    return CatBoostClassifier(thread_count=1, verbose=0, allow_writing_files=False)


def standardised(model):
    return make_pipeline(SimpleImputer(strategy="median"), StandardScaler(), model)


OURS = {"flexible": lambda: q.FlexibleDiscriminant(), "auto": lambda: q.AutoDiscriminant()}
PEERS = {
    "lightgbm": lightgbm,
    "forest": lambda: RandomForestClassifier(random_state=0),
    "svm": lambda: standardised(SVC(probability=True, random_state=0)),
    "catboost": catboost,
    "mclust": lambda: standardised(MclustDA()),
}


def read(path):
    """The features as a frame, and the labels as codes."""
    table = pd.read_csv(path)
    label = table.columns[-1]
    table = table[table.groupby(label)[label].transform("size") >= 5]
    return table.iloc[:, :-1], pd.factorize(table[label])[0]


def splits(y, per_class=None):
    rng, count = np.random.default_rng(0), 1 if len(y) > 4000 else 2 if len(y) > 1200 else 4
    for train, test in list(StratifiedKFold(4, shuffle=True, random_state=0).split(y, y))[:count]:
        train = rng.permutation(train)
        if per_class:
            train = np.concatenate([train[y[train] == k][:per_class] for k in np.unique(y)])
        yield train[:MOST_ROWS], test


def cpu_seconds():
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def figures(name, frame, y, folds):
    """The model's mean error, log-loss and CPU seconds over the folds."""
    model, results = (OURS | PEERS)[name](), []
    X = frame if name in OURS else pd.get_dummies(frame).to_numpy(float)
    for train, test in folds:
        start = cpu_seconds()
        with threadpool_limits(1):
            error, loss, _ = measure(model, X, y, train, test)
        results.append((error, loss, cpu_seconds() - start))
        if np.isnan(error):
            break
    return np.mean(results, axis=0).tolist()


def remembered(cache, key, compute):
    """`compute()`, unless the folder `cache` has its result."""
    if cache is None:
        return compute()
    if not (path := cache / f"{key}.json").exists():
        path.write_text(json.dumps(compute()))
    return json.loads(path.read_text())


def cell(error, loss, seconds):
    return f"{error:.1%} / {loss:.3f} / {seconds:.3f} s"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", nargs="+", type=Path, help="folders of CSV files, or files")
    parser.add_argument("--models", default=",".join(OURS | PEERS))
    parser.add_argument("--folds", type=int, default=4, help="run at most so many folds")
    parser.add_argument("--per-class", type=int, help="train on so many rows of each class")
    parser.add_argument("--each", action="store_true", help="also print each file's figures")
    parser.add_argument("--cache", type=Path, help="a folder that keeps the peers' results")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    files = [f for p in options.paths for f in (sorted(p.glob("*.csv")) if p.is_dir() else [p])]
    tables, results = {path.stem: read(path) for path in files}, {}
    for name in options.models.split(","):
        results[name] = np.empty((len(tables), 3))
        for at, (stem, (frame, y)) in enumerate(tables.items()):
            folds = list(splits(y, options.per_class))[: options.folds]
            results[name][at] = remembered(
                options.cache if name in PEERS else None,
                f"{name}-{stem}-{len(folds)}-{options.per_class}",
                lambda job=(name, frame, y, folds): figures(*job),
            )
            if options.each:
                print(f"{stem}, {name}: {cell(*results[name][at])}", flush=True)
    first, ours = next(iter(results.items()))
    print(f"| Model | Sets | Error / log-loss / time | {first} on those | Its log-loss is lower |")
    print("|---|---|---|---|---|")
    for name, theirs in results.items():
        ran = ~np.isnan(theirs[:, 0])
        means = " | ".join(cell(*each[ran].mean(axis=0)) for each in (theirs, ours))
        print(f"| {name} | {ran.sum()} | {means} | {(ours[:, 1] < theirs[:, 1]).sum()} |")


if __name__ == "__main__":
    main()
