import gpytorch
import numpy as np
import torch
from gpytorch import kernels, means, mlls, variational
from gpytorch.distributions import MultivariateNormal
from gpytorch.models import deep_gps
from scipy.optimize import minimize

from benchmarks.problems import NOISE, PEER_INDUCING, kmeans

torch.set_default_dtype(torch.float64)
# Cholesky at every size, so that the objective is the one that the others compute.
gpytorch.settings.max_cholesky_size(10**6).__enter__()
gpytorch.settings.num_likelihood_samples(1).__enter__()
torch.optim.Adam([torch.zeros(1)]).step()  # Its first use imports for a second, which is not timed.


def _kernel(kind, width, variance=1.0):
    kernel = kernels.ScaleKernel(kind(ard_num_dims=width))
    kernel.base_kernel.lengthscale, kernel.outputscale = width**0.5, variance
    return kernel


def _likelihood():
    likelihood = gpytorch.likelihoods.GaussianLikelihood(
        noise_constraint=gpytorch.constraints.GreaterThan(1e-6)
    )
    likelihood.noise = NOISE
    return likelihood


def _strategy(model, Z, outputs=()):
    q = variational.CholeskyVariationalDistribution(len(Z), torch.Size(outputs))
    return variational.VariationalStrategy(model, torch.tensor(Z), q)


class Shallow(gpytorch.models.ExactGP):
    def __init__(self, kind, X, y, Z):
        super().__init__(torch.tensor(X), torch.tensor(y), _likelihood())
        self.kernel = _kernel(kind, X.shape[1])
        if len(Z):
            self.kernel = kernels.InducingPointKernel(self.kernel, torch.tensor(Z), self.likelihood)

    def forward(self, X):
        return MultivariateNormal(means.ZeroMean()(X), self.kernel(X))

    def evaluate(self):
        self.zero_grad()
        bound = mlls.ExactMarginalLogLikelihood(self.likelihood, self)
        loss = -bound(self(*self.train_inputs), self.train_targets) * len(self.train_targets)
        loss.backward()
        return loss.item()


class Svgp(gpytorch.models.ApproximateGP):
    def __init__(self, Z):
        super().__init__(_strategy(self, Z))
        self.kernel, self.likelihood = _kernel(kernels.RBFKernel, Z.shape[1]), _likelihood()

    forward = Shallow.forward


class Layer(deep_gps.DeepGPLayer):
    def __init__(self, Z, outputs, variance):
        super().__init__(_strategy(self, Z, [outputs] if outputs else []), Z.shape[1], outputs)
        self.kernel = _kernel(kernels.RBFKernel, Z.shape[1], variance)

    forward = Shallow.forward


class Deep(deep_gps.DeepGP):
    def __init__(self, Z):
        super().__init__()
        self.hidden, self.top = Layer(Z, Z.shape[1], 0.1), Layer(Z, None, 1.0)
        self.likelihood = _likelihood()

    def forward(self, X):
        shift = self.hidden(X)
        sample = X + shift.mean + shift.stddev * torch.randn_like(shift.mean)
        return self.top(sample, are_samples=True)


def _adam(model, rows):
    optimiser = torch.optim.Adam(model.parameters(), lr=0.01)
    bound = mlls.VariationalELBO(model.likelihood, model, rows)

    def update(X, y):
        optimiser.zero_grad()
        loss = -bound(model(torch.tensor(X)), torch.tensor(y)).mean()
        loss.backward()
        optimiser.step()
        return loss.item() * rows

    return update


def _predictor(model):
    @torch.no_grad()
    def predict(X):
        model.eval()
        with gpytorch.settings.num_likelihood_samples(10):
            passes = 5 if isinstance(model, Deep) else 1
            results = [model.likelihood(model(torch.tensor(X))) for _ in range(passes)]
            moments = [(each.mean.numpy(), each.variance.numpy()) for each in results]
        model.train()
        return tuple(zip(*moments, strict=True))

    return predict


