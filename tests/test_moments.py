import copy
import pickle
import tracemalloc
from fractions import Fraction

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

from quadric.errors import InputError
from quadric.moments import Moments
from quadric.moments.removal import PrecisionLost
from quadric.passes import compiled

ROWS = np.random.default_rng(0).normal(size=(60, 3)) @ [[1, 2, 0], [0, 1, 3], [0, 0, 1]] + 5
TABLE = pd.DataFrame(ROWS, columns=["a", "b", "c"])
as_fractions = np.frompyfunc(Fraction, 1, 1)


def exact(rows, weights=None):
    """Count, mean and scatter, rounded only at the end."""
    rows = as_fractions(np.asarray(rows, np.float64).reshape(len(rows), -1))
    weights = as_fractions(np.ones(len(rows)) if weights is None else np.asarray(weights, float))
    mean = weights @ rows / weights.sum()
    scatter = (rows - mean).T * weights @ (rows - mean)
    return float(weights.sum()), mean.astype(float), scatter.astype(float)


def assert_moments_of(moments, rows, weights=None, tolerance=1e-12):
    """Errors are measured in standard deviations, so a constant column must be exact."""
    count, mean, scatter = exact(rows, weights)
    spread = np.sqrt(scatter.diagonal())
    assert moments.count == pytest.approx(count, rel=1e-12)
    slack = tolerance * spread / count**0.5 + 2 * np.spacing(np.abs(mean))
    assert (np.abs(moments.mean - mean) <= slack).all(), (moments.mean, mean)
    slack = tolerance * np.outer(spread, spread)
    assert (np.abs(moments.scatter - scatter) <= slack).all(), (moments.scatter, scatter)


def one_by_one(rows, weights=None, **options):
    moments = Moments(**options)
    for at, row in enumerate(rows):
        moments.add(row, 1 if weights is None else weights[at])
    return moments


def stored(*arguments):
    """Moments as they come from a file, which never have their rows to fall back on."""
    return pickle.loads(pickle.dumps(Moments.of(*arguments)))


def merged(rows):
    return sum(Moments.of(part) for part in np.array_split(rows, 7))


def awkward_rows(rng):
    """Columns of any scale and offset, some of them constant or coarse."""
    count, width = rng.integers(2, 25), rng.integers(1, 4)
    rows = rng.normal(size=(count, width))
    rows = np.where(rng.random(width) < 0.3, rows.round(), rows) * (rng.random(width) < 0.8)
    return (rows + rng.choice([0, 0.1, 1e4, -1e9], width)) * 10.0 ** rng.integers(-9, 9, width)


@pytest.mark.parametrize("dtype", [*"?bBhHiIqQefdg", ">f8", ">f4", ">i4", object])
def test_every_dtype_is_summed_in_double_precision(dtype):
    rows = ROWS > 5 if dtype == "?" else np.abs(ROWS * 7).astype(dtype)
    assert_moments_of(Moments.of(rows), rows)
    assert_moments_of(one_by_one(rows), rows)


@pytest.mark.usefixtures("either_path")
@pytest.mark.parametrize("width", [3, 40])
def test_every_memory_order_gives_numpys_covariance(width):
    rows = np.random.default_rng(1).normal(size=(500, width))
    frozen, unaligned = rows.copy(), np.frombuffer(b"." + rows.tobytes(), offset=1)
    frozen.flags.writeable = False
    views = np.asfortranarray(rows), rows[::-1], rows[::3, ::-1], unaligned.reshape(-1, width)
    for view in (rows, frozen, *views):
        moments = Moments.of(view)
        assert_allclose(moments.mean, view.mean(axis=0), atol=1e-14)
        assert_allclose(moments.covariance(ddof=1), np.cov(view.T), atol=1e-13)


@pytest.mark.parametrize(("dtype", "order"), [("f4", "C"), ("i2", "F")])
def test_a_memory_map_is_not_copied_whole(tmp_path, monkeypatch, dtype, order):
    monkeypatch.setattr(compiled, "patience", np.inf)
    shape, block = (2_000_000, 8), np.random.default_rng(2).integers(1000, 1010, (1000, 8))
    np.memmap(tmp_path / "rows", dtype, "w+", 0, shape, order)[:] = np.tile(
        block.astype(dtype), (2000, 1)
    )
    rows = np.memmap(tmp_path / "rows", dtype, "r", 0, shape, order)
    tracemalloc.start()
    moments = Moments.of(rows)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < rows.nbytes / 2
    assert_allclose(moments.covariance(), np.cov(block.T, ddof=0), atol=1e-11)


