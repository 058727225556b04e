"""The worker, and all else that talks to Kafka."""
