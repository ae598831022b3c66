"""BoTorch's default model with log expected improvement, after 10 Sobol points."""

import numpy as np
import torch
from botorch.acquisition import LogExpectedImprovement, qLogNoisyExpectedImprovement
from botorch.fit import fit_gpytorch_mll
from botorch.models import MixedSingleTaskGP, SingleTaskGP
from botorch.optim import optimize_acqf, optimize_acqf_mixed_alternating
from gpytorch.mlls import ExactMarginalLogLikelihood


def _value(dimension, u):
    if isinstance(dimension, list):
        return dimension[round(u * (len(dimension) - 1))]
    low, high = dimension[:2]
    value = low * (high / low) ** u if len(dimension) == 3 else low + u * (high - low)
    return round(value) if isinstance(low, int) else value


def minimize(function, space, calls, seed, noisy):
    torch.manual_seed(seed)
    labels = {at: len(each) for at, each in enumerate(space) if isinstance(each, list)}
    whole = {at: each[1] - each[0] + 1 for at, each in enumerate(space) if type(each[0]) is int}
    labels, whole = (
        {at: np.linspace(0, 1, count).tolist() for at, count in counts.items()}
        for counts in (labels, whole)
    )

    def point(row):
        return list(map(_value, space, row.tolist()))

    def fitted():
        model = MixedSingleTaskGP(X, y, list(labels)) if labels else SingleTaskGP(X, y)
        fit_gpytorch_mll(ExactMarginalLogLikelihood(model.likelihood, model))
        return model

    X = torch.quasirandom.SobolEngine(len(space), True, seed).draw(10, dtype=torch.float64)
    for at, values in (labels | whole).items():
        X[:, at] = torch.tensor(values, dtype=X.dtype)[(X[:, at] * len(values)).long()]
    y = torch.tensor([[-function(point(row))] for row in X], dtype=X.dtype)
    box = torch.tensor([[0.0], [1.0]], dtype=X.dtype).expand(2, len(space))
    settings = {"q": 1, "num_restarts": 10, "raw_samples": 512}
    while len(X) < calls:
        model = fitted()
        gain = (
            qLogNoisyExpectedImprovement(model, X)
            if noisy
            else LogExpectedImprovement(model, y.max())
        )
        if labels or whole:
            new = optimize_acqf_mixed_alternating(
                gain, box, whole or None, labels or None, **settings
            )
        else:
            new = optimize_acqf(gain, box, **settings)
        X = torch.cat([X, new[0]])
        y = torch.cat([y, torch.tensor([[-function(point(X[-1]))]], dtype=X.dtype)])
    return point(X[(fitted().posterior(X).mean if noisy else y).argmax()])
