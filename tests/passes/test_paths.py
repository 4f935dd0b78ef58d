"""Kernels, BLAS, threads and devices give what the definitions do."""

import multiprocessing
import os
import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from threadpoolctl import threadpool_info, threadpool_limits

import quadric as q
from quadric.covariance import SCATTERS
from quadric.data.batch import Batch
from quadric.moments import ClassMoments
from quadric.passes import threads
from quadric.passes.compiled import copy_transposed
from quadric.passes.hashes import MIXER

WIDTHS = [1, 2, 5, 8, 23, 33, 270]


def classes_of(rng, rows, width, classes=3):
    y = rng.integers(0, classes, rows)
    return rng.normal(size=(rows, width)) + y[:, None] % 3, y


@pytest.mark.usefixtures("either_path")
@pytest.mark.parametrize("width", WIDTHS)
@pytest.mark.parametrize(
    ("dtype", "order", "classes"), [("f8", "C", 3), ("f4", "F", 70), ("f8", "F", 1), ("f4", "C", 1)]
)
@pytest.mark.parametrize("weighted", [False, True])
def test_moments_equal_their_definition(rng, width, dtype, order, classes, weighted):
    X, y = classes_of(rng, 3001, width, classes)
    X, w = np.array(X + 50, dtype, order=order), rng.integers(0, 3, 3001) * rng.random(3001)
    w, exact = w if weighted else np.ones(3001), X.astype(float, order="C")
    means = np.array([np.average(exact[y == k], 0, w[y == k]) for k in range(classes)])
    centred = (exact - means[y]) * np.sqrt(w)[:, None]
    full = np.array([centred[y == k].T @ centred[y == k] for k in range(classes)])
    bits = exact.view(np.uint64)
    hashes = ((bits ^ bits >> 32) * MIXER).astype(np.int32).astype(float)
    member = (y == np.arange(classes)[:, None]) * w
    for form, scatter in {
        "full": full,
        "shared": full.sum(0)[None],
        "diagonal": full.diagonal(0, 1, 2),
    }.items():
        moments = ClassMoments.of(Batch.of(X, y, w if weighted else None), SCATTERS[form])
        np.testing.assert_allclose(moments.mean, means, rtol=1e-13)
        np.testing.assert_allclose(moments.scatter.values, scatter, rtol=1e-11, atol=1e-10)
        np.testing.assert_allclose(moments.hash_sums[:, 0], member @ hashes, atol=1e-2)
        np.testing.assert_allclose(moments.hash_sums[:, 1], member @ hashes**2, rtol=1e-12)


@pytest.mark.usefixtures("either_path")
@pytest.mark.parametrize("form", ["full", "shared"])
@pytest.mark.parametrize(("length", "width"), [(90_000, 5), (6000, 170)])
def test_classes_of_very_unequal_sizes_have_their_own_moments(rng, form, length, width):
    y = np.minimum(rng.geometric(0.5, length), 9) + 9 * (rng.random(length) < 0.01)
    X = rng.normal(1e6, 1, (length, width))
    moments = ClassMoments.of(Batch.of(X, y), SCATTERS[form])
    centred = [X[y == k] - X[y == k].mean(axis=0) for k in np.unique(y)]
    full = np.array([each.T @ each for each in centred])
    expected = full if form == "full" else full.sum(axis=0, keepdims=True)
    np.testing.assert_allclose(moments.scatter.values, expected, atol=1e-8)


@pytest.mark.parametrize("blocks", [1, 3])
def test_a_long_frame_has_the_moments_of_its_array(rng, blocks):
    X = rng.normal(size=(100_000, 3))
    frame = pd.concat([pd.DataFrame(part) for part in np.split(X, blocks, axis=1)], axis=1)
    np.testing.assert_allclose(q.Moments.of(frame).covariance(1), np.cov(X.T), atol=1e-13)


@pytest.mark.usefixtures("either_path")
@pytest.mark.parametrize("width", [2, 40])
def test_a_faint_outlier_as_the_shift_costs_no_digits(rng, width):
    X, weights = rng.normal(size=(500, width)), np.r_[np.ones(499), 1e-40]
    X[-1] = 1e12
    np.testing.assert_allclose(q.Moments.of(X, weights).covariance(1), np.cov(X[:-1].T), atol=1e-12)


