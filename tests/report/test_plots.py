import io
import sys

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib import font_manager
from scipy import stats
from sklearn.datasets import load_iris
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.metrics import confusion_matrix, roc_curve

import quadric as q

X, y = load_iris(return_X_y=True)
ROWS = np.random.default_rng(0).normal(2, 0.5, 100)


@pytest.fixture(autouse=True)
def _off_screen():
    plt.switch_backend("agg")
    yield
    plt.close("all")


def edge(ax):
    contours = (each for each in ax.collections if each.get_gid() == "boundary")
    return np.vstack([path.vertices for each in contours for path in each.get_paths()])


def curves(ax, gid="curve"):
    return [line.get_xydata() for line in ax.lines if line.get_gid() == gid]


def test_the_drawn_boundary_is_where_scipys_densities_meet_the_costs():
    rows, labels = X[50:, :2], y[50:]
    model = q.QuadraticDiscriminant(costs={(1, 2): 3}).fit(rows, labels)
    ax = q.plot.boundary(model, rows, labels)
    laws = [stats.multivariate_normal(r.mean(0), np.cov(r.T, ddof=0)) for r in np.split(rows, 2)]
    odds = laws[1].logpdf(edge(ax)) - laws[0].logpdf(edge(ax))
    np.testing.assert_allclose(odds, np.log(3), atol=0.005)
    for law, outline in zip(laws, curves(ax, "ellipse"), strict=True):
        distances = 2 * (law.logpdf(law.mean) - law.logpdf(outline))
        np.testing.assert_allclose(distances, stats.chi2.ppf(0.95, 2))


@pytest.mark.parametrize("kind", [q.AutoDiscriminant, q.BayesianDiscriminant, q.NaiveBayes])
@pytest.mark.parametrize(("at", "words"), [(None, "others are unknown"), (X[70], "A slice")])
def test_the_two_best_of_three_classes_tie_on_the_drawn_boundary(kind, at, words):
    model = kind().fit(X, y)
    ax = q.plot.boundary(model, X, y, features=(3, 2), at=at)
    rows = np.full((len(edge(ax)), 4), np.nan if at is None else at)
    rows[:, [3, 2]] = edge(ax)
    ranked = np.sort(model.predict_proba(rows))
    assert np.quantile(ranked[:, -1] - ranked[:, -2], 0.98) < 0.02
    assert words in ax.get_title()


def test_the_discriminant_plane_is_scikit_learns_and_is_whole_only_for_a_linear_model():
    new = X + 1e-3 * (-1) ** np.arange(150)[:, None]
    ax = q.plot.boundary(q.LinearDiscriminant().fit(X, y), np.r_[new, new], np.r_[y, y])
    points = np.vstack([each.get_offsets()[:50] for each in ax.collections[2::-1]])
    expected = LinearDiscriminantAnalysis().fit(X, y).transform(new)
    np.testing.assert_allclose(np.abs(points), np.abs(expected), rtol=0.02)
    centres = points.reshape(3, 50, 2).mean(axis=1)
    nearest = np.sort(np.linalg.norm(edge(ax)[:, None] - centres, axis=2))
    assert np.quantile(nearest[:, 1] - nearest[:, 0], 0.98) < 1e-6
    assert "whole" in ax.get_title()
    assert "slice" in q.plot.boundary(q.NearestMean().fit(X, y), X, y).get_title()


@pytest.mark.kinds("auto", "linear", "naive")
@pytest.mark.parametrize(
    ("apart", "times", "low", "high"), [(0, 1, 0, 0.2), (0, 3, 0, 0.2), (1, 1, 0.8, 1)]
)
def test_training_rows_form_clusters_only_if_new_rows_would(make, apart, times, low, high, rng):
    groups = np.repeat(np.arange(45), times)
    labels = groups % 3
    rows = rng.normal(size=(45, 150))[groups] + apart * rng.normal(size=(3, 150))[labels]
    rows += 0.05 * rng.normal(size=rows.shape)
    model = make().fit(rows, labels, groups=groups if times > 1 else None)
    ax = q.plot.boundary(model, rows, labels)
    points = np.array([each.get_offsets() for each in ax.collections[2::-1]])
    between = points.mean(axis=1).var(axis=0).sum() / points.var(axis=(0, 1)).sum()
    assert low < between < high
    assert "held out" in ax.get_title()


def test_a_detectors_boundary_is_where_typicality_is_alpha():
    detector = q.GaussianDetector(alpha=0.02).fit(X[:50, :2])
    drawn = edge(q.plot.boundary(detector, X[:50, :2]))
    np.testing.assert_allclose(detector.typicality(drawn), 0.02, rtol=0.01)


def test_of_many_rows_few_are_drawn_and_a_rare_class_is_whole():
    labels = np.arange(200_000) % 10_000 == 0
    rows = np.random.default_rng(0).normal(size=(200_000, 2)) + labels[:, None]
    ax = q.plot.boundary(q.LinearDiscriminant().fit(rows, labels), rows, labels)
    assert [len(each.get_offsets()) for each in ax.collections[:2]] == [20, 2980]
    assert "of 200,000 rows" in ax.get_title()


