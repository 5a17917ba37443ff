"""An agent's latest tool calls, one to a line."""

from collections import defaultdict
from collections.abc import Sequence

from tokwatch.core.assess.alerts import call_words
from tokwatch.core.model.calls import AFTER_COMPACTION, CONTEXT, Calls
from tokwatch.core.model.events import Outcome
from tokwatch.core.model.snapshot import ToolCall
from tokwatch.core.sources.commands import describe
from tokwatch.core.words import amount
from tokwatch.tui.text.kit.spans import Line, Span, fit, left, spread, width_of

_MARKS: dict[Outcome, Span] = {
    "ok": (" ", ""),
    "failed": ("✗", "failed"),
    "refused": ("■", "warning"),
    "running": ("●", "good"),
}
_LEAD = 7  # the turn and the mark
_ADDED = 7
_COLUMNS_FROM = 56  # in a narrower line the note follows the call at once
_WIDEST_COLUMN = 44  # for the call; a longer one takes only room that the note leaves
_SHORTEST_NOTE = 10
_LARGE = 10_000  # tokens


def context_added(turns: Calls, calls: Sequence[ToolCall]) -> list[int | None]:
    """For each call, its part of what the context grew by from its turn to the next.

    The calls of one turn share that by the size of their results. None until the next turn, and where it shrank.
    """
    places = defaultdict(list)
    for place, call in enumerate(calls):
        places[call.turn].append(place)
    added: list[int | None] = [None] * len(calls)
    for turn, together in places.items():
        if not 0 < turn < len(turns) or turns.value(turn, AFTER_COMPACTION):
            continue
        growth = turns.value(turn, CONTEXT) - turns.value(turn - 1, CONTEXT)
        if growth < 0:
            continue
        sizes = [max(end.size, 1) if (end := calls[place].end) else 1 for place in together]
        size_left = sum(sizes)
        for place, size in zip(together, sizes, strict=True):
            added[place] = share = growth * size // size_left
            growth, size_left = growth - share, size_left - size
    return added


def call_line(call: ToolCall, added: int | None, width: int) -> Line:
    """Turn, outcome, tool and target, the error or else the agent's words, and the context added."""
    mark, mark_style = _MARKS[call.outcome]
    lead = [(f"{call.turn:>4} ", "dim"), (mark, mark_style), (" ", "")]
    what, (note, note_style) = describe(call.start), _note(call)
    growth = [] if added is None else [(f"+{amount(added)}", "bold" if added >= _LARGE else "dim")]
    room = width - _LEAD - _ADDED
    if width >= _COLUMNS_FROM:
        column = max(min(room * 2 // 5 + 2, _WIDEST_COLUMN), min(width_of(what), room - 2 - width_of(note)))
        what = left(what, column) if note else fit(what, room)
    elif call.outcome == "failed" and note:
        # The error says more than the figure does, and a command more than the name of the shell tool.
        growth, room = [], width - _LEAD
        what = call_words(call.start)
        what = fit(what, max(room - 2 - width_of(note), room // 2 - 1))
    elif room - width_of(what) - 2 < _SHORTEST_NOTE:
        note = ""
    remark = [("  ", ""), (fit(note, room - width_of(what) - 2), note_style)] if note else []
    return spread([*lead, (what, ""), *remark], growth, width)


def _note(call: ToolCall) -> Span:
    if call.end and call.outcome == "failed" and call.end.error:
        return call.end.error, "failed"
    if call.outcome == "refused":
        return "refused", "warning"
    return (f'"{call.words}"' if call.words else ""), "dim"
