"""Gathers how the signals changed during a fault, and gives the probable cause."""
