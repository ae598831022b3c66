"""What turns the exact or the sparse GP into a GP of derivatives, averages and constrained fields.

Each output is Σ_p L_p g_p, for independent potentials g_p with one kernel, so its covariance is
that kernel with the operators applied on both sides. A row holds a place, the widths of a box to
average over, and the number of its output.
"""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from stratagp.data import output_of
from stratagp.kernels.base import Kernel, Points
from stratagp.means import Mean
from stratagp.operators import MAX_ORDER, Operator
from stratagp.parameters import Parameter, Value, formula
from stratagp.parts import Scales, held, learned, spread
from stratagp.registry import register

NODES = {0: 1, 1: 12, 2: 5, 3: 3}  # along each column, by the number of columns averaged over
OfPlaces = Callable[[Points], Array]  # Row i of the result depends on place i alone.


def _products(operator: Operator, width: int) -> dict[int, list[tuple[float, np.ndarray]]]:
    """By order, a factor and directions for each term. First derivatives add up to one term."""
    found: dict[int, list[tuple[float, np.ndarray]]] = {}
    for factor, columns in operator.terms:
        found.setdefault(len(columns), []).append((factor, np.eye(width)[list(columns)]))
    for order, terms in found.items():
        if order == 0:
            found[order] = [(sum(factor for factor, _ in terms), terms[0][1])]
        elif order == 1:
            found[order] = [(1.0, np.sum([factor * way for factor, way in terms], axis=0))]
    return found


def _along(function: OfPlaces, directions: Array) -> OfPlaces:
    return lambda places: jax.jvp(function, (places,), (directions,))[1]


@register
class Functionals(eqx.Module):
    """The outputs' operators as arrays, in which each row looks up its own."""

    factors: tuple[Any, ...]  # for each term, (potentials, outputs)
    directions: tuple[Any, ...]  # for each term, (potentials, outputs, its order, inputs)
    averaged: tuple[int, ...] = eqx.field(static=True)  # the columns that have a width

    @staticmethod
    def of(outputs: Sequence[Sequence[Operator]], width: int, averaged: Any = ()) -> "Functionals":
        """From an operator for each output and potential, on `width` inputs."""
        terms: dict[tuple[int, int], tuple[np.ndarray, np.ndarray]] = {}
        shape = len(outputs[0]), len(outputs)
        for potential, output in np.ndindex(shape):
            for order, products in _products(outputs[output][potential], width).items():
                for at, product in enumerate(products):
                    empty = np.zeros(shape), np.zeros((*shape, order, width))
                    factors, directions = terms.setdefault((order, at), empty)
                    factors[potential, output], directions[potential, output] = product
        if not terms:
            raise ValueError("every operator is zero")
        all_factors, all_directions = zip(*terms.values(), strict=True)
        return Functionals(all_factors, all_directions, tuple(map(int, averaged)))

    @property
    def width(self) -> int:
        return self.directions[0].shape[-1]

    @property
    def order(self) -> int:
        return max(directions.shape[2] for directions in self.directions)

    def each(self, term: Callable[["Functionals", Array], Array]) -> Array:
        """Σ term(operators, p) over the potentials."""
        count = len(self.factors[0])
        parts = jax.vmap(term)(self, jnp.arange(count))
        return parts.sum(axis=0)

    def apply(self, function: OfPlaces, rows: Points) -> Array:
        """One potential's operators, on a function from places to (places, anything)."""
        outputs = output_of(rows)

        def at(places: Points) -> Array:
            return sum(  # type: ignore[return-value]
                factors[outputs, None]
                * functools.reduce(_along, directions[outputs].swapaxes(0, 1), function)(places)
                for factors, directions in zip(self.factors, self.directions, strict=True)
            )

        if not (count := len(self.averaged)):
            return at(rows[:, : self.width])
        nodes, weights = np.polynomial.legendre.leggauss(NODES[count])
        chosen = np.indices([len(nodes)] * count).reshape(count, -1).T
        reach = np.eye(self.width)[list(self.averaged)] / 2

        @jax.checkpoint
        def add(total: Array, node: tuple[Array, Array]) -> tuple[Array, None]:
            shift = (node[0] * rows[:, self.width : -1]) @ reach
            return total + node[1] * at(rows[:, : self.width] + shift), None

        total = jnp.zeros(jax.eval_shape(at, rows[:, : self.width]).shape)
        return jax.lax.scan(add, total, (nodes[chosen], (weights[chosen] / 2).prod(axis=1)))[0]


