"""Tables as people publish them. Each should read as cases/clean.csv does."""

import bz2
import lzma
import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_array_equal

from quadric.errors import InputError

CASES = Path(__file__).parent / "cases"
TEXT = (CASES / "clean.csv").read_text()
HEADER, _, BODY = TEXT.partition("\n")
FRAME = pd.read_csv(CASES / "clean.csv")
NAMES = ["length", "depth", "mass"]


def assert_clean(table, note=None):
    assert_array_equal(table.rows, FRAME[NAMES])
    assert table.labels in (None, FRAME.species.tolist())
    assert note in table.notes if note else "line" not in table.notes


FILES = {
    "total.csv": 'line 32: left out "1344.2 524.9 124550 Total"',
    "merged_labels.xlsx": None,
    "sample_numbers.csv": '"Sample": row numbers',
    "restarting_numbers.csv": '"no": row numbers',
    "signs.csv": None,
    "footer.csv": 'line 32: left out "Source: field notes"',
    "row_count.csv": 'line 32: left out "(30 rows)"',
    "units_row.csv": 'line 2: left out "mm mm g"',
    "trailing_separator.csv": None,
    "aligned.txt": None,
    "r_table.txt": None,
    "weka.arff": None,
    "no_header.data": None,
    "unnamed_labels.csv": None,
}
TARGETS = {"no_header.data": "column4", "unnamed_labels.csv": "column1"}


@pytest.mark.parametrize("name", FILES)
def test_a_published_file_reads_as_the_clean_one_for_fit_estimate_and_predict(read, name):
    fitted = read(CASES / name, TARGETS.get(name, "species"), find_group=True)
    assert_clean(fitted, FILES[name])
    assert_clean(read(CASES / name, None, numbers_only=True), FILES[name])
    assert_array_equal(read(CASES / name, None, features=fitted.features).rows, fitted.rows)


@pytest.mark.parametrize("separator", ";,\t")
def test_dots_that_may_group_thousands_are_an_error_until_the_mark_is_given(read, saved, separator):
    path = saved((CASES / "dotted_thousands.csv").read_text().replace(";", separator))
    with pytest.raises(InputError, match=r'"1\.\d{3}" in column "mass".*\n.*--decimal'):
        read(path, "species")
    assert read(path, "species", decimal=",").rows[:, 1].min() > 700


FOOTERS = [
    ",,,Source: field notes\n",
    "\nSource: Gorman, Williams and Fraser\n* weighed twice\n\n",
    '"Note: two\nlines",,,\n,,,\n',
    "44.8,17.5,4151.7,Mean\n5.1,2.0,730.2,SD\n36.7,13.2,3250,Min\n",
    "Total,524.9,124550,\n",
    "1344.2,524.9,124550,\n",
    "1344.2,524.9,124550,Σύνολο\nend\n",
]


@pytest.mark.parametrize("footer", FOOTERS)
def test_a_footer_is_left_out_with_a_note(read, saved, footer):
    assert_clean(read(saved(TEXT + footer), "species"), "left out")


@pytest.mark.parametrize("footer", ["(3000 rows)\n", "134420,52490,12455000,\n"])
def test_a_footer_far_below_the_first_rows_is_left_out_of_each_file(read, saved, large, footer):
    path = saved(f"{HEADER}\n{BODY * 100}{footer}")
    table = read([path, path], "species")
    assert table.labels == FRAME.species.tolist() * 200
    assert "line 3002: left out" in table.notes


@pytest.mark.parametrize(
    "last", [",,,Adelie\n", "1e6,1e6,1e6,Adelie\n", "40,18,3000,Max\n", "40,18,3000,average\n" * 3]
)
def test_a_last_row_that_is_only_unusual_stays(read, saved, last):
    table = read(saved(f"{HEADER}\n{BODY * 40}{last}"), "species")
    assert len(table.rows) == 1200 + last.count("\n")


