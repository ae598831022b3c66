import subprocess
import sys

import pytest

from stratagp.numerics import memory

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="these limits are Linux's")


@pytest.mark.parametrize(
    ("line", "file"),
    [("0::/job/step", "job/memory.max"), ("4:memory:/job", "memory/memory.limit_in_bytes")],
)
def test_a_control_groups_limit_counts(line, file, tmp_path, monkeypatch):
    (tmp_path / file).parent.mkdir()
    (tmp_path / "own").write_text(f"3:cpu:/\n{line}\n")
    monkeypatch.setattr(memory, "_GROUPS", tmp_path)
    monkeypatch.setattr(memory, "_OWN", tmp_path / "own")
    (tmp_path / file).write_text("max\n")
    assert memory.free_bytes() > 10**6
    (tmp_path / file).write_text("1000\n")
    assert memory.free_bytes() == 0


@pytest.mark.slow
def test_under_a_cap_what_cannot_fit_is_refused_and_the_rest_still_runs():
    code = """
import resource, numpy as np, psutil, stratagp as sg
X = np.random.default_rng(0).normal(size=(12_000, 2))
sg.GPRegressor().fit(X[:40], X[:40, 0])
cap = psutil.Process().memory_info().vms + 2 * 10**9
resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
for model, inputs in [
    (sg.GPRegressor(method="exact"), X),
    (sg.GPRegressor(n_inducing=5000), X),
    (sg.GPRegressor(method="svgp", n_inducing=5000), X),
    (sg.DeepGPRegressor(n_inducing=3000, fallback=False), X),
    (sg.BayesianLSSVR(), X),
    (sg.GPRegressor(), np.zeros((12_000, 2001))),
    (sg.GPRegressor(), X[:1000]),
]:
    try:
        print(model.fit(inputs, X[: len(inputs), 0]).method_)
    except (MemoryError, ValueError) as error:
        print(error)
"""
    *large, wide, fitted = subprocess.check_output(
        [sys.executable, "-c", code], text=True
    ).splitlines()
    assert len(large) == 5 and all("GB are free; use" in line for line in large)
    assert "more than the limit of 2000" in wide and fitted == "exact"
