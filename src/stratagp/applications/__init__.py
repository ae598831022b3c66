"""Estimators for particular fields of work."""
