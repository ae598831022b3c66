import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = (
    "guide",
    "automatic",
    "large",
    "kernels",
    "likelihoods",
    "models",
    "deep",
    "latent",
    "uncertain-inputs",
    "dynamics",
    "optimisation",
    "emulation",
    "fields",
    "positions",
    "anomalies",
    "programs",
    "extending",
)
pytestmark = pytest.mark.slow


@pytest.mark.parametrize("page", ["README.md", *(f"docs/{name}.md" for name in PAGES)])
def test_examples_run(page, tmp_path):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
    assert blocks
    subprocess.run([sys.executable, "-c", "\n".join(blocks)], cwd=tmp_path, check=True)


def test_a_wheel_installs_and_runs_outside_the_checkout(tmp_path):
    def run(*command):
        return subprocess.run(command, cwd=tmp_path, check=True, capture_output=True, text=True)

    run(sys.executable, "-m", "build", "--wheel", "--outdir", tmp_path, ROOT)
    run(sys.executable, "-m", "venv", "fresh")
    scripts = tmp_path / "fresh" / "bin"
    run(scripts / "pip", "install", "-c", ROOT / "constraints.txt", *tmp_path.glob("*.whl"))
    (tmp_path / "t.csv").write_text("x,y\n" + "".join(f"{x},{2 * x}\n" for x in range(20)))
    run(scripts / "stratagp", "fit", "t.csv", "--target", "y", "--output", "t.sgp")
    last = run(scripts / "stratagp", "predict", "t.sgp", "t.csv").stdout.splitlines()[-1]
    assert float(last.split(",")[0]) == pytest.approx(38, abs=0.01)
    shutil.rmtree(tmp_path / "fresh")
