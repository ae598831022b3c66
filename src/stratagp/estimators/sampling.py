"""Joint draws at given rows, and sampled functions at any rows."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpy.polynomial.hermite_e import hermevander

from stratagp.estimators.encoding import Encoder
from stratagp.likelihoods import Likelihood
from stratagp.models import Posterior
from stratagp.numerics.chunks import map_rows
from stratagp.numerics.quadrature import hermite_rule
from stratagp.numerics.scope import precision, to_numpy
from stratagp.parameters import formula


def draw(X: Any, latent: bool, posterior: Posterior, *others: Any) -> jax.Array:
    return _draw(X, latent, posterior.at(X), *others)


@functools.partial(jax.jit, static_argnums=1)
def _draw(
    X: Any, latent: bool, posterior: Posterior, keys: Any, added: Any, target: int
) -> jax.Array:
    # Targets of one model share their keys, and must not share their noise.
    own = jax.vmap(lambda key: jax.random.split(jax.random.fold_in(key, target + 1000)))
    function_keys, (doubt_keys, noise_keys) = keys, own(keys).T

    def observe(
        f: jax.Array, key: jax.Array, doubt_key: jax.Array, noise_key: jax.Array
    ) -> jax.Array:
        f += added[0] + added[1] ** 0.5 * jax.random.normal(doubt_key, f.shape)
        row_keys = jax.random.split(noise_key, len(f))
        likelihood = posterior.likelihood_of(key)
        if latent:
            return likelihood.inverse_link(f[:, 0])
        return jax.vmap(likelihood.sample)(row_keys, f)

    draws = posterior.draw(function_keys, X)
    return jax.vmap(observe)(draws, function_keys, doubt_keys, noise_keys)


@formula
def _through_link(likelihood: Likelihood, mean: Any, covariance: Any) -> tuple[Any, Any]:
    """Mean and covariance of inverse_link(f) for a Gaussian f, by Mehler's expansion."""
    (z, weights), std = hermite_rule(48), jnp.sqrt(jnp.maximum(jnp.diagonal(covariance), 1e-300))
    values = jax.vmap(likelihood.inverse_link)(mean + std * z)
    values -= (centre := weights @ values)
    norms = np.sqrt(np.cumprod(np.arange(21.0).clip(1)))
    coefficients = (hermevander(z[:, 0], 20) / norms * weights[:, None]).T @ values
    correlation, total = covariance / jnp.outer(std, std), 0.0
    for each in coefficients[:0:-1]:
        total = correlation * (total + jnp.outer(each, each))
    return centre, jnp.where(jnp.eye(len(std), dtype=bool), weights @ values**2, total)


def latent_covariance(X: Any, posterior: Posterior, added: Any, std: np.ndarray) -> np.ndarray:
    """The covariance of the noiseless target, whose standard deviations are known to be `std`."""
    shift, widening = added[0][:, 0], np.diag(added[1][:, 0])
    if not posterior.likelihood.has_link:
        return np.asarray(posterior.joint(X)[1])[0] + widening
    means, total = [], np.zeros(widening.shape)
    for each in posterior.alternatives:
        mean, covariance = to_numpy(each.joint(X))
        found = _through_link(each.likelihood, mean[:, 0] + shift, covariance[0] + widening)
        means.append(np.asarray(found[0]))
        total += np.asarray(found[1])
    offsets = means - np.mean(means, axis=0)
    total += offsets.T @ offsets
    stretch = std / np.sqrt(np.maximum(np.diag(total), 1e-300))
    return stretch[:, None] * total * stretch


def evaluate_paths(
    posteriors: list[Posterior], encoder: Encoder, keys: np.ndarray, shape: tuple[int, ...], X: Any
) -> np.ndarray:
    codes = encoder.codes(X, "the sampled function")

    def evaluate(posterior: Posterior, key_data: Any) -> np.ndarray:
        key = jax.random.wrap_key_data(key_data)
        path = posterior.sample_function(key)

        def chunk(codes: np.ndarray) -> jax.Array:
            f = path(encoder.inputs(codes))[:, 0]
            return posterior.likelihood_of(key).inverse_link(f)

        return map_rows(chunk, codes, numbers_a_row=1024 + posterior.numbers_a_row)

    with precision():
        values = [
            [evaluate(each, key) for key in own] for each, own in zip(posteriors, keys, strict=True)
        ]
    return np.moveaxis(np.array(values), 0, -1).reshape(keys.shape[1], len(codes), *shape)
