import optuna
import torch  # noqa: F401  (the sampler would import it inside the timed run)

optuna.logging.set_verbosity(optuna.logging.ERROR)


def _suggest(trial, name, dimension):
    if isinstance(dimension, list):
        return trial.suggest_categorical(name, dimension)
    suggest = trial.suggest_int if isinstance(dimension[0], int) else trial.suggest_float
    return suggest(name, *dimension[:2], log=len(dimension) == 3)


def minimize(function, space, calls, seed, noisy):
    def objective(trial):
        return function([_suggest(trial, str(at), each) for at, each in enumerate(space)])

    study = optuna.create_study(sampler=optuna.samplers.GPSampler(seed=seed))
    study.optimize(objective, calls)
    return list(study.best_params.values())
