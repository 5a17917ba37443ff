"""Small caches that let the next run of the hook or the status line exit at once when nothing has changed.

One that is missing, damaged or out of date only makes the hook do the full check. This module runs on every tool
call, so it imports nothing that Python has not loaded already: not even `typing` or `contextlib`.
"""

import marshal
import os
import time

from tokwatch.core.places import likely_state_folder, state_folder

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

NOTE_KEPT_FOR_SECONDS = 15 * 60  # an armed hand-over
_STATUS_LINE_HOLDS_FOR_SECONDS = 20  # time alone changes a line only by the minute
_FOLDER = "clearances"
_KEPT_FOR_SECONDS = 24 * 3600
_CHECKED_BYTES = 4096
_MOST_NEW_BYTES = 4 << 20
_LARGE_PRIME = 10**18 + 9
_VARIABLES = (
    "TOKWATCH_BRAKE",
    "TOKWATCH_CONFIG",
    "HOME",
    "XDG_CONFIG_HOME",
    "XDG_STATE_HOME",
    "WIN_PD_OVERRIDE_LOCAL_APPDATA",
)


class HookSetup:
    """The hook's cached configuration: the settings file's bytes, the marker folder, and if pause and brake are on."""

    def __init__(
        self, settings_path: str, settings: bytes | None, marks_folder: str, pauses: bool, brakes: bool
    ) -> None:
        self.settings_path, self.settings = settings_path, settings
        self.marks_folder, self.pauses, self.brakes = marks_folder, pauses, brakes


class Bookmark:
    """A position between two lines of a transcript, with a fingerprint that shows if the file is rewritten."""

    def __init__(self, path: str, offset: int, fingerprint: bytes) -> None:
        self.path, self.offset, self.fingerprint = path, offset, fingerprint

    @classmethod
    def at_the_end(cls, path: str) -> "Bookmark":
        with open(path, "rb") as file:
            offset = file.seek(0, os.SEEK_END)
            while offset:
                start = file.seek(max(offset - _CHECKED_BYTES, 0))
                whole_lines = file.read(offset - start).rfind(b"\n") + 1
                offset = start + whole_lines
                if whole_lines:
                    break
        return cls(path, offset, _fingerprint(path, offset))

    def added(self) -> bytes:
        """Returns the bytes after the bookmark. Raises ValueError if the file was rewritten, or has grown too much."""
        if (
            os.path.getsize(self.path) - self.offset > _MOST_NEW_BYTES
            or _fingerprint(self.path, self.offset) != self.fingerprint
        ):
            raise ValueError(f"{self.path} must be read afresh")
        with open(self.path, "rb") as file:
            file.seek(self.offset)
            return file.read()


class QuietUntil:
    """How many turns or dollars an agent may add to its transcripts before the hook must check it in full again."""

    def __init__(self, turns: int, dollars: float, rates: tuple[float, ...], bookmarks: list[Bookmark]) -> None:
        """`rates` are the dollars for a token of input, cache write, cache read and output."""
        self.turns, self.dollars, self.rates, self.bookmarks = turns, dollars, rates, bookmarks


class NoAdviceWhile:
    """The context range, model and cache lifetime within which the hook can skip checking whether to advise /clear."""

    def __init__(self, least: int, below: int, model: str = "", has_hour_cache: bool = False) -> None:
        self.least, self.below, self.model, self.has_hour_cache = least, below, model, has_hour_cache


