"""What a run at a point is expected to gain, and portfolios that choose among such measures.

Gains are logarithms, so that they add to the log probability of meeting the constraints, and keep
a slope far from the best point. Margins are in standard deviations of the values so far.
"""

import math
import numbers
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar

import numpy as np
from scipy.special import erfcx, log_ndtr, ndtr, softmax

__all__ = [
    "Acquisition",
    "ConfidenceBound",
    "ExpectedImprovement",
    "Hedge",
    "NoPast",
    "NoisyImprovement",
    "ProbabilityOfImprovement",
    "Thompson",
]
Score = Callable[[np.ndarray], np.ndarray]  # from rows of inputs to logarithms of a gain
_SOFT = 1e-3  # the width over which a predicted improvement fades to none


def log_improvement(margin: np.ndarray, std: np.ndarray) -> np.ndarray:
    """ln E max(0, margin + std · ε) = ln std + ln(φ(z) + z Φ(z)), exact far into the left tail."""
    z = margin / std
    near, far = np.maximum(z, -1), np.minimum(z, -1)
    plain = np.log(np.exp(-(near**2) / 2) / math.sqrt(2 * math.pi) + near * ndtr(near))
    # 1 + z Φ(z) / φ(z) cancels beyond z = −1000, where its series takes over.
    mills = 1 + far * math.sqrt(math.pi / 2) * erfcx(-far / math.sqrt(2))
    tail = np.log(np.where(far > -1e3, mills, far**-2.0) / math.sqrt(2 * math.pi)) - far**2 / 2
    return np.log(std) + np.where(z > -1, plain, tail)


def _log_soft(improvement: np.ndarray) -> np.ndarray:
    """ln of a smoothed max(0, improvement), which ranks points as the improvement does."""
    return log_improvement(improvement, np.full_like(improvement, _SOFT))


def _check(name: str, value: Any, highest: float = math.inf) -> None:
    if not (isinstance(value, numbers.Real) and 0 <= float(value) <= min(highest, 1e100)):
        limit = f"from 0 to {highest}" if highest < math.inf else "that is not negative"
        raise ValueError(f"{name} must be a number {limit}, not {value!r}")


@dataclass(frozen=True)
class Acquisition:
    """A subclass defines `log_gain`, for a minimisation on the surrogate's standardised scale."""

    def log_gain(self, mean: np.ndarray, std: np.ndarray, best: float) -> np.ndarray:
        raise NotImplementedError(f"{type(self).__name__} must define log_gain(mean, std, best)")

    def score(self, surrogate: Any, best: float, random: np.random.Generator) -> Score:
        def at(X: np.ndarray) -> np.ndarray:
            mean, std = surrogate.marginals(X)
            return self.log_gain(mean, std, best)

        return at


@dataclass(frozen=True)
class ExpectedImprovement(Acquisition):
    """By how much a run is expected to beat the best so far, beyond a margin."""

    margin: float = 0.0

    def __post_init__(self) -> None:
        _check("margin", self.margin)

    def log_gain(self, mean: np.ndarray, std: np.ndarray, best: float) -> np.ndarray:
        return log_improvement(best - self.margin - mean, std)


@dataclass(frozen=True)
class NoisyImprovement(ExpectedImprovement):
    """Times 1 − σ / √(std² + σ²): under noise σ, a run where f is well known teaches little."""

    def score(self, surrogate: Any, best: float, random: np.random.Generator) -> Score:
        def discounted(X: np.ndarray) -> np.ndarray:
            mean, std = surrogate.marginals(X)
            total = np.sqrt(std**2 + surrogate.noise)
            share = std**2 / (total * (total + math.sqrt(surrogate.noise)))
            return self.log_gain(mean, std, best) + np.log(share)

        return discounted


@dataclass(frozen=True)
class ProbabilityOfImprovement(ExpectedImprovement):
    """The chance that a run beats the best so far by a margin."""

    margin: float = 0.1

    def log_gain(self, mean: np.ndarray, std: np.ndarray, best: float) -> np.ndarray:
        return log_ndtr((best - self.margin - mean) / std)


@dataclass(frozen=True)
class ConfidenceBound(Acquisition):
    """mean − weight · std. By default weight² = 2ν ln(n^(d/2 + 2) π² / 0.3), after n runs."""

    weight: float | None = None
    _: KW_ONLY
    nu: float = 0.2

    def __post_init__(self) -> None:
        _check("weight", self.weight or 0)
        _check("nu", self.nu)

    def score(self, surrogate: Any, best: float, random: np.random.Generator) -> Score:
        runs, width = surrogate.X.shape
        growing = 2 * self.nu * ((width / 2 + 2) * math.log(runs) + math.log(math.pi**2 / 0.3))
        weights = np.array([-1, math.sqrt(growing) if self.weight is None else self.weight])
        return lambda X: _log_soft(best + weights @ surrogate.marginals(X))


@dataclass(frozen=True)
class Thompson(Acquisition):
    """The minimum of one function drawn from the posterior."""

    def score(self, surrogate: Any, best: float, random: np.random.Generator) -> Score:
        path = surrogate.path(int(random.integers(2**31)))
        return lambda X: _log_soft(best - path(X))


@dataclass(frozen=True)
class Hedge:
    """GP-Hedge: each member names a point, and one is drawn with odds exp(eta · gain).

    A member's gain adds up minus the posterior mean at its points, once the run's result is known.
    """

    members: Sequence[Any] = ("ei", "pi", "lcb")
    eta: float = 1.0
    memory: ClassVar[float] = 1.0

    def __post_init__(self) -> None:
        _check("eta", self.eta)
        _check("memory", self.memory, 1)
        listed = isinstance(self.members, list | tuple) and self.members
        members = tuple(map(as_acquisition, self.members)) if listed else ()
        if not members or any(isinstance(each, Hedge) for each in members):
            raise ValueError(f"members must be a list of acquisitions, not {self.members!r}")
        object.__setattr__(self, "members", members)

    def rewards(self, gains: np.ndarray, unit: float) -> np.ndarray:
        return gains / unit

    def chances(self, gains: np.ndarray, unit: float) -> np.ndarray:
        """`unit` is the standard deviation of the values, so that their scale does not matter."""
        return softmax(self.eta * self.rewards(gains - gains.max(), unit))


@dataclass(frozen=True)
class NoPast(Hedge):
    """No-PASt-BO: gains fade by the factor `memory` at each step, and are scaled to span 1."""

    eta: float = 4.0
    memory: float = 0.7  # type: ignore[misc]

    def rewards(self, gains: np.ndarray, unit: float) -> np.ndarray:
        span = -gains.min()
        return gains / span if span > 1e-9 * unit else 0 * gains


BY_NAME = {
    "ei": ExpectedImprovement,
    "noisy_ei": NoisyImprovement,
    "pi": ProbabilityOfImprovement,
    "lcb": ConfidenceBound,
    "thompson": Thompson,
    "hedge": Hedge,
    "no_past": NoPast,
}


def as_acquisition(given: Any) -> Acquisition | Hedge:
    """The acquisition or portfolio that a setting stands for."""
    if isinstance(given, Acquisition | Hedge):
        return given
    if not isinstance(given, str) or given not in BY_NAME:
        raise ValueError(f"an acquisition is one of {list(BY_NAME)} or an object, not {given!r}")
    return BY_NAME[given]()
