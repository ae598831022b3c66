"""Joint draws at given rows, and sampled functions at any rows."""

import functools
from typing import Any

import jax
import numpy as np

from stratagp.estimators.encoding import Encoder
from stratagp.estimators.prediction import numbers_a_row
from stratagp.models import Posterior
from stratagp.numerics.chunks import map_rows
from stratagp.numerics.scope import precision


@functools.partial(jax.jit, static_argnums=1)
def draw(X: Any, latent: bool, posterior: Posterior, keys: Any, added: Any) -> jax.Array:
    function_keys, doubt_keys, noise_keys = jax.vmap(lambda key: jax.random.split(key, 3))(keys).T

    def observe(f: jax.Array, doubt_key: jax.Array, noise_key: jax.Array) -> jax.Array:
        f += added[0] + added[1] ** 0.5 * jax.random.normal(doubt_key, f.shape)
        row_keys = jax.random.split(noise_key, len(f))
        return f[:, 0] if latent else jax.vmap(posterior.likelihood.sample)(row_keys, f)

    return jax.vmap(observe)(posterior.draw(function_keys, X), doubt_keys, noise_keys)


def evaluate_paths(
    posteriors: list[Posterior], encoder: Encoder, keys: np.ndarray, shape: tuple[int, ...], X: Any
) -> np.ndarray:
    codes = encoder.codes(X, "the sampled function")

    def evaluate(posterior: Posterior, key_data: Any) -> np.ndarray:
        def chunk(codes: np.ndarray) -> jax.Array:
            return posterior.path(jax.random.wrap_key_data(key_data), encoder.inputs(codes))

        return map_rows(chunk, codes, numbers_a_row=1024 + numbers_a_row(posterior))[:, 0]

    with precision():
        values = [
            [evaluate(each, key) for key in own] for each, own in zip(posteriors, keys, strict=True)
        ]
    return np.moveaxis(np.array(values), 0, -1).reshape(keys.shape[1], len(codes), *shape)
