"""A fit on a real Dask cluster is one machine's fit."""

import os
import pickle
from datetime import date
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import quadric as q
from quadric.analysis.estimates import posteriors
from quadric.data.batch import Batch

dask = pytest.importorskip("dask", reason="Dask is not installed")
da = pytest.importorskip("dask.array")
dd = pytest.importorskip("dask.dataframe")

pytestmark = [
    pytest.mark.usefixtures("client"),
    pytest.mark.filterwarnings("ignore:Rows left out"),
]
FEATURES = ["a", "b", "c"]


def assert_same(model, expected, X):
    assert model.classes_.tolist() == expected.classes_.tolist()
    assert_allclose(model.class_count_, expected.class_count_, rtol=1e-12)
    assert_allclose(model.predict_proba(X), expected.predict_proba(X), rtol=0, atol=1e-9)


def split(table, edges=(0, 0, 100, 100, 101, 350, 600, 600)):
    """A frame with empty partitions and one of a single row."""
    parts = [table.iloc[start:stop] for start, stop in pairwise(edges)]
    return dd.from_delayed([dask.delayed(part) for part in parts], meta=table.iloc[:0])


def test_arrays_in_any_chunks_give_one_machines_model(classifier, table):
    X, y, w = table[FEATURES].to_numpy(), table.kind.to_numpy(str), table.w.to_numpy()
    chunked = da.from_array(X, ((0, 1, *[23] * 26, 0, 1), (2, 1)))
    model = q.dask.fit(classifier(), chunked, da.from_array(y, 77), da.from_array(w, 250))
    assert_same(model, classifier().fit(X, y, w), X)


def test_frames_with_gaps_weights_and_null_labels_give_one_machines_model(classifier, holed):
    with pytest.warns(q.QuadricWarning, match="no label: 101"):
        model = q.dask.fit(classifier(), split(holed), "kind", "w")
    assert_same(model, classifier().fit(holed[FEATURES], holed.kind, holed.w), holed)
    assert model.feature_names_in_.tolist() == FEATURES


def test_the_default_models_sample_is_one_machines_when_rows_outnumber_it():
    rng = np.random.default_rng(1)
    y = np.repeat([0, 1, 2], [50_000, 30_000, 500])
    X = rng.standard_t(5, size=(len(y), 3)) * (1 + y[:, None]) + y[:, None]
    model = q.dask.fit(q.AutoDiscriminant(), da.from_array(X, (7_000, 3)), y)
    expected = q.AutoDiscriminant().fit(X, y)
    assert_array_equal(model.model_.sample.rows.array, expected.model_.sample.rows.array)
    assert_same(model, expected, X[::50])


def test_forgetting_follows_the_order_of_the_partitions(classifier, table):
    table = table.sample(frac=1, random_state=0, ignore_index=True)
    model = q.dask.fit(classifier(forgetting=0.99), dd.from_pandas(table, 20), "kind", "w")
    assert_same(model, classifier(forgetting=0.99).fit(table[FEATURES], table.kind, table.w), table)


PAIRINGS = {
    "series": lambda frame, table: (frame[FEATURES], frame.kind),
    "one-column frame": lambda frame, table: (frame[FEATURES], frame[["kind"]]),
    "categories": lambda frame, table: (frame[FEATURES], frame.kind.astype("category")),
    "other divisions": lambda frame, table: (frame[FEATURES], dd.from_pandas(table.kind, 7)),
    "frame and array": lambda frame, table: (frame[FEATURES], table.kind.to_numpy(str)),
    "array and series": lambda frame, table: (
        da.from_array(table[FEATURES].values, 90),
        frame.kind,
    ),
    "unknown chunks": lambda frame, table: (frame[FEATURES].values, frame.kind.to_dask_array()),
    "unknown and known": lambda frame, table: (frame[FEATURES].values, table.kind.tolist()),
}


@pytest.mark.parametrize("pairing", PAIRINGS)
def test_rows_and_labels_may_be_different_kinds_of_collection(pairing, table):
    model = q.dask.fit(q.NaiveBayes(), *PAIRINGS[pairing](dd.from_pandas(table, 4), table))
    assert_allclose(model.means_, table.groupby("kind")[FEATURES].mean(), rtol=1e-13)


