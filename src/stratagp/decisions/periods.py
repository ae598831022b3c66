"""The periods of a series, found in its spectrum."""

import numpy as np

from stratagp.kernels.periodic import periodogram

_CALENDAR = 1.0, 7.0, 365.25, 12.0, 24.0, 168.0  # in days, years, months or hours
_HARMONICS = 6


def _strongest(x: np.ndarray, y: np.ndarray) -> float | None:
    """The highest peak among those that stand out, since red noise is high but has no peaks."""
    frequencies, amplitudes = periodogram(x, y)
    untried, width = amplitudes.copy(), 1.5 / np.ptp(x)
    # Noise's amplitude exceeds r times its median with probability 2^(−r²), at each frequency.
    needed = np.sqrt(np.log2(500 * len(x)))
    for _ in range(12):
        if untried.max(initial=0) <= 1e-9 * np.std(y):
            break
        f = frequencies[at := np.argmax(untried)]
        apart = np.abs(frequencies - f)
        near = (apart > width) & (apart < max(f / 2, 5 * width))
        sides = [amplitudes[near & side] for side in (frequencies < f, frequencies > f)]
        floor = max((np.median(side) for side in sides if len(side)), default=np.inf)
        if f >= 2 * width and amplitudes[at] > needed * floor:
            return float(1 / f)
        untried[apart < max(f / 4, width)] = 0
    return None


def _without(period: float, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    angles = 2 * np.pi * np.outer((x - x.min()) / period, np.arange(1, _HARMONICS + 1))
    trend = np.vander((x - x.mean()) / x.std(), 4)
    basis = np.hstack([np.cos(angles), np.sin(angles), trend])
    return y - basis @ np.linalg.lstsq(basis, y)[0]


def find_periods(x: np.ndarray, y: np.ndarray, most: int = 2) -> list[float]:
    """Strongest first. One that the record cannot tell from a calendar's is set to that."""
    found: list[float] = []
    order = np.argsort(x, kind="stable")[-(2**17) :]
    x, y = x[order], y[order]
    while len(found) < most and (period := _strongest(x, y)):
        blur = min(0.03, 0.3 * period / np.ptp(x))
        period = next((each for each in _CALENDAR if abs(period / each - 1) < blur), period)
        # Near an earlier period or one of its harmonics, a peak is that wave changing its shape.
        if any(
            abs(old / period - round(old / period)) < 0.1 and period < 1.1 * old for old in found
        ):
            break
        found.append(period)
        y = _without(period, x, y)
    return found
