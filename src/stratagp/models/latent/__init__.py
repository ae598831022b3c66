"""Models whose inputs are latent."""
