"""Queries over all stored sessions. Each runs on one group of related sessions at a time; the caller adds up."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from typing import Generic, NamedTuple, TypeVar

from tokwatch.core.archive.selection import SelectedCalls
from tokwatch.core.model.events import Event
from tokwatch.core.model.streams import Stream
from tokwatch.core.sources.known import Sources
from tokwatch.core.store.codec import storable
from tokwatch.core.store.store import read_whole

Answer = TypeVar("Answer")


class EventReader:
    """Gives the events of some streams, with the size of each tool call and message."""

    def __init__(self, sources: Sources, streams: Iterable[Stream], already_read: Mapping[Stream, list[Event]]) -> None:
        self.streams = {storable(stream.id): stream for stream in streams}
        self.sources, self._already_read = sources, already_read

    def events_of(self, stream: Stream) -> list[Event]:
        if stream in self._already_read:
            return self._already_read[stream]
        with suppress(OSError):  # it has gone since its calls were read
            return read_whole(self.sources.of(stream), stream, "sizes").events
        return []


class GroupQuery(NamedTuple, Generic[Answer]):
    name: str  # the key of its cached answers, so it holds all that they depend on besides the streams
    answer: Callable[[SelectedCalls, EventReader], Answer]
    answer_type: type[Answer]
    needs_events: bool = False  # such an answer is slow to make, and too large to hold for every group at once
