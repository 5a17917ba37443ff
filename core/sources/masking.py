"""Masks secrets in text read from transcripts, and then shortens it, before the rest of tokwatch sees it."""

from contextlib import suppress
from typing import Any

import msgspec
from msgspec.structs import replace

from tokwatch.core.model import events
from tokwatch.core.model.events import Event
from tokwatch.core.secrets import MASK, mask_secrets, masked
from tokwatch.core.sources.prompts import masked_excerpt
from tokwatch.core.sources.records import REFUSALS
from tokwatch.core.words import printable

# The field of each event that holds free text, and how many characters of it are kept. Ids and folders stay whole.
_TEXT_FIELDS: dict[type[Event], tuple[str, int]] = {
    events.Titled: ("title", 200),
    events.SkillInvoked: ("arguments", 200),
    events.Dispatched: ("description", 200),
    events.Ended: ("error", 100),
    events.ToolStarted: ("target", 200),
    events.ToolEnded: ("error", 160),
    events.GuardMessage: ("words", 240),
    events.ReplyText: ("words", 160),
}


def mask_events(found: list[Event], with_requests: bool) -> None:
    """Masks secrets in the events' text, in place. Full prompts (`Asked` events) are blanked unless `with_requests`."""
    for place, event in enumerate(found):
        if field := _TEXT_FIELDS.get(type(event)):
            name, limit = field
            if text := getattr(event, name):
                is_path = type(event) is events.ToolStarted and event.kind in ("read", "edit")
                if (safe := masked(text, limit, is_path)) != text:
                    found[place] = replace(event, **{name: safe})
        elif type(event) is events.Prompted and event.opening:
            found[place] = replace(event, opening=masked_excerpt(event.opening))
        elif type(event) is events.Asked:
            found[place] = replace(event, words=_masked_whole(event.words) if with_requests else "")
        elif type(event) is events.ToDosListed:
            found[place] = replace(event, to_dos=tuple(replace(it, text=masked(it.text)) for it in event.to_dos))
        elif type(event) is events.AgentDescribed:
            found[place] = replace(event, facts=replace(event.facts, description=masked(event.facts.description)))


def masked_text(text: str, is_a_tools: bool) -> str:
    """Masks secrets in a full prompt, reply, tool input or tool result. A tool's JSON stays valid JSON."""
    if is_a_tools and text.startswith("{"):
        with suppress(*REFUSALS):
            given = msgspec.json.decode(text)
            safe = _masked_json(given)
            return text if safe == given else msgspec.json.encode(safe).decode()
    return _masked_whole(text)


def _masked_whole(text: str) -> str:
    """Masks secrets without shortening the text. Control characters are removed first, as one could hide a secret."""
    return mask_secrets(printable(text))


def _masked_json(value: Any, name: str = "") -> Any:
    """Masks secrets in each string of a JSON value. A string is masked whole if its field's name suggests a secret."""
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
