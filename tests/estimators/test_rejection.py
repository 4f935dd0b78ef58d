"""Rejected rows, among labels of every type and in scikit-learn's metrics."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.model_selection import StratifiedKFold, cross_val_predict, cross_validate

import quadric as q

DAYS = np.array(["2020-01-01", "2021-01-01"], "datetime64[ns]")
LABELS = {
    "integers": (np.array([0, 1]), -1),
    "signs": (np.array([-1, 1], np.int8), -2),
    "bytes": (np.array([3, 255], np.uint8), -1),
    "booleans": (np.array([False, True]), -1),
    "floats": (np.array([1, 2], np.float32), -1),
    "text": (np.array(["a", "b"]), "undecided"),
    "objects": (np.array(["a", "b"], object), "undecided"),
}
each_type = pytest.mark.parametrize(("classes", "rejected"), LABELS.values(), ids=LABELS)


@each_type
def test_a_rejected_row_gets_a_label_of_the_classes_kind(blobs, classes, rejected):
    X, codes = blobs
    model = q.LinearDiscriminant(reject=0.9).fit(X, classes[codes])
    expected = [classes[p.argmax()] if p.max() >= 0.9 else rejected for p in model.predict_proba(X)]
    assert model.predict(X).tolist() == expected
    assert rejected in expected


@each_type
def test_scorers_count_a_rejected_row_as_not_right(blobs, classes, rejected):
    X, codes = blobs
    y, model, folds = classes[codes], q.LinearDiscriminant(reject=0.9), StratifiedKFold(2)
    chances = cross_val_predict(model, X, y, cv=folds, method="predict_proba")
    right = chances[np.arange(len(y)), codes] >= 0.9
    names = ["accuracy", "balanced_accuracy", "recall_micro", "f1_macro", "matthews_corrcoef"]
    scores = cross_validate(model, X, y, cv=folds, scoring=names, error_score="raise")
    # The folds and the classes are of equal size, so these are one number.
    for name in names[:3]:
        assert scores[f"test_{name}"].mean() == pytest.approx(right.mean())
    assert cross_validate(model, X, y, cv=folds)["test_score"] == pytest.approx(
        scores["test_accuracy"]
    )
    predicted = cross_val_predict(model, X, y, cv=folds)
    table = metrics.confusion_matrix(y, predicted, labels=[*classes.tolist(), rejected])
    assert (table.trace(), table[:, -1].sum()) == (right.sum(), np.sum(chances.max(axis=1) < 0.9))


@pytest.mark.parametrize("dtype", ["Int64", "boolean", "category", object])
def test_numbers_in_a_series_of_any_type_are_predicted_as_numbers(blobs, dtype):
    X, y = blobs
    predicted = q.NaiveBayes(reject=0.9).fit(X, pd.Series(y).astype(dtype)).predict(X)
    assert (predicted.dtype.kind, set(predicted)) == ("i", {-1, 0, 1})


def test_among_dates_a_rejected_row_is_not_a_time(blobs):
    X, codes = blobs
    model = q.NaiveBayes(reject=0.9).fit(X, DAYS[codes])
    unsure = model.predict_proba(X).max(axis=1) < 0.9
    assert (np.isnat(model.predict(X)) == unsure).all()
    assert metrics.accuracy_score(DAYS[codes], model.predict(X)) == model.score(X, DAYS[codes])


def test_labels_that_no_signed_type_holds_are_not_rounded(blobs):
    X, codes = blobs
    y = np.array([2**63 + 1, 2**63 + 2], np.uint64)[codes]
    assert set(q.NaiveBayes(reject=0.9).fit(X, y).predict(X)) == {2**63 + 1, 2**63 + 2, -1}


@pytest.mark.parametrize(
    ("classes", "chosen"), [([-1, 1], 0), ([0, 1], "undecided"), (["undecided", "yes"], "?")]
)
def test_a_chosen_label_is_predicted_and_saved(blobs, tmp_path, classes, chosen):
    X, codes = blobs
    q.save(
        q.NaiveBayes(reject=0.9, undecided=chosen).fit(X, np.take(classes, codes)), tmp_path / "m"
    )
    assert set(q.load(tmp_path / "m").predict(X)) == {*classes, chosen}


@pytest.mark.parametrize(("chosen", "cause"), [(1, "ambiguous"), ([7, 8], "one label")])
def test_a_label_that_cannot_mark_rejected_rows_is_refused(blobs, chosen, cause):
    with pytest.raises(q.InputError, match=cause):
        q.NaiveBayes(reject=0.9, undecided=chosen).fit(*blobs)


def test_a_version_1_file_keeps_the_word_among_any_labels():
    model = q.load(Path(__file__).parents[1] / "storage/models/v1/quadratic.npz")
    assert (model.reject, model.undecided) == (0.6, "undecided")
