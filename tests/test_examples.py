import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from matplotlib.image import imread
from PIL import Image

EXAMPLES = sorted((Path(__file__).parent.parent / "examples").glob("*.py"))


@pytest.mark.slow
@pytest.mark.parametrize("script", EXAMPLES, ids=lambda path: path.stem)
def test_an_example_draws_its_picture(script, tmp_path):
    subprocess.run([sys.executable, "-W", "error::UserWarning", script], cwd=tmp_path, check=True)
    assert imread(tmp_path / f"{script.stem}.png").std() > 0.02


@pytest.mark.slow
def test_the_skeleton_is_animated(real_data, tmp_path):
    script, folder = EXAMPLES[0].parent / "motion" / "walk_and_run.py", real_data / "latent"
    files = folder / "cmu_mocap_35_skeleton.asf", folder / "cmu_mocap_35.csv.gz"
    subprocess.run(
        [sys.executable, script, *files, "--sequences", "1", "17"], cwd=tmp_path, check=True
    )
    assert imread(tmp_path / "walk_and_run.png").std() > 0.02
    assert Image.open(tmp_path / "walk_and_run.gif").n_frames > 100


@pytest.mark.slow
def test_an_example_reads_a_record_of_ranges(real_data, tmp_path):
    script, file = EXAMPLES[0].with_name("multilateration.py"), "fields/uwb_labyrinth.csv.gz"
    command = [sys.executable, script, real_data / file, "--true", "true_x", "true_y"]
    printed = subprocess.check_output(command, cwd=tmp_path, text=True)
    spreads = np.array(re.search(r"Std: +\[(.*?)\]", printed)[1].split(","), float)
    assert len(spreads) == 4 and spreads.max() < 0.11  # which is that of all errors in the file
