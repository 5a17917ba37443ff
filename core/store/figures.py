"""The figures of one stream, as history stores them.

These structs are format 1. They are stored by field name, so a field may be added with a default, and none may change.
"""

from array import array

import msgspec
from msgspec import Struct

from tokwatch.core.model.calls import AFTER_COMPACTION, TIME, Calls, Label
from tokwatch.core.model.figures import PlanRole
from tokwatch.core.model.snapshot import Role
from tokwatch.core.model.streams import Kind


class AgentFigures(Struct, omit_defaults=True):
    started: int
    ids: list[str]
    # For each call: time, input, cache write, its one-hour part, cache read, output, context, web searches, the
    # client's own price in billionths of a dollar, whether a compaction came before it, and its label's number.
    calls: list[int]
    labels: list[Label]  # each is stored as an array, so a new field goes last, with a default
    role: Role | None = None  # None for calls beside an agent that another stream describes
    parent: str = ""
    agent_type: str = ""
    helper: str = ""
    is_fork: bool = False
    task: tuple[str, PlanRole] | None = None
    is_plan_work: bool = False
    marks: list[tuple[int, str, str, int]] = []  # time, workflow skill, record id, a checksum of the plan's file name
    teammates: list[tuple[int, str]] = []  # when each was launched, and a checksum of its name

    def as_calls(self) -> Calls:
        return Calls(array("q", self.calls), list(self.labels))


class StreamFigures(Struct, omit_defaults=True):
    kind: Kind
    agent: str
    started: int
    agents: dict[str, AgentFigures]
    client_version: str = ""
    teammate: str = ""
    aliases: list[str] = []
    totals: list[tuple[int, int, int, dict[str, list[int]]]] = []  # since, time, resumed, and counts as in `calls`


_DECODER = msgspec.msgpack.Decoder(StreamFigures)


def figures_in(content: bytes) -> StreamFigures:
    return _DECODER.decode(content)


def with_calls_of(earlier: bytes, later: bytes) -> bytes:
    """The later figures, with any call that only the earlier ones have."""
    figures = figures_in(later)
    for name, before in figures_in(earlier).agents.items():
        agent = figures.agents.setdefault(name, before)
        if not set(before.ids) <= set(agent.ids):
            _add_calls(agent, before)
    return msgspec.msgpack.encode(figures)


def _add_calls(agent: AgentFigures, before: AgentFigures) -> None:
    rows, times = {}, {}
    for each in (before, agent):
        calls = each.as_calls()
        for index, call in enumerate(each.ids):
            after_compaction = bool(calls.value(index, AFTER_COMPACTION))
            times[call] = calls.value(index, TIME)
            rows[call] = times[call], calls.usage(index), calls.label(index), after_compaction
    agent.ids, merged = sorted(rows, key=times.__getitem__), Calls()
    for call in agent.ids:
        merged.add(*rows[call])
    agent.calls, agent.labels = merged.rows.tolist(), merged.labels
