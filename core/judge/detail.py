"""One agent in depth. The text behind its figures is read from the transcript only when someone asks."""

from collections.abc import Iterator
from typing import NamedTuple

from tokwatch.core import events
from tokwatch.core.claude.fields import Record
from tokwatch.core.claude.records import interpret, thread_of
from tokwatch.core.claude.startup import startup_parts
from tokwatch.core.claude.tools import describe
from tokwatch.core.judge.snapshot import Place, Row
from tokwatch.core.read.calls import AFTER_COMPACTION, CONTEXT, OFFSET, OUTPUT, Calls
from tokwatch.core.read.lines import records_between
from tokwatch.core.tree.prices import Prices
from tokwatch.core.words import clean

CHARACTERS_PER_TOKEN = 4
_LONGEST_TURN_BYTES = 8 << 20


class Jump(NamedTuple):
    turn: int  # the first to carry it, counted from 1
    tokens: int
    cause: str
    reread: int
    reread_cost: float | None


def tools_of(turns: Calls, index: int) -> list[str]:
    replies = [event for event in _events_of(turns, index) if type(event) is events.Reply]
    tools = {tool.id: tool for reply in replies if reply.id == replies[0].id for tool in reply.tools}
    return [describe(tool) for tool in tools.values()]


def largest_jumps(turns: Calls, prices: Prices, count: int, names: dict[str, str]) -> list[Jump]:
    """`names` are those of the session's agents, whose reports may be behind a jump."""
    contexts = turns.column(CONTEXT)
    growth = {index: contexts[index] - contexts[index - 1] for index in range(1, len(contexts)) if contexts[index - 1]}
    jumps = []
    for index in sorted(growth, key=growth.__getitem__, reverse=True)[:count]:
        if growth[index] <= 0:
            break
        later = range(index + 1, len(contexts))
        dropped = next((turn for turn in later if turns.value(turn, AFTER_COMPACTION)), len(contexts))
        rates = [prices.rates_at(turns, turn) for turn in range(index + 1, dropped)]
        priced = [growth[index] * rate.cache_read for rate in rates if rate]
        cost = sum(priced) if len(priced) == len(rates) else None
        jumps.append(Jump(index + 1, growth[index], _cause(turns, index - 1, names), growth[index] * len(rates), cost))
    return jumps


def text_at(place: Place) -> str:
    """A prompt or a headless result, just as it was written."""
    for record in records_between(place.path, place.offset, place.offset + 1):
        for event in interpret(record):
            if type(event) is events.Prompt or type(event) is events.RunResult:
                return event.text
    return ""


def startup_split(row: Row) -> dict[str, int]:
    """Estimated tokens for each part of the first turn's context, largest first."""
    if not row.turns.rows:
        return {}
    path = row.turns.label(0).path
    # Some parts are logged only after the first reply.
    same_file = len(row.turns) > 1 and row.turns.label(1).path == path
    stop = row.turns.value(1, OFFSET) if same_file else row.turns.value(0, OFFSET) + _LONGEST_TURN_BYTES
    opening = next(records_between(path, 0, 1), {})
    inline = row.role != "controller" and not thread_of(opening) and "message" in opening
    sizes = {} if inline else startup_parts(records_between(path, 0, min(stop, _LONGEST_TURN_BYTES)))
    tokens_per_character = min(1 / CHARACTERS_PER_TOKEN, row.startup.tokens / (sum(sizes.values()) or 1))
    parts = {
        name: round(size * tokens_per_character) for name, size in sorted(sizes.items(), key=lambda item: -item[1])
    }
    rest = row.startup.tokens - sum(parts.values())
    return parts | {"prompt and the rest": rest} if parts and rest > len(parts) else parts


def _cause(turns: Calls, index: int, names: dict[str, str]) -> str:
    """The longest thing that came in after this turn."""
    tools: dict[str, str] = {}
    causes = [(turns.value(index, OUTPUT) * CHARACTERS_PER_TOKEN, "its own reply")]
    for event in _events_of(turns, index):
        match event:
            case events.Reply():
                tools |= {tool.id: describe(tool) for tool in event.tools}
            case events.ToolResult(use_id, _, text) if use_id in tools:
                # A result with no text is an image or a document, which can be of any size.
                causes.append((len(text) or causes[0][0] + 1, tools[use_id]))
            case events.Prompt(text):
                causes.append((len(text), f"prompt: {clean(text, 80)}"))
            case events.AgentReport(agent_id, size=size):
                causes.append((size, f"report of {names.get(agent_id, 'a background task')}"))
            case events.Invoked(name):
                causes.append((_LONGEST_TURN_BYTES, f"skill {name}"))
    return max(causes)[1]


def _events_of(turns: Calls, index: int) -> Iterator[events.Event]:
    """From the turn's first line to the next turn's, without those of other agents in the same file."""
    path, start = turns.label(index).path, turns.value(index, OFFSET)
    stop = start + _LONGEST_TURN_BYTES
    if index + 1 < len(turns) and turns.label(index + 1).path == path:
        stop = min(stop, max(turns.value(index + 1, OFFSET), start + 1))
    first: Record | None = None
    for record in records_between(path, start, stop):
        first = first or record
        if thread_of(record) == thread_of(first):
            yield from interpret(record)
