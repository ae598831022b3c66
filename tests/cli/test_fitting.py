import io
import re
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import stratagp as sg

slow = pytest.mark.slow
ATTACK = '<script>alert("$x$")</script>'


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.sources, self.text = set(), [], ""
        self.feed(Path(path).read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.sources += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


@slow
def test_a_report_is_self_contained_escaped_and_finds_a_slip(command, raw_table):
    table = raw_table.rename(columns={"dose": ATTACK}).replace({"clay": "<b>clay"})
    table.loc[40, "crop"] += 5
    table.to_csv("t.csv", index=False)
    assert "Wrote r.html" in command("fit t.csv --target crop -o m.sgp --report r.html").out
    page = Page("r.html")
    assert not {"script", "b", "link"} & page.tags and ATTACK in page.text
    assert len(page.sources) == 7 and all(
        each.startswith("data:image/png") for each in page.sources
    )
    assert "Boosted trees" in page.text and re.search(r"Suspect rows.*\n\s*42\n", page.text, re.S)
    assert sorted(path.name for path in Path().iterdir()) == ["m.sgp", "r.html", "t.csv"]


@slow
def test_a_report_on_a_classifier_with_given_test_rows(raw_table, tmp_path):
    X, y = raw_table.drop(columns="crop"), np.where(raw_table["crop"] > 2, "<i>good", "poor")
    model = sg.GPClassifier().fit(X[:80], y[:80])
    sg.report(model, X[:80], y[:80], tmp_path / "r.html", test=(X[80:], y[80:]))
    page = Page(tmp_path / "r.html")
    assert "i" not in page.tags and "40 test rows" in page.text and "Log-loss" in page.text


@slow
def test_a_report_keeps_known_noise_its_own_columns_and_digits(rng, tmp_path):
    X, noise = pd.DataFrame({"a": rng.uniform(0, 6, 80)}), np.where(np.arange(80) % 8, 0, 9.0)
    y = 101_325 + np.sin(X["a"]) + rng.normal(0, np.sqrt(noise + 1e-3))
    y[3] = 101_327
    model = sg.GPRegressor().fit(X, y, noise_variance=noise)
    sg.report(model, X.assign(leak=y), y, tmp_path / "r.html", noise_variance=noise)
    text = Page(tmp_path / "r.html").text
    assert "leak" not in text and "1 would be very unlikely" in text and "101327" in text


@slow
def test_the_automatic_model_with_groups(command, raw_table):
    raw_table.assign(farm=np.arange(120) // 4).to_csv("t.csv", index=False)
    done = command("fit t.csv --target crop -o m.sgp --model auto --time-budget 8 --group farm")
    assert "stacked GP, 120 distinct rows, 4 inputs" in done.out
    assert "were tried" in command("inspect m.sgp").out or sg.load("m.sgp").clock_acted_
    found = pd.read_csv(io.StringIO(command("predict m.sgp t.csv").out))
    assert np.std(found["mean"] - raw_table["crop"]) < 0.15


@slow
@pytest.mark.parametrize("name", ["t.csv", "t.parquet"])
def test_chunks_and_a_scheduler(name, command, raw_table, cluster, monkeypatch):
    monkeypatch.setattr("stratagp.estimators.in_pieces.SAMPLE_ROWS", 80)
    monkeypatch.setattr("stratagp.tables.scan._LARGE_BYTES", 10)
    monkeypatch.setattr("stratagp.tables.scan._LARGE_CELLS", 10)
    raw_table.to_csv("t.csv", index=False)
    raw_table.to_parquet("t.parquet", row_group_size=50)
    for option in ("", f"--scheduler {cluster.scheduler.address}"):
        done = command(f"fit {name} --target crop -o m.sgp {option}")
        assert "sparse GP, 120 rows" in done.out, done.error
        chunked, whole = (command(f"predict m.sgp {name} {how}").out for how in ("", "--whole"))
        assert chunked == whole
        assert np.std(pd.read_csv(io.StringIO(whole))["mean"] - raw_table["crop"]) < 0.15


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--time-budget 5", "--time-budget does not apply to --model gp"),
        ("--model auto --likelihood poisson", "--likelihood does not apply"),
        ("--model deep --chunked", "need --model gp"),
        ("--method vecchia --chunked", "needs one of the methods"),
        ("--report t.csv", "would be overwritten"),
        ("--report m.sgp", "a file of their own"),
        ("--group dose", "--group applies to"),
    ],
)
def test_refusals_leave_no_file(options, message, command, raw_table):
    raw_table.to_csv("t.csv", index=False)
    assert message in command(f"fit t.csv --target crop -o m.sgp {options}").error
    assert [path.name for path in Path().iterdir()] == ["t.csv"]
