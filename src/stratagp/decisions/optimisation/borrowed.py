"""Any regressor as the surrogate."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from stratagp.decisions.experiments.surrogate import Surrogate, Warp


@dataclass(frozen=True)
class Borrowed:
    """A fitted regressor with the methods of `Surrogate`.

    Fitting it again for each pending point would be slow, and would not remove a sparse model's
    variance there. So its spread shrinks as that of the default surrogate does.
    """

    regressor: Any
    plain: Surrogate
    believer: Surrogate

    @property
    def X(self) -> np.ndarray:
        return self.plain.X

    @property
    def warp(self) -> Warp:
        return self.plain.warp

    @property
    def lengthscale(self) -> np.ndarray:
        return self.plain.lengthscale

    @property
    def noise(self) -> float:
        return self.plain.noise

    def marginals(self, X: np.ndarray) -> np.ndarray:
        dist = self.regressor.predict_dist(X, latent=True)
        kept = self.believer.marginals(X)[1] / self.plain.marginals(X)[1]
        return np.stack([dist.mean, np.maximum(dist.std * kept, 1e-9)])

    def path(self, seed: int) -> Callable[[np.ndarray], np.ndarray]:
        functions = self.regressor.sample_functions(1, random_state=seed)
        return lambda X: functions(X)[0]

    def believing(self, X: np.ndarray) -> "Borrowed":
        return replace(self, believer=self.believer.believing(X))
