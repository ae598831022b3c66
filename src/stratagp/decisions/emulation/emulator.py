"""Building and validating an emulator of a function."""

import numbers
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from stratagp import metrics
from stratagp.decisions.emulation.active import ActiveDesign
from stratagp.decisions.emulation.sensitivity import sobol_indices
from stratagp.decisions.experiments.campaign import MAX_RUNS
from stratagp.decisions.experiments.dimensions import Categorical
from stratagp.decisions.experiments.space import Space
from stratagp.estimators.base import check_count
from stratagp.estimators.copies import MergedRows
from stratagp.estimators.fitting.methods import fit_shallow
from stratagp.estimators.fitting.problem import Fit, Problem
from stratagp.estimators.regressor import Regressor
from stratagp.kernels import Blend, Separable, Stretched
from stratagp.likelihoods import Quiet, Warped
from stratagp.models import ShallowPosterior
from stratagp.numerics.chunks import map_rows
from stratagp.parameters import Parameter
from stratagp.registry import register
from stratagp.tables import cells

FEWEST_RUNS = 8
_FOLDS, _CHECKED_ROWS = 4, 500  # With more rows, learning the parameters flatters a fit little.
_WARP_COST = 6.0  # nats that a warp must gain


def _is_skewed(problem: Problem) -> bool:
    """And without ties, on which a warp would pile up density."""
    scales = problem.scales
    skew = np.mean((scales.y - scales.location) ** 3) / scales.variance**1.5
    tied = np.unique(scales.y, return_counts=True)[1].max() > max(1, len(scales.y) / 10)
    return abs(skew) > 0.75 and not tied and not problem.data.noise.any()


def _overconfidence(problem: Problem) -> float:
    """By what factor the 95% intervals are too narrow, over folds that each learn afresh."""
    data, errors = problem.data, []
    if not 3 * _FOLDS <= len(data) <= _CHECKED_ROWS or data.noise.any():
        return 1.0
    for fold in range(_FOLDS):
        held = np.arange(len(data)) % _FOLDS == fold
        rows = MergedRows(data.take(~held), data.take(~held), np.arange(np.sum(~held)))
        posterior: Any = fit_shallow(replace(problem, rows=rows)).posterior
        mean, variance = map_rows(posterior.marginals, data.X[held])
        error = np.asarray(posterior.likelihood.link(data.y[held])) - mean
        errors.append(np.abs(error) / np.sqrt(variance + posterior.likelihood.variance))
    # Beyond a few times, a fold has found another optimum, and says little about the whole fit.
    return float(np.clip(np.quantile(np.vstack(errors), 0.95) / 1.96, 1, 4))


def _widened(fit: Any, factor: float) -> Fit:
    """With the same latent mean, and every standard deviation multiplied by the factor."""
    if factor == 1:
        return fit
    process, likelihood = fit.posterior.process, fit.posterior.likelihood
    posterior = ShallowPosterior(
        replace(likelihood, variance=likelihood.variance * factor**2),
        process.widened(factor),
    )
    reason = f"{fit.reason}; spread × {factor:.2f} by cross-validation"
    return replace(fit, posterior=posterior, reason=reason)


@register
class Emulator(Regressor):
    """A regressor for the runs of a simulator over a space. `emulate` also chooses the runs.

    It takes log dimensions on that scale, expects little noise, picks by the evidence between the
    kernels `Blend` and `Separable`, and warps a skewed output where that is clearly better.
    """

    def __init__(self, space: Any = None, *, random_state: Any = 0) -> None:
        self.space = space
        self.random_state = random_state

    def saved_fields(self) -> dict[str, Any]:
        return super().saved_fields() | {"space": self.space and Space.of(self.space)}

    def _fit_target(self, problem: Problem) -> Fit:
        bases = [Blend(), Separable()][: 1 + (problem.data.X.shape[1] > 1)]
        problems = (
            replace(problem, kernel=self._on_logs(each, problem), likelihood=Quiet())
            for each in bases
        )
        fit, problem = max(
            ((fit_shallow(each), each) for each in problems), key=lambda pair: pair[0].objective
        )
        if problem.progress.interrupted:
            return fit
        if _is_skewed(problem):
            noise = Quiet().defaults(problem.scales)["variance"]
            warping = replace(problem, likelihood=Warped(noise).settled(problem.data.y))
            if (warped := fit_shallow(warping)).objective > fit.objective + _WARP_COST:
                fit, problem = warped, warping
        return _widened(fit, _overconfidence(problem))

    def _on_logs(self, base: Any, problem: Problem) -> Any:
        """A stretch is a logarithm where it is narrow, and a line where it is wide."""
        if self.space is None or problem.columns is None:
            return base
        space, width = Space.of(self.space), 1e6 * (np.abs(problem.data.X).max(axis=0) + 1e-100)
        logs = {
            n: d for n, d in zip(space.names, space.dimensions, strict=True) if getattr(d, "log", 0)
        }
        for name, dimension in logs.items():
            width[list(problem.columns.get(name, ()))] = 1e-6 * dimension.low  # type: ignore[union-attr]
        fixed = Parameter(0.0, fixed=True), Parameter(width, fixed=True)
        return Stretched(base, *fixed) if logs else base

    def _made_by_emulate(self) -> None:
        if not hasattr(self, "scores_"):
            raise AttributeError("only an emulator from `emulate` has a history and a validation")

    def _remember_rows(self, codes: np.ndarray) -> None:
        for stale in ("runs_", "results_", "scores_"):
            self.__dict__.pop(stale, None)

    @property
    def history_(self) -> pd.DataFrame:
        """Every run that `emulate` made, with NaN results for those that failed."""
        self._made_by_emulate()
        results = pd.DataFrame(self.results_, columns=self.target_names_)
        return pd.concat([Space.of(self.space).frame(self.runs_), results], axis=1)

    @property
    def validation_(self) -> pd.DataFrame:
        """Each output's scores on random runs, from before the model learned those too."""
        self._made_by_emulate()
        return pd.DataFrame(
            self.scores_, self.target_names_, ["runs", "r2", "rmse", "log_likelihood", "coverage"]
        )

    def sobol(self, **settings: Any) -> pd.DataFrame:
        """`sobol_indices` over the emulator's own space."""
        return sobol_indices(self, self.space, **settings)

    def summary(self) -> str:
        check_is_fitted(self)
        lines = [super().summary()]
        for name, row in self.validation_.iterrows() if hasattr(self, "scores_") else ():
            lines.append(
                f"{name!r} on {row['runs']:.0f} unseen runs: R² {row['r2']:.4f}, RMSE "
                f"{row['rmse']:.3g}, {row['coverage']:.0%} inside the 95% intervals."
            )
        return "\n".join(lines)


