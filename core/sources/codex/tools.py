"""Parses Codex's tool calls and results. Newer models call their tools from inside a script, through `exec`."""

import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import zip_longest
from typing import NamedTuple

import msgspec
from msgspec import Struct

from tokwatch.core.model.events import Outcome, ToDo
from tokwatch.core.secrets import masked
from tokwatch.core.sources import commands, outputs
from tokwatch.core.sources.actions import Action, ToolKinds, ToolQuestion, other_action, patch_actions, shell_action
from tokwatch.core.sources.codex.records import McpResult, Payload, blocks_of, text_of
from tokwatch.core.sources.records import REFUSALS, Decoder
from tokwatch.core.words import clean

_KINDS = ToolKinds(
    {
        "read": "view_image read_file read_mcp_resource",
        "search": "grep_files list_dir tool_search web_search web__run",
        "edit": "apply_patch",
        "shell": "shell shell_command exec_command local_shell container.exec",
        "dispatch": "spawn_agent",
        "poll": "wait wait_agent write_stdin list_agents sleep",
        "question": "request_user_input",
        "to-do": "update_plan",
    }
)
_STRING = r"""("[^"\\]*(?:\\.[^"\\]*)*"|'[^'\\]*(?:\\.[^'\\]*)*'|`[^`\\]*(?:\\.[^`\\]*)*`)"""
_STRING_OR_CALL = rf"(?s){_STRING}|\btools\.(?P<tool>\w+)\s*\("
_STATUS = r"(?m)^(?:Exit code:|Process exited with code) (-?\d{1,10})$"
_GOES_ON = r"(?m)^(?:Process running with session|Script running with cell) ID (\w+)"
# A script that prints only a command's output often adds these two fields, each in a block of its own.
_PRINTED_FIELD = r"(?i)(?:exit(?:[_ ]code)?|(?P<session>session)(?:[_ ]id)?) ?[=:] ?(?P<value>-?\d{1,10})"
# Some versions echo the command, of any length, above the lines that tell how it went.
_HEADER = r"(?:Command: (?s:.*?)\n(?=Chunk ID: |Wall time: ))?((?:.{1,100}\n){1,6}?)Output:(?:\n|\Z)"
_BROKEN = (
    r"Script (?:failed|error)|failed (?:to parse|in sandbox)|unsupported call|(?:execution|tool call) error"
    r"|(?:apply_patch verification|collab \w+|\w+) failed[: ]"
)
_NOT_RUN = (
    r"(?i).{0,80}(?:rejected by (?:the )?user|aborted by user)|aborted$|Script terminated|patch rejected"
    r"|\w+ failed for `(?s:.*?)`: (?:CreateProcess \{ message: \")?Rejected\("
)
# When one of these works, it answers with JSON or with nothing. Words are its error.
_ANSWERS_IN_JSON = (
    r"(?:spawn|wait|close|resume|interrupt)_agent|list_agents|send_(?:input|message)"
    r"|followup_task|request_user_input"
)
_STEP_STATUSES = ("pending", "in_progress", "completed")


class _PlanStep(Struct, gc=False):
    step: str = ""
    status: str = ""


class Arguments(Struct, gc=False):
    cmd: str = ""
    command: str | list[str] = ""
    input: str = ""
    path: str = ""
    query: str = ""
    question: str = ""
    url: str = ""
    target: str = ""
    task_name: str = ""
    message: str = ""
    agent_type: str | None = None
    model: str | None = None
    session_id: int | str = ""
    cell_id: int | str = ""
    plan: list[_PlanStep] | None = None
    workdir: str | None = None
    questions: tuple[ToolQuestion, ...] = ()


class _CommandMetadata(Struct, gc=False):
    exit_code: int | None = None


class _CommandResult(Struct, gc=False):
    output: str
    exit_code: int | None = None
    session_id: int | None = None
    metadata: _CommandMetadata | None = None


class ToolResult(NamedTuple):
    text: str
    size: int
    outcome: Outcome
    goes_on_as: list[str]  # the ids under which commands that have not ended can be polled
    is_broken: bool  # the tool or script itself failed, rather than a command that it ran
    exit_code: int | None  # the worst of its commands'; None if it reports none


_COMMAND, _MCP_RESULT = Decoder(list[str]), Decoder(McpResult)
_ARGUMENTS, _COMMAND_RESULT = Decoder(Arguments), msgspec.json.Decoder(_CommandResult)


