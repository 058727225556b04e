"""Breaks workers and the broker under load, and holds the output against `ranwatch score`."""