class Shortcuts:
    """The on-disk cache that lets the hook and status line skip work. Each set of flags and folders has its own."""

    def __init__(self, flags: list[str]) -> None:
        installed = os.stat(__file__).st_mtime_ns  # another version may have other defaults
        entry = repr((flags, installed, [os.environ.get(name) for name in _VARIABLES]))
        self._name = f"{_digest(entry.encode()):x}"

    def setup(self) -> HookSetup | None:
        """Returns the hook's cached configuration, or None if the settings file has changed since."""
        setup = HookSetup(**self._load("terms"))
        return setup if setup.settings == read_if_exists(setup.settings_path) else None

    def keep_setup(self, setup: HookSetup) -> None:
        self._save("terms", vars(setup))

    def quiet_until(self, agent: str, session: str, transcript: str, setup: HookSetup) -> QuietUntil | None:
        """Returns how long the hook may skip this agent, or None if the settings or the session's folder changed."""
        kept = self._load(f"agent-{agent}")
        if (kept["place"], kept["terms"]) != (session_stamp(session, transcript), vars(setup)):
            return None
        return QuietUntil(**kept["quiet"], bookmarks=[Bookmark(**fields) for fields in kept["bookmarks"]])

    def keep_quiet_until(self, agent: str, stamp: str, setup: HookSetup, quiet: QuietUntil) -> None:
        fields = dict(vars(quiet))
        bookmarks = [vars(bookmark) for bookmark in fields.pop("bookmarks")]
        self._save(f"agent-{agent}", {"place": stamp, "terms": vars(setup), "quiet": fields, "bookmarks": bookmarks})

    def no_advice_while(self, session: str, setup: HookSetup) -> tuple[NoAdviceWhile, Bookmark] | None:
        """Returns the cached bounds for skipping /clear advice, and their bookmark. None if the settings changed."""
        kept = self._load(f"advice-{session}")
        return (NoAdviceWhile(**kept["while"]), Bookmark(**kept["from"])) if kept["terms"] == vars(setup) else None

    def keep_no_advice_while(self, session: str, setup: HookSetup, bounds: NoAdviceWhile, bookmark: Bookmark) -> None:
        self._save(f"advice-{session}", {"terms": vars(setup), "while": vars(bounds), "from": vars(bookmark)})

    def status_line(self, question: bytes) -> str | None:
        """Returns the status line recently cached for this same input, or None if a file has changed since."""
        try:
            kept = self._load(f"status-{_digest(json_field(question, b'session_id').encode()):x}")
            is_recent = 0 <= time.time() - kept["made"] / 1000 < _STATUS_LINE_HOLDS_FOR_SECONDS
            is_same = is_recent and kept["question"] == _digest(question)
            return str(kept["line"]) if is_same and all(_stamp(path) == old for path, old in kept["files"]) else None
        except Exception:  # there is none, or it is damaged
            return None

    def keep_status_line(self, question: bytes, line: str, made: int, paths: list[str], began_ns: int) -> None:
        """Caches a status line, unless one of the files that it was made from changed while it was being made."""
        files = [(path, _stamp(path)) for path in paths]
        if files and all(modified < began_ns for _, (_, modified) in files):
            fields = {"question": _digest(question), "line": line, "made": made, "files": files}
            self._save(f"status-{_digest(json_field(question, b'session_id').encode()):x}", fields)

    def _load(self, subject: str) -> "dict[str, Any]":
        with open(os.path.join(likely_state_folder(), _FOLDER, f"{subject}.{self._name}"), "rb") as file:
            return dict(marshal.loads(file.read()))

    def _save(self, subject: str, fields: "dict[str, Any]") -> None:
        folder = os.path.join(state_folder(), _FOLDER)
        path = os.path.join(folder, f"{subject}.{self._name}")
        os.makedirs(state_folder(), mode=0o700, exist_ok=True)
        os.makedirs(folder, mode=0o700, exist_ok=True)
        with open(draft := f"{path}-{os.getpid()}", "wb") as file:
            marshal.dump(fields, file)
        os.replace(draft, path)
        for name in os.listdir(folder):
            if time.time() - os.path.getmtime(other := os.path.join(folder, name)) > _KEPT_FOR_SECONDS:
                os.remove(other)


def session_stamp(session: str, transcript: str) -> str:
    return f"{session} {transcript} {os.stat(os.path.dirname(transcript)).st_mtime_ns}"


def json_field(content: bytes, name: bytes) -> str:
    """Finds a string field in JSON bytes without parsing them. Raises ValueError unless its name occurs just once."""
    _, after = content.split(b'"%b"' % name)
    return after.split(b'"', 2)[1].decode().replace("\\\\", "\\")


def read_if_exists(path: str) -> bytes | None:
    try:
        with open(path, "rb") as file:
            return file.read()
    except FileNotFoundError:
        return None


def _stamp(path: str) -> tuple[int, int]:
    """Returns a path's size and modification time, or zeros if it is missing."""
    try:
        status = os.stat(path)
    except OSError:
        return 0, 0
    return status.st_size, status.st_mtime_ns


def _fingerprint(path: str, length: int) -> bytes:
    """Returns the file's inode, and a digest of both ends of its first `length` bytes. It holds no transcript text."""
    size = min(length, _CHECKED_BYTES)
    with open(path, "rb") as file:
        head = file.read(size)
        file.seek(length - size)
        return b"%d %d" % (os.fstat(file.fileno()).st_ino, _digest(head + file.read(size)))


def _digest(content: bytes) -> int:
    return int.from_bytes(content, "big") % _LARGE_PRIME
