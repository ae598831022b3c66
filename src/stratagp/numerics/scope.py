"""Settings that hold for the length of a call: precision, how to compile, and BLAS threads."""

import functools
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, Literal, TypeVar, cast

import jax
import numpy as np
import scipy.linalg  # noqa: F401  (loads the BLAS whose threads are limited below)
from jax.extend.core import get_opaque_trace_state
from threadpoolctl import ThreadpoolController

F = TypeVar("F", bound=Callable[..., Any])
T = TypeVar("T")

_FLOAT32_ASKED = ContextVar("float32_asked", default=False)
_WORKLOAD = ContextVar("workload", default=1)
_SMALL_WORK = 2**28


@contextmanager
def precision(dtype: Literal["float64", "float32"] = "float64") -> Iterator[None]:
    """Run JAX in `dtype` on this thread. Put it around your own `jit`, `grad` or `vmap`."""
    if dtype not in ("float64", "float32"):
        raise ValueError(f"precision must be 'float64' or 'float32', not {dtype!r}")
    token = _FLOAT32_ASKED.set(dtype == "float32")
    try:
        with jax.enable_x64(dtype == "float64"):
            yield
    finally:
        _FLOAT32_ASKED.reset(token)


def compiled(function: F) -> F:
    """Make a pure function public: compiled, run in float64, and finished when it returns."""
    jitted = sized_jit(function, calls=8)

    @functools.wraps(function)
    def public(*args: Any, **kwargs: Any) -> Any:
        leaves = jax.tree.leaves((args, kwargs))
        float64 = not _FLOAT32_ASKED.get()
        if float64 and any(getattr(leaf, "dtype", None) == np.float32 for leaf in leaves):
            raise TypeError(
                f"{function.__qualname__} received float32, too coarse for a Gaussian process. "
                "Pass float64 and put `with stratagp.precision():` around your own jit or grad, "
                "or ask for float32 with `stratagp.precision('float32')`."
            )
        with jax.enable_x64(float64):
            if any(isinstance(leaf, jax.core.Tracer) for leaf in leaves):
                return function(*args, **kwargs)  # A nested jit would only lengthen tracing.
            return jax.block_until_ready(jitted(*args, **kwargs))

    return cast(F, public)


@functools.cache
def outermost_jit(function: F, *static: int, brief: bool, soon: bool = False) -> F:
    """`jax.jit` with these arguments static, for a function that no other `jit` will call.

    With `brief` the machine code is not optimised, for work that is over sooner than that would be.
    With that or `soon` it comes from an older, quicker generator, where JAX still has one.
    """
    options: dict[str, Any] = {"xla_backend_optimization_level": 0} if brief else {}
    if (brief or soon) and jax.__version_info__ < (0, 11):
        options["xla_cpu_use_fusion_emitters"] = False
    on_cpu = options and jax.default_backend() == "cpu"
    return cast(
        F, jax.jit(function, static_argnums=static, compiler_options=options if on_cpu else None)
    )


def sized_jit(function: Callable[..., Any], *static: int, calls: int) -> Callable[..., Any]:
    """`jax.jit`, but compiled `soon` where that many calls on such arguments are little work.

    That halves both the time to compile and the speed of the code.
    """
    usual = jax.jit(function, static_argnums=static)

    def chosen(*args: Any, **kwargs: Any) -> Any:
        arrays = [leaf for leaf in jax.tree.leaves((args, kwargs)) if getattr(leaf, "ndim", 0)]
        longest = max((max(array.shape) for array in arrays), default=0)
        work = calls * _WORKLOAD.get() * longest * sum(array.size for array in arrays)
        if work >= _SMALL_WORK or get_opaque_trace_state() != _untraced():
            return usual(*args, **kwargs)
        return outermost_jit(function, *static, brief=False, soon=True)(*args, **kwargs)

    return chosen


@functools.cache
def _untraced() -> Any:
    with jax.core.eval_context():
        return get_opaque_trace_state()


@contextmanager
def workload(factor: int) -> Iterator[None]:
    """Multiplies the work that `sized_jit` expects. Use 0 where the time goes to LAPACK."""
    token = _WORKLOAD.set(factor * _WORKLOAD.get())
    try:
        yield
    finally:
        _WORKLOAD.reset(token)


def to_numpy(tree: T) -> T:
    """The same tree with NumPy leaves, which stay float64 outside a 64-bit scope."""
    return jax.tree.map(np.asarray, tree)


class _OneBlasThread:
    """Keeps OpenBLAS's idle threads from spinning on the cores that XLA needs.

    The limit is process-wide, so fits on several threads share it and the last one out lifts it.
    """

    def __init__(self) -> None:
        self._lock, self._users = threading.Lock(), 0

    @functools.cached_property
    def _controller(self) -> ThreadpoolController:
        return ThreadpoolController()

    def __enter__(self) -> None:
        with self._lock:
            if not self._users:
                self._limit = self._controller.limit(limits=1, user_api="blas")
            self._users += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                self._limit.restore_original_limits()


one_blas_thread = _OneBlasThread()
