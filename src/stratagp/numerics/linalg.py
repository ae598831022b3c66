"""Factorisations and quadratic forms, with derivatives that never pass through a Cholesky."""

from typing import Any, cast

import jax
import jax.numpy as jnp
from jax.custom_batching import sequential_vmap
from jax.scipy.linalg import solve_triangular
from jaxtyping import Array, Float

from stratagp.numerics.scope import F

Square = Float[Array, "m m"]


def add_diagonal(matrix: Array, diagonal: Array | float) -> Array:
    return matrix + jnp.eye(matrix.shape[-1]) * diagonal


@jax.custom_jvp
def inverse_root(matrix: Square) -> Square:
    """W = L⁻¹ for matrix = LLᵀ, so that products with W take the place of triangular solves."""
    root = jax.lax.linalg.cholesky(matrix, symmetrize_input=False)
    # Solving WL = I, not LW = I: only that keeps Wk accurate when the matrix is nearly singular.
    return jax.lax.linalg.triangular_solve(root, jnp.eye(len(root)), left_side=False, lower=True)


@inverse_root.defjvp
def _inverse_root_jvp(primals: tuple[Square], tangents: tuple[Square]) -> tuple[Square, Square]:
    W, (tangent,) = inverse_root(*primals), tangents
    return W, -half_lower(W @ ((tangent + tangent.T) / 2) @ W.T) @ W


def half_lower(matrix: Square) -> Square:
    """The lower triangle with its diagonal halved: dL = L · half_lower(L⁻¹ dK L⁻ᵀ)."""
    return jnp.tril(matrix) * (1 - jnp.eye(len(matrix)) / 2)


def whitener_pullback(W: Square, T: Square) -> Square:
    """The cotangent of K for W = inverse_root(K), given T = (cotangent of W) Wᵀ."""
    lower = half_lower(T)
    return -W.T @ ((lower + lower.T) / 2) @ W


@jax.custom_vjp
def unwhiten(K: Square, mean: Float[Array, "m d"], roots: Array) -> tuple[Array, list[Square]]:
    """Wᵀ mean, and Wᵀ(RRᵀ − I)W for each root R, where W = inverse_root(K).

    The pair takes 8 products of m × m matrices there and back, against 12 by plain autodiff.
    """
    return _unwhiten_forward(K, mean, roots)[0]


def _unwhiten_forward(K: Square, mean: Array, roots: Array) -> tuple[Any, Any]:
    W = inverse_root(K)
    Vs = [R.T @ W for R in roots]
    Fs = [R @ V - W for R, V in zip(roots, Vs, strict=True)]
    return (W.T @ mean, [W.T @ F for F in Fs]), (W, mean, Vs, Fs)


def _unwhiten_backward(saved: Any, bar: Any) -> tuple[Array, Array, Array]:
    W, mean, Vs, Fs = saved
    mean_bar, Js = W @ bar[0], [W @ (C_bar + C_bar.T) for C_bar in bar[1]]
    T = sum((F @ J.T for F, J in zip(Fs, Js, strict=True)), mean @ mean_bar.T)
    roots_bar = jnp.stack([J @ V.T for J, V in zip(Js, Vs, strict=True)])
    return whitener_pullback(W, T), mean_bar, roots_bar


unwhiten.defvjp(_unwhiten_forward, _unwhiten_backward)


@jax.custom_jvp
def log_det_and_quadratic(B: Square, z: Float[Array, "m d"]) -> tuple[Array, Array]:
    """ln|B| and Σ_d z_dᵀ B⁻¹ z_d for a positive definite B."""
    root = jax.lax.linalg.cholesky(B, symmetrize_input=False)
    white = solve_triangular(root, z, lower=True)
    return 2 * jnp.sum(jnp.log(jnp.diagonal(root))), jnp.sum(white**2)


@log_det_and_quadratic.defjvp
def _log_det_and_quadratic_jvp(
    primals: tuple[Square, Array], tangents: tuple[Square, Array]
) -> tuple[tuple[Array, Array], tuple[Array, Array]]:
    (B, z), (dB, dz) = primals, tangents
    W = inverse_root(B)
    white = W @ z
    alpha = W.T @ white
    values = -2 * jnp.sum(jnp.log(jnp.diagonal(W))), jnp.sum(white**2)
    return values, (jnp.sum((W.T @ W) * dB), jnp.sum(alpha * (2 * dz - dB @ alpha)))


@jax.custom_jvp
def log_det_and_inverse(B: Square) -> tuple[Array, Square]:
    W = inverse_root(B)
    return -2 * jnp.sum(jnp.log(jnp.diagonal(W))), W.T @ W


