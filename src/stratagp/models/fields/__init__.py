"""Models of fields in space and time."""
