"""A live srsRAN gNB into Kafka: its metrics come in by a link, and go out as native records."""
