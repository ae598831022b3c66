"""Logistic regression by the stochastic quasi-Newton method and by Adam."""

import argparse

import jax
import matplotlib.pyplot as plt
import numpy as np

import stratagp as sg
from stratagp.parameters import unwrap
from stratagp.training import Minibatch, stochastic_quasi_newton

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("file", nargs="?", help="a table of numbers; default: a simulated one")
parser.add_argument("--target", default="y", help="a column, split in two at its mean")
options, rng = parser.parse_args(), np.random.default_rng(0)

if options.file:
    table = sg.read_table(options.file, expect=[options.target])
    y, X = sg.as_numbers(table, [options.target])[:, 0], sg.as_numbers(table)
    X = X[:, [not np.array_equal(column, y, equal_nan=True) for column in X.T]]
else:
    X = rng.normal(size=(20_000, 30)) * np.logspace(0, -2, 30) @ rng.normal(size=(30, 30))
    y = 1.0 * (X @ rng.normal(size=30) + rng.logistic(size=len(X)) > 0)
X = np.nan_to_num((X - np.nanmean(X, axis=0)) / np.nanstd(X, axis=0).clip(1e-100))
data = sg.Data.of(np.column_stack([X, np.ones(len(X))]), np.sign(y - np.nanmean(y)))


def loss(weights, batch, key):
    margins = batch.y[:, 0] * (batch.X @ (weights := unwrap(weights)))
    return batch.weights[:, 0] @ jax.nn.softplus(-margins) + weights @ weights / 2


trainers = {
    "quasi-Newton": Minibatch(rate=0.3, optimiser=stochastic_quasi_newton()),
    "Adam": Minibatch(),
}
start = sg.Parameter(np.zeros(data.X.shape[1]), unit=1.0)
best = sg.training.quasi_newton(loss, start, data, tolerance=1e-10).loss
figure, ax = plt.subplots(figsize=(7, 4), layout="constrained")
for name, trainer in trainers.items():
    state, excess = trainer.start(start), []
    for pace in np.linspace(1, 0.05, 20):
        state = trainer.advance(loss, state, data, pace)
        with sg.precision():
            excess.append(float(loss(state.parameters, data, None) - best) / len(data))
    ax.semilogy(100 * np.arange(1, 21), excess, label=name)
ax.set(xlabel="steps", ylabel="loss a row above the minimum")
ax.legend(frameon=False)
figure.savefig("stochastic_quasi_newton.png", dpi=80)
