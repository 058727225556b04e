"""Scores one record, or one summary, against its baseline and against the series' own past.

*Evidence* is a deviation in units of its threshold. It counts only where the change is both rare
for that signal and large enough to matter, and the strongest signal decides. *Rarity* adds up
every signal's deviations, however small. It orders the records below the threshold.
"""

import math
from typing import Any

import numpy as np

from ranwatch.engine.baselines import expectations, learning
from ranwatch.engine.compiled import compiled, inlined
from ranwatch.engine.detection.levels import DIFFERENCE, IN_USE, MODELS, UES, measure
from ranwatch.engine.feedback import feedback_hooks
from ranwatch.engine.layouts import (
    CELL,
    FITTING_TAILS,
    MODELS_SIGNAL,
    PAST,
    SECOND,
    SERVING,
    SPANS,
    SUMMARY,
    UE,
    UES_SIGNAL,
    Memory,
)

_RATES = (1 / 8, 1 / 32)  # of the two averages
NOTABLE = 0.3  # of the threshold: evidence that is worth naming in an incident
_HOLDING = 0.6  # of the threshold: an average above this keeps an incident open
_SHORTEST_PAST = 8  # records
_PAST_RECORDS, _PAST_MS = 256, 30 * SECOND  # the memory of a series' own past is the longer
_BETTER = 0.4  # of the threshold: the most by which a better value is learned
_SURGE_RECORDS = 8
_LARGEST_COUNT = 60_000
_HIGHEST_ODDS = 1e100  # so that a product of two is finite
_MOST_RARITY = 0.85  # what rarity alone can make of a score


@inlined
def read(memory: Memory, run: Any, values: np.ndarray, models: float) -> None:
    """Puts the record's levels into the readings."""
    run.surge = max(run.surge, 1) - 1
    for index in range(len(memory.signals)):
        signal, level = memory.signals[index], math.nan
        if signal.kpi >= 0:
            level = measure(signal, values)
            if values[signal.kpi] > signal.surge:
                run.surge = _SURGE_RECORDS
        elif signal.form == MODELS:
            level = models
        memory.readings[index].level = level


@inlined
def compare(memory: Memory, place: int, group: int, index: int, track: Any) -> None:
    """Works out a reading's two deviations."""
    reading, expected = memory.readings[index], memory.expectations[place, group, index]
    if not (expected.is_known or math.isnan(reading.level)):
        baseline = memory.baselines[place, group, index]
        if math.isnan(baseline.centre):
            baseline.centre = reading.level
        expectations.expect(memory, place, group, index, learning.block_ms(memory.cells[place]))
    reading.deviation[CELL] = reading.level - expected.level
    reading.deviation[PAST] = math.nan
    if track.past_records >= _SHORTEST_PAST:
        reading.deviation[PAST] = reading.level - expected.offset - track.past


@inlined
def compute_evidence(
    memory: Memory, place: int, group: int, tracks: np.ndarray, surge: bool, of_mean: float
) -> tuple[int, bool, float]:
    """Gives each reading its evidence. A summary of few UEs has a precision `of_mean` below 1.

    Returns the leading signal, whether an open incident goes on, and the rarity.
    """
    # Arithmetic first and decisions after: the processor then need not wait at each decision.
    for index in range(len(memory.signals)):
        signal, reading = memory.signals[index], memory.readings[index]
        expected = memory.expectations[place, group, index]
        reading.odds[CELL] = reading.odds[PAST] = 1.0
        if _is_scored(signal, expected, group):
            precision = 1.0 if signal.form == UES else of_mean
            _follow(tracks[index], CELL, reading, expected, signal, precision)
            _follow(tracks[index], PAST, reading, expected, signal, precision)
    leading, strongest, holds = 0, 0.0, False
    for index in range(len(memory.signals)):
        reading, expected = memory.readings[index], memory.expectations[place, group, index]
        reading.evidence, reading.expected = 0.0, expected.level
        reading.is_stuck = reading.holds = False
        if _is_scored(memory.signals[index], expected, group):
            _decide(memory, place, group, index, tracks[index], surge)
        holds |= reading.holds
        leading = index if reading.evidence > strongest else leading
        strongest = max(strongest, reading.evidence)
    return leading, holds, _rarity(memory)


@inlined
def _is_scored(signal: Any, expected: Any, group: int) -> bool:
    """One UE's load depends on its user, so it is not scored. Nor are UE counts of own series."""
    is_cells_load = signal.pages and group != UE and (group == SUMMARY or signal.form != IN_USE)
    return expected.is_known and (is_cells_load or not signal.is_load)


