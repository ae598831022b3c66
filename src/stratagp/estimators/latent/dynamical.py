"""The variational Gaussian process dynamical system of Damianou, Titsias and Lawrence (2011)."""

from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from stratagp.estimators.latent.base import LatentEstimator
from stratagp.estimators.latent.new_rows import along
from stratagp.estimators.latent.timeline import Timeline
from stratagp.kernels import Kernel
from stratagp.layers.rules import Rule
from stratagp.parameters import unstacked
from stratagp.registry import register
from stratagp.tables.names import listed


@register
class DynamicalGPLVM(LatentEstimator):
    """A GPLVM whose latent values move smoothly in time.

    Args:
        dynamics: The kernel over time, in its units (dates in days). Each dimension learns its own
            parameters. Default: Matérn 3/2 plus an offset and white noise.
            `Periodic()` or `Periodic() + Matern32()` suits motion that repeats.
        depth: Latent layers, of which the top one moves in time.

    The other settings are those of `GPLVM`. Methods take each row's `time` (default: 0, 1, 2, ...)
    and the label of its `sequence` (default: one sequence).
    """

    def __init__(
        self,
        n_components: int | None = None,
        *,
        dynamics: Kernel | None = None,
        depth: int = 1,
        kernel: Kernel | None = None,
        rule: str | Rule = "auto",
        scale: str = "auto",
        n_inducing: int | None = None,
        max_iter: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self.n_components = n_components
        self.dynamics = dynamics
        self.depth = depth
        self.kernel = kernel
        self.rule = rule
        self.scale = scale
        self.n_inducing = n_inducing
        self.max_iter = max_iter
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None, *, time: Any = None, sequence: Any = None) -> Self:
        """Learn from frames as rows, with NaN anywhere. `y` is ignored."""
        self._learn([X], self.depth, when=(time, sequence))
        return self

    def fit_transform(
        self, X: Any, y: Any = None, *, time: Any = None, sequence: Any = None
    ) -> Any:
        return self.fit(X, time=time, sequence=sequence).embedding_

    def transform(
        self, X: Any, return_std: bool = False, *, time: Any = None, sequence: Any = None
    ) -> Any:
        """The latent path of new sequences, and on request its standard deviation."""
        return self._shown(self._infer(self._read([X]), (time, sequence))[0], return_std)

    def inverse_transform(self, X: Any, return_std: bool = False, *, std: Any = None) -> Any:
        """The frame at each latent position, as in `GPLVM`."""
        (found,) = self._generate(self._given(X, std))
        return found if return_std else found[0]

    def impute(
        self, X: Any, return_std: bool = False, *, time: Any = None, sequence: Any = None
    ) -> Any:
        """A copy of the sequences with missing cells and whole missing frames filled."""
        (cells,) = self._complete(self._read([X]), (time, sequence))
        found = self.views_[0].filled(X, cells)
        return found if return_std else found[0]

    def generate(self, time: Any, return_std: bool = False, *, sequence: Any = None) -> Any:
        """Frames of a training sequence at any times: between its frames, before or after them."""
        check_is_fitted(self)
        motion, rows = self.fit_.motion, np.size(time)
        assert motion is not None
        labels = motion.timeline.labels
        if sequence is None and len(labels) > 1:
            raise ValueError(f"say which sequence to follow: {listed(labels)}")
        named = np.broadcast_to(
            np.asarray(labels[0] if sequence is None else sequence, object), rows
        )
        if not rows:
            raise ValueError("time has no values")
        wanted = Timeline.of(rows, time, named)
        if wanted.dated != motion.timeline.dated:
            raise ValueError("time must hold dates if it did in training, and numbers otherwise")
        if unknown := set(wanted.labels) - set(labels):
            raise ValueError(f"sequence {listed(unknown)} is none of {listed(labels)}")
        (found,) = self._generate(along(motion, wanted))
        return found if return_std else found[0]

    @property
    def dynamics_(self) -> list[Kernel]:
        """Each latent dimension's fitted kernel over time."""
        kernels = unstacked(self.fit_.motion.kernels)  # type: ignore[union-attr]
        return [kernels[at] for at in self._order()]
