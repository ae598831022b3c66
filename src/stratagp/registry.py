"""The classes that a saved file may name. Loading builds these and nothing else."""

from importlib import import_module
from typing import TypeVar

C = TypeVar("C", bound=type)

CLASSES: dict[str, type] = {}


def saved_name(cls: type) -> str:
    """A name that survives moving the class to another module, such as `kernel.RBF`."""
    family = getattr(cls, "family", None)
    return f"{family}.{cls.__name__}" if family else cls.__name__


def is_built_in(cls: type) -> bool:
    return cls.__module__.startswith("stratagp.")


def find(name: str) -> type | None:
    """The class of this saved name. An estimator's module registers all that the estimator uses."""
    package = import_module("stratagp")
    if name not in CLASSES and name in package.__all__:
        getattr(package, name)
    return CLASSES.get(name)


def register(cls: C) -> C:
    """Class decorator: lets models that use this kernel, mean or likelihood be saved and loaded."""
    name = saved_name(cls)
    if name in CLASSES and is_built_in(CLASSES[name]) and not is_built_in(cls):
        raise ValueError(f"{name} is the name of a built-in class: give yours another name")
    CLASSES[name] = cls
    return cls
