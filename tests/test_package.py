import subprocess
import sys

import jax
import numpy as np
import pytest

import stratagp as sg


def run(code):
    return subprocess.run([sys.executable, "-c", code], check=True, capture_output=True, text=True)


def test_import_and_help_load_no_heavy_library():
    code = "import sys, stratagp.cli; print({'jax', 'numpy', 'pandas'} & set(sys.modules))"
    assert run(code).stdout.strip() == "set()"


def test_loading_everything_sets_no_global_and_makes_no_array():
    code = """
import warnings, jax, optax, pandas, scipy.stats, sklearn.base, matplotlib.figure, equinox
import threadpoolctl
jax.devices()  # Starting a GPU loads libraries of its own.
before = list(warnings.filters), sorted(map(str, threadpoolctl.threadpool_info()))
import stratagp as sg
[getattr(sg, name) for name in sg.__all__]
sg.GPRegressor(sg.kernels.RBF([1.0, 2.0]) + sg.kernels.Periodic(12))
assert not jax.config.jax_enable_x64 and not jax.live_arrays()
assert before == (warnings.filters, sorted(map(str, threadpoolctl.threadpool_info())))
print("clean")
"""
    assert run(code).stdout.strip() == "clean"


def test_small_work_is_compiled_the_quick_way_also_inside_a_users_jit(float64):
    kernel, X = sg.kernels.RBF(1.0, 1.0), np.arange(3.0)[:, None]
    expected = np.exp(-((X - X.T) ** 2) / 2)
    np.testing.assert_allclose(kernel.gram(X), expected)
    np.testing.assert_allclose(jax.jit(lambda a: a * kernel.gram(X))(2.0), 2 * expected)


def test_core_refuses_float32_unless_asked():
    kernel, X = sg.kernels.RBF(1.0, 1.0), np.ones((2, 1))
    assert kernel.gram(X).dtype == np.float64
    with pytest.raises(TypeError, match="float32"):
        kernel.gram(X.astype(np.float32))
    with pytest.raises(TypeError, match="precision"):
        jax.jit(lambda X: kernel.gram(X))(X)
    with sg.precision("float32"):
        assert kernel.gram(X.astype(np.float32)).dtype == np.float32


@pytest.mark.slow
def test_a_missing_extra_names_its_install_command():
    code = """
import pydoc, sys
sys.modules.update(dict.fromkeys(["numpyro", "optuna", "blackjax", "distributed"]))
import stratagp as sg
from stratagp.cli.fitting import _client
from stratagp.training.mcmc import _blackjax
for use in (lambda: sg.programs, lambda: sg.OptunaSampler, _blackjax, lambda: _client("here")):
    try:
        use()
    except (ImportError, ValueError) as error:
        print(str(error).partition("pip install ")[2])
assert "GPRegressor" in pydoc.render_doc(sg)
"""
    extras = "numpyro", "optuna", "samplers", "dask"
    assert run(code).stdout.split() == [f"'stratagp[{name}]'" for name in extras]
