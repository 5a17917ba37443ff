"""Pairs each Codex tool call with its result, which for a background command arrives in a later poll or event."""

import re
from collections.abc import Callable

from tokwatch.core.model import events
from tokwatch.core.model.events import OWN, Event, Outcome
from tokwatch.core.sources import commands, outputs
from tokwatch.core.sources.actions import Action, absolute_path, action_ids
from tokwatch.core.sources.codex import tools
from tokwatch.core.sources.codex.cursor import BackgroundCommand, Cursor, PendingToolCall
from tokwatch.core.sources.codex.records import Payload, text_of, unless_encrypted
from tokwatch.core.sources.commands import NOTHING_FOUND
from tokwatch.core.sources.prompts import prompt_key
from tokwatch.core.words import clean

_SERVER_TOOLS = ("web_search_call", "image_generation_call")
_CALLS = ("function_call", "custom_tool_call", "local_shell_call", "tool_search_call", *_SERVER_TOOLS)
_OUTPUTS = ("function_call_output", "custom_tool_call_output", "tool_search_output")
_SLOW_COMMANDS_KEPT = 64  # as many as Codex keeps running
_PATCH_FAILED = "Script error:\napply_patch "


class ToolCallTracker:
    """Follows tool calls to their results, and adds their events to `found`."""

    def __init__(self, cursor: Cursor, found: list[Event], detailed: bool) -> None:
        self._cursor, self._events, self._detailed = cursor, found, detailed

    def _read_call(self, call: Payload, time: int, at: int) -> None:
        cursor, call_id = self._cursor, call.call_id or call.id or f"at {at}"
        cursor.awaits_usage = cursor.used_a_tool = True
        if self._detailed:
            self._add_start_events(call_id, call, time, at)
        if call.name == "spawn_agent":
            given = tools.arguments_in(tools.input_of(call))
            name, agent_type = given.task_name, clean(given.agent_type or "")
            key = prompt_key(unless_encrypted(given.message))
            self._events.append(events.Dispatched(OWN, time, at, call_id, name, agent_type, bool(given.model), key))
            cursor.spawns.add(call_id)

    def _add_start_events(self, call_id: str, call: Payload, time: int, at: int) -> None:
        cursor = self._cursor
        actions = tools.actions_of(call, cursor.cwd)
        for action_id, action in zip(action_ids(call_id, len(actions)), actions, strict=True):
            slow = cursor.background.get(action.awaits)
            shown = action._replace(target=slow.call.actions[-1].target) if slow else action
            self._events.append(shown.started(OWN, time, at, action_id, True, slow.call.id if slow else ""))
            if action.to_dos is not None:
                self._events.append(events.ToDosListed(OWN, time, at, action.to_dos, is_whole=True))
        if call.type in _SERVER_TOOLS:  # its one line is written when it has ended, and holds no result
            outcome: Outcome = "failed" if call.status == "failed" else "ok"
            self._events.append(events.ToolEnded(OWN, time, at, call_id, outcome, 0))
        else:
            cursor.open[call_id] = PendingToolCall(call_id, actions)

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
        if cursor.command_failed and result.outcome == "ok" and _may_run_tests(last) and not cursor.open:
            result = result._replace(outcome="failed")
        self._add_end_events(call, result, time, at)
        cursor.command_failed = False
        if not cursor.open:
            cursor.patched, cursor.mcp_failures = set(), set()
        self._track_background(call, result, time, at)

    def _track_background(self, call: PendingToolCall, result: tools.ToolResult, time: int, at: int) -> None:
        """Tracks commands that keep running in the background, and ends one when a poll returns its result."""
        background, last = self._cursor.background, call.actions[-1]
        polled = background.get(last.awaits)
        awaited = {action.awaits for action in call.actions}
        for key in result.goes_on_as:
            if key not in awaited:  # a script that is waited for may hand its command on under a new id
                background.pop(key, None)
                background[key] = BackgroundCommand(polled.call if polled else PendingToolCall(call.id, [last]))
        while len(background) > _SLOW_COMMANDS_KEPT:
            del background[next(iter(background))]
        # A `write_stdin` that was refused or cut short says nothing about its command.
        was_answered = last.name != "write_stdin" or (result.outcome != "refused" and not result.is_broken)
        if polled and was_answered and last.awaits not in result.goes_on_as and result.outcome != "running":
            self._end_background(polled, result._replace(size=0), time, at)

    def _read_command_end(self, ended: Payload, time: int, at: int) -> None:
        """Reads Codex's "command ended" event, which ends a background command even if the model never polls it."""
        cursor = self._cursor
        if (ended.call_id or ended.id) in cursor.open:  # its result comes next
            return
        if running := {key: slow for key, slow in cursor.background.items() if not slow.has_ended}:
            signature, result = tools.parse_ended_command(ended)
            alike = (slow for slow in running.values() if slow.call.actions[-1].signature == signature)
            if slow := running.get(str(ended.process_id)) or next(alike, None):
                self._end_background(slow, result, time, at)
                return
        if ended.exit_code and cursor.open:
            cursor.command_failed = True  # a script need not print the status

    def _read_mcp_end(self, ended: Payload, time: int, at: int) -> None:
        """Records that an MCP tool call failed, since the tool result that follows does not show the failure."""
        cursor, call_id, tool = self._cursor, ended.call_id or ended.id or "", (ended.invocation or ended).tool
        if cursor.open and tools.has_mcp_failed(ended):
            cursor.mcp_failures.add(call_id if call_id in cursor.open else re.sub(r"\W", "_", tool))

    def _read_patch_end(self, patch: Payload, time: int, at: int) -> None:
        cursor, changes = self._cursor, patch.changes
        if cursor.open and changes and (patch.success or patch.status == "completed"):
            cursor.patched |= {absolute_path(change.move_path or path, cursor.cwd) for path, change in changes.items()}

    def _end_background(self, slow: BackgroundCommand, result: tools.ToolResult, time: int, at: int) -> None:
        if not slow.has_ended:
            self._add_end_events(slow.call, result, time, at)
        for each in self._cursor.background.values():
            if each.call.id == slow.call.id:
                each.has_ended = True

    def _add_end_events(self, call: PendingToolCall, result: tools.ToolResult, time: int, at: int) -> None:
        for action_id, action in zip(action_ids(call.id, len(call.actions)), call.actions, strict=True):
            outcome = _outcome_of(action, call, result)
            if action.kind == "edit" and action.target in self._cursor.patched:  # even if the script failed afterwards
                outcome = "ok"
            elif any(failed == call.id or action.name.endswith(f"_{failed}") for failed in self._cursor.mcp_failures):
                outcome = "failed"
            has_failed = outcome in ("failed", "refused")
            error = outputs.failure_and_key(result.text) if has_failed else ("", outputs.result_key(result.text))
            size = result.size if action_id == call.id else 0
            self._events.append(events.ToolEnded(OWN, time, at, action_id, outcome, size, *error))


