import csv
import gzip
import io
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_array_equal

from quadric.errors import InputError
from quadric.tables.table import open_table

nan = np.nan
CLEAN = "a,b,y\n1.5,20,cat\n-2.25,,dog\n3,4e2,cat\n"
ROWS = [[1.5, 20], [-2.25, nan], [3, 400]]
LABELS = ["cat", "dog", "cat"]
SEMICOLONS = CLEAN.replace(",", ";").replace(".", ",")


def assert_clean(table):
    assert (table.features, table.labels, table.notes) == (["a", "b"], LABELS, "")
    assert_array_equal(table.rows, ROWS)


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


FORMS = {
    "clean": CLEAN,
    "semicolons and decimal commas": SEMICOLONS,
    "quoted names and semicolons": SEMICOLONS.replace("a;b;y", '"a";"b";"y"'),
    "tabs": CLEAN.replace(",", "\t"),
    "tabs and decimal commas": SEMICOLONS.replace(";", "\t"),
    "spaces": CLEAN.replace(",", " , ").replace("\n", " \n"),
    "byte-order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 2),
    "no final line end": CLEAN.strip(),
    "empty rows": "\n" + CLEAN.replace("cat\n", "cat\n\n  \n"),
    "bare separators": CLEAN.replace("cat\n", "cat\n,,\n , ,\n"),
    "title": "Pets\n\n" + SEMICOLONS,
    "padded title": "Pets,,\n,,\n" + CLEAN,
    "export details": "By,me,today\n" + CLEAN,
    "separator line": "sep=;\n" + SEMICOLONS,
    "quotes": "".join('"' + line.replace(",", '","') + '"\n' for line in CLEAN.split()),
    "separator after each line": CLEAN.replace("\n", ",\n"),
    "separator after each row": CLEAN.replace("t\n", "t,\n").replace("g\n", "g,\n"),
    "typeset numbers": CLEAN.replace("-", "−").replace("20", "20\u00a0"),
    **{gap: CLEAN.replace(",,", f",{gap},") for gap in ["NA", " n/a", "NaN", "NULL", "?", "#N/A"]},
}


@pytest.mark.parametrize("form", FORMS)
def test_a_file_as_people_save_it_reads_like_the_clean_one(read, saved, form):
    assert_clean(read(saved(FORMS[form])))


def test_a_comma_in_a_title_is_not_taken_for_the_separator(read, saved):
    table = read(saved("Pets, 2024\na;b;c;y\n1,5;2,5;3,5;cat\n"))
    assert_array_equal(table.rows, [[1.5, 2.5, 3.5]])


def test_a_column_name_can_span_lines(read, saved):
    assert read(saved('a;"b\nin cm";y\n1,5;2,5;cat\n')).features == ["a", "b\nin cm"]


def test_a_gzipped_file_is_read(read, saved):
    assert_clean(read(saved(gzip.compress(FORMS["tabs"].encode()), "t.TSV.GZ")))


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_is_refused_until_it_is_named(read, saved, encoding):
    path = saved("a,y\n1.5,café\n".encode(encoding))
    with pytest.raises(InputError, match=r"not UTF-8 text.\n.*--encoding"):
        read(path)
    assert read(path, encoding=encoding).labels == ["café"]


def test_parquet_is_read_and_its_path_is_no_pattern(read, tmp_path):
    columns = {"a": pa.array([1.5, -2.25, 3], pa.float32()), "b": [20, None, 400], "y": LABELS}
    pq.write_table(pa.table(columns), tmp_path / "it's [1].parquet")
    pq.write_table(pa.table({"a": [0], "y": ["no"]}), tmp_path / "it's 1.parquet")
    assert_clean(read(tmp_path / "it's [1].parquet"))


def test_an_infinite_value_in_parquet_is_located(read, tmp_path):
    pq.write_table(pa.table({"a": [1, np.inf], "y": [1, 2]}), tmp_path / "t.parquet")
    with pytest.raises(InputError, match='row 2: "inf" in column "a" is infinite'):
        read(tmp_path / "t.parquet")


def test_a_spreadsheet_is_read_below_its_title(read, tmp_path):
    rows = [[], ["Pets"], ["a", "b", "y"], [1.5, 20, "cat"], [-2.25, None, "dog"], [3, 400, "cat"]]
    assert_clean(read(workbook(tmp_path / "t.xlsx", pets=rows)))


