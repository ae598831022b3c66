"""Several views, and sequences."""

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist
from sklearn.cross_decomposition import CCA
from sklearn.decomposition import PCA
from sklearn.linear_model import RidgeCV
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import stratagp as sg
from benchmarks import latent_data as data
from benchmarks.tasks.timing import timed


def _rmse(errors):
    return float(np.sqrt(np.mean(errors**2)))


def pose_baselines():
    S, P, sequence = data.poses()
    train, test, found = sequence < 8, sequence == 8, {}
    ridge = make_pipeline(StandardScaler(), RidgeCV(np.logspace(-2, 4)))
    for name, model in {"1nn": KNeighborsRegressor(1), "ridge": ridge}.items():
        found[name] = _rmse(model.fit(S[train], P[train]).predict(S[test]) - P[test])
    # One exact GP for all joints, since a model for each would take an hour.
    centre, rows = P[train].mean(axis=0), sg.Data.of(S[train], P[train] - P[train].mean(axis=0))
    gp = sg.models.ExactGP(sg.kernels.Matern52(ard=False), sg.means.Zero()).initialise(rows)
    gp = sg.training.quasi_newton(sg.models.Model.loss, gp, rows).parameters
    return found | {
        "gp": _rmse(centre + np.asarray(gp.condition(rows).marginals(S[test])[0]) - P[test])
    }


def pose(kind, seed):
    S, P, sequence = data.poses()
    train, test, model = sequence < 8, sequence == 8, sg.MRD(random_state=int(seed))
    when = {"sequence": sequence[train]} if kind == "sequences" else {}
    seconds = timed(lambda: model.fit([S[train], P[train]], **when))[1]
    return {"rmse": _rmse(model.predict([S[test], None])[1] - P[test]), "seconds": seconds}


def alignment(first, second, seed):
    """The share of 200 rows that find their own partner, from 100 known pairs."""
    known, (A, B) = data.digit_views(int(seed), (first, second))
    order = np.random.default_rng(int(seed)).permutation(len(B))

    def right(pairs):
        return float(np.mean(order[pairs] == np.arange(len(A))))

    def by_cca(components, variates):
        reduce = [
            make_pipeline(StandardScaler(), PCA(components)).fit(view).transform for view in known
        ]
        cca = CCA(variates, max_iter=5000).fit(reduce[0](known[0]), reduce[1](known[1]))
        U, V = (
            each / each.std(axis=0) for each in cca.transform(reduce[0](A), reduce[1](B[order]))
        )
        return right(linear_sum_assignment(cdist(U, V, "sqeuclidean"))[1])

    model = sg.MRD(random_state=int(seed)).fit(known)
    found = {
        method: right(model.align(A, B[order], method=method)) for method in ("optimal", "greedy")
    }
    return found | {f"cca {size}": by_cca(*size) for size in [(10, 5), (20, 5), (20, 10), (30, 10)]}


def legs(seed):
    """RMSE in degrees of the hidden legs in a run and a walk."""
    (Y, hidden, trial), (test, _, tested) = (
        data.motion([1, 2, 3, 4, 17, 20, 21]),
        data.motion([18, 29]),
    )
    gaps, seed = np.where(hidden, np.nan, test), int(seed)
    moving, seconds = timed(lambda: sg.DynamicalGPLVM(random_state=seed).fit(Y, sequence=trial))
    filled, std = moving.impute(gaps, True, sequence=tested)
    found = {"dynamical": filled, "static": sg.GPLVM(random_state=seed).fit(Y).impute(gaps)}
    for k in (1, 5):
        neighbours = make_pipeline(StandardScaler(), KNeighborsRegressor(k))
        found[f"{k}nn"] = neighbours.fit(Y[:, ~hidden], Y).predict(test[:, ~hidden])
    coverage = float(np.mean((np.abs(filled - test) < 1.96 * std)[:, hidden]))
    errors = {name: _rmse((F - test)[:, hidden]) for name, F in found.items()}
    return errors | {"coverage": coverage, "seconds": seconds}
