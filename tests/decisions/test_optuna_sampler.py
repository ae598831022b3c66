import pickle

import numpy as np
import optuna
import pytest

import stratagp as sg

optuna.logging.set_verbosity(optuna.logging.ERROR)


def point(trial):
    return trial.suggest_float("x", -1, 1), np.log10(trial.suggest_float("rate", 1e-4, 1, log=True))


def test_a_study_is_maximised_under_a_constraint_despite_failures():
    def objective(trial):
        x, log_rate = point(trial)
        trial.set_constraint("small", x - 0.2)
        return np.nan if x < -0.6 else -((x - 0.5) ** 2) - (log_rate + 3) ** 2

    study = optuna.create_study(sampler=sg.OptunaSampler(seed=0), direction="maximize")
    study.optimize(objective, 30)
    assert study.best_value == pytest.approx(-0.09, abs=0.01)


def test_running_trials_get_different_points_and_the_sampler_pickles():
    study = optuna.create_study(sampler=sg.OptunaSampler(seed=0), directions=["minimize"] * 2)
    study.optimize(lambda trial: (sum(both := point(trial)), both[0] ** 2), 8)
    study = pickle.loads(pickle.dumps(study))
    assert len({round(study.ask().suggest_float("x", -1, 1), 4) for _ in range(3)}) == 3


def test_a_small_space_stops_the_study():
    def objective(trial):
        return trial.suggest_int("n", 0, 6, step=2) + bool(
            trial.suggest_categorical("c", [None, "a"])
        )

    study = optuna.create_study(sampler=sg.OptunaSampler(seed=0))
    study.optimize(objective, 20)
    assert len(study.trials) == len({tuple(each.params.values()) for each in study.trials}) == 8
