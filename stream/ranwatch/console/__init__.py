"""A web page for each incident and cell: Kafka ▶ follower ▶ SQLite ▶ pages ▶ server."""
