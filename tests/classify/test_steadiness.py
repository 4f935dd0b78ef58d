"""The default model with lone rows and classes, few cells, rare flags and many levels."""

import pickle
from functools import reduce

import numpy as np
import pandas as pd
import pytest
from scipy import special
from sklearn.datasets import load_breast_cancer, load_digits
from sklearn.metrics import log_loss

import quadric as q


def loss(model, X, y):
    return log_loss(y, model.predict_proba(X))


def through_a_file(model, X, y):
    """A pickle holds the same record as a model file."""
    return pickle.loads(pickle.dumps(model.partial_fit(X, y)))


def test_row_by_row_through_a_file_it_ends_far_nearer_to_one_fit_than_to_its_start(rng):
    X, y = load_breast_cancer(return_X_y=True)
    train, rest = np.split(rng.permutation(len(y)), [150])
    model, test = q.AutoDiscriminant().fit(X[train[:20]], y[train[:20]]), (X[rest], y[rest])
    start, whole = loss(model, *test), q.AutoDiscriminant().fit(X[train], y[train])
    for row in train[20:, None]:
        model = through_a_file(model, X[row], y[row])
    assert model.score(*test) > whole.score(*test) - 0.015
    assert loss(model, *test) - loss(whole, *test) < (start - loss(whole, *test)) / 3


@pytest.mark.parametrize("merged", [False, True])
def test_class_by_class_through_files_it_ends_near_one_fit(merged):
    X, y = load_digits(return_X_y=True)
    test, classes = (X[600:], y[600:]), [np.flatnonzero(y[:600] == k) for k in range(10)]
    classes = [(X[rows], y[rows]) for rows in classes]
    if merged:
        files = (through_a_file(q.AutoDiscriminant(), *each) for each in classes)
        model = reduce(q.AutoDiscriminant.merge, files)
    else:
        model = reduce(
            lambda so_far, each: through_a_file(so_far, *each), classes, q.AutoDiscriminant()
        )
    whole = q.AutoDiscriminant().fit(X[:600], y[:600])
    assert model.score(*test) > whole.score(*test) - 0.025
    assert loss(model, *test) < 1.35 * loss(whole, *test)


def test_two_telling_cells_among_hundreds_of_gaps_decide_a_row(rng):
    y = (np.arange(640) % 7 == 0) * 1
    X = rng.normal(size=(640, 200)) + 8 * y[:, None]
    model, sparse = q.AutoDiscriminant().fit(X[:40], y[:40]), np.full((600, 200), np.nan)
    sparse[:, :2] = X[40:, :2]
    assert model.score(sparse, y[40:]) == 1
    refit = q.AutoDiscriminant().fit(X[:40, :2], y[:40])
    assert loss(model, sparse, y[40:]) < 1.25 * loss(refit, X[40:, :2], y[40:])


@pytest.mark.kinds("auto", "bayes")
@pytest.mark.parametrize("inverted", [False, True])
@pytest.mark.parametrize(
    ("rows", "forgetting"), [(3000, None), (1100, 0.99), (3100, 0.99), (80_000, 0.99)]
)
def test_an_irrelevant_flag_that_is_seldom_set_decides_nothing(
    make, rows, forgetting, inverted, rng
):
    y = np.arange(rows + 500) % 2
    X = rng.normal(size=(len(y), 5)) * (1 + y[:, None] / 2) + 1.6 * y[:, None]
    X[:, 0] = np.isin(np.arange(len(y)), [10, 20]) ^ inverted
    model, new = make(forgetting=forgetting).fit(X[:rows], y[:rows]), X[rows:].copy()
    quiet = loss(model, new, y[rows:])
    new[:, 0] = not inverted
    assert loss(model, new, y[rows:]) < 1.5 * quiet


@pytest.mark.kinds("auto", "bayes")
def test_a_rare_flag_that_tells_is_still_heeded(make, rng):
    y = np.arange(3000) % 2
    X = np.c_[rng.normal(size=3000), (rng.random(3000) < 0.1) * y]
    assert make().fit(X, y).predict_proba([[0, 1]])[0, 1] > 0.7


@pytest.mark.parametrize(("apart", "ceiling"), [(0, 1.05), (0.2, 1), (1, 0.6)])
def test_from_one_row_per_class_it_is_no_worse_than_guessing(apart, ceiling, rng):
    y = np.arange(1200) % 12
    X = rng.normal(size=(1200, 384)) + apart * rng.normal(size=(12, 384))[y]
    model = through_a_file(q.AutoDiscriminant(), X[:12], y[:12])
    assert loss(model, X[12:], y[12:]) < ceiling * np.log(12)


@pytest.mark.parametrize("how", ["one fit", "by class", "in groups"])
def test_a_category_of_many_levels_is_one_more_member(how, rng):
    zips, x = rng.integers(0, 300, 12_000), rng.normal(size=12_000)
    chances = special.expit(x + 1.5 * rng.normal(size=300)[zips])
    X, y = pd.DataFrame({"x": x, "zip": zips}), rng.random(12_000) < chances
    model, train = q.AutoDiscriminant(categorical=["zip"]), np.arange(12_000) < 9000
    if how == "by class":
        for rows in (train & y, train & ~y):
            model = through_a_file(model, X[rows], y[rows])
    else:
        model.fit(X[train], y[train], groups=np.arange(9000) // 3 if how == "in groups" else None)
    assert loss(model, X[~train], y[~train]) < 1.1 * log_loss(y[~train], chances[~train])
    assert "many levels" in model.describe()
