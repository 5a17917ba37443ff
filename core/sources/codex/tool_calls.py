"""Follows each tool call to its result, which may come with a later poll or in a line of its own."""

import re
from collections.abc import Callable

from tokwatch.core.model import events
from tokwatch.core.model.events import OWN, Event, Outcome
from tokwatch.core.sources import commands, outputs
from tokwatch.core.sources.actions import Action, action_ids, file_target
from tokwatch.core.sources.codex import tools
from tokwatch.core.sources.codex.cursor import Cursor, OpenCall, SlowCommand
from tokwatch.core.sources.codex.records import Payload, readable_text, text_of
from tokwatch.core.sources.commands import NOTHING_FOUND
from tokwatch.core.sources.prompts import prompt_key
from tokwatch.core.words import clean

_SERVER_TOOLS = ("web_search_call", "image_generation_call")
_CALLS = ("function_call", "custom_tool_call", "local_shell_call", "tool_search_call", *_SERVER_TOOLS)
_OUTPUTS = ("function_call_output", "custom_tool_call_output", "tool_search_output")
_SLOW_COMMANDS_KEPT = 64  # as many as Codex keeps running
_PATCH_FAILED = "Script error:\napply_patch "


class ToolCalls:
    """Follows tool calls to their results, and adds their events to `found`."""

    def __init__(self, cursor: Cursor, found: list[Event], detailed: bool) -> None:
        self._cursor, self._events, self._detailed = cursor, found, detailed

    def _read_call(self, call: Payload, time: int, at: int) -> None:
        cursor, call_id = self._cursor, call.call_id or call.id or f"at {at}"
        cursor.awaits_usage = cursor.used_a_tool = True
        if self._detailed:
            self._start(call_id, call, time, at)
        if call.name == "spawn_agent":
            given = tools.arguments_in(tools.input_of(call))
            name, agent_type = given.task_name, clean(given.agent_type or "")
            key = prompt_key(readable_text(given.message))
            self._events.append(events.Dispatched(OWN, time, at, call_id, name, agent_type, bool(given.model), key))
            cursor.spawns.add(call_id)

    def _start(self, call_id: str, call: Payload, time: int, at: int) -> None:
        cursor = self._cursor
        actions = tools.actions_of(call, cursor.cwd)
        for action_id, action in zip(action_ids(call_id, len(actions)), actions, strict=True):
            slow = cursor.background.get(action.awaits)
            shown = action._replace(target=slow.call.actions[-1].target) if slow else action
            self._events.append(shown.started(OWN, time, at, action_id, True, slow.call.id if slow else ""))
            if action.to_dos is not None:
                self._events.append(events.Listed(OWN, time, at, action.to_dos, is_whole=True))
        if call.type in _SERVER_TOOLS:  # its one line is written when it has ended, and holds no result
            outcome: Outcome = "failed" if call.status == "failed" else "ok"
            self._events.append(events.ToolEnded(OWN, time, at, call_id, outcome, 0))
        else:
            cursor.open[call_id] = OpenCall(call_id, actions)

    def _read_output(self, output: Payload, time: int, at: int) -> None:
        cursor, call_id = self._cursor, output.call_id or ""
        if call_id in cursor.spawns:
            cursor.spawns.remove(call_id)
            if named := re.search(r'"agent_id": ?"([\w-]+)"', text_of(output.output)):  # the older subagent tools
                self._events.append(events.Launched(OWN, time, at, call_id, named[1]))
        call = cursor.open.pop(call_id, None)
        if call is None:
            return
        last = call.actions[-1]
        result = tools.result_of(output, last.name if output.type == "function_call_output" else "")
        if cursor.command_failed and result.outcome == "ok" and _is_a_check(last) and not cursor.open:
            result = result._replace(outcome="failed")
        self._end(call, result, time, at)
        cursor.command_failed = False
        if not cursor.open:
            cursor.patched, cursor.mcp_failures = set(), set()
        self._follow_slow_commands(call, result, time, at)

    def _follow_slow_commands(self, call: OpenCall, result: tools.Result, time: int, at: int) -> None:
        """Tracks the commands that outlast their call, and ends one when a poll brings its result."""
        background, last = self._cursor.background, call.actions[-1]
        polled = background.get(last.awaits)
        awaited = {action.awaits for action in call.actions}
        for key in result.goes_on_as:
            if key not in awaited:  # a script that is waited for may hand its command on under a new id
                background.pop(key, None)
                background[key] = SlowCommand(polled.call if polled else OpenCall(call.id, [last]))
        while len(background) > _SLOW_COMMANDS_KEPT:
            del background[next(iter(background))]
        # A `write_stdin` that was refused or cut short says nothing about its command.
        was_answered = last.name != "write_stdin" or (result.outcome != "refused" and not result.is_broken)
        if polled and was_answered and last.awaits not in result.goes_on_as and result.outcome != "running":
            self._end_slow(polled, result._replace(size=0), time, at)

    def _read_command_end(self, ended: Payload, time: int, at: int) -> None:
        """Handles Codex's own record that a command has ended, since the model need never poll a slow one."""
        cursor = self._cursor
        if (ended.call_id or ended.id) in cursor.open:  # its result comes next
            return
        if running := {key: slow for key, slow in cursor.background.items() if not slow.has_ended}:
            signature, result = tools.execution_of(ended)
            alike = (slow for slow in running.values() if slow.call.actions[-1].signature == signature)
            if slow := running.get(str(ended.process_id)) or next(alike, None):
                self._end_slow(slow, result, time, at)
                return
        if ended.exit_code and cursor.open:
            cursor.command_failed = True  # a script need not print the status

    def _read_mcp_end(self, ended: Payload, time: int, at: int) -> None:
        """Remembers that an MCP tool failed, which the result that the model gets does not say."""
        cursor, call_id, tool = self._cursor, ended.call_id or ended.id or "", (ended.invocation or ended).tool
        if cursor.open and tools.has_mcp_failed(ended):
            cursor.mcp_failures.add(call_id if call_id in cursor.open else re.sub(r"\W", "_", tool))

    def _read_patch_end(self, patch: Payload, time: int, at: int) -> None:
        cursor, changes = self._cursor, patch.changes
        if cursor.open and changes and (patch.success or patch.status == "completed"):
            cursor.patched |= {file_target(change.move_path or path, cursor.cwd) for path, change in changes.items()}

    def _end_slow(self, slow: SlowCommand, result: tools.Result, time: int, at: int) -> None:
        if not slow.has_ended:
            self._end(slow.call, result, time, at)
        for each in self._cursor.background.values():
            if each.call.id == slow.call.id:
                each.has_ended = True

    def _end(self, call: OpenCall, result: tools.Result, time: int, at: int) -> None:
        for action_id, action in zip(action_ids(call.id, len(call.actions)), call.actions, strict=True):
            outcome = _outcome_of(action, call, result)
            if action.kind == "edit" and action.target in self._cursor.patched:  # even if the script failed afterwards
                outcome = "ok"
            elif any(failed == call.id or action.name.endswith(f"_{failed}") for failed in self._cursor.mcp_failures):
                outcome = "failed"
            has_failed = outcome in ("failed", "refused")
            error = outputs.failure(result.text) if has_failed else ("", outputs.result_key(result.text))
            size = result.size if action_id == call.id else 0
            self._events.append(events.ToolEnded(OWN, time, at, action_id, outcome, size, *error))


