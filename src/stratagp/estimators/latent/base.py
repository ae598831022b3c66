"""What the latent estimators share: reading views, and beliefs about rows in the user's terms."""

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import check_array, check_random_state
from sklearn.utils.validation import check_is_fitted

from stratagp.estimators.base import Estimator, check_count
from stratagp.estimators.latent.distributed import SpreadRows
from stratagp.estimators.latent.fitting import LatentFit, fit_latent
from stratagp.estimators.latent.inference import in_chunks
from stratagp.estimators.latent.new_rows import along, beliefs, complete, put
from stratagp.estimators.latent.start import LatentProblem
from stratagp.estimators.latent.timeline import Timeline
from stratagp.estimators.latent.view import View
from stratagp.estimators.summary import unused_columns
from stratagp.kernels import RBF, Kernel
from stratagp.layers import Normals, Process
from stratagp.layers.rules import choose_rule
from stratagp.models.latent.gplvm import LatentPosterior, Latents
from stratagp.numerics.scope import precision
from stratagp.parameters import unstacked

MAX_DIMENSIONS = 100
MAX_FRAMES = 20_000


class LatentEstimator(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Estimator):
    choices: ClassVar[dict[str, Sequence[str]]] = {
        "scale": ("auto", "columns", "common"),
        "method": ("auto", "collapsed", "minibatch"),
    }
    views_: tuple[View, ...]
    fit_: LatentFit

    def _part(self, name: str) -> Any:
        given = getattr(self, name)
        return RBF() if name == "kernel" and given is None else given

    def _check_settings(self) -> None:
        super()._check_settings()
        settings = self.get_params(deep=False)
        check_count("n_components", settings["n_components"], MAX_DIMENSIONS)
        check_count("n_inducing", settings["n_inducing"], 1000)
        for name in ("kernel", "dynamics"):
            if not isinstance(kernel := settings.get(name), Kernel | None):
                raise ValueError(
                    f"{name} must be a kernel such as stratagp.kernels.RBF(), not {kernel!r}"
                )
        choose_rule(settings["rule"], RBF(), 1)

    def _learn(
        self,
        tables: Sequence[Any],
        depth: int | None = 1,
        prune: bool = False,
        when: Any = None,
        pieces: Any = None,
    ) -> None:
        """`when` holds times and sequences. `pieces` are shards of which the table is a sample."""
        self._check_settings()
        get = self.get_params(deep=False).get
        views, Ys = zip(*(View.learn(table, get("scale")) for table in tables), strict=True)
        if len(rows := {len(Y) for Y in Ys}) > 1:
            raise ValueError(f"the views must have the same rows, but have {[len(Y) for Y in Ys]}")
        used = ~np.isnan(np.hstack(Ys)).all(axis=1)
        if used.sum() < 2:
            raise ValueError(f"a latent space needs 2 rows with values; got {used.sum()} sample")
        timeline = Timeline.of(len(used), *when) if when else None
        if timeline and max(rows) > MAX_FRAMES:
            raise ValueError(
                f"{max(rows):,} frames are over the limit of {MAX_FRAMES:,}; thin them out"
            )
        spread = pieces and SpreadRows(pieces, views[0], get("max_iter"))
        with self._training() as (seed, progress):
            settings = get("n_components"), get("kernel"), get("rule"), get("bayesian", True)
            limits = get("n_inducing"), get("max_iter"), seed, progress
            dynamics = timeline and timeline.take(used), get("dynamics")
            problem = LatentProblem([Y[used] for Y in Ys], *settings, *limits, *dynamics)
            fit = fit_latent(
                problem, depth, prune, get("method", "auto"), get("recognition", False), spread
            )
        stretch = sum(view.log_stretch(Y).sum() for view, Y in zip(views, Ys, strict=True))
        self.views_, self.fit_, self.log_stretch_ = (
            views,
            fit,
            float(spread.log_stretch if spread else stretch),
        )
        self.used_rows_, self.timeline_ = used, timeline
        self.n_rows_ = spread.rows if spread else int(used.sum())

    @property
    def encoder_(self) -> Any:  # type: ignore[override]
        return self.views_[0].encoder

    @property
    def method_(self) -> str:
        return self.fit_.method

    @property
    def posterior_(self) -> LatentPosterior:
        """The core posterior, which deals in standardised columns and unsorted dimensions."""
        return self.fit_.posterior

    @property
    def objective_(self) -> float:
        """The bound on the log evidence, in the data's units."""
        return self.fit_.objective - self.log_stretch_

    @property
    def n_iter_(self) -> int:
        return self.fit_.steps

    def _order(self, layer: int = 0) -> np.ndarray:
        """A layer's dimensions, most relevant first."""
        check_is_fitted(self)
        depth = len(self.fit_.relevance[0])
        if not isinstance(layer, int | np.integer) or not 0 <= layer < depth:
            raise ValueError(f"layer must be from 0, the top, to {depth - 1}, not {layer!r}")
        views = self.fit_.relevance[: 1 if layer else None]
        return np.argsort(-np.max([view[layer] for view in views], axis=0), kind="stable")

    @property
    def _n_features_out(self) -> int:
        return self.fit_.top.mean.shape[1]

    @property
    def relevance_(self) -> np.ndarray:
        """How far a standardised column moves, for one standard deviation of each dimension."""
        return self.fit_.relevance[0][0][self._order()]

    @property
    def n_active_(self) -> int:
        """The number of dimensions in use."""
        return int(np.any([self.fit_.active(v, 0) for v in range(len(self.views_))], axis=0).sum())

    def _training_rows(self) -> Normals:
        if self.method_ == "distributed":
            raise AttributeError("the rows' latent values stayed on the workers; use transform")
        shape = len(self.used_rows_), self._n_features_out
        x = Normals(np.zeros(shape), np.ones(shape))
        if self.fit_.motion and self.timeline_ and not self.used_rows_.all():
            x = along(self.fit_.motion, self.timeline_)
        put(x, self.used_rows_, self.fit_.top)
        return x

    @property
    def embedding_(self) -> np.ndarray:
        """The latent means of the training rows."""
        return self._shown(self._training_rows(), False)

    @property
    def embedding_std_(self) -> np.ndarray:
        return self._shown(self._training_rows(), True)[1]

    def _shown(self, x: Normals, return_std: bool, layer: int = 0) -> Any:
        order, bayesian = self._order(layer), getattr(self, "bayesian", True)
        mean, std = x.mean[:, order], np.sqrt(x.variance[:, order]) * bayesian
        return (mean, std) if return_std else mean

    def _given(self, Z: Any, std: Any = None, layer: int = 0) -> Normals:
        """The user's latent values, in the model's order."""
        order, Z = self._order(layer), check_array(Z, dtype=float, input_name="Z")
        if Z.shape[1] != len(order):
            raise ValueError(
                f"Z has {Z.shape[1]} columns, but the layer has {len(order)} dimensions"
            )
        if np.shape(std) not in ((), Z.shape[1:], Z.shape):
            raise ValueError(f"std has shape {np.shape(std)}, but the positions have {Z.shape}")
        std = np.broadcast_to(np.asarray(0.0 if std is None else std, float), Z.shape)
        if not np.all(np.isfinite(std) & (std >= 0)):
            raise ValueError("std must be finite and not negative")
        return Normals(Z.clip(-1e6, 1e6), std.clip(0, 1e6) ** 2).take(np.s_[:, np.argsort(order)])

    def _read(self, tables: Sequence[Any]) -> np.ndarray:
        """All views side by side. One that is None counts as missing."""
        check_is_fitted(self)
        pairs, name = list(zip(self.views_, tables, strict=True)), type(self).__name__
        Ys = [None if table is None else view.read(table, name) for view, table in pairs]
        if len(rows := {len(Y) for Y in Ys if Y is not None}) != 1:
            raise ValueError(f"give one view or more, with the same rows; got {sorted(rows)} rows")
        blank = (np.full((*rows, view.varies.sum()), np.nan) for view in self.views_)
        return np.hstack([none if Y is None else Y for Y, none in zip(Ys, blank, strict=True)])

    def _infer(self, Y: np.ndarray, when: Any = None) -> Latents:
        with precision():
            return beliefs(self.fit_, Y, self.timeline_ and Timeline.of(len(Y), *when))

    def _complete(self, Y: np.ndarray, when: Any = None) -> list[Normals]:
        with precision():
            timeline = self.timeline_ and Timeline.of(len(Y), *when)
            return self._by_view(complete(self.fit_, Y, timeline))

    def _by_view(self, y: Normals) -> list[Normals]:
        return [y.take(np.s_[:, span]) for span in self.posterior_.spans]

    def _generate(self, x: Normals, layer: int = 0) -> list[tuple[Any, Any]]:
        """Each view's values and standard deviations, from latent values of one layer."""
        check_is_fitted(self)
        lower = LatentPosterior(tuple(view[layer:] for view in self.posterior_.views))
        with precision():
            f = in_chunks(lower, LatentPosterior.generate, x)
        parts = self._by_view(Normals(f.mean, f.variance + self.fit_.noise))
        return [view.tables(part) for view, part in zip(self.views_, parts, strict=True)]

    def uncertainty(self, Z: Any) -> np.ndarray:
        """The root mean square std of a new, standardised row at each latent position."""
        with precision():
            f = in_chunks(self.posterior_, LatentPosterior.generate, self._given(Z))
        return np.sqrt(np.mean(f.variance + self.fit_.noise, axis=1))

    def _sample(self, n_samples: int, layer: int, random_state: Any) -> list[Any]:
        check_count("n_samples", n_samples, 10**6, optional=False)
        rng, width = check_random_state(random_state), len(self._order(layer))
        if layer == 0:
            top = rng.normal(size=(n_samples, width))
        else:
            x = self.fit_.anchors.latents[1][0][layer - 1]
            x = x.take(rng.randint(len(x.mean), size=n_samples))
            top = rng.normal(x.mean, np.sqrt(x.variance))
        tables = []
        for view, decoders, span in zip(
            self.views_, self.posterior_.views, self.posterior_.spans, strict=True
        ):
            values = top
            for decoder in decoders[layer:]:
                with precision():
                    mean, variance = in_chunks(decoder.process, Process.marginals, values)
                last = decoder is decoders[-1]
                noise = self.fit_.noise[span] if last else decoder.likelihood.variance
                values = rng.normal(mean, np.sqrt(variance + noise))
            tables.append(view.tables(Normals(values, 0 * values))[0])
        return tables

    def summary(self) -> str:
        """What was fitted and what it learned, in words."""
        check_is_fitted(self)
        fit, first = self.fit_, self.posterior_.views[0][0]
        lines = [
            f"{type(self).__name__} of {getattr(self, 'n_rows_', self.used_rows_.sum()):,} rows",
            f"  Method:     {fit.method}, {len(first.Z)} inducing points, {first.rule!r}",
            f"  Training:   {fit.status} after {fit.steps:,} steps, bound {self.objective_:.6g}",
        ]
        if fit.motion:
            lines.append(f"  Dynamics:   {unstacked(fit.motion.kernels)[self._order()[0]]!r}, ...")
        for at, (view, decoders) in enumerate(zip(self.views_, self.posterior_.views, strict=True)):
            for layer, decoder in enumerate(decoders):
                relevance, active = fit.relevance[at][layer], fit.active(at, layer)
                order = np.argsort(-relevance) if layer else self._order()
                name = f"View {at}, layer" if len(self.views_) > 1 else "Layer"
                lines += [
                    f"  {name} {layer}: {active.sum()} of {len(active)} dimensions in use, "
                    f"noise variance {decoder.likelihood.variance:.3g}",
                    f"    relevance {' '.join(f'{each:.2f}' for each in relevance[order])}",
                ]
            lines += unused_columns(view.encoder)
        return "\n".join(lines)
