"""Counts each call once across all streams, and gives it to the agent and session that made it."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import islice
from typing import NamedTuple

from msgspec.structs import replace

from tokwatch.core.model.calls import CONTEXT, OUTPUT, TIME, TURN, CallInfo, Calls, Usage, joined
from tokwatch.core.model.events import OWN, AgentFacts
from tokwatch.core.model.streams import CONTROLLER, AgentKey, Stream, agent_key
from tokwatch.core.store.logs import AgentLog, StreamLog
from tokwatch.core.store.store import Store
from tokwatch.core.words import MINUTE

_CALLS_STILL_OPEN = 32  # of a part's latest, whose counts may yet be corrected


class AgentInStream:
    """The part of an agent's history that one stream holds."""

    def __init__(self, stream: Stream, stream_log: StreamLog, name: str, key: AgentKey, session: str) -> None:
        self.stream, self.stream_log, self.name, self.key, self.session = stream, stream_log, name, key, session
        self.log: AgentLog = stream_log.agents[name]
        self.entered = 0
        self.shared: set[str] = set()  # ids of calls that other parts hold too
        # For each call that another part owns: that part, and the call's index in it.
        self.copies: dict[str, tuple[AgentInStream, int]] = {}
        self.fuller: dict[str, Usage] = {}  # final counts of its own calls, where only a copy has them
        self.corrected: dict[str, str] = {}  # the id that a call's final counts would give it, and the id that it has

    def logged_id(self, call: str) -> str:
        return self.corrected.get(call, call)

    def index_of(self, call: str) -> int:
        return self.log.ids[self.logged_id(call)]


class OwnedCalls(NamedTuple):
    """The calls that one agent made, without copies. It never changes, so other threads may keep it."""

    turns: Calls
    side: Calls  # spend that is no turn, such as a compaction or an advisor
    first_context: int  # both contexts count turns that a fork copied
    smallest_context: int


