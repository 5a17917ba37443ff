"""Follows each tool call to its result, which may come with a later poll or in a line of its own."""

from tokwatch.core.model import events
from tokwatch.core.model.events import OWN, Event, Outcome
from tokwatch.core.sources import commands, outputs
from tokwatch.core.sources.codex import tools
from tokwatch.core.sources.codex.cursor import Cursor, OpenCall
from tokwatch.core.sources.codex.records import FileChange, Item, Payload
from tokwatch.core.sources.patches import file_target, use_ids
from tokwatch.core.sources.searches import NOTHING_FOUND

_PATCH_FAILED = "Script error:\napply_patch "


class ToolCalls:
    def __init__(self, cursor: Cursor, found: list[Event]) -> None:
        """It adds its events to `found`."""
        self._cursor, self._events = cursor, found

    def begin_task(self) -> None:
        """Forgets the calls that the last task left open. Its background commands go on."""
        cursor = self._cursor
        cursor.open, cursor.patched, cursor.command_failed = {}, set(), False

    def start(self, call_id: str, call: Payload, time: int, at: int) -> None:
        cursor = self._cursor
        uses = tools.uses_of(call, cursor.cwd)
        for use_id, use in zip(use_ids(call_id, len(uses)), uses, strict=True):
            about = use.name, use.kind, use.target, use.signature, use.may_write
            self._events.append(events.ToolStarted(OWN, time, at, use_id, *about, True, use.folder))
            if use.to_dos is not None:
                self._events.append(events.Listed(OWN, time, at, use.to_dos, is_whole=True))
        cursor.open[call_id] = OpenCall(call_id, uses)

    def finish(self, call_id: str, output: Payload, time: int, at: int) -> None:
        cursor = self._cursor
        call = cursor.open.pop(call_id, None)
        if call is None:
            return
        result, last = tools.result_of(output), call.uses[-1]
        if cursor.command_failed and result.outcome == "ok" and _is_a_check(last) and not cursor.open:
            result = result._replace(outcome="failed")
        self._end(call, result, time, at)
        cursor.command_failed = False
        if not cursor.open:
            cursor.patched = set()
        # A slow command outlasts its call, and a later poll brings its result.
        if result.outcome == "running" and not last.awaits:
            cursor.background[result.goes_on_as] = OpenCall(call.id, [last])
        elif result.outcome != "running" and (polled := cursor.background.pop(last.awaits, None)):
            self._end(polled, result._replace(size=0), time, at)

    def command_ended(self, item: Item, time: int, at: int) -> None:
        """A command that outlasted its call ends here, since the model need never poll it."""
        cursor = self._cursor
        if cursor.background:
            signature, result = tools.execution_of(item)
            being_polled = {use.awaits for call in cursor.open.values() for use in call.uses}
            for key, call in cursor.background.items():
                if call.uses[-1].signature == signature and key not in being_polled:
                    self._end(cursor.background.pop(key), result, time, at)
                    return
        if item.exit_code and cursor.open:
            cursor.command_failed = True  # a script need not print the status

    def note_patched(self, changes: dict[str, FileChange] | None) -> None:
        cursor = self._cursor
        if cursor.open and changes:
            cursor.patched |= {file_target(change.move_path or path, cursor.cwd) for path, change in changes.items()}

    def _end(self, call: OpenCall, result: tools.Result, time: int, at: int) -> None:
        for use_id, use in zip(use_ids(call.id, len(call.uses)), call.uses, strict=True):
            outcome = _outcome_of(use, call, result)
            if use.kind == "edit" and use.target in self._cursor.patched:  # even if the script failed afterwards
                outcome = "ok"
            error = (
                outputs.failure(result.text)
                if outcome in ("failed", "refused")
                else ("", outputs.result_key(result.text))
            )
            size = result.size if use_id == call.id else 0
            self._events.append(events.ToolEnded(OWN, time, at, use_id, outcome, size, *error))


def _outcome_of(use: tools.Use, call: OpenCall, result: tools.Result) -> Outcome:
    """How one of the things that a call does came out. The result is that of the last, unless the call broke."""
    last = call.uses[-1]
    if result.outcome == "refused":
        return "refused"
    if use is not last:
        has_failed = result.is_broken or (result.outcome == "failed" and last.kind != "shell")
        return "failed" if has_failed else "ok"
    if use.kind == "shell" and result.exit_code is None and _PATCH_FAILED in result.text and result.is_broken:
        return "refused"  # the script ended before it came to this command
    if use.only_searches and result.exit_code == NOTHING_FOUND:
        return "ok"
    if result.outcome == "ok" and _is_a_check(use) and outputs.is_red(result.text):
        return "failed"
    return result.outcome


def _is_a_check(use: tools.Use) -> bool:
    """Whether its output may hold a test runner's verdict."""
    return use.kind == "shell" and not commands.only_shows(use.target)
