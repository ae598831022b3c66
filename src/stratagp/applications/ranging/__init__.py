"""Positions from ranges to anchors."""