def input_of(call: Payload) -> str:
    given = call.action or call.arguments or call.input
    return bytes(given).decode(errors="replace") if bytes(memoryview(given)[:1]) == b"{" else text_of(given)


def input_or_output_of(line: Payload) -> str:
    """The whole text of a line that holds a tool call or its result."""
    if line.type.endswith("_output"):
        return result_of(line).text
    ended = line.item or line
    return parse_ended_command(ended)[1].text if ended.command else input_of(line)


def arguments_in(given: str) -> Arguments:
    return (_ARGUMENTS.one(given) if given.startswith("{") else None) or Arguments()


def actions_of(call: Payload, cwd: str) -> list[Action]:
    name, given = clean(_name_of(call)), input_of(call)
    if name != "exec":
        return list(_actions(name, arguments_in(given), given, cwd))
    calls = [found for found in re.finditer(_STRING_OR_CALL, given) if found["tool"]]
    actions: list[Action] = []
    for found, following in zip_longest(calls, calls[1:]):
        code = given[found.end() : following.start() if following else None]
        arguments = _arguments_in_script(code)
        # A patch or a plan is often put in a variable first, so the whole script is searched for it.
        if found["tool"] == "apply_patch":
            arguments.input = "\n".join(map(_unquoted, re.findall(f"(?s){_STRING}", given)))
        elif found["tool"] == "update_plan" and not arguments.plan:
            arguments.plan = _arguments_in_script(given).plan
        actions += _actions(found["tool"], arguments, code if arguments.cmd else given, cwd)
    actions = _as_one_command(list(dict.fromkeys(actions)))
    return actions or [Action(name, "other", masked(given), commands.checksum(given))]


def result_of(output: Payload, tool: str = "") -> ToolResult:
    texts, codes, goes_on_as, script_failed = [], [], [], False
    size = len(output.tools)  # those that a tool search found
    for block in blocks_of(output.output):
        size += outputs.IMAGE_SIZE if block.type == "input_image" else len(block.text)
        text, code = block.text, None
        if (found := re.match(_HEADER, text)) and "Wall time" in found[1]:
            header, rest = found[1], text[found.end() :]
            if status := re.search(_STATUS, header):
                code = int(status[1])
            if going_on := re.search(_GOES_ON, header):
                goes_on_as.append(going_on[1])
            script_failed = script_failed or header.startswith("Script failed")
            text = f"{header.splitlines()[0]}\n{rest}" if re.match(f"{_BROKEN}|Script terminated", header) else rest
        if text.startswith("{"):
            with suppress(*REFUSALS):
                ran = _COMMAND_RESULT.decode(text)
                text, code = ran.output, ran.metadata.exit_code if ran.metadata else ran.exit_code
                if code is None and ran.session_id is not None:
                    goes_on_as.append(str(ran.session_id))
        elif printed := re.fullmatch(_PRINTED_FIELD, block.text):
            if printed["session"]:
                goes_on_as.append(printed["value"])
            else:
                text, code = "", int(printed["value"])
        texts.append(f"Exit code {code}\n{text}" if code else text)
        if code is not None:
            codes.append(code)
    text = "\n".join(filter(None, texts))
    is_broken = script_failed or (not codes and re.match(_BROKEN, text) is not None)
    if text and not text.startswith(("{", "[")) and re.fullmatch(_ANSWERS_IN_JSON, tool):
        is_broken = True
    outcome: Outcome = "running" if goes_on_as else "ok"
    if not codes and re.match(_NOT_RUN, text):
        outcome = "refused"
    elif any(codes) or (is_broken and not codes):
        outcome = "failed"
    return ToolResult(text, size, outcome, goes_on_as, is_broken, max(codes, key=abs, default=None))


def parse_ended_command(item: Payload) -> tuple[int, ToolResult]:
    """Parses Codex's "command ended" event into a hash of the command, to match it to its call, and its result."""
    command, code = _command_line(_COMMAND.one(item.command) or ""), item.exit_code
    text = f"Exit code {code}\n{text_of(item.aggregated_output)}" if code else text_of(item.aggregated_output)
    outcome: Outcome = "refused" if item.status == "declined" else "ok" if code == 0 else "failed"
    return commands.checksum(commands.bare_command(command)), ToolResult(text, 0, outcome, [], False, code)


