import os
import runpy
import subprocess
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis
from sklearn.neighbors import NearestCentroid

import quadric as q

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.fixture
def run(tmp_path, monkeypatch):
    def variables_of(name):
        monkeypatch.setattr(sys, "argv", [name, str(tmp_path)])
        variables = runpy.run_path(str(EXAMPLES / f"{name}.py"))
        assert plt.imread(tmp_path / f"{name}.png").std() > 0.05
        return variables

    plt.switch_backend("agg")
    yield variables_of
    plt.close("all")


def test_two_measurements_tell_most_penguins_apart(run):
    example = run("penguins")
    assert example["model"].score(example["X"], example["y"]) > 0.93


def test_the_three_boundaries_split_the_test_rows_as_scikit_learn_does(run, peer_divisor):
    if peer_divisor != "ml":
        pytest.skip("scikit-learn before 1.9 has another divisor than the example")
    example = run("three_boundaries")
    train, rows = example["train"], example["test"][["glu", "bmi"]].to_numpy()
    peers = QuadraticDiscriminantAnalysis(), LinearDiscriminantAnalysis(), NearestCentroid()
    for model, peer in zip(example["models"].values(), peers, strict=True):
        edge = model.boundary()
        values = np.einsum("ni,ij,nj->n", rows, edge.S, rows) + 2 * rows @ edge.c + edge.F
        expected = peer.fit(train[["glu", "bmi"]].to_numpy(), train["type"]).predict(rows)
        assert ((values > 0) == (expected == "Yes")).all()


def test_every_learner_ends_near_the_simulations_parameters(run):
    example = run("learning")
    rows = example["rows"]
    assert example["median"].estimate == pytest.approx(0.8, abs=0.15)
    assert example["of_mean"].update(rows).mean == pytest.approx(rows.sum() / 101)
    for prior in example["of_precision"], example["of_both"]:
        low, high = prior.update(rows).credible_intervals().sd
        assert low < 0.5 < high


def test_the_head_flags_unfamiliar_digits_and_then_learns_them(run):
    example = run("embedding_head")
    assert example["head"].classes_.tolist() == list(range(10))
    assert example["error_before"] < 0.12
    assert example["error_after"] < 0.2
    assert example["false_alarms"] < 0.1
    assert example["caught"] > 3 * example["false_alarms"]


def test_forgetting_finds_the_faults_without_mistaking_the_drift_for_one(run, capsys):
    alarms = run("drifting_process")["alarms"]
    assert {400, 650, 900} <= set(alarms["With forgetting"])
    assert len(alarms["With forgetting"]) <= 8
    assert len(alarms["Fitted once"]) > 200
    assert "Hour 650: pressure" in capsys.readouterr().out


@pytest.mark.skipif(os.name != "posix", reason="needs a POSIX shell")
def test_merged_sites_have_the_moments_of_all_the_rows(tmp_path):
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    environment = os.environ | {"PATH": path, "MPLBACKEND": "agg"}
    subprocess.run(["sh", EXAMPLES / "sites.sh", tmp_path], env=environment, check=True)
    merged = q.load(tmp_path / "merged.npz")
    species = pd.read_csv(EXAMPLES / "penguins.csv").groupby("species")
    bills = species[["bill_length_mm", "bill_depth_mm"]]
    np.testing.assert_allclose(merged.means_, bills.mean(), rtol=1e-12)
    expected = [np.cov(rows.dropna(), rowvar=False, ddof=0) for _, rows in bills]
    np.testing.assert_allclose(merged.covariance_, expected, rtol=1e-10)
    assert (tmp_path / "sites.png").exists()
