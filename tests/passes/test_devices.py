"""Rows of other array libraries. No GPU is needed: a CPU is told to act as one.

With QUADRIC_TEST_GPU set, the tests also run on a real one, in PyTorch, JAX and CuPy.
"""

import os
from collections.abc import Callable
from typing import Any, NamedTuple

import array_api_strict as strict
import numpy as np
import pytest
from scipy import stats

import quadric as q
from quadric.data import device
from quadric.passes import on_device

GPUS = ("torch gpu", "jax gpu", "cupy gpu")


class Library(NamedTuple):
    """Makes its arrays from NumPy's, optionally of a named type, and reads them back."""

    array: Callable[..., Any]
    numpy: Callable[[Any], np.ndarray]

    def read(self, answer, rows):
        """An answer, checked to lie where the rows do."""
        assert (type(answer), answer.device) == (type(rows), rows.device)
        return self.numpy(answer)


def library_of(xp, place, numpy):
    def array(values, dtype=None):
        made = xp.asarray(np.array(values), device=place)
        return made if dtype is None else xp.asarray(made, dtype=getattr(xp, dtype))

    return Library(array, numpy)


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.fixture
def jax():
    return pytest.importorskip("jax")


@pytest.fixture
def library(request, monkeypatch):
    name, _, where = request.param.partition(" ")
    if where == "remote":
        monkeypatch.setattr(device.Device, "remote", property(lambda it: it is not device.HOST))
    if name == "strict":  # arrays on device1 refuse to become NumPy's by accident
        yield library_of(strict, strict.Device("device1"), np.from_dlpack)
    elif name == "torch":
        torch, place = request.getfixturevalue("torch"), "cuda" if where == "gpu" else "cpu"
        yield library_of(torch, place, lambda tensor: tensor.cpu().numpy())
    elif name == "cupy":
        from array_api_compat import cupy

        yield library_of(cupy, None, cupy.asnumpy)
    else:
        jax = request.getfixturevalue("jax")
        place = jax.devices("gpu" if where == "gpu" else "cpu")[0]
        with jax.enable_x64(True):
            yield library_of(jax.numpy, place, np.asarray)


def on(*names):
    if not os.environ.get("QUADRIC_TEST_GPU"):
        names = [name for name in names if name not in GPUS]
    return pytest.mark.parametrize("library", names, indirect=True)


everywhere = on("strict", "torch", "torch remote", "jax", "jax remote", *GPUS)
with_rare_types = on("torch", "torch remote", "jax", "jax remote", "torch gpu", "jax gpu")


@pytest.fixture
def flowers(iris):
    """Whole numbers below 128, which every type but the 8-bit floats holds exactly."""
    return np.rint(10 * iris[0]), iris[1]


def with_gap(X):
    X = X.copy()
    X[5, 1] = np.nan
    return X


@everywhere
def test_every_classifier_gives_numpys_answers_where_the_rows_lie(make, library, flowers):
    X, y, weights = with_gap(flowers[0] + 1000), flowers[1], np.arange(150) % 5 / 2
    rows, expected = library.array(X, "float32"), make().fit(X, y, weights)
    model = make().fit(rows, library.array(y), library.array(weights))
    for method in "predict", "predict_proba", "predict_log_proba", "decision_function":
        found, wanted = getattr(model, method)(rows), getattr(expected, method)(X)
        np.testing.assert_allclose(library.read(found, rows), wanted, 1e-7, 1e-7, strict=True)


def streamed(X, y):
    model = q.QuadraticDiscriminant().partial_fit(X, y, classes=y).partial_fit(X, y)
    return model.unlearn(X, y).predict_proba(X)


PER_ROW = {
    "logpdf": lambda X, y: q.Gaussian.fit(X).logpdf(X),
    "student": lambda X, y: q.StudentT.fit(X, 4).squared_distance(X),
    "posterior": lambda X, y: q.NormalWishart.reference(4).update(X).predictive().logpdf(X),
    "transform": lambda X, y: q.LinearDiscriminant().fit_transform(X, y),
    "typicality": lambda X, y: q.NaiveBayes().fit(X, y).typicality(X),
    "leave_one_out": lambda X, y: q.AutoDiscriminant().leave_one_out(X, y),
    "groups": lambda X, y: q.LinearDiscriminant().leave_one_out(X, y, groups=X[:, 1]),
    "impute": lambda X, y: q.QuadraticDiscriminant().fit(X, y).impute(X).mean,
    "boundary": lambda X, y: q.QuadraticDiscriminant().fit(X, y).boundary(1, 2)(X),
    "costs": lambda X, y: q.NaiveBayes(costs={(1, 2): 9}, priors=[0, 1, 1]).fit(X, y).predict(X),
    "robust": lambda X, y: q.LinearDiscriminant(robust=True).fit(X, y).predict_proba(X),
    "forgetting": lambda X, y: q.LinearDiscriminant(forgetting=0.99).fit(X, y).predict_proba(X),
    "categories": lambda X, y: q.NaiveBayes(categorical=[3]).fit(X, y).predict_proba(X),
    "stream": streamed,
    "row by row": lambda X, y: q.NaiveBayes().fit(X, y).predict_then_learn(X[::30, :], y[::30]),
    "flexible": lambda X, y: q.FlexibleDiscriminant().fit(X, y).predict_proba(X),
    "selected": lambda X, y: q.StepwiseSelector(2).fit_transform(X, y),
    "flags": lambda X, y: q.GaussianDetector(0.2).fit(X).predict(X),
    "training flags": lambda X, y: q.GaussianDetector(0.2).fit_predict(X),
    "margins": lambda X, y: q.GaussianDetector().fit(X).decision_function(X),
    "contributions": lambda X, y: q.GaussianDetector().fit(X).contributions(X),
}