def _smoothness(part: Any) -> float:
    """How often the functions of every kernel inside can be differentiated."""

    def is_inner(node: Any) -> bool:
        return node is not part and isinstance(node, Kernel)

    inner = filter(is_inner, jax.tree.leaves(part, is_leaf=is_inner))
    own = part.derivatives if getattr(part, "smooth", True) else 0
    return min([own, *map(_smoothness, inner)])


@register
class Operated(Kernel):
    """Σ_p L_p(a) L_p(b) base(a, b)."""

    base: Kernel = held()
    functionals: Functionals = held()

    def __check_init__(self) -> None:
        order, allowed = self.functionals.order, min(_smoothness(self.base), MAX_ORDER)
        if order > allowed:
            raise ValueError(
                f"a derivative of order {order} was asked for, but {self.base!r} allows up to "
                f"order {allowed:g}; use a smoother kernel, such as RBF"
            )

    def _cross(self, A: Points, B: Points) -> Array:
        def both_sides(own: Functionals, _: Array) -> Array:
            return own.apply(lambda a: own.apply(lambda b: self.base.cross(a, b).T, B).T, A)

        return self.functionals.each(both_sides)

    def _diagonal(self, X: Points) -> Array:
        return jax.vmap(lambda row: self._cross(row[None], row[None])[0, 0])(X)

    def _features(self, X: Points, key: Array) -> Array:
        def features(own: Functionals, potential: Array) -> Array:
            own_key = jax.random.fold_in(key, potential)
            return own.apply(lambda places: self.base.features(places, own_key), X)

        return self.functionals.each(features)

    def _start_inner(self, scales: Scales) -> Self:
        places = replace(scales, X=scales.X[:, : self.functionals.width], variance=1.0)
        # The variance is set so that the outputs' spreads are about what the data show.
        own = scales.by_output()
        firsts = np.unique(output_of(scales.X), return_index=True)[1]
        unit = np.asarray(
            replace(self, base=self.base.initialise(places)).diagonal(scales.X[firsts])
        )
        ratios = [each.variance / prior for each, prior in zip(own, unit, strict=True) if prior > 0]
        if not ratios:
            raise ValueError(f"under {self.base!r} the observed quantities are all constant")
        variance = math.exp(np.mean(np.log(ratios)))
        return replace(self, base=self.base.initialise(replace(places, variance=variance)))

    def _relevance(self, spreads: np.ndarray) -> Any:
        relevance = self.base.relevance(spreads[: self.functionals.width])
        # Outputs lie far apart, so that no inducing point is placed between two of them.
        apart = 100 * spreads[-1] * (relevance.max() or 1.0)
        return np.concatenate([relevance, np.zeros(len(self.functionals.averaged)), [apart]])

    def __repr__(self) -> str:
        return repr(self.base)


@register
class OperatedMean(Mean):
    """The operators on a level for each potential, or on a plane where no level shows."""

    functionals: Functionals = held()
    centre: Any = held()
    planes: Value = learned(signed=True)  # (potentials, 1 + inputs)

    @formula
    def __call__(self, X: Array) -> Array:
        def plane(own: Functionals, potential: Array) -> Array:
            level, slopes = jnp.split(jnp.asarray(self.planes)[potential, :, None], [1])
            return own.apply(lambda places: level + (places - self.centre) @ slopes, X)

        return self.functionals.each(plane)

    def initialise(self, scales: Scales) -> Self:
        width, outputs = self.functionals.width, scales.by_output()
        places, shape = scales.X[:, :width], (len(self.functionals.factors[0]), 1 + width)
        started = replace(self, centre=places.mean(axis=0))
        # Each output's mean at the centre is linear in the planes: a row of this matrix.
        effects = np.zeros((len(outputs), *shape))
        for factors, ways in zip(
            self.functionals.factors, self.functionals.directions, strict=True
        ):
            if ways.shape[2] == 0:
                effects[..., 0] = factors.T
            elif ways.shape[2] == 1:
                effects[..., 1:] = (factors[..., None] * ways[:, :, 0]).swapaxes(0, 1)
        effects[..., 1:] *= ~effects[..., :1].any(axis=0)
        stds = np.sqrt([each.variance for each in outputs])
        matrix = effects.reshape(len(outputs), -1) / stds[:, None]
        free = (sizes := np.linalg.norm(matrix, axis=0)) > 0
        unit = 1 / np.where(free, sizes, np.resize(np.append(1, spread(places)), len(sizes)))
        levels = np.ravel([each.location for each in outputs]) / stds
        start = free * unit * np.linalg.lstsq(matrix * unit, levels)[0]
        start, unit, slack = (e.reshape(shape) for e in (start, unit, np.where(free, np.inf, 0)))
        return replace(started, planes=Parameter(start, unit=unit, bounds=(-slack, slack)))
