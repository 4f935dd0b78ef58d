"""The estimators as scikit-learn and its users expect them."""

import copy
import multiprocessing
import pickle
import sys
import threading
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import quadric as q
from quadric.families.regularised import Quadratic
from quadric.moments.statistics import Statistics

NAMES = ["a", "b", "c", "d"]


# The checks want an outlier among rows whose least p-value is 0.03, so alpha is 0.05 here.
@pytest.mark.parametrize(
    "estimator",
    [
        q.AutoDiscriminant(),
        q.QuadraticDiscriminant(),
        q.LinearDiscriminant(),
        q.BayesianDiscriminant(),
        q.NaiveBayes(),
        q.NearestMean(),
        q.GaussianDetector(alpha=0.05),
    ],
    ids=repr,
)
def test_scikit_learns_checks_pass(estimator):
    results = check_estimator(estimator, on_fail=None, on_skip=None)
    assert len(results) > 40
    assert [(r["check_name"], r["exception"]) for r in results if r["status"] == "failed"] == []


def test_they_work_in_a_pipeline_and_a_search(wine):
    steps = make_pipeline(StandardScaler(), q.LinearDiscriminant(), q.QuadraticDiscriminant())
    search = GridSearchCV(steps, {"lineardiscriminant__n_components": [1, 2]}, n_jobs=2).fit(*wine)
    assert search.best_params_ == {"lineardiscriminant__n_components": 2}
    assert search.best_score_ > 0.95


def memory_map(X, folder):
    np.save(folder / "rows.npy", X)
    return np.load(folder / "rows.npy", mmap_mode="r")


TABLES = {
    "list": lambda X, _: X.tolist(),
    "list with None": lambda X, _: np.where(np.isnan(X), None, X).tolist(),
    "masked": lambda X, _: np.ma.masked_array(np.nan_to_num(X), np.isnan(X)),
    "pandas": lambda X, _: pd.DataFrame(X, columns=NAMES),
    "nullable": lambda X, _: pd.DataFrame(X, columns=NAMES).astype({"a": "Int64", "b": "Float32"}),
    "arrow-backed": lambda X, _: pd.DataFrame(X, columns=NAMES).convert_dtypes(
        dtype_backend="pyarrow"
    ),
    "objects": lambda X, _: pd.DataFrame(X, columns=NAMES).astype({"a": object}),
    "polars": lambda X, _: pl.DataFrame(X, NAMES).fill_nan(None).cast({"a": pl.Int32}),
    "arrow": lambda X, _: pa.table([pa.array(c, from_pandas=True) for c in X.T], NAMES),
    "memory map": memory_map,
    "sparse": lambda X, _: sparse.coo_array(X),
}


@pytest.mark.kinds("auto", "quadratic")
@pytest.mark.parametrize("copies", [1, 150])
@pytest.mark.parametrize("table", TABLES.values(), ids=TABLES)
def test_every_kind_of_table_gives_the_arrays_result(make, table, copies, iris, tmp_path):
    X, y = np.tile(np.rint(10 * iris[0]), (copies, 1)), np.tile(iris[1], copies)
    X[3, 0] = X[77, 1] = np.nan
    given = table(X, tmp_path)
    np.testing.assert_allclose(
        make().fit(given, y).predict_proba(given), make().fit(X, y).predict_proba(X), atol=1e-8
    )


LABELS = {
    "text": lambda y: np.array(["x", "y", "z"])[y],
    "list": lambda y: [["007", "1.0", "NA"][k] for k in y],
    "wide integers": lambda y: (y - 1) * 10**12,
    "sparse integers": lambda y: (y * 50).astype(np.uint8),
    "fractions": lambda y: y + 0.5,
    "booleans": lambda y: y > 0,
    "dates": lambda y: np.datetime64("2020-01-01") + y,
    "pandas text": lambda y: pd.Series(np.array(["x", "y", "z"])[y]),
    "categorical": lambda y: pd.Series(pd.Categorical.from_codes(y, ["z", "x", "y", "unused"])),
    "nullable": lambda y: pd.Series(y, dtype="Int64"),
    "polars": lambda y: pl.Series(np.array(["x", "y", "z"])[y]),
    "arrow": lambda y: pa.chunked_array(
        [pa.array(np.array(["x", "y", "z"])[y]).dictionary_encode()]
    ),
}


