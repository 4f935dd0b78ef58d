"""Tables of fewer rows than columns, against the same models on whole matrices."""

import pickle
import tracemalloc
from contextlib import contextmanager

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import quadric as q
from quadric.estimation.evidence import log_evidence
from quadric.moments.statistics import Needs

pytestmark = pytest.mark.filterwarnings("ignore::quadric.QuadricWarning")
correlated = pytest.mark.kinds(but=("naive", "nearest"))
CLOSE = {"rtol": 1e-8, "atol": 1e-8}


def table(rows, width, classes, seed=0):
    """Correlated columns in odd units, of which one is constant, and classes of unlike spread."""
    rng, y = np.random.default_rng(seed), np.arange(rows) % classes
    X = rng.normal(size=(rows, 5)) @ rng.normal(size=(5, width)) / 2
    X += rng.normal(size=X.shape) * (1 + y[:, None] / 10) + rng.normal(size=(classes, width))[y] / 6
    X = X * rng.lognormal(size=width) + 5 * rng.normal(size=width)
    X[:, 3] = 2
    return X, y


def with_gaps(X):
    return np.where(np.random.default_rng(1).random(X.shape) < 0.1, np.nan, X)


def structure(model):
    return model.model_.moments.scatter.name


@contextmanager
def whole_matrices():
    chosen = Needs.structure
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            Needs, "structure", lambda needs, classes, width, *_: chosen(needs, classes, width)
        )
        yield


def answers(model, X, y, new, weights=None):
    found = {
        "probabilities": model.predict_proba(new),
        "with gaps": model.predict_proba(with_gaps(new)),
        "left out": model.leave_one_out(X, y, weights),
        "typicality": model.typicality(new),
        "typicality with gaps": model.typicality(with_gaps(new)),
        "imputed": np.array(model.impute(with_gaps(new))),
    }
    if hasattr(model, "transform"):
        found["coordinates"] = np.abs(model.transform(new))
    if not isinstance(model, q.BayesianDiscriminant):
        boundary = model.boundary(0, 1)
        found |= {"f": boundary(new), "S": boundary.S, "c": boundary.c, "F": boundary.F}
    return found


@correlated
@pytest.mark.parametrize("shape", [(30, 150, 3), (150, 132, 6)], ids=["few rows", "few per class"])
@pytest.mark.parametrize("weighted", [False, True], ids=["plain", "weighted"])
def test_a_factor_gives_the_answers_of_whole_matrices(make, shape, weighted):
    rows, width, classes = shape
    X, y = table(rows + 6, width, classes)
    X, y, new = X[:rows], y[:rows], X[rows:]
    weights = np.random.default_rng(2).uniform(0.2, 2, rows) if weighted else None
    model = make().fit(X, y, weights)
    found = answers(model, X, y, new, weights)
    with whole_matrices():
        dense = make().fit(X, y, weights)
        expected = answers(dense, X, y, new, weights)
    pooled = isinstance(model, q.LinearDiscriminant) and rows > width
    assert structure(model) == ("shared" if pooled else "low_rank")
    assert structure(dense) != "low_rank"
    for name, values in expected.items():
        assert_allclose(found[name], values, **CLOSE, err_msg=name)
    assert model.notes_ == dense.notes_


def test_a_shrunk_model_has_the_densities_that_scipy_gives_its_covariances():
    X, y = table(30, 140, 2)
    X, new = np.delete(X, 3, axis=1), np.delete(X, 3, axis=1)[:5] + 0.5
    within = [np.cov(X[y == k].T, bias=True) for k in range(2)]
    target = np.diag((15 * sum(within).diagonal() + X.var(axis=0)) / 29)
    logs = [
        stats.multivariate_normal(X[y == k].mean(axis=0), 0.7 * within[k] + 0.3 * target).logpdf(
            new
        )
        for k in range(2)
    ]
    model = q.QuadraticDiscriminant(shrinkage=0.3).fit(X, y)
    assert_allclose(model.predict_log_proba(new), special.log_softmax(logs, axis=0).T, **CLOSE)


