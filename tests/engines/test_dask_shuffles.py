"""After a merge, shuffle or sort, rows keep their own labels and weights, or the fit is refused."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import quadric as q

dask = pytest.importorskip("dask", reason="Dask is not installed")
da = pytest.importorskip("dask.array")
dd = pytest.importorskip("dask.dataframe")

FEATURES = ["a", "b"]
REFUSAL = r"cannot be paired with (y|weights).*name of its column.*persist"


@pytest.fixture(autouse=True)
def _racing_threads():
    with dask.config.set(scheduler="threads", num_workers=4):
        yield


@pytest.fixture
def table(rng):
    y = rng.integers(0, 2, 400)
    columns = {"a": 10 * y + rng.normal(size=400), "b": rng.normal(size=400), "y": y}
    return pd.DataFrame(columns | {"key": rng.permutation(400), "tied": rng.integers(0, 5, 400)})


def merged(table, **options):
    labels = dd.from_pandas(table[["key", "y"]], 3)
    return dd.from_pandas(table.drop(columns="y"), 4).merge(labels, on="key", **options)


REORDERED = {
    "merge": merged,
    "shuffle": lambda table: dd.from_pandas(table, 4).shuffle("key", ignore_index=True),
    "sort": lambda table: dd.from_pandas(table, 4).sort_values("tied"),
}
APART = {
    "arrays": lambda s: (s[FEATURES].values, s.y.values),
    "measured arrays": lambda s: (s[FEATURES].to_dask_array(True), s.y.to_dask_array(True)),
    "frame and array": lambda s: (s[FEATURES], s.y.values),
    "array and series": lambda s: (s[FEATURES].values, s.y),
    "values in memory": lambda s: (s[FEATURES], s.y.compute().to_numpy()),
    "weights": lambda s: (s[[*FEATURES, "y"]], "y", (s.y * 0 + 1).values),
}
TOGETHER = {
    "name": lambda s: (s[[*FEATURES, "y"]], "y"),
    "series": lambda s: (s[FEATURES], s.y),
    "opaque step": lambda s: (s.map_partitions(lambda part: part[FEATURES]), s.y),
    "one array": lambda s: ((array := s[[*FEATURES, "y"]].values)[:, :2], array[:, 2]),
}


def assert_paired(arguments, table):
    model = q.dask.fit(q.NaiveBayes(), *arguments)
    assert_allclose(model.means_, table.groupby("y")[FEATURES].mean(), rtol=1e-12)


@pytest.mark.parametrize("step", REORDERED)
@pytest.mark.parametrize("pairing", TOGETHER)
def test_columns_that_are_shuffled_together_stay_paired(step, pairing, table):
    assert_paired(TOGETHER[pairing](REORDERED[step](table)), table)


@pytest.mark.parametrize("step", REORDERED)
@pytest.mark.parametrize("pairing", APART)
def test_columns_that_are_shuffled_apart_are_refused_until_persisted(step, pairing, table):
    frame = REORDERED[step](table)
    with pytest.raises(q.InputError, match=REFUSAL):
        q.dask.fit(q.NaiveBayes(), *APART[pairing](frame))
    assert_paired(APART[pairing](frame.persist()), table)


@pytest.mark.parametrize("method", ["disk", "tasks", "p2p"])
def test_each_of_dasks_ways_to_shuffle_is_recognised(method, table):
    for frame in (
        merged(table, shuffle_method=method, broadcast=False),
        merged(table, shuffle_method=method, broadcast=True),
        dd.from_pandas(table, 2).shuffle("key", shuffle_method=method),
        dd.from_pandas(table, 9).shuffle("key", shuffle_method=method, max_branch=3),
    ):
        for X in frame[FEATURES], frame[FEATURES].values:
            with pytest.raises(q.InputError, match=REFUSAL):
                q.dask.moments(X, np.ones(400))


def test_frames_that_are_shuffled_apart_pair_only_by_a_distinct_index(table):
    def indexed(by):
        parts = (dd.from_pandas(table[[*columns, by]], 4) for columns in (FEATURES, ["y"]))
        return [part.set_index(by) for part in parts]

    assert_paired(indexed("key"), table)
    for X, y in indexed("tied"), (merged(table)[FEATURES], merged(table[::-1]).y):
        with pytest.raises(q.InputError, match=REFUSAL):
            q.dask.fit(q.NaiveBayes(), X, y)


def test_steps_that_fix_the_order_are_not_refused(table, rng):
    order = rng.permutation(400)
    X, y = (da.from_array(table[columns].to_numpy(), 90)[order] for columns in (FEATURES, "y"))
    assert_paired((X, y), table)
    frame = dd.from_pandas(table.drop(columns="y"), 4).merge(table[["key", "y"]], on="key")
    assert_paired((frame[FEATURES].values, frame.y.values), table)
