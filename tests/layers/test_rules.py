import jax
import jax.numpy as jnp
import numpy as np
import pytest

from stratagp import kernels
from stratagp.layers import Normals, rules
from stratagp.layers.psi import Psi
from stratagp.parameters import unwrap
from tests.helpers import concrete_subclasses

pytestmark = pytest.mark.usefixtures("float64")
CLOSED = {
    "rbf": kernels.RBF([0.8, 1.7], 1.3),
    "linear": kernels.Linear([0.5, 2.0], [0.3, -1.0]),
    "everything": kernels.Linear(0.7, 0.2, columns=1)
    + kernels.RBF([0.8, 1.7], 1.3)
    + kernels.RBF(0.9, 0.6, columns=0)
    + kernels.Constant(0.4)
    + kernels.White(0.2),
}
ALL = [
    rules.Analytic(),
    rules.AtMean(),
    rules.Unscented(),
    rules.GaussHermite(),
    rules.MonteCarlo(),
]


def expectations(rule, kernel, rng, spread=0.3):
    Z, x = rng.normal(size=(4, 2)), Normals(rng.normal(size=(5, 2)), spread * rng.random((5, 2)))

    def all_of(kernel, Z, x, weights):
        psi = rule.expect(kernel, Z, x)
        return psi.zero, psi.one, psi.two(), psi.summed(weights), psi.summed(weights[:, :1])

    return jax.jit(all_of)(unwrap(kernel), Z, x, rng.random((5, 3)))


def assert_agree(first, second, kernel, tolerance, **settings):
    found = (
        expectations(rule, kernel, np.random.default_rng(0), **settings) for rule in (first, second)
    )
    for one, other in zip(*found, strict=True):
        np.testing.assert_allclose(one, other, atol=tolerance)


def test_no_rule_is_left_out():
    assert set(map(type, ALL)) == concrete_subclasses(rules.Rule)


@pytest.mark.parametrize("name", CLOSED)
def test_closed_forms_equal_quadrature(name):
    assert_agree(rules.Analytic(), rules.GaussHermite(40), CLOSED[name], 1e-9)


@pytest.mark.parametrize("rule", ALL[2:], ids=repr)
def test_point_rules_are_exact_for_a_linear_kernel(rule):
    assert_agree(rule, rules.Analytic(), CLOSED["linear"], 1e-10)


def test_no_variance_is_a_certain_input():
    assert_agree(rules.AtMean(), rules.Analytic(), CLOSED["everything"], 1e-10, spread=0)


def test_the_quick_sum_has_the_derivative_of_the_plain_one(rng):
    cotangent = rng.normal(size=(4, 4))

    def total(summed, kernel, Z, x, weights):
        return jnp.sum(summed(rules.Analytic().expect(kernel, Z, x), weights) * cotangent)

    x = Normals(rng.normal(size=(5, 2)), rng.random((5, 2)))
    given = unwrap(CLOSED["rbf"]), rng.normal(size=(4, 2)), x, rng.random((5, 1))
    slopes = jax.jit(jax.grad(total, (1, 2, 3, 4)), static_argnums=0)
    quick, plain = (slopes(each, *given) for each in (lambda psi, w: psi.summed(w), Psi.summed))
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-12), quick, plain)


def test_the_default_is_analytic_where_that_exists_and_unusable_rules_say_why(rng):
    assert rules.choose_rule("auto", CLOSED["everything"], 2) == rules.Analytic()
    fallbacks = [type(rules.choose_rule("auto", kernels.Matern32(), width)) for width in (2, 5, 12)]
    assert fallbacks == [rules.GaussHermite, rules.MonteCarlo, rules.Unscented]
    with pytest.raises(ValueError, match="not Matern32"):
        expectations(rules.Analytic(), kernels.Matern32(), rng)
    with pytest.raises(ValueError, match="up to 4,096 points"):
        rules.GaussHermite().points(13)
    with pytest.raises(ValueError, match="one of"):
        rules.choose_rule("sigma", kernels.RBF(), 2)
