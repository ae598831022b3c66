"""Coverage of the models with more structure, on data drawn from a prior like their own.

Each gives the ranks of the noiseless values, or None where it has none, and those of new targets.
"""

import numpy as np
from scipy import special

import stratagp as sg

NOISE = 0.2


def _function(X, lengthscale, rng, kernel=sg.kernels.Matern52, count=None):
    X = X.reshape(len(X), -1)
    with sg.precision():
        gram = np.asarray(kernel(lengthscale * rng.lognormal(0, 0.3), 1.0).gram(X))
    root = np.linalg.cholesky(gram + 1e-8 * np.eye(len(X)))
    return root @ rng.normal(size=(len(X), count) if count else len(X))


def _ranks(model, X, f, rng, rows, *more):
    """Of a regressor that learns from the first `rows`."""
    y = f + NOISE * rng.normal(size=f.shape)
    model.fit(X[:rows], y[:rows], *more)
    function, target = (model.predict_dist(X[rows:], latent=each) for each in (True, False))
    return function.cdf(f[rows:]), target.cdf(y[rows:])


def _normal_ranks(values, mean, std):
    return None, special.ndtr((values - mean) / std)


def _waves(X, rng, lengthscale):
    """A draw of an RBF process, and its gradient."""
    waves = rng.normal(size=(X.shape[1], 2000)) / lengthscale
    angles = X @ waves + rng.uniform(0, 2 * np.pi, 2000)
    return np.cos(angles).sum(axis=1) / 1000**0.5, -np.sin(angles) @ waves.T / 1000**0.5


def linear(rng):
    X = rng.normal(size=(320, 8))
    return _ranks(sg.BayesianLinearRegression(), X, X @ rng.normal(size=8) / 3, rng, 64)


def ls_svr(rng):
    X = rng.uniform(size=(320, 1))
    return _ranks(sg.BayesianLSSVR(), X, _function(X, 0.2, rng, sg.kernels.RBF), rng, 64)


def cokriging(rng):
    X = rng.uniform(size=(320, 1))
    f = _function(X, 0.2, rng, count=2) @ rng.normal(size=(2, 2))
    return _ranks(sg.Cokriging(likelihood="gaussian"), X, f, rng, 64)


def fidelities(rng):
    X, level = rng.uniform(size=(352, 1)), (np.arange(352) >= 64) * 1
    f = _function(X, 0.2, rng) * (1 + level / 2) + level * _function(X, 0.5, rng) / 2
    return _ranks(sg.MultiFidelityRegressor("linear"), X, f, rng, 96, level[:96])


def curl_free(rng):
    X = rng.uniform(size=(320, 2))
    model = sg.OperatorRegressor(constraint="curl_free")
    return _ranks(model, X, 0.3 * _waves(X, rng, 0.3)[1], rng, 64)


def magnetic(rng):
    X = rng.uniform(size=(512, 2))
    return _ranks(sg.MagneticMap(n_basis=128), X, 0.3 * _waves(X, rng, 0.3)[1], rng, 256)


def streaming(rng):
    places, days = rng.uniform(size=(30, 2)), np.arange(60.0)
    X = rng.permutation(np.column_stack([np.tile(places, (60, 1)), days.repeat(30)]))
    return _ranks(sg.SpatioTemporalRegressor(), X, _waves(X / [1, 1, 15], rng, 0.4)[0], rng, 1500)


def varying(rng):
    t = np.sort(rng.uniform(size=384))
    pace, amplitude = np.exp(_function(t, 0.3, rng, count=2).T / 2)
    f = amplitude * _function(
        np.cumsum(pace * np.diff(t, prepend=0)), 0.1, rng, sg.kernels.Matern32
    )
    order = rng.permutation(384)
    return _ranks(sg.StateSpaceDeepGP(), t[order, None], f[order], rng, 128)


