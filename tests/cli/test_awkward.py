"""Inputs on which other libraries refuse or go wrong, from file to predictions."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

MODELS = ["auto", "quadratic", "linear", "bayes", "naive", "nearest"]
SHRUNK = ["quadratic --shrinkage 0.3", "linear --shrinkage auto"]
every_model = pytest.mark.parametrize("model", MODELS)
unit_free = pytest.mark.parametrize("model", MODELS[:-1])


@pytest.fixture
def answers(quadric, write):
    def fit_and_predict(model, X, y, new=None, file="t.csv", **more):
        write(file, X, y, **more)
        quadric(f"fit {file} -t y -o m -m {model}")
        if new is not None:
            write(file, new)
        frame = quadric.frame(f"predict m {file}")
        p = frame.iloc[:, 1:].to_numpy()
        assert_allclose(p.sum(axis=1), 1)
        assert_array_equal("p_" + frame.prediction, frame.columns[1:][p.argmax(axis=1)])
        return p

    return fit_and_predict


@every_model
def test_a_common_unit_an_offset_or_a_constant_column_changes_nothing(answers, blobs, model):
    X, y = blobs
    expected = answers(model, X, y)
    assert_allclose(answers(model, X * 0.005 + 0.3, y), expected, atol=1e-6)
    assert_array_equal(answers(model, X + 1e9, y).argmax(axis=1), expected.argmax(axis=1))
    assert_allclose(answers(model, np.c_[X, np.full(200, 0.1)], y), expected, atol=1e-6)


@every_model
def test_a_constant_column_is_named(quadric, blobs, write, model):
    write("t.csv", *blobs, still=0.1)
    assert "still" in quadric(f"fit t.csv -t y -m {model}").err


@pytest.mark.parametrize("model", MODELS[:-1] + SHRUNK)
def test_one_columns_unit_changes_nothing(answers, blobs, model):
    X, y = blobs
    assert_allclose(answers(model, X * [1, 1e6, 1], y), answers(model, X, y), atol=1e-6)


@every_model
def test_a_million_float32_rows_far_from_zero_fit_as_in_float64(quadric, write, rng, model):
    y = rng.integers(0, 2, 1_000_000)
    X = (rng.standard_normal((len(y), 2), np.float32) + y[:, None] * [3, 0] + 1000).astype("f4")
    write("t.parquet", X, y)
    result = quadric.json(f"fit t.parquet -t y -m {model}")
    assert_allclose(result["means"], [X[y == k].mean(0, np.float64) for k in (0, 1)], rtol=1e-13)
    assert result["held_out"]["error"] == pytest.approx(0.0668, abs=0.005)


@pytest.mark.parametrize("model", ["quadratic", "linear", "bayes --prior reference"])
def test_a_sum_of_two_columns_adds_nothing(answers, blobs, model):
    X, y = blobs
    assert_allclose(answers(model, np.c_[X, X[:, 0] + X[:, 1]], y), answers(model, X, y), atol=1e-6)


@pytest.mark.parametrize("model", ["auto", "bayes"])
def test_a_sum_of_two_columns_changes_few_decisions_of_a_model_that_shrinks(answers, blobs, model):
    X, y = blobs
    wider, plain = answers(model, np.c_[X, X[:, 0] + X[:, 1]], y), answers(model, X, y)
    assert (wider.argmax(axis=1) == plain.argmax(axis=1)).mean() >= 0.97


@unit_free
def test_a_feature_that_is_zero_throughout_one_class_is_used(answers, rng, model):
    y = np.repeat([0, 1], 100)
    X = np.c_[rng.normal(size=(200, 2)), y * rng.normal(3, 1, 200)]
    assert (answers(model, X, y).argmax(axis=1) == y).mean() > 0.95


@unit_free
def test_a_feature_equal_to_the_label_gives_no_errors(answers, rng, model):
    y = np.repeat([0, 1], 100)
    assert_array_equal(answers(model, np.c_[rng.normal(size=(200, 2)), y], y).argmax(axis=1), y)


@every_model
def test_classes_of_five_rows_and_of_one_row_fit(answers, rng, model):
    y = np.repeat([0, 1, 2], [60, 5, 1])
    means = np.arange(3)[:, None] * np.full(8, 5.0)
    p = answers(model, rng.normal(size=(66, 8)) + means[y], y, new=means)
    assert_array_equal(p.argmax(axis=1), [0, 1, 2])


@every_model
def test_twenty_rows_of_500_features_fit(answers, rng, model):
    y = np.repeat([0, 1], 10)
    X, new = rng.normal(size=(2, 20, 500)) + y[:, None]
    assert (answers(model, X, y, new).argmax(axis=1) == y).mean() >= 0.9


@pytest.mark.parametrize("model", ["quadratic", "linear", "bayes", "naive"])
def test_equal_priors_move_only_the_intercept(answers, blobs, model):
    X, y = blobs[0], np.repeat(["a", "b"], [190, 10])
    plain, equal = (np.log(answers(f"{model} {more}", X, y)) for more in ("", "--priors equal"))
    assert_allclose(np.diff(equal) - np.diff(plain), np.log(19))


def test_a_far_row_keeps_its_tiny_probability(answers, blobs):
    (X, y), far = blobs, np.array([20.0, 0, 0])
    a, b = X[:100], X[100:]
    slope = np.linalg.solve(np.cov(a.T, ddof=0) + np.cov(b.T, ddof=0), b.mean(0) - a.mean(0)) * 2
    p = answers("linear", X, y, new=[far])
    assert np.log(p[0, 0]) == pytest.approx(-slope @ (far - X.mean(0)))


@every_model
def test_a_class_first_seen_in_an_update_joins_the_model(quadric, blobs, write, model):
    write("late.csv", blobs[0][:30] - 9, "c")
    quadric(f"fit blobs.csv -t y -m {model} -o m")
    assert 'New classes: "c"' in quadric("update m late.csv").err
    assert set(quadric.frame("predict m late.csv").prediction) == {"c"}


@every_model
def test_weights_are_frequencies_unless_they_average_less_than_one(answers, blobs, model):
    (X, y), weights = blobs, np.tile([1, 2], 100)
    twice = answers(model, X.repeat(weights, axis=0), y.repeat(weights), new=X)
    assert_allclose(answers(f"{model} --weight w", X, y, w=weights), twice, atol=1e-6)
    assert_allclose(
        answers(f"{model} --weight w", X, y, w=1 / 200), answers(model, X, y), atol=1e-6
    )


def test_a_linear_model_of_3000_classes_holds_one_matrix(quadric, write, rng, tmp_path):
    means = rng.normal(size=(3000, 32)) * 5
    write("t.parquet", means.repeat(2, axis=0) + rng.normal(size=(6000, 32)), np.arange(6000) // 2)
    write("new.csv", means[:12])
    assert len(quadric("fit t.parquet -t y -m linear -o m").out.splitlines()) < 100
    assert (tmp_path / "m").stat().st_size < 3000 * 32 * 32 * 8 / 5
    assert list(quadric.frame("predict m new.csv").prediction) == [*map(str, range(12))]


def test_a_departure_from_a_constant_is_atypical(quadric, blobs, write):
    write("t.csv", blobs[0], unit=0)
    write("new.csv", np.zeros((2, 3)), unit=[0, 1000])
    quadric("fit t.csv -m detector -o m")
    assert "\natypical,0,unit,inf," in quadric("predict m new.csv").out


def test_a_far_value_in_a_tiny_unit_is_atypical(quadric, write, rng):
    write("t.csv", rng.normal(size=(5000, 3)) * [1e5, 1, 1e-4])
    write("new.csv", [[0, 0, 1e-3]])
    quadric("fit t.csv -m detector -o m")
    answer = quadric.frame("predict m new.csv").iloc[0]
    assert answer.blame == "x2"
    assert 1e-23 < answer.typicality < 1e-19  # χ² with 3 degrees of freedom, near 100


def test_nested_squares_have_a_circle_between_them(quadric, write):
    corners = np.array([[1, 1], [1, -1], [-1, 1], [-1, -1]])
    write("t.csv", np.vstack([corners, 2 * corners]), np.repeat(["in", "out"], 4))
    quadric("fit t.csv -t y -m quadratic -o m")
    [boundary] = quadric.json("show m --boundary in out")["boundaries"]
    assert_allclose(boundary["S"], 0.75 * np.eye(2), atol=1e-12)
    assert_allclose([*boundary["c"], boundary["F"]], [0, 0, -4 * np.log(2)], atol=1e-12)
    assert boundary["kind"] == "ellipsoid"
