import jax
import numpy as np
import tinygp

jax.config.update("jax_enable_x64", True)


def series_step(t, y):
    @jax.jit
    @jax.value_and_grad
    def loss(values, t, y):
        kernel = tinygp.kernels.quasisep.Matern32(values[0], values[1])
        process = tinygp.GaussianProcess(kernel, t, diag=values[2], assume_sorted=True)
        return -process.log_probability(y)

    given = jax.device_put((np.array([10, 1, 0.01]), t, y))
    return lambda: jax.block_until_ready(loss(*given))[0]
