"""Brings each cell's records together in one partition, whatever the keys of their messages."""
