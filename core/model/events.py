"""The client-neutral events into which every client's transcript records are translated."""

from typing import Literal

from msgspec import Struct

from tokwatch.core.model.calls import CallInfo, Usage

Ending = Literal["done", "failed", "stopped"]
Outcome = Literal["ok", "failed", "refused", "running"]
Sender = Literal["user", "agent", "client", "timer", "hook"]  # who or what began a turn
Route = Literal["result", "queued", "delivered"]
# How much a reading tells. "sizes" adds to the figures what came into the context, but not how a tool call went.
Detail = Literal["figures", "sizes", "all"]
GuardKind = Literal["note", "denial", "stop", "news", "hold"]  # news is of a stopped agent, or a hand-over
ToolKind = Literal["read", "search", "edit", "shell", "dispatch", "poll", "question", "to-do", "other"]

OWN = ""  # the agent of an event that is about the stream's own agent
# The hook's messages begin with these, which is how they are known in a transcript.
SIGNATURE = "tokwatch, the user's token monitor"
ASKS, STOPS = f"{SIGNATURE}: this agent is at turn", f"{SIGNATURE}, has stopped this agent"
HOLDS = f"{SIGNATURE}, has held this session:"


class Event(Struct, frozen=True, array_like=True, gc=False):
    agent: str
    time: int  # zero where the record has none
    at: int  # its place in the stream, for a Locator


class AgentFacts(Struct, frozen=True, omit_defaults=True, gc=False):
    """An agent's metadata as its client records it, such as its description, type, parent and model."""

    description: str = ""
    agent_type: str = ""
    use_id: str = ""  # the tool call that dispatched it
    parent: str = ""
    model: str = ""
    inherits_model: bool = False
    helper: str = ""  # the name of one of the client's own agents, such as a warm-up
    is_teammate: bool = False
    is_fork: bool = False
    finished: bool = False
    stopped_by_user: bool = False
    written: int = 0


class Reading(Struct, frozen=True, array_like=True, gc=False):
    """A measurement of what percentage of a subscription's usage limit had been used at some moment."""

    time: int
    window: str  # an id such as "five_hour" or "seven_day_opus"; empty if the client names none
    used: float  # percent
    resets: int  # zero if unknown
    refused: bool = False
    fell: bool = False  # the provider has reset the window early, or made it larger


class ToDo(Struct, frozen=True, array_like=True, gc=False):
    id: str
    text: str  # empty in an update that leaves it as it was
    status: str  # "pending", "in_progress", "completed" or "deleted"


# About the whole stream


class Opened(Event, frozen=True):
    session: str
    cwd: str
    client_version: str = ""
    teammate: str = ""  # for a session that another one launched: the id under which it did


class CwdChanged(Event, frozen=True):
    cwd: str


class Titled(Event, frozen=True):
    title: str
    by_user: bool = False


class SessionIdAdded(Event, frozen=True):
    """The session that this transcript belongs to is now also known by another id."""

    session: str


class TotalLogged(Event, frozen=True):
    """The client has logged its own running total of usage, which includes calls that are in no transcript."""

    since: int  # when it began to count
    by_model: dict[str, Usage]


class Resumed(Event, frozen=True):
    """Marks the time at which a session began, or was resumed after the client had logged its usage total."""


class ResultLogged(Event, frozen=True):
    """A headless (non-interactive) run has logged a final result, with the usage of its whole process so far."""

    session: str
    failed: bool
    duration: int
    by_model: dict[str, Usage]


class LimitMeasured(Event, frozen=True):
    reading: Reading


# About one agent


class AgentDescribed(Event, frozen=True):
    facts: AgentFacts


class Replied(Event, frozen=True):
    """A model call, with its token usage. The event is repeated with the same id when more is known about the call.

    In an id of the form `name:context`, the context size is the first one logged; a copy may have the final one.
    """

    id: str
    label: CallInfo
    usage: Usage
    ends_turn: bool = False


class UsageUnreadable(Event, frozen=True):
    """A reply whose usage is missing, all zeros, or not numbers."""

    id: str


class Prompted(Event, frozen=True):
    opening: str  # only for an agent's first prompt
    key: int  # equal for equal prompts
    size: int  # in characters, as every size is
    sender: Sender = "user"