def test_other_sheets_are_named_and_errors_give_the_sheets_row(read, tmp_path):
    bad = [[], ["a", "y"], [1.5, "x\ny"], [], ["oops", "x"]]
    path = workbook(
        tmp_path / "t.xlsx",
        blank=[],
        about=[["Pets"]],
        good=[["a", "y"], [0.1, 1], [2, "007"]],
        bad=bad,
    )
    assert read(path).labels == ["1", "007"]
    assert 'read the sheet "good", not "blank", "about", "bad"' in read(path).notes
    with pytest.raises(InputError, match='row 5: "oops" in column "a"'):
        read(path, sheet="bad")


def test_standard_input_can_be_read_twice(monkeypatch):
    monkeypatch.setattr(sys, "stdin", SimpleNamespace(buffer=io.BytesIO(CLEAN.encode())))
    with open_table(["-"], "y") as table:
        next(table.batches())
        assert_array_equal(next(table.batches()).rows.array, ROWS)


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_named_pipe_is_read(read, tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with ThreadPoolExecutor() as pool:
        pool.submit(pipe.write_text, CLEAN)
        assert_clean(read(pipe))


def test_several_files_are_matched_by_name_whatever_their_order_and_form(read, saved):
    first, second = saved("a,b,y\n1.5,20,cat\n"), saved("Y;b;a\ndog;;-2,25\ncat;400;3\n", "u.csv")
    assert_clean(read([first, second]))


def test_a_column_that_only_later_files_have_is_named(read, saved):
    assert 'Left out "b": not in t.csv' in read([saved("a,y\n1,x\n"), saved(CLEAN, "u.csv")]).notes


def test_features_come_in_the_order_asked(read, saved):
    assert_array_equal(read(saved(CLEAN), None, features=["b", "a"]).rows, np.fliplr(ROWS))


def test_ignored_text_and_empty_columns_are_left_out(read, saved):
    table = read(saved("a,b,day,void,y\n1,2,01.02.2024,,x\n3,4,02.02.2024,NA,x\n"), ignore=["b"])
    assert table.features == ["a"]
    assert table.notes == 'Left out "day": dates or times.\nLeft out "void": no values.'


def test_an_empty_column_that_was_asked_for_is_named(read, saved):
    assert read(saved("a,b,y\n1,,x\n"), features=["a", "b"]).notes == 'There are no values in "b".'


@pytest.mark.parametrize(("separator", "mark"), [",.", ";,"])
def test_whole_numbers_or_gaps_at_the_top_do_not_decide_what_follows(read, saved, separator, mark):
    text = "a,b,y\n" + "1,,x\n" * 100_000 + "1.75,2.5,x\n"
    table = read(saved(text.replace(",", separator).replace(".", mark)))
    assert_array_equal(table.rows[-2:], [[1, nan], [1.75, 2.5]])


def test_a_large_file_comes_in_order_in_bounded_batches_with_progress(saved):
    n = 700_000
    path = saved("a,y\n" + "".join(f"{i}.5,label{i % 3}\n" for i in range(n)), "a[1].csv")
    with open_table(path, "y") as table:
        batches, progress = zip(*((b, table.progress) for b in table.batches()), strict=True)
    assert max(batch.rows.length for batch in batches) < n * 0.6
    assert 0 < progress[0] <= progress[-1] <= table.progress == 1
    assert_array_equal(np.concatenate([b.rows.array[:, 0] for b in batches]), np.arange(n) + 0.5)
    labels = np.concatenate([b.labels[b.codes] for b in batches])
    assert set(labels[1::3]) == {"label1"}


def test_a_wide_file_is_read_exactly_and_its_bad_cell_located(read, saved):
    numbers = np.random.default_rng(0).random((12, 600))
    lines = [[*(f"x{i}" for i in range(600)), "y"], *([*map(str, row), "k"] for row in numbers)]
    text = "".join(",".join(line) + "\n" for line in lines)
    table = read(saved(text), weight="x7")
    assert_array_equal(table.rows, np.delete(numbers, 7, axis=1))
    assert_array_equal(table.weights, numbers[:, 7])
    with pytest.raises(InputError, match='line 11: "oops" in column "x432"'):
        read(saved(text.replace(str(numbers[9, 432]), "oops")))


def test_labels_come_back_as_typed_and_only_an_empty_one_is_absent(read, saved):
    path = saved('a,y\n5,007\n5,1.0\n5,NA\n5,\n5," a,b "\n5,e\u0301\n5,é\n')
    assert read(path).labels == ["007", "1.0", "NA", None, "a,b", "é", "é"]
    assert 'The label "NA" is a class' in read(path).notes
    assert read(path, missing=["NA"]).labels[2] is None


@pytest.mark.parametrize(("one", "other"), [("cat", "Cat"), ("a b", "a  b"), ("1", "1.0")])
def test_labels_that_look_alike_stay_apart_with_a_note(read, saved, one, other):
    table = read(saved(f"a,y\n5,{one}\n6,{other}\n"))
    assert table.labels == [one, other]
    assert f'"{one}" and "{other}" look alike' in table.notes


def test_further_spellings_of_a_gap_can_be_words_or_numbers(read, saved):
    table = read(saved("a,y\nn/d,x\n-999.0,x\n2,x\n"), missing=["n/d", "-999"])
    assert_array_equal(table.rows[:, 0], [nan, nan, 2])


@pytest.mark.parametrize(("decimal", "value"), [(".", 1234), (",", 1.234)])
def test_the_decimal_mark_settles_an_ambiguous_number(read, saved, decimal, value):
    assert read(saved('a,y\n"1,234",x\n'), decimal=decimal).rows[0, 0] == value


@pytest.mark.parametrize(
    ("heading", "values", "kept"),
    [
        ("", [4, 0, 9], False),
        ("Unnamed: 0", range(3), False),
        ("id", [101, 102, 107], False),
        ("PassengerId", range(1, 4), False),
        ("case", range(1, 31), False),
        ("year", range(1990, 2020), True),
        ("dose", [1, 2, 3], True),
        ("acid", [3, 9, 5], True),
        ("index", [1.51, 1.52, 1.53], True),
    ],
)
def test_row_numbers_are_left_out_with_a_note_and_measurements_stay(
    read, saved, heading, values, kept
):
    path = saved(f"{heading},a,y\n" + "".join(f"{value},0.5,x\n" for value in values))
    table = read(path)
    assert table.features == ([heading, "a"] if kept else ["a"])
    assert ("row numbers" in table.notes) != kept
    assert_array_equal(read(path, features=[heading or "column1"]).rows[:, 0], values)


def test_row_names_without_a_heading_do_not_shift_the_columns(read, saved):
    table = read(saved('"a"\t"b"\t"y"\n"1"\t1.5\t20\t"cat"\n"2"\t3\t4\t"dog"\n'))
    assert_array_equal(table.rows, [[1.5, 20], [3, 4]])


def test_numbers_can_be_column_names(read, saved):
    assert read(saved("400.5,402.5,y\n1,2,x\n")).features == ["400.5", "402.5"]
    assert read(saved("0,1,2\n1.5,2,3\n"), None).features == ["0", "1", "2"]


def test_without_a_target_every_row_up_to_the_last_filled_one_is_kept(read, saved):
    table = read(saved("a,b\n1,2\n,\n\n3,4\nNA,NA\n,\n,\n"), None)
    assert_array_equal(table.rows, [[1, 2], [nan, nan], [3, 4], [nan, nan]])


def test_a_run_of_empty_rows_longer_than_a_batch_is_kept(read, saved):
    table = read(saved("a,b\n1,2\n" + ",\n" * 500_000 + "3,4\n"), None)
    assert table.rows.shape == (500_002, 2)
    assert_array_equal(table.rows[-1], [3, 4])


def test_a_blank_line_in_a_file_of_one_column_is_a_gap(read, saved):
    assert_array_equal(read(saved('a\n1.5\n\n2\n""\n\n'), None).rows[:, 0], [1.5, nan, 2, nan])


MISTAKES = [
    ("", {}, "t.csv: the file is empty"),
    ("\n,,\n", {}, "t.csv: the file is empty"),
    ("a,y\n", {}, "no rows below the header"),
    ("a,y\n1,\n", {}, 'column "y" has no values'),
    ("a,y\nbig,x\n", {"numbers_only": True}, "no column of numbers"),
    ("a,kind\n1,x\n", {"target": "knid"}, 'no column "knid".\nDid you mean "kind"'),
    (CLEAN, {"target": "dog"}, 'no column "dog"'),
    (CLEAN, {"ignore": ["c"]}, 'no column "c"'),
    (CLEAN, {"features": ["a", "y"]}, '"y" is named twice'),
    (CLEAN, {"encoding": "klingon"}, 'no encoding "klingon"'),
    ("1.5,2,x\n3,4,z\n", {}, "first row holds numbers"),
    ("1.5,2,x\n3,4,z\n", {"target": None}, "first row holds numbers"),
    ("a,a,y\n1,2,x\n", {}, 'columns 1 and 2 are both called "a"'),
    ("a, cm;b, cm\n1,5;2,5\n", {"target": None}, "--separator"),
    ('T\na,y\n1,"x\nz"\n\nn/d,x\n', {}, 't.csv, line 6: "n/d" in column "a" is not.*\n.*ing n/d'),
    ("a,y\n" + "1,x\n" * 5000 + "\x1b[m,x\n", {}, r'line 5002: "\\x1b\[m"'),
    ("a,y\n1,x\n-inf,x\n", {}, 'line 3: "-inf" in column "a" is infinite'),
    ("a,y\n" + "".join(f"({i}.5),x\n" for i in range(9)), {}, "line 2.*is not a number"),
    ("a,y\n1,x\n1e999,x\n", {}, "line 3.*is infinite"),
    ('a,y\n"1,234",x\n', {}, 'line 2: "1,234".*thousands.*\n.*--decimal'),
    ("a;b;y\n1,5;3.750;x\n", {}, 'line 2: "3.750".*thousands'),
    ("a,w,y\n1,2,x\n,,\n1,-2,x\n", {"weight": "w"}, 'line 4: "-2" in column "w" is a negative'),
    ("a,w,y\n1,2,x\n1,,x\n", {"weight": "w"}, "line 3.*is a missing weight"),
    (CLEAN + "1,2\n", {}, "line 5: the row has fewer cells"),
    (CLEAN + "1,2,3,x\n", {}, "line 5: the row has more cells"),
    (CLEAN + '1,2,"x\n3,4,z\n', {}, "line 5: a quoted cell does not end"),
    ('a,y\n1,"x"\n2,"x\n3,"z"\n4,"z"\n', {}, "line 3: a quoted cell does not end"),
]


@pytest.mark.parametrize(("text", "options", "message"), MISTAKES, ids=[m[2] for m in MISTAKES])
def test_a_mistake_gets_its_place_and_cause_in_two_lines(read, saved, text, options, message):
    with pytest.raises(InputError, match=message) as error:
        read(saved(text), **options)
    assert len(str(error.value).splitlines()) <= 2


@pytest.mark.parametrize("name", ["t.parquet", "t.xlsx", "t.csv.gz"])
def test_a_damaged_file_is_named(read, saved, name):
    with pytest.raises(InputError, match=f"^{name}: .*read"):
        read(saved(gzip.compress(CLEAN.encode())[:-12], name))


def test_a_path_that_is_no_file_is_named(read, tmp_path):
    with pytest.raises(InputError, match=r"absent\.csv: there is no such file"):
        read(tmp_path / "absent.csv")
    with pytest.raises(InputError, match="this is a folder"):
        read(tmp_path)


def test_reading_and_writing_import_neither_pandas_nor_scipy_nor_scikit_learn(saved, tmp_path):
    pq.write_table(pa.table({"a": [1, None], "b": [2, 3], "y": ["x", None]}), "t.parquet")
    workbook("t.xlsx", pets=[["a", "b", "y"], [1, 2, "x"]])
    code = f"""
import io, sys
from quadric.tables.table import open_table
from quadric.tables.writing import write_table
with open_table([{saved(CLEAN)!r}, "t.parquet", "t.xlsx"], "y", categorical=["b"]) as table:
    list(table.batches()), table.row_names([0, 4])
    for name in ("out.csv", "out.parquet", "out.feather"):
        write_table(io.BytesIO(), name, table.cells(["a", "y"]))
print(sorted({{"pandas", "scipy", "sklearn"}} & set(sys.modules)))
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"


@pytest.mark.parametrize("form", [*FORMS.values(), CLEAN.replace("\n", "\r")], ids=[*FORMS, "CR"])
def test_a_large_file_reads_like_a_small_one(read, saved, large, form):
    assert_clean(read(saved(form)))


@pytest.mark.parametrize(
    ("odd", "label"),
    [
        ("−7,,x\n", "x"),
        ('-7,"one,\ntwo",x\n', "x"),
        ('-7,,"say ""x"""\n', 'say "x"'),
        ('"-7",,x\r\n   \n\n,,\n', "x"),
    ],
)
def test_no_row_is_lost_or_repeated_around_a_cell_that_needs_mending(
    read, saved, large, odd, label
):
    plain = "".join(f'{i}.5,note,"k{i % 3}"\n' + "\n" * (i == 5) for i in range(100))
    table = read(saved(f"a,note,y\n{plain}{odd}{plain}"))
    assert_array_equal(table.rows[:, 0], [*np.arange(100) + 0.5, -7, *np.arange(100) + 0.5])
    labels = [f"k{i % 3}" for i in range(100)]
    assert table.labels == [*labels, label, *labels]


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL], ids=["minimal", "all"])
def test_any_text_that_python_writes_comes_back_wherever_blocks_end(
    read, saved, large, quoting, end
):
    draw = np.random.default_rng(0).choice
    cells = ["".join(draw([*'"",,a ', end], size=i % 7)) for i in range(1000)]
    rows = [(note, i + 0.5, f"<{cells[-i]}>") for i, note in enumerate(cells)]
    csv.writer(text := io.StringIO(), quoting=quoting, lineterminator=end).writerows(rows)
    table = read(saved(f"note,a,y{end}{text.getvalue()}"), features=["a"])
    assert list(zip(cells, table.rows[:, 0], table.labels, strict=True)) == rows