@pytest.mark.usefixtures("either_path")
@pytest.mark.parametrize("way", [Moments.of, one_by_one, merged])
@pytest.mark.parametrize(
    "rows",
    [
        np.array([10000001.0, 10000003.0, 10000002.0]),
        np.array([10000000.2, *[10000000.1, 10000000.3] * 500]),
        ROWS + 1e12,
        ROWS * [1e100, 1, 1e-100],
        np.vstack([ROWS, [1e9, 0, 0]]),
        np.column_stack([ROWS, np.full(60, 0.1)]),
    ],
    ids=["three", "last digit", "far", "scaled", "outlier", "constant"],
)
def test_hard_columns_keep_twelve_digits(way, rows):
    assert_moments_of(way(rows), rows)


@pytest.mark.usefixtures("either_path")
def test_weights_are_frequencies():
    weights = np.arange(60) % 4
    for moments in (Moments.of(ROWS, weights), one_by_one(ROWS, weights)):
        assert_moments_of(moments, np.repeat(ROWS, weights, axis=0))


def test_a_row_of_weight_zero_is_not_read():
    assert_moments_of(Moments.of([1, np.nan, 2, np.inf], [1, 0, 1, 0]), [1, 2])


@pytest.mark.parametrize("seed", range(40))
def test_any_split_order_or_merge_gives_the_exact_moments(seed):
    rng = np.random.default_rng(seed)
    rows = awkward_rows(rng)
    weights = 10 ** rng.uniform(-3, 3, len(rows)) if seed % 2 else np.ones(len(rows))
    moments = Moments()
    for part in np.split(rng.permutation(len(rows)), np.sort(rng.integers(len(rows), size=4))):
        if (way := rng.integers(3)) == 0:
            moments.update(rows[part], weights[part])
        elif way == 1:
            moments = Moments.of(rows[part], weights[part]) + moments
        else:
            for at in part:
                moments.add(rows[at], weights[at])
    assert_moments_of(moments, rows, weights)


def test_a_long_stream_is_held_in_constant_memory_and_from_a_reused_buffer():
    rows, buffer, moments = (
        np.random.default_rng(3).normal(size=(20_000, 8)),
        np.empty(8),
        Moments(),
    )
    for row in rows:
        buffer[:] = row
        moments.add(buffer)
    assert len(pickle.dumps(moments)) < 3000
    assert_allclose(moments.covariance(ddof=1), np.cov(rows.T), atol=1e-13)


@pytest.mark.parametrize("weights", [None, np.linspace(0.5, 2, 60)])
def test_under_forgetting_a_batch_equals_its_rows_one_by_one(weights):
    faded = 0.9 ** np.arange(60)[::-1] * (1 if weights is None else weights)
    halves = Moments(forgetting=0.9)
    for part in (slice(25), slice(25, None)):
        halves.update(ROWS[part], None if weights is None else weights[part])
    whole = Moments.of(ROWS, weights, forgetting=0.9)
    for moments in (whole, halves, one_by_one(ROWS, weights, forgetting=0.9)):
        assert_moments_of(moments, ROWS, faded)


def test_forgetting_forgets_a_distant_past_entirely():
    rows = np.vstack([np.full((5000, 3), 1e12), np.tile(ROWS, (20, 1))])
    for moments in (Moments.of(rows, forgetting=0.5), one_by_one(rows, forgetting=0.5)):
        assert_moments_of(moments, rows[-120:], 0.5 ** np.arange(120)[::-1])


@pytest.mark.parametrize("of", [Moments.of, stored])
def test_removal_gives_the_moments_of_the_remaining_rows(of):
    assert_moments_of(of(ROWS) - Moments.of(ROWS[:45]), ROWS[45:])
    assert_moments_of(of(ROWS + 1e9) - one_by_one(ROWS[:45] + 1e9), ROWS[45:] + 1e9)


@pytest.mark.parametrize("of", [Moments.of, stored])
def test_removing_everything_leaves_moments_that_start_afresh(of):
    rest = of(ROWS + 1e6) - merged(ROWS + 1e6)
    assert rest.count == 0
    assert_moments_of(rest.update(ROWS * 1e-9), ROWS * 1e-9)


