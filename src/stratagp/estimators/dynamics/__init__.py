"""Estimators of dynamical systems, and how each is started and trained."""
