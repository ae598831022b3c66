"""Data for the latent models, which tests share. Peers' environments can import it."""

import os
from pathlib import Path

import numpy as np

from benchmarks.problems import data_file


def oil(name="oil"):
    table = np.loadtxt(data_file(f"latent/{name}"), delimiter=",", skiprows=1)
    return table[:, :-1], table[:, -1].astype(int)


def oil_start():
    """The centred data, their 10 whitened principal components, and 50 of those rows."""
    Y = oil()[0] - oil()[0].mean(axis=0)
    X = np.linalg.svd(Y, full_matrices=False)[0][:, :10] * np.sqrt(len(Y))
    return Y, X, np.random.default_rng(0).permutation(X)[:50]


def oil_scores(Z, relevance, labels):
    two = Z[:, np.argsort(-relevance)[:2]]
    return {"two": neighbour_errors(two, labels), "all": neighbour_errors(Z * relevance, labels)}


def images(name):
    """Rows of pixels, and the labels if there are any."""
    with np.load(Path(os.environ["STRATAGP_DATA"]) / "latent" / f"{name}.npz") as file:
        pixels = file["images"]
        return pixels.reshape(len(pixels), -1).astype(float), file.get("labels")


def neighbour_errors(Z, labels):
    """Rows whose nearest other row has another label."""
    distances = np.sum((Z[:, None] - Z) ** 2, axis=2) + np.diag(np.full(len(Z), np.inf))
    return int(np.sum(labels[distances.argmin(axis=1)] != labels))


def smooth_map(rng, X, outputs, lengthscale=2.0):
    """Standardised draws of a GP with an RBF kernel at the rows of X, by random features."""
    waves = rng.normal(size=(X.shape[1], 500)) / lengthscale
    weights = rng.normal(size=(500, outputs))
    phases = rng.uniform(0, 2 * np.pi, 500)
    F = np.vstack([np.cos(part @ waves + phases) @ weights for part in np.array_split(X, 20)])
    return (F - F.mean(axis=0)) / F.std(axis=0)


def manifold(seed, rows=300, width=3, outputs=20, noise=0.1, lengthscale=2.0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, width))
    return smooth_map(rng, X, outputs, lengthscale) + noise * rng.normal(size=(rows, outputs))


def two_views(seed, rows=300, shared=2, private=(1, 1), outputs=15):
    rng = np.random.default_rng(seed)
    common = rng.normal(size=(rows, shared))
    latents = (np.hstack([common, rng.normal(size=(rows, own))]) for own in private)
    return [smooth_map(rng, X, outputs) + 0.1 * rng.normal(size=(rows, outputs)) for X in latents]


def two_layers(seed, rows=300):
    """One top dimension, a noisy hidden layer of three, and 20 columns."""
    rng = np.random.default_rng(seed)
    hidden = smooth_map(rng, rng.normal(size=(rows, 1)), 3, 1.0) + 0.2 * rng.normal(size=(rows, 3))
    return smooth_map(rng, hidden, 20) + 0.05 * rng.normal(size=(rows, 20))


def _table(name):
    import pandas as pd

    return pd.read_csv(data_file(f"latent/{name}"))


def digit_views(seed, names, known=100, unpaired=200):
    """Two sets of features: known pairs, then other rows in matching order."""
    table = _table("multiple_features")
    rows = np.random.default_rng(seed).permutation(len(table))[: known + unpaired]
    views = [table.filter(regex=f"^{name}").to_numpy()[rows] for name in names]
    return [view[:known] for view in views], [view[known:] for view in views]


def poses():
    """Silhouettes, poses and sequence numbers. The test sequence is number 8."""
    table = _table("pose_silhouette")
    starts = [100, 336, 405, 471, 954, 1531, 1769, 1927]
    sequence = np.searchsorted(starts, np.arange(len(table)), side="right")
    return table.filter(regex="^sil").to_numpy(), table.filter(regex="^pose").to_numpy(), sequence


def motion(sequences):
    """Every fourth frame: the angles, which of them are the legs', and each frame's trial."""
    table = _table("cmu_mocap_35").query("sequence in @sequences and frame % 4 == 1")
    angles = table.drop(columns=["sequence", "motion", "frame", "root_tx", "root_ty", "root_tz"])
    legs = angles.columns.str.contains("femur|tibia|foot|toes")
    return angles.to_numpy(), legs, table["sequence"].to_numpy()
