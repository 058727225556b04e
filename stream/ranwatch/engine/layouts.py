"""The arrays that the detection loop works on. Their layouts are part of the stored formats.

A *level* is a signal's root, with its sign set so that higher is worse. A *deviation* is a level
less the expected one. Each signal is compared in two ways, with the cell's baseline and with the
series' own past, and over three spans: one record, and averages of about 8 and 32.

In the loop, `place` is a cell's row in these arrays, `slot` is a series' row, and `index` is a
signal's column. A cell's *own* series is the one with no UE.
"""

from typing import NamedTuple

import numpy as np

UE, OWN, SUMMARY = GROUPS = range(3)  # baselines for UEs' records, the own series, and summaries
CELL, PAST = range(2)  # the two comparisons
SPANS = 3
HOURS = 24
SLOTS = 2 * HOURS  # of the profile: the hours of a working day, then those of a weekend
BLAMED = 3
# The last signals, counted from the end. A feed with no KPI of traffic lacks the first.
IN_USE_SIGNAL, UES_SIGNAL, MODELS_SIGNAL = -3, -2, -1
FINDINGS = len(GROUPS)  # a cell's tallies: one for each group, and then these, which merge them
POINTS = 8  # in a trace
MODEL_COLUMNS = 2  # of a point, before its KPIs: the cluster and the energy
CLUSTERS = 32  # that are told apart in a cell's point
NEVER = -(2**62)
SECOND, HOUR, DAY = 1000, 3_600_000, 86_400_000

SERVING, FITTING_LEVELS, FITTING_TAILS, FROZEN = range(4)  # the last three are for training


def _layout(**fields: str) -> np.dtype:
    return np.dtype(list(fields.items()))


SETTINGS = _layout(
    mode="<i8",
    period_ms="<f8",
    timeout_ms="<f8",
    threshold="<f8",  # in tail widths
    usual_rarity="<f8",
    models_weight="<f8",
    signals_weight="<f8",
    graph_decides="?",  # a bundle of format 1
)

SIGNAL = _layout(
    kpi="<i8",  # columns of the values; -1 for none
    other="<i8",
    traffic="<i8",
    tries="<i8",
    tries_factor="<f8",
    spared="<f8",
    between_ues="<f8",  # in floors: the spread that is assumed while one UE has been seen
    form="<i8",
    zero="<i8",
    root="<i8",
    sign="<f8",
    constant="<f8",
    material="<f8",
    relative="<f8",
    none="<f8",
    surge="<f8",
    stuck_after="<f8",
    missing_after="<f8",
    rests="(3,)<f8",
    two_sided="?",
    pages="?",
    is_load="?",
    is_unknown="?",
    is_cause="?",  # it explains other KPIs' falls
    is_power="?",  # it is the received power, which an incident names if it fell
    is_sporadic="?",  # a fault shows in some records only
    by_position="?",  # it depends on where a UE is
    by_load="?",  # it may be worse under a heavy load
)

# By cell, group and signal: what has been learned. A tail is the fourth root of the mean fourth
# power of the deviations for the worse.
BASELINE = _layout(
    blocks="<f4",  # that the level has been learned from
    centre="<f8",
    tail_blocks="(2,)<f4",
    tail="(2,3)<f4",
    established="?",  # its learning period is over
    is_trained="?",  # it began in a bundle
    is_unlike_others="?",  # while it learns, other cells' levels say nothing about it
    anchor="<f8",  # the centre and the tails from which a decline is limited; NaN for none yet
    anchor_tail="(2,3)<f4",
    profile=f"({SLOTS},)<f4",  # the mean level in each slot; NaN if not seen
)
# By group and signal: what all the cells of training have in common.
POOLED = _layout(centre="<f8", worst="<f8", best="<f8", tail="(2,3)<f4")
# By cell, group, signal and block: sums that wait to be learned, until no incident has followed.
PENDING = _layout(count="(2,)<f8", total="<f8", powers="(2,3)<f8")
# By cell, group and signal: what follows from the baseline during one block.
EXPECTATION = _layout(
    level="<f8",
    offset="<f8",  # the part of it that the profile gives
    shift="(2,)<f8",  # added to a deviation in a learning cell: for the score, and for the rarity
    tail="(2,3)<f8",
    floor="(2,)<f8",
    per_tail="(2,3)<f8",  # for ranking, with a far lower floor
    must_be_sudden="?",
    is_known="?",
)

