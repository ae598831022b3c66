"""The dimensions of a space.

A value is held as a *code*: itself, or its position among the choices. Models and searches see
the code's *place*, from 0 to 1, along which each of finitely many values has a stretch of its own.
"""

import math
import numbers
from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass
from decimal import Decimal
from typing import Any

import numpy as np

from stratagp.registry import register
from stratagp.tables.names import listed

MAX_CHOICES = 100


def is_number(value: Any) -> bool:
    return isinstance(value, numbers.Real) and not isinstance(value, bool)


@register
@dataclass(frozen=True)
class Real:
    """Any number from `low` to `high`, or with `step` one of low, low + step, ...

    With `log`, equal ratios count as equal distances.
    """

    low: Any
    high: Any
    _: KW_ONLY
    log: bool = False
    step: Any = None

    def __post_init__(self) -> None:
        if not all(is_number(end) and abs(end) <= 1e100 for end in (self.low, self.high)):
            raise ValueError(f"{self!r} needs finite numbers as its ends")
        if self.low > self.high:
            raise ValueError(f"{self!r} has its low end above its high end")
        if not isinstance(self.log, bool | np.bool_) or (self.log and self.low <= 0):
            raise ValueError(f"{self!r}: log must be true or false, and true needs ends above zero")
        if self.step is not None and not (is_number(self.step) and 0 < self.step < math.inf):
            raise ValueError(f"{self!r} needs a step above zero")

    @property
    def size(self) -> float:
        """How many values it has."""
        if self.step is None:
            return math.inf if self.high > self.low else 1
        return math.floor((self.high - self.low) / self.step + 1e-9) + 1

    @property
    def ordered(self) -> bool:
        return True

    def _scale(self, codes: Any) -> Any:
        return np.log(codes) if self.log else codes

    def _span(self) -> tuple[float, float]:
        """The start and length of the scale, with half a step beyond each end."""
        half = (self.step or 0) / 2
        end = self.low + (2 * self.size - 1) * half if half else self.high
        start = self._scale(self.low - (min(half, self.low / 2) if self.log else half))
        return start, self._scale(end) - start

    def places(self, codes: np.ndarray) -> np.ndarray:
        start, length = self._span()
        return (self._scale(codes) - start) / (length or abs(start) or 1) + 0.5 * (not length)

    def codes(self, places: np.ndarray) -> np.ndarray:
        start, length = self._span()
        codes = np.exp(start + length * places) if self.log else start + length * places
        if self.step is None:
            ends = [places <= 0, places >= 1], [self.low, self.high]
            return np.select(*ends, codes.clip(self.low, self.high))
        steps = np.round((codes - self.low) / self.step).clip(0, self.size - 1)
        return self.nth(steps)

    def nth(self, steps: np.ndarray) -> np.ndarray:
        """The codes this many steps above the lowest, as 0.3 and not 0.30000000000000004."""
        low, step = float(self.low), float(self.step or 0)
        digits = max(
            -int(Decimal(repr(each)).normalize().as_tuple().exponent) for each in (low, step)
        )
        codes = low + steps * step
        return np.minimum(np.round(codes, digits) if 0 < digits < 16 else codes, self.high)

    def value(self, code: float) -> Any:
        return float(code)

    def code(self, value: Any) -> float:
        """Of a value that was run, which may lie beyond the ends or between steps."""
        if not (is_number(value) and abs(value) <= 1e100) or (self.log and value <= 0):
            raise ValueError(f"{value!r} is not a finite number{' above zero' * self.log}")
        return float(value)


@register
@dataclass(frozen=True)
class Integer(Real):
    """A whole number from `low` to `high`, both included."""

    _: KW_ONLY
    step: Any = 1

    def __post_init__(self) -> None:
        super().__post_init__()
        settings = self.low, self.high, self.step
        if not all(is_number(each) and each % 1 == 0 and abs(each) < 2**52 for each in settings):
            raise ValueError(f"{self!r} needs whole numbers under 2**52")

    def value(self, code: float) -> Any:
        return int(code) if code % 1 == 0 else float(code)


def _same(a: Any, b: Any) -> bool:
    flags = [isinstance(each, bool | np.bool_) for each in (a, b)]
    alike = flags[0] == flags[1] and hasattr(a, "__len__") == hasattr(b, "__len__")
    return a is b or (alike and np.array_equal(np.array(a, object), np.array(b, object)))


@register
@dataclass(frozen=True)
class Categorical:
    """One of `choices`, which may be any objects. Numbers keep their order; others have none."""

    choices: Any

    def __post_init__(self) -> None:
        if isinstance(self.choices, str | set | frozenset) or not isinstance(
            self.choices, Iterable
        ):
            raise ValueError(f"choices must be a list, not {self.choices!r}")
        choices = [each.item() if isinstance(each, np.generic) else each for each in self.choices]
        if not 1 <= len(choices) <= MAX_CHOICES:
            raise ValueError(f"there must be from 1 to {MAX_CHOICES} choices, not {len(choices)}")
        if any(_same(a, b) for at, a in enumerate(choices) for b in choices[:at]):
            raise ValueError(f"a choice is given twice among {listed(choices)}")
        ordered = all(map(is_number, choices))
        object.__setattr__(self, "choices", tuple(sorted(choices) if ordered else choices))

    @property
    def size(self) -> float:
        return len(self.choices)

    @property
    def ordered(self) -> bool:
        return self.size <= 2 or all(map(is_number, self.choices))

    def places(self, codes: np.ndarray) -> np.ndarray:
        return (codes + 0.5) / self.size

    def codes(self, places: np.ndarray) -> np.ndarray:
        return np.floor(places * self.size).clip(0, self.size - 1)

    def nth(self, steps: np.ndarray) -> np.ndarray:
        return steps

    def value(self, code: float) -> Any:
        return self.choices[int(code)]

    def holds(self, value: Any) -> bool:
        return any(_same(value, choice) for choice in self.choices)

    def code(self, value: Any) -> float:
        if isinstance(value, float) and math.isnan(value) and self.holds(None):
            value = None  # as a frame has it
        if not self.holds(value):
            raise ValueError(f"{value!r} is not among the choices {listed(self.choices)}")
        return float([_same(value, choice) for choice in self.choices].index(True))


Dimension = Real | Categorical


def as_dimension(given: Any) -> Dimension:
    """From a dimension, (low, high), (low, high, "log"), a range, or a list of choices."""
    if isinstance(given, Real | Categorical):
        return given
    if isinstance(given, range) and given:
        return Integer(min(given[0], given[-1]), max(given[0], given[-1]), step=abs(given.step))
    two_numbers = isinstance(given, tuple | list) and len(given) > 1
    two_numbers = two_numbers and is_number(given[0]) and is_number(given[1])
    if two_numbers and isinstance(given, tuple) and given[2:] in ((), ("log",)):
        return Real(*given[:2], log=len(given) == 3)
    if two_numbers and isinstance(given, list) and given[2:] in ([], ["log"]):
        raise ValueError(
            f"{given} could be bounds or choices; write {tuple(given)} or Categorical({given})"
        )
    if isinstance(given, list) or (isinstance(given, tuple) and not any(map(is_number, given))):
        return Categorical(given)
    raise ValueError(
        f"{given!r} is not a dimension; give (low, high), (low, high, 'log'), a range, a list of "
        "choices, or Real, Integer or Categorical"
    )
