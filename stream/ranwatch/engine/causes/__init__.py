"""Gathers how the signals changed during a fault, and gives the probable cause.

The detection loop calls `cause_hooks.py`, which fills the *tallies* (mean changes, `tallies.py`)
and the *traces* (points for a chart, `traces.py`). For an event, `symptoms.py` turns the tallies
into signs, `cause_rules.py` chooses the cause, and `diagnosis.py` writes the summary.
"""
