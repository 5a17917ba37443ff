"""Codex's tools: what a call is about, and how it came out. Newer models call them from a script, through `exec`."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import msgspec
from msgspec import Struct

from tokwatch.core.model.events import Outcome, ToDo, ToolKind
from tokwatch.core.sources import commands
from tokwatch.core.sources.codex.records import Payload, blocks_of, text_of
from tokwatch.core.sources.records import REFUSALS, Decoder
from tokwatch.core.words import clean

_NAMES: dict[ToolKind, str] = {
    "read": "view_image read_file read_mcp_resource",
    "search": "grep_files list_dir tool_search web_search",
    "edit": "apply_patch",
    "shell": "shell shell_command exec_command local_shell container.exec",
    "dispatch": "spawn_agent",
    "poll": "wait wait_agent write_stdin list_agents sleep",
    "question": "request_user_input",
    "to-do": "update_plan",
}
_KINDS = {name: kind for kind, names in _NAMES.items() for name in names.split()}
_STRING = r"""("[^"\\]*(?:\\.[^"\\]*)*"|'[^'\\]*(?:\\.[^'\\]*)*'|`[^`\\]*(?:\\.[^`\\]*)*`)"""
_STRING_OR_CALL = rf"(?s){_STRING}|\btools\.(\w+)\s*\("
_PATCHED = r"(?m)^\*\*\* (?:Add|Update|Delete) File: (.+)"
_STATUS = r"(?m)^(?:Exit code:|Process exited with code) (-?\d{1,10})$"
_GOES_ON = r"(?m)^(?:Process running with session|Script running with cell) ID (\w+)"
_BROKEN = r"Script (?:failed|error)|apply_patch verification failed|failed to parse|unsupported call|\w+ failed[: ]"
_NOT_RUN = r"(?i).{0,80}(?:rejected by (?:the )?user|aborted by user)|aborted$|Script terminated"
_IMAGE_SIZE = 6000  # in characters of text that take about as many tokens


class _Step(Struct, gc=False):
    step: str = ""
    status: str = ""


class Arguments(Struct, gc=False):
    cmd: str = ""
    command: str | list[str] = ""
    input: str = ""
    path: str = ""
    query: str = ""
    target: str = ""
    task_name: str = ""
    message: str = ""
    agent_type: str | None = None
    model: str | None = None
    session_id: int | str = ""
    cell_id: int | str = ""
    plan: list[_Step] | None = None


class _Metadata(Struct, gc=False):
    exit_code: int | None = None


class _Ran(Struct, gc=False):
    output: str
    exit_code: int | None = None
    session_id: int | None = None
    metadata: _Metadata | None = None


class Use(NamedTuple):
    """One thing that a call does. A script or a patch may do several."""

    name: str
    kind: ToolKind
    target: str
    signature: int
    may_write: bool = False
    to_dos: tuple[ToDo, ...] | None = None
    awaits: str = ""  # the command or script that a poll is about


class Result(NamedTuple):
    text: str
    size: int
    outcome: Outcome
    goes_on_as: str  # the id under which a command that has not ended can be polled
    is_broken: bool  # the tool itself failed, rather than a command that it ran


_ARGUMENTS, _RAN = Decoder(Arguments), msgspec.json.Decoder(_Ran)


def input_of(call: Payload) -> str:
    return bytes(call.action).decode(errors="replace") or text_of(call.arguments or call.input)


def arguments_in(given: str) -> Arguments:
    return (_ARGUMENTS.one(given) if given.startswith("{") else None) or Arguments()


def uses_of(call: Payload) -> list[Use]:
    name, given = clean(call.name or call.type.removesuffix("_call")), input_of(call)
    if name != "exec":
        return list(_uses(name, arguments_in(given), given))
    starts = [found for found in re.finditer(_STRING_OR_CALL, given) if found[2]]
    uses: list[Use] = []
    for found, following in zip(starts, [*starts[1:], None], strict=False):
        code = given[found.end() : following.start() if following else None]
        arguments = _arguments_in_script(code)
        if found[2] == "apply_patch":  # the patch is often put in a variable first
            arguments.input = "\n".join(map(_unquoted, re.findall(f"(?s){_STRING}", given)))
        uses += _uses(found[2], arguments, code if arguments.cmd else given)
    return _as_one_command(list(dict.fromkeys(uses))) or [Use(name, "other", clean(given), commands.checksum(given))]


def result_of(output: Payload) -> Result:
    texts, codes, goes_on_as, size = [], [], "", 0
    for block in blocks_of(output.output):
        size += _IMAGE_SIZE if block.type == "input_image" else len(block.text)
        text, code = block.text, None
        header, marker, rest = text.partition("Output:\n")
        if marker and "Wall time" in header and len(header) < 300:
            code = next(map(int, re.findall(_STATUS, header)), None)
            goes_on_as = next(iter(re.findall(_GOES_ON, header)), goes_on_as)
            text = f"{header.splitlines()[0]}\n{rest}" if re.match(f"{_BROKEN}|Script terminated", header) else rest
        if text.startswith("{"):
            with suppress(*REFUSALS):
                ran = _RAN.decode(text)
                text, code = ran.output, ran.metadata.exit_code if ran.metadata else ran.exit_code
                goes_on_as = str(ran.session_id) if code is None and ran.session_id is not None else goes_on_as
        texts.append(f"Exit code {code}\n{text}" if code else text)
        codes.append(code)
    text = "\n".join(filter(None, texts))
    was_run = any(code is not None for code in codes)
    is_broken = not was_run and re.match(_BROKEN, text) is not None
    outcome: Outcome = "failed" if any(codes) or is_broken else "running" if goes_on_as else "ok"
    if not was_run and re.match(_NOT_RUN, text):
        outcome = "refused"
    return Result(text, size, outcome, goes_on_as, is_broken)


def _uses(name: str, arguments: Arguments, given: str) -> Iterator[Use]:
    kind, command = _KINDS.get(name, "other"), arguments.cmd or _command_line(arguments.command)
    if kind == "edit" or (kind == "shell" and re.match(r"(?:cd .*&& *)?apply_patch\b", command)):
        for path in dict.fromkeys(re.findall(_PATCHED, command or arguments.input or given) or [""]):
            yield Use("apply_patch", "edit", clean(path[-commands.TARGET_LIMIT :]), commands.checksum(path))
    elif kind == "shell":
        command = commands.essence(command or given)
        yield Use("shell", kind, clean(command), commands.checksum(command), commands.may_write(command))
    else:
        target = arguments.task_name or arguments.target or arguments.path or arguments.query
        steps = (ToDo(str(at), clean(each.step), clean(each.status)) for at, each in enumerate(arguments.plan or ()))
        to_dos = tuple(steps) if kind == "to-do" and arguments.plan is not None else None
        awaits = str(arguments.session_id or arguments.cell_id) if kind == "poll" else ""
        yield Use(name, kind, clean(target), commands.checksum(name + given), False, to_dos, awaits)


def _as_one_command(uses: list[Use]) -> list[Use]:
    """A script has one result, so its commands stand or fall together. They come last, and get that result."""
    shells = [use for use in uses if use.kind == "shell"]
    if len(shells) > 1:
        target, signature = clean("; ".join(use.target for use in shells)), hash(tuple(use.signature for use in shells))
        shells = [Use("shell", "shell", target, signature & 0xFFFFFFFF, any(use.may_write for use in shells))]
    return [*(use for use in uses if use.kind != "shell"), *shells]


def _command_line(command: str | list[str]) -> str:
    if isinstance(command, str):
        return command
    return command[-1] if len(command) > 2 and command[-2].lower() in ("-lc", "-c", "-command") else " ".join(command)


def _arguments_in_script(code: str) -> Arguments:
    """Those that are written out. A script is never run."""

    def values(key: str) -> list[str]:
        return [_unquoted(each) for each in re.findall(rf"""(?s)\b{key}["']?\s*:\s*{_STRING}""", code)]

    steps = [_Step(*each) for each in zip(values("step"), values("status"), strict=False)] if "step" in code else []
    polled = re.search(r"""\bsession_id["']?\s*:\s*(\d+)""", code)
    return Arguments(
        cmd=next(iter(values("(?:cmd|command)")), ""),
        path=next(iter(values("(?:path|query)")), ""),
        session_id=polled[1] if polled else "",
        plan=steps or None,
    )


def _unquoted(literal: str) -> str:
    with suppress(*REFUSALS):
        return msgspec.json.decode(literal, type=str)
    return re.sub(r"(?s)\\(.)", lambda found: {"n": "\n", "t": "\t"}.get(found[1], found[1]), literal[1:-1])
