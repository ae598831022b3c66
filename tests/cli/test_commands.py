import io
import os
import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import stratagp as sg


@pytest.fixture
def run(command, raw_table, raw_model):
    """Runs a command in a folder that holds table.csv and model.sgp."""
    raw_table.to_csv("table.csv", index=False)
    sg.save(raw_model, "model.sgp")
    return command


def frame(text):
    return pd.read_csv(io.StringIO(text), float_precision="round_trip")


def test_fit_and_predict_equal_the_estimator(run, raw_table, raw_model, monkeypatch):
    monkeypatch.setattr("stratagp.cli.commands._ROWS_AT_ONCE", 70)
    assert not run("fit table.csv --target CROP --output new.sgp").error
    found, dist = (
        frame(run("predict new.sgp table.csv --level 0.8").out),
        raw_model.predict_dist(raw_table),
    )
    assert list(found) == ["mean", "std", "lower", "upper", "outside_range"]
    np.testing.assert_array_equal(found.T[:4], [dist.mean, dist.std, *dist.interval(0.8)])


def test_one_output_row_for_each_input_row_in_order(run, raw_table, raw_model, tmp_path):
    text = "Sown;Watered;SOIL_TYPE;Dose;note\n2023-05-01;yes;clay;1,5;=1+1\n"
    text += "\n;;;;-3\n2023-05-01;no;peat;9e9;@x\n"
    (tmp_path / "new.csv").write_text(text)
    result = run("predict model.sgp new.csv --keep note --output out.csv")
    found = pd.read_csv("out.csv")
    assert list(found["outside_range"]) == [0, 0, 1]
    assert list(found["note"]) == ["'=1+1", "-3", "'@x"]
    assert found["std"][0] < found["std"][1] < found["std"][2]
    assert (
        "missing value" in result.err
        and "unseen category in 'soil type': 1, first row 5" in result.err
    )


def test_rows_without_a_target_and_identifiers_are_reported(run, raw_table):
    raw_table.assign(crop=raw_table["crop"].mask(raw_table.index < 3)).to_csv("gaps.csv")
    result = run("fit gaps.csv --target crop -o new.sgp")
    assert "3 rows have no 'crop'" in result.err and "'index' identifies rows" in result.err
    assert "117 distinct rows, 4 inputs" in result.out


def test_several_targets_weights_and_declared_categories(run, raw_table):
    raw_table.assign(straw=-raw_table["crop"], w=2, plot=np.arange(120) % 2).to_csv(
        "two.csv", index=False
    )
    roles = "--target crop --target straw --weight w --categorical plot --ignore watered"
    assert not run(f"fit two.csv {roles} -o new.sgp").error
    kinds = {column.name: column.kind for column in sg.load("new.sgp").encoder_.columns}
    assert kinds == {"dose": "number", "soil type": "category", "sown": "date", "plot": "category"}
    found = frame(run("predict new.sgp two.csv").out)
    np.testing.assert_allclose(found["crop_lower"], -found["straw_upper"], atol=1e-6)
    assert run("evaluate new.sgp two.csv").out.count("RMSE") == 2


def test_evaluate_inspect_and_demo(run, raw_table, raw_model, tmp_path):
    rmse = sg.metrics.rmse(raw_table["crop"], raw_model.predict_dist(raw_table))
    assert f"{rmse:.6g}" in run("evaluate model.sgp table.csv --plot scores.svg").out
    assert "Calibration" in (tmp_path / "scores.svg").read_text()
    assert run("inspect model.sgp").out.strip() == raw_model.summary()
    assert 45 < float(run("demo").out.split("RMSE")[1].split()[0]) < 65
    assert (tmp_path / "stratagp-demo.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (
            "fit bad.csv --target crop -o model.sgp",
            "bad.csv: column 'dose', row 7: 'spilt' is not a number",
        ),
        ("predict model.sgp bad.csv", "bad.csv: column 'dose', row 7: 'spilt' is not a number"),
        (
            "fit table.csv --target yield -o new.sgp",
            "table.csv: no column named 'yield'; the columns are 'dose'",
        ),
        (
            "fit table.csv --target soiltype --likelihood gaussian -o new.sgp",
            "column 'soil type', row 2",
        ),
        ("fit absent.csv --target crop -o new.sgp", "absent.csv: No such file"),
        ("fit table.csv --target crop -o table.csv", "would be overwritten"),
        ("fit table.csv --target crop -o absent/new.sgp", "folder that exists"),
        ("fit table.csv --target crop --weight dose -o new.sgp", "is not a weight"),
        ("predict table.csv table.csv", "table.csv: not a stratagp model"),
        ("predict model.sgp table.csv --level 95", "between 0 and 1"),
    ],
)
def test_errors_are_one_line_and_lose_nothing(line, message, run, raw_table, tmp_path):
    raw_table.assign(dose=raw_table["dose"].astype(str).mask(raw_table.index == 5, "spilt")).to_csv(
        "bad.csv", index=False
    )
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    result = run(line)
    assert message in result.error and "\n" not in result.error
    assert not result.out
    assert before == {path: path.read_bytes() for path in tmp_path.iterdir()}


def test_the_main_job_in_real_processes(real_data, tmp_path):
    def run(*arguments):
        command = [sys.executable, "-m", "stratagp", *arguments]
        return subprocess.run(
            command, cwd=tmp_path, check=True, capture_output=True, text=True
        ).stdout

    table = real_data / "uci" / "concrete.csv"
    run("fit", table, "--target", "y", "--output", "concrete.sgp")
    errors = frame(run("predict", "concrete.sgp", table))["mean"] - pd.read_csv(table)["y"]
    assert np.sqrt(np.mean(errors**2)) < 4


