"""What optimisation, emulation and integration share: a space, a record of runs and a model."""
