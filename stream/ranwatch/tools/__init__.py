"""Programs beside the worker, which move or show data."""