TOOL_READERS: dict[tuple[str, str], Callable[[ToolCalls, Payload, int, int], None]] = {
    **{("response_item", kind): ToolCalls._read_call for kind in _CALLS},
    **{("response_item", kind): ToolCalls._read_output for kind in _OUTPUTS},
    ("event_msg", "patch_apply_end"): ToolCalls._read_patch_end,
    ("event_msg", "exec_command_end"): ToolCalls._read_command_end,
    ("event_msg", "mcp_tool_call_end"): ToolCalls._read_mcp_end,
    ("item_completed", "FileChange"): ToolCalls._read_patch_end,
    ("item_completed", "CommandExecution"): ToolCalls._read_command_end,
    ("item_completed", "McpToolCall"): ToolCalls._read_mcp_end,
}


def _outcome_of(action: Action, call: OpenCall, result: tools.Result) -> Outcome:
    """Returns how one action of a call came out. The result is that of the last action, unless the call broke."""
    last = call.actions[-1]
    if result.outcome == "refused":
        return "refused"
    if action is not last:
        has_failed = result.is_broken or (result.outcome == "failed" and last.kind != "shell")
        return "failed" if has_failed else "ok"
    if action.kind == "shell" and result.exit_code is None and _PATCH_FAILED in result.text and result.is_broken:
        return "refused"  # the script ended before it came to this command
    if action.only_searches and result.exit_code == NOTHING_FOUND:
        return "ok"
    if result.outcome == "ok" and _is_a_check(action) and outputs.is_red(result.text):
        return "failed"
    return result.outcome


def _is_a_check(action: Action) -> bool:
    """Whether the action is a command whose output may hold a test runner's verdict."""
    return action.kind == "shell" and not commands.only_prints(action.target)
