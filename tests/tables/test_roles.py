"""Categories, groups and IDs."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from quadric.errors import InputError
from quadric.tables.table import open_table

nan = np.nan


@pytest.fixture
def table(saved):
    """Saves columns beside a measurement `x` and, unless they have one, a target `y`."""

    def save(name="t.csv", **columns):
        frame = pd.DataFrame(columns)
        frame = frame.assign(x=0.5, y=columns.get("y", np.resize(["a", "b"], len(frame))))
        return saved(frame.to_csv(index=False) if ".csv" in name else frame.to_parquet(), name)

    return save


@pytest.mark.parametrize("name", ["t.csv", "t.parquet"])
def test_text_and_booleans_are_categories_whose_cells_depend_only_on_their_text(read, table, name):
    path = table(name, size=["big", " None", None, "big"], ok=[True, False, False, True])
    first, other = read(path), read(table(size=["None", "NA", "big"], ok=["TRUE"] * 3))
    assert first.levels == {"size": ["None", "big"], "ok": ["false", "true"]}
    assert_array_equal(first.rows[[1, 2, 0], 0], other.rows[:, 0])
    assert np.isnan(first.rows[:, 0]).tolist() == [False, False, True, False]
    assert_array_equal(first.rows[:, 1], [1, 0, 0, 1])


@pytest.mark.parametrize("name", ["t.csv", "t.parquet"])
def test_a_column_that_a_model_takes_as_numbers_may_hold_true_and_false(read, table, name):
    found = read(table(name, ok=[True, False, None]), features=["ok"], categories=())
    assert_array_equal(found.rows[:, 0], [1, 0, nan])
    assert not found.levels


def test_numbers_are_a_category_when_the_user_or_the_model_says_so(read, table):
    path = table(zip=["02134", "7.0", "-999", "7"])
    asked = read(path, categorical=["zip"], missing=["-999"])
    assert asked.levels == {"zip": ["02134", "7"]}
    assert "-999" in read(path, features=["x", "zip"], categories=[1]).levels["zip"]


def test_numbers_only_leaves_text_out(read, table):
    found = read(table(sex=["f", "m"], ok=[True, False]), numbers_only=True)
    assert (found.features, found.notes) == (["x"], 'Left out "sex", "ok": not numbers.')


@pytest.mark.parametrize(
    ("values", "reason"),
    [
        ([f"Ann {i}" for i in range(60)], "names, IDs or free text"),
        (["fell over", "ate well", *[None] * 58], "names, IDs or free text"),
        (["2024-01-02", "2024-01-03"] * 30, "dates"),
        (["3 Jan 2024", "Feb 4, 2024"] * 30, "dates"),
        ([f"{i % 15}.5 kg" for i in range(60)], "numbers with units"),
    ],
)
def test_text_that_is_no_category_is_left_out_with_a_note(read, table, values, reason):
    found = read(table(a=values))
    assert found.features == ["x"]
    assert f'Left out "a": {reason}' in found.notes


def test_thousands_of_levels_are_told_from_names_by_reading_further(read, table):
    rows = range(12_000)
    found = read(table(town=[f"t{i % 3001}" for i in rows], who=[f"n{i}" for i in rows]))
    assert (found.features, len(found.levels["town"])) == (["town", "x"], 3001)


def test_levels_that_look_alike_stay_apart_with_a_note(read, table):
    found = read(table(sex=["male", "Male", "female"] * 2))
    assert len(found.levels["sex"]) == 3
    assert 'In column "sex", "Male" and "male" look alike' in found.notes


def test_a_common_word_among_a_few_codes_makes_a_category_but_a_stray_one_does_not(read, table):
    assert read(table(doors=[2, 3, 4, "5more"] * 9)).levels == {"doors": ["2", "3", "4", "5more"]}
    with pytest.raises(InputError, match='line 38: "four"'):
        read(table(doors=[*[2, 3, 4] * 12, "four"]))


def test_numbers_below_a_long_run_of_one_word_are_no_category(read, table):
    path = table(dose=["pending"] * 1500 + [i / 7 for i in range(99)])
    with pytest.raises(InputError, match="begins with words and goes on with numbers"):
        read(path)
    assert not read(path, missing=["pending"]).levels


@pytest.mark.parametrize("values", [["female", "male"], [1.5, 2.5, "True"], [1.5, 2.5, "<0.1"]])
def test_no_error_advises_erasing_data(read, table, values):
    asked = {"features": ["a"], "numbers_only": True} if "male" in values else {}
    with pytest.raises(InputError, match="is not a number") as error:
        read(table(a=values), **asked)
    assert "--missing" not in str(error.value)


def test_specimens_become_the_group_and_no_feature(read):
    path = Path(__file__).parent / "cases" / "replicates.csv"
    found = read(path, "label", find_group=True)
    assert (found.group, len(found.features)) == ("specimen", 20)
    assert "held out whole" in found.notes
    assert_array_equal(pd.factorize(found.groups)[0], pd.factorize(pd.read_csv(path).specimen)[0])


@pytest.mark.parametrize(
    ("heading", "spell", "shuffled"),
    [("plant", int, False), ("tube", "T{}".format, True), ("patient_id", lambda i: i * 37, True)],
)
def test_specimens_are_found_under_any_name_in_a_long_file(
    read, table, rng, heading, spell, shuffled
):
    specimens = np.arange(9000) // 3
    specimens = rng.permutation(specimens) if shuffled else specimens
    path = table(**{heading: [*map(spell, specimens)]}, y=specimens % 2)
    assert read(path, find_group=True).group == heading
    assert read(path).group is None


def test_columns_that_only_resemble_specimens_stay_features(read, table, rng):
    y = np.repeat(["a", "b"], 150)
    columns = {
        "score": np.sort(rng.binomial(200, 0.5, 300)) + (y == "b"),  # which settles the class
        "region": [f"r{i // 30}" for i in range(300)],  # likewise, with few values
        "town": [f"t{i % 75}" for i in range(300)],  # which has both classes
        "weight": rng.permutation(9000)[:150].repeat(2),  # of rows that were copied
    }
    found = read(table(**columns, y=y), find_group=True)
    assert (found.group, found.features) == (None, [*columns, "x"])


def test_a_rare_class_does_not_make_every_town_a_specimen(read, table):
    path = table(town=[f"t{i // 3}" for i in range(90)], y=["a"] * 87 + ["b"] * 3)
    assert read(path, find_group=True).group is None


def test_a_named_group_may_have_gaps_and_several_classes(read, table):
    found = read(table(site=[7, 7, None, 8]), group="site")
    assert found.features == ["x"]
    assert_array_equal(found.groups, [7, 7, nan, 8])


def test_rows_are_named_by_their_id_or_else_by_file_and_line(saved, large):
    rows = "".join(f"A{i},{i}.5,x\n" + "\n,,\n" * (i == 3) for i in range(400))
    paths = [saved(f"id,a,y\n{rows}"), saved("y,a,id\nx,1.5,B\nx,2.5,\n", "u.csv")]
    with open_table(paths, "y") as table:
        assert table.row_names([400, 17, 401]) == ['id "B"', 'id "A17"', "u.csv, line 3"]
    with open_table(saved("a,y\n1.5,x\n\n,\n2.5,x\n"), "y") as table:
        assert table.row_names([1]) == ["t.csv, line 5"]


def test_cells_line_up_with_the_batches_past_empty_rows_and_sums(saved, large):
    rows = "".join(f"{i:03},{i},{2 * i + 0.5}\n" + ",,\n" * 90 * (i == 9) for i in range(200))
    path = saved(f"id,a,b\n{rows},19900,39900\n,,\n")
    with open_table([path, path], features=["a", "b"]) as table:
        numbers = np.concatenate([batch.rows.array[:, 0] for batch in table.batches()])
        ids = [cell or "" for batch in table.cells(["id"]) for cell in batch["id"].to_pylist()]
    assert len(numbers) == 580
    assert ids[:580] == ["" if np.isnan(each) else f"{each:03.0f}" for each in numbers]
