"""Real engines run the exported query, and give the model's own answers."""

import sqlite3
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

import quadric as q

pytest.importorskip("sqlglot", reason="sqlglot is not installed")

KINDS = ["auto", "quadratic", "regularised", "linear", "bayes", "naive", "nearest", "detector"]
LARGE = [("flexible", "business"), ("auto", "wide")]
EVERYWHERE = [("decided", "business"), ("bayes", "offset"), ("detector", "business")]


@pytest.fixture
def agrees(fitted, check):
    def agrees(engine, kind, table):
        model, rows = fitted(kind, table)
        found = engine.score(model, rows)
        results = found.iloc[:, 1:].to_numpy(float)
        check(model, rows, found.prediction, results, None, ("typical", "atypical"))
        assert not any(cell != cell for cell in found.to_numpy().ravel()), "NaN is not NULL"

    return agrees


@pytest.mark.parametrize(("kind", "table"), EVERYWHERE)
def test_every_engine_gives_the_models_answers(agrees, engine, kind, table):
    agrees(engine, kind, table)


@pytest.mark.parametrize("table", ["offset", "penguins"])
@pytest.mark.parametrize("kind", KINDS)
def test_sqlite_gives_every_models_answers(agrees, sqlite, kind, table):
    agrees(sqlite, kind, table)


@pytest.mark.parametrize(
    ("kind", "table"),
    [
        *((kind, "business") for kind in KINDS),
        *((kind, "wine") for kind in ("linear", "naive", "detector")),
        ("quadratic", "apart"),
        ("auto", "one counted"),
        *LARGE,
    ],
)
def test_no_row_makes_postgresql_overflow_or_underflow(agrees, postgres, kind, table):
    agrees(postgres, kind, table)


def test_names_labels_and_levels_stay_text(engine, rng):
    levels = ["it's", 'a "b"', "back\\", "\\n", "日本", "Up", "up", "${x}", "%s", "--", "a\nb"]
    names = ["select", "v1", 'a "b`', "Größe\\", "a.b", "prediction", "t"]
    y = rng.choice(["o'k", 'x"`; --', "é\\"], 300)
    X = pd.DataFrame(rng.normal(size=(300, 7)) + (y == "o'k")[:, None], columns=names)
    X["t"] = rng.choice(levels, 300)
    model = q.NaiveBayes().fit(X, y)
    found = engine.score(model, X[:60], table="stage1", keep=["v1", "t"])
    assert list(found) == ["v1", "t", "prediction", *(f"p_{label}" for label in model.classes_)]
    assert found[["v1", "t"]].to_numpy().tolist() == X[["v1", "t"]][:60].to_numpy().tolist()
    assert found.prediction.tolist() == model.predict(X[:60]).tolist()
    assert_allclose(found.iloc[:, 3:].to_numpy(float), model.predict_proba(X[:60]), atol=1e-12)


def test_a_level_is_found_whatever_its_columns_type(engine, rng):
    y = rng.integers(0, 2, 200)
    codes = [np.where(rng.random(200) < 0.7, y, 1 - y) for _ in range(5)]
    X = pd.DataFrame(
        {
            "zip": np.array([7, 12_345_678])[codes[0]],
            "size": np.array([10, 200])[codes[1]],
            "wet": codes[2] > 0,
            "new": codes[3] > 0,
            "town": np.array(["Åre", "Ely"])[codes[4]],
        }
    )
    model, X = q.NaiveBayes(categorical=["zip", "size"]).fit(X, y), X[:20]
    sizes = [f"{each}.000" for each in X["size"]]
    stored = {
        "zip": X["zip"] * 1.0,
        "size": sizes
        if engine.dialect == "sqlite"
        else pa.array(map(Decimal, sizes), pa.decimal128(9, 3)),
        "wet": X.wet * 1,
        "new": X.new.map({True: "tRUE", False: "False"}),
        "town": " " + X.town.str.normalize("NFD") + "\t",
    }
    found = engine.score(model, pa.table(stored))
    assert_allclose(found.iloc[:, 1:].to_numpy(float), model.predict_proba(X), atol=1e-12)


