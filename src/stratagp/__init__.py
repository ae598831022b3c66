"""Gaussian processes from one layer to many."""

import lazy_loader

__version__ = "0.9.0"

# Names load on first use, so that importing the package does not import JAX.
__getattr__, __dir__, _names = lazy_loader.attach_stub(__name__, __file__)
_NEED_EXTRAS = "OptunaSampler", "programs"
__all__ = [name for name in _names if name not in _NEED_EXTRAS]
