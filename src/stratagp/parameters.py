"""Parameters, and the flat, unitless vector through which trainers move them."""

import functools
import operator
from collections.abc import Callable, Iterable, Sequence
from dataclasses import KW_ONLY, replace
from typing import Any, Literal, TypeAlias, TypeVar, cast

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from stratagp.numerics.scope import F, compiled
from stratagp.priors import Prior
from stratagp.registry import register

T = TypeVar("T")
Role: TypeAlias = Literal["global", "local", "natural"]
ROLES: tuple[Role, ...] = ("global", "local", "natural")

# A field that holds a number, an array or a Parameter. Inside a formula it is always an array.
Value: TypeAlias = Any


def _numbers(value: Any) -> Any:
    if value is None or isinstance(value, jax.Array):
        return value
    return np.asarray(value, dtype=float)


def _bounds(bounds: Any) -> Any:
    if bounds is None:
        return None
    lower, upper = bounds
    return _numbers(-np.inf if lower is None else lower), _numbers(
        np.inf if upper is None else upper
    )


@register
class Parameter(eqx.Module):
    """A value in the user's units, with the rules for learning it.

    Args:
        value: Where it starts. Left out, it starts from the data.
        fixed: Keep the value as it is.
        bounds: (lower, upper); either may be None.
        prior: A `stratagp.priors.Prior`.
        unit: None for a positive value, which moves by factors. Otherwise the size of a typical
            change, and the value moves by multiples of it.
        role: "natural" marks the moments of a `Gaussian` that takes natural-gradient steps, and
            "local" a value with a row for each row of the data.
    """

    value: Any = eqx.field(default=None, converter=_numbers)
    _: KW_ONLY
    fixed: bool = eqx.field(default=False, static=True)
    bounds: Any = eqx.field(default=None, converter=_bounds)
    prior: Prior | None = None
    unit: Any = eqx.field(default=None, converter=_numbers)
    role: Role = eqx.field(default="global", static=True)

    def __repr__(self) -> str:
        shown = [] if self.value is None else [show(self.value)]
        shown += ["fixed=True"] * self.fixed
        shown += [f"bounds=({', '.join(map(show, self.bounds))})"] if self.bounds else []
        return f"Parameter({', '.join(shown)})"

    def moved(self, step: Any) -> "Parameter":
        """This parameter after a unitless step. Works on NumPy arrays and on tracers."""
        exp = jnp.exp if isinstance(step, jax.Array) else np.exp
        value = self.value * exp(step) if self.unit is None else self.value + self.unit * step
        return eqx.tree_at(lambda parameter: parameter.value, self, value)

    def step_to(self, target: Any) -> np.ndarray:
        """The step that would move this parameter to `target`."""
        if self.unit is not None:
            return (target - self.value) / self.unit
        with np.errstate(divide="ignore"):
            return np.log(np.maximum(target, 0) / self.value)

    def step_limits(self) -> np.ndarray:
        """The steps that reach the lower and the upper bound."""
        return np.stack([self.step_to(end) for end in self.bounds or (-np.inf, np.inf)])


@register
class Gaussian(eqx.Module):
    """Columns u_d ~ N(mean_d, RRᵀ), with an upper-triangular root R for each or one for all."""

    mean: Value
    root: Value

    @staticmethod
    def standard(
        size: int, outputs: int, *, std: float = 1.0, shared: bool = False, natural: bool = True
    ) -> "Gaussian":
        roots = np.tile(std * np.eye(size), (1 if shared else outputs, 1, 1))
        role: Role = "natural" if natural else "global"
        moments = np.zeros((size, outputs)), roots
        return Gaussian(*(Parameter(each, unit=1.0, role=role) for each in moments))

    def kl(self) -> Array:
        """KL divergence from N(0, I), summed over the columns."""
        copies = self.mean.shape[1] / len(self.root)
        log_det = jnp.sum(jnp.log(jnp.diagonal(self.root, axis1=1, axis2=2) ** 2))
        spread = copies * (jnp.sum(jnp.triu(self.root) ** 2) - log_det)
        return (spread + jnp.sum(self.mean**2) - self.mean.size) / 2


def show(value: Any) -> str:
    """A short rendering of a number or an array."""
    if isinstance(value, Parameter | jax.core.Tracer):
        return repr(value)
    if np.size(value) == 1:
        return f"{np.ravel(value)[0]:.4g}"
    if np.size(value) > 20:
        return f"array{np.shape(value)}"
    return f"[{', '.join(f'{each:.4g}' for each in np.ravel(value))}]"


def _is_parameter(node: Any) -> bool:
    return isinstance(node, Parameter)