class Ledger:
    def __init__(self) -> None:
        self.logs: dict[Stream, StreamLog] = {}
        self.shape = 0  # moves on whenever a session's tree may have changed its shape
        self._leads: dict[str, str] = {}  # for a teammate's own session, the session that launched it
        self._touched: set[AgentKey] = set()
        self._reset()

    def _reset(self) -> None:
        self.parts: dict[AgentKey, list[AgentInStream]] = defaultdict(list)
        self.facts: dict[AgentKey, dict[Stream, AgentFacts]] = defaultdict(dict)
        self.members: dict[str, dict[AgentKey, None]] = defaultdict(dict)  # by session, in order of arrival
        self.streams: dict[str, dict[Stream, StreamLog]] = defaultdict(dict)  # by session
        self.last_active: dict[str, int] = {}  # by session
        self.metered: dict[Stream, StreamLog] = {}  # those with readings of a limit
        self._reshapes: dict[Stream, int] = {}
        self._part_of: dict[tuple[Stream, str], AgentInStream] = {}
        self._first_holder: dict[str, AgentInStream] = {}
        self._holders: dict[str, list[AgentInStream]] = {}
        self._aliases: dict[str, set[str]] = {}
        self._owned: dict[AgentKey, OwnedCalls] = {}
        self._teammates: dict[str, StreamLog] = {}  # by their own sessions
        self._is_contested = False
        self._settled_shape = -1

    def enter(self, logs: dict[Stream, StreamLog]) -> None:
        """Adds new logs, or logs that have grown. If a log was replaced or deleted, build a new ledger instead."""
        self.logs |= logs
        for stream, log in logs.items():
            self._add_log(stream, log)
        if self._teammates and self._settled_shape != self.shape and (leads := self._find_leads()) != self._leads:
            self._leads = leads
            self._reset()
            for stream, log in self.logs.items():
                self._add_log(stream, log)
        self._settled_shape = self.shape
        if self._is_contested:
            self._assign_shared_calls()

    def pop_changed_agents(self) -> set[AgentKey]:
        """Returns the agents whose streams have changed since this was last called."""
        touched, self._touched = self._touched, set()
        return touched

    def calls_of(self, key: AgentKey) -> OwnedCalls:
        """Returns the calls that count as this agent's. It is the same object until they change."""
        if key not in self._owned:
            parts = [part for part in self.parts.get(key, ()) if part.log.ids]
            parts.sort(key=lambda part: (part.log.calls.value(0, TIME), part.stream.session))
            calls = joined(map(self.without_copies, parts))
            bounds = [part.log.context_bounds() for part in parts if part.log.turn_count] or [(0, 0)]
            side, smallest = calls.where_label(lambda label: label.kind != TURN), min(least for _, least in bounds)
            self._owned[key] = OwnedCalls(calls.turns(), side, bounds[0][0], smallest)
        return self._owned[key]

    def without_copies(self, part: AgentInStream) -> Calls:
        """Returns an agent's calls in one stream, minus copies (as in a fork), each labelled with its own session."""
        log = part.log
        calls = Calls(log.calls.rows[:], [self._fix_session(label, part) for label in log.calls.labels], list(log.ids))
        for call, usage in part.fuller.items():
            calls.replace(log.ids[call], usage, calls.label(log.ids[call]))
        return calls.where([call not in part.copies for call in log.ids]) if part.copies else calls

    def last_copy(self, part: AgentInStream) -> tuple[int, str] | None:
        """Returns the time and the session of the last call that a fork copied, or None if it copied none."""
        log = part.log
        if part.copies or any(self._fix_session(label, part).session != part.session for label in log.calls.labels):
            for call, index in reversed(log.ids.items()):
                owner, owners_index = part.copies.get(call, (part, index))
                made_in = self._fix_session(owner.log.calls.label(owners_index), owner).session
                if made_in != part.session:
                    return log.calls.value(index, TIME), made_in
        return None

    def _add_log(self, stream: Stream, log: StreamLog) -> None:
        if log.readings:
            self.metered[stream] = log
        own_session = session_of(stream, log)
        if not own_session:
            return
        session = self._leads.get(own_session, own_session)
        own_agent = stream.agent or (CONTROLLER if session == own_session else own_session)
        if stream.kind != "facts":
            self.last_active[session] = max(self.last_active.get(session, 0), log.last_active)
        if stream.kind == "controller":
            self._note_aliases(session, {own_session, *log.aliases})
        if self._reshapes.get(stream) != log.reshapes:
            self._reshapes[stream], self.streams[session][stream] = log.reshapes, log
            self.shape += 1
            if stream.kind == "controller" and log.opened and log.opened.teammate:
                self._teammates[own_session] = log
            for name, facts in log.facts.items():
                key = agent_key(session, own_agent if name == OWN else name)
                self.facts[key][stream], self.members[session][key] = facts, None
        if stream.kind == "reports":
            return
        for name in log.agents:
            part = self._part_of.get((stream, name))
            if part is None:
                key = agent_key(session, own_agent if name == OWN else name)
                part = self._part_of[stream, name] = AgentInStream(stream, log, name, key, session)
                self.parts[key].append(part)
                self.members[session][key] = None
            self._register_calls(part)

    def _note_aliases(self, session: str, aliases: set[str]) -> None:
        """Records a session's other ids. Some clients go on in one stream under a new session id."""
        known = self._aliases.get(session)
        if known is None or not aliases <= known:
            self._aliases[session] = {session, "", *aliases, *(known or ())}
            for key in self.members[session]:
                self._mark_changed(key)
            self.shape += 1

    def _find_leads(self) -> dict[str, str]:
        """Maps each teammate's session to its team lead's: the last session to launch that teammate before it began."""
        launches = defaultdict(list)
        for stream, log in self.logs.items():
            if stream.kind == "controller" and stream.session not in self._teammates:
                for launch in log.agents[OWN].launches.values():
                    # A fork copies launches, so at equal times the session that started first wins.
                    launches[launch.agent_id].append((launch.time, -log.started, stream.session))
        leads = {}
        for session, log in self._teammates.items():
            for time, _, lead in sorted(launches[log.opened.teammate] if log.opened else []):
                if time <= log.started + MINUTE:
                    leads[session] = lead
        return leads

    def _register_calls(self, part: AgentInStream) -> None:
        ids, first_holder = part.log.ids, self._first_holder
        fresh = dict.fromkeys(islice(reversed(ids), len(ids) - part.entered) if part.entered else ids, part)
        corrected = _corrected_ids(part, len(fresh) + _CALLS_STILL_OPEN)
        part.corrected |= corrected
        fresh |= dict.fromkeys(corrected, part)
        part.entered = len(ids)
        if not first_holder.keys().isdisjoint(fresh.keys()):
            for call in [call for call in fresh if call in first_holder]:
                del fresh[call]
                if call not in self._holders:
                    self._holders[call] = [first_holder[call]]
                    first_holder[call].shared.add(first_holder[call].logged_id(call))
                self._holders[call].append(part)
                part.shared.add(part.logged_id(call))
        first_holder.update(fresh)
        self._is_contested = self._is_contested or bool(part.shared)
        self._mark_changed(part.key)

    def _mark_changed(self, key: AgentKey) -> None:
        self._owned.pop(key, None)
        self._touched.add(key)

    def _assign_shared_calls(self) -> None:
        """Picks one owner for each call that appears in several streams, and marks it as a copy in the others."""
        self._is_contested = False
        parts = [part for part in self._part_of.values() if part.shared]
        seniority = {part: rank for rank, part in enumerate(sorted(parts, key=_original_first))}
        copies: dict[AgentInStream, dict[str, tuple[AgentInStream, int]]] = {part: {} for part in parts}
        fuller: dict[AgentInStream, dict[str, Usage]] = {part: {} for part in parts}
        for call, holders in self._holders.items():
            owner = min(holders, key=lambda holder: (_is_labelled_as_a_copy(holder, call), seniority[holder]))
            fullest = max(owner, *holders, key=lambda holder: holder.log.calls.value(holder.index_of(call), OUTPUT))
            if fullest is not owner:
                fuller[owner][owner.logged_id(call)] = fullest.log.calls.usage(fullest.index_of(call))
            for holder in holders:
                if holder is not owner:
                    copies[holder][holder.logged_id(call)] = owner, owner.index_of(call)
        for part in parts:
            if (part.copies, part.fuller) != (copies[part], fuller[part]):
                part.copies, part.fuller = copies[part], fuller[part]
                self._mark_changed(part.key)
                self.shape += 1

    def _fix_session(self, label: CallInfo, part: AgentInStream) -> CallInfo:
        if label.session == part.session:
            return label
        aliases = self._aliases.get(part.session)
        return replace(label, session=part.session) if aliases is None or label.session in aliases else label


