"""Models with several layers."""
