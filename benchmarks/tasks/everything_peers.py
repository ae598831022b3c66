"""The nearest model of scikit-learn, SciPy or GPy to each estimator, run to its own end."""

import functools
import time

import GPy
import numpy as np
from scipy import stats
from sklearn.linear_model import BayesianRidge
from sklearn.mixture import GaussianMixture

from benchmarks import simulated_jobs as data
from benchmarks.libraries import with_gpy, with_sklearn


def _standard(values):
    return (values - values.mean(axis=0)) / values.std(axis=0)


def _exact(library, X, y):
    library.fit("exact", _standard(X), _standard(y), None)


def _linked(library, X, y):
    _exact(library, X, y)
    _exact(library, y[:, None], np.tanh(y))


def _narx(library, u, y):
    """One fit with four lags. It neither chooses them nor simulates."""
    past = [np.roll(each, lag) for each in (u, y) for lag in range(1, 5)]
    _exact(library, np.column_stack([u, *past])[4:], y[4:])


def _coregional(Xs, ys):
    kernel = GPy.kern.Matern52(Xs[0].shape[1], ARD=True)
    kernel = GPy.util.multioutput.ICM(Xs[0].shape[1], len(Xs), kernel)
    GPy.models.GPCoregionalizedRegression(
        Xs, [_standard(y)[:, None] for y in ys], kernel
    ).optimize()


def _mixtures(X, y):
    """The search over sizes that a user would write."""
    for count in range(1, 21):
        GaussianMixture(count, random_state=0).fit(rows := np.column_stack([X, y])).bic(rows)


def _tail(scores):
    level = np.quantile(scores, 0.98)
    stats.genpareto.fit(scores[scores > level] - level, floc=0)


def _both(fit):
    libraries = {"scikit-learn": with_sklearn, "GPy": with_gpy}
    return {name: functools.partial(fit, library) for name, library in libraries.items()}


PEERS = {
    "GPRegressor": (data.table, _both(_exact)),
    "Emulator": (data.table, _both(_exact)),
    "LinkedEmulator": (data.table, _both(_linked)),
    "NARX": (data.record, _both(_narx)),
    "BayesianLinearRegression": (data.table, {"scikit-learn": BayesianRidge().fit}),
    "GaussianMixtureRegressor": (data.table, {"scikit-learn": _mixtures}),
    "GPClassifier": (data.labels, {"scikit-learn": lambda X, y: with_sklearn.classify(X, y, None)}),
    "Cokriging": (data.targets, {"GPy": lambda X, Y: _coregional([X, X], Y.T)}),
    "MultiFidelityRegressor": (
        data.levels,
        {"GPy": lambda X, y, at: _coregional(*([e[at == 0], e[at == 1]] for e in (X, y)))},
    ),
    "GPLVM": (
        data.sheet,
        {"GPy": lambda Y: GPy.models.BayesianGPLVM(Y, 8, num_inducing=50).optimize()},
    ),
    "MRD": (data.views, {"GPy": lambda Ys: GPy.models.MRD(Ys, 8, num_inducing=50).optimize()}),
    "ExtremeThreshold": (data.scores, {"SciPy": _tail}),
}


def fastest(name, rows):
    """The quickest peer and its seconds, or nothing where there is none."""
    make, fits = PEERS.get(name, (None, {}))
    found = {}
    for library, fit in fits.items():
        given = make(int(rows), np.random.default_rng(int(rows)))
        start, _ = time.perf_counter(), fit(*given)
        found[library] = time.perf_counter() - start
    return {"peer": min(found.items(), key=lambda pair: pair[1], default=None)}
