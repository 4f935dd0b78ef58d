"""The flexible model through the command, a cluster and the plots."""

import json
import subprocess
import sys

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

import quadric as q
from quadric.cli import run
from quadric.passes import compiled


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(compiled, "patience", compiled.patience)  # the command sets it
    yield
    plt.close("all")


def test_the_command_fits_predicts_updates_and_reports(steps, capsys, tmp_path):
    X, y = steps(1500)
    table = X.assign(label=y)
    table[:200].to_csv("first.csv", index=False)
    table[200:].to_csv("more.csv", index=False)
    assert run(["fit", "first.csv", "-t", "label", "-m", "flexible", "-o", "m.npz", "--json"]) == 0
    facts = json.loads(capsys.readouterr().out)
    assert (facts["boundaries"], 0.05 < facts["held_out"]["error"] < 0.35) == ([], True)
    assert run(["predict", "m.npz", "more.csv", "-o", "out.csv"]) == 0
    expected = q.FlexibleDiscriminant().fit(X[:200], y[:200]).predict_proba(X[200:])
    assert pd.read_csv("out.csv").p_yes.to_numpy() == pytest.approx(expected[:, 1], abs=1e-5)
    assert run(["report", "m.npz", "more.csv", "-o", "page.html"]) == 0
    page = (tmp_path / "page.html").read_text("utf-8")
    assert ("has no equation" in page, 'alt="The effect of income"' in page) == (True, True)
    assert run(["update", "m.npz", "more.csv"]) == 0
    assert "outgrown" in capsys.readouterr().err


def test_the_family_imports_neither_scikit_learn_nor_scipy():
    script = (
        "import sys, quadric.families.flexible.family; print({'sklearn', 'scipy'} & {*sys.modules})"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"


def test_partitions_give_the_model_of_the_whole_table(steps):
    dask, frames = pytest.importorskip("dask"), pytest.importorskip("dask.dataframe")
    X, y = steps(600)
    table = frames.from_pandas(X.assign(label=y).sort_values("label", ignore_index=True), 4)
    with dask.config.set(scheduler="synchronous"):
        model = q.dask.fit(q.FlexibleDiscriminant(), table.drop(columns="label"), table.label)
    expected = q.FlexibleDiscriminant().fit(X, y).predict_proba(X)
    assert model.predict_proba(X) == pytest.approx(expected, abs=1e-6)


def test_the_effects_of_a_linear_model_are_its_coefficients(blobs):
    model = q.LinearDiscriminant().fit(*blobs)
    first, *others = q.plot.effects(model, blobs[0])
    x, factors = first.lines[0].get_data()
    assert np.diff(np.log(factors)) / np.diff(x) == pytest.approx(model.coef_[0, 0], rel=1e-4)
    assert (first.get_xlabel(), len(others)) == ("x0", 2)


def test_the_plots_show_the_step_that_the_flexible_model_found(steps):
    X, y = steps(800)
    model = q.FlexibleDiscriminant().fit(X, y)
    income, plan = q.plot.effects(model, X[X.plan != "gold"], features=["income", "plan"])
    low, middle, high = np.interp([0.3, 1, 3], *income.lines[0].get_data())
    assert middle > 10 * max(low, high)
    assert [label.get_text() for label in plan.get_xticklabels()] == ["basic", "staff"]
    ax = q.plot.boundary(model, X, y, features=["income", "age"], at=X[:1])
    assert any(each.get_gid() == "boundary" for each in ax.collections)
    with pytest.raises(q.InputError, match="one ax for each"):
        q.plot.effects(model, X, features=["income", "age"], ax=ax)
