"""A simulated month through Apache Kafka, a worker and `ranwatch retrain`: `make month`."""