@on("strict", "torch", "jax remote", *GPUS)
@pytest.mark.parametrize("job", PER_ROW.values(), ids=PER_ROW)
def test_every_answer_about_rows_lies_where_they_do(library, flowers, job):
    rows, labels = map(library.array, flowers)
    found = library.read(job(rows, labels), rows)
    np.testing.assert_allclose(found, job(*flowers), atol=1e-7, strict=True)


ON_THE_HOST = {
    "scatter": lambda X, y: q.Moments.of(X, y).add(X[0, :], y[99]).scatter,
    "removal": lambda X, y: (q.Moments.of(X) - q.Moments.of(X[:50, :])).scatter,
    "stated": lambda X, y: q.Moments(2, X[0, :1], X[:1, :1]).covariance(),
    "likelihood": lambda X, y: q.StudentT(3, X[0, :], X[1, :]).log_likelihood(X),
    "one point": lambda X, y: float(q.Gaussian.fit(X).logpdf(X[0, :])),
    "score": lambda X, y: q.NaiveBayes().fit(X, y).score(X, y, y),
    "explain": lambda X, y: q.LinearDiscriminant().fit(X, y).explain(X).contributions,
    "priors": lambda X, y: q.NaiveBayes(priors=X[0, :3]).fit(X, y).priors_,
    "given": lambda X, y: q.NearestMean.from_parameters(X[:2, :], priors=X[0, :2]).means_,
}


@on("strict", "torch", "jax remote", *GPUS)
@pytest.mark.parametrize("job", ON_THE_HOST.values(), ids=ON_THE_HOST)
def test_other_results_equal_numpys(library, flowers, job):
    np.testing.assert_allclose(job(*map(library.array, flowers)), job(*flowers), atol=1e-8)


