"""Counts the floating-point operations of a job, to set its time beside what they cost.

Start before the models are imported. It sees compiled calls and the exact GP's LAPACK, but not
NumPy, and the body of a `while` counts once. So the count is a floor.
"""

import collections
import math
import time

import jax
import numpy as np
from jax.extend.core import jaxprs_in_params
from scipy.linalg import lapack

_CUBES = {"cholesky": 1 / 3, "lu": 2 / 3, "qr": 4 / 3, "geqrf": 4 / 3, "eigh": 9}
_ONE = {"add", "add_any", "sub", "mul", "div", "max", "min", "neg", "integer_pow", "square"}
_TWENTY = {"exp", "log", "log1p", "expm1", "sqrt", "rsqrt", "tanh", "sin", "cos", "erf", "erfc"}
_jit, _calls, _first_calls, _lapack = jax.jit, collections.Counter(), {}, []


def _operations(equation):
    name, params = equation.primitive.name, equation.params
    if name == "custom_linear_solve":
        params = {"solve": params["jaxprs"].solve}
    if inner := list(jaxprs_in_params(params)):
        counts = [sum(map(_operations, each.eqns)) for each in inner]
        return params.get("length", 1) * (min if name == "cond" else sum)(counts)
    if not equation.invars or not equation.outvars:
        return 0
    given, made = equation.invars[0].aval, equation.outvars[0].aval
    if name == "dot_general":
        return 2 * made.size * math.prod(given.shape[a] for a in params["dimension_numbers"][0][0])
    if name == "triangular_solve":
        return made.size * given.shape[-1]
    if name in _CUBES:
        return _CUBES[name] * given.size * given.shape[-1]
    if name == "reduce_sum":
        return given.size
    return made.size * ((name in _ONE) + 20 * (name in _TWENTY))


def _counted_jit(function, **settings):
    jitted = _jit(function, **settings)

    def counted(*args, **kwargs):
        leaves, form = jax.tree.flatten((args, kwargs) if jax.jit is not _jit else None)
        if leaves and not any(isinstance(leaf, jax.core.Tracer) for leaf in leaves):
            sizes = (id(leaf) if callable(leaf) else getattr(leaf, "shape", ()) for leaf in leaves)
            _calls[key := (function, form, *sizes)] += 1
            _first_calls.setdefault(key, (jitted, args, kwargs))
        return jitted(*args, **kwargs)

    return counted


def _counted_lapack(routine, cubes):
    def counted(matrix, **settings):
        _lapack.append(cubes * len(matrix) ** 3)
        return routine(matrix, **settings)

    return counted


def start_counting():
    jax.jit = _counted_jit
    for name, cubes in {"dpotrf": 1 / 3, "dpotri": 2 / 3, "dtrtri": 1 / 3}.items():
        setattr(lapack, name, _counted_lapack(getattr(lapack, name), cubes))


def seconds():
    """Of the operations so far, at the rate at which this machine multiplies large matrices."""
    jax.jit = _jit  # which ends the counting
    total, matrix = sum(_lapack), np.ones((1500, 1500))
    with jax.enable_x64(True):
        for key, (jitted, args, kwargs) in list(_first_calls.items()):
            total += _calls[key] * sum(map(_operations, jitted.trace(*args, **kwargs).jaxpr.eqns))
    times = []
    for _ in range(3):
        start, _ = time.perf_counter(), matrix @ matrix.copy()
        times.append(time.perf_counter() - start)
    return total * min(times) / (2 * len(matrix) ** 3)
