"""Operators' actions, which change the baselines or suspend a cell's incidents."""
