import subprocess
import sys
from pathlib import Path

import pytest
from matplotlib.image import imread

EXAMPLES = sorted((Path(__file__).parent.parent / "examples").glob("*.py"))


@pytest.mark.slow
@pytest.mark.parametrize("script", EXAMPLES, ids=lambda path: path.stem)
def test_an_example_draws_its_picture(script, tmp_path):
    subprocess.run([sys.executable, "-W", "error::UserWarning", script], cwd=tmp_path, check=True)
    assert imread(tmp_path / f"{script.stem}.png").std() > 0.02
