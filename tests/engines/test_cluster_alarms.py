"""A cluster calibrates typicality and sets outliers aside, as one machine does."""

import dask
import dask.array as da
import numpy as np
import pytest

import quadric as q


@pytest.fixture(autouse=True)
def _in_this_process():
    with dask.config.set(scheduler="synchronous"):
        yield


@pytest.mark.parametrize("kind", [q.NaiveBayes, q.LinearDiscriminant])
def test_a_cluster_fit_keeps_the_rate_on_heavy_tails(kind, rng):
    y = np.arange(30_000) % 2
    X = rng.normal(size=(30_000, 5)) / np.sqrt(rng.chisquare(4, (30_000, 1))) + y[:, None]
    rows, labels = da.from_array(X[:20_000], (5000, 5)), da.from_array(y[:20_000], 5000)
    chances = q.dask.fit(kind(), rows, labels).typicality(X[20_000:])
    assert 0.005 < np.mean(chances[np.arange(10_000), y[20_000:]] < 0.01) < 0.02


def test_a_cluster_sets_aside_the_outliers_of_every_partition(rng):
    X, wild = rng.normal(size=(60_000, 3)), np.arange(7, 60_000, 4000)
    X[wild] += 40
    detector = q.dask.fit(q.GaussianDetector(), da.from_array(X, (7000, 3)))
    assert detector.set_aside_.tolist() == wild.tolist()
    assert detector.location_ == pytest.approx(np.delete(X, wild, axis=0).mean(axis=0))
