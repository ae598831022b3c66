"""A wind turbine's power curve, from uncleaned records."""

from dataclasses import replace
from typing import Any, Self

import numpy as np

from stratagp.applications.faults import fault_shares, plausible, with_faults, with_few_stops
from stratagp.applications.sigmoid import Sigmoid
from stratagp.estimators.arguments import read_targets
from stratagp.estimators.fitting.methods import fit_shallow
from stratagp.estimators.fitting.problem import Fit, Problem
from stratagp.estimators.regressor import Regressor
from stratagp.likelihoods import Gaussian, Likelihood
from stratagp.likelihoods.student_t import ScaleMixture
from stratagp.parts import robust_scales
from stratagp.predictive import Marginals, Predictive
from stratagp.registry import register

_BINS = 256  # of wind speed, in the expected energy
_PERIODS = 12  # stretches of the records, whose losses show how much those vary


@register
class PowerCurve(Regressor):
    """Power against wind speed: a sigmoid, and a GP each for its error, scatter and tail weight.

    Args:
        likelihood: The default has all three GPs. "heteroscedastic" has Gaussian scatter.
        n_inducing: Inducing points of each GP. Default: 48.
        max_iter: A ceiling on the steps of each stage of training, which also stops by itself.
        random_state: Seeds subsets and inducing points.
    """

    def __init__(
        self,
        *,
        likelihood: str | Likelihood = "heteroscedastic_student_t",
        n_inducing: int | None = None,
        max_iter: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self.likelihood = likelihood
        self.n_inducing = n_inducing
        self.max_iter = max_iter
        self.random_state = random_state

    def _codes(self, X: Any) -> np.ndarray:
        return super()._codes(_as_column(X))

    def fit(self, speed: Any, power: Any) -> Self:  # type: ignore[override]
        """Learn from records in time order and in any units.

        Those with a gap are left out, as are fault codes such as −999 or 65535.
        """
        speed, (values, names) = _as_column(speed), read_targets(power)
        if np.shape(speed)[1:] != (1,) or values.size != len(values):
            raise ValueError("PowerCurve takes one column of speeds and one of powers")
        speeds, powers = read_targets(self._table_for(speed, power))[0][:, 0], values.ravel()
        complete = ~np.isnan(speeds + powers)
        used = complete & (speeds >= 0) & plausible(speeds) & plausible(np.abs(powers))
        if not (powers[used] > 0).any():
            raise ValueError(f"no record has both a speed and a {names[0]!r} above zero")
        used &= powers > -powers[used].max()
        super().fit(speed, power, sample_weight=with_few_stops(speeds, powers, used))
        dist, powers, rated = self._normal(speeds[used]), powers[used], self.rated_
        curve, ranks = dist.mean.ravel(), dist.cdf(powers).ravel()
        windy, pairs = curve > rated / 20, np.column_stack([powers, curve])
        fractions = powers[windy] / curve[windy]
        self.shares_ = fault_shares(powers[windy] < rated / 100, ranks[windy] < 0.005, fractions)
        self.totals_ = np.array([part.sum(axis=0) for part in np.array_split(pairs, _PERIODS)])
        self.implausible_ = int(np.sum(complete & ~used))
        return self

    def _normal(self, speed: Any, latent: bool = False) -> Predictive:
        return super().predict_dist(speed, latent=latent)

    def predict_dist(  # type: ignore[override]
        self, speed: Any, *, latent: bool = False, faults: bool = True
    ) -> Predictive:
        """The distribution of a new record's power.

        Args:
            latent: Describe the curve itself.
            faults: Include stops and reduced output, as often as they were in training.
        """
        codes, (fit,) = self._codes(speed), self.fits_
        if latent or not faults or not isinstance(fit.posterior.likelihood, ScaleMixture):
            return self._normal(speed, latent)
        normal = self._marginals(fit, codes, np.zeros(len(codes)))
        return self._predictive([with_faults(normal, self.shares_, self.rated_)], len(codes))

    def summary(self) -> str:
        return (
            f"{super().summary()}\n\n"
            f"Rated power {self.rated_:.5g}, efficiency {self.efficiency_:.1%}. "
            f"Records left out as fault codes: {self.implausible_:,}."
        )

    def _fit_target(self, problem: Problem) -> Fit:
        scales = problem.scales
        mean = Sigmoid().initialise(scales)
        residual = robust_scales(scales.X, scales.y - np.asarray(mean(scales.X)))
        start = replace(scales, variance=residual.variance)
        return fit_shallow(
            replace(problem, mean=mean, given_scales=start, n_inducing=self.n_inducing or 48)
        )

    @property
    def rated_(self) -> float:
        """The highest point of the fitted curve."""
        column = self.encoder_.used[0]
        return float(self.predict(np.linspace(column.low, column.high, _BINS)).max())

    @property
    def efficiency_(self) -> float:
        """Energy in the training records as a share of the curve's: what the losses leave."""
        return float(np.divide(*self.totals_.sum(axis=0)))

    def underperforming(
        self, speed: Any, power: Any, *, level: float = 0.01, shortfall: float = 0.02
    ) -> np.ndarray:
        """Marks stops, and records under the `level` quantile and short by this share of rated."""
        dist = self._normal(speed)
        power = dist.aligned(read_targets(power)[0])
        known = ~np.isnan(self._codes(speed)).reshape(dist.shape)
        if not 0 < level < 1:
            raise ValueError(f"level must lie between 0 and 1, such as 0.01, not {level}")
        rated = self.rated_
        stopped = (power < rated / 100) & (dist.mean > rated / 20)
        return (
            known & (stopped | (dist.cdf(power) < level)) & (dist.mean - power > shortfall * rated)
        )

    def expected_energy(
        self, wind: Any, *, hours: float = 8760.0, cut_out: float = np.inf, losses: bool = True
    ) -> Predictive:
        """The energy to expect, in units of power × hours, as a distribution of shape (1,).

        Args:
            wind: A SciPy distribution such as `weibull_min(2, scale=8)`, or recorded speeds.
            cut_out: The speed above which the turbine stops.
            losses: Multiply by `efficiency_` and add its uncertainty. Without, it is the energy of
                a turbine that always follows its curve.
        """
        if hasattr(wind, "ppf"):
            wind = wind.ppf((np.arange(100_000) + 0.5) / 100_000)
        speeds = self._codes(wind)[:, 0]
        if not len(speeds := speeds[~np.isnan(speeds)]):
            raise ValueError("wind has no speeds")
        running, ends = speeds[speeds <= cut_out], (speeds.min(), min(speeds.max(), cut_out))
        counts, edges = np.histogram(running, _BINS, (min(ends), ends[1]))
        grid = np.where(
            counts, np.histogram(running, edges, weights=running)[0] / counts.clip(1), 0
        )
        weights = hours * counts / len(speeds)
        mean = weights @ self.predict(grid).ravel()
        variance = weights @ self.predict_cov(grid, latent=True).reshape(_BINS, _BINS) @ weights
        if losses:
            actual, curve = self.totals_.T
            error = np.sum((actual - self.efficiency_ * curve) ** 2) / curve.sum() ** 2
            variance = self.efficiency_**2 * variance + mean**2 * error * _PERIODS / (_PERIODS - 1)
            mean *= self.efficiency_
        moments = np.full((1, 1, 1), mean), np.full((1, 1, 1), max(variance, 1e-300))
        return Predictive([Marginals.held([Gaussian(0.0)], *moments)], (1,), ["energy"])


def _as_column(speed: Any) -> Any:
    if hasattr(speed, "to_frame"):
        return speed.to_frame()
    return speed if np.ndim(speed) == 2 else np.reshape(speed, (-1, 1))