TOOL_READERS: dict[tuple[str, str], Callable[[ToolCallTracker, Payload, int, int], None]] = {
    **{("response_item", kind): ToolCallTracker._read_call for kind in _CALLS},
    **{("response_item", kind): ToolCallTracker._read_output for kind in _OUTPUTS},
    ("event_msg", "patch_apply_end"): ToolCallTracker._read_patch_end,
    ("event_msg", "exec_command_end"): ToolCallTracker._read_command_end,
    ("event_msg", "mcp_tool_call_end"): ToolCallTracker._read_mcp_end,
    ("item_completed", "FileChange"): ToolCallTracker._read_patch_end,
    ("item_completed", "CommandExecution"): ToolCallTracker._read_command_end,
    ("item_completed", "McpToolCall"): ToolCallTracker._read_mcp_end,
}


def _outcome_of(action: Action, call: PendingToolCall, result: tools.ToolResult) -> Outcome:
    """Returns the outcome of one action in a tool call. `result` is the last action's, unless the whole call failed."""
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
    if result.outcome == "ok" and _may_run_tests(action) and outputs.shows_failure(result.text):
        return "failed"
    return result.outcome


def _may_run_tests(action: Action) -> bool:
    """Whether the action is a shell command that may run tests, so that its output should be checked for failures."""
    return action.kind == "shell" and not commands.only_prints(action.target)