def test_a_filter_on_the_result_finds_null_for_cells_that_are_not_finite(engine, iris):
    """An engine that copied each stage into the filter would never finish."""
    model = q.QuadraticDiscriminant().fit(*iris)
    columns = {f"x{at}": [cell] * 5 for at, cell in enumerate(iris[0][0])}
    engine.load("odd", pa.table(columns | {"x0": [np.nan, np.inf, -np.inf, None, 5.0]}))
    query = q.export.to_sql(model, "odd", engine.dialect)
    _, found = engine.fetch(f"SELECT * FROM ({query}) AS s WHERE prediction IS NULL")
    assert [*map(tuple, found)] == [(None,) * 4] * 4


def test_sqlite_takes_no_text_for_a_number(sqlite, iris):
    model = q.LinearDiscriminant().fit(iris[0][:, :1], iris[1])
    found = sqlite.score(model, pa.table({"x0": ["", "n/a", "7 cm", "7.5"]}))
    assert found.prediction.tolist() == [None, None, None, 2]
    sqlite.load("other", pa.table({"x1": [1.0]}))
    with pytest.raises(sqlite3.OperationalError, match="no such column"):
        sqlite.fetch(q.export.to_sql(model, "main.other"))


@pytest.mark.parametrize("labels", [[False, True], [-1.0, 2.0], [-5, 2**40], ["a", "A"]])
def test_predictions_keep_the_labels_type(postgres, blobs, labels):
    X, y = pd.DataFrame(blobs[0]).add_prefix("x"), np.array(labels)[blobs[1]]
    model = q.NearestMean().fit(X, y)
    found = postgres.score(model, X)
    assert [*map(repr, found.prediction)] == [*map(repr, model.predict(X).tolist())]
    assert list(found)[1:] == [f"p_{label}" for label in model.classes_]


def test_headings_that_postgresql_would_cut_stay_distinct(postgres, blobs):
    X = pd.DataFrame(blobs[0], columns=["ü" * 40, "b", "c"])
    model = q.NearestMean().fit(X, np.array(["é" * 40 + "a", "é" * 40 + "b"])[blobs[1]])
    with pytest.warns(q.QuadricWarning, match="no names this long"):
        found = postgres.score(model, X)
    assert list(found)[1:] == [f"p_{'é' * 29}~0", f"p_{'é' * 29}~1"]
    assert found.prediction.tolist() == model.predict(X).tolist()


def test_a_long_sum_and_many_classes_stay_within_sqlites_limits(sqlite, rng):
    for classes, width in (2, 1100), (140, 2):
        X = pd.DataFrame(rng.normal(size=(2 * classes, width))).add_prefix("x")
        model = q.NearestMean().fit(X, np.arange(2 * classes) // 2)
        found = sqlite.score(model, X[:4]).iloc[:, 1:].to_numpy(float)
        assert_allclose(found, model.predict_proba(X[:4]), atol=1e-9)


@pytest.mark.parametrize(
    ("classes", "width", "reason"), [(2, 1700, "1,700 columns"), (10, 200, "[0-9,]+ terms")]
)
def test_a_model_that_is_too_large_is_refused_with_the_reason(rng, classes, width, reason):
    kind = q.NearestMean if width > 1000 else q.QuadraticDiscriminant
    spread = 1.0 if width > 1000 else (np.eye(width) + 1) * rng.uniform(1, 2, (classes, 1, 1))
    model = kind.from_parameters(rng.normal(size=(classes, width)), spread)
    with pytest.raises(q.InputError, match=f"too large for PostgreSQL: .*{reason}.*\n.*ONNX"):
        q.export.to_sql(model, "rows", "postgres")


@pytest.mark.parametrize(
    ("names", "arguments", "message"),
    [
        ("aAb", {}, 'cannot tell the columns "a", "A" apart'),
        (["a", "b", "${c}"], {"dialect": "spark"}, "for a variable"),
        (["a", "b", "c\0"], {}, "a character that SQL cannot"),
        ("abc", {"keep": ["Prediction"]}, "cannot also keep"),
        ("abc", {"dialect": "postgre"}, 'Did you mean "postgres"'),
        ("abc", {"table": ""}, "A table is named as"),
        ("abc", {"table": "a."}, "no empty names"),
    ],
)
def test_what_sql_cannot_say_is_refused(blobs, names, arguments, message):
    model = q.NearestMean().fit(pd.DataFrame(blobs[0], columns=[*names]), blobs[1])
    with pytest.raises(q.InputError, match=message):
        q.export.to_sql(model, **{"table": "rows"} | arguments)
