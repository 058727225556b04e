"""Kafka's clients: the connection, the producer, the reader, topics and the embedded broker."""
