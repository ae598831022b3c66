"""Dynamical systems."""
