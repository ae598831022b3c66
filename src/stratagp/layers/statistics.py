"""The sums over rows that the collapsed bound needs, in memory independent of the row count."""

import functools
import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from stratagp.numerics.linalg import inverse_root, whitener_pullback


class Terms(NamedTuple):
    """What a chunk of rows contributes. An uncertain input contributes a column per rule point."""

    Kuf: Float[Array, "m n"]
    precision: Float[Array, "n patterns"]  # r
    weighted_targets: Float[Array, "n outputs"]  # r t
    constant: Float[Array, ""]  # Σ weight · ln 2πσ² + r (t² + target variance + ψ0)


class Statistics(NamedTuple):
    """Sums over rows, whitened by W = chol(Kuu)⁻¹. Those of different rows add up."""

    psi2: Float[Array, "patterns m m"]  # W Σ r kkᵀ Wᵀ
    psi1y: Float[Array, "m outputs"]  # W Σ r t k
    constant: Float[Array, ""]

    def plus(self, other: "Statistics") -> "Statistics":
        return _add(self, other)


ChunkTerms = Callable[[Any, Any], Terms]


def _add(left: Any, right: Any) -> Any:
    return jax.tree.map(operator.add, left, right)


@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
def sum_statistics(terms: ChunkTerms, parameters: Any, Kuu: Array, chunks: Any) -> Statistics:
    """Add up `terms(parameters, chunk)` over the first axis of `chunks`.

    The derivative is a second pass over the chunks, so nothing per row is kept in between.
    """
    return _first_pass(terms, parameters, Kuu, chunks)[0]


def _first_pass(terms: ChunkTerms, parameters: Any, Kuu: Array, chunks: Any) -> tuple[Any, Any]:
    W = inverse_root(Kuu)

    def statistics(chunk: Any) -> Statistics:
        Kuf, precision, weighted_targets, constant = terms(parameters, chunk)
        # Whitening comes before the sum, whose rounding errors W would otherwise magnify twice.
        A = W @ Kuf
        psi2 = jnp.stack([(A * r) @ A.T for r in precision.T])
        return Statistics(psi2, A @ weighted_targets, constant)

    shapes = jax.eval_shape(statistics, jax.tree.map(lambda each: each[0], chunks))
    zero = jax.tree.map(jnp.zeros_like, shapes)
    total = jax.lax.scan(lambda sum_, chunk: (sum_.plus(statistics(chunk)), None), zero, chunks)[0]
    return total, (parameters, W, chunks, total)


def _second_pass(terms: ChunkTerms, saved: Any, bar: Statistics) -> tuple[Any, Array, Any]:
    parameters, W, chunks, total = saved
    S = bar.psi2 + bar.psi2.mT
    half_folded = W.T @ S
    folded, psi1_bar = half_folded @ W, W.T @ bar.psi1y
    # Folding W into both sides saves a product a chunk, at a rounding error of about this size.
    eps = jnp.finfo(W.dtype).eps
    error = eps * jnp.max(jnp.abs(folded)) / W[0, 0] ** 2 * jnp.einsum("pii->", total.psi2)

    def pull_back(parameters_bar: Any, chunk: Any) -> tuple[Any, Any]:
        (Kuf, precision, weighted_targets, _), pullback = jax.vjp(terms, parameters, chunk)
        GK = jax.lax.cond(
            error < 1e-5,
            lambda: [G @ Kuf for G in folded],
            lambda: [G @ (W @ Kuf) for G in half_folded],
        )
        terms_bar = Terms(
            sum(map(operator.mul, GK, precision.T), psi1_bar @ weighted_targets.T),
            jnp.stack([jnp.sum(Kuf * each, axis=0) / 2 for each in GK], axis=1),
            (psi1_bar.T @ Kuf).T,
            bar.constant,
        )
        from_chunk, chunk_bar = pullback(terms_bar)
        return _add(parameters_bar, from_chunk), chunk_bar

    zero = jax.tree.map(jnp.zeros_like, parameters)
    parameters_bar, chunks_bar = jax.lax.scan(pull_back, zero, chunks)
    # W enters only through the sums, so its share needs no pass over the rows.
    T = jnp.sum(S @ total.psi2, axis=0) + bar.psi1y @ total.psi1y.T
    return parameters_bar, whitener_pullback(W, T), chunks_bar


sum_statistics.defvjp(_first_pass, _second_pass)
