"""What the worker tells Prometheus."""