@pytest.mark.kinds("linear", "regularised", "bayes")
def test_updates_merges_and_removals_give_the_model_of_one_fit(make):
    X, y = table(200, 140, 2)
    new, stream, kept = X[-5:], make(), []
    for stop in range(15, 196, 15):
        stream.partial_fit(X[stop - 15 : stop], y[stop - 15 : stop])
        kept.append(structure(stream))
        if stop in (45, 195):
            once = make().fit(X[:stop], y[:stop])
            assert_allclose(stream.predict_log_proba(new), once.predict_log_proba(new), **CLOSE)
    assert kept[0] == "low_rank" != kept[-1]
    expected = make().fit(X[:40], y[:40]).predict_log_proba(new)
    merged = make().fit(X[:17], y[:17]).merge(make().fit(X[17:40], y[17:40]))
    less = make().fit(X[:50], y[:50]).unlearn(X[40:50], y[40:50])
    for model in (merged, less):
        assert structure(model) == "low_rank"
        assert_allclose(model.predict_log_proba(new), expected, **CLOSE)
    with pytest.raises(q.InputError, match="not among"):
        less.unlearn(X[60:62], y[60:62])


@correlated
def test_a_file_is_the_size_of_the_data_and_holds_no_row(make, tmp_path):
    X, y = table(60, 2000, 2)
    model = make().fit(X, y)
    q.save(model, tmp_path / "wide.quadric")
    assert (tmp_path / "wide.quadric").stat().st_size < 1.3 * X.nbytes
    for again in (q.load(tmp_path / "wide.quadric"), pickle.loads(pickle.dumps(model))):
        assert_allclose(again.predict_proba(X + 0.1), model.predict_proba(X + 0.1), **CLOSE)
        assert_allclose(again.typicality(X + 0.1), model.typicality(X + 0.1), rtol=1e-6)
    shuffled = np.random.default_rng(0).permutation(60)
    q.save(make().fit(X[shuffled], y[shuffled]), tmp_path / "shuffled.quadric")
    one, other = (q.load(path).model_.moments.scatter.values for path in tmp_path.iterdir())
    assert_allclose(np.abs(one), np.abs(other), atol=1e-6)  # so it cannot tell one row from another


@pytest.mark.parametrize(
    ("rows", "width", "classes", "cause"),
    [
        (4, 4_000_001, 2, "limit of 4,000,000"),
        (18_000, 17_000, 2, "limit of 16,384"),
        (1000, 1_000_000, 2, "limit of 6 GiB"),
        (100_000, 3000, 100, "limit of 6 GiB"),
    ],
)
def test_past_a_limit_it_refuses_before_allocating(rows, width, classes, cause):
    X = np.broadcast_to(1.0, (rows, width))
    tracemalloc.start()
    with pytest.raises(q.InputError, match=cause):
        q.QuadraticDiscriminant().fit(X, np.arange(rows) % classes)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20_000_000


def test_a_loaded_default_model_goes_on_learning():
    X, y = table(90, 300, 3)
    X[:, :30] += 3 * X.std(axis=0)[:30] * y[:, None]
    model = pickle.loads(pickle.dumps(q.AutoDiscriminant().fit(X[y < 2][:40], y[y < 2][:40])))
    model = pickle.loads(pickle.dumps(model.partial_fit(X[:60][y[:60] == 2], y[:60][y[:60] == 2])))
    assert model.partial_fit(X[60:66], y[60:66]).score(X[66:], y[66:]) > 0.9


