"""The figures of one stream, as history stores them.

These structs are stored by field name, so a field may be added with a default, and none may change.
"""

from array import array
from collections.abc import Iterable

import msgspec
from msgspec import Struct

from tokwatch.core.model.calls import AFTER_COMPACTION, OUTPUT, TIME, WIDTH, CallInfo, Calls
from tokwatch.core.model.figures import PlanRole
from tokwatch.core.model.snapshot import Role
from tokwatch.core.model.streams import Kind


class AgentFigures(Struct, omit_defaults=True):
    started: int
    ids: list[str]
    # For each call: time, input, cache write, its one-hour part, cache read, output, context, web searches, the
    # client's own price in billionths of a dollar, whether a compaction came before it, and its label's number.
    calls: list[int]
    labels: list[CallInfo]  # each is stored as an array, so a new field goes last, with a default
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
    is_merged: bool = False  # False in the records of 0.2, which each hold one reading of the stream


_DECODER = msgspec.msgpack.Decoder(StreamFigures)


def decode_figures(content: bytes) -> StreamFigures:
    return _DECODER.decode(content)


def merge_figures(earlier: StreamFigures, later: StreamFigures) -> StreamFigures:
    """Adds to `later`, in place, the calls and other data that only `earlier` has, and returns it."""
    for name, before in earlier.agents.items():
        agent = later.agents.setdefault(name, before)
        if adds_calls(before, agent.ids, agent.calls[OUTPUT::WIDTH]):
            agent.ids, calls = merged_calls(before, agent.ids, agent.as_calls())
            agent.calls, agent.labels = calls.rows.tolist(), calls.labels
        agent.marks += [mark for mark in before.marks if mark[:3] not in [own[:3] for own in agent.marks]]
        agent.marks.sort(key=lambda mark: mark[0])
        agent.teammates = sorted({*before.teammates, *agent.teammates})
    later.aliases = sorted({*earlier.aliases, *later.aliases})
    later.totals += [total for total in earlier.totals if total[:2] not in [own[:2] for own in later.totals]]
    later.totals.sort(key=lambda total: total[1])
    return later


def adds_calls(earlier: AgentFigures, ids: Iterable[str], outputs: Iterable[int]) -> bool:
    """Whether `earlier` has a call that is missing from `ids`, or more output tokens for a call than `outputs` has."""
    known = dict(zip(ids, outputs, strict=True))
    pairs = zip(earlier.ids, earlier.calls[OUTPUT::WIDTH], strict=True)
    return any(output > known.get(call, -1) for call, output in pairs)


def merged_calls(earlier: AgentFigures, ids: Iterable[str], calls: Calls) -> tuple[list[str], Calls]:
    """Merges an agent's stored calls with freshly read ones, without duplicates. Returns ids and calls in time order.

    Where both have a call, the fresh counts win unless they have less output: a file can be cut in mid-call.
    """
    places: dict[str, tuple[Calls, int]] = {}
    for own_ids, own in ((earlier.ids, earlier.as_calls()), (ids, calls)):
        for index, call in enumerate(own_ids):
            known, place = places.get(call, (own, index))
            if own.value(index, OUTPUT) >= known.value(place, OUTPUT):
                places[call] = own, index
    in_order, whole = sorted(places, key=lambda call: places[call][0].value(places[call][1], TIME)), Calls()
    for own, index in (places[call] for call in in_order):
        whole.add(own.value(index, TIME), own.usage(index), own.label(index), bool(own.value(index, AFTER_COMPACTION)))
    return in_order, whole
