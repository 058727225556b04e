"""A trained model on disk: its manifest, its store, and its replacement in a running worker."""