# By series and signal.
TRACK = _layout(
    average="(2,2)<f4",  # of the deviations, by comparison and span
    disagreeing="(2,)<u1",  # records in a row that were nearer to the baseline than to the average
    past="<f8",
    past_records="<u2",
    value="<f4",
    unchanged="<u2",
    missing="<u2",
)
# By series: a run of anomalies, from the first until they fade or their incident closes.
RUN = _layout(
    last_ts="<i8",
    reached="<i8",  # the latest time that two of its records in a row have reached
    since="<i8",
    evidence="<f4",
    peak="<f4",
    calm_ms="<i8",
    closed="<i8",  # when its last incident did
    recurrences="<u1",  # incidents in a row that opened soon after the one before
    leading="<i2",  # the signal of its last anomaly
    surge="<u1",  # records for which its load counts as unusually heavy
    is_open="?",
    has_parent="?",
    silences="<i8",  # of its cell, when it last reported
    counted_in="<i8",  # the start of the last interval in which it reported
    suffered_in="<i8",  # the last interval in which it was counted as affected
    strayed_at="<i8",  # the time of its last record that was far from the cell's time
)

STATE = _layout(
    line="<f8",  # scores are divided by this: `--line` or `--cell-line`
    period_ms="<f8",
    own_period_ms="<f8",  # of the cell's own series, where it has UEs too
    odd_steps="<i8",  # steps in a row that were far from that period
    now="<i8",
    utc_offset="<i8",
    stray_ts="<i8",
    steady="<i8",  # intervals since the last jump in time
    rewinds="<i8",
    learned_until="<i8",
    ues_seen="<f8",
    slot_weight=f"(3,{SLOTS})<f4",
    # The interval that is being summarised.
    interval="<i8",
    first_ts="<i8",
    reports="<i8",
    ues="(2,)<i8",  # in this interval and the last, as are the next two
    affected_ues="(2,)<i8",
    affected_since="(2,)<i8",
    has_own="?",
    own_score="<f8",
    skips_learning="?",
    summary_score="<f8",
    idle_ms="<f8",  # for which its UEs have all had no traffic
    longest_idle_ms="(2,)<f8",  # the two longest such times that were no incident
    # The block that is being gathered, and the one before it.
    block="(2,)<i8",
    block_slot="(2,)<i8",
    block_ues="(2,)<f8",
    # Silences.
    is_silent="?",
    in_outage="?",
    reports_when_empty="?",
    silences="<i8",
    usual_silences="<f8",  # a count that fades
    usual_silence_ms="<f8",
    # The cell's incident.
    is_open="?",
    opened="<i8",
    blamed="<i8",  # the first of its signals
    own_affected_at="<i8",
    calm_ms="<i8",
    empty_ms="<i8",
    peak="<f8",
    most_ues="<i8",
)
# By cell and signal: the sums of the interval that is being summarised.
SUMS = _layout(
    count="<f8",
    level="<f8",
    clipped="(2,)<f8",  # deviations, by comparison
    with_past="<f8",
    values="<f8",
    own_value="<f8",
    is_improved="?",  # in the last interval, the UEs were together far better than their past
)

# By cell: what operators' actions ask of the loop now. Times are the cell's own.
CONTROL = _layout(
    valid_from="<i8",  # outside this range, the controls must be set again
    valid_until="<i8",
    is_suspended="?",  # by maintenance
    was_serving="?",  # when it was suspended, so that a silence that outlasts that is an outage
    suspended_at="<i8",
    closing="<i8",  # a reason, if the loop is to close the cell's incidents now
    closed_at="<i8",
    changed_at="<i8",  # averages from before it are of other expectations
    excused_from="<i8",  # the present or the next time in which the cell may be silent
    excused_until="<i8",
    has_allowances="?",
    graph_line="<f8",  # a classifier's score, or that of a graph of format 1, is divided by this
    # The footprint that is being recorded, and the one that was last finished.
    began="<i8",
    since="<i8",  # of its incident
    graph_score="<f8",  # the highest
    finished_since="<i8",
    finished_score="<f8",
    # The deviations of one signal, which show whether an accepted level has ended.
    is_watching="?",
    watched_group="<i8",
    watched_signal="<i8",
    watched_total="<f8",
    watched_count="<f8",
)
# By cell, group and signal: how far it went in the cell's incident. Pairs are by comparison.
FOOTPRINT = _layout(
    count="(2,)<f8",
    notable="<f8",  # readings, like the next two
    anomalous="<f8",
    stuck="<f8",  # or missing
    total="(2,)<f8",  # of the deviations
    recent="(2,)<f8",  # their recent mean
    power="(2,)<f8",  # the mean fourth power of their excess over that
    expected="<f8",  # the recent mean of the expected level
    peak="(2,3)<f4",
    precision="<f4",
)
# By cell, group and signal: what accepted incidents allow now.
ALLOWANCE = _layout(is_on="?", may_be_stuck="?", shift="<f8", tail="(2,3)<f4")