def test_a_text_target_is_classified(run, raw_table, tmp_path):
    labels = np.where(raw_table["crop"] > 2, "Good", "=poor")
    table = raw_table.assign(crop=labels)
    table.to_csv("graded.csv", index=False)
    assert "classifier of 2 classes" in run("fit graded.csv --target crop -o graded.sgp").out
    found, model = frame(run("predict graded.sgp table.csv").out), sg.load("graded.sgp")
    assert list(found) == ["class", "p_=poor", "p_Good", "outside_range"]
    assert set(found["class"]) == {"'=poor", "Good"}
    np.testing.assert_array_equal(found.iloc[:, 1:3], model.predict_proba(raw_table))
    scored = run("evaluate graded.sgp graded.csv --plot graded.png").out
    assert f"accuracy     {model.score(raw_table, labels):.1%}" in scored
    assert (tmp_path / "graded.png").stat().st_size > 10_000
    assert "row 2: " in run("evaluate graded.sgp table.csv").error
    assert (
        "must be the only target"
        in run("fit graded.csv --target crop --target dose -o x.sgp").error
    )


def test_numbers_are_classes_only_when_declared(run, raw_table):
    raw_table.assign(crop=1 + (raw_table["crop"] > 2)).to_csv("graded.csv", index=False)
    assert "exact GP" in run("fit graded.csv --target crop -o x.sgp").out
    assert "classifier" in run("fit graded.csv --target crop --categorical crop -o x.sgp").out
    assert "p_1,p_2" in run("predict x.sgp table.csv").out
    assert "exact GP" in run("fit table.csv --target watered --likelihood gaussian -o x.sgp").out
    error = run("fit table.csv --target crop --likelihood poisson -o x.sgp").error
    assert "table.csv: column 'crop', row 2: " in error and "whole number" in error


@pytest.mark.slow
def test_impute_fills_gaps_in_the_files_own_spelling_and_changes_nothing_else(run, raw_table):
    table = raw_table.assign(
        watered=raw_table["watered"].map({True: "Yes", False: "No"}),
        dose=raw_table["dose"].map("{:.3f} mg".format).str.replace(".", ","),
    )
    gaps = table.astype(object)
    for at, name in enumerate(table):
        gaps.loc[at::20, name] = None
    gaps.insert(0, "id", [f"{n:04}" for n in range(120)])
    gaps.to_csv("gaps.csv", sep=";", index=False)
    done = run("impute gaps.csv -o filled.csv --std std.csv")
    assert not done.error and "Filled 30 cells" in done.err
    before, after = (pd.read_csv(name, sep=";", dtype=str) for name in ("gaps.csv", "filled.csv"))
    pd.testing.assert_frame_equal(after.mask(before.isna()), before)
    assert after.notna().all(axis=None) and set(after["watered"]) == {"Yes", "No"}
    assert after["dose"].str.fullmatch(r"-?\d+(,\d+)? mg").all()
    assert (pd.read_csv("std.csv")["crop"] > 0).sum() == 6
    assert "would be overwritten" in run("impute gaps.csv -o gaps.csv").error


@pytest.mark.slow
def test_embed_writes_coordinates_and_a_picture(run, tmp_path):
    assert not run("embed table.csv -o z.csv --dimensions 2 --colour watered --keep dose").error
    found = pd.read_csv("z.csv")
    assert list(found) == ["dose", "watered", "z0", "z1", "z0_std", "z1_std"] and len(found) == 120
    assert (tmp_path / "z.png").stat().st_size > 10_000
    assert "must end in .png" in run("embed table.csv --plot z.doc").error


@pytest.mark.slow
def test_results_are_utf8_in_any_locale(raw_model, raw_table, tmp_path):
    sg.save(raw_model, tmp_path / "m.sgp")
    raw_table[:2].assign(who="Zoë 李").to_csv(tmp_path / "t.csv", index=False)
    command = [sys.executable, "-m", "stratagp", "predict", "m.sgp", "t.csv", "--keep", "who"]
    printed = subprocess.check_output(
        command, cwd=tmp_path, env=os.environ | {"PYTHONIOENCODING": "ascii"}
    )
    assert printed.decode().splitlines()[1].startswith("Zoë 李,")


@pytest.mark.slow
@pytest.mark.parametrize(
    "line",
    [
        "impute odd.csv --ignore @note -o out.csv --std std.csv",
        "embed odd.csv --ignore @note --keep @note --colour +kind -o out.csv",
        "predict odd.sgp odd.csv --keep @note -o out.csv",
    ],
)
def test_no_cell_that_is_written_is_a_formula(command, line, rng):
    x = rng.normal(size=40).round(2)
    table = pd.DataFrame({"=x": x, "y": -2 * x, "+kind": np.where(x > 0, "=1+1", "-A1&B1")})
    table.mask(np.eye(40, 3, dtype=bool)).assign(**{"@note": "=SUM(A:A)"}).to_csv(
        "odd.csv", index=False
    )
    sg.save(sg.GPClassifier().fit(table[["=x"]], table["+kind"]), "odd.sgp")
    assert not command(line).error
    for name in re.findall(r"(?:out|std)\.csv", line):
        written = pd.read_csv(name, header=None, dtype=str).stack().dropna()
        texts = written[pd.to_numeric(written, errors="coerce").isna()]
        assert texts.str.startswith("'").any() and not texts.str.match(r"[-=+@]").any()
