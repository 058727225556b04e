"""Fits, calibrates, exports and evaluates the models that a bundle holds."""