@log_det_and_inverse.defjvp
def _log_det_and_inverse_jvp(primals: tuple[Square], tangents: tuple[Square]) -> Any:
    (log_det, C), (dB,) = log_det_and_inverse(*primals), tangents
    return (log_det, C), (jnp.sum(C * dB), -C @ dB @ C)


def in_turn(function: F) -> F:
    """Under `vmap` on a CPU, a loop: two batched LAPACK calls at once can deadlock XLA."""

    def chosen(*arrays: Array) -> Any:
        on_cpu = jax.default_backend() == "cpu"
        return (sequential_vmap(function) if on_cpu else function)(*arrays)

    return cast(F, chosen)


@in_turn
def whiten(B: Square, V: Float[Array, "m d"]) -> tuple[Array, Array]:
    """L⁻¹V and B⁻¹V, for B = LLᵀ and a few columns V."""
    L = jax.lax.linalg.cholesky(B, symmetrize_input=False)
    white = solve_triangular(L, V, lower=True)
    return white, solve_triangular(L, white, lower=True, trans=1)


@jax.custom_jvp
def inverse_forms(B: Square, V: Float[Array, "m d"]) -> Float[Array, "d d"]:
    """VᵀB⁻¹V, whose derivative needs no inverse."""
    return V.T @ whiten(B, V)[1]


@inverse_forms.defjvp
def _inverse_forms_jvp(primals: tuple[Square, Array], tangents: tuple[Square, Array]) -> Any:
    (B, V), (dB, dV) = primals, tangents
    S = whiten(B, V)[1]
    return V.T @ S, dV.T @ S + S.T @ dV - S.T @ dB @ S


@jax.custom_vjp
def inverse_summary(C: Square, t: Float[Array, " m"]) -> tuple[Array, Array, Array]:
    """ln|C|, C⁻¹t and the diagonal of C⁻¹, with one product of matrices on the way back."""
    return _inverse_summary_forward(C, t)[0]


def _inverse_summary_forward(C: Square, t: Array) -> tuple[Any, Any]:
    W = inverse_root(C)
    inverse = W.T @ W
    alpha = inverse @ t
    return (-2 * jnp.sum(jnp.log(jnp.diagonal(W))), alpha, jnp.diagonal(inverse)), (inverse, alpha)


def _inverse_summary_backward(saved: Any, bar: Any) -> tuple[Array, Array]:
    inverse, alpha = saved
    t_bar = inverse @ bar[1]
    outer = jnp.outer(t_bar, alpha)
    return bar[0] * inverse - (outer + outer.T) / 2 - (inverse * bar[2]) @ inverse, t_bar


inverse_summary.defvjp(_inverse_summary_forward, _inverse_summary_backward)


@jax.custom_vjp
def column_quadratics(C: Square, K: Float[Array, "m n"]) -> Float[Array, " n"]:
    """kᵀCk for each column k. C is symmetric, so the way back takes one product and not two."""
    return jnp.sum(K * (C @ K), axis=0)


def _column_quadratics_forward(C: Square, K: Array) -> tuple[Array, tuple[Array, Array]]:
    CK = C @ K
    return jnp.sum(K * CK, axis=0), (K, CK)


def _column_quadratics_backward(saved: tuple[Array, Array], bar: Array) -> tuple[Array, Array]:
    K, CK = saved
    return (K * bar) @ K.T, 2 * bar * CK


column_quadratics.defvjp(_column_quadratics_forward, _column_quadratics_backward)


def covariance_root(covariance: Square) -> Square:
    """A root of a covariance that may be singular, with the least jitter that factorises it."""
    # Each row's jitter follows its own variance, since rows may be outputs in different units.
    size = jnp.diagonal(covariance) + jnp.finfo(covariance.dtype).tiny ** 0.5

    # Where that fails, variances have cancelled to nothing and kept the rounding of larger numbers.
    largest = jnp.abs(covariance).max(initial=0)

    def failed(state: tuple[Array, Array]) -> Array:
        return jnp.isnan(state[0][-1, -1]) & (state[1] < 1e10)

    def attempt(state: tuple[Array, Array]) -> tuple[Array, Array]:
        own = jnp.minimum(state[1], 1e-6)
        jitter = own * size + (state[1] - own) * 1e-7 * largest
        return jnp.linalg.cholesky(add_diagonal(covariance, jitter)), 10 * state[1]

    return jax.lax.while_loop(failed, attempt, (covariance * jnp.nan, jnp.asarray(1e-12)))[0]
