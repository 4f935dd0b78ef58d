"""Rolling windows, by adding the newest rows and subtracting the oldest."""

import pickle
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest

import quadric as q
from quadric.moments import few_rows
from quadric.moments.double_double import ROUNDING, DoubleDouble
from quadric.moments.removal import PrecisionLost

as_fractions = np.frompyfunc(Fraction, 1, 1)


@pytest.fixture
def without_rows(monkeypatch):
    """Small windows then take the arithmetic of large ones."""
    monkeypatch.setattr(few_rows, "_MOST_ROWS", 0)


def assert_fresh(moments, rows, weights=None, tolerance=1e-6):
    """Errors are in the window's own deviations, so a constant column must be exact."""
    weights = np.ones(len(rows)) if weights is None else weights
    shifted = rows - rows[0]
    mean = np.average(shifted, 0, weights)
    scatter = (shifted - mean).T * weights @ (shifted - mean)
    spread = np.sqrt(scatter.diagonal())
    assert moments.count == pytest.approx(weights.sum(), rel=1e-12)
    slack = tolerance * spread + 2 * np.spacing(np.abs(rows).max(axis=0)) * (spread > 0)
    assert (np.abs(moments.mean - (rows[0] + mean)) <= slack).all()
    assert (np.abs(moments.scatter - scatter) <= tolerance * np.outer(spread, spread)).all()


def eventful(rng, length):
    """Columns: plain, offset, constant for a stretch, two with a spike, a trend, and coarse."""
    rows = rng.normal(size=(length, 7))
    rows[:, 1] += 1e9
    rows[50:100, 2], rows[100:150, 2] = 0.1, 0
    rows[70, 3:5] = 1e9, -3e8
    rows[:, 5] += 1e3 * np.arange(length)
    rows[:, 6] = 0.1 * (rows[:, 6] > 1)
    return rows


def slide(rows, size, weights=None, between=lambda window: window):
    """Each window's moments and its slice of the rows."""
    weights = np.ones(len(rows)) if weights is None else weights
    window = q.Moments.of(rows[:size], weights[:size])
    for old, new in enumerate(range(size, len(rows))):
        window = window.add(rows[new], weights[new]) - q.Moments.of(rows[[old]], weights[[old]])
        window = between(window)
        yield window, slice(old + 1, new + 1)


@pytest.mark.parametrize("size", [1, 2, 3, 40])
def test_a_small_window_equals_a_fresh_computation_whatever_passes(rng, size):
    rows = eventful(rng, 200)
    rows[120, 0], rows[130:133, 0] = 1e100, [1, 1 + 2**-52, 1]
    for window, span in slide(rows, size):
        assert_fresh(window, rows[span], tolerance=1e-13)


@pytest.mark.usefixtures("without_rows")
@pytest.mark.parametrize(("size", "weighted"), [(1, False), (3, False), (5, True), (40, False)])
def test_a_window_that_knows_no_rows_stays_within_the_bound(rng, size, weighted):
    rows, weights = eventful(rng, 200), rng.uniform(0.1, 3, 200) if weighted else np.ones(200)
    for window, span in slide(rows, size, weights):
        assert_fresh(window, rows[span], weights[span])


def test_a_window_goes_on_when_it_is_saved_after_every_step(rng):
    rows = eventful(rng, 200)
    for window, span in slide(rows, 4, between=lambda window: pickle.loads(pickle.dumps(window))):
        assert_fresh(window, rows[span])


def test_a_loaded_window_is_exact_again_once_its_old_rows_have_left(rng):
    rows = rng.normal(size=(12, 2))
    rows[6, 0] = 1e100
    window = pickle.loads(pickle.dumps(q.Moments.of(rows[:3])))
    for old, new in zip(rows[:-3], rows[3:], strict=True):
        window = window.add(new) - q.Moments.of([old])
    assert_fresh(window, rows[-3:], tolerance=1e-14)


def test_a_loaded_row_is_not_forgotten_when_a_known_one_leaves_under_another_value():
    window = pickle.loads(pickle.dumps(q.Moments.of([5.0]))).update([1.0, 2.0])
    assert_fresh(window - q.Moments.of([1 + 1e-12]), np.array([[5.0], [2.0]]), tolerance=1e-9)


@pytest.mark.usefixtures("without_rows")
def test_the_errors_of_a_long_window_do_not_build_up(rng):
    rows = rng.normal(size=(800, 2))
    rows[:4], rows[-3:] = 0, 0.5 + 1e-9 * rows[-3:]  # so that the first pass rounds nothing
    window = q.Moments.of(rows[:3])
    for old, new in zip(rows[:-3], rows[3:], strict=True):
        window = window.add(new) - q.Moments.of([old])
    assert_fresh(window, rows[-3:])


