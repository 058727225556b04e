"""Operators' actions, which change the baselines or suspend a cell's incidents.

`stage.py` keeps the actions. `cell_actions.py` turns them into each cell's *controls*, which the
detection loop reads through `feedback_hooks.py`. The loop also records each incident's *footprint*:
how far each signal moved. `acceptance.py` applies the footprint of an incident that is accepted.
"""
