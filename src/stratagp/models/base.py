"""What every model and every posterior offers."""

import abc
import functools
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from stratagp.data import Data
from stratagp.kernels import Kernel
from stratagp.kernels.base import Points
from stratagp.layers import Process
from stratagp.layers.base import Outputs
from stratagp.layers.process import gaussian_draws
from stratagp.likelihoods import Likelihood
from stratagp.means import Mean
from stratagp.numerics.scope import compiled, to_numpy
from stratagp.parameters import formula, log_prior
from stratagp.parts import Part
from stratagp.predictive import Marginals, Predictive
from stratagp.registry import register

Mixture = Float[Array, "n components outputs"]


def _is_process(node: Any) -> bool:
    return isinstance(node, Process)


class Posterior(eqx.Module):
    """The latent function given the data, factorised once and ready for any number of queries."""

    likelihood: Likelihood

    @property
    def processes(self) -> tuple[Process, ...]:
        """Each Gaussian process inside, from the input on."""
        return tuple(filter(_is_process, jax.tree.leaves(self, is_leaf=_is_process)))

    @property
    def likelihoods(self) -> tuple[Likelihood, ...]:
        """One for all components of the mixture, or one for each."""
        return (self.likelihood,)

    @property
    def alternatives(self) -> Sequence["Posterior"]:
        """Equally probable posteriors with one likelihood each, of which this is the mixture."""
        return (self,)

    def likelihood_of(self, key: Array) -> Likelihood:
        """The likelihood that goes with the draw or the path that `key` picks."""
        return self.likelihood

    @property
    def numbers_a_row(self) -> int:
        """The size of the largest intermediate for one row, which sets the size of a chunk."""
        return max(process.numbers_a_row for process in self.processes)

    @property
    def kernel(self) -> Kernel:
        """The one that sees the inputs."""
        return self.processes[0].kernel

    def relevance(self, spreads: np.ndarray) -> np.ndarray:
        """How many lengthscales fit in the spread of each input."""
        return self.kernel.relevance(spreads)

    def describe(self) -> dict[str, Any]:
        """The learned parts under the labels that a summary gives them."""
        return {"Likelihood": self.likelihood}

    @property
    def components(self) -> int:
        """How many Gaussians `mixture` gives for a row."""
        return 1

    @abc.abstractmethod
    def mixture(self, X: Points) -> tuple[Mixture, Mixture]:
        """Each row's marginal, as means and variances of equally weighted Gaussians."""

    @abc.abstractmethod
    def joint(self, X: Points) -> tuple[Outputs, Float[Array, "outputs n n"]]:
        """Mean, and each output's covariance between the rows."""

    @formula
    def draw(self, keys: Array, X: Points) -> Float[Array, "draws n outputs"]:
        """Exact joint draws at the rows of X, one for each key. This default is Gaussian."""
        return gaussian_draws(keys, *self.joint(X))

    def at(self, X: Points) -> "Posterior":
        """A posterior that `jit` can take, and that is right at least for these rows."""
        return self

    @abc.abstractmethod
    def path(self, key: Array, X: Points) -> Outputs:
        """The value at X of the function that `key` picks."""

    @formula
    def marginals(self, X: Points) -> tuple[Outputs, Outputs]:
        """Mean and variance at each row."""
        means, variances = self.mixture(X)
        return means.mean(axis=1), variances.mean(axis=1) + means.var(axis=1)

    def predictive(self, X: Points) -> Predictive:
        """The distribution of one target at these rows, which are all computed at once."""
        moments: Any = to_numpy(self.mixture(X))
        return Predictive([Marginals.held(to_numpy(self.likelihoods), *moments)], (len(X),))

    def sample_function(self, key: Array) -> Callable[[Points], Outputs]:
        """One function drawn from the posterior, which can be evaluated anywhere."""
        return functools.partial(self.path, key)

    def prior(self) -> Self:
        """The same model before it saw the data."""
        return self.with_each(Process.prior)

    def with_each(self, change: Callable[[Process], Process]) -> Self:
        """With every process inside changed."""
        return jax.tree.map(
            lambda node: change(node) if _is_process(node) else node, self, is_leaf=_is_process
        )


