import GPy
import numpy as np
from scipy.optimize import minimize

from benchmarks.problems import NOISE, PEER_INDUCING, kmeans


def _model(kind, X, y, Z):
    width = X.shape[1]
    kernel = kind(width, lengthscale=np.full(width, width**0.5), ARD=True)
    if len(Z):
        model = GPy.models.SparseGPRegression(X, y[:, None], kernel, Z=Z)
    else:
        model = GPy.models.GPRegression(X, y[:, None], kernel)
    model.likelihood.variance = NOISE
    return model


def step(method, X, y, Z):
    return _evaluation(_model(GPy.kern.Matern52 if method == "exact" else GPy.kern.RBF, X, y, Z))


def latent_step(Y, X, Z):
    kernel, variance = GPy.kern.RBF(X.shape[1], ARD=True), np.full(X.shape, 0.5)
    model = GPy.models.BayesianGPLVM(Y, X.shape[1], X, variance, "PCA", len(Z), Z, kernel)
    model.likelihood.variance = 0.01
    return _evaluation(model)


def _evaluation(model):
    start = model.optimizer_array.copy()
    return lambda: model._objective_grads(start)[0]


def fit(method, X, y, trace):
    if method == "exact":
        model = _model(GPy.kern.Matern52, X, y, [])
        model.optimize()
        return model.predict
    model = _model(GPy.kern.Matern52, X, y, kmeans(X, PEER_INDUCING[method]))
    # What model.optimize() runs, which itself takes no callback.
    minimize(
        model._objective_grads,
        model.optimizer_array,
        jac=True,
        method="L-BFGS-B",
        callback=lambda _: trace.tick(model.predict),
    )
    return model.predict


def classify(X, y, trace):
    """Two classes only: EP, and the parameters with its sites held, in turn."""
    kernel = GPy.kern.Matern52(X.shape[1], 4.0, X.shape[1] ** 0.5)
    model = GPy.models.GPClassification(X, y[:, None].astype(float), kernel)

    def predict(X_new):
        chance = model.predict(X_new)[0]
        return np.hstack([1 - chance, chance])

    for _ in range(30):
        trace.tick(predict)
        model.optimize(max_iters=10)
    return predict
