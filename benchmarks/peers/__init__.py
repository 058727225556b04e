"""The worker's job on other stream processors. Each module runs as `python -m`."""
