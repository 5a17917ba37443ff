"""Numbers an agent's turns, and pairs each of its tool calls with the result."""

from msgspec import Struct

from tokwatch.core.model.calls import TURN
from tokwatch.core.model.events import Compacted, Event, Replied, ReplyText, ToolEnded, ToolStarted
from tokwatch.core.model.snapshot import ToolCall

_MOST_OPEN_CALLS = 128  # a result may never come, so the oldest is given up


class TurnTracker(Struct, array_like=True):
    """Follows one agent's events in order. It is plain data, so it can be cached and go on later."""

    keeps_all_calls: bool = False  # otherwise a tool call is dropped once it has its final result
    ids: dict[str, int] = {}  # each model call's place among them all, turns or not
    turn_count: int = 0
    newest_turn: str = ""  # its id
    tool_calls: dict[str, ToolCall] = {}  # by id, oldest first
    words: str = ""  # what the agent has said since its last tool call

    def track(self, event: Event) -> ToolCall | None:
        """Takes the next event, and returns the tool call that it starts or ends, if any."""
        if type(event) is Replied:
            self.count_call(event)
        elif type(event) is ToolStarted:
            return self._start_tool(event)
        elif type(event) is ToolEnded:
            return self._end_tool(event)
        elif type(event) is ReplyText:
            self.words = event.words
        elif type(event) is Compacted and event.call_id and event.call_id == self.newest_turn:
            self.turn_count, self.newest_turn = self.turn_count - 1, ""
        return None

    def count_call(self, reply: Replied) -> bool:
        """Counts a model call, and returns whether it is new. One call may be logged several times."""
        if reply.id in self.ids:
            return False
        self.ids[reply.id] = len(self.ids)
        if reply.label.kind == TURN:
            self.turn_count, self.newest_turn = self.turn_count + 1, reply.id
        return True

    def turn_of(self, event: Event) -> int:
        """Returns the turn that the event just tracked is part of, or follows. Turns count from 1."""
        is_early = isinstance(event, (ToolStarted, ReplyText)) and event.before_usage
        return self.turn_count + 1 if is_early else self.turn_count

    def _start_tool(self, start: ToolStarted) -> ToolCall | None:
        if self.keeps_all_calls:
            if start.id in self.tool_calls:  # a transcript may repeat its lines
                return None
        elif len(self.tool_calls) >= _MOST_OPEN_CALLS:
            del self.tool_calls[next(iter(self.tool_calls))]
        call = self.tool_calls[start.id] = ToolCall(self.turn_of(start), start, None, self.words)
        self.words = ""
        return call

    def _end_tool(self, end: ToolEnded) -> ToolCall | None:
        started = self.tool_calls.get(end.id)
        if started is None:
            return None
        call = self.tool_calls[end.id] = ToolCall(started.turn, started.start, end, started.words)
        if end.outcome != "running" and not self.keeps_all_calls:
            del self.tool_calls[end.id]
        return call
