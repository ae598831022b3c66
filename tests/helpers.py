import inspect
import pickle

import numpy as np
from sklearn.base import clone

import stratagp as sg


def concrete_subclasses(base):
    """The library's own classes under `base` that can be saved."""
    [getattr(sg, name) for name in sg.__all__]  # Loads every module.
    from stratagp.registry import CLASSES, is_built_in

    found = {cls for cls in CLASSES.values() if issubclass(cls, base) and is_built_in(cls)}
    return {cls for cls in found if not inspect.isabstract(cls)}


def smooth_problem(rows, width=2, noise=0.1, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.uniform(-2, 2, size=(rows, width))
    return X, np.sin(2 * X[:, 0]) + X[:, min(1, width - 1)] / 2 + noise * rng.normal(size=rows)


def reloaded(model, folder):
    """The model after a file and then a pickle."""
    sg.save(model, folder / "model.sgp")
    found = pickle.loads(pickle.dumps(sg.load(folder / "model.sgp")))
    assert found.summary() == model.summary() and repr(clone(found)) == repr(model)
    return found