@pytest.mark.parametrize("labels", ["same files", "other files", "in memory"])
def test_parquet_partitions_stay_aligned_when_dask_joins_them(labels, table, tmp_path):
    wide = table.assign(**{f"unused{at}": table.a for at in range(20)})
    dd.from_pandas(wide, 12).to_parquet(tmp_path / "wide")
    dd.from_pandas(table[["kind"]], 12).to_parquet(tmp_path / "labels")
    frame = dd.read_parquet(tmp_path / "wide")
    y = {
        "same files": frame.kind,
        "other files": dd.read_parquet(tmp_path / "labels").kind,
        "in memory": table.kind,
    }[labels]
    model = q.dask.fit(q.NaiveBayes(), frame[FEATURES], y, frame.w)
    assert_same(model, q.NaiveBayes().fit(table[FEATURES], table.kind, table.w), table)


def test_a_fit_reads_each_partition_once(table, tmp_path):
    def read(start):
        with open(tmp_path / "reads", "a") as log:
            print(start, file=log)
        return table.iloc[start : start + 200]

    frame = dd.from_map(read, [0, 200, 400], meta=table.iloc[:0])
    q.dask.fit(q.LinearDiscriminant(), frame[FEATURES], frame.kind, frame.w)
    assert sorted((tmp_path / "reads").read_text().split()) == ["0", "200", "400"]


def test_the_estimator_is_fitted_in_place_and_pickled_without_rows(holed):
    estimator = q.NaiveBayes()
    assert q.dask.fit(estimator, split(holed), "kind", "w") is estimator
    assert pickle.loads(pickle.dumps(estimator)).model_.sample is None
    assert estimator.model_.schema.target == "kind"
    assert_same(pickle.loads(pickle.dumps(estimator)), estimator, holed)


def test_moments_are_numpys(table):
    moments = q.dask.moments(split(table[[*FEATURES, "w"]]), "w")
    assert_allclose(moments.mean, np.average(table[FEATURES], axis=0, weights=table.w))
    assert_allclose(moments.covariance(), np.cov(table[FEATURES].T, aweights=table.w, ddof=0))


def test_the_detector_needs_no_labels(holed):
    X = holed[FEATURES]
    detector, expected = (
        q.dask.fit(q.GaussianDetector(0.1), split(X)),
        q.GaussianDetector(0.1).fit(X),
    )
    assert_allclose(detector.typicality(X), expected.typicality(X), rtol=0, atol=1e-9)
    assert_array_equal(q.dask.predict(detector, split(X)).compute(), expected.predict(X))


def test_predictions_are_the_estimators_own(classifier, holed):
    model = classifier().fit(holed[FEATURES], holed.kind)
    X = da.from_array(holed[FEATURES].to_numpy(), ((0, 250, 350), (1, 2)))
    frame = split(holed.set_axis(holed.index * 2)[["w", "c", "kind", "a", "b"]])
    lazy = [f(model, rows) for rows in (X, frame) for f in (q.dask.predict, q.dask.predict_proba)]
    assert [each.shape for each in lazy[:2]] == [(600,), (600, 3)]
    expected = model.predict(holed), model.predict_proba(holed)
    model.set_params(priors=[0.98, 0.01, 0.01])
    labels, shares, series, columns = (each.compute() for each in lazy)
    assert labels.tolist() == series.tolist() == expected[0].tolist()
    assert_allclose([shares, columns], [expected[1]] * 2, rtol=0, atol=1e-9)
    assert columns.columns.tolist() == ["ash", "elm", "oak"]
    assert series.index.tolist() == list(range(0, 1200, 2))


LABELS = {
    "text": (["ash", "elm", "oak"], {}),
    "text and reject": (pd.array(["ash", "elm", "oak"], "str"), {"reject": 0.9}),
    "numbers and reject": ([3, 5, 70], {"reject": 0.9}),
    "fractions": ([0.5, 1.5, 2.5], {}),
    "truths": ([True, False, False], {}),
    "bytes": ([b"a", b"b", b"c"], {}),
    "days": ([date(2020, 1, day) for day in (1, 2, 3)], {}),
    "times": (np.array(["2020", "2021", "2022"], "M8[us]"), {}),
}


def through_parquet(frame, folder):
    frame.to_parquet(folder)
    return pd.read_parquet(folder)


