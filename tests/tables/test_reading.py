import gzip

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import stratagp as sg
from stratagp import read_table
from stratagp.tables import cells, files

CLEAN = "mass,site,y\n1040.5,north,1\n-2.25,south,2\n3,north,3\n"
SAME = {
    "semicolons and decimal commas": "mass;site;y\n1.040,5;north;1\n-2,25;south;2\n3;north;3\n",
    "quoted decimal commas": 'mass,site,y\n"1040,5",north,1\n"-2,25",south,2\n3,north,3\n',
    "thousands": CLEAN.replace("1040.5", '"1,040.5"'),
    "spaces in thousands": CLEAN.replace("1040.5", "1\u00a0040.5"),
    "brackets": CLEAN.replace("-2.25", "(2.25)"),
    "typographic minus": CLEAN.replace("-", "−"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "spaces": CLEAN.replace(",", ", "),
    "windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "title": "Trial 7, final\n\n" + CLEAN,
    "wide title": "Exported,2024-01-02,by lab\n" + CLEAN,
    "excel hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "empty rows": CLEAN.replace("\n", "\n,,\n  \n"),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "units": CLEAN.replace("y\n", "y\nkg,,m/s2\n"),
    "dashes for units": CLEAN.replace("y\n", "y\n-,-,-\n"),
    "totals": CLEAN + "1041.25,Total,6\n",
    "repeated header": CLEAN.replace("3,north", "mass,site,y\n3,north"),
    "comment": CLEAN + "# end\n",
}


def read(tmp_path, text, name="table.csv", **options):
    (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return read_table(tmp_path / name, expect=["y"], **options)


def assert_clean(table):
    assert list(table.columns) == ["mass", "site", "y"]
    assert list(cells.numbers(table["mass"])[0]) == [1040.5, -2.25, 3]
    assert list(cells.labels(table["site"])) == ["north", "south", "north"]


@pytest.mark.parametrize("name", SAME)
def test_ways_of_saving_one_table(name, tmp_path):
    assert_clean(read(tmp_path, SAME[name]))


def test_other_containers(tmp_path):
    assert_clean(read(tmp_path, gzip.compress(CLEAN.encode()), "table.CSV.GZ"))
    assert_clean(read(tmp_path, CLEAN.encode("utf-16"), encoding="utf-16"))
    frame = pd.read_csv(tmp_path / "table.csv", encoding="utf-16")
    frame.to_parquet(tmp_path / "table.parquet")
    assert_clean(read_table(tmp_path / "table.parquet"))
    with pd.ExcelWriter(tmp_path / "table.xlsx") as book:
        pd.DataFrame({"Read me": ["see the next sheet"]}).to_excel(book, sheet_name="Notes")
        frame.to_excel(book, sheet_name="A", index=False, startrow=2, startcol=1)
        frame.rename(columns={"mass": "load"}).to_excel(book, sheet_name="B", index=False)
    assert_clean(read_table(tmp_path / "table.xlsx", expect=["mass", "y"]))
    assert_clean(read_table(tmp_path / "table.xlsx", expect=["y"], sheet="A"))
    with pytest.raises(ValueError, match="'A', 'B' could each hold the table"):
        read_table(tmp_path / "table.xlsx", expect=["y"])


def test_rows_keep_the_numbers_that_they_have_in_the_file(tmp_path):
    assert list(read(tmp_path, "Title\n\n" + CLEAN.replace("3,north", "\n3,north")).index) == [
        4,
        5,
        7,
    ]


@pytest.mark.parametrize("first", ["n/a,north,", "spilt,north,", ",east,", "spilt,east,"])
def test_an_incomplete_first_row_is_not_taken_for_units(first, tmp_path):
    assert len(read(tmp_path, CLEAN.replace("1040.5,north,1", first))) == 3


@pytest.mark.parametrize(
    ("content", "name", "message"),
    [
        ("", "t.csv", "empty"),
        ("mass,y\n", "t.csv", "no rows"),
        ("1,2\n3,4\n", "t.csv", "must name the columns"),
        (CLEAN.replace("-2.25", "-2,25"), "t.csv", "row 3 has more cells"),
        (CLEAN + "1,a,1\n" * 300 + "1,5,a,1\n", "t.csv", "row 305 has more cells"),
        (CLEAN.replace("south", '"south'), "t.csv", "quotation mark"),
        (CLEAN.replace("south", "süd").encode("cp1252"), "t.csv", "--encoding"),
        (CLEAN, "t.xlsx", "damaged"),
        (CLEAN, "t.parquet", "Parquet"),
        (gzip.compress(CLEAN.encode())[:-12], "t.csv.gz", "damaged"),
        (",".join(["y"] * 6000), "t.csv", "limit of 5000"),
    ],
    ids=lambda value: str(value)[:12],
)
def test_bad_files_name_the_cause(content, name, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        read(tmp_path, content, name)


def test_a_file_past_the_size_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "MAX_CHARACTERS", 1000)
    with pytest.raises(ValueError, match="larger than the limit"):
        read(tmp_path, gzip.compress(CLEAN.encode() * 100), "table.csv.gz")


@pytest.mark.parametrize(
    ("text", "mark", "value"), [('x,y\n"1,040",1\n', ",", 1.04), ("x;y\n1.040;1\n", ",", 1040)]
)
def test_an_ambiguous_separator_is_asked_about(text, mark, value, tmp_path):
    with pytest.raises(ValueError, match=r"column 'x', row 2: .*--decimal"):
        cells.numbers(read(tmp_path, text)["x"])
    assert cells.numbers(read(tmp_path, text, decimal=mark)["x"])[0] == value


def test_another_column_settles_the_decimal_mark(tmp_path):
    assert cells.numbers(read(tmp_path, "x;y\n1.040;1,5\n")["x"])[0] == 1040
    assert cells.numbers(read(tmp_path, "x;y\n1.040;1.5\n")["x"])[0] == 1.04


@given(st.lists(st.floats(-1e99, 1e99), min_size=1, max_size=8), st.sampled_from(".,"))
def test_numbers_are_read_to_the_last_bit(values, mark):
    column = pd.Series([repr(value).replace(".", mark) for value in [*values, 0.5]], name="x")
    assert cells.kind_of(column) == "number"
    assert list(cells.numbers(column)[0][:-1]) == values


@pytest.mark.parametrize(
    "dates",
    [
        ["2024-02-01", "2024-03-25"],
        ["2024/02/01", "2024/3/25"],
        ["01/02/2024", "25/03/2024"],
        ["2/1/24", "3/25/24"],
        ["01.02.2024", "25.03.2024"],
        ["1 February 2024", "25-Mar-24"],
        ["Feb 1, 2024", "March 25, 2024"],
        ["Thu 1 Feb 2024", "Monday, March 25, 2024"],
        ["2024-02-01T05:30:00+05:30", "2024-03-24 20:00:00-0400"],
    ],
)
def test_spellings_of_dates(dates):
    expected = np.array(["2024-02-01", "2024-03-25"], "datetime64[D]").astype(float)
    assert cells.kind_of(pd.Series(dates)) == "date"
    np.testing.assert_array_equal(cells.days(pd.Series(dates))[0], expected)


def test_ambiguous_dates_are_asked_about_or_follow_the_training_file():
    column = pd.Series(["01/02/2024"], name="day")
    with pytest.raises(ValueError, match="--day-first"):
        cells.days(column)
    assert cells.days(column, usual_order=True)[0] - cells.days(column, usual_order=False)[0] == 30
    with pytest.raises(ValueError, match="row 1: '03/25/2024' is not a valid date"):
        cells.days(pd.Series(["25/03/2024", "03/25/2024"]))


@pytest.mark.parametrize(
    ("values", "kind"),
    [
        (["1st", "2nd", "3rd"], "category"),
        (["A1", "A2", "A3"], "category"),
        (["Yes", "no", "YES"], "boolean"),
        (["5 kg", "7 kg", "n/a"], "number"),
        (["$5", "$7.50"], "number"),
        (["1", "2", "<0.5"], "number"),
        (["1", "2", "4", *["<0.5"] * 9], "number"),
    ],
)
def test_kinds(values, kind):
    assert cells.kind_of(pd.Series(values)) == kind


def test_labels_ignore_case_except_where_it_may_matter():
    found = cells.labels(pd.Series([" Clay", "CLAY", "AA", "Aa", 1.0, "1", "None", None]))
    assert list(found) == ["clay", "clay", "AA", "Aa", "1", "1", "none", ""]


def test_a_category_that_sounds_like_a_total_is_a_row(tmp_path):
    assert (
        len(read(tmp_path, CLEAN + "7,average,9\n"))
        == len(read(tmp_path, CLEAN + "7,total,9\n"))
        == 4
    )


def test_one_column_with_decimal_commas(tmp_path):
    assert list(cells.numbers(read(tmp_path, "y\n1500,5\n2250,25\n")["y"])[0]) == [1500.5, 2250.25]


def test_points_are_doubted_after_training_on_decimal_commas(tmp_path):
    with pytest.raises(ValueError, match="--decimal"):
        cells.numbers(read(tmp_path, "y\n1.500\n")["y"], usual_mark=",")


def test_a_percentage_in_a_workbook_reads_as_shown(tmp_path):
    with pd.ExcelWriter(tmp_path / "table.xlsx") as book:
        pd.DataFrame({"y": [0.2]}).to_excel(book, sheet_name="A", index=False)
        book.sheets["A"]["A2"].number_format = "0.0%"
    assert cells.numbers(read_table(tmp_path / "table.xlsx")["y"])[:2] == (20, "%")


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("15/06/70", "1970-06-15"),
        ("15-Jun-30 12:00", "2030-06-15T12"),
        ("Jan-60", "1960-01"),
        ("02/1960", "1960-02"),
    ],
)
def test_short_years_and_months(written, meant):
    expected = (np.datetime64(meant, "h") - np.datetime64(0, "h")) / np.timedelta64(24, "h")
    assert cells.days(pd.Series([written]))[0] == expected


def test_short_years_across_the_turning_point_are_refused():
    with pytest.raises(ValueError, match="four-digit year"):
        cells.days(pd.Series(["15/06/49", "15/06/50"]))


def test_dashes_under_the_numbers_alone_are_a_row_of_units(tmp_path):
    (path := tmp_path / "t.csv").write_text("day,a,b\n,-,-\n2024-01-01,1,2\n2024-01-02,3,4\n")
    assert list(sg.read_table(path)["a"]) == ["1", "3"]
