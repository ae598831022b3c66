"""Models with one layer."""
