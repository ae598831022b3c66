from skopt import gp_minimize


def minimize(function, space, calls, seed, noisy):
    space = [(*each[:2], "log-uniform") if each[-1] == "log" else each for each in space]
    return gp_minimize(function, space, n_calls=calls, random_state=seed).x