@pytest.mark.parametrize(("labels", "options"), LABELS.values(), ids=LABELS)
def test_predictions_of_any_labels_can_be_written_to_parquet(table, tmp_path, labels, options):
    X, y = table[FEATURES], np.asarray(labels)[table.kind.factorize()[0]]
    model, frame = q.LinearDiscriminant(**options).fit(X, y), split(X)
    answers = q.dask.predict_proba(model, frame).assign(prediction=q.dask.predict(model, frame))
    found = through_parquet(answers, tmp_path)
    assert found.pop("prediction").tolist() == model.predict(X).tolist()
    assert found.columns.tolist() == [str(label) for label in model.classes_]
    assert_allclose(found, model.predict_proba(X), rtol=0, atol=1e-12)


def test_predictions_of_mixed_types_are_written_as_text(table, tmp_path):
    X, y = table[FEATURES], table.kind.factorize()[0]
    model = q.LinearDiscriminant(reject=0.9, undecided="unsure").fit(X, y)
    found = through_parquet(q.dask.predict(model, split(X)).to_frame(), tmp_path).prediction
    assert {"0", "unsure"} <= set(found)
    assert found.tolist() == [str(label) for label in model.predict(X)]


def test_predictions_for_an_array_can_be_written_too(table, tmp_path):
    X = table[FEATURES].to_numpy()
    for folder, model in enumerate([q.NaiveBayes(), q.GaussianDetector()]):
        lazy = q.dask.predict(model.fit(X, table.kind), da.from_array(X, (200, 3)))
        found = through_parquet(
            dd.from_dask_array(lazy, "label").to_frame(), tmp_path / str(folder)
        )
        assert found.label.tolist() == model.predict(X).tolist()


def spoilt(table, column, value):
    table = table.astype({column: type(value) if isinstance(value, float) else object})
    table.loc[457, column] = value
    return dd.from_pandas(table, 3)


MISTAKES = {
    "X has 600 rows, but y has 599": lambda t: (da.ones((600, 2)), da.ones(599)),
    "Partition 0: X has 200 rows, but y has 199": lambda t: (
        dd.from_pandas(t[FEATURES], 3),
        dd.from_pandas(t, 3).query("index != 5").kind,
    ),
    "X and y have different indexes": lambda t: (split(t[FEATURES]), split(t[::-1]).kind),
    "X has 7 partitions and y has 2": lambda t: (split(t[FEATURES]), dd.from_pandas(t.kind, 2)),
    "index runs from 0 to 599": lambda t: (
        dd.from_pandas(t[FEATURES], 2),
        dd.from_pandas(t.kind[1:], 2),
    ),
    'no column "knd". Did you mean "kind"': lambda t: (split(t), "knd"),
    'Partition 2: Row 57, column "b" is infinite': lambda t: (spoilt(t, "b", np.inf), "kind"),
    'Partition 2: Column "b" .*n/d': lambda t: (spoilt(t, "b", "n/d"), "kind"),
    "Partition 2: Row 57 has weight -1": lambda t: (spoilt(t, "w", -1.0), "kind", "w"),
    "there are no rows": lambda t: (split(t, (0, 0, 0)), "kind"),
    "only one class": lambda t: (split(t, (0, 50, 90)), "kind"),
    "needs labels": lambda t: (split(t),),
    "must be a Dask array or data frame": lambda t: (t, "kind"),
}


@pytest.mark.parametrize("message", MISTAKES)
def test_a_mistake_is_one_clear_error_and_fits_nothing(message, table):
    estimator = q.QuadraticDiscriminant()
    with pytest.raises(q.InputError, match=message):
        q.dask.fit(estimator, *MISTAKES[message](table))
    assert not hasattr(estimator, "classes_")


def test_predict_refuses_wrong_columns_before_anything_runs(table):
    model = q.NaiveBayes().fit(table[FEATURES], table.kind)
    with pytest.raises(q.InputError, match='no column "b"'):
        q.dask.predict(model, split(table.drop(columns="b")))
    with pytest.raises(q.InputError, match="X has 2 features"):
        q.dask.predict_proba(model, da.ones((5, 2)))


