import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import stratagp as sg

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


@pytest.mark.slow
@pytest.mark.parametrize("page", ["README.md", *(f"docs/{name}.md" for name in PAGES)])
def test_examples_run(page, tmp_path):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
    assert blocks
    subprocess.run([sys.executable, "-c", "\n".join(blocks)], cwd=tmp_path, check=True)


def test_the_reference_has_every_public_name():
    pages = "\n".join(page.read_text("utf-8") for page in (ROOT / "docs").glob("reference*.md"))
    listed = re.findall(r"^::: stratagp\.(\w+)$", pages, re.MULTILINE)
    assert sorted(listed) == sorted([*sg.__all__, "OptunaSampler", "programs"])


def test_the_gallery_has_every_example():
    gallery = (ROOT / "docs" / "gallery.md").read_text("utf-8")
    for script in (ROOT / "examples").rglob("*.py"):
        assert f"(../{script.relative_to(ROOT).as_posix()})" in gallery
        if "savefig" in script.read_text("utf-8"):
            assert f"(pictures/{script.stem}.png)" in gallery


@pytest.mark.slow
def test_the_site_builds_and_needs_no_other_host(tmp_path):
    command = [sys.executable, "-m", "mkdocs", "build", "--strict", "--site-dir", tmp_path]
    subprocess.run(command, cwd=ROOT, check=True)
    for page in tmp_path.rglob("*.html"):
        fetched = r'<(?:script|link|img)\b[^>]*(?:src|href)="(?:https?:)?//'
        assert not re.search(fetched, page.read_text("utf-8")), page
    site = "".join(page.read_text("utf-8") for page in tmp_path.glob("reference*.html"))
    anchors = set(re.findall(r'id="stratagp\.([\w.]+)"', site))
    for name in sg.__all__:
        assert name in anchors
        for member in getattr(getattr(sg, name), "__all__", []):
            # A function with its module's name is listed by its full path.
            assert {f"{name}.{member}", f"{name}.{member}.{member}"} & anchors


@pytest.mark.slow
def test_a_wheel_installs_and_runs_outside_the_checkout(tmp_path):
    def run(*command):
        return subprocess.run(command, cwd=tmp_path, check=True, capture_output=True, text=True)

    run(sys.executable, "-m", "build", "--wheel", "--outdir", tmp_path, ROOT)
    run(sys.executable, "-m", "venv", "fresh")
    scripts = tmp_path / "fresh" / "bin"
    run(
        scripts / "pip",
        "install",
        "--no-compile",
        "-c",
        ROOT / "constraints.txt",
        *tmp_path.glob("*.whl"),
    )
    (tmp_path / "t.csv").write_text("x,y\n" + "".join(f"{x},{2 * x}\n" for x in range(20)))
    run(scripts / "stratagp", "fit", "t.csv", "--target", "y", "--output", "t.sgp")
    last = run(scripts / "stratagp", "predict", "t.sgp", "t.csv").stdout.splitlines()[-1]
    assert float(last.split(",")[0]) == pytest.approx(38, abs=0.01)
    shutil.rmtree(tmp_path / "fresh")
