import runpy
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import pytest
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

EXAMPLE = Path(__file__).parents[2] / "examples" / "morphometrics.py"


def test_the_morphometric_study_gives_its_tables_and_figure(tmp_path, monkeypatch, capsys):
    plt.switch_backend("agg")
    monkeypatch.setattr(sys, "argv", ["morphometrics", str(tmp_path)])
    example = runpy.run_path(str(EXAMPLE))
    plt.close("all")
    peer = LinearDiscriminantAnalysis().fit(example["X"], example["y"])
    assert example["summary"].shares == pytest.approx(peer.explained_variance_ratio_)
    assert example["steps"]["wilks"].iloc[-1] == pytest.approx(example["summary"].wilks.statistic)
    assert example["summary"].box_m.p_value < 0.05
    assert (
        example["errors"]["LinearDiscriminant"] < example["errors"]["QuadraticDiscriminant"] < 0.12
    )
    assert "Standardised coefficients" in capsys.readouterr().out
    assert plt.imread(tmp_path / "morphometrics.png").std() > 0.05