def test_a_worker_killed_during_a_fit_loses_and_repeats_no_row(client, table, tmp_path):
    X, y, reads = table[FEATURES].to_numpy(), table.kind.to_numpy(str), tmp_path / "reads"

    def read(block):
        with open(reads, "a") as log:
            print(os.getpid(), file=log)
        # By its fifth block a worker holds results that no other has.
        if reads.read_text().split().count(str(os.getpid())) == 5:
            try:
                (tmp_path / "killed").touch(exist_ok=False)
            except FileExistsError:
                return block
            os._exit(1)
        return block

    blocks = da.from_array(X, (20, 3)).map_blocks(read, meta=X[:0])
    model = q.dask.fit(q.AutoDiscriminant(), blocks, y)
    assert (tmp_path / "killed").exists()
    assert len(reads.read_text().split()) > 30
    assert model.class_count_.tolist() == [300, 200, 100]
    assert_same(model, q.AutoDiscriminant().fit(X, y), X)
    client.wait_for_workers(2)


def test_nullable_whole_labels_stay_whole(table):
    y = pd.Series(pd.factorize(table.kind)[0], dtype="Int64").mask(table.index < 100)
    model = q.dask.fit(q.NearestMean(), split(table[FEATURES].assign(y=y)), "y")
    assert model.classes_.dtype.kind == "i"
    assert model.class_count_.tolist() == [200, 200, 100]


def test_categories_and_groups_give_one_machines_model(classifier, mixed):
    frame = split(mixed).astype({"wet": "boolean"})
    with pytest.warns(q.QuadricWarning, match='Left out "tag"'):
        model = q.dask.fit(classifier(categorical=["zone"]), frame, "kind", groups="plot")
    X = mixed.drop(columns=["kind", "tag"])
    expected = classifier(categorical=["zone"]).fit(X, mixed.kind, groups="plot")
    assert model.levels_ == {
        "soil": ("clay", "peat", "sand"),
        "wet": ("false", "true"),
        "zone": ("10", "20", "100", "200"),
    }
    assert model.model_.schema == expected.model_.schema
    assert_same(model, expected, X)
    unseen = q.dask.predict_proba(model, frame.assign(soil="chalk")).compute()
    assert_allclose(unseen, expected.predict_proba(X.assign(soil=None)), rtol=0, atol=1e-9)


def test_category_columns_and_an_arrays_codes_are_categories(mixed):
    expected = q.LinearDiscriminant(categorical=["zone"]).fit(mixed[["a", "zone"]], mixed.kind)
    frame = dd.from_pandas(mixed, 3).astype({"zone": "category"})
    assert_same(
        q.dask.fit(q.LinearDiscriminant(), frame[["a", "zone"]], frame.kind), expected, mixed
    )
    X = mixed[["a", "zone"]].to_numpy()
    model = q.dask.fit(q.LinearDiscriminant(categorical=[1]), da.from_array(X, 200), mixed.kind)
    assert_same(model, expected, X)
    assert_array_equal(q.dask.predict(model, da.from_array(X, 200)), expected.predict(X))


def test_moments_with_gaps_give_the_commands_intervals(table):
    X = table[FEATURES].mask(np.random.default_rng(0).random((600, 3)) < [0, 0.4, 0.2])
    prior = q.NormalWishart.reference(FEATURES)
    found = prior.update(q.dask.moments(split(X)))
    expected = posteriors(Batch.of(X), lambda _: prior)[0][0]
    assert_allclose(found.missing.cells, X.isna().sum())
    for ours, theirs in zip(found.credible_intervals(), expected.credible_intervals(), strict=True):
        assert_allclose(ours, theirs, rtol=1e-6)


def test_groups_reach_the_default_models_sample(mixed):
    model = q.dask.fit(
        q.AutoDiscriminant(), split(mixed[FEATURES]), mixed.kind, groups=mixed["plot"]
    )
    assert len(np.unique(model.model_.sample.groups)) == 150


def test_a_robust_fit_and_its_typicality_are_one_machines(table):
    X = table[FEATURES].copy()
    X.iloc[[20, 340, 580]] += 40
    model = q.dask.fit(q.QuadraticDiscriminant(robust=True), split(X), table.kind)
    expected = q.QuadraticDiscriminant(robust=True).fit(X, table.kind)
    assert model.class_count_.tolist() == [299, 199, 99]
    assert model.set_aside_.tolist() == [20, 340, 580]
    assert_same(model, expected, table)
    assert_allclose(model.typicality(table), expected.typicality(table), atol=1e-9)
