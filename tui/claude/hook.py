"""`tokwatch hook`. It runs on every tool call, and whatever goes wrong it exits 0 with no decision."""

import os
import sys
import time

from tokwatch.core.archive.sweep_start import sweep_for_client
from tokwatch.core.guard.shortcuts import NOTE_KEPT_FOR_SECONDS, HookSetup, Shortcuts
from tokwatch.tui.lean_imports import import_msgspec


def run(words: list[str]) -> int:
    try:
        content = sys.stdin.buffer.read()
        if not has_nothing_to_say(content, words):
            import_msgspec()
            from tokwatch.tui.claude.hook_answer import answer

            sys.stdout.write(answer(content, words))
            sys.stdout.flush()
        sweep_for_client("claude", _json_field(content, b"transcript_path"), is_leaving=b'"SessionEnd"' in content)
    except BaseException:
        pass
    return 0


def has_nothing_to_say(content: bytes, words: list[str]) -> bool:
    """Whether the hook can leave at once, before importing anything slow, even a JSON parser. In doubt it is False."""
    if b'"hook_event_name"' not in content:
        return True
    if b'"SessionStart"' in content or b'"SessionEnd"' in content:
        return False
    try:
        shortcuts = Shortcuts(words)
        setup = shortcuts.setup()
        if setup is None or _has_waiting_mark(content, setup):
            return False
        if b'"PreToolUse"' not in content:
            return True
        if b'"agent_id"' in content:
            return not setup.pauses and _is_still_quiet(content, shortcuts, setup)
        return not (setup.pauses and (b'"Agent"' in content or b'"Task"' in content))
    except Exception:  # there is no clearance, or it is damaged
        return False


def _has_waiting_mark(content: bytes, setup: HookSetup) -> bool:
    """Whether there may be a request to the caller, news of an agent that it started, or an old hand-over to delete."""
    names = os.listdir(setup.marks_folder) if os.path.exists(setup.marks_folder) else []
    notes = (os.path.join(setup.marks_folder, name) for name in names if name.endswith(".armed"))
    if any(time.time() - os.path.getmtime(note) > NOTE_KEPT_FOR_SECONDS for note in notes):
        return True
    marks = (name.rpartition(".") for name in names if ".lost-" in name or name.endswith((".stopping", ".pending")))
    return any(subject.encode() in content for subject, _, _ in marks)


def _is_still_quiet(content: bytes, shortcuts: Shortcuts, setup: HookSetup) -> bool:
    agent, session, transcript = (
        _json_field(content, name) for name in (b"agent_id", b"session_id", b"transcript_path")
    )
    quiet = shortcuts.quiet_until(agent, session, transcript, setup)
    if quiet is None:
        return False
    added = b"".join(bookmark.added() for bookmark in quiet.bookmarks)
    # Each turn has at least one record of this type.
    return added.count(b'"assistant"') - added.count(b'"role":"assistant"') < quiet.turns


def _json_field(content: bytes, name: bytes) -> str:
    """Returns a string field of raw JSON, unparsed. Raises ValueError unless the name occurs exactly once."""
    _, after = content.split(b'"%b"' % name)
    return after.split(b'"', 2)[1].decode().replace("\\\\", "\\")