@inlined
def _decide(memory: Memory, place: int, group: int, index: int, track: Any, surge: bool) -> None:
    """Gives one reading its evidence, and says whether it holds and what was expected."""
    cell, signal, reading = memory.cells[place], memory.signals[index], memory.readings[index]
    expected = memory.expectations[place, group, index]
    # As UEs come and go, fewer have a past from before a fault, and the evidence gets weaker.
    is_blamed = group == SUMMARY and cell.is_open and index == cell.blamed
    factor, holding = 1 / memory.settings[0].threshold, _HOLDING / 2 if is_blamed else _HOLDING
    if surge and signal.by_load:
        factor *= 0.0 if signal.is_unknown else 0.5
    if signal.form == DIFFERENCE and not _is_worse(memory.readings[signal.kpi], signal):
        factor = 0.0  # a SINR that is as good as it gets does not rise with the RSRP
    records_needed = 3 if cell.period_ms >= SECOND or group == SUMMARY else 8
    for comparison in range(2):
        is_high = reading.lasting[comparison] * factor >= holding
        if _has_recovered(track, comparison, reading, expected, signal, is_high):
            reading.lasting[comparison] = 0.0
            # Errors come in bursts, so their averages are kept until an incident closes.
            track.disagreeing[comparison] += not signal.is_sporadic
            if track.disagreeing[comparison] >= records_needed:
                track.average[comparison, 0] = track.average[comparison, 1] = 0

    lasting = max(reading.lasting[CELL], reading.lasting[PAST])
    by_cell = max(reading.now[CELL], reading.lasting[CELL]) * factor
    by_past = max(reading.now[PAST], reading.lasting[PAST]) * factor
    if signal.is_load and expected.must_be_sudden:
        lasting, by_cell, by_past = 0.0, 0.0, min(reading.now[CELL], reading.now[PAST]) * factor
    elif signal.is_load:
        lasting, by_past = reading.lasting[CELL], 0.0
    reading.evidence = max(by_cell, by_past)
    reading.holds = lasting * factor >= holding * cell.line
    of_cell = expected.level - (expected.shift[0] if by_cell >= NOTABLE else 0.0)
    of_past = reading.level - reading.deviation[PAST]
    reading.expected = of_past if by_past > by_cell else of_cell


@inlined
def _rarity(memory: Memory) -> float:
    """The readings' odds are multiplied, since a logarithm for each would be slow."""
    readings, settings = memory.readings, memory.settings[0]
    of_signals, cell_odds, past_odds = 0.0, 1.0, 1.0
    for index in range(len(readings) + MODELS_SIGNAL):
        cell_odds *= readings[index].odds[CELL]
        past_odds *= readings[index].odds[PAST]
        if max(cell_odds, past_odds) > _HIGHEST_ODDS:
            of_signals += rarity_of(cell_odds, past_odds)
            cell_odds = past_odds = 1.0
    of_kpis = len(readings) + UES_SIGNAL  # the number of signals that come of KPIs
    of_signals = (of_signals + rarity_of(cell_odds, past_odds)) / of_kpis
    of_models = rarity_of(readings[MODELS_SIGNAL].odds[CELL], readings[MODELS_SIGNAL].odds[PAST])
    return settings.signals_weight * of_signals + settings.models_weight * of_models


@compiled
def rarity_of(cell_odds: float, past_odds: float) -> float:
    """A UE's own past mostly repeats what the baseline shows, so it has a weight of a quarter."""
    return math.log(cell_odds) + math.log(past_odds) / 4


@inlined
def _is_worse(reading: Any, signal: Any) -> bool:
    least = signal.material / 4
    return reading.deviation[CELL] > least or reading.deviation[PAST] > least


@inlined
def _follow(
    track: Any, comparison: int, reading: Any, expected: Any, signal: Any, precision: float
) -> None:
    """Updates the averages, and gives the reading its `now`, `lasting` and `odds`."""
    deviation = reading.deviation[comparison]
    is_measured, mirror = not math.isnan(deviation), _mirror(signal)
    short, long = track.average[comparison, 0], track.average[comparison, 1]
    if is_measured:
        short = np.float32(short + _RATES[0] * (deviation - short))
        long = np.float32(long + _RATES[1] * (deviation - long))
    else:
        short, long = np.float32(short * (1 - _RATES[1])), np.float32(long * (1 - _RATES[1]))
    now, lasting, odds = 0.0, 0.0, 1.0
    for span in range(0 if is_measured else 1, SPANS):
        size = ranked = deviation if span == 0 else short if span == 1 else long
        if comparison == CELL:
            size, ranked = size + expected.shift[0], ranked + expected.shift[1]
        size, ranked = max(size, mirror * size), max(ranked, mirror * ranked)
        odds *= 1 + (ranked * precision * expected.per_tail[comparison, span]) ** 2
        size /= max(expected.tail[comparison, span] / precision, expected.floor[comparison])
        if span:
            lasting = max(lasting, size)
        else:
            now = max(now, size)
    track.average[comparison, 0], track.average[comparison, 1] = short, long
    reading.now[comparison], reading.lasting[comparison] = now, lasting if is_measured else 0.0
    reading.odds[comparison] = min(odds, _HIGHEST_ODDS)


