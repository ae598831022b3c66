"""Linear differential operators with constant coefficients, and the fields that they annul."""

import itertools
import numbers
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.linalg import null_space

from stratagp.registry import register

MAX_ORDER = 4
_MAX_UNKNOWNS = 3000


@register
@dataclass(frozen=True)
class Operator:
    """A sum of derivatives. Combine operators with `+` and `-`; `*` scales or composes them."""

    terms: tuple[tuple[float, tuple[Any, ...]], ...]  # a coefficient, and the columns to go along

    @staticmethod
    def of(given: Any) -> "Operator":
        """An operator as it is; a number multiplies the function."""
        if isinstance(given, Operator):
            return given
        if not isinstance(given, numbers.Real) or not np.isfinite(float(given)):
            raise ValueError(f"{given!r} is no operator; use operators.derivative(...) or a number")
        return Operator(((float(given), ()),) if given else ())

    @property
    def order(self) -> int:
        return max((len(columns) for _, columns in self.terms), default=0)

    def __add__(self, other: Any) -> "Operator":
        return Operator(self.terms + Operator.of(other).terms)

    def __mul__(self, other: Any) -> "Operator":
        pairs = itertools.product(self.terms, Operator.of(other).terms)
        return Operator(tuple((a * b, left + right) for (a, left), (b, right) in pairs))

    def __neg__(self) -> "Operator":
        return self * -1

    def __sub__(self, other: Any) -> "Operator":
        return self + -Operator.of(other)

    def __rsub__(self, other: Any) -> "Operator":
        return -self + other

    __radd__, __rmul__ = __add__, __mul__

    def __repr__(self) -> str:
        def shown(factor: float, columns: tuple[Any, ...]) -> str:
            name = f"derivative({', '.join(map(repr, columns))})" if columns else "value"
            return name if factor == 1 else f"{factor:g} * {name}"

        return " + ".join(itertools.starmap(shown, self.terms)) or "0"

    def among(self, positions: Mapping[Any, Sequence[int]]) -> "Operator":
        """With each column's position among the inputs in place of its name, and no term twice."""
        merged: dict[tuple[int, ...], float] = {}
        for factor, columns in self.terms:
            if absent := [column for column in columns if column not in positions]:
                known = [name for name in positions if isinstance(name, str)]
                raise ValueError(f"{self!r} asks for column {absent[0]!r}; the data have {known}")
            key = tuple(sorted(positions[column][0] for column in columns))
            merged[key] = merged.get(key, 0.0) + factor
        return Operator(tuple((factor, key) for key, factor in merged.items() if factor))


value = Operator(((1.0, ()),))


def derivative(*columns: int | str) -> Operator:
    """Once along each of these columns, so that `derivative("x", "x")` is the second along x."""
    if not columns or not all(isinstance(each, str | numbers.Integral) for each in columns):
        raise ValueError(f"derivative takes names or positions of columns, not {columns!r}")
    return Operator(((1.0, tuple(c if isinstance(c, str) else int(c) for c in columns)),))


def divergence(*columns: int | str) -> list[list[Operator]]:
    """The one equation of a field with a component along each of these columns."""
    return [[derivative(column) for column in columns]]


def curl(*columns: int | str) -> list[list[Operator]]:
    """An equation ∂ᵢfⱼ − ∂ⱼfᵢ for each pair of the components."""
    return [
        [derivative(i) * (k == j) - derivative(j) * (k == i) for k in columns]
        for i, j in itertools.combinations(columns, 2)
    ]


def _monomials(columns: Sequence[int], degree: int) -> list[tuple[int, ...]]:
    choose = itertools.combinations_with_replacement
    return [each for order in range(degree + 1) for each in choose(columns, order)]


def _coefficients(rows: Sequence[Sequence[Operator]], monomials: list[Any]) -> np.ndarray:
    """Each row of operators as one vector."""
    found = np.zeros((len(rows), len(rows[0]), len(monomials)))
    place = {monomial: at for at, monomial in enumerate(monomials)}
    for row, operators in zip(found, rows, strict=True):
        for entries, operator in zip(row, operators, strict=True):
            for factor, columns in operator.terms:
                entries[place[tuple(sorted(columns))]] += factor
    return found.reshape(len(rows), -1)


def _rank(rows: Sequence[Sequence[Operator]], wave: np.ndarray) -> int:
    """Of the operators' action on exp(wave · x)."""
    values = [[sum(c * wave[list(k)].prod() for c, k in op.terms) for op in row] for row in rows]
    return int(np.linalg.matrix_rank(np.array(values, float), rtol=1e-9)) if rows else 0


def solutions(equations: Sequence[Sequence[Operator]], units: np.ndarray) -> list[list[Operator]]:
    """Vectors G of operators such that the field G g meets the equations for every function g.

    After Jidling et al. (2017): F G = 0 is linear in G's coefficients. The order rises until the
    vectors span every solution. `units` are typical lengths along the inputs.
    """

    def in_units(operator: Operator, power: int) -> Operator:
        return Operator(tuple((c * units[list(k)].prod() ** power, k) for c, k in operator.terms))

    # Without units no term is so much smaller than another that it passes for rounding.
    rows = [[in_units(each, -1) for each in row] for row in equations]
    sizes = [max((abs(c) for each in row for c, _ in each.terms), default=1.0) for row in rows]
    rows = [[each * (1 / size) for each in row] for row, size in zip(rows, sizes, strict=True)]
    columns = sorted({at for row in rows for each in row for _, key in each.terms for at in key})
    components, order = len(rows[0]), max(each.order for row in rows for each in row)
    wave, found = np.random.default_rng(0).uniform(0.5, 1.5, len(units)), list[list[Operator]]()
    if not (wanted := components - _rank(rows, wave)):
        raise ValueError("the constraint leaves nothing free: give fewer equations than components")
    for degree in range(MAX_ORDER + 1):
        if components * len(monomials := _monomials(columns, degree)) > _MAX_UNKNOWNS:
            break
        powers = [Operator(((1.0, monomial),)) for monomial in monomials]
        images = [[row[at] * power for row in rows] for at in range(components) for power in powers]
        # Derivatives of the solutions so far are solutions too, and add nothing.
        known = [
            [each * power for each in vector]
            for vector in found
            for power in powers
            if power.order + max(each.order for each in vector) <= degree
        ]
        system = _coefficients(images, _monomials(columns, degree + order)).T
        system = np.vstack([system, _coefficients(known, monomials)]) if known else system
        for vector in null_space(system, rcond=1e-11).T.reshape(-1, components, len(monomials)):
            terms = (zip(entries.tolist(), monomials, strict=True) for entries in vector)
            found.append([Operator(tuple(t for t in own if abs(t[0]) > 1e-13)) for own in terms])
        if _rank(found, wave) == wanted:
            return [[in_units(each, 1) for each in vector] for vector in found]
    raise ValueError(f"the constraint is too large, or needs derivatives beyond order {MAX_ORDER}")
