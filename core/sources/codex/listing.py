"""Which rollouts a Codex folder holds, and which session each belongs to."""

import os
from collections import defaultdict

from tokwatch.core.files import Changes, Lister, is_folder, version_of
from tokwatch.core.model.streams import Stream
from tokwatch.core.sources.codex.rollout import COMPRESSED, PLAIN, Head, head_of

HARNESS = "codex"
_DEEPEST = 3  # year, month and day


class _Folder:
    def __init__(self, path: str) -> None:
        self.changes, lister = Changes([path]), Lister()
        entries = lister.entries(path)
        self.unreadable = lister.unreadable
        self.files = sorted(entry.path for entry in entries if _is_rollout(entry.name))
        self.folders = sorted(entry.path for entry in entries if not _is_rollout(entry.name) and is_folder(entry))


class Listing:
    """The rollouts in a Codex folder, by session. A folder is listed again only once it has changed."""

    def __init__(self, home: str) -> None:
        self.streams: dict[str, list[Stream]] = {}  # by session, the controller's first
        self.heads: dict[str, Head] = {}  # by path
        self.modified: dict[str, int] = {}  # by path: the file's time when it was last looked at
        self.session_of: dict[str, str] = {}  # by thread
        self.outside: set[str] = set()  # sessions that were named by a path, and are not in this folder
        self.is_scanned = False
        self._home = home
        self._tops = [os.path.join(home, "sessions"), os.path.join(home, "archived_sessions")]
        self._other_folders: dict[str, int] = {}  # with how deep to look in each
        self._named: list[str] = []  # rollouts that were named by their path
        self._folders: dict[str, _Folder] = {}
        self._paths: list[str] = []
        self._headless = Changes()  # watches the files whose first line could not be read yet
        self._failures: dict[str, str] = {}

    @property
    def unreadable(self) -> dict[str, str]:
        return self._failures | {k: v for folder in self._folders.values() for k, v in folder.unreadable.items()}

    def newest_folders(self) -> list[str]:
        """Returns the folders where a new rollout, or the folder for one, would appear."""
        path, found = self._tops[0], list(self._tops)
        while (folder := self._folders.get(path)) and folder.folders:
            path = folder.folders[-1]
            found.append(path)
        return found

    def add(self, path: str) -> None:
        """Takes in a rollout from anywhere. Its relatives are looked for beside it, or in its Codex folder."""
        above = os.path.dirname(path)
        tops = {above: 0}
        for _ in range(_DEEPEST + 1):
            above, name = os.path.split(above)
            if name in ("sessions", "archived_sessions"):
                tops = {os.path.join(above, os.path.basename(top)): _DEEPEST for top in self._tops}
        self._other_folders |= {top: depth for top, depth in tops.items() if top not in self._tops}
        self._named.append(path)
        self.is_scanned = False
        self.scan()

    def scan(self) -> None:
        before, self._folders = self._folders, {}
        for top, depth in (dict.fromkeys(self._tops, _DEEPEST) | self._other_folders).items():
            self._walk(top, depth, before)
        if self.is_scanned and self._folders == before and not self._headless.any_changed():
            return
        paths = [path for folder in self._folders.values() for path in folder.files]
        paths += filter(os.path.exists, self._named)
        if not self.is_scanned or paths != self._paths or self._headless.any_changed():
            self._paths, self.is_scanned = paths, True
            self._read_heads()
            self._group()

    def last_change(self, session: str) -> int:
        """Returns when any of the session's files was last written, and updates `modified`."""
        times = {stream.id: version_of(stream.id).modified for stream in self.streams.get(session, ())}
        self.modified.update(times)
        return max(times.values(), default=0)

    def _walk(self, path: str, depth: int, before: dict[str, _Folder]) -> None:
        known = before.get(path)
        folder = self._folders[path] = known if known and not known.changes.any_changed() else _Folder(path)
        if depth:
            for below in folder.folders:
                self._walk(below, depth - 1, before)

    def _read_heads(self) -> None:
        # While a file is being compressed or moved, it is there twice. The plain one is whole.
        by_name: dict[str, str] = {}
        for path in sorted(self._paths, key=lambda path: path.endswith(COMPRESSED)):
            by_name.setdefault(os.path.basename(path).removesuffix(".zst"), path)
        known, self.heads, self._headless, self._failures = self.heads, {}, Changes(), {}
        for path in by_name.values():
            try:
                head = known.get(path) or head_of(path)
            except FileNotFoundError:
                continue
            except OSError as error:
                head, self._failures[path] = None, error.strerror or str(error)
            if head:
                self.heads[path] = head
            else:
                self._headless.note(path)
        self.modified = {path: self.modified.get(path) or version_of(path).modified for path in self.heads}

    def _group(self) -> None:
        by_thread = {head.thread: head for head in self.heads.values()}
        self.session_of = {thread: _root_of(head, by_thread) for thread, head in by_thread.items()}
        streams: dict[str, list[Stream]] = defaultdict(list)
        for path, head in sorted(self.heads.items(), key=lambda pair: bool(pair[1].parent)):
            session = self.session_of[head.thread]
            agent = "" if head.thread == session else head.thread
            stream = Stream(HARNESS, self._home, path, "agent" if agent else "controller", session, agent)
            streams[session].append(stream)
        self.streams, inside = dict(streams), tuple(top + os.sep for top in self._tops)
        self.outside = {session for session, own in streams.items() if not own[0].id.startswith(inside)}


def _is_rollout(name: str) -> bool:
    return name.startswith("rollout-") and name.endswith((PLAIN, COMPRESSED))


def _root_of(head: Head, by_thread: dict[str, Head]) -> str:
    seen = set()
    while head.parent in by_thread and head.thread not in seen:
        seen.add(head.thread)
        head = by_thread[head.parent]
    return head.root
