"""Emukit's models as its own benchmarks set them up. Its deep GP needs TensorFlow 1."""

import contextlib
import io

import numpy as np
from emukit.examples.multi_fidelity_dgp import baseline_model_wrappers as wrappers
from scipy.stats import norm

MODELS = {
    "linear": wrappers.LinearAutoRegressiveModel,
    "nonlinear": wrappers.NonLinearAutoRegressiveModel,
    "top": wrappers.HighFidelityGp,
}


def fuse(method, Xs, ys, seed):
    np.random.seed(seed)
    centre, unit, level, scale = Xs[0].mean(0), Xs[0].std(0), ys[0].mean(), ys[0].std()
    model = MODELS[method](
        [(X - centre) / unit for X in Xs], [(y[:, None] - level) / scale for y in ys]
    )
    with contextlib.redirect_stdout(io.StringIO()):
        model.optimize()

    def predict(X, y):
        rows = np.column_stack([(X - centre) / unit, np.full(len(X), len(Xs) - 1)])
        mean, variance = map(np.ravel, model.predict(rows))
        mean = level + scale * mean
        return mean, norm.logpdf(y, mean, scale * np.sqrt(variance))

    return predict
