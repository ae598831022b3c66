"""Gaussian processes from one layer to many."""

import lazy_loader

__version__ = "0.10.0"

# Names load on first use, so that importing the package does not import JAX.
__getattr__, _, _names = lazy_loader.attach_stub(__name__, __file__)
_NEED_EXTRAS = "OptunaSampler", "programs"
__all__ = [name for name in _names if name not in _NEED_EXTRAS]


def __dir__() -> list[str]:
    """Without the names that need an extra, since `help` loads all that are listed."""
    return list(__all__)
