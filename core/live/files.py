"""The files that one session's figures depend on: its own, and those of its kin in other sessions."""

import os

from tokwatch.core.claude import layout
from tokwatch.core.claude.layout import Listing, Source
from tokwatch.core.live.catalog import Catalog, FolderStamps, modified
from tokwatch.core.read.calls import CONTEXT, TIME
from tokwatch.core.read.digest import Digest
from tokwatch.core.words import SECOND

_NEAREST_SIBLINGS = 100
_CLEAR_TAKES = 5 * SECOND


class SessionFiles:
    def __init__(self, session: str, catalog: Catalog, file: str = "") -> None:
        self.session = session
        self.sources: dict[str, Source] = {}
        self.folders: list[str] = []
        self.projects: list[str] = []
        self.transcripts: list[str] = []
        self.unreadable: dict[str, str] = {}
        self.cleared_from = 0
        self._catalog, self._file = catalog, file
        self._stamps = FolderStamps()
        self._generation = -1
        self._knew_first_call = False
        self._siblings: list[tuple[str, str]] = []
        self._sibling_agents: dict[str, list[Source]] = {}

    def is_stale(self, controller: Digest | None) -> bool:
        knows_first_call = controller is not None and bool(controller.main.ids)
        news = self._generation != self._catalog.generation or knows_first_call != self._knew_first_call
        return news or self._stamps.any_changed()

    def scan(self, controller: Digest | None) -> None:
        """Some kin can be told only once the controller's transcript has been read."""
        catalog, session = self._catalog, self.session
        if self._generation != catalog.generation:
            self._find_homes()
        self._knew_first_call = controller is not None and bool(controller.main.ids)
        listing = Listing()
        listing.sources += [Source(path, "controller", session) for path in self.transcripts]
        own_folders = [os.path.join(project, session) for project in self.projects]
        for folder in {*own_folders, *map(layout.agents_folder, own_folders), *self.folders}:
            self._stamps.note(folder)
        for folder in own_folders:
            listing.add_session_folder(folder)
        for folder in set(listing.folders).difference(self.folders):
            self._stamps.note(folder)
        self.folders = [*filter(os.path.isdir, own_folders), *listing.folders]
        self.unreadable = listing.unreadable
        sources = listing.sources + self._continuations({source.agent for source in listing.sources} - {""})
        if controller and controller.opening and not controller.opening.marks_copies:
            sources += self._flat_agents() + self._originals(controller)
        if controller and not self.cleared_from:
            self.cleared_from = self._context_before_clear(controller)
        self.sources = {source.path: source for source in sources}

    def _find_homes(self) -> None:
        catalog, session = self._catalog, self.session
        self._generation = catalog.generation
        self.projects = catalog.homes(session)
        self.transcripts = [path for home in self.projects if (path := catalog.projects[home].transcripts.get(session))]
        if self._file and self._file not in self.transcripts and os.path.exists(self._file):
            self.transcripts = [self._file]
            self.projects = [os.path.dirname(self._file)]
        kin = {path for home in self.projects for path in catalog.family(layout.project_family(home))}
        siblings = [(other, path) for other, path in catalog.transcripts(kin).items() if other != session]
        if len(siblings) > _NEAREST_SIBLINGS:
            own = max(map(modified, self.transcripts), default=0) or modified(os.path.join(self.projects[0], session))
            siblings.sort(key=lambda sibling: abs(modified(sibling[1]) - own))
        self._siblings = siblings[:_NEAREST_SIBLINGS]
        self._sibling_agents = {}

    def _continuations(self, agents: set[str]) -> list[Source]:
        """An agent that outlives a /clear goes on in a file of the same name under the next session."""
        if agents and not self._sibling_agents:
            listing = Listing()
            for _, transcript in self._siblings:
                listing.add_session_folder(transcript.removesuffix(".jsonl"))
            self._sibling_agents = {"": []}
            for source in listing.sources:
                if layout.is_unique_agent_id(source.agent):
                    self._sibling_agents.setdefault(source.agent, []).append(source)
        return [source for agent in agents for source in self._sibling_agents.get(agent, ())]

    def _flat_agents(self) -> list[Source]:
        """Old clients keep agents beside the transcripts, and only a record inside names the session."""
        catalog = self._catalog
        candidates = [
            s for home in self.projects if home in catalog.projects for s in catalog.projects[home].flat_agents
        ]
        openings = ((source, catalog.glance(source.path, "agent").opening) for source in candidates)
        return [source for source, opening in openings if opening and opening.session == self.session]

    def _originals(self, controller: Digest) -> list[Source]:
        """Old clients do not mark a fork's copies, so any session that was under way at the first call may own it."""
        if not controller.main.ids:
            return []
        first_call = controller.main.calls.value(0, TIME)
        originals = []
        for other, path in self._siblings:
            if other in controller.sessions or modified(path) >= first_call:
                seen = self._catalog.glance(path)
                if other in controller.sessions or 0 < seen.started <= first_call <= seen.latest:
                    originals.append(Source(path, "controller", other))
        return originals

    def _context_before_clear(self, controller: Digest) -> int:
        """The old transcript does not name its successor, but it was closed at the moment that this one began."""
        marks = controller.main.marks
        if not marks or marks[0].name != "clear":
            return 0
        closed = [path for _, path in self._siblings if abs(modified(path) - marks[0].time) < _CLEAR_TAKES]
        before = [
            seen.main for seen in map(self._catalog.glance, closed) if seen.main.activity.exited and seen.main.ids
        ]
        return before[0].calls.value(-1, CONTEXT) if len(before) == 1 else 0
