"""How the rest of tokwatch refers to a client's data, without knowing how the client stores it."""

from typing import Literal

from msgspec import Struct

CONTROLLER = "controller"

AgentKey = tuple[str, str]  # the session (empty for an id that is unique by itself), and the agent's id

# Beside the two kinds of conversation: a description of an agent, calls that are no turns, and news of endings.
Kind = Literal["controller", "agent", "facts", "side", "reports"]


class Stream(Struct, frozen=True, array_like=True, gc=False):
    """Something that a source reads from start to end, such as a file."""

    harness: str
    home: str
    id: str  # unique on this machine; a file's path, so that a file event can name its stream
    kind: Kind
    session: str  # empty where only its content tells
    agent: str = ""


class Version(Struct, frozen=True, array_like=True, gc=False):
    """Differs whenever the content may."""

    modified: int = 0
    size: int = 0
    stamp: int = 0

    def last_active(self, newest_record: int) -> int:
        """A copy or a restore gives an old file a fresh time, so its records have the last word."""
        return min(self.modified, newest_record or self.modified)


class Locator(Struct, frozen=True, gc=False):
    """Where some text is. Only the stream's source can read it."""

    stream: Stream
    at: int
    tool: str = ""  # a tool call's id, for its input or its result


def is_unique_agent_id(agent: str) -> bool:
    """A short id may repeat between sessions."""
    return len(agent) >= 16


def agent_key(session: str, agent: str) -> AgentKey:
    return ("" if is_unique_agent_id(agent) else session), agent