@pytest.mark.parametrize("labels", LABELS.values(), ids=LABELS)
def test_labels_of_any_type_come_back_as_given(labels, iris, tmp_path):
    X, y = iris[0], labels(iris[1])
    model = q.AutoDiscriminant().fit(X[:120], y[:120]).partial_fit(X[120:], y[120:])
    q.save(model, tmp_path / "model")
    predicted = q.load(tmp_path / "model").predict(X)
    assert model.classes_.tolist() == sorted(set(np.asarray(y).tolist()))
    assert np.mean(predicted == np.asarray(y)) == model.score(X, y) > 0.95


def test_a_rare_label_among_many_rows_is_found(rng):
    for labels in (np.array(["a", "b", "rare"]), np.array([0, 2, 1])):
        y = np.arange(50_000) % 2
        y[12_345] = 2
        model = q.NaiveBayes().fit(rng.normal(size=(len(y), 1)), labels[y])
        assert dict(zip(model.classes_, model.class_count_, strict=True))[labels[2]] == 1


def test_columns_are_matched_by_name(make, iris):
    table, y = pd.DataFrame(iris[0], columns=NAMES), iris[1]
    expected, turned = make().fit(table, y).predict_proba(table), table[NAMES[::-1]]
    first = make().fit(table[::2], y[::2])
    merged = first.merge(make().fit(turned[1::2], y[1::2]))
    assert merged.predict_proba(turned.assign(note="text")) == pytest.approx(expected, abs=1e-7)
    assert first.partial_fit(turned[1::2], y[1::2]).predict_proba(table) == pytest.approx(
        expected, abs=1e-7
    )


def test_costs_give_the_decision_of_least_risk(make, iris):
    X, y = iris
    costs = np.array([[0, 1, 1], [1, 0, 50], [1, 1, 0]])
    model = make(costs={(1, 2): 50}).fit(X, y)
    assert (model.predict(X) == (model.predict_proba(X) @ costs).argmin(axis=1)).all()
    assert (model.predict(X) == make(costs=costs).fit(X, y).predict(X)).all()
    assert np.sum(model.predict(X) == 1) > np.sum(make().fit(X, y).predict(X) == 1)


def test_a_reject_threshold_gives_undecided(make, iris):
    model = make(reject=0.9, undecided="undecided").fit(*iris)
    probabilities = model.predict_proba(iris[0])
    expected = [p.argmax() if p.max() >= 0.9 else "undecided" for p in probabilities]
    assert model.predict(iris[0]).tolist() == expected
    assert "undecided" in expected


def test_priors_and_costs_change_on_a_loaded_model(make, iris, tmp_path):
    q.save(make().fit(*iris), tmp_path / "model")
    model = q.load(tmp_path / "model")
    before = np.diff(model.decision_function(iris[0]))
    model.set_params(priors={0: 1, 1: 2, 2: 8})
    assert np.diff(model.decision_function(iris[0])) - before == pytest.approx(
        np.tile(np.log([2, 4]), (150, 1))
    )
    model.costs = [[0, 0, 0], [0, 0, 0], [1, 1, 0]]
    assert (model.predict(iris[0][50:]) == 2).all()


def test_declared_classes_have_probability_zero_until_they_have_rows(make, iris):
    X, y = iris
    model = make().partial_fit(X[50:], y[50:], classes=[0, 1, 2])
    expected = np.c_[np.zeros(150), make().fit(X[50:], y[50:]).predict_proba(X)]
    assert model.predict_proba(X) == pytest.approx(expected, abs=1e-7)
    assert model.partial_fit(X[:50], y[:50]).predict_proba(X) == pytest.approx(
        make().fit(X, y).predict_proba(X), abs=1e-7
    )


