"""A threshold for a stated risk, from the tail of the scores (Siffer et al., 2017)."""

import collections
import math
from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from stratagp.estimators.base import Estimator, check_count
from stratagp.estimators.coordinates import as_numbers
from stratagp.registry import register

FEWEST = 20  # scores
_TAIL, _FEWEST_PEAKS, _MOST_PEAKS = 0.02, 50, 5000
_SHORTEST_STEP = 10  # scores
_SHAPE_STD = 0.5  # of the shape's prior, which matters with few peaks


def fit_pareto(excesses: np.ndarray, exact: np.ndarray) -> tuple[float, float]:
    """Shape ξ and scale σ of a generalised Pareto. Where not `exact`, an excess is a lower bound.

    Given x = ξ / σ the best ξ is in closed form, so a search along x alone finds the peak.
    """
    top, count = excesses.max(), exact.sum()
    # 1 + x · top runs from near 0, a tail that ends at the top, to a very heavy tail.
    x = np.expm1(np.linspace(-6, math.log(top / np.median(excesses)) + 5, 240)) / top
    logs = np.log1p(x[:, None] * excesses)
    shapes = logs.sum(axis=1) / count
    fits = -count * np.log(shapes / x) - logs @ exact - (shapes / _SHAPE_STD) ** 2 / 2
    best = np.argmax(np.where(shapes > -1, fits, -np.inf))
    return float(shapes[best]), float(shapes[best] / x[best])


def check_risk(risk: Any) -> None:
    if not isinstance(risk, float) or not 0 < risk <= 0.1:
        raise ValueError(f"risk must be above 0 and at most 0.1, such as 0.001, not {risk!r}")


def _scores(given: Any) -> np.ndarray:
    scores = as_numbers(given if np.ndim(given) else np.array([given], float))
    if scores.size != len(scores):
        raise ValueError(f"scores must be one column, not of shape {scores.shape}")
    return scores.ravel()