class _Validated(ActiveDesign):
    """After `learning` runs the rest are random, so that they show the error at a typical point."""

    learning: int

    def _propose(self, random: np.random.Generator) -> np.ndarray:
        if len(self._record.points) < self.learning:
            return super()._propose(random)
        self.memory.setdefault("random", []).append(len(self._record.points))
        nowhere = np.empty((0, len(self.space)))
        return self._search(random).best(lambda X: random.random(len(X)), nowhere, climbing=False)[
            0
        ]


def _scores(model: Emulator, X: pd.DataFrame, Y: pd.DataFrame, spread: Any) -> np.ndarray:
    dist, found = model.predict_dist(X), []
    for at, variance in enumerate(spread):
        y = np.where(np.arange(Y.shape[1]) == at, Y, np.nan)
        rmse, *others = (
            f(y, dist) for f in (metrics.rmse, metrics.log_likelihood, metrics.coverage)
        )
        found.append([len(X), 1 - rmse**2 / (variance or np.inf), rmse, *others])
    return np.array(found)


def _label_columns(space: Space) -> list[str]:
    """The dimensions that a regressor will read as labels, once it is sure to tell them apart."""
    found = []
    for name, each in zip(space.names, space.dimensions, strict=True):
        if isinstance(each, Categorical) and not all(
            isinstance(c, numbers.Real) for c in each.choices
        ):
            labels = cells.labels(pd.Series(each.choices, dtype=object))
            plain = all(isinstance(c, str | numbers.Real) for c in each.choices)
            if not plain or (labels == "").any() or not labels.is_unique:
                raise ValueError(
                    f"dimension {name!r}: an emulator's choices must be numbers or words that "
                    "differ by more than case, and none may look missing; for None write 'none'"
                )
            found.append(name)
    return found


def emulate(
    f: Callable[[Any], Any],
    space: Any,
    budget: int,
    *,
    checkpoint: Any = None,
    random_state: Any = 0,
) -> Emulator:
    """Run `f` `budget` times and fit an emulator. `f` returns a number, several, or a dict of them.

    Half of the runs fill the space, an eighth validate, and the rest go where the model is least
    sure. `space` and `checkpoint` are as for `Optimizer`.
    """
    check_count("budget", budget, MAX_RUNS, optional=False)
    if budget < FEWEST_RUNS:
        raise ValueError(f"an emulator needs a budget of at least {FEWEST_RUNS} runs")
    design = _Validated(
        space, n_initial=budget // 2, checkpoint=checkpoint, random_state=random_state
    )
    space, design.learning = design.space, budget - max(2, budget // 8)
    design.learning -= max(0, budget - int(min(space.size, budget)))
    model = Emulator(space, random_state=random_state)
    labels = dict.fromkeys(_label_columns(space), "category")
    design.run(f, budget)
    X, Y = design.history.iloc[:, : len(space)], design.history.iloc[:, len(space) : -1]
    worked = design.history.iloc[:, -1].to_numpy() == ""
    held = worked & np.isin(range(len(X)), design.memory.get("random", []))

    def fit(rows: np.ndarray) -> Emulator:
        return model.fit(X[rows].astype(labels), Y[rows] if Y.shape[1] > 1 else Y[rows].iloc[:, 0])

    scores = np.tile([0, *[np.nan] * 4], (Y.shape[1], 1))
    if held.any():
        scores = _scores(fit(worked & ~held), X[held], Y[held], Y.var())
    fit(worked)
    model.runs_ = space.read_many(design.points)
    model.results_ = Y.to_numpy()
    model.scores_ = scores
    return model
