"""`Source`, the interface that each client's reader implements. Only it knows that client's files and formats."""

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
    """Reads one client's data. `_unmasked_*` methods return raw text; the public ones mask secrets and shorten it.

    Text that is saved in a cursor must have its secrets removed with `masked` first.
    """

    traits: ClientTraits
    home: str
    unreadable: dict[str, str]  # the paths that could not be listed, each with the reason

    def sessions(self) -> Sequence[SessionInfo]: ...

    def preview(self, session: str) -> SessionPreview:
        preview = self._unmasked_preview(session)
        return replace(preview, title=masked(preview.title))

    def last_change(self, session: str, since: int) -> int:
        """Returns when the session or any of its agents last wrote. If that was before `since`, it may return 0."""

    def clients(self) -> Mapping[str, Sequence[ClientProcess]]:
        """Returns the client processes of each session, by session id. It is cheap enough to call every second."""

    def session_at(self, path: str) -> str | None:
        """Returns the session that a file or folder belongs to, wherever it is, and makes that session readable."""

    def predecessor(self, session: str) -> str:
        """Returns the session that was cleared to begin this one, or "" if none is known."""
        return ""

    def streams(self, session: str, copied_from: Collection[str] = ()) -> Sequence[Stream]:
        """Returns every transcript needed to total the session, which may include those of related sessions."""

    def all_streams(self) -> Iterable[Stream]: ...

    def version(self, stream: Stream) -> Version:
        """Returns a fingerprint of the stream's content. Raises FileNotFoundError if gone, OSError if unreadable."""
        return file_version(stream.id)

    def read(self, stream: Stream, cursor: bytes, detail: Detail, with_requests: bool = False) -> Batch:
        """Reads the events after `cursor` (b"" at first), with at least the `detail` asked for. Raises OSError."""
        batch = self._unmasked_events(stream, cursor, detail)
        mask_events(batch.events, with_requests)
        return batch

    def text(self, locator: Locator) -> str:
        """Returns the full text of a prompt, reply, tool input or tool result, with secrets masked, or "" if gone."""
        try:
            return masked_text(self._unmasked_text(locator), bool(locator.tool))
        except OSError:
            return ""

    def watch_paths(self, session: str) -> Iterable[str]:
        """Returns the paths to watch for new transcripts of this session, or for new sessions if `session` is ""."""

    def hook_obstacle(self, cwd: str, needs_all: bool = False) -> str | None:
        """Returns why tokwatch's hook cannot work for a session in this folder, or None if it can.

        `needs_all` also requires the hook events that message a parent agent, and the new session after a /clear.
        """
        return "tokwatch's hook runs only in Claude Code"

    def hook_setup(self, cwd: str, adds_brake: bool = False) -> HookSetup | None:
        """Returns the change that would install or upgrade the hook, or None if none is needed or possible."""
        return None

    def _unmasked_preview(self, session: str) -> SessionPreview: ...

    def _unmasked_events(self, stream: Stream, cursor: bytes, detail: Detail) -> Batch: ...

    def _unmasked_text(self, locator: Locator) -> str: ...
