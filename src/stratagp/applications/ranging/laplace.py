"""Many fixes at once, each as two Gaussians: a mode and its mirror image."""

import functools
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array
from scipy import special

from stratagp.applications.ranging.scene import Scene
from stratagp.estimators.coordinates import as_numbers
from stratagp.numerics.chunks import map_rows
from stratagp.numerics.quadrature import normal_points
from stratagp.numerics.scope import outermost_jit, precision

_STEPS, _POINTS, _WIDER = 16, 32, 3.0
_SAME = 9.0  # squared standard deviations
RIVAL = 0.01  # the probability from which a second mode is reported


def _starts(scene: Scene) -> np.ndarray:
    """(fixes, 2, dimensions): linear least squares in the anchors' plane, ± a height."""
    share = scene.seen / scene.seen.sum(axis=1, keepdims=True).clip(1)
    centre = share @ scene.anchors
    offsets = scene.anchors - centre[:, None]
    extents, axes = np.linalg.eigh(offsets.mT @ (share[..., None] * offsets))
    ranges = (scene.ranges - scene.errors.offset) / (1 + scene.errors.slope)
    excess = share * (ranges**2 - np.sum(offsets**2, axis=2))
    spanned = (
        extents > 1e-12 * scene.prior_std.max(axis=1, keepdims=True).clip(max=ranges.max()) ** 2
    )
    along = (
        -np.einsum("nk,nkd->nd", excess, offsets @ axes) / 2 / np.where(spanned, extents, np.inf)
    )
    height = np.sqrt(np.abs(excess.sum(axis=1) - np.sum(along[:, 1:] ** 2, axis=1)))
    both = np.stack([along, along], axis=1)
    side = np.where(along[:, 0] < 0, -1, 1)
    both[:, :, 0] = side[:, None] * height[:, None] * [1, -1]
    return centre[:, None] + both @ axes.mT


def _inverse(matrix: Array) -> tuple[Array, Array]:
    """Of a 2 × 2 or 3 × 3 matrix, with its determinant. Written out, it vectorises over fixes."""
    if len(matrix) == 2:
        adjugate = jnp.trace(matrix) * jnp.eye(2) - matrix
    else:
        adjugate = jnp.cross(jnp.roll(matrix, -1, axis=0), jnp.roll(matrix, -2, axis=0))
    determinant = jnp.sum(matrix[0] * adjugate[0])
    return adjugate / determinant, determinant


def _mode(scene: Scene, start: Array) -> tuple[Array, ...]:
    """Gauss-Newton steps, shortened after one that fails: position, covariance and log mass."""

    def examine(position: Array) -> tuple[Array, ...]:
        distances = scene.distances(position)
        terms, slopes = jax.jvp(scene.terms, (distances,), (jnp.ones(len(distances)),))
        shares, units = (
            jax.nn.softmax(terms, axis=0),
            (position - scene.anchors) / distances[:, None],
        )
        variances = jnp.stack([kind[2] for kind in scene.errors.kinds(distances)])
        variances += scene.errors.anchor_std**2 * scene.repeats
        weights = scene.seen * (1 + scene.errors.slope) ** 2 * jnp.sum(shares / variances, axis=0)
        pulls, away = (
            scene.seen * jnp.sum(shares * slopes, axis=0),
            (position - scene.prior_mean) / scene.prior_std,
        )
        value = jnp.sum(scene.seen * jax.nn.logsumexp(terms, axis=0)) - jnp.sum(away**2) / 2
        outer = units[:, :, None] * units[:, None]
        # Across its line a range curves the density too, which matters near the anchors' plane.
        across = (
            jnp.maximum(-jnp.sum(pulls / distances), 0)
            + jnp.sqrt(jnp.sum(weights / (distances**2 + variances[0]))) / 4
        )
        information = jnp.sum(weights[:, None, None] * outer, axis=0) + jnp.diag(
            across + scene.prior_std**-2
        )
        return (
            value,
            jnp.sum(pulls[:, None] * units, axis=0) - away / scene.prior_std,
            *_inverse(information),
        )

    def step(_: Any, state: Any) -> Any:
        position, found, pace = state
        trial = position + pace * jnp.sum(found[2] * found[1], axis=1)
        better = (new := examine(trial))[0] >= found[0]
        kept = jax.tree.map(functools.partial(jnp.where, better), (trial, new), (position, found))
        return *kept, jnp.where(better, jnp.minimum(2 * pace, 1), pace / 4)

    nothing = jnp.array(-jnp.inf), 0 * start, jnp.eye(len(start)), jnp.ones(())
    position, found, _ = jax.lax.fori_loop(0, _STEPS, step, (start, nothing, 1.0))
    # Curvature at the peak misses bends and shoulders, so the spread is measured around it.
    points = normal_points(_POINTS, len(start))
    offsets = points @ jnp.linalg.cholesky(_WIDER * found[2]).T
    log_weights = jax.vmap(scene.log_posterior)(position + offsets) + np.sum(points**2, axis=1) / 2
    scatter = jnp.sum(
        jax.nn.softmax(log_weights)[:, None, None] * offsets[:, :, None] * offsets[:, None], axis=0
    )
    return position, scatter + found[2] / 20, jax.nn.logsumexp(log_weights) - jnp.log(found[3]) / 2


