"""Scores equal their definitions, with NumPy alone and with the kernels."""

import numpy as np
import pytest
from scipy import special

import quadric as q
from quadric.data.device import HOST
from quadric.passes import normalise
from quadric.passes.distances import Distances
from quadric.passes.forms import LinearForms

WIDTHS = [2, 3, 5, 8, 23, 33, 270]


@pytest.mark.usefixtures("either_path")
@pytest.mark.parametrize("width", WIDTHS)
@pytest.mark.parametrize("shape", ["full", "shared", "diagonal", "one diagonal"])
@pytest.mark.parametrize(("classes", "apart"), [(1, 1e9), (5, 1), (5, 1e9)])
def test_distances_equal_their_definition(rng, width, shape, classes, apart):
    count = 1 if shape in ("shared", "one diagonal") else classes
    factors = np.tril(rng.normal(size=(count, width, width)))
    centres = rng.normal(size=(classes, width)) * apart
    X = centres[0] + rng.normal(size=(701, width))
    given = factors.diagonal(0, 1, 2) if "diagonal" in shape else factors
    factors = factors * np.eye(width) if "diagonal" in shape else factors
    expected = np.sum(((X - centres[:, None]) @ factors.swapaxes(1, 2)) ** 2, axis=2)
    for rows in (X, np.asfortranarray(X), X[:1]):
        found = Distances(centres, given)(rows, HOST, 1)
        np.testing.assert_allclose(found, expected[:, : len(rows)], rtol=1e-9, atol=1e-9)


@pytest.mark.usefixtures("either_path")
@pytest.mark.parametrize("width", WIDTHS)
@pytest.mark.parametrize(("outputs", "first"), [(1, 1), (2, 1), (2, 0), (3, 1), (7, 1), (101, 1)])
def test_linear_forms_equal_their_definition(rng, width, outputs, first):
    matrix, constants = rng.normal(size=(outputs, width)), rng.normal(size=outputs)
    matrix[0] *= first  # 0 for two classes
    for origin in np.ones(width), np.full(width, 1e9):
        X = origin + rng.normal(size=(203, width))
        for rows in (X, np.asfortranarray(X), X[:1], X.astype("f4"), X.astype("f4", order="F")):
            found = LinearForms(matrix, origin, constants)(rows, HOST, 1)
            np.testing.assert_allclose(found.T, (rows - origin) @ matrix.T + constants, atol=1e-11)


@pytest.mark.usefixtures("either_path")
@pytest.mark.parametrize("classes", [2, 3, 200])
@pytest.mark.parametrize(("impossible", "largest"), [(0, 4), (1, 4), (1, 3)])
def test_probabilities_and_choices_equal_scipys(rng, classes, impossible, largest):
    scores = rng.normal(size=(classes, 999)) * 10.0 ** rng.integers(-3, largest, 999)
    scores[impossible, :5], scores[:, 5] = -np.inf, 1
    for order in "CF":
        with np.errstate(invalid="ignore"):
            found = normalise.probabilities(scores.copy(order), HOST, 1)
        np.testing.assert_allclose(found, special.softmax(scores, axis=0), rtol=1e-12, atol=1e-300)
        assert not found[impossible, :5].any()
        assert (normalise.choices(scores.copy(order), HOST, 1) == scores.argmax(axis=0)).all()


@pytest.mark.usefixtures("either_path")
@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("column", [0, 17, 40])
def test_two_wide_linear_classes_notice_a_gap_or_infinity_in_any_column(rng, order, column):
    y = rng.integers(0, 2, 300)
    X = rng.normal(size=(300, 41)) + y[:, None]
    X[:, 17] = 3  # a constant column has a slope of 0
    model, rest = q.LinearDiscriminant().fit(X, y), np.delete(X, column, axis=1)
    rows = np.array(X, order=order)
    rows[[5, 299], column] = np.nan
    expected = q.LinearDiscriminant().fit(rest, y).predict_proba(rest[[5, 299]])
    assert model.predict_proba(rows)[[5, 299]] == pytest.approx(expected, abs=1e-9)
    rows[299, column] = np.inf
    with pytest.raises(q.InputError, match=f"Row 299, column {column} is infinite"):
        model.predict(rows)


@pytest.mark.usefixtures("either_path")
def test_log1p_is_right_to_the_last_digits_and_keeps_gaps_and_infinities(rng):
    values = np.r_[10 ** rng.uniform(-300, 300, 999), 3 * rng.random(999), 0, np.inf, np.nan]
    np.testing.assert_allclose(normalise.log1p(values.copy()), special.log1p(values), rtol=1e-15)


@pytest.mark.parametrize("variances", [1, 4])
def test_distances_along_one_feature_are_squared_z_scores(rng, variances):
    x, centres, sd = (
        rng.normal(1e9, 1, (50, 1)),
        rng.normal(1e9, 1, (4, 1)),
        rng.random((variances, 1)),
    )
    for factors in 1 / sd, 1 / sd[:, None]:
        assert Distances(centres, factors)(x) == pytest.approx(
            ((x.T - centres) / sd) ** 2, rel=1e-14
        )


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("outputs", [3, 7, 300])
def test_long_blocks_of_linear_forms_equal_a_matrix_product(rng, order, outputs):
    matrix, X = (
        rng.normal(size=(outputs, 20)),
        np.array(rng.normal(size=(3999, 20)), "f4", order=order),
    )
    found = LinearForms(matrix, np.ones(20), np.arange(outputs))(X)
    np.testing.assert_allclose(
        found.T, (X - np.ones(20)) @ matrix.T + np.arange(outputs), atol=1e-12
    )


def test_a_long_pass_leaves_numpys_settings_as_they_were(rng):
    before = np.getbufsize(), np.geterr()
    q.Gaussian(0, 1).logpdf(rng.normal(size=200_000))
    assert (np.getbufsize(), np.geterr()) == before
