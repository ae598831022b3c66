"""Numerical methods that say how wrong they may be."""
