from typer.main import get_command

from benchmarks.catalogue import COMMANDS, ESTIMATORS
from stratagp.cli import app
from stratagp.estimators.base import Estimator
from tests.helpers import concrete_subclasses


def test_every_estimator_and_command_is_timed():
    assert set(ESTIMATORS) == {each.__name__ for each in concrete_subclasses(Estimator)}
    assert set(COMMANDS) == set(get_command(app).commands)