def mahalanobis(rng):
    X = rng.normal(size=(384, 4))
    f = _function(X @ rng.normal(size=(4, 2)) / 2, 1.0, rng, sg.kernels.RBF)
    return _ranks(sg.MahalanobisGPRegressor(2, n_inducing=24), X, f, rng, 128)


def wishart(rng):
    t = np.arange(512.0)
    F = np.eye(2) + _function(t, 150, rng, sg.kernels.Matern12, 4).reshape(-1, 2, 2) / 3
    y, order = (F @ rng.normal(size=(512, 2, 1)))[..., 0], rng.permutation(512)
    model = sg.WishartProcess(n_inducing=32).fit(t[order[:256], None], y[order[:256]])
    return None, model.predict_dist(t[order[256:], None]).cdf(y[order[256:]])


def _hidden_cells(model, x, rng):
    Y = _function(x, 1.5, rng, sg.kernels.RBF, 8) + NOISE * rng.normal(size=(len(x), 8))
    hidden = rng.random(Y[128:].shape) < 0.25
    mean, std = model.fit(Y[:128]).impute(np.where(hidden, np.nan, Y[128:]), True)
    return _normal_ranks(Y[128:][hidden], mean[hidden], std[hidden])


def gplvm(rng):
    return _hidden_cells(sg.GPLVM(3, n_inducing=24), rng.normal(size=(256, 2)), rng)


def dynamical_gplvm(rng):
    x = _function(np.arange(256.0), 8, rng, sg.kernels.Matern32, 2)
    return _hidden_cells(sg.DynamicalGPLVM(3, n_inducing=24), x, rng)


def _simulated(model, rng, process, observation):
    grid, u, x = np.linspace(-8, 8, 200), rng.uniform(-1, 1, 512), np.zeros(512)
    f = _function(grid, 1.5, rng) / 2
    for t in range(1, 512):
        x[t] = x[t - 1] / 2 + np.interp(x[t - 1], grid, f) + u[t] + process * rng.normal()
    y = x + observation * rng.normal(size=512)
    return None, model.fit(u[:256], y[:256]).simulate(u[256:], y[256:266]).cdf(y[266:])


def narx(rng):
    return _simulated(sg.NARX(1), rng, NOISE, 0)


def state_space(rng):
    return _simulated(sg.StateSpaceGP(n_states=1, n_basis=32, max_iter=200), rng, NOISE, NOISE)


def recurrent(rng):
    return _simulated(sg.RecurrentGP(2, depth=1), rng, NOISE, NOISE)


MODELS = [
    *(linear, cokriging, fidelities, curl_free, magnetic, narx, state_space),
    *(ls_svr, streaming, varying, mahalanobis, wishart, gplvm, dynamical_gplvm, recurrent),
]


def coverage(name, draws):
    """For each draw, how much of the function and of new targets the 50% and 95% intervals hold."""

    def held(ranks, level):
        return np.nan if ranks is None else np.mean(np.abs(ranks - 0.5) < level / 2)

    each = map(globals()[name], np.random.default_rng(0).spawn(int(draws)))
    return {"covered": [[held(r, level) for r in pair for level in (0.5, 0.95)] for pair in each]}


def positions(draws):
    """The same for the position that `multilaterate` finds: its whole posterior, then the table."""
    rng, anchors = np.random.default_rng(0), np.array([[0.0, 0], [9, 1], [4, 3]])
    true = rng.normal([4, 2], 3, (int(draws), 2))
    ranges = np.abs(
        np.linalg.norm(true[:, None] - anchors, axis=2) + rng.normal(0, 0.3, (len(true), 3))
    )
    given = {"range_std": 0.3, "prior": ([4, 2], 3)}
    table = sg.multilaterate(anchors, ranges, **given)
    whole = [sg.multilaterate(anchors, row, **given) for row in ranges]
    covered = [
        [each.contains(at, p) for each, at in zip(whole, true, strict=True)] for p in (0.5, 0.95)
    ]
    covered += [table.contains(true, p) for p in (0.5, 0.95)]
    return {"covered": np.transpose(covered).astype(float).tolist()}
