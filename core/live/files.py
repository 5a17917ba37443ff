"""The files that one session's figures depend on."""

import os

from tokwatch.core.claude import layout
from tokwatch.core.claude.layout import Listing, Source
from tokwatch.core.live.catalog import Catalog
from tokwatch.core.live.kin import Kin
from tokwatch.core.live.stamps import Stamps
from tokwatch.core.read.digest import Digest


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
        self._stamps = Stamps()
        self._kin = Kin(session, catalog, [], [])
        self._generation = -1
        self._progress = (False, False)

    def is_stale(self, controller: Digest | None) -> bool:
        news = self._generation != self._catalog.generation or self._progress != _progress(controller)
        return news or self._stamps.any_changed()

    def check_kin(self) -> None:
        """Dearer than `is_stale`, and seldom true."""
        if self._kin.stamps.any_changed():
            self._generation = -1

    def scan(self, controller: Digest | None) -> None:
        if self._generation != self._catalog.generation:
            self._find_homes()
        self._progress, self._stamps = _progress(controller), Stamps()
        listing = Listing()
        listing.sources += [Source(path, "controller", self.session) for path in self.transcripts]
        own_folders = [os.path.join(project, self.session) for project in self.projects]
        for folder in own_folders:
            listing.add_session_folder(folder)
        for folder in {*own_folders, *map(layout.agents_folder, own_folders), *listing.folders}:
            self._stamps.note(folder)
        self.folders = [*filter(os.path.isdir, own_folders), *listing.folders]
        self.unreadable = listing.unreadable
        sources = listing.sources + self._kin.continuations({source.agent for source in listing.sources} - {""})
        if not (controller and controller.opening and controller.opening.marks_copies):
            sources += self._flat_agents() + (self._kin.originals(controller) if controller else [])
        if controller and not self.cleared_from:
            self.cleared_from = self._kin.context_before_clear(controller)
        self.sources = {source.path: source for source in sources}

    def _find_homes(self) -> None:
        catalog, session = self._catalog, self.session
        self._generation = catalog.generation
        self.projects = catalog.homes(session)
        self.transcripts = [path for home in self.projects if (path := catalog.projects[home].transcripts.get(session))]
        if self._file and self._file not in self.transcripts and os.path.exists(self._file):
            self.transcripts = [self._file]
            self.projects = [os.path.dirname(self._file)]
        elif self._file and not self.projects:  # only its agents' files are left
            self.projects = [os.path.dirname(self._file)]
        self._kin = Kin(session, catalog, self.projects, self.transcripts)

    def _flat_agents(self) -> list[Source]:
        """Old clients keep agents beside the transcripts, and only a record inside names the session."""
        catalog, own = self._catalog, []
        for project in filter(None, map(catalog.projects.get, self.projects)):
            for source in project.flat_agents:
                opening = catalog.glance(source.path, "agent").opening
                if opening is None:
                    self._stamps.note(source.path)
                elif opening.session == self.session:
                    own.append(source)
        return own


def _progress(controller: Digest | None) -> tuple[bool, bool]:
    """Some of the files can be told only once the controller's transcript has been read this far."""
    return (bool(controller.opening), bool(controller.main.ids)) if controller else (False, False)
