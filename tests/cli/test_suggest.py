import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

SPACE = """
temperature = { low = 20, high = 80 }
catalyst = ["Nickel", "=Copper"]
"""
ASK = "suggest runs.csv --space space.toml --target yield --maximize"


def measured(table):
    return (90 - (table["temperature"] - 62) ** 2 / 50 - 9 * (table["catalyst"] == "Nickel")).round(
        3
    )


@pytest.fixture
def runs(command):
    Path("space.toml").write_text(SPACE)
    table = pd.DataFrame(
        {"temperature": np.linspace(22.5, 78.5, 8), "catalyst": ["Nickel", "=Copper"] * 4}
    )
    table.assign(**{"yield": measured(table)}).to_csv("runs.csv", index=False)
    return pd.read_csv("runs.csv")


def test_a_laboratory_loop_from_an_empty_sheet(command, runs):
    runs[:0].to_csv("runs.csv", index=False)
    for _ in range(5):
        done = command(f"{ASK} -n 3")
        new = pd.read_csv(io.StringIO(done.out))
        assert list(new) == list(runs) and set(new["catalyst"]) <= {"Nickel", "'=Copper"}
        new.assign(**{"yield": measured(new)}).to_csv(
            "runs.csv", mode="a", header=False, index=False
        )
    assert pd.read_csv("runs.csv")["yield"].max() > 89.99 and "Maximising 'yield'" in done.err
    assert not command(f"{ASK} --plot search.png").error and Path("search.png").exists()


def test_a_sheet_as_people_save_it_gives_the_same_runs(command, runs):
    clean = command(f"{ASK} -n 2").out
    runs["catalyst"] = runs["catalyst"].str.upper()
    text = (
        runs.rename(columns=str.title).assign(Notes="ok").to_csv(sep=";", decimal=",", index=False)
    )
    Path("runs.csv").write_text("Screening;;;\n;;;\n" + text + ";;;\n")
    assert command(f"{ASK} -n 2").out == clean


def test_runs_under_way_and_failed_ones_are_not_suggested_again(command, runs):
    first = command(ASK).out.splitlines()[1]
    for result in ("", "Failed"):
        Path("runs.csv").write_text(runs.to_csv(index=False) + first + result + "\n")
        done = command(ASK)
        assert done.out.splitlines()[1] != first and ("under way: row 10" in done.err) == (
            not result
        )


def test_a_constraint_moves_the_suggestion(command, runs):
    runs.assign(cost=runs["temperature"] / 10).to_csv("runs.csv", index=False)
    new = pd.read_csv(io.StringIO(command(f"{ASK} --constraint cost<=5").out))
    assert 47 < new["temperature"].item() <= 50.2 and "cost" in new


@pytest.mark.parametrize(
    ("row", "space", "message"),
    [
        ("30,Iron,5", SPACE, "row 10: 'Iron' is not one of the space's choices"),
        (",Nickel,5", SPACE, "'temperature', row 10"),
        ("30,Nickel,oops", SPACE, "write 'failed'"),
        ("", "temperature = [20, 80]", "'temperature': [20, 80] is not a dimension"),
        ("", "temperature = { min = 2, high = 3 }", "'min' is not one of"),
        ("", "temperature = {", "space.toml"),
        ("", "pressure = { low = 2, high = 3 }", "no column named 'pressure'"),
    ],
)
def test_bad_files_name_their_cause(command, runs, row, space, message):
    Path("runs.csv").write_text(runs.to_csv(index=False) + row)
    Path("space.toml").write_text(space)
    assert message in command(ASK).error


def test_the_results_are_never_overwritten(command, runs):
    assert "would be overwritten" in command(f"{ASK} -o runs.csv").error


def test_a_first_design_needs_no_sheet_and_skips_the_picture(command, runs):
    done = command("suggest --space space.toml --target yield -n 4 --plot search.png")
    assert len(done.out.splitlines()) == 5 and not done.error and "no picture" in done.err
