"""Fits each module of `models` to a sample of windows."""
