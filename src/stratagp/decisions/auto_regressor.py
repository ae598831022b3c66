"""Regression that chooses its own model."""

import functools
import numbers
from dataclasses import dataclass, replace
from typing import Any, Self

import jax
import numpy as np
import pandas as pd
from scipy.special import ndtr
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from stratagp.decisions import candidates
from stratagp.decisions.drift import Drift
from stratagp.decisions.explanation import explain
from stratagp.decisions.periods import find_periods
from stratagp.decisions.search import Search, Verdict
from stratagp.decisions.stacking import together, voice
from stratagp.decisions.validation import Validation, group_numbers, places, time_column, units
from stratagp.estimators.base import check_count
from stratagp.estimators.encoding import Encoder
from stratagp.estimators.fitting.methods import fit_shallow
from stratagp.estimators.fitting.problem import Fit, Problem
from stratagp.estimators.prediction import latent_mixture
from stratagp.estimators.regressor import Regressor
from stratagp.numerics.linalg import covariance_root
from stratagp.numerics.scope import precision
from stratagp.predictive import Marginals, Predictive
from stratagp.registry import register

FEWEST_ROWS = 20  # With fewer, held-out scores would choose at random.


@register
@dataclass(frozen=True)
class StackedFit(Fit):
    """`posterior` is that of the member with the largest share."""

    others: tuple[Fit | None, ...] = ()  # None stands for that member, which is saved only once.
    stacking: Any = None
    verdicts: tuple[Verdict, ...] = ()  # of every candidate, then of the stack
    validation: str = ""
    notes: tuple[str, ...] = ()
    clock_acted: bool = False
    drift: Drift | None = None
    one_row = None  # `posterior` alone is not the answer.

    @property
    def members(self) -> list[Fit]:
        return [each or self for each in self.others]


def _stacked(
    problem: Problem, search: Search, shape: candidates.Shape, budget: float
) -> StackedFit:
    planned, dear = candidates.plan(shape, budget)
    late = [each.words for each in search.run(planned)]
    stacking, kept, overall = search.stack()
    members = [search.final(search.trials[at], shape.refits) for at in np.flatnonzero(kept)]
    if stacking.warp is not None:
        stacking = replace(stacking, warp=members[stacking.warped].posterior.likelihood)
    shares = np.zeros(len(kept))
    shares[kept] = stacking.shares
    verdicts = [
        replace(trial.verdict, share=float(share), kept=bool(keep))
        for trial, share, keep in zip(search.trials, shares, kept, strict=True)
    ]
    late += search.not_refitted
    clock = bool(late) and not problem.progress.interrupted
    lists = {
        f"Not tried within a budget of {budget:g} s": [each.words for each in dear],
        f"{'The clock' if clock else 'Ctrl-C'} stopped the search before": late,
        "Could not be fitted": search.failures,
    }
    notes = tuple(f"{title}: {'; '.join(items)}." for title, items in lists.items() if items)
    drift = None
    if shape.refits and shape.time is not None:
        errors = search.held.y[:, 0] - sum(
            share * trial.voice.mean for share, trial in zip(shares, search.trials, strict=True)
        )
        drift = Drift.of(problem.data, shape.time, search.validation, errors)
    first = members[int(np.argmax(stacking.shares))]
    lead = replace(
        first,
        method="stack",
        reason=f"{len(members)} of {len(verdicts)} models tried",
        rows=len(problem.data),
        relevance=stacking.shares @ np.array([each.relevance for each in members]),
        origin=None,
    )
    return StackedFit(
        **vars(lead),
        others=tuple(None if each is first else each for each in members),
        stacking=stacking,
        verdicts=(*verdicts, overall),
        validation=search.validation.words,
        notes=notes,
        clock_acted=clock,
        drift=drift,
    )


def _mixture(
    fit: StackedFit, encoder: Encoder, codes: Any, noise: Any, errors: Any, latent: bool, rows: Any
) -> tuple[np.ndarray, ...]:
    errors, voices = None if errors is None else errors[rows], []
    for member in fit.members:
        mixture = latent_mixture(member.posterior, encoder, codes[rows], errors)
        voices.append(voice(member.posterior.likelihoods, mixture, noise[rows], latent))
    floors = fit.drift.floors(encoder.inputs(codes[rows])) if fit.drift else (0.0, 0.0)
    return fit.stacking.mixture(together(voices), latent, floors=floors)


