"""What tokwatch needs of a client. Only a source knows that client's files, fields, tools and commands."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Protocol

from msgspec import Struct

from tokwatch.core.model.clients import ClientProcess, ClientTraits
from tokwatch.core.model.events import Detail, Event
from tokwatch.core.model.streams import Locator, Stream, Version


class SessionInfo(Struct, frozen=True, gc=False):
    """What a listing tells without opening anything."""

    id: str
    modified: int
    location: str = ""  # the file that holds it


class SessionPreview(Struct, frozen=True):
    """What a quick look at a session tells."""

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
    """It hands over text uncut: `MaskedSource` masks and shortens it. Text kept in a cursor needs `masked` first."""

    traits: ClientTraits
    home: str

    @property
    def unreadable(self) -> Mapping[str, str]:
        """What could not be listed, and why."""

    def sessions(self) -> Sequence[SessionInfo]: ...

    def preview(self, session: str) -> SessionPreview: ...

    def last_change(self, session: str, since: int) -> int:
        """When the session or any of its agents last wrote. If that was before `since`, any earlier time will do."""

    def clients(self) -> Mapping[str, Sequence[ClientProcess]]:
        """The processes that have claimed a session, by its id. Cheap enough to call every second."""

    def session_at(self, path: str) -> str | None:
        """The session that a file or a session's own folder stands for, wherever it is. It can be read from then on."""

    def predecessor(self, session: str) -> str:
        """The session that was cleared to begin this one, if any."""
        return ""

    def streams(self, session: str, copied_from: Collection[str] = ()) -> Sequence[Stream]:
        """All that bear on the session's figures, other sessions' too. Cheap while nothing has changed."""

    def all_streams(self) -> Iterable[Stream]: ...

    def version(self, stream: Stream) -> Version:
        """Raises FileNotFoundError once the stream has gone, and another OSError if it cannot be read."""

    def read(self, stream: Stream, cursor: bytes, detail: Detail) -> Batch:
        """What is new since the cursor, which is empty at first. It may tell more than is asked. Raises OSError."""

    def text(self, locator: Locator) -> str:
        """A prompt, a reply, or a tool's input or result, as it was written. Empty if it has gone."""

    def watch_paths(self, session: str) -> Iterable[str]:
        """Files and folders whose change may mean a new stream, or for no session, a new session."""

    def hook_obstacle(self, cwd: str, needs_all: bool = False) -> str | None:
        """Why a request to an agent of a session in this folder would not arrive.

        With `needs_all`, also why a note to a parent or across /clear would not.
        """
        return "tokwatch's hook runs only in Claude Code"

    def hook_setup(self, cwd: str) -> HookSetup | None:
        """None if there is nothing to install, or it cannot be installed."""
        return None
