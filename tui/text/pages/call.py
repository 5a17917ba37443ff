"""One thing from an agent's feed, in full: a call's input and result, a prompt or a reply."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import orjson

from tokwatch.core.model.events import Outcome
from tokwatch.core.model.snapshot import ToolCall
from tokwatch.core.words import MINUTE, SECOND, amount, clean, duration
from tokwatch.tui.text.kit.long_text import folded, inert, joined
from tokwatch.tui.text.kit.spans import BLANK, Line, fact_lines, heading

_OUTCOME_STYLES: dict[Outcome, str] = {"ok": "good", "failed": "failed", "refused": "warning", "running": "good"}
_BLOCKS = {  # the fields that stand under a heading of their own, however short
    "command": ("Command", "accent"),
    "old_string": ("Old text", "failed"),
    "new_string": ("New text", "good"),
}
_SHORT_FIELD = 300


class Section(NamedTuple):
    title: str
    text: str
    style: str = ""


def call_sections(call: ToolCall, given: str, result: str) -> list[Section]:
    sections = _input_sections(given)
    if not call.end:
        return [*sections, Section("Result", "None yet.", "dim")]
    return [*sections, Section("Result", result) if result.strip() else Section("Result", "No text.", "dim")]


def call_facts(call: ToolCall, added: int | None, width: int) -> list[Line]:
    facts = [(call.start.name, "bold"), (call.outcome, _OUTCOME_STYLES[call.outcome]), (f"turn {call.turn}", "")]
    if call.end and 0 < call.start.time <= call.end.time:
        took = call.end.time - call.start.time
        facts.append((f"took {took / SECOND:.1f}s" if took < 2 * MINUTE else f"took {duration(took)}", ""))
    if added is not None:
        facts.append((f"+{amount(added)} context", ""))
    return fact_lines(facts, width)


def section_lines(head: list[Line], sections: list[Section], width: int) -> Sequence[Line]:
    parts: list[Sequence[Line]] = [head]
    for section in sections:
        parts += [[BLANK, heading(section.title, width)], folded(section.text, width, section.style)]
    return joined(parts)


def section_text(sections: list[Section]) -> str:
    """Not wrapped, so that a command can be pasted."""
    return "\n\n".join(f"{section.title}:\n{inert(section.text).rstrip()}" for section in sections)


def _input_sections(given: str) -> list[Section]:
    try:
        fields = orjson.loads(given)
    except orjson.JSONDecodeError:
        fields = None
    if not isinstance(fields, dict):
        return [Section("Input", given)] if given else []
    short, blocks = [], []
    for name, text in _flattened(fields):
        if name in _BLOCKS:
            title, style = _BLOCKS[name]
            blocks.append(Section(title, text, style))
        elif "\n" in text or len(text) > _SHORT_FIELD:
            blocks.append(Section(_label(name).capitalize(), text))
        else:
            short.append(f"{_label(name)}: {text}")
    return [Section("Input", "\n".join(short)), *blocks] if short else blocks


def _flattened(fields: dict[str, object]) -> Iterator[tuple[str, str]]:
    """Each plain value with the name of its field, in order. Not by recursion, as the input may nest deeply."""
    waiting = list(reversed(fields.items()))
    while waiting:
        name, value = waiting.pop()
        if isinstance(value, dict) and value:
            waiting += reversed(value.items())
        elif isinstance(value, list) and value:
            waiting += [(name, each) for each in reversed(value)]
        else:
            yield name, value if isinstance(value, str) else orjson.dumps(value).decode()


def _label(name: str) -> str:
    return clean(name.replace("_", " "))
