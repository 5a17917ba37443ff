"""What tokwatch needs of a client. Only a source knows that client's files, fields, tools and commands."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Protocol

from msgspec import Struct
from msgspec.structs import replace

from tokwatch.core.files import file_version
from tokwatch.core.model.clients import ClientProcess, ClientTraits
from tokwatch.core.model.events import Detail, Event
from tokwatch.core.model.streams import Locator, Stream, Version
from tokwatch.core.secrets import masked
from tokwatch.core.sources.masking import mask_events, masked_text


class SessionInfo(Struct, frozen=True, gc=False):
    """A session as a folder listing shows it, without opening any file."""

    id: str
    modified: int
    location: str = ""  # the file that holds it


class SessionPreview(Struct, frozen=True):
    """What can be learnt of a session without reading all of it."""

    cwd: str = ""
    title: str = ""
    context: int = 0
    last_active: int = 0  # by its records, not by a file's time
    exited: bool = False
    is_teammate: bool = False  # it is shown in another session's tree


class Batch(Struct):
    events: list[Event]
    cursor: bytes  # gives the source its place back on the next read
    from_the_start: bool = False  # whatever was read before no longer holds
    more: bool = False
    damaged: int = 0  # records, as is the next
    too_long: int = 0


class HookSetup(Struct, frozen=True):
    """A change to the client's settings that would install the hook, or bring it up to date."""

    is_upgrade: bool
    path: str  # the file that it changes
    lines: tuple[str, ...]  # only what is added or removed; each begins with + or -
    apply: Callable[[], None]  # raises UserError


class Source(Protocol):
    """Reads one client's data. Its `_raw` methods hand over text uncut, for the public ones to mask and shorten.

    Text that is kept in a cursor must go through `masked` first.
    """

    traits: ClientTraits
    home: str
    unreadable: dict[str, str]  # the paths that could not be listed, each with the reason

    def sessions(self) -> Sequence[SessionInfo]: ...

    def preview(self, session: str) -> SessionPreview:
        preview = self._raw_preview(session)
        return replace(preview, title=masked(preview.title))

    def last_change(self, session: str, since: int) -> int:
        """Returns when the session or any of its agents last wrote. If before `since`, any earlier time will do."""

    def clients(self) -> Mapping[str, Sequence[ClientProcess]]:
        """Returns the client processes that hold each session. It is cheap enough to call every second."""

    def session_at(self, path: str) -> str | None:
        """Returns the session that a file or folder belongs to, wherever it is, and makes that session readable."""

    def predecessor(self, session: str) -> str:
        """Returns the session that was cleared to begin this one, or "" if none is known."""
        return ""

    def streams(self, session: str, copied_from: Collection[str] = ()) -> Sequence[Stream]:
        """Returns every stream that the session's figures depend on, which may include other sessions'."""

    def all_streams(self) -> Iterable[Stream]: ...

    def version(self, stream: Stream) -> Version:
        """Returns the stream's version. Raises FileNotFoundError if it has gone, or OSError if it is unreadable."""
        return file_version(stream.id)

    def read(self, stream: Stream, cursor: bytes, detail: Detail, with_requests: bool = False) -> Batch:
        """Reads the events after the cursor, which is empty at first. It may exceed `detail`. Raises OSError."""
        batch = self._raw_batch(stream, cursor, detail)
        mask_events(batch.events, with_requests)
        return batch

    def text(self, locator: Locator) -> str:
        """Returns a prompt, a reply, or a tool's input or result, masked but whole. It is empty if it has gone."""
        try:
            return masked_text(self._raw_text(locator), bool(locator.tool))
        except OSError:
            return ""

    def watch_paths(self, session: str) -> Iterable[str]:
        """Returns the paths whose change may mean a new stream of the session, or for "", a new session."""

    def hook_obstacle(self, cwd: str, needs_all: bool = False) -> str | None:
        """Returns why the hook could not reach an agent of a session in this folder, or None if it could.

        With `needs_all`, it must also be able to reach a parent, and the session after a /clear.
        """
        return "tokwatch's hook runs only in Claude Code"

    def hook_setup(self, cwd: str, adds_brake: bool = False) -> HookSetup | None:
        """Returns the change that would install or upgrade the hook, or None if none is needed or possible."""
        return None

    def _raw_preview(self, session: str) -> SessionPreview: ...

    def _raw_batch(self, stream: Stream, cursor: bytes, detail: Detail) -> Batch: ...

    def _raw_text(self, locator: Locator) -> str: ...
