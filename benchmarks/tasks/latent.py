"""One table's latent space."""

import jax
import numpy as np
from sklearn.decomposition import PCA
from sklearn.impute import KNNImputer
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsClassifier

import stratagp as sg
from benchmarks import latent_data as data
from benchmarks.tasks.timing import timed
from stratagp.layers import Normals, rules
from stratagp.parameters import unwrap

RULES = {
    "analytic": rules.Analytic(),
    "gauss_hermite": rules.GaussHermite(2),
    "unscented": rules.Unscented(),
    "monte_carlo_8": rules.MonteCarlo(8),
    "monte_carlo_32": rules.MonteCarlo(32),
    "monte_carlo_256": rules.MonteCarlo(256),
}


def oil(seed):
    (Y, labels), model = data.oil(), sg.GPLVM(10, random_state=int(seed))
    seconds = timed(model.fit, Y)[1]
    return {"seconds": seconds} | data.oil_scores(model.embedding_, model.relevance_, labels)


def rule_errors(width):
    """Relative errors of Ψ2 for a Matérn kernel, from narrow and from wide inputs."""
    width, rng, found = int(width), np.random.default_rng(0), {}
    kernel, Z = unwrap(sg.kernels.Matern32(width**0.5, 1.0)), rng.normal(size=(20, width))
    x = Normals(rng.normal(size=(60, width)), np.repeat([0.02, 0.3], 30)[:, None] * np.ones(width))
    tried = {"unscented": rules.Unscented(), "monte_carlo": rules.MonteCarlo()}
    tried |= {"gauss_hermite": rules.GaussHermite()} if width <= 12 else {}
    tried |= {"auto": rules.choose_rule("auto", kernel, width)}
    with sg.precision():
        exact = np.asarray(rules.MonteCarlo(4096).expect(kernel, Z, x).two())
        for name, rule in tried.items():
            two = np.asarray(jax.jit(lambda x, rule=rule: rule.expect(kernel, Z, x).two())(x))
            errors = np.linalg.norm(two - exact, axis=1) / np.linalg.norm(exact, axis=1)
            found[name] = [rule.evaluations(width), *errors.reshape(2, -1).mean(axis=1)]
    return found


def rule_accuracy(name):
    """1-nearest-neighbour accuracy in the two most relevant of five dimensions, on 100 rows."""
    (Y, labels), scores = data.oil(), []
    for seed in range(5):
        rows = np.random.default_rng(seed).permutation(len(Y))[:100]
        if name == "pca":
            Z = PCA(2).fit_transform(Y[rows])
        else:
            kernel = sg.kernels.RBF() if name == "analytic" else sg.kernels.Matern32()
            model = sg.GPLVM(5, kernel=kernel, rule=RULES[name], n_inducing=20, random_state=seed)
            Z = model.fit(Y[rows]).embedding_[:, :2]
        scores.append(cross_val_score(KNeighborsClassifier(1), Z, labels[rows]).mean())
    return {"accuracy": scores}


def structure(kind):
    def found(seed):
        if kind == "dimensions":
            return sg.GPLVM(random_state=seed).fit(data.manifold(seed)).n_active_
        if kind == "views":
            model = sg.MRD(random_state=seed).fit(data.two_views(seed))
            return [len(model.shared_), *map(len, model.private_)]
        Y = data.two_layers(seed) if kind == "two_layers" else data.manifold(seed)
        return sg.DeepGPLVM(depth="auto", random_state=seed).fit(Y).depth_

    return {"found": [found(seed) for seed in range(5)]}


def _faces(seed):
    return np.split(np.random.default_rng(seed).permutation(data.images("frey_faces")[0]), [1000])


def faces(seed):
    (Y, test), model = _faces(int(seed)), sg.GPLVM(random_state=int(seed))
    hidden = np.random.default_rng(int(seed)).permuted(np.indices(test.shape)[1] % 2 == 0, axis=1)
    gaps, seconds = np.where(hidden, np.nan, test), timed(model.fit, Y)[1]
    (filled, std), filling = timed(model.impute, gaps, True)
    others = {f"{k}nn": KNNImputer(n_neighbors=k).fit(Y).transform(gaps) for k in (1, 5)}
    errors = {
        name: np.abs(F - test)[hidden].mean() for name, F in (others | {"ours": filled}).items()
    }
    coverage = np.mean((np.abs(filled - test) < 1.96 * std)[hidden])
    return errors | {"coverage": coverage, "seconds": seconds, "filling": filling}


def autoencoder(seed):
    (Y, test), model = _faces(int(seed)), sg.GPLVM(5, recognition=True, random_state=int(seed))

    def error(fitted):
        return np.sqrt(np.mean((fitted.inverse_transform(fitted.transform(test)) - test) ** 2))

    seconds = timed(model.fit, Y)[1]
    errors = {"ours": error(model), "pca": error(PCA(5).fit(Y))}
    return errors | {"seconds": seconds, "transform": timed(model.transform, test)[1]}


def digits(seed):
    """50 each of the digits 0, 1 and 6."""
    (Y, labels), rng = data.images("mnist_5k"), np.random.default_rng(int(seed))
    rows = np.concatenate([rng.choice(np.flatnonzero(labels == d), 50, False) for d in (0, 1, 6)])
    found = {"raw": data.neighbour_errors(Y[rows], labels[rows])}
    for depth in (1, 2, 3):
        model = sg.DeepGPLVM(15, depth=depth, random_state=int(seed)).fit(Y[rows])
        found[f"errors{depth}"] = data.neighbour_errors(
            model.embedding_ * model.relevance_, labels[rows]
        )
    return found | {"gains": model.depth_gains_.tolist(), "widths": model.widths_}


def large(rows):
    Y = data.manifold(0, rows=102_000, width=4, outputs=50)
    test, model = Y[-2000:], sg.GPLVM()
    seconds = timed(model.fit, Y[: int(rows)])[1]
    hidden = np.random.default_rng(0).random(test.shape) < 0.5
    error = (model.impute(np.where(hidden, np.nan, test)) - test)[hidden]
    scores = {"bound": model.score(test), "rmse": np.sqrt(np.mean(error**2))}
    return scores | {"seconds": seconds, "active": model.n_active_}