@pytest.mark.parametrize(
    "units",
    [
        "float,float,int,string\nmm,mm,g,\n",
        "c,c,c,d\n,,,class\n",
        "[mm],[mm],[g]\n",
        "---+---\n",
        "-,-,-,-\n",
        "–,–,g,\n",
    ],
)
def test_rows_of_types_and_units_are_left_out_with_a_note(read, saved, units):
    assert_clean(read(saved(f"{HEADER}\n{units}{BODY}"), "species"), "line 2: left out")


@pytest.mark.parametrize(
    "text",
    [
        f"# by me, today, here, now\n#a,b,c,d\n{TEXT}",
        f"# {TEXT.replace(',', ' ')}",
        f"{TEXT[:-1]}\x1a",
    ],
    ids=["comments", "NumPy's header", "DOS's end"],
)
def test_what_other_programs_put_around_a_table_changes_nothing(read, saved, text):
    assert read(saved(text), None, numbers_only=True).features == NAMES
    assert_clean(read(saved(text), "species"))


def test_a_space_that_may_group_thousands_is_not_guessed_to_separate(read, saved):
    assert read(saved("mass\n3 750\n3 800\n"), None).rows.tolist() == [[3750], [3800]]
    with pytest.raises(InputError, match="--separator"):
        read(saved("body mass\n3 750\n3 800\n"), None)


def test_a_repeated_header_is_named(read, saved):
    with pytest.raises(InputError, match=r"line 32.*\n.*header is repeated"):
        read(saved(TEXT * 2), "species")


def test_words_in_the_first_row_of_a_known_class_are_mistakes_and_not_units(read, saved):
    with pytest.raises(InputError, match='line 2: "lost"'):
        read(saved(f"{HEADER}\nlost,lost,lost,Adelie\n{BODY}"), "species")


def test_a_first_row_of_dashes_is_gaps_where_the_file_writes_gaps_so(read, saved):
    table = read(saved("a,b\n-,-\n1,2\n3,-\n5,6\n"), None)
    assert_array_equal(table.rows, [[np.nan, np.nan], [1, 2], [3, np.nan], [5, 6]])


def test_a_cell_that_is_merged_down_in_an_ods_sheet_is_in_each_of_its_rows(read, saved):
    def text(word, more=""):
        return f'<table:table-cell office:value-type="string" {more}><text:p>{word}</text:p>{end}'

    def number(value, more=""):
        return f'<table:table-cell office:value-type="float" office:value="{value}" {more}>{end}'

    end, covered = "</table:table-cell>", "<table:covered-table-cell/>"
    twice, down = 'table:number-columns-repeated="2"', 'table:number-rows-spanned="{}"'.format
    rows = [
        (2, "<table:table-cell/>"),
        (1, text("a") + text("b") + text("y")),
        (1, number(1.5, twice) + text("p", down(3))),
        (2, number(2.5, twice) + covered),
        (1, number(3.5) + number(4.5, down(2)) + text("q", down(2))),
        (1, number(5.5) + covered * 2),
    ]
    row = '<table:table-row table:number-rows-repeated="{}">{}</table:table-row>'.format
    spaces = (
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
        for name in ("office", "table", "text")
    )
    with zipfile.ZipFile(name := saved("", "t.ods"), "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr(
            "content.xml",
            f"<office:document-content {' '.join(spaces)}><office:body><office:spreadsheet>"
            f'<table:table table:name="one">{"".join(row(*each) for each in rows)}</table:table>'
            "</office:spreadsheet></office:body></office:document-content>",
        )
    table = read(name)
    assert table.labels == list("pppqq")
    assert table.rows.tolist() == [[1.5, 1.5], [2.5, 2.5], [2.5, 2.5], [3.5, 4.5], [5.5, 4.5]]