def test_copies_and_pickles_predict_alike_and_learn_apart(make, iris):
    X, y = iris
    model = make().fit(X[::2], y[::2])
    before = model.predict_proba(X)
    for other in (copy.copy(model), copy.deepcopy(model), pickle.loads(pickle.dumps(model))):
        assert other.predict_proba(X) == pytest.approx(before, abs=1e-12)
        assert other.partial_fit(X[1:2], y[1:2]).class_count_.sum() == 76
    assert model.class_count_.sum() == 75


def test_a_clean_fit_warns_of_nothing(make, iris):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert make().fit(*iris).notes_ == []


def with_cell(X, value):
    table = pd.DataFrame(X, columns=NAMES).astype({"c": type(value)})
    table.loc[7, "c"] = value
    return table


BAD = {
    'Row 7, column "c" is infinite': lambda m, X, y: m.partial_fit(with_cell(X, np.inf), y),
    'column "c" is infinite': lambda m, X, y: m.predict(with_cell(X, -np.inf)),
    'Column "c" is not a table of numbers.*n/d': lambda m, X, y: m.fit(with_cell(X, "n/d"), y),
    "Row 3 has weight -1": lambda m, X, y: m.fit(X, y, np.where(np.arange(150) == 3, -1, 1)),
    "only one class": lambda m, X, y: m.fit(X[:50], y[:50]),
    "no rows": lambda m, X, y: m.fit(X[:0], y[:0]),
    "150 rows, but y has 149": lambda m, X, y: m.partial_fit(X, y[1:]),
    "3 features, but quadric is expecting 4": lambda m, X, y: m.predict(X[:, :3]),
    'no column "d". Did you mean "D"': lambda m, X, y: m.predict(
        pd.DataFrame(X, columns=[*"abcD"])
    ),
    "continuous": lambda m, X, y: m.fit(X, X[:, 0]),
    "nearly all distinct": lambda m, X, y: m.fit(X, np.arange(150)),
    "are text, but the model's labels": lambda m, X, y: m.partial_fit(X, y.astype(str)),
    "too large": lambda m, X, y: m.partial_fit(X * 1e200, y),
    'only one of the models has "d", "e"': lambda m, X, y: m.merge(
        copy.copy(m).fit(pd.DataFrame(X, columns=[*"abce"]), y)
    ),
    "with a detector": lambda m, X, y: m.merge(q.GaussianDetector().fit(X)),
}


@pytest.mark.kinds("auto", "linear", "naive")
@pytest.mark.parametrize("cause", BAD)
def test_bad_input_names_its_cause_and_changes_nothing(make, cause, iris):
    X, y = iris
    model = make().fit(pd.DataFrame(X, columns=NAMES), y)
    before = model.predict_proba(X)
    with pytest.raises(q.InputError, match=cause):
        BAD[cause](model, X, y)
    assert (model.predict_proba(X) == before).all()


@pytest.mark.parametrize(
    "model",
    [
        q.QuadraticDiscriminant(pooling=2),
        q.QuadraticDiscriminant(shrinkage="some"),
        q.QuadraticDiscriminant(divisor="n"),
        q.LinearDiscriminant(n_components=3),
        q.BayesianDiscriminant(prior=[0.5, 0.5]),
        q.NaiveBayes(priors=[0.5, 0.5]),
        q.NaiveBayes(priors={0: 1}),
        q.NaiveBayes(priors=[1, 1, -1]),
        q.NaiveBayes(costs=[[0, 1], [1, 0]]),
        q.NaiveBayes(reject=2),
        q.NaiveBayes(forgetting=0),
        q.GaussianDetector(alpha=5),
    ],
    ids=repr,
)
def test_a_bad_parameter_is_named_and_leaves_the_model_unfitted(model, iris):
    with pytest.raises(q.InputError, match=repr(model).split("(")[1].split("=")[0]):
        model.fit(*iris)
    with pytest.raises(NotFittedError, match="Call fit"):
        model.predict(iris[0])


