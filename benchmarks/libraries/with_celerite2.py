import jax
import numpy as np

jax.config.update("jax_enable_x64", True)


def series_step(t, y):
    """Its Matérn 3/2 is a limit of other terms, so the loss differs slightly from the exact one."""
    from celerite2.jax import GaussianProcess, terms

    @jax.jit
    @jax.value_and_grad
    def loss(values, t, y):
        process = GaussianProcess(terms.Matern32Term(rho=values[0], sigma=values[1], eps=1e-4))
        process.compute(t, diag=values[2] + 0 * t, check_sorted=False)
        return -process.log_likelihood(y)

    given = jax.device_put((np.array([10, 1, 0.01]), t, y))
    return lambda: jax.block_until_ready(loss(*given))[0]
