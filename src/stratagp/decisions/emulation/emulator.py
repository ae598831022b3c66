"""Building and validating an emulator of a function."""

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
from stratagp.decisions.experiments.space import Space
from stratagp.estimators.base import check_count
from stratagp.estimators.fitting.methods import fit_shallow
from stratagp.estimators.fitting.problem import Fit, Problem
from stratagp.estimators.regressor import Regressor
from stratagp.kernels import Blend, Stretched
from stratagp.likelihoods import Quiet, Warped
from stratagp.parameters import Parameter
from stratagp.registry import register

FEWEST_RUNS = 8
_WARP_COST = 6.0  # nats that a warp must gain


@register
class Emulator(Regressor):
    """A regressor for the runs of a simulator over a space. `emulate` also chooses the runs.

    It takes log dimensions on that scale, expects little noise, learns how smooth the function is,
    and warps a skewed output where the evidence is clearly higher.
    """

    def __init__(self, space: Any = None, *, random_state: Any = 0) -> None:
        self.space = space
        self.random_state = random_state

    def saved_fields(self) -> dict[str, Any]:
        return super().saved_fields() | {"space": self.space and Space.of(self.space)}

    def _fit_target(self, problem: Problem) -> Fit:
        problem = replace(problem, kernel=self._kernel(problem), likelihood=Quiet())
        fit, scales = fit_shallow(problem), problem.scales
        skew = np.mean((scales.y - scales.location) ** 3) / scales.variance**1.5
        tied = np.unique(scales.y, return_counts=True)[1].max() > max(1, len(scales.y) / 10)
        if abs(skew) < 0.75 or tied or problem.data.noise.any() or problem.progress.interrupted:
            return fit
        warped = fit_shallow(
            replace(problem, likelihood=Warped(Quiet().defaults(scales)["variance"]))
        )
        return warped if warped.objective > fit.objective + _WARP_COST else fit

    def _kernel(self, problem: Problem) -> Any:
        """A stretch is a logarithm where it is narrow, and a line where it is wide."""
        if self.space is None or problem.columns is None:
            return Blend()
        space, width = Space.of(self.space), 1e6 * (np.abs(problem.data.X).max(axis=0) + 1e-100)
        logs = {
            n: d for n, d in zip(space.names, space.dimensions, strict=True) if getattr(d, "log", 0)
        }
        for name, dimension in logs.items():
            width[list(problem.columns.get(name, ()))] = 1e-6 * dimension.low  # type: ignore[union-attr]
        fixed = Parameter(0.0, fixed=True), Parameter(width, fixed=True)
        return Stretched(Blend(), *fixed) if logs else Blend()

    @property
    def history_(self) -> pd.DataFrame:
        """Every run that `emulate` made, with NaN results for those that failed."""
        results = pd.DataFrame(self.results_, columns=self.target_names_)
        return pd.concat([Space.of(self.space).frame(self.runs_), results], axis=1)

    @property
    def validation_(self) -> pd.DataFrame:
        """Each output's scores on random runs, from before the model learned those too."""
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
    design.run(f, budget)
    X, Y = design.history.iloc[:, : len(space)], design.history.iloc[:, len(space) : -1]
    worked = design.history.iloc[:, -1].to_numpy() == ""
    held = worked & np.isin(range(len(X)), design.memory.get("random", []))

    def fit(rows: np.ndarray) -> Emulator:
        return model.fit(X[rows], Y[rows] if Y.shape[1] > 1 else Y[rows].iloc[:, 0])

    scores = np.tile([0, *[np.nan] * 4], (Y.shape[1], 1))
    if held.any():
        scores = _scores(fit(worked & ~held), X[held], Y[held], Y.var())
    fit(worked)
    model.runs_, model.results_, model.scores_ = (
        space.read_many(design.points),
        Y.to_numpy(),
        scores,
    )
    return model
