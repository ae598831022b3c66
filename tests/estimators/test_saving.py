import json
import pickle
import re
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from safetensors import safe_open
from safetensors.numpy import save_file
from sklearn.base import clone, is_classifier
from sklearn.exceptions import NotFittedError

import stratagp as sg
from stratagp.estimators import saving
from stratagp.estimators.base import Estimator
from stratagp.estimators.codec import FORMAT_VERSION
from stratagp.registry import CLASSES
from tests.helpers import smooth_problem

SAVED = Path(__file__).parent.parent / "saved"
KEPT = sorted(SAVED.glob("*.sgp"))


def test_each_format_version_has_a_kept_file():
    assert {path.name.split("-")[0] for path in KEPT} == {
        f"v{n + 1}" for n in range(FORMAT_VERSION)
    }


def answers(model, rows):
    numbers = np.linspace([0.1, 0.9, 3], [1.2, 0.3, 9], 5)
    if isinstance(model, sg.AnomalyDetector):
        return model.score_rows(numbers[:, :2])[model.window :]
    if isinstance(model, sg.RangeCalibration):
        return sg.multilaterate(
            model.anchors_, 5 + numbers[:, [0, 1, 0, 1]], calibration=model
        ).position
    if isinstance(model, sg.ExtremeThreshold):
        return [model.threshold_, *model.predict(numbers[:, 2])]
    if isinstance(model, sg.OperatorRegressor | sg.MagneticMap | sg.SpatioTemporalRegressor):
        return model.predict(numbers[:, : model.n_features_in_], True)
    if hasattr(model, "simulate"):
        dist = model.simulate(rows.assign(x=[1.5, 0.5, -1.0])[["x"]], [0.3])
        return dist.mean, dist.std
    if hasattr(model, "transform"):
        return model.transform([rows, None] if isinstance(model, sg.MRD) else rows, True)
    return model.predict_proba(rows) if is_classifier(model) else model.predict(rows, True)


def marked(path):
    """The later versions' models each take seconds to compile."""
    slow = path.name >= "v3" and "gaps" not in path.name
    return pytest.param(path, id=path.name, marks=[pytest.mark.slow] * slow)


@pytest.mark.parametrize("path", list(map(marked, KEPT)))
def test_kept_files_still_predict_what_they_did(path):
    model, expected = sg.load(path), json.loads(path.with_suffix(".json").read_text())
    rows = sg.read_table(SAVED / "rows.csv")
    np.testing.assert_allclose(
        answers(model, rows), expected, rtol=1e-7, atol=1e-6 * hasattr(model, "transform")
    )
    assert type(model).__name__ in model.summary()
    assert repr(clone(model)) == repr(model)
    np.testing.assert_array_equal(
        answers(pickle.loads(pickle.dumps(model)), rows), answers(model, rows)
    )


def rewritten(path, original=KEPT[0], **changes):
    with safe_open(original, "numpy") as file:
        names = file.keys()
        arrays, metadata = {name: file.get_tensor(name) for name in names}, file.metadata()
    metadata |= changes
    save_file(arrays, path, metadata | {"sha256": saving._checksum(metadata["model"], arrays)})
    return path


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"version": "99"}, "version 99.*upgrade"),
        ({"format": "pt"}, "another program"),
        ({"model": '{"class": "os.system", "fields": {}}'}, "os.system, which is not registered"),
        ({"model": '{"class": "kernel.White", "fields": {}}'}, "damaged"),
        ({"model": '{"object": 1}'}, "damaged"),
        ({"model": "[" * 100_000}, "damaged"),
    ],
)
def test_newer_and_foreign_files(changes, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        sg.load(rewritten(tmp_path / "model.sgp", **changes))


def test_a_pickle_is_not_opened(tmp_path):
    (tmp_path / "model.sgp").write_bytes(pickle.dumps(sg.GPRegressor()))
    with pytest.raises(ValueError, match="not a stratagp model"):
        sg.load(tmp_path / "model.sgp")


@given(st.floats(0, 0.999), st.booleans())
def test_cut_off_and_altered_files_are_refused(tmp_path_factory, share, cut):
    content, path = bytearray(KEPT[0].read_bytes()), tmp_path_factory.getbasetemp() / "damaged.sgp"
    at = int(share * len(content))
    content[at] ^= 0x15
    path.write_bytes(content[:at] if cut else content)
    with pytest.raises(ValueError, match=r"damaged\.sgp: "):
        sg.load(path)


@pytest.mark.parametrize("original", KEPT, ids=lambda path: path.stem)
def test_a_mutated_file_is_refused_or_is_the_same_model(original, tmp_path, rng):
    content, path = original.read_bytes(), tmp_path / "mutated.sgp"
    header, expected = 8 + int.from_bytes(content[:8], "little"), pickle.dumps(sg.load(original))
    for _ in range(40):
        at, length = rng.integers(rng.choice([16, 200, header, len(content)])), rng.integers(9)
        piece = rng.choice([rng.bytes(length), b"9" * length, content[:length], b""], 1)[0]
        path.write_bytes(content[:at] + piece + content[at + rng.choice([length, 1]) :])
        try:
            found = sg.load(path)
        except ValueError as error:
            assert str(error).startswith(f"{path}: ")
        else:
            assert pickle.dumps(found) == expected


@pytest.mark.parametrize("original", KEPT[::3], ids=lambda path: path.stem)
def test_a_forged_structure_is_refused_or_only_sets_fields(original, tmp_path, rng):
    """With its checksum made to fit, so that the decoder itself meets the damage."""
    with safe_open(original, "numpy") as file:
        text = file.metadata()["model"]
    tokens = list(re.finditer(r'"[^"]*"|[-\w.]+', text))
    strange = ["null", "1e999", "9" * 30, "[]", "{}", '{"random_state": {"tuple": [1]}}']
    for _ in range(30):
        old, other = rng.choice(tokens, 2)
        forged = text[: old.start()] + rng.choice([other[0], *strange]) + text[old.end() :]
        path = rewritten(tmp_path / "forged.sgp", original, model=forged)
        try:
            found = sg.load(path)
        except ValueError as error:
            assert str(error).startswith(f"{path}: ")
        else:
            assert isinstance(found, Estimator)


def test_a_failed_save_leaves_the_old_file(raw_model, tmp_path, monkeypatch):
    path = tmp_path / "model.sgp"
    path.write_text("old")

    def fail(_):
        raise OSError("disk full")

    monkeypatch.setattr("os.fsync", fail)
    with pytest.raises(OSError, match="disk full"):
        sg.save(raw_model, path)
    with pytest.raises(NotFittedError):
        sg.save(sg.GPRegressor(), path)
    assert (path.read_text(), list(tmp_path.iterdir())) == ("old", [path])


def test_a_users_class_is_saved_once_it_is_registered(tmp_path, monkeypatch):
    class Cauchy(sg.kernels.Stationary):
        def correlation(self, r2):
            return 1 / (1 + r2)

    (X, y), path = smooth_problem(30), tmp_path / "model.sgp"
    model = sg.GPRegressor(Cauchy(), random_state=np.random.RandomState(0)).fit(X, y)
    with pytest.raises(TypeError, match="Cauchy is not a registered class"):
        sg.save(model, path)
    assert not path.exists()
    sg.save(sg.register(Cauchy) and model, path)
    np.testing.assert_array_equal(sg.load(path).predict(X), model.predict(X))
    del CLASSES["kernel.Cauchy"]
    with pytest.raises(ValueError, match=r"kernel\.Cauchy, which is not registered"):
        sg.load(path)
