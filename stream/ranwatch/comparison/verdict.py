"""Whether a candidate is worse than the model that it would replace."""

from ranwatch.codecs.durations import format_duration
from ranwatch.comparison.trial import Figures

REASONS = ("more_false_pages", "fewer_faults", "more_ue_incidents")
# UEs' incidents page nobody, so only a clear rise counts: over this many times, plus so many more.
_UE_FACTOR, _UE_MARGIN = 2, 5
_CLEAR_FACTOR, _CLEAR_MARGIN, _CLEAR_SHARE = 2, 2, 2 / 3
_LONGER = 2  # times; a model whose pages never close has few of them


def objections(live: Figures, candidate: Figures) -> dict[str, str]:
    """For each of REASONS that applies, a clause about the candidate with the figures."""
    found = {}
    if candidate.false_pages > live.false_pages:
        found["more_false_pages"] = (
            f"it pages more on normal data ({candidate.false_pages:,} against {live.false_pages:,})"
        )
    elif candidate.false_page_ms > _LONGER * live.false_page_ms:
        found["more_false_pages"] = (
            "its pages on normal data stay open far longer "
            f"({format_duration(candidate.false_page_ms)} "
            f"against {format_duration(live.false_page_ms)})"
        )
    if candidate.found < live.found:
        found["fewer_faults"] = (
            f"it finds fewer faults ({candidate.found:,} against {live.found:,})"
        )
    if candidate.false_ue_incidents > _UE_FACTOR * live.false_ue_incidents + _UE_MARGIN:
        found["more_ue_incidents"] = (
            f"it opens far more UE incidents on normal data ({candidate.false_ue_incidents:,} "
            f"against {live.false_ue_incidents:,})"
        )
    return found


def objections_to_baselines(live: Figures, candidate: Figures) -> dict[str, str]:
    """For figures from the bundles' own baselines, where workers have learned better ones.

    Only new cells and new groups of workers use those, so only a large difference counts.
    """
    found = {}
    if candidate.false_pages > _CLEAR_FACTOR * live.false_pages + _CLEAR_MARGIN:
        found["more_false_pages"] = (
            "from its own baselines it pages far more on normal data "
            f"({candidate.false_pages:,} against {live.false_pages:,})"
        )
    # A model from little data has narrow baselines, which find more and also page more.
    if candidate.found < _CLEAR_SHARE * live.found and candidate.false_pages >= live.false_pages:
        found["fewer_faults"] = (
            "from its own baselines it finds far fewer faults "
            f"({candidate.found:,} against {live.found:,})"
        )
    return found
