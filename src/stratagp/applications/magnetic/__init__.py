"""Maps of the ambient magnetic field, and positioning on them."""