# By signal, for the record that is being scored.
READING = _layout(
    level="<f8",
    deviation="(2,)<f8",
    evidence="<f8",  # 1 at the threshold
    now="(2,)<f8",  # by comparison, like the next two: the record's deviation, in tail widths
    lasting="(2,)<f8",  # the same for the larger of its averages
    odds="(2,)<f8",  # against the deviations: see `evidence.rarity_of`
    expected="<f8",  # a level
    is_stuck="?",
    holds="?",  # its averages keep an incident open
)

# By signal: means over the records that showed a fault. See `tallies.py`.
TALLY = _layout(
    records="<f4",
    weight="<f4",  # of those that measured the signal
    size="<f4",  # of the change for the worse; for a load, of its fall
    level="<f4",
    expected="<f4",
    lost="<f4",  # the share in which it was stuck or missing
    usual="<f4",  # the level of a UE's load before its run
)
# By series or cell: the times of its points. See `traces.py`.
TRACE = _layout(
    ts=f"({POINTS},)<i8", step_ms="<i8", first="<i2", count="<i2", is_during="?", is_own="?"
)
CELL_NOTE = _layout(
    records="(3,)<f8",  # in each group's tallies
    affected="<i8",  # records of UEs in this interval, like the next two
    energy="<f8",
    clusters=f"({CLUSTERS},)<i4",
    own_is_affected="?",
    is_current="?",  # the tallies are not those of an earlier fault
)

OPENED, CLOSED, SILENT, ADOPTED, CELL_OPENED, CELL_CLOSED, CELL_SILENT = range(7)
OUTAGE, OUTAGE_ENDED = range(7, 9)
ACCEPTED, MAINTENANCE = range(1, 3)  # reasons for a close
# Positions in `Memory.written`. The first two count transitions and summaries.
# These two hold 1 + the cell whose footprint is finished, or whose controls are due.
FINISHED, PAUSED = range(2, 4)
TRANSITION = _layout(
    reason="<i8",  # 0 unless an operator's action closes it
    what="<i8",
    row="<i8",
    cell="<i8",
    slot="<i8",  # -1 for the cell's summary
    ts="<i8",
    since="<i8",
    rewinds="<i8",
    peak="<f8",
    ues="<i8",
    signal=f"({BLAMED},)<i8",  # -1 for none
    observed=f"({BLAMED},)<f8",
    expected=f"({BLAMED},)<f8",
    stuck=f"({BLAMED},)u1",
    ends=f"({BLAMED},2)<f4",  # of the expected range
    points="<i8",
    point_ts=f"({POINTS + 1},)<i8",
)
SUMMARY_HEADER = _layout(
    cell="<i8", ts="<i8", ms="<i8", ues="<i8", expected_ues="<f8", score="<f8", learning="?"
)


class Memory(NamedTuple):
    """All that the loop reads and writes. F is the number of signals, and K that of KPIs."""

    settings: np.ndarray  # (1,)
    signals: np.ndarray  # (F,)
    pooled: np.ndarray  # (3, F)
    cells: np.ndarray  # (cells,) STATE
    baselines: np.ndarray  # (cells, 3, F)
    pending: np.ndarray  # (cells, 3, F, 2)
    expectations: np.ndarray  # (cells, 3, F)
    sums: np.ndarray  # (cells, F)
    cell_runs: np.ndarray  # (cells,) of the summaries, like the next
    cell_tracks: np.ndarray  # (cells, F)
    runs: np.ndarray  # (series,)
    tracks: np.ndarray  # (series, F)
    readings: np.ndarray  # (F,)
    totals: np.ndarray  # (K,) a summary's values
    transitions: np.ndarray
    headers: np.ndarray
    summaries: np.ndarray  # (summaries, K, 4): the value, and the expected one with its range
    written: np.ndarray  # (4,) how many transitions and summaries; see FINISHED
    controls: np.ndarray  # (cells,)
    footprints: np.ndarray  # (cells, 3, F), like the next
    allowances: np.ndarray
    finished: np.ndarray  # (4, F) FOOTPRINT: one for each group, and an empty one
    # For causes and excerpts. A cell's point has two more columns than a series'.
    tallies: np.ndarray  # (series, F)
    traces: np.ndarray  # (series,)
    points: np.ndarray  # (series, POINTS, 2 + K)
    cell_notes: np.ndarray  # (cells,)
    cell_tallies: np.ndarray  # (cells, 4, F)
    cell_traces: np.ndarray  # (cells,)
    cell_points: np.ndarray  # (cells, POINTS, 4 + K)
    findings: np.ndarray  # (transitions, F) TALLY
    excerpts: np.ndarray  # (transitions, POINTS + 1, 4 + K)