@pytest.mark.kinds("auto", "linear", "quadratic", "bayes")
def test_memory_grows_with_the_table_past_the_limit_on_matrices(make):
    X, y = table(40, 50_000, 2)
    make().fit(X[:, :200], y)
    tracemalloc.start()
    model = make().fit(X, y)
    model.predict_proba(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10 * X.nbytes
    assert np.isfinite(model.typicality(X[:2])).all()
    if not isinstance(model, q.BayesianDiscriminant):
        boundary = model.boundary(0, 1)
        assert ((boundary(X) > 0) == model.predict(X)).all()
        assert "terms" in str(boundary)
        with pytest.raises(q.InputError, match="limit of 16,384"):
            _ = boundary.S


@pytest.mark.parametrize("rows", [(12, 12), (12, 30)])
def test_a_boundary_is_of_the_same_kind_as_with_whole_matrices(rows):
    X, y = table(sum(rows), 140, 1)[0], np.repeat([0, 1], rows)
    for model in (
        q.QuadraticDiscriminant(),
        q.QuadraticDiscriminant(0, 0.5),
        q.LinearDiscriminant(),
    ):
        found = model.fit(X, y).boundary(0, 1)
        with whole_matrices():
            expected = model.fit(X, y).boundary(0, 1)
        assert (found.kind, found.terms) == (expected.kind, expected.terms)


def test_the_detector_and_forgetting_give_the_answers_of_whole_matrices():
    X, y = table(50, 150, 2)

    def both():
        fading = q.LinearDiscriminant(forgetting=0.98).fit(X[:20], y[:20])
        fading.partial_fit(X[20:40], y[20:40])
        return q.GaussianDetector().fit(X[:40]).contributions(X[40:]), fading.predict_proba(X[40:])

    found = both()
    with whole_matrices():
        for ours, expected in zip(found, both(), strict=True):
            assert_allclose(ours, expected, **CLOSE)


@pytest.mark.kinds("auto", "linear", "naive")
def test_gaps_in_a_very_wide_table_keep_the_observed_means_and_flatter_no_held_out_row(make):
    rng, y = np.random.default_rng(0), np.arange(60) % 2
    X = with_gaps(rng.normal(size=(60, 6000)))
    model = make().fit(X, y)
    assert_allclose(model.means_, [np.nanmean(X[y == k], axis=0) for k in range(2)], atol=1e-12)
    assert np.mean(model.leave_one_out(X, y).argmax(axis=1) == y) < 0.7
    with pytest.raises(q.InputError, match="all the rows"):
        model.leave_one_out(X[:5], y[:5])
    if isinstance(model, q.AutoDiscriminant):  # the textbook's are sure of themselves on any noise
        assert model.predict_proba(rng.normal(size=(50, 6000))).max(axis=1).mean() < 0.8


def test_rare_words_do_not_outweigh_common_ones():
    rng, y = np.random.default_rng(0), np.arange(600) % 2
    chances = np.tile(np.r_[np.full(30, 0.3), np.full(1500, 0.01)], (600, 1))
    chances[:, :30] += 0.3 * y[:, None]
    X = 1.0 * (rng.random(chances.shape) < chances)
    assert q.AutoDiscriminant().fit(X[:100], y[:100]).score(X[100:], y[100:]) > 0.88


def test_many_small_classes_keep_their_own_shapes():
    rng, y = np.random.default_rng(0), np.arange(4000) % 200
    shapes = rng.normal(size=(200, 2, 430))
    X = 2 * np.einsum("ni,nij->nj", rng.normal(size=(4000, 2)), shapes[y]) + rng.normal(
        size=(4000, 430)
    )
    assert q.AutoDiscriminant().fit(X[:3600], y[:3600]).score(X[3600:], y[3600:]) > 0.9


@pytest.mark.parametrize("freedom", [7.0, 41.3, 900.0])
def test_the_evidence_of_many_features_is_the_sum_of_its_terms(freedom):
    strength, width = np.array([1e-3, 5.0, 1e5]), 20_000
    halves, seen = (strength[:, None] + 2 + np.arange(width)) / 2, np.array([9.0, 2.0])
    expected = np.sum(special.gammaln(halves + freedom / 2) - special.gammaln(halves), axis=1)
    expected -= width * freedom * np.log(strength) / 2
    expected -= (
        (width + 1 + strength + freedom) * np.log1p(seen / strength[:, None]).sum(axis=1) / 2
    )
    found = log_evidence(strength, freedom, strength[:, None], np.append(seen, 0), width)
    assert_allclose(found, expected, rtol=0, atol=1e-5)
