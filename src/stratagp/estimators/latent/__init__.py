"""Estimators with latent inputs, and how they are started, trained and applied to new rows."""
