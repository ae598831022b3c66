import jax
import jax.numpy as jnp
import numpy as np

import stratagp as sg
from stratagp.parameters import unwrap
from stratagp.training import Minibatch, stochastic_quasi_newton
from stratagp.training.stochastic_quasi_newton import direction


def test_the_direction_is_the_regularised_least_squares_estimate(rng, float64):
    S, Y, gradients = rng.normal(size=(3, 4, 6))
    H = (0.3 * 0.5 * np.eye(6) + S.T @ Y) @ np.linalg.inv(0.3 * np.eye(6) + Y.T @ Y)
    for g in gradients:
        expected = H @ g - 2 * min(g @ H @ g, 0) / (g @ g) * g
        np.testing.assert_allclose(direction(g, S, Y, 0.5, 0.3), expected)


def test_a_proposal_that_fails_is_rejected_and_halved(float64):
    optimiser, x = stochastic_quasi_newton(), jnp.ones(2)
    step, state = optimiser.update(
        x, optimiser.init(x), x, value=1.0, value_fn=lambda x: jnp.log(-x).sum()
    )
    assert not step.any() and state.caution == 0.5 and np.isfinite(state.moves).all()


def _loss(weights, batch, key):
    return batch.weights[:, 0] @ jax.nn.softplus(-batch.y[:, 0] * (batch.X @ unwrap(weights)))


def test_the_minibatch_trainer_reaches_the_optimum(rng, float64):
    X = rng.normal(size=(4000, 8)) * np.logspace(1, -1, 8)
    data = sg.Data.of(X, np.sign(X @ np.logspace(-1, 1, 8) + rng.logistic(size=4000)))
    start = sg.Parameter(np.zeros(8), unit=1.0)
    trained = Minibatch(rate=1.0, optimiser=stochastic_quasi_newton()).fit(_loss, start, data)
    best = sg.training.quasi_newton(_loss, start, data, tolerance=1e-9).loss
    assert _loss(trained.parameters, data, None) < best + 0.002 * 4000
