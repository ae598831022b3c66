"""Choices that are made for the user, from the estimators under them."""