def map_parameters(function: Callable[[Parameter], Any], tree: T) -> T:
    def visit(node: Any) -> Any:
        return function(node) if _is_parameter(node) else node

    return jax.tree.map(visit, tree, is_leaf=_is_parameter)


def unwrap(tree: T) -> T:
    """Replace each Parameter by its value; one that was left out counts as 1, or 0 if signed."""

    def value(parameter: Parameter) -> Any:
        if parameter.value is None:
            return np.asarray(1.0 if parameter.unit is None else 0.0)
        traced = isinstance(parameter.value, jax.core.Tracer)
        held = parameter.fixed and traced
        return jax.lax.stop_gradient(parameter.value) if held else parameter.value

    return map_parameters(value, tree)


def formula(function: F) -> F:
    """Make a method public (see `compiled`), and let its body see plain arrays."""

    @functools.wraps(function)
    def on_values(*args: Any, **kwargs: Any) -> Any:
        return function(*unwrap(args), **kwargs)

    return cast(F, compiled(on_values))


def fix(tree: T, roles: Iterable[Role] = ROLES) -> T:
    """The same tree with the parameters of these roles held at their values."""
    return map_parameters(lambda p: replace(p, fixed=True) if p.role in roles else p, tree)


def _is_free(node: Any, roles: Iterable[Role]) -> bool:
    return _is_parameter(node) and node.value is not None and not node.fixed and node.role in roles


def free_parameters(tree: Any, roles: Iterable[Role] = ROLES) -> list[Parameter]:
    return [p for p in jax.tree.leaves(tree, is_leaf=_is_parameter) if _is_free(p, roles)]


def log_prior(tree: Any) -> Array | float:
    """Log density of the free parameters, as a density of their steps: no unit moves its mode."""
    total: Array | float = 0.0
    for parameter in free_parameters(tree):
        if parameter.prior is not None:
            stretch = parameter.value if parameter.unit is None else parameter.unit
            total += jnp.sum(parameter.prior.log_prob(parameter.value) + jnp.log(stretch))
    return total


def move(tree: T, steps: Any, roles: Iterable[Role] = ROLES) -> T:
    """Move the free parameters by one flat vector of steps, or a list with an array for each.

    Zeros leave them where they are.
    """
    if not isinstance(steps, list):
        sizes = [parameter.value.size for parameter in free_parameters(tree, roles)]
        if sum(sizes) != len(steps):
            raise ValueError(f"there are {sum(sizes)} free values to move, but {len(steps)} steps")
        steps = [steps[end - size : end] for size, end in zip(sizes, np.cumsum(sizes), strict=True)]
    pieces = iter(steps)

    def take_step(parameter: Parameter) -> Parameter:
        free = _is_free(parameter, roles)
        return parameter.moved(next(pieces).reshape(parameter.value.shape)) if free else parameter

    return map_parameters(take_step, tree)


def step_limits(tree: Any) -> np.ndarray:
    """The lowest and highest flat steps that respect the bounds, as two rows."""
    limits = (parameter.step_limits().reshape(2, -1) for parameter in free_parameters(tree))
    return np.hstack([np.empty((2, 0)), *limits])


def with_values(tree: T, values: Any) -> T:
    """The parameters of `tree`, started at the values of an unwrapped tree of the same form."""

    def restart(node: Any, value: Any) -> Any:
        if not _is_parameter(node):
            return node
        return replace(node, value=np.clip(value, *node.bounds) if node.bounds else value)

    return jax.tree.map(restart, tree, values, is_leaf=_is_parameter)


def free_names(tree: Any) -> list[str]:
    """A name for each entry of the flat vector of steps, such as `kernel.lengthscale[0]`."""
    return [
        jax.tree_util.keystr(path).lstrip(".") + f"[{index}]" * (node.value.size > 1)
        for path, node in jax.tree.leaves_with_path(tree, is_leaf=_is_parameter)
        if _is_free(node, ROLES)
        for index in range(node.value.size)
    ]


def stacked(trees: Sequence[T]) -> T:
    """Trees of one form as one, with a new first axis on each leaf, for `vmap`."""

    def full(parameter: Parameter) -> Parameter:
        return jax.tree.map(lambda leaf: np.broadcast_to(leaf, parameter.value.shape), parameter)

    return jax.tree.map(lambda *leaves: np.stack(leaves), *(map_parameters(full, t) for t in trees))


def unstacked(tree: T) -> list[T]:
    """The inverse of `stacked`."""
    count = len(jax.tree.leaves(tree)[0])
    return [jax.tree.map(operator.itemgetter(index), tree) for index in range(count)]
