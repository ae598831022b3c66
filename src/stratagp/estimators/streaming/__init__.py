"""Regression in space and time on a stream of readings."""