@pytest.mark.parametrize("outlier", [1e9 + 0.1, 1e15, 1e100])
@pytest.mark.parametrize("rest", [[1, 2, 3], [1000, 1001, 1002], [0, 0, 1e-30]])
def test_removing_a_row_that_swamped_the_others_says_that_precision_is_lost(outlier, rest):
    with pytest.raises(PrecisionLost, match="Precision is lost in column 0"):
        stored([outlier, *rest]) - Moments.of([outlier])
    assert_moments_of(Moments.of([outlier, *rest]) - Moments.of([outlier]), rest)


@pytest.mark.usefixtures("either_path")
@pytest.mark.parametrize("constant", [0.0, 0.1, -7.3, 1e9 + 0.1])
def test_a_column_is_constant_again_without_the_only_rows_in_which_it_varied(constant):
    rows = ROWS.copy()
    rows[4:, 1] = constant
    rest = stored(rows) - Moments.of(rows[:4])
    assert_moments_of(rest, rows[4:])
    assert_moments_of(rest.update(rows[4:9]), np.vstack([rows[4:], rows[4:9]]))


@pytest.mark.usefixtures("either_path")
@pytest.mark.parametrize("rest", [[1000, 1001, 1002], [1e4, 1e4 + 1], [1, 1 + 2**-50]])
@pytest.mark.parametrize("ratio", [1e3, 1e5, 1e6])
def test_nearly_equal_values_are_not_taken_for_a_constant(rest, ratio):
    outlier = rest[0] * ratio
    with pytest.raises(PrecisionLost):
        stored([outlier, *rest]) - Moments.of([outlier])


def test_a_value_or_count_that_the_removed_rows_swamped_is_not_made_up():
    with pytest.raises(PrecisionLost, match="column 0"):
        stored([0.1, 0.1, 0.1, 1e15]) - Moments.of([1e15])
    with pytest.raises(PrecisionLost, match="count"):
        stored([1, 2], [1e14, 1]) - Moments.of([1], [1e14])


def test_removal_is_right_or_refused_whatever_the_rows():
    answered = 0
    for seed in range(SEEDS := 300):
        rng = np.random.default_rng(seed)
        kept = awkward_rows(rng)[: rng.choice([1, 2, 30])]
        size = np.where(rng.random() < 0.5, np.abs(kept).max(axis=0), kept.std(axis=0))
        gone = kept[0] + rng.normal(size=(3, len(size))) * (size + 1e-9) * 10 ** rng.uniform(-3, 12)
        weights = 10 ** rng.uniform(-2, 8, 3) if seed % 3 == 0 else np.ones(3)
        moments = stored(gone, weights) + Moments.of(kept)
        try:
            for part in np.array_split(np.arange(3), 1 + seed % 2 * 2):
                moments = moments - Moments.of(gone[part], weights[part])
        except PrecisionLost:
            continue
        answered += 1
        _, mean, scatter = exact(kept)
        spread = np.sqrt(scatter.diagonal())
        slack = 1e-6 * spread + 2 * np.spacing(np.abs(mean))
        assert moments.count == pytest.approx(len(kept), rel=1e-6), seed
        assert (np.abs(moments.mean - mean) <= slack).all(), seed
        assert (np.abs(moments.scatter - scatter) <= 1e-6 * np.outer(spread, spread)).all(), seed
    assert answered > SEEDS / 5


