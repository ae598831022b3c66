"""Emulators of simulators: their designs, sensitivities and links."""
