import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import load_breast_cancer
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

import quadric as q


def wilks(X, y):
    X, y = np.asarray(X, float), np.asarray(y)
    within = np.vstack([X[y == k] - X[y == k].mean(axis=0) for k in np.unique(y)])
    total = X - X.mean(axis=0)
    return np.exp(np.linalg.slogdet(within.T @ within)[1] - np.linalg.slogdet(total.T @ total)[1])


def test_iris_enters_in_the_published_order_with_the_partial_f_of_rs_anova(iris):
    steps = q.StepwiseSelector(3).fit(*iris).steps_
    assert [step.column for step in steps] == [2, 1, 3]
    assert_allclose([step.wilks for step in steps], [0.05863, 0.03688, 0.02498], atol=5e-6)
    assert_allclose([step.F for step in steps], [1180.16118, 43.03545, 34.56869], rtol=1e-6)
    assert steps[2].p_value == pytest.approx(5.2963e-13, rel=1e-4)


@pytest.mark.parametrize("direction", ["forward", "backward"])
def test_every_step_is_the_best_one_by_determinants(direction):
    X, y = load_breast_cancer(return_X_y=True)
    selector = q.StepwiseSelector(12, direction=direction).fit(X, y)
    chosen = set() if direction == "forward" else set(range(30))
    for step in selector.steps_:
        moves = set(range(30)) - chosen if step.entered else chosen
        after = {column: wilks(X[:, sorted(chosen ^ {column})], y) for column in moves}
        assert step.column == min(after, key=after.get)
        assert step.wilks == pytest.approx(after[step.column], rel=1e-7)
        chosen = chosen ^ {step.column}
    assert sorted(chosen) == selector.get_support(indices=True).tolist()
    assert len(chosen) == 12
    assert not all(step.entered for step in selector.steps_)


def test_a_column_that_later_ones_make_idle_leaves_again(rng):
    y = np.arange(600) % 2
    parts = rng.normal(size=(600, 2)) + y[:, None]
    X = np.column_stack([parts.sum(axis=1) + 0.8 * rng.normal(size=600), parts])
    selector = q.StepwiseSelector().fit(X, y)
    assert [step.entered for step in selector.steps_ if step.column == 0] == [True, False]
    assert selector.get_support().tolist() == [False, True, True]


@pytest.mark.parametrize("direction", ["forward", "backward"])
def test_a_category_moves_whole(complete_penguins, direction):
    X, y = complete_penguins
    selector = q.StepwiseSelector(5, direction=direction).fit(X, y)
    kept = selector.transform(X)
    assert "island" in kept
    assert selector.steps_[-1].wilks == pytest.approx(
        wilks(pd.get_dummies(kept, drop_first=True), y)
    )


def test_many_levels_of_noise_do_not_outrank_a_weak_real_column(rng):
    y = np.arange(400) % 2
    X = pd.DataFrame({"noise": rng.integers(0, 50, 400), "real": rng.normal(size=400) + 0.5 * y})
    assert wilks(pd.get_dummies(X["noise"], drop_first=True), y) < wilks(X[["real"]], y)
    assert q.StepwiseSelector(categorical="noise").fit(X, y).order_.tolist() == [1]


def test_a_pipeline_takes_a_table_with_text_gaps_and_identifiers(penguins):
    X, y = penguins
    X.insert(0, "id", [f"bird {at}" for at in range(len(X))])
    pipeline = make_pipeline(q.StepwiseSelector(), q.AutoDiscriminant()).fit(X, y)
    names = pipeline[0].get_feature_names_out().tolist()
    assert {"island", "bill_length_mm"} <= set(names) <= set(X) - {"id"}
    assert pickle.loads(pickle.dumps(pipeline)).score(X[X.columns[::-1]], y) > 0.98
    assert pipeline[0].transform(pl.from_pandas(X)).columns == names


def test_a_copy_never_joins_its_original_and_a_perfect_column_comes_first(iris):
    X, y = iris
    assert not {2, 4} <= set(q.StepwiseSelector(4).fit(np.c_[X, 3 * X[:, 2]], y).order_)
    assert q.StepwiseSelector(2).fit(np.c_[X, y], y).order_[0] == 4


def test_the_real_columns_of_a_wide_table_are_found(rng):
    X, y = rng.normal(size=(100, 20_000)), np.arange(100) % 2
    X[:, [7, 1500]] += 2 * y[:, None]
    assert sorted(q.StepwiseSelector().fit(X, y).order_) == [7, 1500]


def test_noise_gets_in_about_as_often_as_alpha(rng):
    y, selector = np.arange(60) % 2, q.StepwiseSelector(alpha=0.2)
    tables = (np.c_[rng.normal(size=60) + 4 * y, rng.normal(size=(60, 19))] for _ in range(150))
    assert 0.08 < np.mean([len(selector.fit(X, y).order_) > 1 for X in tables]) < 0.28
    with pytest.warns(q.QuadricWarning, match="better than chance"):
        assert len(q.StepwiseSelector().fit(rng.normal(size=(60, 20)), y).order_) == 1


@pytest.mark.parametrize(
    ("parameters", "cause"),
    [
        ({"n_features": 0}, "positive whole number"),
        ({"n_features": 31}, "has 30 whose values vary"),
        ({"n_features": 20}, "more than 10 together"),
        ({"direction": "backward"}, "Select forward"),
        ({"direction": "up"}, '"forward", "backward"'),
        ({"alpha": 2}, "between 0 and 1"),
    ],
)
def test_an_impossible_selection_is_refused_with_its_cause(rng, parameters, cause):
    with pytest.raises(q.InputError, match=cause):
        q.StepwiseSelector(**parameters).fit(rng.normal(size=(12, 30)), np.arange(12) % 2)


def test_the_selector_keeps_scikit_learns_conventions():
    results = check_estimator(q.StepwiseSelector(), on_fail=None, on_skip=None)
    assert [each["check_name"] for each in results if each["status"] == "failed"] == []
