"""What kernels, means and likelihoods share: settings, and parameters that start from the data."""

import dataclasses
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, Self

import equinox as eqx
import jax
import numpy as np

from stratagp.data import output_of
from stratagp.parameters import Parameter, Value, show
from stratagp.priors import LogNormal

SCALE_ROWS = 50_000  # enough to read any scale from


def spread(values: np.ndarray) -> np.ndarray:
    """The standard deviation of each column; for a constant one its size, or else 1."""
    # Measured from the first row, so that a constant column gives zero and not rounding.
    size, std = np.abs(values).max(axis=0), (values - values[0]).std(axis=0)
    return np.where(std > 1e-15 * size, std, np.where(size > 0, size, 1.0))


@dataclasses.dataclass(frozen=True)
class Scales:
    """What a part may read off the data to choose its start."""

    X: np.ndarray
    y: np.ndarray
    location: Any  # of the latent function
    variance: float  # of the latent function
    reach: float = 1.0  # multiplies the usual starting lengthscale
    pooled: bool = False  # Rows say too little to give each input a lengthscale by itself.
    columns: Mapping[int | str, tuple[int, ...]] | None = None  # from the user's columns to X's

    @staticmethod
    def of(X: Any, y: Any) -> "Scales":
        X, y = np.asarray(X, float), np.reshape(np.asarray(y, float), (len(X), -1))
        return Scales(X, y, y.mean(axis=0), float(np.mean(spread(y) ** 2)))

    def by_output(self, read: Callable[..., "Scales"] | None = None) -> list["Scales"]:
        """The scales of each output, where those are stacked as rows."""
        outputs = output_of(self.X)
        chosen = (outputs == each for each in range(outputs.max() + 1))
        return [(read or Scales.of)(self.X[rows, :-1], self.y[rows]) for rows in chosen]


def robust_scales(X: Any, y: Any) -> Scales:
    """Scales from the median and the central two thirds, which outliers leave alone."""
    scales = Scales.of(X, y)
    low, median, high = np.quantile(scales.y, [0.16, 0.5, 0.84], axis=0)
    variance = float(np.mean((high - low) ** 2)) / 4 or scales.variance
    return replace(scales, location=median, variance=variance)


def positive(value: Any, lowest: float = 1e-6, highest: float = 1e6) -> Parameter:
    """A default positive parameter: bounds as multiples of it, and a prior a few e-folds wide.

    The prior is negligible beside a few dozen rows, and keeps a fit to three rows from collapsing.
    """
    return Parameter(value, bounds=(lowest * value, highest * value), prior=LogNormal(value, 3.0))


def as_value(given: Any) -> Value:
    keep = given is None or isinstance(given, Parameter | jax.Array)
    return given if keep else np.asarray(given, float)


def learned(*, signed: bool = False, by_column: bool = False) -> Any:
    """Declares a field that takes a number, an array or a Parameter, and may be left out.

    With `by_column`, a kernel checks that an array has one value for each of its columns.
    """

    def convert(given: Any) -> Value:
        return Parameter(unit=1.0 if signed else None) if given is None else as_value(given)

    return eqx.field(default=None, converter=convert, metadata={"by_column": by_column})


def held(make_default: Callable[[], Any] = lambda: None) -> Any:
    """Declares a field that is not a parameter: an array that stays as it is, or another part."""
    return eqx.field(default_factory=make_default, metadata={"held": True})


def _start(name: str, given: Value, default: Parameter) -> Parameter:
    """Fill in what the user left out. A value that they gave gets no prior unless they gave one."""
    given = given if isinstance(given, Parameter) else Parameter(given)
    size = np.size(default.value)
    for what, rule in (("prior", given.prior), ("bounds", given.bounds)):
        if (count := max(map(np.size, jax.tree.leaves(rule)), default=1)) > size:
            raise ValueError(f"{name} has {size} values, fewer than the {count} of its {what}")
    if given.bounds is not None and np.any(given.bounds[0] > given.bounds[1]):
        raise ValueError(f"{name} has a lower bound above its upper bound")
    if given.value is None:
        bounds = given.bounds or default.bounds
        value = np.clip(default.value, *bounds) if bounds else default.value
        prior, fixed = given.prior or default.prior, given.fixed or default.fixed
        return replace(default, value=value, bounds=bounds, prior=prior, fixed=fixed)
    shape = np.shape(default.value)
    if given.value.size not in (1, size):
        raise ValueError(f"{name} has {given.value.size} values, but needs 1 or {size}")
    value = np.resize(given.value, shape)
    if not np.isfinite(value).all() or (default.unit is None and np.any(value < 0)):
        raise ValueError(f"{name} must be finite and, as a scale, not negative: got {show(value)}")
    if default.unit is None and not given.fixed and np.any(value == 0):
        raise ValueError(f"{name} cannot be learned from a start of 0: fix it or start it higher")
    if given.bounds and (np.any(value < given.bounds[0]) or np.any(value > given.bounds[1])):
        raise ValueError(f"{name} starts at {show(value)}, outside its bounds")
    bounds = given.bounds
    if bounds is None and default.bounds is not None:
        bounds = np.minimum(default.bounds[0], value), np.maximum(default.bounds[1], value)
    return replace(given, value=value, bounds=bounds, unit=default.unit)


class Part(eqx.Module):
    """A piece of a model. Each field that is not static is a parameter, positive by default."""

    def defaults(self, scales: Scales) -> dict[str, Parameter]:
        """The start, unit, bounds and prior of the parameters that depend on the data."""
        return {}

    def initialise(self, scales: Scales) -> Self:
        """A copy in which every parameter is a `Parameter` with a value, ready to be trained."""
        defaults, started = self.defaults(scales), {}
        for field in dataclasses.fields(self):
            given = getattr(self, field.name)
            if field.metadata.keys().isdisjoint(("static", "held")) and given is not None:
                shape = np.shape(given.value if isinstance(given, Parameter) else given)
                default = defaults.get(field.name) or positive(np.ones(shape))
                started[field.name] = _start(f"{type(self).__name__}.{field.name}", given, default)
        return replace(self, **started)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Settings by name, as scikit-learn's searches expect them."""
        settings = {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}
        for name, part in list(settings.items()):
            if deep and isinstance(part, Part):
                settings |= {f"{name}__{key}": value for key, value in part.get_params().items()}
        return settings

    def with_params(self, **settings: Any) -> Self:
        """A copy with these settings changed; `left__lengthscale` reaches into a nested part."""
        changed = self
        for path, value in settings.items():
            if path not in changed.get_params():
                known = ", ".join(changed.get_params())
                raise ValueError(f"{type(self).__name__} has no setting {path!r}; it has {known}")
            name, _, rest = path.partition("__")
            value = getattr(changed, name).with_params(**{rest: value}) if rest else value
            changed = replace(changed, **{name: value})
        return changed

    def __sklearn_clone__(self) -> Self:
        return self

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        # Without this, the dataclass machinery would give each subclass a repr of its own.
        cls.__repr__ = cls.__repr__  # type: ignore[method-assign]

    def __repr__(self) -> str:
        shown = []
        for field in dataclasses.fields(self):
            value = getattr(self, field.name)
            if field.metadata.get("static") or value is None:
                shown += [f"{field.name}={value!r}"] * (value != field.default)
            elif isinstance(value, Part | tuple):
                shown.append(f"{field.name}={value!r}")
            elif not field.metadata.get("held") and (text := show(value)) != "Parameter()":
                shown.append(f"{field.name}={text}")
        return f"{type(self).__name__}({', '.join(shown)})"
