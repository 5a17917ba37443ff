"""Masks and then shortens the text that leaves a source."""

from contextlib import suppress
from typing import Any

import msgspec
from msgspec.structs import replace

from tokwatch.core.model import events
from tokwatch.core.model.events import Event
from tokwatch.core.secrets import MASK, mask_secrets, masked
from tokwatch.core.sources.prompts import opening_of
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


def mask_events(found: list[Event], with_requests: bool) -> None:
    """Masks the events' text in place. `Asked` events keep their long words only `with_requests`."""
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


def masked_text(text: str, is_a_tools: bool) -> str:
    """Masks a whole prompt, reply, or tool's input or result. A tool's JSON stays JSON."""
    if is_a_tools and text.startswith("{"):
        with suppress(*REFUSALS):
            given = msgspec.json.decode(text)
            safe = _masked_json(given)
            return text if safe == given else msgspec.json.encode(safe).decode()
    return _masked_whole(text)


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