def test_a_target_that_is_a_value_of_the_first_row_is_an_error(read, saved):
    with pytest.raises(InputError, match=r"first row is data.\n.*column1 to column4"):
        read(CASES / "no_header.data", "Adelie")
    with pytest.raises(InputError, match="--no-header"):
        read(saved(f"40.1,18.2,3700,Emperor\n{BODY}"), "Emperor")


def test_a_table_of_nothing_but_categories_needs_no_header(read, saved):
    table = read(saved("p,x,s\ne,x,y\ne,b,s\np,x,y\n" * 5), "column1")
    assert (len(table.rows), table.levels) == (20, {"column2": ["b", "x"], "column3": ["s", "y"]})


@pytest.mark.parametrize("target", ["y", None])
def test_wavelengths_stay_a_header_even_among_like_values(read, saved, rng, target):
    names = [f"{400 + 2.5 * i + i**2 / 10}" for i in range(12)]
    frame = pd.DataFrame(rng.uniform(300, 500, (9, 12)), columns=names)
    path = saved((frame.assign(y=[*"abcabcabc"]) if target else frame).to_csv(index=False))
    assert read(path, target).features == names
    assert len(read(path, None, header=False, features=["column1"]).rows) == 10


def test_the_header_option_settles_a_doubtful_first_row(read, saved):
    path = saved("1.5,7\n3,4\n")
    assert_array_equal(read(path, None, header=False).rows, [[1.5, 7], [3, 4]])
    assert read(path, None, header=True).features == ["1.5", "7"]


@pytest.mark.parametrize(
    ("cell", "number"),
    [("3,750.00", 3750), ("1,234,567", 1234567), ("#DIV/0!", np.nan), ("1 234.5", 1234.5)],
)
def test_a_cell_that_can_mean_only_one_thing_is_read_anywhere(read, saved, cell, number):
    table = read(saved("a,y\n" + "1.5,x\n" * 2000 + f'"{cell}",x\n'))
    assert_array_equal(table.rows[-1], [number])


def test_a_sign_counts_only_in_a_column_that_has_it_throughout(read, saved):
    assert_array_equal(read(saved("a;y\n1.234,50 €;x\n-2.000 €;x\n")).rows[:, 0], [1234.5, -2000])
    with pytest.raises(InputError, match=r'"5%" in column "a" is not a number.\nWrite'):
        read(saved("a,y\n0.04,x\n5%,x\n0.06,x\n"))


def test_cells_between_spaces_can_be_quoted_and_span_lines(read, saved):
    table = read(saved('a y\n 1.5 "x  \n z" \n2.5\t "" \n3.5  "p q"\n'), separator=" ")
    assert table.labels == ["x  \n z", None, "p q"]


def test_an_unused_cell_can_be_very_long(read, saved):
    essay = "word, " * 50_000
    table = read(saved(f'a,essay,y\n1.5,"{essay}",x\n2.5,,z\n'), ignore=["essay"])
    assert table.labels == ["x", "z"]


@pytest.mark.parametrize(
    ("ending", "pack"),
    [("bz2", bz2.compress), ("xz", lzma.compress), ("zst", lambda b: pa.compress(b, "zstd", True))],
)
def test_compressed_text_is_read_and_a_cut_file_is_an_error(read, saved, ending, pack):
    packed = pack(TEXT.encode())
    assert_clean(read(saved(packed, f"t.csv.{ending}"), "species"))
    with pytest.raises(InputError, match="cannot be read"):
        read(saved(packed[:-20], f"t.csv.{ending}"), "species")


def test_an_archive_is_read_if_it_holds_one_table(read, tmp_path):
    with zipfile.ZipFile(path := tmp_path / "t.zip", "w") as archive:
        for name in ("data/t.csv", "README.txt", "__MACOSX/data/._t.csv"):
            archive.writestr(name, TEXT)
    assert_clean(read(path, "species"))
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("u.csv", TEXT)
    with pytest.raises(InputError, match=r'"data/t.csv", "u.csv", not one table'):
        read(path, "species")