def test_a_quote_inside_a_bare_cell_and_spaces_before_a_quoted_one_change_nothing(
    read, saved, large
):
    table = read(saved("a,y\n" + '1.5,5" nail\n2.5, "a, b"\n' * 50))
    assert table.labels == ['5" nail', "a, b"] * 50


@pytest.mark.parametrize("odd", [1, 50_000], ids=["quoted", "mixed"])
def test_a_large_quoted_file_keeps_the_order_and_number_of_its_rows(read, saved, odd):
    n, gap = 200_000, 70_001
    lines = [
        f"{i}.5,,k{i % 3}\n" if i % odd else f'"{i}.5","a,\n""b""","k{i % 3}"\n' for i in range(n)
    ]
    lines[gap] = f'" n/A ",,k{gap % 3}\r\n  \n'
    text = "a,note,y\n" + "".join(lines)
    table = read(saved(text), features=["a"])
    assert_array_equal(table.rows[:, 0], np.where(np.arange(n) == gap, nan, np.arange(n) + 0.5))
    assert table.labels == [f"k{i % 3}" for i in range(n)]
    with pytest.raises(InputError, match=f'line {len(text.splitlines()) + 1}: "oops"'):
        read(saved(text + "oops,,k0\n"), features=["a"])


@pytest.mark.parametrize(
    "second", [pa.int8(), pa.uint64(), pa.string(), pa.decimal128(21, 1)], ids=str
)
@pytest.mark.parametrize(
    ("labels", "texts"),
    [
        (pa.array([7, None, -1]), ["7", None, "-1"]),
        (pa.array([True, False, None]), ["true", "false", None]),
        (pa.array([1.0, nan, 0.25]), ["1.0", None, "0.25"]),
        (pa.array([0.1, 2, 2], pa.float32()), ["0.1", "2.0", "2.0"]),
        (pa.array(["a", None, "b"], pa.large_string()), ["a", None, "b"]),
        (pa.DictionaryArray.from_arrays([2, None, 0], ["a", "NA", "b"]), ["b", None, "a"]),
    ],
    ids=["integers", "booleans", "doubles", "floats", "text", "categories"],
)
def test_parquets_types_give_the_same_numbers_and_labels(read, tmp_path, second, labels, texts):
    numbers = {"a": [1.5, -2.25, 3], "b": pa.array([20, None, 40]).cast(second)}
    times = pa.array([1, 2, 3], pa.timestamp("ns", "UTC"))
    path = tmp_path / "t.parquet"
    pq.write_table(pa.table({"y": labels, "when": times, **numbers}), path, row_group_size=2)
    table = read(path)
    assert (table.labels, table.notes) == (texts, 'Left out "when": dates or times.')
    assert_array_equal(table.rows, [[1.5, 20], [-2.25, nan], [3, 40]])
