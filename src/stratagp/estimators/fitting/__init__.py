"""How each method is started, trained and conditioned."""