@pytest.mark.parametrize("width", [4, 40])
def test_the_number_of_threads_changes_only_rounding(make, rng, width):
    X, y = classes_of(rng, 2_000_000 // width, width)
    found = []
    for limit in (1, 2):
        with threadpool_limits(limit):
            found.append(make().fit(X, y).predict_proba(X))
    np.testing.assert_allclose(*found, atol=1e-9)


def test_threadpoolctls_limit_is_respected_and_restored():
    before = threadpool_info()
    with threadpool_limits(1):
        assert threads.over_spans(lambda *span: span, 10, 1e12) == [(0, 10)]
    with threadpool_limits(2):
        assert threads.over_spans(lambda *span: span, 10, 1e12) == [(0, 5), (5, 10)]
    assert threadpool_info() == before


def test_many_threads_may_predict_at_once(make, rng):
    X, y = classes_of(rng, 200_000, 6)
    model, before = make().partial_fit(X, y), threadpool_info()
    with ThreadPoolExecutor(6) as pool:
        results = list(pool.map(model.predict_proba, [X] * 6))
    for result in results:
        np.testing.assert_allclose(result, model.predict_proba(X), atol=1e-12)
    assert threadpool_info() == before


def refit_score(X, y):
    return q.QuadraticDiscriminant().fit(X, y).score(X, y)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.skipif(sys.platform != "linux", reason="forking is safe only on Linux")
def test_a_forked_child_can_fit_and_predict(rng):
    X, y = classes_of(rng, 400_000, 6)
    expected = refit_score(X, y)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(refit_score, (X, y)).get(60) == expected


@pytest.mark.parametrize("source", ["float32", "int16", "sparse"])
def test_the_whole_input_is_never_copied(rng, source):
    X, y = classes_of(rng, 500_000, 40)
    X = sparse.csr_array(X * (X > 3)) if source == "sparse" else np.asfortranarray(9 * X, source)
    q.QuadraticDiscriminant().fit(X, y).predict(X)  # loads the kernels
    tracemalloc.start()
    q.QuadraticDiscriminant().fit(X, y).predict(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 500_000 * 40 * 8 / 4


def run(code, **environment):
    return subprocess.run(
        [sys.executable, "-c", code],
        env=os.environ | environment,
        capture_output=True,
        text=True,
        check=True,
    ).stdout


def test_small_inputs_wait_for_no_compiler_and_moments_need_numpy_alone():
    code = (
        "import sys, quadric as q; q.Gaussian.fit(q.Moments.of([1, 2, 4])).logpdf(3);"
        "print([name for name in ('scipy', 'sklearn', 'pandas') if name in sys.modules]);"
        "q.AutoDiscriminant().fit([[0], [1], [5], [7]], [0, 0, 1, 1]).predict([[2]]);"
        "print('numba' in sys.modules)"
    )
    assert run(code).split() == ["[]", "False"]


@pytest.mark.usefixtures("either_path")
@pytest.mark.parametrize("width", [1, 2, 4, 7])
@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("length", [9600, 9607])
def test_narrow_rows_summed_down_their_columns_give_their_moments(rng, width, order, length):
    X = np.asarray(rng.normal(1e4, 1, (length, width)), np.float32, order=order)
    moments = q.Moments.of(X)
    assert moments.mean == pytest.approx(X.mean(axis=0, dtype=float), rel=1e-14)
    assert moments.covariance(1) == pytest.approx(np.atleast_2d(np.cov(X.T)), abs=1e-13)
    assert not (q.Moments.of(X[:1]) + moments - q.Moments.of(X[1:])).scatter.any()


def test_kernels_work_where_no_cache_can_be_written():
    code = (
        "import numba.core.caching as c; c.CacheImpl._locator_classes = [];"
        "import numpy as np, quadric as q; from quadric.passes import compiled;"
        "compiled.patience = 0;"
        "print(q.Moments.of(np.arange(1_000_001.0)).mean[0], len(compiled._loaded))"
    )
    assert run(code).split() == ["500000.0", "1"]


def test_kernels_work_on_a_processor_without_wide_vectors(tmp_path):
    folder = os.path.dirname(__file__)
    code = (
        "import sys, pytest; from quadric.passes.kernels.lanes import LANES; assert LANES == 4;"
        f"sys.exit(pytest.main([{folder!r}, '-q', '-k', 'definition and compiled']))"
    )
    assert " passed" in run(code, NUMBA_CPU_NAME="generic", NUMBA_CACHE_DIR=str(tmp_path))


@pytest.mark.usefixtures("either_path")
@pytest.mark.parametrize("shape", [(1, 9), (3, 700), (4, 5), (13, 131), (100, 3)])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_a_transposed_copy_equals_its_definition_and_stays_inside(rng, shape, dtype):
    source, room = rng.normal(size=(shape[0], shape[1] + 2)).astype(dtype)[:, 1:-1], np.zeros(9000)
    copy_transposed(source, room[: source.size].reshape(shape[::-1]), 1)
    assert room.tolist() == source.T.ravel().tolist() + [0] * (9000 - source.size)


@pytest.mark.usefixtures("either_path")
@pytest.mark.parametrize("width", [1, 11, 300])
@pytest.mark.kinds("quadratic", "linear", "naive")
def test_strided_and_reversed_views_give_the_answers_of_their_copies(make, rng, width):
    X, y = classes_of(rng, 2400, 2 * width)
    for view in X[::2, ::2], X[::-2, :width], np.asfortranarray(X)[:1200, ::-2]:
        copy, labels = np.array(view, order="C"), y[:1200]
        found = make().fit(view, labels).predict_proba(view)
        np.testing.assert_allclose(found, make().fit(copy, labels).predict_proba(copy), atol=1e-7)