def has_mcp_failed(ended: Payload) -> bool:
    result = _MCP_RESULT.one(ended.result) if ended.invocation else None  # an item has a status instead
    return (result.answer is None or bool(result.answer.is_error)) if result else ended.status == "failed"


def _name_of(call: Payload) -> str:
    """Returns a call's tool name. An MCP tool's name gets its `mcp__server__` prefix, as it has in scripts."""
    name, server = call.name or call.type.removesuffix("_call"), call.namespace or ""
    if not server.startswith("mcp__"):
        return name
    return server + name if server.endswith("__") or name.startswith("_") else f"{server}__{name}"


def _actions(name: str, arguments: Arguments, given: str, cwd: str) -> Iterator[Action]:
    kind, command = _KINDS.of(name), arguments.cmd or _command_line(arguments.command)
    if kind == "edit" or (kind == "shell" and re.match(r"(?:cd .*&& *)?apply_patch\b", command)):
        yield from patch_actions("apply_patch", command or arguments.input or given, cwd)
    elif kind == "shell":
        action = shell_action("shell", command or given, arguments.workdir or cwd)
        yield action._replace(target=masked(action.target))  # the cursor keeps it
    else:
        target = arguments.task_name or arguments.target or arguments.path
        target = target or arguments.query or arguments.question or arguments.url
        if arguments.questions:
            target = arguments.questions[0].question
        to_dos = _to_dos(arguments.plan) if kind == "to-do" else None
        awaits = str(arguments.session_id or arguments.cell_id) if kind == "poll" else ""
        target = f"command {awaits}" if awaits else target  # shown if the start of that command was not seen
        target = masked(target, is_path=kind == "read")
        yield other_action(name, kind, target, given.encode(errors="replace"))._replace(to_dos=to_dos, awaits=awaits)


def _to_dos(plan: list[_PlanStep] | None) -> tuple[ToDo, ...] | None:
    """Converts `update_plan` steps to to-dos. Returns None for an invalid plan, as Codex then keeps the old one."""
    if plan is None or any(step.status not in _STEP_STATUSES for step in plan):
        return None
    return tuple(ToDo(str(place), masked(each.step), each.status) for place, each in enumerate(plan))


def _as_one_command(actions: list[Action]) -> list[Action]:
    """Joins a script's shell commands into one action, placed last, since the script has only one result."""
    shells = [action for action in actions if action.kind == "shell"]
    if len(shells) > 1:
        shells[0] = shells[0]._replace(
            target=clean("; ".join(action.target for action in shells)),
            signature=commands.checksum(" ".join(str(action.signature) for action in shells)),
            may_write=any(action.may_write for action in shells),
            changes=any(action.changes for action in shells),
            only_searches=all(action.only_searches for action in shells),
        )
    return [*(action for action in actions if action.kind != "shell"), *shells[:1]]


def _command_line(command: str | list[str]) -> str:
    if isinstance(command, str):
        return command
    return command[-1] if len(command) > 2 and command[-2].lower() in ("-lc", "-c", "-command") else " ".join(command)


def _arguments_in_script(code: str) -> Arguments:
    """Returns the arguments of a tool call in a script that are written as literals. The script is never run."""

    def values(*keys: str) -> list[str]:
        key = "|".join(each for each in keys if each in code)  # the search is slow, so it leaves out what is not there
        return list(map(_unquoted, re.findall(rf"""(?s)\b(?:{key})["']?\s*:\s*{_STRING}""", code))) if key else []

    steps = [_PlanStep(*each) for each in zip(values("step"), values("status"), strict=False)]
    polled = re.search(r"""\bsession_id["']?\s*:\s*(\d+)""", code)
    return Arguments(
        cmd=next(iter(values("cmd", "command")), ""),
        path=next(iter(values("path", "query", "q", "url")), ""),
        workdir=next(iter(values("workdir")), None),
        session_id=polled[1] if polled else "",
        plan=steps or None,
    )


def _unquoted(literal: str) -> str:
    with suppress(*REFUSALS):
        return msgspec.json.decode(literal, type=str)
    return re.sub(r"(?s)\\(.)", lambda found: {"n": "\n", "t": "\t"}.get(found[1], found[1]), literal[1:-1])
