"""Class probabilities, which fade to even odds away from the data."""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import make_blobs, make_moons

import stratagp as sg

moons = make_moons(200, noise=0.2, random_state=0)
blobs = make_blobs(200, centers=[[-0.5, 0], [1.5, 0], [0.5, 1]], cluster_std=0.4, random_state=0)
cases = [
    ("GPClassifier, by EP", sg.GPClassifier(), moons),
    ("GPClassifier, three classes", sg.GPClassifier(), blobs),
    ("DeepGPClassifier", sg.DeepGPClassifier(n_inducing=32, fallback=False), moons),
]
colours = np.array([[0.12, 0.44, 0.7], [0.9, 0.5, 0.1], [0.3, 0.65, 0.4]])
grid = np.stack(np.meshgrid(np.linspace(-3, 4, 100), np.linspace(-3, 3.5, 100)), axis=-1)

figure, axes = plt.subplots(1, 3, figsize=(12, 4), layout="constrained")
for ax, (title, model, (X, y)) in zip(axes, cases, strict=True):
    chances = model.fit(X, y).predict_proba(grid.reshape(-1, 2))
    shade = (chances @ colours[: chances.shape[1]]).reshape(100, 100, 3)
    ax.imshow(shade, extent=(-3, 4, -3, 3.5), origin="lower", alpha=0.7)
    ax.scatter(*X.T, c=colours[y], s=14, edgecolors="white", linewidths=0.5)
    ax.set_title(title)
figure.savefig("classification.png", dpi=80)
