"""Measures the worker beside its peers, on Apache Kafka: `make bench`."""