@inlined
def _mirror(signal: Any) -> float:
    """max(x, mirror × x) is the size of x in the worse direction, computed with no slow branch."""
    return -1.0 if signal.two_sided else 0.0


@inlined
def _has_recovered(
    track: Any, comparison: int, reading: Any, expected: Any, signal: Any, is_high: bool
) -> bool:
    """Whether the averages still hold a fault, while the record is nearer to what is expected."""
    short, long = track.average[comparison, 0], track.average[comparison, 1]
    average, deviation = short if abs(short) > abs(long) else long, reading.deviation[comparison]
    # One record can tell only if the average is not lost in the noise of single records.
    size = (abs(average) if signal.two_sided else average) * expected.per_tail[comparison, 0]
    is_raised = is_high or (size > 0.5 and not signal.is_sporadic)
    if not is_raised or deviation * average >= average * average / 2:
        track.disagreeing[comparison] = 0
        return False
    return not math.isnan(deviation)


@compiled
def combine(evidence: float, rarity: float, usual_rarity: float) -> float:
    """The score. Rarity stays below 1 by itself, but can lift evidence that is just below 1."""
    ranking = _MOST_RARITY * rarity / (rarity + usual_rarity)
    if evidence < 1:  # far below the threshold, rarity alone orders the records
        evidence **= 3
    return math.sqrt(math.sqrt(min(evidence, 1e30) ** 4 + ranking**4))


@inlined
def learn(memory: Memory, place: int, group: int, tracks: np.ndarray, of_mean: float) -> None:
    """Adds the readings to the block that waits to be learned."""
    cell, settings = memory.cells[place], memory.settings[0]
    threshold, widen = settings.threshold, 1.0
    if settings.mode == FITTING_TAILS and learning.has_profile(cell, group):
        # The profile was fitted to these very records, so later ones will lie farther from it.
        widen += 1 / max(cell.slot_weight[group, cell.block_slot[0]], 1.0)
    for index in range(len(memory.signals)):
        reading, expected = memory.readings[index], memory.expectations[place, group, index]
        if math.isnan(reading.level) or feedback_hooks.is_allowed(memory, place, group, index):
            continue
        signal, pending = memory.signals[index], memory.pending[place, group, index, 0]
        # One outlier must not move an established baseline far.
        bounds = settings.mode == SERVING and memory.baselines[place, group, index].established
        level, precision = reading.level, 1.0 if signal.form == UES else of_mean
        mirror, shift = _mirror(signal), expected.shift[0] * signal.is_load
        for comparison in range(2):
            deviation, floor = reading.deviation[comparison], expected.floor[comparison]
            if math.isnan(deviation):
                continue
            pending.count[comparison] += 1
            for span in range(SPANS):
                size = (tracks[index].average[comparison, span - 1] if span else deviation) + shift
                size = max(size, mirror * size) * precision * widen
                if bounds:
                    least = floor if floor < math.inf else 1 / expected.per_tail[comparison, span]
                    most = threshold * max(expected.tail[comparison, span], least)
                    size = min(size, most)
                    if span == 0 and comparison == CELL:
                        most /= precision
                        # A busy or lucky hour must not become what is expected of the next day.
                        best = -most if signal.two_sided else -_BETTER * most
                        level += min(max(deviation, best), most) - deviation
                pending.powers[comparison, span] += size**4
        pending.total += level


@inlined
def remember(memory: Memory, place: int, group: int, tracks: np.ndarray, period_ms: float) -> None:
    """Adds the readings to the series' own past."""
    most = min(max(_PAST_RECORDS, _PAST_MS / period_ms), _LARGEST_COUNT)
    for index in range(len(memory.signals)):
        if feedback_hooks.is_allowed(memory, place, group, index):
            continue
        level, track = memory.readings[index].level, tracks[index]
        # An improvement that all share may end again, and that must not look like a fall.
        is_held = group == UE and memory.sums[place, index].is_improved
        if not (math.isnan(level) or (is_held and track.past_records >= _SHORTEST_PAST)):
            track.past_records = min(track.past_records + 1, most)
            level -= memory.expectations[place, group, index].offset
            track.past += (level - track.past) / track.past_records


@compiled
def forget(tracks: np.ndarray, everything: bool) -> None:
    """Clears a series' averages, or all that is known of it."""
    for index in range(len(tracks)):
        track = tracks[index]
        for comparison in range(2):
            track.average[comparison, 0] = track.average[comparison, 1] = 0
            track.disagreeing[comparison] = 0
        if everything:
            track.past, track.past_records = 0.0, 0
            track.value, track.unchanged, track.missing = math.nan, 0, 0
