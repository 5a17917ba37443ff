"""Files of other sessions that bear on this one, because of a /clear or a fork."""

from functools import cached_property

from tokwatch.core.claude import layout
from tokwatch.core.claude.layout import Listing, Source
from tokwatch.core.live.catalog import Catalog
from tokwatch.core.live.stamps import Stamps, modified
from tokwatch.core.read.calls import CONTEXT, TIME
from tokwatch.core.read.digest import Digest
from tokwatch.core.words import SECOND

_NEAREST_SIBLINGS = 100
_CLEAR_TAKES = 5 * SECOND


class Kin:
    def __init__(self, session: str, catalog: Catalog, projects: list[str], transcripts: list[str]) -> None:
        self.stamps = Stamps()
        self._session, self._catalog, self._projects, self._transcripts = session, catalog, projects, transcripts

    def continuations(self, agents: set[str]) -> list[Source]:
        """An agent that outlives a /clear goes on in a file of the same name under the next session."""
        found = [source for agent in agents for source in self._their_files.get(agent, ())]
        sessions = {source.session for source in found}
        return found + [source for source in self._their_files[""] if source.session in sessions] if found else []

    def originals(self, controller: Digest) -> list[Source]:
        """Old clients do not mark a fork's copies, so any session that was under way at the first call may own it."""
        if not controller.main.ids:
            return []
        first_call = controller.main.calls.value(0, TIME)
        file_times_are_real = controller.modified >= first_call
        originals = []
        for other, path in self._siblings.items():
            self.stamps.note(path)
            if other in controller.sessions:
                originals.append(Source(path, "controller", other))
            elif not file_times_are_real or modified(path) >= first_call:
                seen = self._catalog.glance(path)
                if 0 < seen.started <= first_call <= (seen.latest or first_call):
                    originals.append(Source(path, "controller", other))
        return originals

    def context_before_clear(self, controller: Digest) -> int:
        """The old transcript does not name its successor, but it was closed at the moment that this one began."""
        marks = controller.main.marks
        if not marks or marks[0].name != "clear":
            return 0
        closed = [path for path in self._siblings.values() if abs(modified(path) - marks[0].time) < _CLEAR_TAKES]
        before = [
            seen.main for seen in map(self._catalog.glance, closed) if seen.main.activity.exited and seen.main.ids
        ]
        return before[0].calls.value(-1, CONTEXT) if len(before) == 1 else 0

    @cached_property
    def _siblings(self) -> dict[str, str]:
        """The transcripts of the project's other sessions, by id: those nearest in time, if there are many."""
        catalog = self._catalog
        family = [
            catalog.projects[path] for home in self._projects for path in catalog.family(layout.project_family(home))
        ]
        siblings = {other: f"{path}.jsonl" for project in family for other, path in project.folders.items()}
        siblings |= {other: path for project in family for other, path in project.transcripts.items()}
        siblings.pop(self._session, None)
        if len(siblings) <= _NEAREST_SIBLINGS:
            return siblings
        own = max(map(modified, self._transcripts), default=0) or modified(self._projects[0])
        return dict(sorted(siblings.items(), key=lambda sibling: abs(modified(sibling[1]) - own))[:_NEAREST_SIBLINGS])

    @cached_property
    def _their_files(self) -> dict[str, list[Source]]:
        """By agent. Under no agent are the logs of compactions and workflows."""
        listing = Listing()
        for transcript in self._siblings.values():
            folder = transcript.removesuffix(".jsonl")
            self.stamps.note(layout.agents_folder(folder))
            listing.add_session_folder(folder)
        agents: dict[str, list[Source]] = {"": []}
        for source in listing.sources:
            if not source.agent or layout.is_unique_agent_id(source.agent):
                agents.setdefault(source.agent, []).append(source)
        return agents