@pytest.mark.parametrize("plot", ["boundary", "roc", "confusion"])
def test_names_and_labels_appear_as_typed(plot):
    table = pd.DataFrame(X[:, :2], columns=["$x$", "_b"])
    labels = np.array(["<b>[red]", r"$\nonsense$", "_x"])[y]
    ax = getattr(q.plot, plot)(q.LinearDiscriminant().fit(table, labels), table, labels)
    svg = io.StringIO()
    with plt.rc_context({"svg.fonttype": "none"}):
        ax.figure.savefig(svg, format="svg")
    for text in ["&lt;b&gt;[red]", r"$\nonsense$", "_x", *["$x$", "_b"] * (plot == "boundary")]:
        assert f">{text}" in svg.getvalue()


@pytest.mark.filterwarnings("error")
def test_japanese_labels_find_a_font():
    if not any("CJK" in font.name for font in font_manager.fontManager.ttflist):
        pytest.skip("no Noto CJK font is installed")
    labels = np.array(["あやめ", "花", "c"])[y]
    q.plot.boundary(q.LinearDiscriminant().fit(X, labels), X, labels).figure.canvas.draw()


def test_roc_and_confusion_show_scikit_learns_numbers_and_curves_can_be_overlaid():
    rows, labels = X[50:, :2], y[50:]
    model = q.LinearDiscriminant().fit(rows[::2], labels[::2])
    ax = q.plot.roc(model, rows, labels, label="_one")
    assert q.plot.roc(q.NaiveBayes().fit(rows, labels), rows, labels, label="two", ax=ax) is ax
    false, true, _ = roc_curve(labels == 2, model.predict_proba(rows)[:, 1])
    np.testing.assert_allclose(curves(ax)[0], np.column_stack([false, true]))
    assert [text.get_text().split(",")[0] for text in ax.get_legend().texts] == ["_one", "two"]
    cells = [int(text.get_text()) for text in q.plot.confusion(model, rows, labels).texts]
    assert cells == confusion_matrix(labels, model.predict(rows)).ravel().tolist()


def test_the_true_models_calibration_follows_the_diagonal():
    labels = np.arange(40_000) % 2
    rows = np.random.default_rng(0).normal(size=(40_000, 1)) + 2 * labels[:, None]
    (curve,) = curves(q.plot.calibration(q.LinearDiscriminant().fit(rows, labels), rows, labels))
    np.testing.assert_allclose(curve[:, 1], curve[:, 0], atol=0.04)


def test_drawn_posteriors_are_scipys_densities():
    x, height = q.plot.posterior(q.NormalMean.reference(0.25), ROWS).lines[-1].get_data()
    np.testing.assert_allclose(height, stats.norm.pdf(x, ROWS.mean(), 0.05))
    ax = q.plot.posterior(q.WishartPrecision.reference(X.mean(axis=0)), X, after=[150], feature=2)
    x, height = ax.lines[-1].get_data()
    np.testing.assert_allclose(height, stats.gamma.pdf(x, 147 / 2, scale=2 / 150 / X[:, 2].var()))


def test_the_joint_region_holds_95_percent_of_the_belief():
    ax = q.plot.posterior(q.NormalGamma(0, 2, 5, 3), ROWS, after=[0])
    rng = np.random.default_rng(1)
    precisions = rng.gamma(5, 1 / 3, 5000)
    draws = np.column_stack([rng.normal(0, (2 * precisions) ** -0.5), precisions])
    (outline,) = ax.collections[0].get_paths()
    assert outline.contains_points(draws).mean() == pytest.approx(0.95, abs=0.012)


def test_the_path_is_the_running_mean_with_the_t_interval():
    start = q.Moments()
    ax = q.plot.path(start, ROWS)
    counts, means = curves(ax)[0].T
    np.testing.assert_allclose(means, [ROWS[: int(n)].mean() for n in counts])
    band = ax.collections[0].get_paths()[0].vertices
    expected = stats.ttest_1samp(ROWS, 0).confidence_interval()
    np.testing.assert_allclose(np.unique(band[band[:, 0] == 100, 1]), expected)
    assert start.count == 0


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"features": (0, 0)}, "two different"),
        ({"features": (0, "x9")}, "x9"),
        ({"at": X[0]}, "at"),
    ],
)
def test_a_wrong_choice_of_features_is_explained(arguments, words):
    with pytest.raises(q.InputError, match=words):
        q.plot.boundary(q.LinearDiscriminant().fit(X, y), X, y, **arguments)


def test_a_missing_extra_gives_the_command_that_installs_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib.pyplot", None)
    with pytest.raises(q.InputError, match=r'pip install "\.\[plot\]"'):
        q.plot.path(q.Moments(), ROWS)
