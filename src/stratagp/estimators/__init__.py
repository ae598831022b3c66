"""The scikit-learn face of the models: a raw table in, results in the user's units out."""
