"""Cells for the dynamical models."""

import time

import numpy as np

import stratagp as sg
from benchmarks import systems

MODELS = {
    "recurrent": sg.RecurrentGP,
    "narx": sg.NARX,
    "state_space": sg.StateSpaceGP,
    "robust": lambda **seed: sg.RecurrentGP(likelihood="student_t", **seed),
    **{
        method: lambda method=method, **seed: sg.RecurrentGP(method=method, **seed)
        for method in ("revarb", "local", "global")
    },
}


def _fitted(kind, seed, u, y):
    model, start = MODELS[kind](random_state=int(seed)), time.perf_counter()
    return model.fit(u, y), {"seconds": time.perf_counter() - start}


def _scores(y, dist):
    found = {"rmse": sg.metrics.rmse(y, dist), "coverage": sg.metrics.coverage(y, dist)}
    return found | {"nlpd": -sg.metrics.log_likelihood(y, dist), "steps": len(y)}


def simulation(kind, name, seed):
    (u, y, u_test, y_test), given = systems.record(name, int(seed)), systems.opening(name)
    model, found = _fitted(kind, seed, u, y)
    found["parameters"] = getattr(model, "n_parameters_", 0)
    return found | _scores(y_test[given:], model.simulate(u_test, y_test[:given]))


def linear(name):
    """ARX with 10 lags by least squares, the inputs' present value included."""
    (u, y, u_test, y_test), lags = systems.record(name), 10

    def row(u, y, at):
        return np.r_[y[at - lags : at], u[at - lags : at + 1], 1]

    weights = np.linalg.lstsq([row(u, y, at) for at in range(lags, len(y))], y[lags:])[0]
    path = y_test.copy()
    for at in range(lags, len(path)):
        path[at] = row(u_test, path, at) @ weights
    return {"rmse": float(np.sqrt(np.mean((path - y_test)[lags:] ** 2)))}


def known_states(seed):
    """Narendra-Li by exact GPs that are told the true states, which no identification knows."""
    u, y, u_test, y_test = systems.record("narendra_li", int(seed))
    x, rng = systems.narendra_li(u)[0], np.random.default_rng(0)
    f, g = sg.GPRegressor().fit(np.c_[x, u][:-1], x[1:]), sg.GPRegressor().fit(x, y)
    states, path = np.zeros((64, 2)), []
    for push in u_test:
        path.append(g.predict(states).mean())
        states = rng.normal(*f.predict(np.c_[states, np.full(64, push)], return_std=True))
    return {"rmse": float(np.sqrt(np.mean((path - y_test)[10:] ** 2)))}


def contaminated(kind, seed):
    u, y, u_test, y_test = systems.record("ph")
    added = systems.outliers(y, int(seed))
    model, found = _fitted(kind, seed, u, y + added)
    if model.outliers_ is not None:
        found["flagged"] = float(model.outliers_[np.abs(added) > y.std()].mean())
        found["false"] = float(model.outliers_[added == 0].mean())
    return found | _scores(y_test[10:], model.simulate(u_test, y_test[:10]))


def airline():
    (y, y_test), k, found = systems.airline(), sg.kernels, {}
    model = sg.NARX(12, kernel=k.Periodic() + k.RBF() + k.Linear()).fit(None, y)
    for rule in ("unscented", "gauss_hermite", "monte_carlo", "sampling"):
        found[rule] = _scores(y_test, model.set_params(rule=rule).forecast(len(y_test)))
    model = sg.NARX(12, rule="analytic").fit(None, y)
    return found | {"analytic, RBF + linear": _scores(y_test, model.forecast(len(y_test)))}


def transition(seed):
    u, x, y = systems.known_system(500, int(seed))
    model, found = _fitted("state_space", seed, u, y)
    grid = np.linspace(*np.quantile(x, [0.02, 0.98]), 100)
    states = np.pad(grid[:, None], ((0, 0), (0, model.n_states_ - 1)))
    dist = model.transition(states, np.zeros(100))
    low, mean, high = (
        each.reshape(100, -1)[:, 0] for each in np.insert(dist.interval(), 1, dist.mean, 0)
    )
    true = systems.known_transition(grid)
    found["coverage"] = float(np.mean((low <= true) & (true <= high)))
    return found | {"rmse": float(np.sqrt(np.mean((mean - true) ** 2))), "states": model.n_states_}


def motion(kind, seed):
    model, found = _fitted(kind, seed, *systems.toe_and_pose([1, 2, 3, 4, 17, 18, 20]))
    pairs = zip(*systems.toe_and_pose([5, 6, 7, 8, 21, 22, 23]), strict=True)
    each = [_scores(y[10:], model.simulate(u, y[:10])) for u, y in pairs]
    steps = [one["steps"] for one in each]
    found["rmse"] = np.average([one["rmse"] ** 2 for one in each], weights=steps) ** 0.5
    return found | {"coverage": np.average([one["coverage"] for one in each], weights=steps)}


def speed(kind):
    """Steps a second through `simulate(...).mean`, and the first call's seconds."""
    u, y, u_test, y_test = systems.record("dryer")
    sizes = {"n_basis": 50} if kind == "state_space" else {"n_inducing": 50}
    model, found = MODELS[kind]().set_params(lags=4, max_iter=5, **sizes).fit(u, y), {}
    for name, steps in (("cold", 500), ("warm", 500), ("long", 20_000), ("longer", 200_000)):
        start = time.perf_counter()
        assert np.isfinite(model.simulate(np.resize(u_test, steps), y_test[:10]).mean).all()
        found[name] = steps / (time.perf_counter() - start)
    return found
