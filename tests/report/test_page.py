import os
import re
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_iris
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.model_selection import LeaveOneOut, cross_val_predict

import quadric as q
from quadric.data.batch import Batch
from quadric.report import page
from quadric.report.survey import survey

X, y = load_iris(return_X_y=True)

pytestmark = pytest.mark.filterwarnings("ignore::quadric.errors.QuadricWarning")


def batches(rows, labels=None, size=64):
    parts = [slice(at, at + size) for at in range(0, len(rows), size)]
    return [Batch.of(rows[part], None if labels is None else labels[part]) for part in parts]


def rendered(model, *data, title="A report", **how):
    return page.render(model.model_, lambda: batches(*data, **how), title)


def words(html):
    return " ".join(re.sub("<[^>]*>", " ", html).split())


@pytest.fixture
def without_pictures(monkeypatch):
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda *_, **__: None)


@pytest.mark.usefixtures("without_pictures")
class TestWhatThePageSays:
    def test_training_rows_are_held_out_and_others_are_not(self):
        rows, labels = np.random.default_rng(0).normal(size=(40, 20)), np.arange(40) % 2
        model, peer = q.LinearDiscriminant().fit(rows, labels), LinearDiscriminantAnalysis
        left_out = cross_val_predict(peer(priors=[0.5, 0.5]), rows, labels, cv=LeaveOneOut())
        text = words(rendered(model, rows, labels))
        assert "each row is held out" in text
        assert f"{np.mean(left_out != labels):.1%} error" in text
        text = words(rendered(model, rows + 0.1, labels))
        assert "scored as new" in text
        assert f"{1 - peer().fit(rows, labels).score(rows + 0.1, labels):.1%} error" in text

    def test_a_planted_row_feature_and_skew_are_found(self):
        rng, labels = np.random.default_rng(0), np.arange(900) % 2
        rows = rng.normal(size=(900, 3))
        rows[:, 2] += 3 * labels
        rows[1::2, 0] = rng.exponential(size=450) - 1
        rows[700, 1] = 12
        text = words(rendered(q.LinearDiscriminant().fit(rows, labels), rows, labels))
        assert "Rise in log-loss x2" in text
        assert re.search(r"Its mean 701 0 \S+ x1 12 ", text)
        assert re.search(r" 1 450 \S+%[^%]*[Ss]kewed in x0", text)

    def test_gaussian_rows_pass_the_check_and_raise_alpha_alarms(self):
        rows = np.random.default_rng(0).normal(size=(4000, 3))
        text = words(rendered(q.GaussianDetector(alpha=0.1).fit(rows), rows, size=1000))
        assert float(re.search(r"(\S+)% flagged", text)[1]) == pytest.approx(10, abs=1.5)
        assert "No clear departure" in text

    def test_few_wide_gaussian_training_rows_are_not_blamed_for_lying_close(self):
        rows = np.random.default_rng(0).normal(size=(30, 60))
        text = words(rendered(q.GaussianDetector().fit(rows), rows))
        assert "Only the single features are checked" in text
        assert "No clear departure" in text

    def test_many_sorted_training_rows_are_sampled_and_weighted_back(self):
        labels = np.arange(60_000) >= 54_000
        rows = np.random.default_rng(0).normal(size=(60_000, 1)) + 2 * labels[:, None]
        text = words(rendered(q.AutoDiscriminant().fit(rows, labels), rows, labels, size=20_000))
        assert "of the 60,000 rows" in text
        bayes_error = 7.0  # 0.9 Φ(−t) + 0.1 Φ(t − 2), with t = 1 + ln 9 / 2
        assert float(re.search(r"(\S+)% error", text)[1]) == pytest.approx(bayes_error, abs=0.5)

    @pytest.mark.parametrize(
        "kind",
        [
            q.AutoDiscriminant,
            q.QuadraticDiscriminant,
            q.LinearDiscriminant,
            q.BayesianDiscriminant,
            q.NaiveBayes,
            q.NearestMean,
        ],
    )
    def test_every_kind_copes_with_gaps_a_constant_forgetting_and_costs(self, kind):
        rows = np.column_stack([X, np.ones(150)])
        rows[::7, 1] = np.nan
        model = kind(forgetting=0.995, costs={(1, 2): 3}, reject=0.7).fit(rows, y)
        text = words(rendered(model, rows, y))
        assert all(part in text for part in ("held out", "mean cost", "undecided", "constant"))
        assert not re.search(r"\b(nan|inf)\b", text)

    def test_a_wide_model_of_many_classes_gives_a_short_page(self):
        rng, labels = np.random.default_rng(0), np.arange(200) % 50
        rows = rng.normal(size=(200, 300)) + rng.normal(size=(50, 300))[labels]
        text = words(rendered(q.NearestMean().fit(rows, labels), rows, labels))
        assert "0.0% error" in text
        assert "And 20 more classes" in text
        assert len(text) < 6000

    def test_rows_of_one_class_and_an_unseen_label_are_reported(self):
        text = words(rendered(q.LinearDiscriminant().fit(X, y), X[:10], np.array([0] * 9 + [7])))
        assert "10.0% error" in text
        assert "never saw" in text


def test_shuffled_training_rows_are_recognised_but_swapped_labels_are_not():
    model, order = q.NaiveBayes().fit(X, y).model_, np.random.default_rng(0).permutation(150)
    assert survey(model, batches(X[order], y[order])).training
    assert not survey(model, batches(X, y[order])).training


def test_chromium_shows_the_page_as_typed_and_fetches_nothing(tmp_path):
    browser = shutil.which("chromium") or shutil.which("chromium-browser")
    if browser is None:
        pytest.skip("chromium is not on PATH")
    table = pd.DataFrame(X, columns=["<b>", "$x$", "[red]", "{{ 1 }}"])
    labels = np.array(["<i>a</i>", "_b", "c&d"])[y]
    html = rendered(q.AutoDiscriminant().fit(table, labels), table, labels, title="<u>花</u>")
    assert not re.search(r'(src|href)="(?!data:)|url\(|@import|<script', html)
    # The page forbids scripts. One that comes before its policy can still watch it load.
    probe = """<script>onload = () => document.body.replaceChildren([
        [...document.images].filter(image => image.naturalWidth).length,
        performance.getEntriesByType("resource").length,
        document.querySelectorAll("b, i, u").length,
        document.body.innerText].join("|"))</script>"""
    charset = '<meta charset="utf-8">'
    (tmp_path / "page.html").write_text(html.replace(charset, charset + probe), encoding="utf-8")
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking"
    flags += " disable-component-update disable-sync dump-dom"
    flags += " no-sandbox" * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = [browser, *(f"--{flag}" for flag in flags.split())]
    command += [f"--user-data-dir={tmp_path / 'profile'}", (tmp_path / "page.html").as_uri()]
    dom = subprocess.run(command, capture_output=True, check=True, timeout=120).stdout.decode()
    assert "<body>10|0|0|&lt;u&gt;花&lt;/u&gt;" in dom
    assert "&lt;b&gt;, $x$, [red], {{ 1 }}" in dom
