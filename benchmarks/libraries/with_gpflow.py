"""GPflow, and GPflux for the deep model."""

import gpflow
import gpflux
import numpy as np
import tensorflow as tf
import tf_keras

from benchmarks.problems import NOISE, PEER_INDUCING, kmeans


def _kernel(kind, width, variance=1.0):
    return kind(variance=variance, lengthscales=np.full(width, width**0.5))


def _shallow(kind, X, y, Z):
    data, kernel = (X, y[:, None]), _kernel(kind, X.shape[1])
    if len(Z):
        return gpflow.models.SGPR(data, kernel, Z, noise_variance=NOISE)
    return gpflow.models.GPR(data, kernel, noise_variance=NOISE)


def _deep(rows, Z):
    width = Z.shape[1]

    def layer(outputs, mean, variance):
        kernel = _kernel(gpflow.kernels.RBF, width, variance)
        points = gpflow.inducing_variables.InducingPoints(Z.copy())
        return gpflux.layers.GPLayer(
            gpflow.kernels.SharedIndependent(kernel, outputs),
            gpflow.inducing_variables.SharedIndependentInducingVariables(points),
            rows,
            mean,
            num_latent_gps=outputs,
        )

    hidden = layer(width, gpflow.mean_functions.Identity(), 0.1)
    hidden.q_sqrt.assign(1e-3 * hidden.q_sqrt)
    top = layer(1, gpflow.mean_functions.Zero(), 1.0)
    return gpflux.models.DeepGP([hidden, top], gpflow.likelihoods.Gaussian(NOISE), num_data=rows)


def _adam(model):
    optimiser = tf_keras.optimizers.legacy.Adam(0.01)

    @tf.function
    def update(X, y):
        with tf.GradientTape() as tape:
            loss = -model.elbo((X, y[:, None]))
        variables = model.trainable_variables
        optimiser.apply_gradients(zip(tape.gradient(loss, variables), variables, strict=True))
        return loss

    return update


def step(method, X, y, Z):
    if method in ("svgp", "deep"):
        kernel, likelihood = _kernel(gpflow.kernels.RBF, 8), gpflow.likelihoods.Gaussian(NOISE)
        svgp = gpflow.models.SVGP(kernel, likelihood, Z, num_data=len(X))
        update = _adam(svgp if method == "svgp" else _deep(len(X), Z))
        X, y = tf.constant(X), tf.constant(y)
        return lambda: update(X, y).numpy()
    kind = gpflow.kernels.Matern52 if method == "exact" else gpflow.kernels.RBF
    return _evaluation(_shallow(kind, X, y, Z))


def _evaluation(model):
    @tf.function
    def evaluate():
        with tf.GradientTape() as tape:
            loss = model.training_loss()
        return loss, tape.gradient(loss, model.trainable_variables)

    return lambda: evaluate()[0].numpy()


def fit(method, X, y, trace):
    Z = [] if method == "exact" else kmeans(X, PEER_INDUCING[method])
    if method == "deep":
        return _fit_deep(X, y, Z, trace)
    model = _shallow(gpflow.kernels.Matern52, X, y, Z)
    tick = None if method == "exact" else lambda *_: trace.tick(model.predict_y)
    gpflow.optimizers.Scipy().minimize(
        model.training_loss, model.trainable_variables, step_callback=tick
    )
    return model.predict_y


def _fit_deep(X, y, Z, trace):
    model, rng = _deep(len(X), Z), np.random.default_rng(0)
    update, one_pass = _adam(model), tf.function(model.predict_f)

    def predict(X_new):
        means, variances = zip(*(one_pass(X_new) for _ in range(50)), strict=True)
        noise = model.likelihood_layer.likelihood.variance.numpy()
        return np.array(means), np.array(variances) + noise

    for _ in range(20_000):
        batch = rng.integers(len(X), size=1000)
        update(X[batch], y[batch])
        trace.tick(predict)
    return predict


def classify(X, y, trace):
    """SVGP by L-BFGS-B, with the probit likelihood or the robust maximum."""
    classes, kernel = y.max() + 1, gpflow.kernels.Matern52(4.0, X.shape[1] ** 0.5)
    likelihood = (
        gpflow.likelihoods.MultiClass(classes) if classes > 2 else gpflow.likelihoods.Bernoulli()
    )
    Z, latents = kmeans(X, min(len(X), 128)), classes if classes > 2 else 1
    model = gpflow.models.SVGP(kernel, likelihood, Z, num_latent_gps=latents)
    gpflow.set_trainable(model.inducing_variable, False)

    def predict(X_new):
        chances = model.predict_y(X_new)[0].numpy()
        return chances if classes > 2 else np.hstack([1 - chances, chances])

    loss = model.training_loss_closure((X, y[:, None].astype(float)))
    gpflow.optimizers.Scipy().minimize(
        loss, model.trainable_variables, step_callback=lambda *_: trace.tick(predict)
    )
    return predict


def _latent(Y, X, Z):
    kernel = gpflow.kernels.RBF(lengthscales=np.ones(X.shape[1]))
    model = gpflow.models.BayesianGPLVM(Y, X, np.full(X.shape, 0.5), kernel, inducing_variable=Z)
    model.likelihood.variance.assign(0.01)
    return model


def latent_step(Y, X, Z):
    return _evaluation(_latent(Y, X, Z))


def latent_fit(Y, X, Z):
    model = _latent(Y, X, Z)
    variables = model.trainable_variables
    gpflow.optimizers.Scipy().minimize(model.training_loss, variables, options={"maxiter": 1000})
    return model.X_data_mean.numpy(), 1 / model.kernel.lengthscales.numpy()
