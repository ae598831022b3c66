"""The Gaussian process latent variable model, shallow and deep."""

import functools
from typing import Any, Self

import numpy as np

from stratagp.estimators.latent.base import LatentEstimator
from stratagp.estimators.latent.fitting import START_ROWS
from stratagp.estimators.latent.new_rows import best
from stratagp.estimators.pieces import is_in_pieces, lazily, sample_of, shards_of
from stratagp.kernels import Kernel
from stratagp.layers.rules import Rule
from stratagp.numerics.scope import precision
from stratagp.registry import register
from stratagp.training import Cluster


class OneTable(LatentEstimator):
    """A latent model of independent rows. Layer 0 is the top, and the last is next to the data."""

    def transform(self, X: Any, return_std: bool = False, *, layer: int = 0) -> Any:
        """Each row's latent mean, most relevant dimension first, and on request its std."""
        self._order(layer)
        x, (hidden,) = self._infer(self._read([X]))
        return self._shown([x, *hidden][layer], return_std, layer)

    def inverse_transform(
        self, X: Any, return_std: bool = False, *, std: Any = None, layer: int = 0
    ) -> Any:
        """The row at each latent position, and on request the std of a new observation there.

        Args:
            std: The positions' own standard deviations, as `transform` gives them.
        """
        (found,) = self._generate(self._given(X, std, layer), layer)
        return found if return_std else found[0]

    def impute(self, X: Any, return_std: bool = False) -> Any:
        """A copy of the table with its gaps filled, and on request each cell's std (0 if given)."""
        (cells,) = self._complete(self._read([X]))
        found = self.views_[0].filled(X, cells)
        return found if return_std else found[0]

    def score_samples(self, X: Any) -> np.ndarray:
        """A lower bound on each row's log density. Odd rows score low."""
        Y = self._read([X])
        with precision():
            return best(self.fit_, Y)[1] - self.views_[0].log_stretch(Y)

    def score(self, X: Any, y: Any = None) -> float:
        return float(self.score_samples(X).mean())

    def sample(self, n_samples: int = 1, *, layer: int = 0, random_state: Any = 0) -> Any:
        """New rows: from the prior at the top, or from the training rows' beliefs lower down."""
        return self._sample(n_samples, layer, random_state)[0]


@register
class GPLVM(OneTable):
    """Nonlinear dimension reduction with uncertainty, on a raw table that may have gaps.

    Args:
        n_components: Latent dimensions; those not needed switch off. Default: from 10 to 30 by
            the data's principal components, or 2 for point estimates.
        kernel: On the latent space. Default: RBF with a lengthscale for each dimension.
        rule: How uncertainty passes through the kernel: "analytic", "unscented",
            "gauss_hermite", "monte_carlo", a `Rule`, or "auto".
        bayesian: False gives point estimates of the latent values.
        recognition: Also learn a network that makes `transform` instant.
        method: "collapsed", "minibatch", or "auto" for minibatches above 4,096 rows.
        scale: Standardise the "columns" one by one, or by a "common" factor. "auto" takes a common
            one for 50 or more columns of like range, such as pixels.
        n_inducing: Default: 50, or 100 for more than 32 columns and at least 400 rows.
        max_iter: A ceiling on the steps of each stage of training, which also stops by itself.
        random_state: Seeds inducing points and minibatches.
    """

    def __init__(
        self,
        n_components: int | None = None,
        *,
        kernel: Kernel | None = None,
        rule: str | Rule = "auto",
        bayesian: bool = True,
        recognition: bool = False,
        method: str = "auto",
        scale: str = "auto",
        n_inducing: int | None = None,
        max_iter: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self.n_components = n_components
        self.kernel = kernel
        self.rule = rule
        self.bayesian = bayesian
        self.recognition = recognition
        self.method = method
        self.scale = scale
        self.n_inducing = n_inducing
        self.max_iter = max_iter
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None, *, client: Any = None) -> Self:
        """Learn from an array or a raw data frame, with NaN anywhere. `y` is ignored.

        X may be a Dask array or frame, whose rows stay on the workers of a `distributed.Client`.
        """
        if self.recognition and not self.bayesian:
            raise ValueError("recognition=True needs bayesian=True")
        if not is_in_pieces(X) and client is None:
            self._learn([X])
            return self
        if self.recognition or not self.bayesian or self.method == "minibatch":
            raise ValueError("on a cluster a GPLVM is Bayesian and collapsed, without recognition")
        if not (is_in_pieces(X) and isinstance(pieces := shards_of(X, (), client), Cluster)):
            raise ValueError("a GPLVM on a cluster needs a Dask array or frame, and a client")
        self._learn(sample_of(pieces, START_ROWS, self._seed()).parts, pieces=pieces)
        return self

    def transform(self, X: Any, return_std: bool = False, *, layer: int = 0) -> Any:
        """As for any latent model. A Dask collection gives a Dask array, found on the workers."""
        if not hasattr(X, "__dask_graph__"):
            return super().transform(X, return_std, layer=layer)
        width = len(self._order(layer))
        both = lazily(functools.partial(self._mean_and_std, layer), X, 2 * width)
        return (both[:, :width], both[:, width:]) if return_std else both[:, :width]

    def _mean_and_std(self, layer: int, X: Any) -> np.ndarray:
        if not len(X):
            return np.zeros((0, 2 * self._n_features_out))
        return np.hstack(OneTable.transform(self, X, True, layer=layer))


@register
class DeepGPLVM(OneTable):
    """Latent layers stacked by Damianou and Lawrence's mean-field bound.

    Args:
        n_components: The most dimensions that a layer starts with.
        depth: Latent layers, or "auto" to add layers while the bound clearly rises.
        prune: Drop the dimensions that a layer does not use.

    The other settings are those of `GPLVM`, and hold for every layer.
    """

    def __init__(
        self,
        n_components: int | None = None,
        *,
        depth: int | str = 2,
        prune: bool = True,
        kernel: Kernel | None = None,
        rule: str | Rule = "auto",
        recognition: bool = False,
        method: str = "auto",
        scale: str = "auto",
        n_inducing: int | None = None,
        max_iter: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self.n_components = n_components
        self.depth = depth
        self.prune = prune
        self.kernel = kernel
        self.rule = rule
        self.recognition = recognition
        self.method = method
        self.scale = scale
        self.n_inducing = n_inducing
        self.max_iter = max_iter
        self.random_state = random_state

    def _is_automatic(self, name: str) -> bool:
        return name == "depth" and self.depth == "auto"

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn from an array or a raw data frame, with NaN anywhere. `y` is ignored."""
        depth: Any = None if self.depth == "auto" else self.depth
        self._learn([X], depth, bool(self.prune))
        return self

    @property
    def widths_(self) -> list[int]:
        """The dimensions of each layer, from the top."""
        return [len(each) for each in self.fit_.relevance[0]]

    @property
    def depth_(self) -> int:
        return len(self.widths_)

    @property
    def relevances_(self) -> list[np.ndarray]:
        """`relevance_` for each layer, from the top."""
        return [each[self._order(layer)] for layer, each in enumerate(self.fit_.relevance[0])]

    @property
    def depth_gains_(self) -> np.ndarray:
        """The bound at depth 1, 2, ... as far as was tried, less that at depth 1."""
        return np.array(self.fit_.by_depth) - self.fit_.by_depth[0]