class SkillInvoked(Event, frozen=True):
    """A skill or a slash command has been invoked."""

    name: str
    record_id: str
    arguments: str = ""
    plan_file: str = ""
    starts_turn: bool = False
    server: str = ""  # the MCP server whose prompt it is
    key: int = 0  # of the whole command, as `arguments` may be cut


class PlanNamed(Event, frozen=True):
    """A prompt or a dispatch names a file that looks like a plan."""

    path: str


class Dispatched(Event, frozen=True):
    use_id: str
    description: str
    agent_type: str
    names_model: bool
    prompt_key: int


class Launched(Event, frozen=True):
    use_id: str
    agent_id: str
    has_own_stream: bool = True  # one that is named by this id


class EndReport(Event, frozen=True):
    """The agent has been told that another agent has finished, failed or been stopped."""

    about: str  # its id, or that of the tool call that dispatched it
    ending: Ending
    route: Route
    size: int = 0


class Began(Event, frozen=True):
    """The agent has taken up work, with or without a prompt."""


class Ended(Event, frozen=True):
    """The agent has stopped working, as its own stream records."""

    ending: Ending
    reason: str = ""
    limit: Reading | None = None
    error: str = ""  # in the client's words; not in a reading of figures alone
    stopped_by: Literal["", "guard", "other hook"] = ""


class Compacted(Event, frozen=True):
    call_id: str = ""  # a call that came as a turn and now proves to have been the compaction


class ClientExited(Event, frozen=True):
    pass


# Not in a reading of figures alone


class ToolStarted(Event, frozen=True):
    id: str
    name: str
    kind: ToolKind
    target: str
    signature: int  # equal for equal calls
    may_write: bool = False  # for a tool that is not an edit, such as most commands
    before_usage: bool = False  # its turn's `Replied` is still to come
    folder: int = 0  # equal for commands that run in the same folder
    polls: str = ""  # the id of the earlier call whose command this one waits for
    server: str = ""  # the MCP server that it calls
    server_tool: str = ""  # its name on that server; empty for a client's own tool that reads from a server
    changes: bool = False  # it plainly changes something, as an edit or a commit does


class ToolEnded(Event, frozen=True):
    id: str
    outcome: Outcome
    size: int
    error: str = ""  # its first telling line
    result_key: int = 0  # equal for the same failure, or the same output


class ToDosListed(Event, frozen=True):
    to_dos: tuple[ToDo, ...]
    is_whole: bool  # otherwise these add to the list, or update it

    def apply_to(self, to_dos: dict[str, ToDo]) -> None:
        """Updates an agent's to-dos, which are keyed by id, in place."""
        if self.is_whole:
            to_dos.clear()
        for to_do in self.to_dos:
            known = to_dos.get(to_do.id, to_do)
            to_dos[to_do.id] = ToDo(to_do.id, to_do.text or known.text, to_do.status or known.status)
            if to_do.status == "deleted":
                del to_dos[to_do.id]


class TimerSet(Event, frozen=True):
    """A timer was set, has fired, or was removed. It wakes the agent with a prompt."""

    id: str
    every: int  # the mean time between two wake-ups, or the time to the only one; zero if the timer was removed
    prompt_key: int = 0
    repeats: bool = True


class GuardMessage(Event, frozen=True):
    """The agent has received a message from tokwatch's hook."""

    kind: GuardKind
    words: str


class Asked(Event, frozen=True):
    """The full text of a user's prompt, or of a parent's message to its subagent. It is never saved to disk."""

    words: str
    follows: str = ""  # the record before it, if known. A later request that follows the same record replaces it.


class PromptsUndone(Event, frozen=True):
    """The user has undone their latest prompts, and the replies to them."""

    prompts: int


class Summarized(Event, frozen=True):
    """The model has summed up the work so far, in a recap or for a compaction. A Locator finds the text."""


class ReplyText(Event, frozen=True):
    words: str  # the start of the agent's text
    before_usage: bool = False  # its turn's `Replied` is still to come


class OutputUndercounted(Event, frozen=True):
    """The real length of a reply's block that is far too long for the logged output tokens, a mere placeholder."""

    size: int


class ContextLoaded(Event, frozen=True):
    """Something that the client itself put into the context, such as its prompt or an instruction file."""

    part: str
    name: str
    size: int
