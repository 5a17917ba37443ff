"""How the rest of tokwatch refers to a client's data, without knowing how the client stores it."""

import os
from collections.abc import Mapping
from typing import Literal

from msgspec import Struct

CONTROLLER = "controller"

AgentKey = tuple[str, str]  # the session (empty for an id that is unique by itself), and the agent's id

# Beside the two kinds of conversation: a description of an agent, calls that are no turns, and news of endings.
Kind = Literal["controller", "agent", "facts", "side", "reports"]


class Stream(Struct, frozen=True, array_like=True, gc=False):
    """A transcript or other run of a client's records that is read from start to end: a file, or part of one."""

    harness: str
    home: str
    id: str  # unique on this machine; a file's path, so that a file event can name its stream
    kind: Kind
    session: str  # empty where only its content tells
    agent: str = ""


class Version(Struct, frozen=True, array_like=True, gc=False):
    """A fingerprint of a stream, which changes whenever its content may have."""

    modified: int = 0
    size: int = 0
    stamp: int = 0

    def last_active(self, newest_record: int) -> int:
        """Returns the modification time, capped at the newest record's time, as a copied file looks newer."""
        return min(self.modified, newest_record or self.modified)


class Locator(Struct, frozen=True, gc=False):
    """Points to some text in a transcript, to load it on demand. Only that client's source can resolve it."""

    stream: Stream
    at: int
    tool: str = ""  # a tool call's id, for its input or its result


def is_unique_agent_id(agent: str) -> bool:
    """Whether an agent's id is long enough to be unique. A short one may repeat between sessions."""
    return len(agent) >= 16


def agent_key(session: str, agent: str) -> AgentKey:
    return ("" if is_unique_agent_id(agent) else session), agent


def file_of(stream_id: str) -> str:
    """Returns the file that holds a stream. A stream that is only a part of a file has the id `path#name`."""
    path, separator, _ = stream_id.rpartition("#")
    return path if separator and os.path.isfile(path) and not os.path.exists(stream_id) else stream_id


def by_file(reasons: Mapping[str, str]) -> dict[str, str]:
    """Keys read errors by file instead of by stream, so that a file with many streams is reported once."""
    return {file_of(stream_id): reason for stream_id, reason in reasons.items()}
