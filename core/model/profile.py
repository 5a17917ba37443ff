"""Types for the profile (what filled the context, and at what cost) and for cost-saving suggestions."""

import re

from msgspec import Struct

from tokwatch.core.model.fixes import Fix
from tokwatch.core.model.snapshot import ToolCall
from tokwatch.core.model.streams import Locator

# The parts at the top level, beside one for each tool or MCP server.
OWN_PARTS = START_UP, MODEL_OUTPUT, PROMPTS, OTHER = "start-up", "model output", "prompts", "other"


class ToolCallOrigin(Struct, frozen=True):
    """The tool call that brought a profile entry's content into the context, and where to find its input and result."""

    agent: str
    call: ToolCall
    input: Locator
    result: Locator | None


class ProfilePart(Struct):
    """A node of the profile tree: content in the context, charged for every call that sent it. Children sum to it."""

    name: str
    tokens: int = 0  # of input, cache writes and cache reads
    cost: float | None = None  # None where none of those calls is priced
    times: int = 0  # how often it came in
    size: int = 0  # the tokens that it brought, each counted once
    parts: "list[ProfilePart]" = []  # the largest first
    origin: ToolCallOrigin | None = None  # only at the lowest level, and only in the monitor
    is_fold: bool = False  # it stands for the smallest parts together, as "12 more"


class Suggestion(Struct, frozen=True):
    kind: str
    subject: str  # the thing that it names: a file, a server, a type of agent, a setting
    tokens: int  # what it would have saved on this history
    cost: float | None  # that saving in dollars
    template: str  # of the message; it names things only as {subject} and {tool}, so that their names can be hidden
    fix: Fix
    tool: str = ""

    @property
    def message(self) -> str:
        """The evidence for the suggestion, and what its saving assumes."""
        return self.template.format(subject=self.subject, tool=self.tool)


def server_name(given: str) -> str:
    """An MCP server's name as it is spelled inside the names of its tools."""
    return re.sub(r"[^\w-]", "_", given)


def summed(name: str, parts: list[ProfilePart]) -> ProfilePart:
    """Returns a profile node with `parts` as its children, and the sums of their tokens and costs."""
    costs = [part.cost for part in parts if part.cost is not None]
    times, size = sum(part.times for part in parts), sum(part.size for part in parts)
    return ProfilePart(name, sum(part.tokens for part in parts), sum(costs) if costs else None, times, size, parts)
