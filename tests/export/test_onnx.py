"""onnxruntime runs the exported graph, and gives the model's own answers."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.compose import make_column_transformer
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import quadric as q

skl2onnx = pytest.importorskip("skl2onnx", reason="skl2onnx is not installed")

KINDS = ["auto", "quadratic", "linear", "bayes", "naive", "nearest", "flexible", "detector"]
TABLES = ["wine", "offset", "apart", "penguins", "business", "wide", "one category", "one counted"]
OTHERS = [("regularised", "wide"), ("robust", "business"), ("decided", "business")]


@pytest.mark.parametrize(("kind", "table"), [(k, t) for k in KINDS for t in TABLES] + OTHERS)
def test_the_graph_gives_the_models_answers(fitted, check, in_onnx, kind, table):
    model, rows = fitted(kind, table)
    rows = rows.replace(-1e308, -1e300)  # where a linear score itself overflows, there is none
    labels, *results = in_onnx(q.export.to_onnx(model), rows)
    no_label = -2 if kind in ("detector", "decided") else "" if table == "penguins" else -1
    check(model, rows, labels, np.column_stack(results), no_label)


@pytest.mark.parametrize("name", ["auto", "auto_with_gaps", "bayes", "detector", "linear", "naive"])
def test_a_model_from_a_version_1_file_gives_its_answers(in_onnx, rng, name):
    model = q.load(Path(__file__).parents[1] / f"storage/models/v1/{name}.npz")
    centres = model.model_.moments.mean
    rows = centres[rng.integers(len(centres), size=99)] + rng.normal(size=(99, centres.shape[1]))
    expected = model.typicality(rows) if name == "detector" else model.predict_proba(rows)
    assert_allclose(in_onnx(q.export.to_onnx(model), {"X": rows})[1], expected, atol=1e-10)


def test_known_gaussians_give_bayes_theorem(in_onnx):
    model = q.QuadraticDiscriminant.from_parameters([0, 2], [1, 4], [0.2, 0.8])
    x = np.linspace(-5, 5, 21)[:, None]
    joint = stats.norm([0, 2], [1, 2]).pdf(x) * [0.2, 0.8]
    _, found = in_onnx(q.export.to_onnx(model), {"X": x})
    assert_allclose(found, joint / joint.sum(axis=1, keepdims=True), rtol=1e-12)


@pytest.mark.parametrize(("n", "d"), [(6, 1), (12, 3), (300, 20), (20_000, 1), (20_000, 5)])
def test_a_detector_of_gaussian_rows_gives_hotellings_p_values(in_onnx, n, d):
    rng = np.random.default_rng(1)
    X = rng.normal(size=(n, d))
    rows = X.mean(axis=0) + rng.normal(size=(400, d)) * np.geomspace(1e-3, 1e3, 400)[:, None]
    model = q.GaussianDetector(robust=False).fit(X)
    _, chances, _ = in_onnx(q.export.to_onnx(model), {"X": rows})
    residuals = rows - X.mean(axis=0)
    distances = np.vecdot(residuals, residuals @ np.linalg.inv(np.atleast_2d(np.cov(X.T))))
    expected = stats.f(d, n - d).sf(distances * n * (n - d) / (d * (n * n - 1)))
    assert_allclose(chances, expected, rtol=1e-8, atol=1e-200)


@pytest.mark.parametrize("kind", [q.AutoDiscriminant, q.LinearDiscriminant, q.FlexibleDiscriminant])
def test_a_class_without_rows_or_prior_has_probability_0(in_onnx, iris, kind):
    X, y = iris
    model = kind(priors=[0, 1, 2, 1]).partial_fit(X, y, classes=[0, 1, 2, 3])
    labels, found = in_onnx(q.export.to_onnx(model), {"X": X})
    assert not found[:, [0, 3]].any()
    assert_allclose(found, model.predict_proba(X), atol=1e-12)
    assert labels.tolist() == model.predict(X).tolist()


def test_students_t_keeps_its_digits_after_very_many_rows(in_onnx, iris):
    model = q.BayesianDiscriminant().fit(*iris, sample_weight=np.full(150, 1e9))
    _, found = in_onnx(q.export.to_onnx(model), {"X": iris[0]})
    assert_allclose(found, model.predict_proba(iris[0]), atol=1e-12)


@pytest.mark.parametrize(
    ("labels", "none"), [([False, True], -1), ([-1, 1], -2), ([1.0, 2.0], np.nan), (["é", "'"], "")]
)
def test_an_infinite_cell_gives_a_label_that_is_no_class(in_onnx, blobs, labels, none):
    X, y = blobs[0], np.array(labels)[blobs[1]]
    model = q.LinearDiscriminant().fit(X, y)
    exported = q.export.to_onnx(model)
    found, _ = in_onnx(exported, {"X": np.vstack([X, [np.inf, 0, 0], [0, -np.inf, 0]])})
    np.testing.assert_equal(found.tolist(), [*model.predict(X).tolist(), none, none])
    assert json.loads(exported.metadata_props[1].value) == model.classes_.tolist()


def test_text_has_inputs_of_its_own_and_other_categories_stand_in_x(in_onnx, rng):
    y = rng.integers(0, 2, 100)
    X = pd.DataFrame({"label": np.array([" Åre", "a b ", "Ely"])[y + rng.integers(0, 2, 100)]})
    X = X.assign(
        zip=rng.choice([9, 70, -1], 100) + y, size=rng.normal(y), wet=rng.random(100) < 0.5
    )
    model = q.QuadraticDiscriminant(categorical=["zip"], shrinkage=0.1).fit(X, y)
    exported = q.export.to_onnx(model)
    assert json.loads(exported.metadata_props[0].value) == {
        "X": ["zip", "size", "wet"],
        "label_1": ["label"],
    }
    for rows in X.assign(zip=X["zip"].replace(70, 69.5)), X[:1].assign(label=""):
        assert_allclose(in_onnx(exported, rows)[1], model.predict_proba(rows), atol=1e-10)
    assert in_onnx(exported, X[:0])[1].shape == (0, 2)


@pytest.mark.parametrize("options", [{}, {"options": {"zipmap": False}, "target_opset": 15}])
@pytest.mark.parametrize("kind", [q.AutoDiscriminant, q.LinearDiscriminant, q.FlexibleDiscriminant])
def test_a_pipeline_converts_with_skl2onnx(in_onnx, wine, kind, options):
    X, y = wine[0], np.array(["a", "b", "c"])[wine[1]]
    pipeline = make_pipeline(StandardScaler(), q.StepwiseSelector(4), kind()).fit(X, y)
    for exported in skl2onnx.to_onnx(pipeline, X[:1], **options), q.export.to_onnx(pipeline):
        labels, found = in_onnx(exported, {"X": X})
        assert labels.tolist() == pipeline.predict(X).tolist()
        assert_allclose(found, pipeline.predict_proba(X), atol=1e-10)


def test_a_pipeline_of_float32_that_ends_in_the_detector_converts(in_onnx, iris):
    X = iris[0].astype(np.float32)
    pipeline = make_pipeline(StandardScaler(), q.GaussianDetector(0.1)).fit(X)
    labels, _, distances = in_onnx(skl2onnx.to_onnx(pipeline, X[:1]), {"X": X})
    assert labels.tolist() == pipeline.predict(X).tolist()
    assert distances.dtype == np.float32
    assert_allclose(distances, -pipeline.score_samples(X), rtol=1e-4)


def test_pipelines_of_tables_convert_with_an_input_for_each_column(fitted, in_onnx):
    model, rows = fitted("auto", "penguins")
    rows = rows[26:].iloc[:, ::-1]
    y = model.predict(rows)
    encoder = make_column_transformer(
        (OneHotEncoder(), ["sex"]), (StandardScaler(), ["bill_depth_mm"])
    )
    selected = make_pipeline(q.StepwiseSelector(2), q.NaiveBayes()).fit(rows, y)
    encoded = make_pipeline(encoder, q.NearestMean()).fit(rows, y)
    for each, error in (model, 1e-10), (selected, 1e-10), (encoded, 1e-5):
        exported = skl2onnx.to_onnx(each, rows)
        _, found = in_onnx(exported, {name: rows[[name]].to_numpy() for name in rows})
        assert_allclose(found, each.predict_proba(rows), atol=error)


def test_skl2onnx_needs_no_class_registered(in_onnx):
    model = type("Own", (q.NearestMean,), {}).from_parameters([0, 1])
    exported = skl2onnx.to_onnx(model, np.zeros((1, 1)), options={"zipmap": False})
    assert in_onnx(exported, {"X": np.array([[0.4], [0.6]])})[0].tolist() == [0, 1]


def test_what_cannot_be_converted_is_refused(iris):
    X, y = iris
    with pytest.raises(NotFittedError):
        q.export.to_onnx(q.AutoDiscriminant())
    with pytest.raises(q.InputError, match="not a LogisticRegression"):
        q.export.to_onnx(LogisticRegression())
    with pytest.raises(q.InputError, match="target_opset of 13"):
        skl2onnx.to_onnx(q.NearestMean().fit(X, y), X, target_opset=11)
    with pytest.raises(q.InputError, match="takes 4 columns, but it is given 3"):
        skl2onnx.to_onnx(q.NearestMean().fit(X, y), X[:, :3])
    with pytest.raises(q.InputError, match="only as the last step"):
        q.export.to_onnx(make_pipeline(q.LinearDiscriminant(), LogisticRegression()).fit(X, y))
