"""Lists the transcripts (rollouts) in a Codex folder, and groups them by session."""

import os
from collections import defaultdict
from collections.abc import Iterator

from tokwatch.core.files import Changes, FolderLister, version_of
from tokwatch.core.model.streams import Stream
from tokwatch.core.projects import is_within
from tokwatch.core.sources.codex.rollout import COMPRESSED, PLAIN, RolloutHead, head_of
from tokwatch.core.sources.protocol import SessionInfo

HARNESS = "codex"
_DEEPEST = 3  # year, month and day


class RolloutIndex:
    """The rollouts in a Codex folder, by session. They are listed again only once a folder has changed."""

    def __init__(self, home: str) -> None:
        self.streams: dict[str, list[Stream]] = {}  # by session, the controller's first
        self.heads: dict[str, RolloutHead] = {}  # by path
        self.modified: dict[str, int] = {}  # by path: the file's time when it was last looked at
        self.session_of: dict[str, str] = {}  # by thread
        self.unreadable: dict[str, str] = {}
        self.newest_folders: list[str] = []  # where a new rollout, or the folder for one, would appear
        self._home = home
        self._tops = [os.path.join(home, "sessions"), os.path.join(home, "archived_sessions")]
        self._depths = dict.fromkeys(self._tops, _DEEPEST)  # the folders to list, with how deep to look in each
        self._named: list[str] = []  # rollouts that were named by their path
        self._changes: Changes | None = None  # of the folders, and the files whose first line could not be read yet

    def scan_once(self) -> "RolloutIndex":
        """Scans the folders if that has never been done, and returns self."""
        if self._changes is None:
            self.scan()
        return self

    def add(self, path: str) -> None:
        """Adds a transcript at any path, and scans its folder, or its whole Codex folder, for related threads."""
        above = os.path.dirname(path)
        tops = {above: 0}
        for _ in range(_DEEPEST + 1):
            above, name = os.path.split(above)
            if name in ("sessions", "archived_sessions"):
                tops = {os.path.join(above, os.path.basename(top)): _DEEPEST for top in self._tops}
        self._depths, self._changes = self._depths | tops, None
        self._named.append(path)
        self.scan()

    def scan(self) -> None:
        if self._changes and not self._changes.any_changed():
            return
        self.unreadable.clear()
        lister, changes = FolderLister(self.unreadable), Changes()
        paths = [path for top, depth in self._depths.items() for path in _rollouts_in(top, depth, lister, changes)]
        self._changes = changes
        newest = max((folder for folder in lister.folders if is_within(folder, self._tops[0])), default="")
        self.newest_folders = sorted({*self._tops, *(each for each in lister.folders if is_within(newest, each))})
        self._read_first_lines([*paths, *filter(os.path.exists, self._named)], changes)
        self._group_by_session()

    def sessions(self) -> Iterator[SessionInfo]:
        """Yields the Codex folder's sessions, but none added from outside it, and refreshes the times in `modified`."""
        self.scan()
        inside = tuple(top + os.sep for top in self._tops)
        for session, streams in self.streams.items():
            if streams[0].id.startswith(inside):
                times = {stream.id: version_of(stream.id).modified for stream in streams}
                self.modified |= times
                yield SessionInfo(session, max(times.values()), streams[0].id)

    def _read_first_lines(self, paths: list[str], changes: Changes) -> None:
        # While a file is being compressed or moved, it is there twice. The plain one is whole.
        by_name: dict[str, str] = {}
        for path in sorted(paths, key=lambda path: path.endswith(COMPRESSED)):
            by_name.setdefault(os.path.basename(path).removesuffix(".zst"), path)
        known, self.heads = self.heads, {}
        for path in by_name.values():
            try:
                head = known.get(path) or head_of(path)
            except FileNotFoundError:
                continue
            except OSError as error:
                head, self.unreadable[path] = None, error.strerror or str(error)
            if head:
                self.heads[path] = head
            else:
                changes.note(path)
        self.modified = {path: self.modified.get(path) or version_of(path).modified for path in self.heads}

    def _group_by_session(self) -> None:
        by_thread = {head.thread: head for head in self.heads.values()}
        self.session_of = {thread: _root_session_of(head, by_thread) for thread, head in by_thread.items()}
        streams: dict[str, list[Stream]] = defaultdict(list)
        for path, head in sorted(self.heads.items(), key=lambda pair: bool(pair[1].parent)):
            session = self.session_of[head.thread]
            agent = "" if head.thread == session else head.thread
            stream = Stream(HARNESS, self._home, path, "agent" if agent else "controller", session, agent)
            streams[session].append(stream)
        self.streams = dict(streams)


def _rollouts_in(folder: str, depth: int, lister: FolderLister, changes: Changes) -> Iterator[str]:
    changes.note(folder)
    for entry in sorted(lister.entries(folder), key=lambda entry: entry.name):
        if entry.name.startswith("rollout-") and entry.name.endswith((PLAIN, COMPRESSED)):
            yield entry.path
        elif depth and os.path.isdir(entry):
            yield from _rollouts_in(entry.path, depth - 1, lister, changes)


def _root_session_of(head: RolloutHead, by_thread: dict[str, RolloutHead]) -> str:
    seen = set()
    while head.parent in by_thread and head.thread not in seen:
        seen.add(head.thread)
        head = by_thread[head.parent]
    return head.root
