"""Minimising a function whose every evaluation is expensive."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri
from sklearn.base import clone

from stratagp.acquisitions import ExpectedImprovement, Hedge, as_acquisition
from stratagp.decisions.experiments.campaign import Campaign
from stratagp.decisions.optimisation import basins
from stratagp.decisions.optimisation.borrowed import Borrowed
from stratagp.decisions.optimisation.outlook import Outlook
from stratagp.decisions.optimisation.pareto import on_front
from stratagp.estimators.base import check_count
from stratagp.numerics.scope import one_blas_thread, precision

MAX_OBJECTIVES, MAX_CONSTRAINTS = 3, 20


@dataclass(frozen=True)
class Result:
    """The best run, or with several objectives lists of those on the Pareto front.

    For a noisy function `fun` is the posterior mean. If no run met the constraints, `feasible` is
    false and `x` is the run that came nearest.
    """

    x: Any
    fun: Any
    feasible: bool
    front: pd.DataFrame = field(repr=False)  # the same runs, as rows of `history`
    history: pd.DataFrame = field(repr=False)
    optimizer: "Optimizer" = field(repr=False)


class Optimizer(Campaign):
    """Bayesian optimisation by ask and tell.

    A result is a number, or the objectives followed by the constraints, each met at zero or less.

    Args:
        space: A list of dimensions, or a dict from their names to them. Each is (low, high),
            (low, high, "log"), a range, a list of choices, or a `Real`, `Integer` or `Categorical`.
        acquisition: "ei", "noisy_ei", "pi", "lcb", "thompson", the portfolios "hedge" and
            "no_past", or an object of `stratagp.acquisitions`. "auto" is expected improvement that
            also tries other basins once the best one is settled.
        surrogate: A stratagp regressor, fitted afresh at each step. Default: a quick exact GP.
        n_objectives: From 1 to 3.
        n_constraints: From 0 to 20.
        maximize: True, or a truth value for each objective.
        noisy: Whether runs at one point differ. Then a point may be asked for again, and the best
            is judged by posterior mean. Default: not until two runs at one point have differed.
        n_initial: Space-filling runs before the model takes over; runs that you tell count.
        checkpoint: A JSON file that is written at each ask and tell, and resumed if it exists.
    """

    def __init__(
        self,
        space: Any,
        *,
        acquisition: Any = "auto",
        surrogate: Any = None,
        n_objectives: int = 1,
        n_constraints: int = 0,
        maximize: Any = False,
        noisy: bool | None = None,
        n_initial: int | None = None,
        checkpoint: Any = None,
        random_state: Any = 0,
    ) -> None:
        check_count("n_objectives", n_objectives, MAX_OBJECTIVES, optional=False)
        check_count("n_constraints, if not 0,", n_constraints or None, MAX_CONSTRAINTS)
        if np.asarray(maximize).dtype != bool or np.shape(maximize) not in ((), (n_objectives,)):
            raise ValueError(f"maximize must be True, False, or {n_objectives} of those in a list")
        if surrogate is not None and not hasattr(surrogate, "sample_functions"):
            raise ValueError(f"surrogate must be a stratagp regressor, not {surrogate!r}")
        self.acquisition = None if acquisition == "auto" else as_acquisition(acquisition)
        if n_objectives > 1 and self.acquisition not in (None, ExpectedImprovement()):
            raise ValueError("several objectives go by expected hypervolume; leave out acquisition")
        self.surrogate = surrogate
        self.n_objectives = int(n_objectives)
        self.n_constraints = int(n_constraints)
        self.maximize, self._noisy = np.broadcast_to(maximize, n_objectives).tolist(), noisy
        self._borrowed: dict[int, tuple[int, Any]] = {}
        super().__init__(space, n_initial, random_state, checkpoint)

    def _usual_initial(self) -> int:
        return min(len(self.space) + 4, 12)

    def _problem(self) -> dict[str, Any]:
        return super()._problem() | {"n_constraints": self.n_constraints, "maximize": self.maximize}

    def _output_names(self, count: int) -> list[str]:
        if count != self.n_objectives + self.n_constraints:
            raise ValueError(
                f"a result has {count} values, but n_objectives is {self.n_objectives} and "
                f"n_constraints is {self.n_constraints}"
            )
        constraints = [f"constraint{at}" for at in range(self.n_constraints)]
        return super()._output_names(self.n_objectives) + constraints

    @property
    def signs(self) -> np.ndarray:
        """What turns each output into one that should be low."""
        return np.append(np.where(self.maximize, -1.0, 1.0), np.ones(self.n_constraints))

    @property
    def noisy(self) -> bool:
        if self._noisy is not None:
            return bool(self._noisy)
        pairs = zip(self._record.points, self._record.results, strict=True)
        runs = {(tuple(point), tuple(y)) for point, y in pairs if not isinstance(y, str)}
        return len({point for point, _ in runs}) < len(runs)

    def _taken(self) -> np.ndarray:
        repeatable = self.noisy and self._worked().any()
        return self._places()[~self._worked()] if repeatable else super()._taken()

    def _surrogates(self, keep: bool = True) -> list[Any]:
        """One for each output, from the runs that succeeded."""
        worked, found = self._worked(), []
        X, values = self.space.inputs(self._places()[worked]), self._values()[worked] * self.signs
        for at, y in enumerate(values.T):
            # A warp would change the volumes by which several objectives are weighed.
            warped = self.surrogate is None and (self.n_objectives == 1 or at >= self.n_objectives)
            model: Any = self._fitted(f"output {at}", X, y, warped, keep, self.noisy)
            if self.surrogate is not None:
                if self._borrowed.get(at, (0,))[0] != len(y):
                    self._borrowed[at] = len(y), clone(self.surrogate).fit(model.X, model.z)
                model = Borrowed(self._borrowed[at][1], model, model)
            found.append(model)
        return found

    def _judged(self, surrogates: Callable[[], list[Any]]) -> np.ndarray:
        """Each run's signed outputs as they count: measured, or under noise by posterior mean."""
        values, worked = self._values() * self.signs, self._worked()
        if self.noisy and worked.sum() > 1:
            X = self.space.inputs(self._places()[worked])
            means = [each.warp.inverse(each.marginals(X)[0]) for each in surrogates()]
            values[worked] = np.column_stack(means)
        return values

    def _eligible(self, values: np.ndarray) -> np.ndarray:
        """Marks the runs that succeeded, lie within the ranges and meet the constraints."""
        inside = self._worked() & np.all(np.abs(self._places() - 0.5) <= 0.5 + 1e-9, axis=1)
        allowed = inside if inside.any() else self._worked()
        return allowed & np.all(values[:, self.n_objectives :] <= 0, axis=1)

    def _outlook(self, random: np.random.Generator, models: list[Any]) -> Outlook:
        count, done, pending = self.n_objectives, self._places(), self._pending_places()
        awaited, hopeful = self.space.inputs(pending), np.ones(len(pending), bool)
        for each in models[count:] if len(pending) else ():
            hopeful &= each.marginals(awaited)[0] <= each.warp(0.0)
        places = np.vstack([done[self._eligible(self._judged(lambda: models))], pending[hopeful]])
        # A failed run is believed too, or the variance there would draw the search back.
        unseen = np.vstack([self.space.inputs(done[~self._worked()]), awaited])
        believers = [each.believing(unseen) for each in models]
        search = self._search(random, models[0].lengthscale)
        roles = believers[:count], believers[count:]
        return Outlook(search, *roles, self._log_success(), places, self.noisy)

    def _propose(self, random: np.random.Generator) -> np.ndarray:
        outlook = self._outlook(random, models := self._surrogates())
        if not len(outlook.places):
            return outlook.most_feasible()
        if self.n_objectives > 1:
            return outlook.widest()
        if self.acquisition is None and self.surrogate is None:
            step = len(self._record.points) + len(self._record.pending)
            return basins.choose(outlook, step, self._fitted, self.memory)
        if isinstance(self.acquisition, Hedge):
            return self._from_portfolio(self.acquisition, outlook, models[0])
        return outlook.nominee(self.acquisition or outlook.improvement())[0]

    def _from_portfolio(self, portfolio: Hedge, outlook: Outlook, model: Any) -> np.ndarray:
        labels, memory = list(map(repr, portfolio.members)), self.memory
        if memory.get("portfolio", {}).get("members") != labels:
            memory["portfolio"] = {"members": labels, "gains": [0.0] * len(labels), "rounds": []}
        book = memory["portfolio"]
        gains = np.array(book["gains"])
        for each in book["rounds"]:
            if "nominees" in each and each["point"] not in self._record.pending:
                inputs = self.space.inputs(np.array(each.pop("nominees")))
                gains = portfolio.memory * gains - model.warp.inverse(model.marginals(inputs)[0])
        book["gains"] = (gains - gains.max()).tolist()
        chances = portfolio.chances(gains, np.nanstd(self._values()[:, 0]) or 1.0)
        nominees = np.array([outlook.nominee(member)[0] for member in portfolio.members])
        chosen = nominees[outlook.search.random.choice(len(chances), p=chances)]
        run = len(self._record.points) + len(self._record.pending)
        point = self.space.codes(chosen[None])[0].tolist()
        book["rounds"].append(
            {"run": run, "point": point, "chances": chances.tolist(), "nominees": nominees.tolist()}
        )
        return chosen

    @property
    def weights(self) -> pd.DataFrame:
        """Each member's chance of being followed, for each run that a portfolio chose."""
        if (book := self.memory.get("portfolio")) is None:
            raise ValueError("no run was chosen by a portfolio; see acquisition='no_past'")
        runs = pd.Index([each["run"] for each in book["rounds"]], name="run")
        return pd.DataFrame([each["chances"] for each in book["rounds"]], runs, book["members"])

    def predict(self, X: Any, level: float = 0.95) -> pd.DataFrame:
        """The surrogate's median and interval of each output at these points, without noise."""
        if self._worked().sum() < 2 or not 0 < level < 1:
            raise ValueError("predictions need two runs with results, and a level between 0 and 1")
        inputs, columns = self.space.inputs(self.space.places(self.space.read_many(X))), {}
        with precision(), one_blas_thread:
            each = self._record.outputs, self._surrogates(keep=False), self.signs
            for name, model, sign in zip(*each, strict=True):
                (mean, std), z = model.marginals(inputs), sign * ndtri((1 + level) / 2)
                for label, offset in {"median": 0, "lower": -z, "upper": z}.items():
                    columns[name, label] = sign * model.warp.inverse(mean + offset * std)
        return pd.DataFrame(columns)

    def result(self) -> Result:
        """The best so far. Asking for it changes nothing that follows."""
        if not self._worked().any():
            raise ValueError("no run has given a result yet")
        with precision(), one_blas_thread:
            values = self._judged(lambda: self._surrogates(keep=False))
        count, history = self.n_objectives, self.history
        runs = np.flatnonzero(self._eligible(values))
        if not (feasible := bool(len(runs))):
            excess = np.maximum(values[:, count:], 0) / (np.nanstd(values[:, count:], 0) + 1e-300)
            runs = np.array([np.nanargmin(excess.sum(axis=1))])
        runs = runs[on_front(values[runs, :count])]
        runs = runs[np.sort(np.unique(self._codes()[runs], axis=0, return_index=True)[1])]
        runs = runs[np.argsort(values[runs, 0], kind="stable")][: 1 if count == 1 else None]
        x = [self.space.point(self._record.points[at]) for at in runs]
        fun = (values * self.signs)[runs, :count]
        if count == 1:
            return Result(x[0], float(fun[0, 0]), feasible, history.iloc[runs], history, self)
        return Result(x, fun, feasible, history.iloc[runs], history, self)


def minimize(f: Callable[[Any], Any], space: Any, n_calls: int = 50, **settings: Any) -> Result:
    """Minimise `f` over a space in `n_calls` runs. `settings` are those of `Optimizer`.

    `f` takes one point: a dict if the space has names, else an array, or a list if not all are
    real. A run that raises or returns NaN is recorded, and the search keeps away from it.
    """
    optimizer = Optimizer(space, **settings)
    optimizer.run(f, n_calls)
    return optimizer.result()
