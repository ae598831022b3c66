"""A record of runs that are asked for and told, which a file can keep after every step."""

import json
import re
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist
from scipy.special import log_ndtr
from sklearn.utils import check_random_state

from stratagp.decisions.experiments.designs import sobol_places
from stratagp.decisions.experiments.searching import LISTED_POINTS, Search
from stratagp.decisions.experiments.space import Space
from stratagp.decisions.experiments.surrogate import Surrogate
from stratagp.estimators.base import check_count
from stratagp.estimators.saving import replacing
from stratagp.numerics.scope import one_blas_thread, precision

MAX_RUNS = 5000
_FORMAT, _VERSION = "stratagp runs", 1


class ExhaustedError(ValueError):
    """Every point of a finite space has been asked for."""


@dataclass
class Record:
    """All that changes as a campaign goes on, in the types of JSON. Points are codes."""

    seed: int
    points: list[list[float]] = field(default_factory=list)
    results: list[list[float] | str] = field(default_factory=list)  # or why the run failed
    pending: list[list[float]] = field(default_factory=list)
    outputs: list[str] = field(default_factory=list)  # their names, once a run has shown them
    memory: dict[str, Any] = field(default_factory=dict)  # what a subclass learns from step to step


def _plain(value: Any) -> Any:
    """A choice as text, without the address that would differ in another process."""
    return value.item() if isinstance(value, np.generic) else re.sub(r" at 0x\w+", "", repr(value))


