"""Finds what tokwatch's own hook has said, in the records that the client makes of any hook."""

import msgspec
from msgspec import Raw

from tokwatch.core.model.events import ASKS, SIGNATURE, STOPS, Guarded, GuardKind
from tokwatch.core.sources.claude.records import text_of
from tokwatch.core.sources.records import is_list

_FRAMING = 80  # characters that the client may put before a denial's reason


def notes_in(content: Raw, agent: str, time: int, at: int) -> list[Guarded]:
    """The content has one entry for each hook that added context. Other hooks' entries are skipped."""
    entries = msgspec.json.decode(content, type=list[Raw]) if is_list(content) else [content]
    notes = [words for words in map(text_of, entries) if words.startswith(SIGNATURE)]
    return [_guarded(agent, time, at, "note" if words.startswith(ASKS) else "news", words) for words in notes]


def denial_in(output: str, agent: str, time: int, at: int) -> list[Guarded]:
    start = output.find(ASKS, 0, _FRAMING + len(ASKS))
    return [_guarded(agent, time, at, "denial", output[start:])] if start >= 0 else []


def stop_in(message: str, agent: str, time: int, at: int) -> list[Guarded]:
    return [_guarded(agent, time, at, "stop", message)] if message.startswith(STOPS) else []


def _guarded(agent: str, time: int, at: int, kind: GuardKind, words: str) -> Guarded:
    return Guarded(agent, time, at, kind, words.removeprefix(SIGNATURE).lstrip(":, ").partition("\n")[0])
