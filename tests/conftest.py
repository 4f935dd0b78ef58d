import math
import os
import shutil
import sys
from functools import cache

import numpy as np
import pytest
import sklearn
from hypothesis import settings
from sklearn.datasets import load_iris, load_wine
from sklearn.utils.fixes import parse_version

import quadric as q
from quadric.passes import compiled, distances, forms
from quadric.passes.kernels.jit import Source

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=25)
settings.load_profile("seeded")

CLASSIFIERS = {
    "auto": q.AutoDiscriminant,
    "quadratic": q.QuadraticDiscriminant,
    "regularised": lambda **more: q.QuadraticDiscriminant(pooling=0.3, shrinkage=0.2, **more),
    "linear": q.LinearDiscriminant,
    "shrunk": lambda **more: q.LinearDiscriminant(shrinkage="auto", **more),
    "bayes": q.BayesianDiscriminant,
    "reference": lambda **more: q.BayesianDiscriminant("reference", **more),
    "naive": q.NaiveBayes,
    "nearest": q.NearestMean,
}


def pytest_generate_tests(metafunc):
    """`make` builds each classifier in turn, or those named by a `kinds` mark."""
    if "make" in metafunc.fixturenames:
        mark = metafunc.definition.get_closest_marker("kinds")
        names = mark.args if mark and mark.args else CLASSIFIERS
        names = [name for name in names if not mark or name not in mark.kwargs.get("but", ())]
        metafunc.parametrize("make", [CLASSIFIERS[name] for name in names], ids=names)


@pytest.fixture
def peer_divisor():
    """The divisor of the installed scikit-learn's discriminant analysis."""
    return "ml" if parse_version(sklearn.__version__).release >= (1, 9) else "unbiased"


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def iris():
    return load_iris(return_X_y=True)


@pytest.fixture
def wine():
    return load_wine(return_X_y=True)


@pytest.fixture
def blobs(rng):
    """Two classes of 100 rows with three standard normal features, 3 apart in the first."""
    X, y = rng.normal(size=(200, 3)), np.repeat([0, 1], 100)
    X[:, 0] += 3 * y
    return X, y


build_once = cache(Source.build)


@pytest.fixture(params=["numpy", "compiled"])
def either_path(request, monkeypatch):
    """Runs a test on NumPy alone, and again with the kernels, and checks that each was so."""
    wanted, ran = request.param == "compiled", set()

    def watched(source, dtype):
        kernel = build_once(source, dtype)
        return lambda *arguments: (ran.add(source.function.__name__), kernel(*arguments))[1]

    monkeypatch.setattr(Source, "build", watched)
    monkeypatch.setattr(compiled, "_loaded", {})
    monkeypatch.setattr(compiled, "patience", 0 if wanted else math.inf)
    if wanted:
        monkeypatch.setattr(distances, "_TINY", 0)
        monkeypatch.setattr(forms, "_TINY", 0)
    yield
    assert bool(ran) == wanted, f"kernels that ran on the {request.param} path: {ran or None}"
    assert compiled.patience == 0 or not wanted, "a kernel failed to load"


@pytest.fixture(scope="module")
def spark(tmp_path_factory):
    sql = pytest.importorskip("pyspark.sql", reason="PySpark is not installed")
    if not (shutil.which("java") or os.environ.get("JAVA_HOME")):
        pytest.skip("Spark needs Java, which is not installed")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
        patch.setenv("PYSPARK_PYTHON", sys.executable)
        session = (
            sql.SparkSession.builder.master("local[2]")
            .config("spark.driver.host", "127.0.0.1")
            .config("spark.driver.bindAddress", "127.0.0.1")
            .config("spark.driver.extraJavaOptions", "-XX:TieredStopAtLevel=1")
            .config("spark.ui.enabled", "false")
            .config("spark.ui.showConsoleProgress", "false")
            .config("spark.sql.shuffle.partitions", "3")
            .config("spark.sql.execution.arrow.maxRecordsPerBatch", "64")
            .config("spark.sql.warehouse.dir", str(tmp_path_factory.mktemp("warehouse")))
            .getOrCreate()
        )
        yield session
        session.stop()
