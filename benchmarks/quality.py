"""Error and log-loss of the default model beside its peers, on a folder of CSV files.

    python benchmarks/quality.py FOLDER [--gaps | --tables] [--each]

Each file is a complete numeric table whose last column is the label. The protocol is stratified
5-fold cross-validation, with at most 3,000 training rows, and again with ten rows per class.

With --tables the files may have text and gaps. Classes of under five rows are dropped, and of four
folds two are run above 1,200 rows and one above 4,000. The peers get an indicator for each level.
"""

import argparse
import time
import warnings
from collections import defaultdict
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer, SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import quadric as q

MOST_ROWS = 3000
GAP_SHARE = 0.2


def gaussian_search(scoring):
    """A 5-fold search among scikit-learn's five Gaussian models."""
    models = [
        LinearDiscriminantAnalysis(),
        LinearDiscriminantAnalysis(solver="lsqr", shrinkage="auto"),
        QuadraticDiscriminantAnalysis(),
        QuadraticDiscriminantAnalysis(solver="eigen", shrinkage="auto"),
        GaussianNB(),
    ]
    return GridSearchCV(Pipeline([("model", models[0])]), {"model": models}, scoring=scoring, cv=5)


def complete_models():
    return {
        "`AutoDiscriminant`": q.AutoDiscriminant(),
        "`BayesianDiscriminant`": q.BayesianDiscriminant(),
        "scikit-learn LDA": LinearDiscriminantAnalysis(),
        "Search among its Gaussian models, for error": gaussian_search("accuracy"),
        "Search among its Gaussian models, for log-loss": gaussian_search("neg_log_loss"),
        "Standardised logistic regression": make_pipeline(
            StandardScaler(), LogisticRegression(max_iter=1000)
        ),
    }


def gap_models():
    models = {
        "`AutoDiscriminant`": q.AutoDiscriminant(),
        "`LinearDiscriminant`": q.LinearDiscriminant(),
        "`QuadraticDiscriminant`": q.QuadraticDiscriminant(),
    }
    # Unshrunk, scikit-learn's QDA refuses several of the usual sets.
    quadratic = QuadraticDiscriminantAnalysis(solver="eigen", shrinkage="auto")
    for filling, imputer in (("Mean", SimpleImputer()), ("Iterative", IterativeImputer())):
        models[f"{filling} imputation, LDA"] = make_pipeline(imputer, LinearDiscriminantAnalysis())
        models[f"{filling} imputation, shrunk QDA"] = make_pipeline(
            imputer, StandardScaler(), quadratic
        )
    return models


def table_models():
    def with_indicators(model):
        numbers = make_pipeline(SimpleImputer(add_indicator=True), StandardScaler())
        levels = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
        encode = make_column_transformer(
            (numbers, make_column_selector(dtype_include="number")), remainder=levels
        )
        return make_pipeline(encode, model)

    return {
        "`AutoDiscriminant`": q.AutoDiscriminant(),
        "scikit-learn LDA": with_indicators(LinearDiscriminantAnalysis()),
        "Standardised logistic regression": with_indicators(LogisticRegression(max_iter=1000)),
    }


def table_splits(y):
    return list(splits(y, None, folds=4))[: 1 if len(y) > 4000 else 2 if len(y) > 1200 else 4]


def splits(y, per_class, seed=0, folds=5):
    rng = np.random.default_rng(seed)
    for train, test in StratifiedKFold(folds, shuffle=True, random_state=seed).split(y, y):
        train = rng.permutation(train)
        if per_class:
            train = np.concatenate([train[y[train] == k][:per_class] for k in np.unique(y)])
        yield train[:MOST_ROWS], test


def measure(model, X, y, train, test):
    """Error, log-loss, and the seconds to fit and predict; NaN if the model refuses."""
    start = time.perf_counter()
    try:
        fitted = clone(model).fit(X.take(train, axis=0), y[train])
        probabilities = fitted.predict_proba(X.take(test, axis=0))
    except (ValueError, np.linalg.LinAlgError):
        return np.nan, np.nan, np.nan
    own = np.maximum(probabilities[np.arange(len(test)), y[test]], 1e-15)
    error = np.mean(probabilities.argmax(axis=1) != y[test])
    return error, -np.log(own).mean(), time.perf_counter() - start


def read(path, gaps):
    table = pd.read_csv(path)
    X, y = table.iloc[:, :-1].to_numpy(float, copy=True), pd.factorize(table.iloc[:, -1])[0]
    if gaps and not np.isnan(X).any():
        X[np.random.default_rng(0).random(X.shape) < GAP_SHARE] = np.nan
    return X, y


def read_table(path):
    table = pd.read_csv(path, keep_default_na=False, na_values=[""])
    labels = table.iloc[:, -1]
    table = table[labels.map(labels.value_counts()) >= 5]
    return table.iloc[:, :-1], pd.factorize(table.iloc[:, -1])[0]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", nargs="+", type=Path, help="folders of CSV files, or files")
    parser.add_argument("--gaps", action="store_true", help="remove 20%% of complete files' cells")
    parser.add_argument("--tables", action="store_true", help="the files have text and gaps")
    parser.add_argument("--each", action="store_true", help="also print each file's figures")
    parser.add_argument("--folds", type=int, default=5, help="how many of the five folds to run")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    models, sizes = complete_models(), {"Full": None, "10 rows per class": 10}
    if options.gaps or options.tables:
        models, sizes = gap_models() if options.gaps else table_models(), {"Full": None}
    files = [f for p in options.paths for f in (sorted(p.glob("*.csv")) if p.is_dir() else [p])]
    results = defaultdict(list)
    for path in files:
        X, y = read_table(path) if options.tables else read(path, options.gaps)
        for size, per_class in sizes.items():
            folds = list(table_splits(y) if options.tables else splits(y, per_class))[
                : options.folds
            ]
            for name, model in models.items():
                figures = np.mean([measure(model, X, y, *fold) for fold in folds], axis=0)
                results[name, size].append(figures)
                if options.each:
                    print(f"{path.stem}, {size}, {name}:", figures.round(4), flush=True)
    print(f"Means over {len(files)} files: error, log-loss, and seconds to fit and predict.\n")
    print(f"| Model | {' | '.join(sizes)} |\n|---|{'---|' * len(sizes)}")
    for name in models:
        means = (np.mean(results[name, size], axis=0) for size in sizes)
        print(f"| {name} | {' | '.join(f'{e:.1%}, {o:.3f}, {s:.3f} s' for e, o, s in means)} |")


if __name__ == "__main__":
    main()
