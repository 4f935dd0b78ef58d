"""Fitted models with awkward rows to score, and the real engines that score them."""

import glob
import json
import os
import shutil
import sqlite3
import subprocess
import tempfile
from contextlib import closing
from functools import cache, partial
from itertools import count
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import load_iris, load_wine

import quadric as q

MODELS = {
    "auto": q.AutoDiscriminant,
    "quadratic": q.QuadraticDiscriminant,
    "regularised": partial(q.QuadraticDiscriminant, pooling=0.3, shrinkage=0.2),
    "linear": q.LinearDiscriminant,
    "bayes": q.BayesianDiscriminant,
    "naive": q.NaiveBayes,
    "nearest": q.NearestMean,
    "flexible": q.FlexibleDiscriminant,
    "detector": q.GaussianDetector,
    "robust": partial(q.AutoDiscriminant, robust=True),
    "decided": partial(q.AutoDiscriminant, priors="equal", costs={(0, 1): 9}, reject=0.6),
}
FAR = [1e3, -1e6, 1e30, 1e200, -1e308, 1e-200, 5e-324]


def numbered(rows):
    return pd.DataFrame(rows).add_prefix("x")


def business():
    """With each type of column, a category of many levels, a constant, and gaps."""
    rng = np.random.default_rng(0)
    y = rng.integers(0, 3, 600)
    X = numbered(rng.standard_t(4, (600, 2)) + y[:, None]).assign(
        visits=rng.poisson(3 + y) * 400_000_000 // 9,
        city=[f"c{at}" for at in rng.integers(0, 3, 600) + y // 2],
        member=rng.random(600) < 0.3 + 0.2 * y,
        shop=[f"s{at}" for at in rng.integers(0, 70, 600) * (rng.random(600) < 0.7) + 3 * y],
        rate=3.1,
    )
    X.loc[100:110, "city"] = X.loc[120:130, "x1"] = None
    return X, y


def wide():
    y = np.arange(18) % 3
    return numbered(np.random.default_rng(0).normal(size=(18, 260)) + 0.3 * y[:, None]), y


def penguins():
    table = pd.read_csv(Path(__file__).parents[2] / "examples/penguins.csv")
    return table.drop(columns="species"), table.species


def shifted(load, shift):
    X, y = load(return_X_y=True)
    return numbered(X + shift(y[:, None])), y


TABLES = {
    "wine": partial(shifted, load_wine, lambda y: 0),
    "offset": partial(shifted, load_iris, lambda y: 1e9),
    "apart": partial(shifted, load_iris, lambda y: 1e5 * (y == 0)),
    "penguins": penguins,
    "business": business,
    "wide": wide,
    "one category": lambda: (business()[0][["city"]], business()[1]),
    "one counted": lambda: (business()[0][["shop"]], business()[1]),
}


@cache
def _fitted(kind, table):
    X, y = TABLES[table]()
    # Farther out, a wide model's Student scores pass 1e8, and their own rounding shows.
    return MODELS[kind]().fit(X, y), _awkward(X, FAR[:2] if table == "wide" else FAR)


def _awkward(X, far):
    """Some rows, of which the first lie far out, or have a gap, or have a level never seen."""
    rows = X.dropna().sample(40, replace=True, random_state=0, ignore_index=True)
    if numbers := [name for name in X if X[name].dtype.kind == "f"]:
        for at, cell in enumerate([*far, np.nan]):
            rows.loc[at, numbers[at % len(numbers)]] = cell
        rows.loc[30:, numbers[0]] += np.linspace(0, 3, 10)
        rows.loc[8, numbers[-1]] += 1
    for at, name in enumerate(name for name in X if X[name].dtype.kind not in "fib"):
        rows.loc[[10 + at, 14 + at, 20], name] = "never seen"
        rows.loc[22 + at, name] = None
    return rows


@pytest.fixture
def fitted():
    """Gives one of the `MODELS` on one of the `TABLES`, and rows to score."""
    return _fitted


@pytest.fixture
def check():
    """Checks answers against the model's own. Just the rows that the manual names have none."""

    def check(model, rows, predictions, results, no_label, verdicts=(1, -1)):
        is_detector = isinstance(model, q.GaussianDetector)
        numbers = [name for name in model.feature_names_in_ if name not in model.levels_]
        unknown = sum(
            rows[name].isna() | (rows[name] == "never seen")
            for name, levels in model.levels_.items()
            if f"{name}={levels[-1]}" in model.encoded_names_
        )
        lost = np.asarray(rows[numbers].isna().any(axis=1) | (unknown > (not is_detector)))
        if is_detector:
            results = np.column_stack([results[:, 0], np.minimum(results[:, 1], 1e200)])
            distances = np.minimum(-model.score_samples(rows), 1e200)
            expected = np.column_stack([model.typicality(rows), distances])
            labels = np.where(model.predict(rows) == 1, *verdicts)
        else:
            expected, labels = model.predict_proba(rows), model.predict(rows)
        assert_allclose(results[~lost], expected[~lost], rtol=1e-9, atol=1e-9)
        assert np.isnan(results[lost]).all()
        pairs = zip(labels.tolist(), lost, strict=True)
        assert list(predictions) == [no_label if gap else label for label, gap in pairs]

    return check


@pytest.fixture
def in_onnx():
    """Runs an ONNX model on a dictionary of inputs, or on a table as its metadata describes."""
    onnx = pytest.importorskip("onnx", reason="ONNX is not installed")
    runtime = pytest.importorskip("onnxruntime", reason="onnxruntime is not installed")

    def run(model, rows):
        onnx.checker.check_model(model, full_check=True)
        options = runtime.SessionOptions()
        options.intra_op_num_threads = 1
        session = runtime.InferenceSession(model.SerializeToString(), options)
        if not isinstance(rows, dict):
            inputs = json.loads(session.get_modelmeta().custom_metadata_map["inputs"])
            rows = {
                name: rows[own].to_numpy(float) if name == "X" else rows[own[0]].to_numpy(object)
                for name, own in inputs.items()
            }
        return session.run(None, rows)

    return run


class Engine:
    """`load(name, table)` makes a table of Arrow's, and `fetch(sql)` gives headings and rows."""

    serial = count()

    def __init__(self, dialect, load, fetch):
        self.dialect, self.load, self.fetch = dialect, load, fetch

    def score(self, model, rows, table=None, keep=()):
        """The exported query's result, in the rows' order, with None for NULL."""
        table = table or f"rows{next(self.serial)}"
        if isinstance(rows, pd.DataFrame):
            rows = pa.Table.from_pandas(rows, preserve_index=False)
        self.load(table, rows.append_column("key", [range(len(rows))]))
        names, found = self.fetch(q.export.to_sql(model, table, self.dialect, ["key", *keep]))
        return pd.DataFrame(sorted(map(tuple, found)), None, names, object).iloc[:, 1:]


def _quoted(name):
    return '"{}"'.format(name.replace('"', '""'))


def _by_cursor(connection, dialect, mark):
    kinds = {"double": "float8", "int64": "int4", "bool": "boolean", "decimal128(9, 3)": "numeric"}

    def load(name, table):
        columns = (f"{_quoted(f.name)} {kinds.get(str(f.type), 'text')}" for f in table.schema)
        connection.execute(f"CREATE TABLE {_quoted(name)} ({', '.join(columns)})")
        insert = f"INSERT INTO {_quoted(name)} VALUES ({', '.join([mark] * table.num_columns)})"
        connection.cursor().executemany(insert, list(zip(*table.to_pydict().values(), strict=True)))

    def fetch(sql):
        cursor = connection.execute(sql)
        return [each[0] for each in cursor.description], cursor.fetchall()

    return Engine(dialect, load, fetch)


@pytest.fixture
def sqlite():
    with closing(sqlite3.connect(":memory:")) as connection:
        yield _by_cursor(connection, "sqlite", "?")


@pytest.fixture
def duckdb():
    module = pytest.importorskip("duckdb", reason="DuckDB is not installed")
    with module.connect(config={"threads": 1}) as connection:
        engine = _by_cursor(connection, "duckdb", "?")
        engine.load = connection.register
        yield engine


@pytest.fixture(scope="module")
def postgres():
    """A server of its own, which listens on a socket in its folder and nowhere else."""
    psycopg = pytest.importorskip("psycopg", reason="psycopg is not installed")
    found = glob.glob("/usr/lib/postgresql/*/bin/initdb") or [shutil.which("initdb")]
    if os.name != "posix" or not found[0]:
        pytest.skip("PostgreSQL is not installed")
    programs = Path(found[0]).resolve().parent
    # It refuses to run as root. pytest's own folders are private, and too long for a socket.
    user = "nobody" if os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, user)

        def run(program, *arguments):
            command = [programs / program, "-D", "data", *arguments]
            subprocess.run(command, cwd=folder, user=user, check=True, stdout=subprocess.DEVNULL)

        run("initdb", "--username=tester", "--auth=trust", "--encoding=UTF8", "--no-locale", "-N")
        settings = f"-k {folder} -p 5432 -c listen_addresses='' -c fsync=off"
        run("pg_ctl", "start", "--log=log", "-o", settings)
        try:
            place = {"host": folder, "port": 5432, "user": "tester", "dbname": "postgres"}
            with psycopg.connect(**place, autocommit=True) as connection:
                yield _by_cursor(connection, "postgres", "%s")
        finally:
            run("pg_ctl", "stop", "--mode=immediate")


@pytest.fixture
def spark_sql(spark):
    def load(name, table):
        spark.createDataFrame(table).createOrReplaceTempView(f"`{name.replace('`', '``')}`")

    def fetch(sql):
        frame = spark.sql(sql)
        return frame.columns, frame.collect()

    return Engine("spark", load, fetch)


@pytest.fixture(params=["sqlite", "postgres", "duckdb", "spark_sql"])
def engine(request):
    return request.getfixturevalue(request.param)
