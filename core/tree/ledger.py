"""Counts each call once across all files, and gives it to the agent and session that made it."""

from collections import defaultdict
from itertools import islice
from typing import NamedTuple

from tokwatch.core.claude.layout import Source, is_unique_agent_id
from tokwatch.core.claude.sidecars import Meta
from tokwatch.core.events import Label
from tokwatch.core.read.calls import TIME, Calls, joined
from tokwatch.core.read.digest import MAIN, Digest
from tokwatch.core.read.track import Track

CONTROLLER = "controller"

AgentKey = tuple[str, str]  # the session (empty for an id that is unique by itself), and the agent's id


class Part:
    """One file's share of one agent's history."""

    __slots__ = ("agent", "digest", "entered", "path", "related", "session", "shared", "track")

    def __init__(self, path: str, digest: Digest, track: Track, agent: AgentKey, session: str) -> None:
        self.path, self.digest, self.track, self.agent, self.session = path, digest, track, agent, session
        self.entered = 0
        self.shared: set[str] = set()  # ids of calls that other parts hold too
        self.related: set[AgentKey] = set()  # the agents of those parts


class Account(NamedTuple):
    """One agent's calls. It never changes, so other threads may keep it."""

    turns: Calls
    compactions: Calls
    first_context: int  # copied history included, as in the next
    smallest_context: int


class Ledger:
    def __init__(self) -> None:
        self.parts: dict[AgentKey, list[Part]] = defaultdict(list)
        self.metas: dict[AgentKey, dict[str, Meta]] = defaultdict(dict)
        self.members: dict[str, dict[AgentKey, None]] = defaultdict(dict)  # by session, in order of arrival
        self.journals: dict[str, dict[str, Digest]] = defaultdict(dict)
        self.digests: dict[str, Digest] = {}
        self.damaged: dict[str, int] = {}  # lines, by file, as is the next
        self.too_long: dict[str, int] = {}
        self.shape = 0  # moves on whenever a session's tree may have changed its shape
        self._signals: dict[str, int] = {}
        self._part_of: dict[tuple[str, str], Part] = {}
        self._first_holder: dict[str, Part] = {}
        self._holders: dict[str, list[Part]] = {}
        self._aliases: dict[str, set[str]] = {}
        self._accounts: dict[AgentKey, Account] = {}
        self._touched: set[AgentKey] = set()

    def enter_meta(self, source: Source, meta: Meta) -> None:
        key = agent_key(source.session, source.agent)
        self.metas[key][source.path] = meta
        self.members[source.session][key] = None
        self.shape += 1

    def enter(self, source: Source, digest: Digest) -> None:
        """Takes a new digest, or one that has grown. One that was replaced or has gone needs a new ledger."""
        session = digest.session_of(source)
        self.digests[source.path] = digest
        if digest.damaged:
            self.damaged[source.path] = digest.damaged
        if digest.too_long:
            self.too_long[source.path] = digest.too_long
        if not session:
            return
        signals = digest.signals
        if self._signals.get(source.path) != signals:
            self._signals[source.path] = signals
            self.shape += 1
        if source.kind == "journal":
            self.journals[session][source.path] = digest
            return
        if source.kind == "controller":
            self._note_aliases(session, digest)
        for name, track in digest.tracks.items():
            part = self._part_of.get((source.path, name))
            if part is None:
                key = agent_key(session, (source.agent or CONTROLLER) if name == MAIN else name)
                part = self._part_of[source.path, name] = Part(source.path, digest, track, key, session)
                self.parts[key].append(part)
                self.members[session][key] = None
            self._enter_calls(part)

    def take_touched(self) -> set[AgentKey]:
        """The agents whose files have changed since this was last asked."""
        touched, self._touched = self._touched, set()
        return touched

    def account(self, key: AgentKey) -> Account:
        if key not in self._accounts:
            self._accounts[key] = self._settle(key)
        return self._accounts[key]

    def _note_aliases(self, session: str, digest: Digest) -> None:
        """Some clients go on in one file under a new session id. All of those ids name the file's session."""
        known = self._aliases.get(session)
        if known is None or not digest.sessions <= known:
            self._aliases[session] = {session, "", *digest.sessions, *(known or ())}
            for key in self.members[session]:
                self._accounts.pop(key, None)
            self.shape += 1

    def _enter_calls(self, part: Part) -> None:
        ids, first_holder = part.track.ids, self._first_holder
        fresh = dict.fromkeys(islice(reversed(ids), len(ids) - part.entered) if part.entered else ids, part)
        part.entered = len(ids)
        if not first_holder.keys().isdisjoint(fresh.keys()):
            for call in [call for call in fresh if call in first_holder]:
                del fresh[call]
                holders = self._holders.setdefault(call, [first_holder[call]])
                for other in holders:
                    other.shared.add(call)
                    other.related.add(part.agent)
                    part.related.add(other.agent)
                holders.append(part)
                part.shared.add(call)
        first_holder.update(fresh)
        for key in (part.agent, *part.related):
            self._accounts.pop(key, None)
            self._touched.add(key)

    def _settle(self, key: AgentKey) -> Account:
        parts = [part for part in self.parts.get(key, ()) if part.track.ids]
        if len(parts) > 1:
            parts.sort(key=lambda part: (part.track.calls.value(0, TIME), part.path))
        talks = [part for part in parts if part.digest.kind != "side"]
        compactions = [self._own_calls(part) for part in parts if part.digest.kind == "side"]
        first = next(filter(None, (part.track.calls.first_context() for part in talks)), 0)
        smallest = min(filter(None, (part.track.smallest_context for part in talks)), default=0)
        return Account(joined([self._own_calls(part) for part in talks]), joined(compactions), first, smallest)

    def _own_calls(self, part: Part) -> Calls:
        track = part.track
        calls = Calls(track.calls.rows[:], [self._placed(label, part) for label in track.calls.labels])
        if not part.shared:
            return calls
        own = [True] * len(calls)
        seniority: dict[Part, tuple[bool, int, int, str]] = {}
        for call in part.shared:
            holders = self._holders[call]
            for holder in holders:
                if holder not in seniority:
                    seniority[holder] = _seniority(holder)
            if min(holders, key=lambda holder: (_is_marked_copy(holder, call), seniority[holder])) is part:
                for holder in holders:
                    calls.raise_to(track.ids[call], holder.track.calls.usage(holder.track.ids[call]))
            else:
                own[track.ids[call]] = False
        return calls.where(own)

    def _placed(self, label: Label, part: Part) -> Label:
        aliases = self._aliases.get(part.session)
        session = part.session if aliases is None or label.session in aliases else label.session
        return Label(label.model, label.effort, label.fast, label.regional, session, part.path)


def agent_key(session: str, agent: str) -> AgentKey:
    return ("" if is_unique_agent_id(agent) else session), agent


def _is_marked_copy(part: Part, call: str) -> bool:
    return part.track.calls.label(part.track.ids[call]).session not in (part.session, "")


def _seniority(part: Part) -> tuple[bool, int, int, str]:
    """Least for the original: a controller before its agents, then the file whose own records begin first."""
    track = part.track
    first_own = next((row for call, row in track.ids.items() if call not in part.shared), -1)
    return part.agent[1] != CONTROLLER, part.digest.started, track.calls.value(first_own, TIME), part.path