@register
class AutoRegressor(Regressor):
    """Tries kernels, warps, noise models, methods and depth, and stacks those that predict best.

    Args:
        time_budget: Seconds on two ordinary cores, for all targets together. It sets a plan that
            is the same on every machine. The clock stops only a search that is a quarter over.
        time: The column that makes the table a series, which is validated by forecasting. "auto"
            looks for one, and None says that there is none.
        random_state: Seeds the folds and each model.
    """

    def __init__(
        self, time_budget: float = 60, *, time: Any = "auto", random_state: Any = 0
    ) -> None:
        self.time_budget = time_budget
        self.time = time
        self.random_state = random_state

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        noise_variance: Any = None,
        *,
        groups: Any = None,
    ) -> Self:
        """Learn from an array or a raw data frame, as every regressor does.

        Args:
            groups: A label for each row, such as its patient. Validation keeps each group in one
                fold, so the model is chosen for predicting new groups.
        """
        return self._fit(X, y, sample_weight, noise_variance, groups=groups)

    def _check_settings(self) -> None:
        super()._check_settings()
        if not (isinstance(self.time_budget, numbers.Real) and float(self.time_budget) > 0):
            raise ValueError(f"time_budget must be a positive number, not {self.time_budget!r}")

    def _fit_targets(self, encoder: Encoder, codes: np.ndarray, *given: Any, **more: Any) -> Any:
        at = time_column(encoder, codes, self.time)
        more["time"] = None if at is None else encoder.positions[encoder.used[at].name][0]
        more["groups"] = group_numbers(more["groups"], len(codes))
        more["budget"] = self.time_budget / given[3].shape[1]
        if at is not None and more["groups"] is None:  # A series has no place for these rows.
            given = (*given[:4], given[4] * ~np.isnan(codes[:, [at]]), *given[5:])
        return super()._fit_targets(encoder, codes, *given, **more)

    def _fit_target(self, problem: Problem, *, groups: Any, time: int | None, budget: float) -> Fit:  # type: ignore[override]
        data, origin = problem.data, problem.rows.origin
        # New groups are not a later time, so a series counts as one only without them.
        in_time, used = time is not None and groups is None, origin >= 0
        unit = units(data.X) if groups is None else units(data.X, origin[used], groups[used])
        place = places(unit, data.X[:, time] if in_time else None, problem.seed)
        validation = Validation.of(place, in_time)
        if groups is not None and not validation.held:
            raise ValueError(
                "groups, with equal rows, link all rows together; none can be held out"
            )
        if len(data) < FEWEST_ROWS or not validation.held or np.ptp(data.y) == 0:
            return replace(fit_shallow(problem), reason="too few rows or values to compare models")
        periods = () if time is None else find_periods(data.X[:, time], data.y[:, 0])
        sizes = len(data), data.X.shape[1], len(validation.held)
        shape = candidates.Shape(*sizes, in_time, time, tuple(periods), bool(data.noise.any()))
        return _stacked(problem, Search(problem, validation, budget), shape, budget)

    @property
    def trials_(self) -> Any:
        """A frame with each candidate's held-out scores and its share, and last the stack's."""
        return self._each(lambda fit: pd.DataFrame(map(vars, getattr(fit, "verdicts", ()))))

    @property
    def clock_acted_(self) -> bool:
        """Whether the safety stop cut the plan short, so that another run may differ."""
        return any(getattr(fit, "clock_acted", False) for fit in self.fits_)

    def _output(
        self, fit: Fit, codes: np.ndarray, noise: Any, errors: Any, latent: bool
    ) -> Marginals:
        if not isinstance(fit, StackedFit):
            return super()._output(fit, codes, noise, errors, latent)
        if noise.any() and fit.stacking.warp is not None:
            raise ValueError("noise_variance does not apply, since a warped target was chosen")
        mixture = functools.partial(_mixture, fit, self.encoder_, codes, noise, errors, latent)
        return Marginals(fit.stacking.likelihoods, mixture, len(fit.stacking.of_components))

    def _correlations(self, X: Any, latent: bool) -> tuple[Predictive, list[np.ndarray]]:
        """The marginals, and for each target the members' average correlation between rows."""
        inputs, dist = self._joint_rows(X)[0], self.predict_dist(X, latent=True)
        whole, found = dist if latent else self.predict_dist(X), []
        kept = (dist.std / whole.std).reshape(len(inputs), -1).clip(max=1)
        for fit, share in zip(self.fits_, kept.T, strict=True):
            total = np.zeros((len(inputs),) * 2)
            for member, weight in zip(*_members(fit), strict=True):
                covariance = np.asarray(member.posterior.joint(inputs)[1][0])
                std = np.sqrt(np.maximum(np.diag(covariance), 1e-300)) / share
                total += weight * (covariance / std / std[:, None]).clip(-1, 1)
            np.fill_diagonal(total, 1)
            found.append(total)
        return whole, found

    def predict_cov(self, X: Any, *, latent: bool = False) -> np.ndarray:
        dist, correlations = self._correlations(X, latent)
        pairs = zip(dist.std.reshape(len(dist), -1).T, correlations, strict=True)
        return self._shaped([std[:, None] * each * std for std, each in pairs])

    def sample(
        self,
        X: Any,
        n_samples: int = 1,
        *,
        latent: bool = False,
        prior: bool = False,
        random_state: Any = 0,
    ) -> np.ndarray:
        """Joint draws with the stack's marginals. Those from the prior are the lead member's."""
        if prior:
            return super().sample(
                X, n_samples, latent=latent, prior=True, random_state=random_state
            )
        check_count("n_samples", n_samples, 10**6, optional=False)
        (dist, correlations), rng = self._correlations(X, latent), check_random_state(random_state)
        with precision():
            roots = [np.asarray(jax.jit(covariance_root)(each)) for each in correlations]
        ranks = self._shaped([ndtr(rng.normal(size=(n_samples, len(dist))) @ L.T) for L in roots])
        return np.array([dist.quantile(each) for each in ranks.clip(1e-12, 1 - 1e-12)])

    def summary(self) -> str:
        """What was tried, what was chosen and why, in words."""
        check_is_fitted(self)
        stories = [
            explain(name, fit.verdicts, fit.validation, fit.notes)
            for name, fit in zip(self.target_names_, self.fits_, strict=True)
            if isinstance(fit, StackedFit)
        ]
        return "\n\n".join([*stories, super().summary()])


def _members(fit: Fit) -> tuple[Any, Any]:
    return (fit.members, fit.stacking.shares) if isinstance(fit, StackedFit) else ([fit], [1.0])