def test_a_large_window_moves_by_blocks(rng):
    blocks = rng.normal(1e6, 1, (100, 300, 3))
    window = q.Moments.of(np.concatenate(blocks[:3]))
    for old, new in zip(blocks[:-3], blocks[3:], strict=True):
        window = window.update(new) - q.Moments.of(old)
    assert_fresh(window, np.concatenate(blocks[-3:]), tolerance=1e-12)


@pytest.mark.usefixtures("without_rows")
def test_a_window_is_right_or_refused_whatever_the_scales():
    refused = 0
    for seed in range(SEEDS := 36):
        rng = np.random.default_rng(seed)
        scales, levels = 10 ** (rng.uniform(-3, 3, (2, 4, 2)).repeat(6, axis=1) * (1 + seed % 3))
        rows = rng.normal(size=(24, 2)) * scales + levels
        weights = 10 ** rng.uniform(-3, 3, 24) if seed % 2 else np.ones(24)
        if seed % 4 < 3:  # a first pass that rounds nothing leaves the most to the later steps
            rows[:7], weights[:7] = 0, 1
        try:
            for window, span in slide(rows, 2 + seed % 5, weights):
                assert_fresh(window, rows[span], weights[span])
        except PrecisionLost:
            refused += 1
    assert 0 < refused < SEEDS * 2 / 3


@pytest.mark.usefixtures("without_rows")
def test_a_spike_beyond_twice_the_precision_is_refused(rng):
    rows = rng.normal(size=(30, 2))
    rows[15, 1] = 1e17
    with pytest.raises(PrecisionLost, match="column 1"):
        list(slide(rows, 5))


def test_a_small_window_knows_a_row_that_was_never_added():
    with pytest.raises(q.InputError, match="not among"):
        q.Moments.of([1, 2, 3, 4]) - q.Moments.of([2.5])


def test_a_row_may_be_removed_in_part():
    rest = q.Moments.of([1, 2, 6], [1, 3, 1]) - q.Moments.of([2], [2])
    assert_fresh(rest, np.array([[1.0], [2], [6]]), tolerance=1e-14)


def test_a_small_window_keeps_its_own_copy_of_the_rows_and_never_stores_it():
    rows = np.array([[1.25], [2.7182818], [6.5]])
    window = q.Moments.of(rows)
    assert rows[1].tobytes() not in pickle.dumps(window)
    rows[1] = 0
    assert (window - q.Moments.of([1.25, 6.5])).mean == [2.7182818]


@pytest.mark.kinds("auto", "quadratic", "linear", "naive")
def test_a_classifier_rolls_through_spikes_and_vanishing_classes_and_levels(make, rng):
    y, size = rng.integers(0, 4, 160), 9
    table = pd.DataFrame(eventful(rng, 160)).add_prefix("x")
    table["kind"] = rng.choice(["a", "b", "c"], 160, p=[0.6, 0.3, 0.1])
    model = make(categorical=["kind"]).fit(table[:size], y[:size])
    for old, new in enumerate(range(size, 160)):
        model.partial_fit(table[new : new + 1], y[new : new + 1])
        model.unlearn(table[old : old + 1], y[old : old + 1])
    found, fresh = model.model_.moments, make().fit(table[-size:], y[-size:]).model_.moments
    np.testing.assert_allclose(found.mean, fresh.mean, rtol=1e-9, atol=1e-12)
    np.testing.assert_allclose(found.scatter.values, fresh.scatter.values, rtol=1e-6, atol=1e-9)


def test_double_double_arithmetic_is_within_its_stated_rounding(rng):
    values = rng.normal(size=(2, 300)) * 10 ** rng.uniform(-3, 3, (2, 300))
    a, b = (DoubleDouble(each, np.spacing(each) * rng.uniform(-0.5, 0.5, 300)) for each in values)

    def exact(number):
        return as_fractions(number.value) + as_fractions(number.residue)

    x, y = exact(a), exact(b)
    assert (abs(exact(a - b) - (x - y)) <= ROUNDING * (abs(x) + abs(y))).all()
    assert (abs(exact(a * b) - x * y) <= ROUNDING * abs(x * y)).all()
    assert (abs(exact(a / b) - x / y) <= ROUNDING * abs(x / y)).all()
    assert (exact(a * b) == exact(b * a)).all()