def read_ledger(store: Store, streams: Sequence[Stream], into: Ledger | None = None) -> Ledger:
    """Reads these streams into a ledger, by default a new one. Those that cannot be read are left out."""
    store.refresh(streams)
    ledger = into or Ledger()
    ledger.enter({stream: store.logs[stream.id] for stream in streams if stream.id in store.logs})
    return ledger


def session_of(stream: Stream, log: StreamLog) -> str:
    return stream.session or (log.opened.session if log.opened else "")


def _corrected_ids(part: AgentInStream, latest: int) -> dict[str, str]:
    """Maps the id that each recent call would have with its final context size to the id it was logged under.
    Some ids end in the context size, which an API gateway may report late.
    """
    ids, found = part.log.ids, {}
    for call in [call for call in islice(reversed(ids), latest) if ":" in call]:
        name, _, first_context = call.rpartition(":")
        final = f"{name}:{part.log.calls.value(ids[call], CONTEXT)}"
        if first_context.isdigit() and final not in ids and final not in part.corrected:
            found[final] = call
    return found


def _is_labelled_as_a_copy(part: AgentInStream, call: str) -> bool:
    return part.log.calls.label(part.index_of(call)).session not in (part.stream.session or part.session, "")


def _original_first(part: AgentInStream) -> tuple[bool, int, int, str, bool]:
    """A sort key that puts the original first: a controller before its agents, then the stream that began first."""
    log = part.log
    first_own = next((index for call, index in log.ids.items() if call not in part.shared), -1)
    began = part.stream_log.started, log.calls.value(first_own, TIME)
    return part.key[1] != CONTROLLER, *began, part.session, part.stream_log.from_history
