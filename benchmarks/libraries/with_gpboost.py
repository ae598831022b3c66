import gpboost
import numpy as np


def vecchia(X, y, smoothness):
    """With a range for each input, and otherwise its defaults."""
    settings = {"cov_function": "matern_ard", "cov_fct_shape": smoothness, "gp_approx": "vecchia"}
    model = gpboost.GPModel(gp_coords=X, **settings)
    model.fit(y=y)

    def predict(new):
        found = model.predict(gp_coords_pred=new, predict_var=True, predict_response=True)
        return np.asarray(found["mu"]), np.asarray(found["var"])

    return predict