@register
class ExtremeThreshold(Estimator):
    """Raises an alarm at scores that ordinary ones exceed with probability `risk`.

    Args:
        risk: The chance of a false alarm at each score. It may be far rarer than the scores seen.
        drift: Measure each score from the mean of this many before it, for a level that moves.
    """

    def __init__(self, risk: float = 1e-3, *, drift: int | None = None) -> None:
        self.risk = risk
        self.drift = drift

    def fit(self, scores: Any, y: None = None) -> Self:
        """Learn the tail from ordinary scores, in their order. NaN is left out."""
        check_risk(self.risk)
        check_count("drift", self.drift, 10**6)
        scores, window = (found := _scores(scores))[~np.isnan(found)], self.drift or 0
        if len(scores) < FEWEST + window:
            raise ValueError(
                f"a threshold needs {FEWEST + window} scores or more, not {len(scores)}"
            )
        self.reach_, self.recent_, self.run_ = (-math.inf, math.inf), np.zeros(0), np.zeros(0)
        if window:
            sums = np.cumsum(np.append(0, scores[:-1] - scores[0]))
            offsets = scores[window:] - scores[0] - (sums[window:] - sums[:-window]) / window
            self.reach_ = tuple(np.quantile(offsets, [_TAIL, 1 - _TAIL]).tolist())
            self.recent_ = np.full(window, np.median(scores[:window]))
            scores, self.recent_, self.run_ = self._offsets(scores)
            scores = scores[window:]
        share = min(max(_TAIL, 2 * self.risk, _FEWEST_PEAKS / len(scores)), 0.25)
        self.tail_start_ = float(np.quantile(scores, 1 - share))
        excesses = scores[scores > self.tail_start_] - self.tail_start_
        self.count_, self.peaks_, self.alarms_, self.alarmed_ = len(scores), len(excesses), 0, False
        self.fitted_count_ = len(scores)
        self.excesses_ = excesses[-_MOST_PEAKS:]
        self.exact_ = np.ones(len(self.excesses_), bool)
        self._refit()
        return self

    def _offsets(self, scores: np.ndarray) -> tuple[np.ndarray, ...]:
        """Each score less the level before it; the level's values, and the last run of extremes."""
        if not (size := len(self.recent_)):
            return scores, self.recent_, self.run_
        recent, total = collections.deque(self.recent_.tolist()), float(self.recent_.sum())
        found, (low, high), run = scores.tolist(), self.reach_, self.run_.tolist()
        for at, score in enumerate(found):
            found[at] = offset = score - (level := total / size)
            if score != score:
                continue
            # Extremes enter cut short, so the level ignores a spike. A long run of them is a step.
            recent.append(level + (kept := min(max(offset, low), high)))
            total += recent[-1] - recent.popleft()
            if run and (kept == offset or (run[-1] > level) != (offset > 0)):
                run = []
            run += [score] * (kept != offset)
            if len(run) >= max(size // 2, _SHORTEST_STEP):
                recent, run = collections.deque([float(np.median(run))] * size), []
                total = math.fsum(recent)
        return np.array(found), np.array(recent), np.array(run)

    def _refit(self) -> None:
        self.shape_, self.scale_, self.fitted_peaks_ = 0.0, 0.0, self.peaks_
        if self.exact_.any():
            self.shape_, self.scale_ = fit_pareto(self.excesses_, self.exact_)
        rarity = math.log(max(self.peaks_ / (self.risk * self.count_), 1))
        self.excess_ = self.scale_ * (
            math.expm1(self.shape_ * rarity) / self.shape_ if self.shape_ else rarity
        )

    @property
    def threshold_(self) -> float:
        """Above which the next score is an alarm."""
        level = self.recent_.mean() if len(self.recent_) else 0.0
        return float(level + self.tail_start_ + self.excess_)

    def predict(self, scores: Any) -> np.ndarray:
        """Marks the alarms among the scores that follow, and learns nothing from them."""
        check_is_fitted(self)
        return self._offsets(_scores(scores))[0] > self.tail_start_ + self.excess_

    def stream(self, scores: Any) -> np.ndarray:
        """Marks the alarms among the next scores, and learns the tail further from each in turn."""
        check_is_fitted(self)
        offsets, self.recent_, self.run_ = self._offsets(_scores(scores))
        counts, alarms = self.count_ + np.cumsum(~np.isnan(offsets)), np.zeros(len(offsets), bool)
        for at in np.flatnonzero(offsets > self.tail_start_):
            self.count_, excess = int(counts[at]), offsets[at] - self.tail_start_
            alarms[at] = alarm = excess > self.excess_
            # Left out, false alarms would cut the tail off and lower the threshold step by step.
            # So an alarm counts as "at least the threshold", unless there are too many for chance.
            follows = alarms[at - 1] if at else self.alarmed_
            if alarm and (
                follows
                or self.alarms_ > 1 + 2 * self.risk * (self.count_ - self.fitted_count_)
                or not self.excess_
            ):
                continue
            self.alarms_, self.peaks_ = self.alarms_ + int(alarm), self.peaks_ + 1
            self.excesses_ = np.append(self.excesses_[1 - _MOST_PEAKS :], min(excess, self.excess_))
            self.exact_ = np.append(self.exact_[1 - _MOST_PEAKS :], not alarm)
            if self.peaks_ - self.fitted_peaks_ >= len(self.excesses_) / 50:
                self._refit()
        self.count_, self.alarmed_ = int(counts[-1]), bool(alarms[-1])
        return alarms

    def summary(self) -> str:
        """What was fitted and what it learned, in words."""
        check_is_fitted(self)
        return (
            f"ExtremeThreshold for a risk of {self.risk:g}, from {self.count_:,} scores\n"
            f"  Threshold:  {self.threshold_:.6g}\n"
            f"  Tail:       {self.peaks_:,} peaks, shape {self.shape_:.3g}, scale {self.scale_:.3g}"
        )
