"""The stochastic quasi-Newton method beside Adam."""

import jax
import jax.numpy as jnp
import numpy as np

import stratagp as sg
from benchmarks import problems
from benchmarks.tasks.timing import timed
from stratagp.parameters import unwrap
from stratagp.parts import Scales
from stratagp.training import FitError, Minibatch, stochastic_quasi_newton

RATES = {"adam": (0.003, 0.01, 0.03, 0.1), "quasi_newton": (0.3, 1.0, 2.0, 4.0)}
STEPS = 300, 1000, 3000


def _logistic_loss(weights, batch, key):
    margins = batch.y[:, 0] * (batch.X @ (weights := unwrap(weights)))
    return batch.weights[:, 0] @ jax.nn.softplus(-margins) + jnp.sum(weights**2) / 2


def _problem(name):
    if name == "svgp":
        X, y = problems.uci("kin8nm")[:2]
        noise = sg.likelihoods.Gaussian().initialise(Scales.of(X, y))
        model = sg.models.SVGP(sg.layers.SparseLayer.over(X, y=y, count=128), noise)
        return sg.models.Model.loss, model, sg.Data.of(X, y)
    digits = np.load(problems.data_file("latent/mnist_5k", ".npz"))
    X = np.column_stack([digits["images"].reshape(5000, -1) / 255, np.ones(5000)])
    return (
        _logistic_loss,
        sg.Parameter(np.zeros(785), unit=1.0),
        sg.Data.of(X, digits["labels"] % 2 * 2.0 - 1),
    )


def race(name, method):
    """For each number of steps: the best loss a row over the rates, that rate, and warm seconds."""
    loss, start, data = _problem(name)
    chosen = {} if method == "adam" else {"optimiser": stochastic_quasi_newton()}
    Minibatch(**chosen, max_steps=200).fit(loss, start, data)

    def run(steps, rate):
        trainer = Minibatch(rate=rate, max_steps=steps, tolerance=0, **chosen)
        try:
            trained, seconds = timed(trainer.fit, loss, start, data)
        except FitError:
            return np.inf, rate, 0
        with sg.precision():
            return float(loss(trained.parameters, data, None)) / len(data), rate, seconds

    return {str(steps): min(run(steps, rate) for rate in RATES[method]) for steps in STEPS}
