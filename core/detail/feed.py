"""All that one agent did, turn by turn. It is read from the source only when someone asks."""

import threading
from collections.abc import Iterable
from contextlib import suppress
from typing import Literal, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from tokwatch.core.model import events
from tokwatch.core.model.calls import TIME, TURN
from tokwatch.core.model.clients import Traits
from tokwatch.core.model.snapshot import Row, ToolCall
from tokwatch.core.model.streams import Locator, Stream, Version
from tokwatch.core.sources.commands import describe
from tokwatch.core.sources.known import Home, Sources
from tokwatch.core.store.undone import Seen, with_deleted_calls

CHARACTERS_PER_TOKEN = 4


class Item(Struct, frozen=True, gc=False):
    """Something that came into the context."""

    turn: int  # the turn that it followed, counted from 1
    kind: Literal["tool", "prompt", "report", "skill", "reply", "guard"]
    size: int
    stream: Stream
    at: int
    name: str = ""  # of a skill, the id of the agent that reported, or how a prompt or reply begins
    call: ToolCall | None = None
    result: Locator | None = None
    guarded: events.Guarded | None = None

    @property
    def key(self) -> tuple[str, int, str]:
        """Stays the same while the feed grows."""
        return self.stream.id, self.at, self.call.start.id if self.call else self.kind


class Feed(NamedTuple):
    items: list[Item]
    prompt: str


class _ReadSoFar(Struct):
    """How far a stream has been read, and what it held."""

    found: list[events.Event]
    cursor: bytes = b""
    version: Version | None = None


class FeedReader:
    """Reads on from where it stopped. Any thread may call it; making one opens nothing."""

    def __init__(self, homes: Iterable[Home]) -> None:
        self._homes = list(homes)
        self._read_so_far: dict[Stream, _ReadSoFar] = {}
        self._lock = threading.Lock()

    def read(self, row: Row) -> Feed:
        return _feed_of(self.events_of(row), row.copied_turns, self.text(row.prompt) if row.prompt else "")

    def events_of(self, row: Row) -> list[tuple[Stream, events.Event]]:
        with self._lock:
            sources = Sources(self._homes)
            return [
                (stream, event)
                for stream, name in row.streams
                for event in _among_all_turns(self._in_stream(sources, stream), row, name, sources.of(stream).traits)
                if event.agent == name
            ]

    def text(self, locator: Locator) -> str:
        return Sources(self._homes).text(locator)

    def _in_stream(self, sources: Sources, stream: Stream) -> list[events.Event]:
        source, so_far = sources.of(stream), self._read_so_far.setdefault(stream, _ReadSoFar([]))
        with suppress(OSError):
            version = source.version(stream)
            more = version != so_far.version
            while more:
                batch = source.read(stream, so_far.cursor, "all")
                if batch.from_the_start:
                    so_far.found = []
                so_far.found += batch.events
                so_far.cursor, more = batch.cursor, batch.more
            so_far.version = version
        return so_far.found


def _among_all_turns(found: list[events.Event], row: Row, name: str, traits: Traits) -> Iterable[events.Event]:
    """Puts back the turns that an undo has deleted, so that later ones have the same numbers as in the row."""
    if not traits.deletes_calls:
        return found
    by_time = {event.time: event.id for event in found if isinstance(event, events.Replied)}
    ids = [by_time.get(time, f"deleted {index}") for index, time in enumerate(row.turns.column(TIME))]
    return with_deleted_calls(found, [Seen(name, ids, row.turns)])


def _feed_of(found: list[tuple[Stream, events.Event]], copied_turns: int, prompt: str) -> Feed:
    items: list[Item] = []
    turns: set[str] = set()
    places: dict[str, int] = {}  # each tool call's index in `items`, by its id
    for stream, event in found:
        turn = len(turns) - copied_turns
        match event:
            case events.Replied() if event.label.kind == TURN:
                turns.add(event.id)
            case events.ToolStarted() if event.id not in places:
                if event.before_usage:
                    turn += 1
                # Words that lead up to a call share its line.
                words = items.pop().name if items and items[-1].kind == "reply" and items[-1].turn == turn else ""
                places[event.id] = len(items)
                items.append(Item(turn, "tool", 0, stream, event.at, call=ToolCall(turn, event, words=words)))
            case events.ToolEnded() if event.id in places and (call := items[places[event.id]].call):
                items[places[event.id]] = replace(
                    items[places[event.id]],
                    size=event.size,
                    call=replace(call, end=event),
                    result=Locator(stream, event.at, event.id),
                )
            case events.Said():
                items.append(Item(turn + 1 if event.before_usage else turn, "reply", 0, stream, event.at, event.words))
            case events.Prompted():
                items.append(Item(turn, "prompt", event.size, stream, event.at, event.opening))
            case events.Reported(route="delivered"):
                items.append(Item(turn, "report", event.size, stream, event.at, event.about))
            case events.Guarded():
                items.append(Item(turn, "guard", 0, stream, event.at, event.words, guarded=event))
            case events.Invoked():
                items.append(Item(turn, "skill", 0, stream, event.at, event.name))
    return Feed(items, prompt)


def cause_of(item: Item, names: dict[str, str]) -> str:
    if item.call:
        return describe(item.call.start)
    if item.kind == "reply":
        return "its own reply"
    if item.guarded:
        return "news from tokwatch" if item.guarded.kind == "news" else f"a {item.guarded.kind} from tokwatch"
    if item.kind == "report":
        return f"report of {names.get(item.name, 'a background task')}"
    return f"skill {item.name}" if item.kind == "skill" else "a prompt"
