"""Collects the usage-limit readings found in transcripts, and saves the new ones in history."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

from tokwatch.core.archive.groups import RelatedSessions
from tokwatch.core.limits.windows import windows_of
from tokwatch.core.model.events import Reading
from tokwatch.core.model.streams import Stream
from tokwatch.core.store.history.file import History, home_key
from tokwatch.core.store.logs import StreamLog

ByAccount = dict[str, list[Reading]]  # by `home_key`


def useful_readings(logs: Mapping[Stream, StreamLog]) -> ByAccount:
    """Returns the limit readings that show a rise in use, and all refusals, as only history may know their window."""
    found: ByAccount = defaultdict(list)
    for stream, log in logs.items():
        found[home_key(stream.harness, stream.home)] += log.readings
    return {home: list({*_non_redundant(own), *(each for each in own if each.refused)}) for home, own in found.items()}


def readings_in(groups: Iterable[RelatedSessions]) -> ByAccount:
    found: ByAccount = defaultdict(list)
    for group in groups:
        for home, readings in group.readings.items():
            found[home] += readings
    return found


def store_readings(history: History, found: ByAccount) -> bool:
    """Saves the usage-limit readings that add to what history already has. Returns whether that succeeded."""
    are_safe = True
    for home, readings in found.items():
        kept = set(history.readings(home, resetting_after=min((each.time for each in readings), default=0)))
        are_safe &= history.keep_readings(
            home, [each for each in _non_redundant([*kept, *readings]) if each not in kept]
        )
    return are_safe


def _non_redundant(readings: list[Reading]) -> list[Reading]:
    return [reading for window in windows_of(readings) for reading in window.readings_to_store]
