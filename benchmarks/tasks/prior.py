"""Coverage on data that a model's own prior generated, parameters included."""

import numpy as np
from scipy import special

import stratagp as sg

ROWS, NEW = 64, 256
MEDIANS, WIDTH = {"lengthscale": 0.2, "variance": 1.0, "noise": 0.05}, 0.5  # of log-normal priors
SETTINGS = {
    **{name: {"method": name} for name in ("exact", "kalman", "hilbert", "fourier")},
    "vecchia": {"method": "vecchia", "n_neighbours": 10},
    "sparse": {"method": "sparse", "n_inducing": 24},
    "svgp": {"method": "svgp", "n_inducing": 24},
    **{
        name: {"hyperparameters": name} for name in ("grid", "laplace", "metropolis", "nuts", "smc")
    },
    **{name: {"likelihood": name} for name in ("student_t", "poisson", "bernoulli")},
    "deep": {"fallback": False, "n_inducing": 24},
    "sghmc": {"fallback": False, "n_inducing": 24, "inference": "sghmc"},
}


def _function(x, lengthscale, variance, rng):
    with sg.precision():
        gram = np.asarray(sg.kernels.Matern52(lengthscale, variance).gram(x[:, None]))
    return np.linalg.cholesky(gram + 1e-9 * np.eye(len(x))) @ rng.normal(size=len(x))


def _drawn(name, rng):
    """Inputs, the noiseless target, and the target."""
    lengthscale, variance, noise = rng.lognormal(np.log(list(MEDIANS.values())), WIDTH)
    x = rng.uniform(size=ROWS + NEW)
    hidden = x + _function(x, 0.3, 0.1, rng) if "fallback" in SETTINGS[name] else x
    f = _function(hidden, lengthscale, variance, rng)
    if name == "poisson":
        return x, np.exp(f), rng.poisson(np.exp(f))
    if name == "bernoulli":
        return x, special.ndtr(f), rng.binomial(1, special.ndtr(f))
    errors = rng.standard_t(4, len(x)) if name == "student_t" else rng.normal(size=len(x))
    return x, f, f + noise**0.5 * errors


def _model(name):
    lengthscale, variance, noise = (
        sg.Parameter(each, prior=sg.priors.LogNormal(each, WIDTH)) for each in MEDIANS.values()
    )
    kind = sg.DeepGPRegressor if "fallback" in SETTINGS[name] else sg.GPRegressor
    parts = {"likelihood": sg.likelihoods.Gaussian(noise), "mean": sg.means.Zero()}
    if kind is sg.GPRegressor:
        parts["kernel"] = sg.kernels.Matern52(lengthscale, variance)
    return kind(**parts | SETTINGS[name])


def coverage(name, draws):
    """For each draw, how much of the function and of new targets the 50% and 95% intervals hold."""
    found = []
    for rng in np.random.default_rng(0).spawn(int(draws)):
        x, f, y = _drawn(name, rng)
        model = _model(name).fit(x[:ROWS, None], y[:ROWS])
        function, target = (model.predict_dist(x[ROWS:, None], latent=e) for e in (True, False))
        # A count's rank is spread evenly over its step of the distribution function.
        below = target.cdf(y[ROWS:] - (name in ("poisson", "bernoulli")))
        ranks = function.cdf(f[ROWS:]), below + rng.random(NEW) * (target.cdf(y[ROWS:]) - below)
        found.append([np.mean(np.abs(r - 0.5) < p / 2) for r in ranks for p in (0.5, 0.95)])
    return {"covered": found}
