import numpy as np
from sklearn.gaussian_process import GaussianProcessClassifier, GaussianProcessRegressor, kernels

from benchmarks.problems import NOISE


def _kernel(width):
    matern = kernels.Matern(np.full(width, width**0.5), (1e-2, 1e4), nu=2.5)
    return kernels.ConstantKernel() * matern + kernels.WhiteKernel(NOISE, (1e-6, 10))


def step(method, X, y, Z):
    model = GaussianProcessRegressor(_kernel(X.shape[1]), optimizer=None).fit(X, y)
    theta = model.kernel_.theta
    return lambda: -model.log_marginal_likelihood(theta, True, clone_kernel=False)[0]


def fit(method, X, y, trace):
    model = GaussianProcessRegressor(_kernel(X.shape[1])).fit(X, y)

    def predict(X_new):
        mean, std = model.predict(X_new, return_std=True)
        return mean, std**2

    return predict


def classify(X, y, trace):
    return GaussianProcessClassifier(1.0 * kernels.RBF(X.shape[1] ** 0.5)).fit(X, y).predict_proba