@pytest.mark.parametrize(
    ("whole", "part", "message"),
    [
        (Moments.of(ROWS[:5]), ROWS, "only 5 were added"),
        (Moments(), ROWS, "only 0 were added"),
        (Moments.of(ROWS), ROWS[:5] + 100, "not among"),
        (Moments.of(ROWS), ROWS + 1, "not among"),
        (Moments.of([1, 2, 3]), [0, 2, 4], "not among"),
        (Moments.of([1, 2, 3]), [2, 2, 2], "not among"),
        (Moments.of([1, 1, 1]), [2], "not among"),
        (Moments.of([[1, 1], [2, 2], [3, 3], [4, 4]]), [[2, 3]], "not among"),
        (Moments.of(ROWS, forgetting=0.9), ROWS[:1], "forgetting"),
    ],
)
def test_an_impossible_removal_is_refused(whole, part, message):
    with pytest.raises(InputError, match=message):
        whole - Moments.of(part)
    with pytest.raises(InputError, match=message):
        pickle.loads(pickle.dumps(whole)) - Moments.of(part)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m: m.add(np.array([1, np.nan, 2])), "column 1 is missing"),
        (lambda m: m.add(np.array([1, 2, np.inf])), "column 2 is infinite"),
        (lambda m: m.add([1, 2]), "2 features"),
        (lambda m: m.add(ROWS), "one row"),
        (lambda m: m.add(["a", "b", "c"]), "numbers"),
        (lambda m: m.add(ROWS[0], -1), "weight"),
        (lambda m: m.add(np.array([1e200, 0, 0])), "too large"),
        (lambda m: m.update([[0, 0, 0], [1e200, 0, 0]]), "too large"),
        (lambda m: m + Moments.of([[1e200, 0, 0]]), "too large"),
        (lambda m: m.update([[1, 2, 3], [4, np.nan, 6]]), "Row 1, column 1"),
        (lambda m: m.update(ROWS, np.ones(3)), "weights"),
        (lambda m: m.update(ROWS * 1j), "Complex"),
        (lambda m: m + Moments.of([1.0]), "features"),
        (lambda m: m.covariance(ddof=60), "ddof"),
        (lambda m: m - Moments.of(ROWS * 9), "Cannot remove"),
    ],
)
@pytest.mark.parametrize("forgetting", [None, 0.9])
def test_a_failed_call_names_the_cause_and_changes_nothing(call, message, forgetting):
    moments = one_by_one(ROWS, forgetting=forgetting)
    with pytest.raises(InputError, match=message):
        call(moments)
    assert_moments_of(moments, ROWS, (forgetting or 1) ** np.arange(60)[::-1])


@pytest.mark.parametrize(("row", "weight"), [({"a": np.nan}, 1), ({"a": 1.0}, -1)])
def test_a_failed_first_row_fixes_neither_width_nor_names(row, weight):
    moments = Moments()
    with pytest.raises(InputError):
        moments.add(row, weight)
    assert moments.names is None
    assert_moments_of(moments.update(ROWS), ROWS)


@pytest.mark.parametrize("kind", [pd.DataFrame, pl.DataFrame, pa.table])
def test_columns_are_matched_by_name(kind):
    first, rest = (
        kind({name: ROWS[part, "abc".index(name)] for name in order})
        for part, order in ((slice(20), "abc"), (slice(20, None), "cab"))
    )
    assert Moments.of(first).names == ("a", "b", "c")
    assert_moments_of(Moments.of(first).update(rest), ROWS)
    assert_moments_of(Moments.of(first) + Moments.of(rest), ROWS)
    assert_moments_of(Moments.of(TABLE) - Moments.of(rest), ROWS[:20])


def test_single_rows_are_matched_by_name():
    shuffled = TABLE[["c", "a", "b"]]
    for first, later in [
        (TABLE.to_dict("records")[0], shuffled.to_dict("records")[1:]),
        (TABLE.iloc[0], [row for _, row in shuffled[1:].iterrows()]),
    ]:
        moments = one_by_one([first, *later])
        assert moments.names == ("a", "b", "c")
        assert_moments_of(moments, ROWS)


def test_a_column_that_is_absent_is_named():
    for call in (Moments.of(TABLE).update, lambda table: Moments.of(TABLE) + Moments.of(table)):
        with pytest.raises(InputError, match=r'no column "[bB]"'):
            call(TABLE.rename(columns={"b": "B"}))


def test_names_must_fit_the_rows():
    with pytest.raises(InputError, match="features"):
        Moments(names=("a", "b")).update(ROWS)
    with pytest.raises(InputError, match="names"):
        Moments(1, [0], [[0]], names=("a", "b"))


def test_copies_sums_and_results_share_nothing_with_the_original():
    moments = one_by_one(ROWS)
    for other in (copy.copy(moments), pickle.loads(pickle.dumps(moments)), moments + Moments()):
        assert_moments_of(other.add(ROWS[0]), ROWS[[0, *range(60)]])
    moments.mean[:] = moments.scatter[:] = 0
    assert_moments_of(moments, ROWS)


def test_stated_moments_stand_for_earlier_rows():
    assert_moments_of(Moments(*exact(ROWS[:9])).update(ROWS[9:]), ROWS)
    assert_moments_of(Moments(0, [5], [[0]]) + Moments.of([1, 3]), [1, 3])


def test_empty_moments_have_no_mean():
    assert repr(Moments()) == "Moments(count=0)"
    with pytest.raises(InputError, match="no rows"):
        _ = Moments().mean
