"""The Faust app: its transport, partitions, checkpoints and health."""
