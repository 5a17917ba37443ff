"""The one way out of a source. All text is masked here, and then shortened, so a source hands its text over whole."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

import msgspec
from msgspec.structs import replace

from tokwatch.core.model import events
from tokwatch.core.model.clients import ClientProcess
from tokwatch.core.model.events import Detail, Event
from tokwatch.core.model.streams import Locator, Stream, Version
from tokwatch.core.secrets import MASK, mask_secrets, masked
from tokwatch.core.sources.prompts import opening_of
from tokwatch.core.sources.protocol import Batch, HookSetup, SessionInfo, SessionPreview, Source
from tokwatch.core.sources.records import REFUSALS
from tokwatch.core.words import printable

# The field of each event that holds free text, and how many characters of it are kept. Ids and folders stay whole.
_TEXT_FIELDS: dict[type[Event], tuple[str, int]] = {
    events.Titled: ("title", 200),
    events.Invoked: ("arguments", 200),
    events.Dispatched: ("description", 200),
    events.Ended: ("error", 100),
    events.ToolStarted: ("target", 200),
    events.ToolEnded: ("error", 160),
    events.Guarded: ("words", 240),
    events.Said: ("words", 160),
}


class MaskedSource:
    """Wraps a source so that its events, previews and text hold no secrets."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self.traits, self.home = source.traits, source.home

    def read(self, stream: Stream, cursor: bytes, detail: Detail, with_requests: bool = False) -> Batch:
        """Reads new events and masks their text. `Asked` events keep their long words only `with_requests`."""
        batch = self._source.read(stream, cursor, detail)
        found = batch.events
        for place, event in enumerate(found):
            if field := _TEXT_FIELDS.get(type(event)):
                name, limit = field
                if text := getattr(event, name):
                    is_path = type(event) is events.ToolStarted and event.kind in ("read", "edit")
                    if (safe := masked(text, limit, is_path)) != text:
                        found[place] = replace(event, **{name: safe})
            elif type(event) is events.Prompted and event.opening:
                found[place] = replace(event, opening=opening_of(event.opening))
            elif type(event) is events.Asked:
                found[place] = replace(event, words=_masked_whole(event.words) if with_requests else "")
            elif type(event) is events.Listed:
                found[place] = replace(event, to_dos=tuple(replace(it, text=masked(it.text)) for it in event.to_dos))
            elif type(event) is events.Described:
                found[place] = replace(event, facts=replace(event.facts, description=masked(event.facts.description)))
        return batch

    def preview(self, session: str) -> SessionPreview:
        preview = self._source.preview(session)
        return replace(preview, title=masked(preview.title))

    def clients(self) -> Mapping[str, Sequence[ClientProcess]]:
        return {
            session: [replace(client, waiting_for=masked(client.waiting_for)) for client in clients]
            for session, clients in self._source.clients().items()
        }

    def text(self, locator: Locator) -> str:
        text = self._source.text(locator)
        if locator.tool and text.startswith("{"):
            try:
                given = msgspec.json.decode(text)
                safe = _masked_json(given)
            except REFUSALS:
                return _masked_whole(text)
            return text if safe == given else msgspec.json.encode(safe).decode()
        return _masked_whole(text)

    # The rest holds no text of a transcript.

    @property
    def unreadable(self) -> Mapping[str, str]:
        return self._source.unreadable

    def sessions(self) -> Sequence[SessionInfo]:
        return self._source.sessions()

    def last_change(self, session: str, since: int) -> int:
        return self._source.last_change(session, since)

    def session_at(self, path: str) -> str | None:
        return self._source.session_at(path)

    def predecessor(self, session: str) -> str:
        return self._source.predecessor(session)

    def streams(self, session: str, copied_from: Collection[str] = ()) -> Sequence[Stream]:
        return self._source.streams(session, copied_from)

    def all_streams(self) -> Iterable[Stream]:
        return self._source.all_streams()

    def version(self, stream: Stream) -> Version:
        return self._source.version(stream)

    def watch_paths(self, session: str) -> Iterable[str]:
        return self._source.watch_paths(session)

    def hook_obstacle(self, cwd: str, needs_all: bool = False) -> str | None:
        return self._source.hook_obstacle(cwd, needs_all)

    def hook_setup(self, cwd: str) -> HookSetup | None:
        return self._source.hook_setup(cwd)


def _masked_whole(text: str) -> str:
    """Masks a text without shortening it. Control characters go first, since one could hide a secret."""
    return mask_secrets(printable(text))


def _masked_json(value: Any, name: str = "") -> Any:
    """Masks each string by itself, so that a tool's input stays JSON. Its field's name may mark it as a secret."""
    if isinstance(value, dict):
        label = next((each for key in ("name", "element") if isinstance(each := value.get(key), str)), "")
        names = {"value": label, "text": label} if label else {}  # as a form's field is given
        return {key: _masked_json(each, names.get(key) or key) for key, each in value.items()}
    if isinstance(value, list):
        return [_masked_json(each, name) for each in value]
    if not isinstance(value, str):
        return value
    if mask_secrets(f'{name}: "{value[:200]}"', is_path=True) == f"{name}: {MASK}":
        return MASK
    return _masked_whole(value)
