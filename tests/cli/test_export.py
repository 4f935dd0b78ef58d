"""`quadric export` writes what scores rows as `quadric predict` does."""

import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import pandas as pd
import pytest
from numpy.testing import assert_allclose


@pytest.fixture
def birds(quadric):
    table = pd.read_csv(Path(__file__).parents[2] / "examples/penguins.csv").dropna()
    table.to_csv("birds.csv", index_label="ring")
    quadric("fit birds.csv -t species --features bill_depth_mm,body_mass_g,island -o model.npz")
    return pd.read_csv("birds.csv")


def test_the_query_gives_the_table_that_predict_writes(quadric, birds):
    pytest.importorskip("sqlglot", reason="sqlglot is not installed")
    options = "--keep ring --reject 0.8 --priors equal"
    quadric(f"export model.npz -o model.sql --table birds {options}")
    with closing(sqlite3.connect(":memory:")) as database:
        birds.to_sql("birds", database)
        found = pd.read_sql(Path("model.sql").read_text("utf-8"), database)
    expected = quadric.frame(f"predict model.npz birds.csv {options}")
    assert "undecided" in set(found.prediction)
    pd.testing.assert_frame_equal(found, expected, check_dtype=False, atol=1e-8, rtol=0)


def test_the_graph_gives_the_probabilities_that_predict_writes(quadric, birds):
    runtime = pytest.importorskip("onnxruntime", reason="onnxruntime is not installed")
    quadric("export model.npz -o model.onnx")
    inputs = {
        "X": birds[["bill_depth_mm", "body_mass_g"]].values,
        "island": birds.island.to_numpy(),
    }
    label, found = runtime.InferenceSession("model.onnx").run(["label", "probabilities"], inputs)
    expected = quadric.frame("predict model.npz birds.csv")
    assert label.tolist() == expected.prediction.tolist()
    assert_allclose(found, expected.iloc[:, 1:], atol=1e-8, rtol=0)


def test_a_mistake_or_a_missing_extra_is_named_and_nothing_is_written(quadric, birds, monkeypatch):
    assert ".onnx or .sql" in quadric.refusal("export model.npz -o out.txt")
    assert "--table" in quadric.refusal("export model.npz -o out.sql")
    assert "are for SQL" in quadric.refusal("export model.npz -o out.onnx --table birds")
    for name in [name for name in sys.modules if name.startswith("quadric.export.")]:
        monkeypatch.delitem(sys.modules, name)
    for package, ending in ("onnx", "onnx"), ("sqlglot", "sql --table birds"):
        monkeypatch.setitem(sys.modules, package, None)
        assert 'pip install ".[export]"' in quadric.refusal(f"export model.npz -o out.{ending}")
    assert not [*Path().glob("out.*")]