def _modes(scene: Scene, starts: Array, *rows: Array) -> tuple[Array, ...]:
    def fix(starts: Array, *own: Array) -> Any:
        return jax.vmap(functools.partial(_mode, scene.with_rows(*own)))(starts)

    return jax.vmap(fix)(starts, *rows)


def squared_distances(offsets: np.ndarray, covariances: np.ndarray) -> np.ndarray:
    return np.sum(offsets * np.linalg.solve(covariances, offsets[..., None])[..., 0], axis=-1)


def check_level(level: float) -> None:
    if not 0 < level < 1:
        raise ValueError(f"level must lie between 0 and 1, such as 0.95, not {level}")


@dataclass(frozen=True)
class Fixes:
    """The more probable mode of each fix comes first. Where there is one, the second weighs 0."""

    modes: np.ndarray  # (fixes, 2, dimensions)
    weights: np.ndarray  # (fixes, 2)
    covariances: np.ndarray  # (fixes, 2, dimensions, dimensions)
    located: np.ndarray  # (fixes,): False where too few anchors answered to give separate modes
    range_std: np.ndarray  # of each anchor's direct ranges, as given or estimated

    @property
    def position(self) -> np.ndarray:
        return self.modes[:, 0]

    @property
    def covariance(self) -> np.ndarray:
        return self.covariances[:, 0]

    @property
    def ambiguous(self) -> np.ndarray:
        """Marks the fixes with a mirror image, or with too few ranges."""
        return (self.weights[:, 1] >= RIVAL) | ~self.located

    def excess(self, points: Any) -> np.ndarray:
        """Twice the drop in log density from the best mode to a point, in its nearer Gaussian."""
        points = as_numbers(points)
        if points.shape not in (self.position.shape, self.position.shape[1:]):
            raise ValueError(f"points need shape {self.position.shape}, not {points.shape}")
        squares = squared_distances(points[..., None, :] - self.modes, self.covariances)
        rarer = 2 * np.log(self.weights[:, :1] / np.maximum(self.weights, 1e-300))
        return np.min(squares + rarer, axis=1)

    def contains(self, points: Any, level: float = 0.95) -> np.ndarray:
        """Whether each fix's credible region, of one or two ellipsoids, holds its point."""
        check_level(level)
        return self.excess(points) <= special.chdtri(self.modes.shape[2], 1 - level)


def fix_each(scene: Scene, widening: float = 1.0) -> Fixes:
    with precision():
        run = functools.partial(
            outermost_jit(_modes, brief=False, soon=True), scene.with_rows(*[None] * 4)
        )
        size = 8 if len(scene.ranges) <= 8 else 512
        modes, covariances, masses = map_rows(run, _starts(scene), *scene.rows, size=size)
    order = np.argsort(-masses, axis=1, kind="stable")
    modes, covariances, masses = (
        each[np.arange(len(order))[:, None], order] for each in (modes, covariances, masses)
    )
    weights, apart = special.softmax(masses, axis=1), modes[:, 1] - modes[:, 0]
    # A mode inside the other's ellipsoid is a shoulder of it.
    same = squared_distances(apart, covariances[:, 0]) < _SAME
    joined = covariances[:, 1] + apart[:, :, None] * apart[:, None] - covariances[:, 0]
    covariances[same, 0] += (weights[:, 1, None, None] * joined)[same]
    weights[same] = 1, 0
    # With too few anchors the position lies on a circle or a sphere, which one Gaussian covers.
    dimensions, distinct = modes.shape[2], np.sum(scene.seen / scene.repeats.clip(1), axis=1)
    few = distinct < dimensions - 0.5
    middle = modes[few].mean(axis=1, keepdims=True)
    radius = np.where(scene.seen[few], scene.ranges[few], np.inf).min(axis=1)
    radius = np.where(np.isfinite(radius), radius, scene.prior_std[few].max(axis=1))
    covariances *= widening
    modes[few], weights[few], covariances[few] = (
        middle,
        [1, 0],
        radius[:, None, None, None] ** 2 * np.eye(dimensions),
    )
    return Fixes(modes, weights, covariances, ~few, scene.errors.std * np.ones(len(scene.anchors)))
