"""Windows, scorer and incidents: arrays in, arrays out, with no Kafka, clock, file or log."""
