"""Precision, factorisations and their derivatives, distances, quadrature and padding."""
