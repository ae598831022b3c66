"""Classification, by stratagp and by the two scikit-learn models that set the loss to reach."""

import numpy as np
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.gaussian_process import GaussianProcessClassifier, kernels
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import stratagp as sg
from benchmarks import problems
from benchmarks.tasks.timing import timed


def fit(estimator, name):
    X, y, X_test, y_test = problems.labelled(name)
    gp = GaussianProcessClassifier(1.0 * kernels.RBF(X.shape[1] ** 0.5))
    model = {
        "default": sg.GPClassifier(),
        "deep": sg.DeepGPClassifier(fallback=False),
        "sklearn": make_pipeline(StandardScaler(), gp),
        "boosting": CalibratedClassifierCV(HistGradientBoostingClassifier(random_state=0)),
    }[estimator]
    seconds = [timed(model.fit, X, y)[1] for _ in range(1 + (estimator == "default"))]
    losses = -np.log(model.predict_proba(X_test)[np.arange(len(y_test)), y_test])
    return {"seconds": seconds, "losses": losses.tolist(), "accuracy": model.score(X_test, y_test)}


def until(name, goal):
    """The warm seconds of the shortest fit whose test log-loss is down to `goal`."""
    X, y, X_test, y_test = problems.labelled(name)
    for sweeps in (2, 3, 4, 6, 8, 12, 16, 24, 48, 300):
        model = sg.GPClassifier(max_iter=sweeps).fit(X, y)
        loss = -np.log(model.predict_proba(X_test)[np.arange(len(y_test)), y_test]).mean()
        if loss <= float(goal):
            break
    seconds = min(timed(model.fit, X, y)[1] for _ in range(3))
    return {"sweeps": sweeps, "loss": loss, "seconds": seconds}
