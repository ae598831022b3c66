"""What the estimators of dynamical systems share: reading records, and every kind of prediction."""

from typing import Any, Self

import numpy as np
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from stratagp.estimators.arguments import read_targets
from stratagp.estimators.base import Estimator, check_count
from stratagp.estimators.dynamics.reading import complete_inputs, input_table, is_several, joined
from stratagp.estimators.dynamics.records import Records
from stratagp.estimators.dynamics.running import Run
from stratagp.estimators.dynamics.widening import Widening, moments
from stratagp.estimators.encoding import Encoder
from stratagp.estimators.summary import unused_columns
from stratagp.likelihoods import Gaussian
from stratagp.models.dynamics.simulator import Simulator
from stratagp.numerics.scope import precision
from stratagp.parts import spread
from stratagp.predictive import Marginals, Predictive
from stratagp.tables.names import listed
from stratagp.training import Progress

MIN_STEPS = 20
MAX_LAGS = 100
MAX_SERIES = 100  # inputs, and likewise outputs
_HISTORY = 256  # steps kept from the end of training, for forecasts
_ROOM = 3.0  # times its training reach, within which a state is held


class Dynamics(Estimator):
    """A subclass supplies `_identify` and `_describe`."""

    lags: int | None
    input_lags: int | None
    simulator_: Simulator
    widening_: Widening
    target_names_: tuple[str, ...]
    target_shape_: tuple[int, ...]
    input_scale_: np.ndarray  # centres, then units
    output_scale_: np.ndarray
    extent_: np.ndarray  # the largest standardised size of each input, then of each output
    history_: tuple[np.ndarray, np.ndarray]
    n_steps_: int
    n_records_: int

    def _identify(self, records: Records, seed: int, progress: Progress) -> None:
        """Learn from standardised records, and set `simulator_`, `lags_` and `input_lags_`."""
        raise NotImplementedError

    def _describe(self) -> dict[str, Any]:
        raise NotImplementedError

    def _check_settings(self) -> None:
        super()._check_settings()
        check_count("lags", self.lags, MAX_LAGS)
        if self.input_lags != 0:
            check_count("input_lags", self.input_lags, MAX_LAGS)

    def _scale(self, values: np.ndarray) -> tuple[float, float]:
        """The centre and the unit of an output."""
        return values.mean(), float(spread(values))

    def fit(self, u: Any = None, y: Any = None) -> Self:
        """Learn from evenly spaced steps, in time order.

        Args:
            u: Inputs, as a series or a table; None for a series without any.
            y: Outputs, one or several, with NaN in gaps. For several records, give lists of both.
        """
        self._check_settings()
        if y is None:
            raise ValueError(
                "fit needs the outputs y; for a series without inputs, use fit(None, y)"
            )
        table, values, names, age = joined(u, y)
        Y, encoder, U = values.reshape(len(values), -1), Encoder((), False), np.empty((len(age), 0))
        if table is not None:
            encoder, codes = Encoder.learn(table, np.ones(len(Y), bool), False)
            U = complete_inputs(encoder, codes, table)
        self._check_records(U, Y, names, age)
        fitted = type(self)(**self.get_params(deep=False))  # A failed fit leaves this one whole.
        fitted.encoder_, fitted.target_names_, fitted.target_shape_ = (
            encoder,
            names,
            values.shape[1:],
        )
        fitted.input_scale_ = np.stack([U.mean(axis=0), spread(U)])
        fitted.output_scale_ = np.transpose([self._scale(each[~np.isnan(each)]) for each in Y.T])
        records = Records(
            _standard(U, fitted.input_scale_), _standard(Y, fitted.output_scale_), age
        )
        last = slice(-min(age[-1] + 1, _HISTORY), None)
        fitted.history_ = records.u[last].copy(), records.y[last].copy()
        fitted.extent_ = np.nanmax(np.abs(np.hstack([records.u, records.y])), axis=0).clip(1)
        fitted.n_steps_, fitted.n_records_ = len(age), int(np.sum(age == 0))
        fitted.widening_ = Widening()
        with self._training() as (seed, progress):
            fitted._identify(records, seed, progress)
        for name, value in vars(fitted).items():
            setattr(self, name, value)
        return self

    def _check_records(self, U: np.ndarray, Y: np.ndarray, names: Any, age: np.ndarray) -> None:
        for kind, count in (("inputs", U.shape[1]), ("outputs", Y.shape[1])):
            if count > MAX_SERIES:
                raise ValueError(f"{count} {kind} are more than the limit of {MAX_SERIES}")
        for name, count in zip(names, (~np.isnan(Y)).sum(axis=0), strict=True):
            if count < MIN_STEPS:
                raise ValueError(f"output {name!r} has {count} values; a fit needs {MIN_STEPS}")
        if age.max() < (needed := max(8, 2 * max(self.lags or 0, self.input_lags or 0))) - 1:
            raise ValueError(
                f"the longest record has {age.max() + 1} steps; these lags need {needed}"
            )

    def _inputs(self, u: Any, steps: int | None = None) -> np.ndarray:
        check_is_fitted(self)
        if not self.encoder_.columns:
            if u is not None or steps is None:
                raise ValueError(
                    "this model has no inputs: use forecast(steps), or give u=None with y"
                )
            return np.empty((steps, 0))
        if u is None or is_several(u):
            raise ValueError(
                f"give u: one record of the inputs {[c.name for c in self.encoder_.used]}"
            )
        table = input_table(u)
        if steps is not None and len(table) != steps:
            raise ValueError(f"u has {len(table)} steps, but {steps} are needed")
        return _standard(
            complete_inputs(self.encoder_, self._codes(table), table), self.input_scale_
        )

    def _outputs(self, y: Any) -> np.ndarray:
        check_is_fitted(self)
        count = len(self.target_names_)
        if y is None or np.size(y) == 0:
            return np.empty((0, count))
        values = read_targets([y] if np.ndim(y) == 0 else y, self.target_names_)[0]
        if (values := values.reshape(len(values), -1)).shape[1] != count:
            raise ValueError(
                f"got {values.shape[1]} outputs a step, but the model has {count}: give a row "
                "for each step, such as y[:1] for the first"
            )
        return _standard(values, self.output_scale_)

    def _run(self, u: np.ndarray, y: np.ndarray) -> Run:
        """States get more room as inputs or given outputs outgrow training, and as time passes."""
        sizes = np.abs(np.hstack([u, np.pad(np.nan_to_num(y), ((0, len(u) - len(y)), (0, 0)))]))
        parts = np.split(sizes / self.extent_, [u.shape[1]], axis=1)
        growth = np.column_stack([each.max(axis=1, initial=1) for each in parts])
        room = _ROOM * (1 + np.arange(len(u)) / self.n_steps_)
        return Run(self.simulator_, u, room, np.maximum.accumulate(growth))

    def _opened(self, u: Any, y_init: Any) -> tuple[np.ndarray, np.ndarray]:
        u, y = self._inputs(u), self._outputs(y_init)
        if len(y) >= len(u):
            raise ValueError(
                f"u has {len(u)} steps and y_init {len(y)}: "
                "u must cover y_init's steps and then those to simulate"
            )
        return u, y

    def _continued(self, steps: int, u: Any, y_init: Any) -> tuple[np.ndarray, np.ndarray]:
        check_count("steps", steps, 10**7, optional=False)
        future = self._inputs(u, steps)
        if y_init is None:
            return np.vstack([self.history_[0], future]), self.history_[1]
        if self.encoder_.columns:
            raise ValueError("a model with inputs needs those of y_init's steps too: use simulate")
        y = self._outputs(y_init)
        return np.empty((len(y) + steps, 0)), y

    def _mixture(self, u: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, ...]:
        return self._run(u, y).simulate(y)

    @staticmethod
    def _can_spare(records: Records, held: np.ndarray, lags: int) -> bool:
        """Whether the marked steps are enough to try a model on, and the rest to fit it."""
        kept, tried = records.take(~held), records.take(held)
        usable = (kept.seen & (kept.age >= lags)[:, None]).sum(axis=0).min()
        return bool(usable >= 20 + lags and tried.seen[tried.age >= 2].sum(axis=0).min() >= 10)

    def _tried(self, records: Records, held: np.ndarray) -> tuple[np.ndarray, ...]:
        """The errors and variances of simulating the marked steps from the outputs before them."""
        parts: list[Any] = []
        ends = np.flatnonzero(np.append(records.age[1:] == 0, True)) + 1
        for start, end in zip([0, *ends], ends, strict=False):
            rows = start + np.flatnonzero(held[start:end])
            first = max(rows[0], start + min(10, (end - start) // 3)) if len(rows) else end
            if first < end and len(parts) < 20:
                start = max(start, first - _HISTORY)
                found = self._mixture(records.u[start : rows[-1] + 1], records.y[start:first])
                mean, variance = moments(*found)
                parts.append((mean - records.y[first : rows[-1] + 1], variance))
        return tuple(map(np.concatenate, zip(*parts, strict=True)))

    def _predictive(self, means: np.ndarray, variances: np.ndarray) -> Predictive:
        centre, unit = self.output_scale_
        means, variances = centre + unit * means, unit**2 * np.maximum(variances, 1e-24)
        outputs = [
            Marginals.held([Gaussian(0.0)], means[..., [at]], variances[..., [at]])
            for at in range(len(unit))
        ]
        return Predictive(outputs, (len(means), *self.target_shape_), self.target_names_)

    def simulate(self, u: Any, y_init: Any = None) -> Predictive:
        """Free simulation: the outputs at the steps of `u` that come after those of `y_init`.

        `y_init` holds the outputs of the first steps, as many as are known, with NaN in gaps.
        """
        with precision():
            found = self._mixture(*self._opened(u, y_init))
        return self._predictive(*self.widening_(*found))

    def forecast(self, steps: int, u: Any = None, *, y_init: Any = None) -> Predictive:
        """The next `steps` outputs after the last training record, or after `y_init`.

        A model with inputs needs `u` for those steps.
        """
        with precision():
            found = self._mixture(*self._continued(steps, u, y_init))
        return self._predictive(*self.widening_(*found))

    def predict_ahead(self, u: Any, y: Any, steps: int = 1) -> Predictive:
        """Each output of a record, given the inputs and the outputs up to `steps` steps before."""
        y = self._outputs(y)
        check_count("steps", steps, len(y), optional=False)
        with precision():
            found = self._run(self._inputs(u, len(y)), y).look_ahead(y, steps)
        return self._predictive(*(found if steps == 1 else self.widening_(*found)))

    def sample(
        self,
        u: Any = None,
        n_samples: int = 1,
        *,
        y_init: Any = None,
        steps: int | None = None,
        random_state: Any = 0,
    ) -> np.ndarray:
        """Paths of what `simulate` describes, or with `steps` of what `forecast` does.

        They are (samples, steps), with a last axis for several outputs.
        """
        check_count("n_samples", n_samples, 10**5, optional=False)
        u, y = self._opened(u, y_init) if steps is None else self._continued(steps, u, y_init)
        rng = np.random.default_rng(check_random_state(random_state).randint(2**31))
        with precision():
            paths = self._run(u, y).sample(y, n_samples, rng)
            if np.any(self.widening_.factor != 1):
                mean, variance = moments(*self._run(u, y).simulate(y))
                paths = mean + (paths - mean) * self.widening_.stretch(variance)
        paths = self.output_scale_[0] + self.output_scale_[1] * paths
        return paths.reshape(n_samples, -1, *self.target_shape_)

    def summary(self) -> str:
        """What was fitted, in words."""
        check_is_fitted(self)
        inputs = ", ".join(repr(column.name) for column in self.encoder_.used) or "none"
        records = f" in {self.n_records_} records" * (self.n_records_ > 1)
        title = f"{type(self).__name__} for {listed(self.target_names_)}"
        parts = {"Inputs": inputs} | self._describe()
        lines = [f"  {label + ':':<11} {part}" for label, part in parts.items()]
        return "\n".join(
            [
                f"{title}, from {self.n_steps_:,} steps{records}",
                *lines,
                *unused_columns(self.encoder_),
            ]
        )


def _standard(values: np.ndarray, scale: np.ndarray) -> np.ndarray:
    return (values - scale[0]) / scale[1]