class Model(eqx.Module):
    """Immutable parts, with an objective to train and a way to condition on data."""

    @abc.abstractmethod
    def objective(self, data: Data, key: Array | None = None) -> Array:
        """The log evidence, or a lower bound on it."""

    @abc.abstractmethod
    def condition(self, data: Data) -> Posterior: ...

    @compiled
    def loss(self, data: Data, key: Array | None = None) -> Array:
        """What trainers minimise: minus the objective and the parameters' log prior."""
        return -self.objective(data, key) - log_prior(self)

    def initialise(self, data: Data) -> Self:
        """A copy in which each parameter that was left out starts from the data."""
        used = data.take(data.weights.any(axis=1))
        scales = self.likelihood.scales(used.X, used.y)  # type: ignore[attr-defined]

        def start(node: object) -> object:
            return node.initialise(scales) if isinstance(node, Part) else node

        return jax.tree.map(start, self, is_leaf=lambda node: isinstance(node, Part))


@register
class Subject(eqx.Module):
    """What a posterior without a `Process` is asked about: its model's prior, or a part of that."""

    kernel: Kernel
    mean: Mean


class SubjectPosterior(Posterior):
    subject: Subject

    @property
    def kernel(self) -> Kernel:
        return self.subject.kernel

    @property
    def mean(self) -> Mean:
        return self.subject.mean

    def describe(self) -> dict[str, Any]:
        return {"Kernel": self.kernel, "Mean": self.mean, "Likelihood": self.likelihood}

    def with_each(self, change: Callable[[Any], Any]) -> Self:
        return replace(self, subject=change(self.subject))


@register
class ShallowPosterior(Posterior):
    """The posterior of one layer, which is Gaussian."""

    process: Any  # a Process, or a ParallelProcess

    def describe(self) -> dict[str, Any]:
        return describe_outputs("Kernel", self.process, self.likelihood)

    @formula
    def mixture(self, X: Points) -> tuple[Mixture, Mixture]:
        mean, variance = self.process.marginals(X)
        return mean[:, None], variance[:, None]

    def joint(self, X: Points) -> tuple[Outputs, Array]:
        return self.process.joint(X)

    def draw(self, keys: Array, X: Points) -> Array:
        return self.process.draw(keys, X)

    def path(self, key: Array, X: Points) -> Outputs:
        return self.process.path(key, X)


def describe_outputs(label: str, process: Any, likelihood: Likelihood) -> dict[str, Any]:
    """The parts of the layer that feeds the likelihood; later latent values go by their names."""
    first, *others = getattr(process, "processes", [process])
    further = {
        likelihood.latent_name(at).capitalize(): f"{each.kernel!r} around {each.mean!r}"
        for at, each in enumerate(others, 1)
    }
    return {label: first.kernel, "Mean": first.mean, **further, "Likelihood": likelihood}


def shocks(key: Array | None, *shape: int, stream: int = 0) -> Array:
    """Standard normal numbers. Different streams of one key are independent."""
    if key is None:
        raise ValueError("the deep GP's bound is estimated by sampling, so it needs a key")
    return jax.random.normal(jax.random.fold_in(key, stream) if stream else key, shape)


def _by_target(term: Callable[..., Array], data: Data, mean: Outputs, variance: Outputs) -> Array:
    """`term` of each target, whose latent values are adjacent columns of f."""
    shape = (*data.y.shape[:2], -1)
    return jax.vmap(jax.vmap(term))(data.y, mean.reshape(shape), variance.reshape(shape))


def expected_log_probs(
    likelihood: Likelihood, data: Data, mean: Outputs, variance: Outputs
) -> Outputs:
    """E ln p(y | f) of each target."""
    return _by_target(likelihood.expected_log_prob, data, mean, variance)


def predictive_log_probs(
    likelihood: Likelihood, data: Data, mean: Outputs, variance: Outputs
) -> Outputs:
    """ln E p(y | f) of each target."""
    return _by_target(likelihood.predictive_log_prob, data, mean, variance)


def expected_log_likelihood(
    likelihood: Likelihood, data: Data, mean: Outputs, variance: Outputs
) -> Array:
    """Σ weight · E ln p(y | f)."""
    return jnp.sum(data.output_weights * expected_log_probs(likelihood, data, mean, variance))
