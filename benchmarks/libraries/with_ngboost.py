from ngboost import NGBRegressor


def power_curve(X, y):
    model = NGBRegressor(verbose=False, random_state=0).fit(X, y)
    return lambda X_new: (model.pred_dist(X_new).loc, model.pred_dist(X_new).var)
