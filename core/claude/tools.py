"""Claude Code's tools: what kind each is, and what a call of it is about."""

import re
from zlib import crc32

import orjson

from tokwatch.core.claude.fields import Record, table, text
from tokwatch.core.events import ToolKind, ToolUse
from tokwatch.core.words import clean

_NAMES: dict[ToolKind, str] = {
    "edit": "Edit MultiEdit Write NotebookEdit",
    "dispatch": "Agent Task",
    "poll": "TaskOutput BashOutput AgentOutputTool Monitor ListAgents TaskList TaskGet CronList ScheduleWakeup Sleep",
    "question": "AskUserQuestion ExitPlanMode",
    "quick": "Read Grep Glob LS TodoWrite ToolSearch",
}
_KINDS = {name: kind for kind, names in _NAMES.items() for name in names.split()}
_SUBJECT_KEYS = ("command", "pattern", "file_path", "description", "skill", "url", "query", "notebook_path", "to")
_SHELL_EDIT = re.compile(
    r" (?:>>? ?[^ >&/]|>>? ?/(?!dev/)|<<|(?:sed|perl) -\w*i|tee |patch |git (?:apply|checkout|commit|restore|stash))"
)
_FOREIGN_EDIT = "edit|write|replace|insert|patch|create|update|click|navigate|press|fill|type"
_FOREIGN_POLL = "wait|poll"
_HAND_BACK = ("sendmessage", "structuredoutput", "reportfindings", "handback", "hand_back", "toolsearch")
SUBJECT_LIMIT = 80


def tool_use(block: Record) -> ToolUse:
    name, arguments = text(block.get("name")), table(block.get("input"))
    subject = ""
    for key in _SUBJECT_KEYS:
        if key in arguments:
            subject = text(arguments[key])
            subject = subject[-SUBJECT_LIMIT:] if key == "file_path" else subject[:SUBJECT_LIMIT]
            break
    kind = _KINDS.get(name) or _kind_by_content(name, arguments)
    return ToolUse(text(block.get("id")), name, kind, subject, 0 if kind == "edit" else _signature(name, arguments))


def describe(tool: ToolUse) -> str:
    subject = tool.subject
    if tool.name == "Read" or tool.kind == "edit":
        subject = subject.replace("\\", "/").rpartition("/")[2]
    return clean(f"{tool.name.removeprefix('mcp__')} {subject}")


def hands_back(tool_name: str) -> bool:
    """Whether an agent needs this tool to deliver its report, or to load the tool that does."""
    return any(name in tool_name.lower() for name in _HAND_BACK)


def _kind_by_content(name: str, arguments: Record) -> ToolKind:
    if name == "Bash":
        return "shell-edit" if _SHELL_EDIT.search(" " + text(arguments.get("command"))[:200]) else "other"
    if re.search(_FOREIGN_POLL, name):
        return "poll"
    return "shell-edit" if re.search(_FOREIGN_EDIT, name.rpartition("__")[2]) else "other"


def _signature(name: str, arguments: Record) -> int:
    # The model rewords a command's description each time it repeats the command.
    essence = arguments.get("command") if name == "Bash" else arguments
    try:
        return crc32(orjson.dumps((name, essence), None, orjson.OPT_SORT_KEYS))
    except orjson.JSONEncodeError:  # nested deeper than orjson writes, or a number beyond 64 bits
        return 0
