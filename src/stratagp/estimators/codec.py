"""Objects as JSON-ready structure plus named arrays: the encoding of saved files and of pickles."""

import dataclasses
from typing import Any

import jax
import numpy as np

from stratagp.registry import CLASSES, find, is_built_in, saved_name

FORMAT_VERSION = 5
# For each version, the fields that it added, with the values that older files stand for.
_ADDED: dict[int, dict[str, dict[str, Any]]] = {
    2: {"GPRegressor": {"hyperparameters": "evidence"}, "Fit": {"draws": None}},
    3: {"DeepGPRegressor": {"inference": "doubly_stochastic"}, "Encoder": {"density": None}},
    4: {"GPRegressor": {"n_neighbours": None}},
    5: {
        "kernel.Fourier": {"emphasis": None},
        "SpatioTemporalRegressor": {"lasting_": 0.0},
        "StackedFit": {"drift": None},
    },
}


def fields_of(value: Any) -> dict[str, Any]:
    """The named fields of a dataclass, or the settings and results of an estimator."""
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    return value.saved_fields()


def encode(value: Any, arrays: dict[str, np.ndarray], path: str, *, pickling: bool = False) -> Any:
    """The structure of `value`. Its arrays go into `arrays`, named by their path.

    An object of an unregistered class is refused; when pickling it is left for pickle to handle.
    """

    def inner(part: Any, name: object) -> Any:
        return encode(part, arrays, f"{path}.{name}", pickling=pickling)

    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, np.ndarray | jax.Array) and value.dtype.kind in "biuf":
        arrays[path] = np.asarray(value, order="C")
        return {"array": path}
    if isinstance(value, np.ndarray) and value.dtype.kind in "OU" and value.ndim == 1:
        return {"labels": [inner(part, index) for index, part in enumerate(value)]}
    if type(value) in (tuple, list):
        return {type(value).__name__: [inner(part, index) for index, part in enumerate(value)]}
    if isinstance(value, np.random.RandomState):
        return {"random_state": inner(value.get_state(), "state")}
    cls = type(value)
    if CLASSES.get(saved_name(cls)) is cls and (is_built_in(cls) or not pickling):
        fields = {name: inner(part, name) for name, part in fields_of(value).items()}
        return {"class": saved_name(cls), "fields": fields}
    if pickling:
        return {"object": value}
    raise TypeError(
        f"cannot save {path}: {cls.__name__} is not a registered class. "
        "Decorate your own kernels, means, likelihoods and priors with @stratagp.register."
    )


class UnknownClassError(ValueError):
    """A file names a class that has not been registered in this process."""


def migrated(name: str, fields: dict[str, Any], version: int) -> dict[str, Any]:
    """The encoded fields of a class, brought from the format `version` to the present one."""
    for later in range(version + 1, FORMAT_VERSION + 1):
        fields = _ADDED[later].get(name, {}) | fields
    return fields


def decode(
    structure: Any, arrays: dict[str, np.ndarray], version: int, *, pickling: bool = False
) -> Any:
    """Rebuild what `encode` described, setting fields of registered classes and calling nothing."""

    def inner(part: Any) -> Any:
        return decode(part, arrays, version, pickling=pickling)

    match structure:
        case None | bool() | int() | float() | str():
            return structure
        case {"array": str(name)}:
            return arrays[name]
        case {"labels": list(parts)}:
            return np.array(list(map(inner, parts)), object)
        case {"tuple": list(parts)}:
            return tuple(map(inner, parts))
        case {"list": list(parts)}:
            return list(map(inner, parts))
        case {"random_state": state}:
            generator = np.random.RandomState()
            generator.set_state(inner(state))
            return generator
        case {"object": foreign} if pickling:
            return foreign
        case {"class": str(name), "fields": dict(fields)}:
            if (cls := find(name)) is None:
                raise UnknownClassError(
                    f"the model uses {name}, which is not registered; import the code that "
                    "defines it, decorated with @stratagp.register, before loading"
                )
            value: Any = object.__new__(cls)
            fields = migrated(name, fields, version)
            for field, part in fields.items():
                value.__dict__[field] = inner(part)
            if fields_of(value).keys() != fields.keys():
                raise ValueError(f"{name} has other fields than those saved")
            return value
    raise ValueError("an entry is of no known kind")