@pytest.mark.parametrize(
    ("classes", "width", "cause"),
    [(2, 20_000, "limit of 16,384"), (2000, 2000, "GiB"), (150_000, 1, "100,000 classes")],
)
def test_sizes_past_a_limit_are_refused_before_allocating(classes, width, cause):
    X = np.broadcast_to(0.0, (3 * classes, width))
    with pytest.raises(q.InputError, match=cause):
        q.QuadraticDiscriminant().fit(X, np.arange(len(X)) % classes)


def test_rows_given_one_by_one_count_at_once_in_every_use(make, iris, tmp_path):
    X, y = iris
    model, buffer = make().partial_fit(X[::2], y[::2]), np.empty((1, 4))
    for row in range(1, 150, 2):
        buffer[0] = X[row]
        model.partial_fit(buffer, y[[row]], classes=[0, 1, 2])
        twin = copy.copy(model) if row == 99 else None
        with pytest.raises(q.InputError, match="infinite"):
            model.partial_fit(buffer * np.inf, y[[row]])
        assert twin is None or twin.class_count_.sum() == 125
    assert model.predict_proba(X) == pytest.approx(make().fit(X, y).predict_proba(X), abs=1e-7)
    assert model.partial_fit(X[:1], y[:1]).fit(X, y).class_count_.sum() == 150


class Flavoured(q.LinearDiscriminant):
    def __init__(self, flavour=1, shrinkage=0.0):
        super().__init__(shrinkage)
        self.flavour = flavour


def test_a_subclass_keeps_its_own_parameters(iris):
    model = clone(Flavoured(flavour=7, shrinkage=0.5))
    assert model.get_params() == {"flavour": 7, "shrinkage": 0.5}
    merged = model.fit(*iris).merge(model)
    assert (type(merged), merged.flavour) == (Flavoured, 7)
    expected = q.LinearDiscriminant(0.5).fit(*iris).predict_proba(iris[0])
    assert model.predict_proba(iris[0]) == pytest.approx(expected)


@pytest.mark.parametrize(
    "merge",
    [
        lambda X, y, a, b: (
            q.NaiveBayes(forgetting=a).fit(X, y).merge(q.NaiveBayes(forgetting=b).fit(X, y))
        ),
        lambda X, y, a, b: (
            q.GaussianDetector(forgetting=a).fit(X).merge(q.GaussianDetector(forgetting=b).fit(X))
        ),
        lambda X, y, a, b: q.Moments.of(X, forgetting=a) + q.Moments.of(X, forgetting=b),
    ],
    ids=["classifier", "detector", "moments"],
)
def test_a_merge_keeps_the_first_sides_forgetting_and_refuses_two_factors(merge, iris):
    assert merge(*iris, 0.99, None).forgetting == merge(*iris, 0.99, 0.99).forgetting == 0.99
    assert merge(*iris, None, 0.99).forgetting in (None, 1)
    with pytest.raises(q.InputError, match=r"different forgetting: 0\.9 and 0\.99"):
        merge(*iris, 0.9, 0.99)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize(("owner", "step"), [(Statistics, "of"), (Quadratic, "estimate")])
@pytest.mark.skipif(sys.platform != "linux", reason="forking is safe only on Linux")
def test_a_child_that_is_forked_while_another_thread_fits_can_fit(iris, monkeypatch, owner, step):
    X, y = iris
    model = q.QuadraticDiscriminant().partial_fit(X, y).partial_fit(X[:1], y[:1])
    inside, leave, usual = threading.Event(), threading.Event(), getattr(owner, step)

    def stalled(*arguments, **options):
        if threading.current_thread() is rival:
            inside.set()
            leave.wait(60)
        return usual(*arguments, **options)

    monkeypatch.setattr(owner, step, stalled)
    rival = threading.Thread(target=model.predict, args=[X])
    child = multiprocessing.get_context("fork").Process(target=model.predict, args=[X], daemon=True)
    rival.start()
    assert inside.wait(60)
    child.start()
    child.join(30)
    leave.set()
    rival.join()
    assert (child.exitcode, model.class_count_.sum()) == (0, 151)