class Campaign:
    """Ask and tell. A subclass chooses the points that follow the initial design, in `_propose`."""

    def __init__(
        self, space: Any, n_initial: int | None, random_state: Any, checkpoint: Any
    ) -> None:
        self.space = Space.of(space)
        check_count("n_initial", n_initial, MAX_RUNS)
        self.n_initial = n_initial or self._usual_initial()
        self.checkpoint = None if checkpoint is None else Path(checkpoint)
        self._record = Record(int(check_random_state(random_state).randint(2**31)))
        self._known_places = np.empty((0, len(self.space)))
        if self.checkpoint and self.checkpoint.exists():
            self._resume(self.checkpoint)
        self._save()

    def _usual_initial(self) -> int:
        raise NotImplementedError

    def _propose(self, random: np.random.Generator) -> np.ndarray:
        """The place of the next run, once two have succeeded."""
        raise NotImplementedError

    def _initial_place(self, count: int) -> np.ndarray:
        return sobol_places(len(self.space), count + 1, self._record.seed)[-1]

    def _problem(self) -> dict[str, Any]:
        """What a file must agree on before its runs are taken up."""
        pairs = zip(self.space.names, self.space.dimensions, strict=True)
        space = [{"name": name, "kind": type(each).__name__, **vars(each)} for name, each in pairs]
        return {"space": space}

    def _save(self) -> None:
        if self.checkpoint:
            head = {"format": _FORMAT, "version": _VERSION, "problem": self._problem()}
            with replacing(self.checkpoint) as temporary:
                temporary.write_text(json.dumps(head | vars(self._record), default=_plain), "utf-8")

    def _resume(self, path: Path) -> None:
        try:
            saved = json.loads(path.read_text("utf-8"))
            form, version, problem = map(saved.pop, ("format", "version", "problem"))
            if (form, version) != (_FORMAT, _VERSION):
                raise ValueError(f"its format is {form!r}, version {version}")
            record, ours = Record(**saved), json.loads(json.dumps(self._problem(), default=_plain))
            differing = [name for name in ours if problem.get(name) != ours[name]]
            if not differing:
                self._record = record
                np.column_stack([self._places(), self._values()]), self._pending_places()
        except (ValueError, TypeError, LookupError, AttributeError) as error:
            raise ValueError(f"{path}: not a checkpoint of runs, or damaged ({error})") from None
        if differing:
            raise ValueError(f"{path} holds runs with another {differing[0]}; name another file")

    def _codes(self, points: Any = None) -> np.ndarray:
        points = self._record.points if points is None else points
        return np.array(points, float).reshape(len(points), len(self.space))

    def _places(self) -> np.ndarray:
        if len(self._known_places) != len(self._record.points):  # Runs are only ever added.
            self._known_places = self.space.places(self._codes())
        return self._known_places

    def _pending_places(self) -> np.ndarray:
        codes = self._codes(self._record.pending)
        return self.space.places(codes) if len(codes) else codes

    def _values(self) -> np.ndarray:
        """(runs, outputs), with NaN for a run that failed."""
        blank = [np.nan] * len(self._record.outputs or [0])
        rows = [blank if isinstance(each, str) else each for each in self._record.results]
        return np.array(rows, float).reshape(len(rows), len(blank))

    def _worked(self) -> np.ndarray:
        return np.array([not isinstance(each, str) for each in self._record.results], bool)

    def _taken(self) -> np.ndarray:
        """The places that must not be asked for."""
        return np.vstack([self._places(), self._pending_places()])

    def _search(self, random: np.random.Generator, lengthscale: Any = 1.0) -> Search:
        lengthscale = np.broadcast_to(lengthscale, self.space.owners.shape)
        return Search(self.space, random, self._taken(), lengthscale)

    def _fitted(
        self,
        name: str,
        X: np.ndarray,
        y: np.ndarray,
        warped: bool,
        keep: bool = True,
        noisy: bool = False,
    ) -> Surrogate:
        """A surrogate that is learned again as the runs grow. Without `keep` it leaves no trace."""
        last = self.memory.get(name, {"rows": 0, "theta": None})
        patience = min(len(y) // 12, 1 + len(y) // 32)
        if last["theta"] and 0 <= len(y) - last["rows"] <= patience:
            return Surrogate.given(np.array(last["theta"]), X, y)
        afresh = (len(y) ** 2).bit_length() > (last["rows"] ** 2).bit_length()  # at each factor √2
        surrogate = Surrogate.fit(X, y, last["theta"], warped=warped, afresh=afresh, noisy=noisy)
        if keep:
            self.memory[name] = {"rows": len(y), "theta": surrogate.theta.tolist()}
        return surrogate

    def _log_success(self) -> Callable[[np.ndarray], Any]:
        """The log probability that a run at some inputs gives a result."""
        worked = self._worked()
        if worked.all():
            return lambda X: 0.0
        runs = self.space.inputs(self._places())
        model = self._fitted("failure", runs, 1.0 * worked, False)
        edge, unit = model.warp(0.5), model.lengthscale

        def log_chance(X: np.ndarray) -> np.ndarray:
            # Between failures a GP returns to its mean, so a point must also be about twice as far
            # from the nearest failure as from the nearest success.
            mean, std = model.marginals(X)
            squares = cdist(X / unit, runs / unit, "sqeuclidean") + 1e-30
            odds = np.log(squares[:, ~worked].min(axis=1) / squares[:, worked].min(axis=1))
            return log_ndtr((mean - edge) / std) + log_ndtr(3 * (odds - 1.5))

        return log_chance

    @property
    def memory(self) -> dict[str, Any]:
        """What has been learned from step to step, such as the surrogates' parameters."""
        return self._record.memory

    @memory.setter
    def memory(self, memory: dict[str, Any]) -> None:
        self._record.memory = memory

    @property
    def points(self) -> list[Any]:
        """Those that have been told, in order."""
        return [self.space.point(codes) for codes in self._record.points]

    @property
    def pending(self) -> list[Any]:
        """The points that were asked for and not yet told."""
        return [self.space.point(codes) for codes in self._record.pending]

    @property
    def exhausted(self) -> bool:
        """Whether no point is left to ask for."""
        if self.space.size > LISTED_POINTS or self.space.size > len(self._taken()):
            return False
        return not self._search(np.random.default_rng()).is_new(self.space.everywhere()).any()

    @property
    def history(self) -> pd.DataFrame:
        """A row for each run: its point, its results, and under "error" why it has none."""
        results = pd.DataFrame(self._values(), columns=self._record.outputs or ["value"])
        results["error"] = [each if isinstance(each, str) else "" for each in self._record.results]
        return pd.concat([self.space.frame(self._codes()), results], axis=1)

    def _next_place(self) -> np.ndarray:
        record = self._record
        count = len(record.points) + len(record.pending)
        if count >= MAX_RUNS:
            raise ValueError(f"{MAX_RUNS:,} runs are the limit")
        random = np.random.default_rng([record.seed, count])
        if count >= self.n_initial and self._worked().sum() >= 2:
            with precision(), one_blas_thread:
                return self._propose(random)
        place = self.space.snapped(self._initial_place(count)[None])
        search = self._search(random)
        if search.is_new(place)[0]:
            return place[0]
        return search.best(lambda X: random.random(len(X)), place[:0])[0]

    def ask(self, n: int | None = None) -> Any:
        """The next point to run, or a list of `n`. Each allows for those still pending.

        Where a finite space runs out the list is shorter, and one point raises `ExhaustedError`.
        """
        check_count("n", n, MAX_RUNS)
        if n is None and self.exhausted:
            raise ExhaustedError(f"all {self.space.size:,.0f} points have been asked for")
        before = len(pending := self._record.pending)
        try:
            while len(pending) < before + (n or 1) and not self.exhausted:
                pending.append(self.space.codes(self._next_place()[None])[0].tolist())
        except BaseException:
            del pending[before:]  # Nobody has received them.
            raise
        self._save()
        points = [self.space.point(codes) for codes in pending[before:]]
        return points if n else points[0]

    def add_pending(self, x: Any) -> None:
        """Note runs that are under way and were not asked for here: one point, or several."""
        self._record.pending += self.space.read_many([x] if self.space.is_point(x) else x).tolist()
        self._save()

    def _output_names(self, count: int) -> list[str]:
        return ["value"] if count == 1 else [f"value{at}" for at in range(count)]

    def _read_result(self, y: Any) -> list[float] | str:
        """The outputs in their order, or why the run counts as failed."""
        if isinstance(y, BaseException):
            return f"{type(y).__name__}: {y}"[:500]
        if y is None or y is pd.NA:
            return "no value"
        names: list[str] = []
        record, listed = self._record, y
        if isinstance(y, Mapping) or (
            isinstance(y, pd.Series) and y.index.inferred_type == "string"
        ):
            y = {str(name): value for name, value in y.items()}
            names = record.outputs or self._output_names(len(y))
            if set(y) != set(names) and record.outputs:
                raise ValueError(f"a result has the names {list(y)}, but earlier ones had {names}")
            names = names if set(y) == set(names) else list(y)
            listed = [y[name] for name in names]
        try:
            if np.asarray(listed).dtype.kind in "cUS" or not np.size(listed):
                raise TypeError
            values = np.ravel(np.array(listed, float))
        except (TypeError, ValueError):
            raise ValueError(f"a result must be a number or several, not {y!r}") from None
        if not np.all(np.abs(values) <= 1e100):
            beyond = ", beyond the limit of 1e100" * bool(np.isfinite(values).all())
            return f"returned {', '.join(map(str, values))}{beyond}"
        usual = self._output_names(len(values))
        if len(values) != len(outputs := record.outputs or names or usual):
            raise ValueError(f"a result has {len(values)} values, but needs {len(outputs)}")
        record.outputs = outputs
        return values.tolist()

    def tell(self, x: Any, y: Any) -> None:
        """Record one run, or several. NaN, None or an exception in place of y is a failed run.

        The point need not be one that was asked for.
        """
        one = self.space.is_point(x)
        points = self.space.read_many([x] if one else x)
        given = [y] if one else y.to_dict("records") if isinstance(y, pd.DataFrame) else y
        if not hasattr(given, "__len__") or len(given) != len(points):
            raise ValueError(f"there are {len(points)} points, but not as many results")
        if len(self._record.points) + len(points) > MAX_RUNS:
            raise ValueError(f"{MAX_RUNS:,} runs are the limit")
        results = list(map(self._read_result, given))
        slack = [0.01 if each.size == np.inf else 1e-12 for each in self.space.dimensions]
        for codes, result in zip(points, results, strict=True):
            # A run is often made at rounded values, and still answers the point that was asked.
            apart = np.max(
                np.abs(self._pending_places() - self.space.places(codes[None])) / slack, 1
            )
            self._record.points.append(codes.tolist())
            self._record.results.append(result)
            if np.any(apart < 1):
                del self._record.pending[apart.argmin()]
        self._save()

    def run(self, f: Callable[[Any], Any], n_calls: int) -> None:
        """Call `f` until there are `n_calls` runs in all, starting with any that are pending."""
        record, failure = self._record, None
        check_count("n_calls", n_calls, MAX_RUNS, optional=False)
        if not callable(f):
            raise ValueError(f"the first argument must be a function, not {f!r}")
        try:
            while len(record.points) < n_calls and (record.pending or not self.exhausted):
                if not record.pending:
                    self.ask()
                try:
                    y = f(self.space.point(record.pending[0]))
                except Exception as error:
                    y, failure = error, failure or error
                self.tell(self.space.point(record.pending[0]), y)
        except KeyboardInterrupt:
            if not self._worked().any():
                raise
            warnings.warn("Interrupted; the runs so far are kept.", stacklevel=3)
        if reasons := [each for each in record.results if isinstance(each, str)]:
            told = f"{len(reasons)} of {len(record.results)} runs failed; the first: {reasons[0]}"
            if not self._worked().any():
                raise ValueError(told) from failure
            warnings.warn(told, stacklevel=3)