def test_a_file_that_is_not_text_is_told_so(read, saved):
    with pytest.raises(InputError, match="this is not a text file"):
        read(saved((CASES / "merged_labels.xlsx").read_bytes()))


def test_arff_declares_its_categories_and_has_its_own_quotes_and_gaps(read, saved):
    text = """@RELATION r
@ATTRIBUTE 'the size' REAL
@attribute code{0,1}
@attribute y {'a, b','it\\'s'}
@DATA
% a remark
1.5, 0, 'a, b'
?,1,'it\\'s'
2,?,?
"""
    table = read(saved(text, "t.arff"))
    assert (table.features, table.labels) == (["the size", "code"], ["a, b", "it's", None])
    assert table.levels == {"code": ["0", "1"]}
    with pytest.raises(InputError, match='line 10: "oops"'):
        read(saved(text + "oops,0,?\n", "t.arff"))


COLUMNAR = {
    "t.feather": FRAME.to_feather,
    "t.arrow": pl.from_pandas(FRAME).write_ipc,
    "stream.arrow": pl.from_pandas(FRAME).cast({"species": pl.Categorical}).write_ipc_stream,
    "delta.parquet": lambda path: FRAME.to_parquet(
        path, use_dictionary=False, column_encoding={"species": "DELTA_BYTE_ARRAY"}
    ),
    "binary.parquet": FRAME.assign(species=FRAME.species.map(str.encode)).to_parquet,
}


@pytest.mark.parametrize("name", COLUMNAR)
def test_typed_files_are_read_however_they_store_text(read, tmp_path, large, name):
    COLUMNAR[name](tmp_path / name)
    assert_clean(read(tmp_path / name, "species"))


def test_a_folder_of_parquet_files_is_one_table_with_its_partitions_as_columns(read, tmp_path):
    FRAME.to_parquet(tmp_path, partition_cols=["species"])
    FRAME[:0].to_parquet(tmp_path / "empty.parquet")
    (tmp_path / "_SUCCESS").touch()
    table, expected = read(tmp_path, "species"), FRAME.sort_values("species", kind="stable")
    assert_array_equal(table.rows, expected[NAMES])
    assert table.labels == expected.species.tolist()


def test_a_column_of_lists_gives_a_feature_for_each_item(read, tmp_path, large):
    lists, path = [[i, i / 2] for i in range(1200)], tmp_path / "t.parquet"
    pq.write_table(pa.table({"v": [*lists, None], "a": [0.5] * 1201}), path)
    table = read(path, None, features=["v"])
    assert table.features == ["v[0]", "v[1]"]
    assert_array_equal(table.rows, [*lists, [np.nan] * 2])
    assert read(path, None, ignore=["v"]).features == ["a"]
    pq.write_table(pa.table({"v": [*lists, [1.0]]}), path)
    with pytest.raises(InputError, match=r"row 1201: .* has 1 numbers, not 2"):
        read(path, None)


def test_a_hidden_sheet_is_read_only_when_it_is_asked_for(read, tmp_path):
    book = openpyxl.Workbook()
    for sheet, value in [(book.active, 1.5), (book.create_sheet("new"), 2.5)]:
        sheet.append(["a", "y"])
        sheet.append([value, "x"])
    book["Sheet"].sheet_state = "hidden"
    book.save(path := tmp_path / "t.xlsx")
    assert [read(path).rows.item(), read(path, sheet="Sheet").rows.item()] == [2.5, 1.5]


def test_a_formula_without_a_stored_value_is_an_error_unless_it_is_left_out(read, tmp_path):
    book = openpyxl.Workbook()
    for row in [[None, "a", "b", "y"], [None, 1.5, 3, "x"], [None, 2.5, "=B3*2", "x"]]:
        book.active.append(row)
    book.save(path := tmp_path / "t.xlsx")
    with pytest.raises(InputError, match="cell C3: the formula's value is not stored"):
        read(path)
    assert read(path, ignore=["b"]).features == ["a"]
