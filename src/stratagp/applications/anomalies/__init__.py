"""Anomalies in trajectories and series, and thresholds for a stated risk."""