def step(method, X, y, Z):
    if method in ("svgp", "deep"):
        update = _adam(Svgp(Z) if method == "svgp" else Deep(Z), len(X))
        return lambda: update(X, y)
    kind = kernels.MaternKernel if method == "exact" else kernels.RBFKernel
    return Shallow(kind, X, y, Z).evaluate


def fit(method, X, y, trace):
    Z = [] if method == "exact" else kmeans(X, PEER_INDUCING[method])
    if method == "deep":
        model, rng = Deep(Z), np.random.default_rng(0)
        update = _adam(model, len(X))
        for _ in range(20_000):
            batch = rng.integers(len(X), size=1000)
            update(X[batch], y[batch])
            trace.tick(_predictor(model))
        return _predictor(model)

    # SciPy's L-BFGS-B on the loss per row, as BoTorch fits these models; Adam takes more steps.
    model = Shallow(kernels.MaternKernel, X, y, Z)
    parameters = list(model.parameters())

    def objective(vector):
        torch.nn.utils.vector_to_parameters(torch.tensor(vector), parameters)
        loss = model.evaluate()
        gradient = torch.cat([each.grad.ravel() for each in parameters]).numpy()
        return loss / len(X), gradient / len(X)

    start = torch.nn.utils.parameters_to_vector(parameters).detach().numpy()
    tick = None if method == "exact" else lambda _: trace.tick(_predictor(model))
    minimize(objective, start, jac=True, method="L-BFGS-B", callback=tick)
    return _predictor(model)


class Natural(gpytorch.models.ApproximateGP):
    """SVGP with natural gradients, for one latent value or for several that share a kernel."""

    def __init__(self, Z, likelihood, latents=1):
        q = variational.NaturalVariationalDistribution(
            len(Z), torch.Size([latents] * (latents > 1))
        )
        strategy = variational.VariationalStrategy(self, torch.tensor(Z), q)
        if latents > 1:
            strategy = variational.IndependentMultitaskVariationalStrategy(strategy, latents)
        super().__init__(strategy)
        self.kernel, self.likelihood = _kernel(kernels.MaternKernel, Z.shape[1]), likelihood

    forward = Shallow.forward

    def trainer(self, rows, natural_rate, rate):
        bound = mlls.VariationalELBO(self.likelihood, self, rows)
        natural = gpytorch.optim.NGD(self.variational_parameters(), rows, natural_rate)
        optimisers = natural, torch.optim.Adam(self.hyperparameters(), rate)

        def update(X, y):
            self.zero_grad()
            (-bound(self(torch.tensor(X)), torch.tensor(y))).backward()
            for each in optimisers:
                each.step()

        return update, optimisers


def classify(X, y, trace):
    classes, kinds = int(y.max()) + 1, gpytorch.likelihoods
    softmax = kinds.SoftmaxLikelihood(num_classes=classes, mixing_weights=False)
    parts = (softmax, classes) if classes > 2 else (kinds.BernoulliLikelihood(), 1)
    model = Natural(kmeans(X, min(len(X), 128)), *parts)
    model.kernel.outputscale = 10.0 if classes > 2 else 4.0
    update = model.trainer(len(X), 0.1, 0.2)[0]

    @torch.no_grad()
    def predict(X_new):
        with gpytorch.settings.num_likelihood_samples(256):
            chances = model.likelihood(model(torch.tensor(X_new))).probs.numpy()
        return chances.mean(axis=0) if classes > 2 else np.column_stack([1 - chances, chances])

    for _ in range(5000):
        with gpytorch.settings.num_likelihood_samples(16):
            update(X, y if classes > 2 else y.astype(float))
        trace.tick(predict)
    return predict


def power_curve(X, y):
    model, rng = Natural(kmeans(X, 50), _likelihood()), np.random.default_rng(0)
    update, optimisers = model.trainer(len(X), 0.1, 0.02)
    for step in range(1500):
        for each in optimisers if step == 1200 else ():
            each.param_groups[0]["lr"] /= 10
        batch = rng.integers(len(X), size=512)
        update(X[batch], y[batch])
    return _predictor(model)
