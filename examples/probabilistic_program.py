"""The size and the time of a step in a series whose background wanders, in a NumPyro program."""

import argparse

import jax
import matplotlib.pyplot as plt
import numpy as np
import numpyro
from numpyro import distributions, infer

import stratagp as sg
from stratagp.programs import GaussianProcess

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("file", nargs="?", help="a series of your own; default: a simulated one")
parser.add_argument("--columns", nargs=2, default=["t", "y"], help="the time and the value")
options, rng = parser.parse_args(), np.random.default_rng(0)

if options.file:
    rows = sg.as_numbers(sg.read_table(options.file, expect=options.columns), options.columns)
    t, y = rows[~np.isnan(rows).any(axis=1)].T
else:
    t = np.linspace(0, 10, 60)
    y = np.sin(t) + 2 / (1 + np.exp(20 * (6.3 - t))) + 0.15 * rng.normal(size=60)
span, spread, grid = np.ptp(t), y.std(), np.linspace(t.min(), t.max(), 100)


def program(predicting=False):
    size = numpyro.sample("size", distributions.Normal(0, 3 * spread))
    when = numpyro.sample("when", distributions.Uniform(t.min(), t.max()))
    lengthscale = numpyro.sample("lengthscale", distributions.LogNormal(np.log(span / 5), 1))
    signal = numpyro.sample("signal", distributions.HalfNormal(spread))
    noise = numpyro.sample("noise", distributions.HalfNormal(spread))

    def mean(t):
        return y.mean() + size * (jax.nn.sigmoid(200 * (t - when) / span) - 0.5)

    kernel, method = (
        sg.kernels.Matern52(lengthscale, signal**2),
        "exact" if len(t) < 300 else "kalman",
    )
    process = GaussianProcess(kernel, t, noise**2, mean(t), method=method)
    numpyro.sample("y", process, obs=y)
    if predicting:
        numpyro.sample("curve", process.given(y, grid, mean=mean(grid)))


order = np.argsort(t)
jump = t[order][np.abs(np.diff(y[order])).argmax()] + span / 1000
with sg.precision():
    sampler = infer.NUTS(
        program, init_strategy=infer.init_to_value(values={"when": jump, "size": 0.0})
    )
    chain = infer.MCMC(sampler, num_warmup=300, num_samples=500, progress_bar=False)
    chain.run(jax.random.key(0))
    draws = {name: np.asarray(values) for name, values in chain.get_samples().items()}
    some = {name: values[::20] for name, values in draws.items()}
    curves = np.asarray(infer.Predictive(program, some)(jax.random.key(1), True)["curve"])

figure, (left, right) = plt.subplots(
    1, 2, figsize=(11, 4), width_ratios=[2, 1], layout="constrained"
)
left.plot(grid, curves.T, color="C0", alpha=0.3, linewidth=0.8)
left.plot(t, y, "k.", markersize=4)
left.set(xlabel=options.columns[0], ylabel=options.columns[1], title="Posterior draws")
right.plot(draws["when"], draws["size"], ".", markersize=3)
right.set(xlabel="time of the step", ylabel="its size")
figure.savefig("probabilistic_program.png", dpi=80)
