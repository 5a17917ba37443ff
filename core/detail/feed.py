"""An agent's feed: its prompts, tool calls and replies, turn by turn, read from the transcript on demand."""

import threading
from collections.abc import Iterable
from contextlib import suppress
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from tokwatch.core.model import events
from tokwatch.core.model.snapshot import Row, ToolCall
from tokwatch.core.model.streams import Locator, Stream, Version
from tokwatch.core.sources.commands import describe
from tokwatch.core.sources.known import Home, Sources
from tokwatch.core.sources.protocol import Batch
from tokwatch.core.store.store import read_whole
from tokwatch.core.store.turns import TurnTracker
from tokwatch.core.store.undone import KnownCalls, with_deleted_calls

CHARACTERS_PER_TOKEN = 4


class FeedItem(Struct, frozen=True, gc=False):
    """One line of an agent's feed, such as a tool call, a prompt or a reply."""

    turn: int  # the turn that it followed, counted from 1
    kind: Literal["tool", "prompt", "report", "skill", "reply", "guard"]
    size: int
    stream: Stream
    at: int
    name: str = ""  # of a skill, the id of the agent that reported, or how a prompt or reply begins
    call: ToolCall | None = None
    result: Locator | None = None
    guarded: events.GuardMessage | None = None

    @property
    def key(self) -> tuple[str, int, str]:
        """An identity for the item, which stays the same while the feed grows."""
        return self.stream.id, self.at, self.call.start.id if self.call else self.kind


class FeedReader:
    """Reads agents' feeds incrementally from their transcripts. It is thread-safe, and opens no file until asked."""

    def __init__(self, homes: Iterable[Home]) -> None:
        self._homes = list(homes)
        self._read_so_far: dict[Stream, Batch] = {}
        self._versions: dict[Stream, Version] = {}
        self._lock = threading.Lock()

    def read(self, row: Row) -> list[FeedItem]:
        return _feed_of(self.events_of(row), row.copied_turns)

    def events_of(self, row: Row) -> list[tuple[Stream, events.Event]]:
        with self._lock:
            sources = Sources(self._homes)
            return [
                (stream, event)
                for stream, name in row.streams
                for event in self._stream_events(sources, stream, KnownCalls(name, row.turns.ids, row.turns))
                if event.agent == name
            ]

    def text(self, locator: Locator) -> str:
        return Sources(self._homes).text(locator)

    def _stream_events(self, sources: Sources, stream: Stream, turns: KnownCalls) -> Iterable[events.Event]:
        """Returns a stream's events. Turns deleted by an undo are put back, so that later ones keep their numbers."""
        source, whole = sources.of(stream), self._read_so_far.setdefault(stream, Batch([], b""))
        with suppress(OSError):
            if (version := source.version(stream)) != self._versions.get(stream):
                read_whole(source, stream, "all", whole)
                self._versions[stream] = version
        return with_deleted_calls(whole.events, [turns]) if source.traits.deletes_calls else whole.events


def _feed_of(found: list[tuple[Stream, events.Event]], copied_turns: int) -> list[FeedItem]:
    items: list[FeedItem] = []
    tracker = TurnTracker(keeps_all_calls=True, turn_count=-copied_turns)
    places: dict[str, int] = {}  # each tool call's index in `items`, by its id
    for stream, event in found:
        call = tracker.track(event)
        turn = tracker.turn_of(event)
        match event:
            case events.ToolStarted() if call:
                # Words that lead up to a call share its line. Any others have a line of their own.
                words = items.pop().name if items and items[-1].kind == "reply" and items[-1].turn == turn else ""
                call = tracker.tool_calls[event.id] = replace(call, words=words)
                places[event.id] = len(items)
                items.append(FeedItem(turn, "tool", 0, stream, event.at, call=call))
            case events.ToolEnded() if call:
                place, result = places[event.id], Locator(stream, event.at, event.id)
                items[place] = replace(items[place], size=event.size, call=call, result=result)
            case events.ReplyText():
                items.append(FeedItem(turn, "reply", 0, stream, event.at, event.words))
            case events.Prompted():
                items.append(FeedItem(turn, "prompt", event.size, stream, event.at, event.opening))
            case events.EndReport(route="delivered"):
                items.append(FeedItem(turn, "report", event.size, stream, event.at, event.about))
            case events.GuardMessage():
                items.append(FeedItem(turn, "guard", 0, stream, event.at, event.words, guarded=event))
            case events.SkillInvoked():
                items.append(FeedItem(turn, "skill", 0, stream, event.at, event.name))
    return items


def describe_item(item: FeedItem, names: dict[str, str]) -> str:
    if item.call:
        return describe(item.call.start)
    if item.kind == "reply":
        return "its own reply"
    if item.guarded:
        return "news from tokwatch" if item.guarded.kind == "news" else f"a {item.guarded.kind} from tokwatch"
    if item.kind == "report":
        return f"report of {names.get(item.name, 'a background task')}"
    return f"skill {item.name}" if item.kind == "skill" else "a prompt"
