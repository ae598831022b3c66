import gpflash
import numpy as np

from benchmarks.problems import LENGTHSCALE, NOISE


def step(method, X, y, Z):
    """gpflash profiles out a constant mean, so its objective differs slightly from the others'."""
    model, values = gpflash.GaussianProcess(), gpflash.HpVal()
    values.hp_gamma_vec = np.full(X.shape[1], 1 / LENGTHSCALE)
    values.hp_sig2_k, values.hp_sig2_f_val = 1.0, NOISE
    return lambda: -model.eval_mll(X, y, values, return_mll_gradient=True, sig2_f_val=-1.0).mll