@on("strict", "torch remote", *GPUS)
@pytest.mark.parametrize("shape", [(900, 40), (30, 1500)])
@pytest.mark.kinds("auto", "quadratic", "linear", "naive", "bayes")
def test_wide_rows_in_many_blocks_give_numpys_answers(make, library, rng, shape, monkeypatch):
    for module in device, on_device:
        monkeypatch.setattr(module, "BLOCK_CELLS", shape[0] * shape[1] // 3)
    y = rng.integers(0, 3, shape[0])
    X = rng.normal(size=shape) + 0.1 * y[:, None]
    new = with_gap(rng.normal(size=shape))[::-1]
    rows = library.array(new)
    found = make().fit(library.array(X), y).predict_proba(rows)
    np.testing.assert_allclose(
        library.read(found, rows), make().fit(X, y).predict_proba(new), atol=1e-7
    )


@with_rare_types
@pytest.mark.parametrize("dtype", ["bfloat16", "float16", "uint16", "uint32", "uint64", "int8"])
def test_rows_labels_and_weights_may_have_any_real_type(library, flowers, dtype):
    X, y = flowers
    rows, labels, weights = (library.array(each, dtype) for each in (X, y, y + 1))
    model = q.QuadraticDiscriminant().fit(rows, labels, weights)
    expected = q.QuadraticDiscriminant().fit(X, y, y + 1)
    found = library.read(model.predict_proba(rows), rows)
    np.testing.assert_allclose(found, expected.predict_proba(X), atol=1e-10, strict=True)
    assert library.read(model.predict(rows), rows).tolist() == expected.predict(X).tolist()


@with_rare_types
@pytest.mark.parametrize("dtype", ["float8_e4m3fn", "bool"])
def test_the_smallest_types_are_read_exactly(library, flowers, dtype):
    X = 1.0 * (flowers[0] > flowers[0].mean(axis=0))
    rows, fitted = (
        library.array(X, dtype),
        stats.multivariate_normal(X.mean(0), np.cov(X.T, ddof=0)),
    )
    found = library.read(q.Gaussian.fit(rows).logpdf(rows), rows)
    np.testing.assert_allclose(found, fitted.logpdf(X), rtol=1e-10)


@everywhere
@pytest.mark.parametrize("labels", [[2**63 + 1, 5, 7], [0.1, 0.2, 0.3], ["a", "b", "c"]])
def test_predicted_labels_keep_their_values(library, flowers, labels):
    X, y = flowers[0], np.array(labels, np.uint64 if 5 in labels else None)[flowers[1]]
    model = q.LinearDiscriminant().fit(X, y)
    assert device.to_host(model.predict(library.array(X))).tolist() == model.predict(X).tolist()


@everywhere
def test_complex_numbers_are_refused(library, flowers):
    X, y = flowers
    rows, model = library.array(X + 1j), q.NaiveBayes().fit(X, y)
    for job in (
        lambda: q.NaiveBayes().fit(rows, y),
        lambda: q.NaiveBayes().fit(X, y, rows[:, 0]),
        lambda: q.NaiveBayes(categorical=[3]).fit(rows, y),
        lambda: q.NaiveBayes(priors=rows[0, :3]).fit(X, y),
        lambda: q.NaiveBayes().fit(X, library.array(y + 1j)),
        lambda: model.predict(rows),
        lambda: q.GaussianDetector().fit(rows),
        lambda: q.Moments().add(rows[0, :]),
        lambda: q.Gaussian.fit(X).logpdf(rows),
        lambda: q.Gaussian(rows[0, :], 1.0),
    ):
        with pytest.raises(q.InputError, match="real numbers"):
            job()


@everywhere
def test_an_infinite_value_is_named(library, flowers):
    X = flowers[0].copy()
    X[7, 2] = np.inf
    for job in q.Moments.of, q.Gaussian.fit(flowers[0]).logpdf:
        with pytest.raises(q.InputError, match="Row 7, column 2 is infinite"):
            job(library.array(X))


@everywhere
def test_no_rows_have_no_answers(library, flowers):
    model, rows = q.QuadraticDiscriminant().fit(*flowers), library.array(np.empty((0, 4)))
    assert library.read(model.predict_proba(rows), rows).shape == (0, 3)
    assert library.read(model.predict(rows), rows).shape == (0,)


@everywhere
def test_a_model_that_has_met_a_device_is_saved_like_any_other(library, flowers, tmp_path):
    rows, labels = map(library.array, flowers)
    model = q.AutoDiscriminant(priors=rows[0, :3]).fit(rows, labels)
    expected = library.read(model.predict_proba(rows), rows)
    q.save(model, tmp_path / "model")
    np.testing.assert_allclose(q.load(tmp_path / "model").predict_proba(flowers[0]), expected, 1e-9)


@pytest.fixture(params=["jax", "strict"])
def single_precision(request):
    """Makes arrays on a device that has no float64."""
    if request.param == "strict":
        return lambda values: strict.asarray(values, device=strict.Device("no_float64"))
    return request.getfixturevalue("jax").numpy.asarray


def test_a_device_without_float64_gets_unrounded_numpy_answers(single_precision, flowers):
    X, y = (flowers[0] + 1e6).astype(np.float32), flowers[1] + 2**40
    rows, expected = single_precision(X), q.QuadraticDiscriminant().fit(X, y)
    model = q.QuadraticDiscriminant().fit(rows, y)
    for method in "predict", "predict_proba", "typicality":
        found = getattr(model, method)(rows)
        np.testing.assert_array_equal(found, getattr(expected, method)(X), strict=True)


@on("torch", "torch remote", "torch gpu")
def test_gradients_are_left_behind(library, flowers):
    X, y = flowers
    rows, weights = (library.array(each).requires_grad_() * 1 for each in (X, y + 1.0))
    found = q.LinearDiscriminant().fit(rows, y, weights).predict_proba(rows)
    expected = q.LinearDiscriminant().fit(X, y, y + 1).predict_proba(X)
    assert not found.requires_grad
    np.testing.assert_allclose(library.read(found, rows), expected, atol=1e-10)


@with_rare_types
def test_robbins_monro_takes_observations_and_pulls_that_numpy_cannot_read(library):
    observations = library.array(np.array([1.0, 5.0, 6.0]), "bfloat16")
    mean = q.RobbinsMonro(lambda estimate, x: x - estimate, 0.0).update(observations)
    assert mean.estimate == 4


@on("torch remote", "torch gpu")
def test_a_column_of_a_tensor_serves_as_labels_without_a_warning(library, flowers, torch, recwarn):
    X, y = flowers
    labels = library.array(np.column_stack([y, y]))[:, 0]
    torch.set_warn_always(True)  # or only the first test to cause a warning would see it
    try:
        model = q.LinearDiscriminant().fit(library.array(X), labels)
    finally:
        torch.set_warn_always(False)
    assert model.classes_.tolist() == [0, 1, 2]
    assert not recwarn.list


def test_a_sparse_tensor_is_refused_with_a_remedy(torch, flowers):
    with pytest.raises(q.InputError, match="to_dense"):
        q.Moments.of(torch.asarray(flowers[0]).to_sparse())
