"""Real engines on the loopback interface, and rows that are awkward to split."""

import numpy as np
import pandas as pd
import pytest

import quadric as q

CLASSIFIERS = [
    q.AutoDiscriminant,
    q.QuadraticDiscriminant,
    q.LinearDiscriminant,
    q.BayesianDiscriminant,
    q.NaiveBayes,
    q.NearestMean,
]


@pytest.fixture(params=CLASSIFIERS)
def classifier(request):
    return request.param


@pytest.fixture
def table():
    """Sorted by class, so that most partitions lack some, and far from the origin."""
    rng = np.random.default_rng(0)
    codes = np.repeat([0, 1, 2], [300, 200, 100])
    mixing = np.eye(3) + 0.3 * rng.normal(size=(3, 3, 3))
    rows = np.einsum("ni,nij->nj", rng.normal(size=(600, 3)), mixing[codes]) + codes[:, None] + 100
    return pd.DataFrame(rows, columns=["a", "b", "c"]).assign(
        kind=np.array(["ash", "elm", "oak"])[codes], w=rng.uniform(0.5, 2, 600)
    )


@pytest.fixture
def holed(table):
    """The table with gaps and with rows that have no label, among them the whole first sixth."""
    table = table.copy()
    table.loc[[150, 420, 590], "a"] = table.loc[[250, 310], "c"] = np.nan
    table.loc[[*range(100), 333], "kind"] = None
    return table


@pytest.fixture(scope="module")
def client():
    distributed = pytest.importorskip("distributed", reason="Dask is not installed")
    with (
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        ) as cluster,
        distributed.Client(cluster) as client,
    ):
        yield client


@pytest.fixture
def mixed(table):
    """With categories of each type, whose levels differ along the rows, and names."""
    rng, late = np.random.default_rng(1), table.index >= 400
    soil = np.where(rng.random(600) < 0.5, "clay", np.where(late, "peat", "sand")).astype(object)
    soil[[7, 450]] = None
    return table.drop(columns="w").assign(
        soil=soil,
        wet=table.a + rng.normal(size=600) > 101,
        zone=rng.integers(1, 3, 600) * np.where(late, 100, 10),
        tag=[f"tree {at}" for at in range(600)],
        plot=[f"p{at // 4}" for at in range(600)],
    )
