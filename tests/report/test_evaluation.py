import json
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
from scipy.stats import binomtest, norm
from sklearn import metrics
from sklearn.calibration import calibration_curve

import quadric as q
from quadric.data.batch import Batch
from quadric.report.evaluation import evaluate


def overlapping(rows, classes, seed=0):
    rng = np.random.default_rng(seed)
    codes = rng.integers(classes, size=rows)
    return rng.normal(size=(rows, 2)) + codes[:, None], np.array(list("abcd"))[codes]


def in_parts(X, y, weights=None, size=70):
    for part in (slice(at, at + size) for at in range(0, len(X), size)):
        yield Batch.of(X[part], y[part], None if weights is None else weights[part])


@pytest.mark.parametrize("classes", [2, 4])
def test_weighted_batches_give_scikit_learns_figures_for_all_rows(classes):
    model = q.QuadraticDiscriminant().fit(*overlapping(200, classes))
    X, y = overlapping(500, classes, seed=1)
    X, y = X[np.argsort(y)], np.sort(y)
    w = np.random.default_rng(2).integers(4, size=500) * 0.7
    result = evaluate(model.model_, in_parts(X, y, w))
    guess, p = model.predict(X), model.predict_proba(X)
    assert result.rows == np.count_nonzero(w)
    assert 1 - result.error == pytest.approx(metrics.accuracy_score(y, guess, sample_weight=w))
    balanced = metrics.balanced_accuracy_score(y, guess, sample_weight=w)
    assert 1 - result.balanced_error == pytest.approx(balanced)
    assert result.log_loss == pytest.approx(metrics.log_loss(y, p, sample_weight=w))
    counts = metrics.confusion_matrix(y, guess, sample_weight=w)
    np.testing.assert_allclose(result.confusion.counts, counts)
    scores = p[:, 1] if classes == 2 else p
    area = metrics.roc_auc_score(y, scores, sample_weight=w, multi_class="ovr")
    assert result.roc_area == pytest.approx(area)
    assert (result.mean_cost, result.undecided, result.notes) == (None, None, [])


def test_interval_and_calibration_match_scipy_and_scikit_learn():
    X, y = overlapping(300, 2)
    model = q.LinearDiscriminant().fit(X[:100], y[:100])
    result = evaluate(model.model_, in_parts(X, y))
    assert not result.held_out
    exact = binomtest(int((model.predict(X) != y).sum()), 300).proportion_ci()
    assert result.error_interval == pytest.approx(exact)
    observed, stated = calibration_curve(y == "b", model.predict_proba(X)[:, 1], n_bins=10)
    np.testing.assert_allclose(result.calibration.stated, stated)
    np.testing.assert_allclose(result.calibration.observed, observed)


@pytest.mark.kinds("auto", "linear", "naive")
@pytest.mark.parametrize("copies", [1, 4])
def test_training_rows_of_wide_noise_are_held_out_and_their_copies_are_no_more_trials(
    make, copies, rng
):
    X, y = np.tile(rng.normal(size=(45, 100)), (copies, 1)), np.arange(45 * copies) % 3
    model = make().fit(X, y)
    result = evaluate(model.model_, in_parts(X, y))
    assert (result.held_out, result.rows, result.sampled_rows) == (True, 45 * copies, None)
    exact = binomtest(round(45 * result.error), 45).proportion_ci()
    assert result.error_interval == pytest.approx(tuple(exact))
    assert result.error == pytest.approx(2 / 3, abs=0.25)  # three standard errors


def test_the_interval_of_rows_in_groups_is_that_of_the_groups(rng):
    groups = np.repeat(np.arange(40), 5)
    X, y = rng.normal(size=(40, 3))[groups] + 1e-6 * rng.normal(size=(200, 3)), groups % 2
    model = q.LinearDiscriminant().fit(X, y, groups=groups).model_
    assert evaluate(model, [Batch.of(X, y, groups=groups)]).trials == pytest.approx(39)


@pytest.fixture
def two_points():
    return q.LinearDiscriminant().fit([[-2], [0], [0], [2]], list("aabb"))


def test_unseen_labels_are_named_errors_and_unlabelled_rows_are_counted(two_points):
    batch = Batch.of([[-3], [3], [3], [1]], ["a", "b", "z", None])
    result = evaluate(two_points.model_, [batch])
    assert (result.rows, result.unlabelled, result.unseen) == (3, 1, ["z"])
    assert result.error == pytest.approx(1 / 3)
    assert result.log_loss == pytest.approx(np.log1p(np.exp(-6)))
    assert result.confusion.counts.tolist() == [[1, 0], [0, 1], [0, 1]]
    assert '"z"' in result.notes[1]
    assert json.loads(json.dumps(result.as_dict(), allow_nan=False))["unseen"] == ["z"]


def test_costs_and_undecided_rows_are_counted(two_points):
    two_points.set_params(costs={("b", "a"): 5}, reject=0.9)
    result = evaluate(two_points.model_, [Batch.of([[-3], [-3], [3], [0.1]], list("abba"))])
    assert (result.error, result.undecided) == (0.5, 0.25)
    assert (result.mean_cost, result.decided_error) == pytest.approx((5 / 3, 1 / 3))
    assert result.confusion.predicted == ["a", "b", "undecided"]


def test_rows_of_one_class_have_no_roc(two_points):
    result = evaluate(two_points.model_, [Batch.of([[-3], [-1]], ["a", "a"])])
    assert (result.roc, result.roc_area, result.error_interval[0]) == ([], None, 0)


@pytest.mark.parametrize(("y", "words"), [([None, None], "no row has a label"), ([1, 2], '"1"')])
def test_rows_without_a_known_label_are_refused(two_points, y, words):
    with pytest.raises(q.InputError, match=words):
        evaluate(two_points.model_, [Batch.of([[0], [1]], y)])


def test_a_long_stream_takes_bounded_memory_and_its_sampled_area_is_right(two_points, monkeypatch):
    monkeypatch.setattr("quadric.report.evaluation._ROC_ROWS", 10_000)
    rng, y = np.random.default_rng(0), np.where(np.arange(10_000) % 20, "a", "b")
    shift = np.where(y == "a", -1, 1)[:, None]
    evaluate(two_points.model_, [Batch.of(shift, y)])
    tracemalloc.start()
    stream = (Batch.of(rng.normal(shift), y) for _ in range(80))
    result = evaluate(two_points.model_, stream)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 800_000 * 2 * 8
    assert result.roc_sampled
    assert result.error == pytest.approx(norm.cdf(-1), abs=0.002)
    assert result.roc_area == pytest.approx(norm.cdf(np.sqrt(2)), abs=0.01)


def test_evaluation_does_not_load_matplotlib():
    code = "import sys, quadric.report.evaluation; sys.exit('matplotlib' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
