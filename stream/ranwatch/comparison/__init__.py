"""Runs two models on the same records, for `ranwatch compare` and for the gate of `retrain`."""
