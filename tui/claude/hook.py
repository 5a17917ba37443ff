"""`tokwatch hook`. It runs on every tool call, and whatever goes wrong it exits 0 with no decision."""

import os
import sys
import time

from tokwatch.core.archive.sweep_start import sweep_for_client
from tokwatch.core.guard.shortcuts import NOTE_KEPT_FOR_SECONDS, HookSetup, Shortcuts
from tokwatch.tui.lean_imports import import_msgspec

_STARTS_AGENTS = (b'"Agent"', b'"Task"', b'"Workflow"')
_WAITING = ("stopping", "pending", "lost-", "held-")  # steps of marks
_COUNTS = (b"input_tokens", b"cache_creation_input_tokens", b"cache_read_input_tokens", b"output_tokens")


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
        if b'"PostToolBatch"' in content and b'"PreToolUse"' not in content:
            return True
        is_at_an_agents_tool = b'"agent_id"' in content and b'"PreToolUse"' in content
        if setup.pauses and (is_at_an_agents_tool or any(name in content for name in _STARTS_AGENTS)):
            return False
        return not (is_at_an_agents_tool or setup.brakes) or _is_still_quiet(content, shortcuts, setup)
    except Exception:  # there is no clearance, or it is damaged
        return False


def _has_waiting_mark(content: bytes, setup: HookSetup) -> bool:
    """Whether the caller may have a request, a hold or news of an agent, or an old hand-over is to be deleted."""
    names = os.listdir(setup.marks_folder) if os.path.exists(setup.marks_folder) else []
    notes = (os.path.join(setup.marks_folder, name) for name in names if name.endswith(".armed"))
    if any(time.time() - os.path.getmtime(note) > NOTE_KEPT_FOR_SECONDS for note in notes):
        return True
    marks = (name.rpartition(".") for name in names)
    return any(step.startswith(_WAITING) and subject.encode() in content for subject, _, step in marks)


def _is_still_quiet(content: bytes, shortcuts: Shortcuts, setup: HookSetup) -> bool:
    session, transcript = _json_field(content, b"session_id"), _json_field(content, b"transcript_path")
    agent = _json_field(content, b"agent_id") if b'"agent_id"' in content else session
    quiet = shortcuts.quiet_until(agent, session, transcript, setup)
    if quiet is None:
        return False
    added = b"".join(bookmark.added() for bookmark in quiet.bookmarks)
    # Each turn has at least one record of this type.
    turns = added.count(b'"assistant"') - added.count(b'"role":"assistant"')
    return turns < quiet.turns and (not setup.brakes or _cost_of(added, quiet.rates) < quiet.dollars)


def _cost_of(lines: bytes, rates: tuple[float, ...]) -> float:
    """Returns about what the calls in these lines cost. A call that is logged on several lines counts once."""
    costs = {}
    for line in lines.split(b"\n"):
        head, _, usage = line.rpartition(b'"usage":')
        texts = (usage[:1000].partition(b'"%b":' % name)[2][:16].replace(b"}", b",") for name in _COUNTS)
        if head:
            counts = [int(text.partition(b",")[0].replace(b"null", b"").strip() or 0) for text in texts]
            call = head.partition(b'"id":')[2].partition(b",")[0], *counts
            costs[call] = sum(count * rate for count, rate in zip(counts, rates, strict=True))
    return sum(costs.values())


def _json_field(content: bytes, name: bytes) -> str:
    """Returns a string field of raw JSON, unparsed. Raises ValueError unless the name occurs exactly once."""
    _, after = content.split(b'"%b"' % name)
    return after.split(b'"', 2)[1].decode().replace("\\\\", "\\")
