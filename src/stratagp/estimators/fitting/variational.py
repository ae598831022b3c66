"""Fitting SVGP, and the training that it shares with the deep GP."""

from dataclasses import replace

from stratagp.estimators.fitting.exact import learn_exact, reined_in
from stratagp.estimators.fitting.problem import Fit, Problem, require_memory
from stratagp.layers import InducingPoints, SparseLayer
from stratagp.models import SVGP, Model, Posterior
from stratagp.parameters import Gaussian, fix, unwrap
from stratagp.training import Minibatch, Trained


def refuse_known_noise(problem: Problem) -> None:
    if problem.data.noise.any():
        raise ValueError(
            "noise_variance needs GPRegressor with Gaussian noise and method 'exact' or 'sparse'; "
            "elsewhere give noisier rows a smaller sample_weight"
        )


def condition(problem: Problem, trainer: Minibatch, model: Model) -> Posterior:
    """Let copies and heavy rows, which counted once so far, pull q(u) with their full weight."""
    if problem.rows.differ:
        brief = replace(trainer, max_steps=300)
        held, data = fix(model, ["global"]), problem.rows.conditioning
        model = brief.fit(Model.loss, held, data, seed=problem.seed, progress=problem.progress).parameters
    return model.condition(problem.data)


def fit_svgp(problem: Problem, reason: str) -> Fit:
    refuse_known_noise(problem)
    count = problem.n_inducing or 256
    require_memory(40 * count**2, f"SVGP with {count:,} inducing points", "fewer of them")
    kernel, mean, likelihood = problem.start()
    inducing = InducingPoints.among(problem.data.X, count, 1.0, problem.seed)
    q = Gaussian.standard(len(inducing.Z.value), likelihood.latents)
    trainer = Minibatch(max_steps=problem.max_iter or 5000)
    model = SVGP(SparseLayer(kernel, inducing, q, mean), likelihood)
    trained = trainer.fit(Model.loss, model, problem.data, seed=problem.seed, progress=problem.progress)
    return problem.result("svgp", reason, condition(problem, trainer, trained.parameters), trained)
