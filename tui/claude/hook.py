"""`tokwatch hook`. It runs on every tool call, and whatever goes wrong it exits 0 with no decision."""

import os
import sys
import time

from tokwatch.core.archive.sweep_start import sweep_for_client
from tokwatch.core.guard.shortcuts import NOTE_KEPT_FOR_SECONDS, HookSetup, Shortcuts, json_field
from tokwatch.tui.lean_imports import import_msgspec

_STARTS_AGENTS = (b'"Agent"', b'"Task"', b'"Workflow"')
_WAITING = ("stopping", "pending", "lost-", "held-")  # steps of marks
_AGENTS_AT_WORK = (b'"type":"subagent","status":"running"', b'"type":"workflow","status":"running"')
# A compaction, and a part of the name of each skill that ends a plan.
_SIGNS_OF_A_NEW_PHASE = (b"compact_boundary", b"finishing-a-", b"brainstorm", b"writing-plans", b"write-plan")
_COUNTS = (b"input_tokens", b"cache_creation_input_tokens", b"cache_read_input_tokens", b"output_tokens")


def run(words: list[str]) -> int:
    try:
        content = sys.stdin.buffer.read()
        if not has_nothing_to_say(content, words):
            import_msgspec()
            from tokwatch.tui.claude.hook_answer import answer

            sys.stdout.write(answer(content, words))
            sys.stdout.flush()
        sweep_for_client("claude", json_field(content, b"transcript_path"), is_leaving=b'"SessionEnd"' in content)
    except BaseException:
        pass
    return 0


def has_nothing_to_say(content: bytes, words: list[str]) -> bool:
    """Whether the hook can exit at once, before importing anything slow, even a JSON parser. False when in doubt."""
    if b'"hook_event_name"' not in content:
        return True
    if b'"SessionStart"' in content or b'"SessionEnd"' in content:
        return False
    try:
        shortcuts = Shortcuts(words)
        setup = shortcuts.setup()
        if setup is None or _has_pending_marker(content, setup):
            return False
        if b'"PostToolBatch"' in content and b'"PreToolUse"' not in content:
            return True
        if may_be_time_to_advise(content) and not _needs_no_advice(content, shortcuts, setup):
            return False
        is_at_an_agents_tool = b'"agent_id"' in content and b'"PreToolUse"' in content
        if setup.pauses and (is_at_an_agents_tool or any(name in content for name in _STARTS_AGENTS)):
            return False
        return not (is_at_an_agents_tool or setup.brakes) or _can_skip_checks(content, shortcuts, setup)
    except Exception:  # there is no clearance, or it is damaged
        return False


def may_be_time_to_advise(content: bytes) -> bool:
    """Whether it may be time to advise /clear: a turn has ended, a user is present, and no subagent is running."""
    if b'"Stop"' not in content or os.environ.get("CLAUDE_CODE_SESSION_ATTENDED") == "0":
        return False
    fields = content.replace(b" ", b"")
    return b'"hook_event_name":"Stop"' in fields and not any(task in fields for task in _AGENTS_AT_WORK)


def _needs_no_advice(content: bytes, shortcuts: Shortcuts, setup: HookSetup) -> bool:
    kept = shortcuts.no_advice_while(json_field(content, b"session_id"), setup)
    if kept is None or kept[1].path != json_field(content, b"transcript_path"):
        return False
    bounds, added = kept[0], kept[1].added()
    for head, (plain, written, read, _), usage in _calls_in(added):
        is_cached_briefly = written and not _token_count(usage, b"ephemeral_1h_input_tokens")
        has_changed = f'"{bounds.model}"'.encode() not in head or (bounds.has_hour_cache and is_cached_briefly)
        if b'"assistant"' in head and (has_changed or not bounds.least <= plain + written + read < bounds.below):
            return False
    return bounds.below > 0 and not any(word in added for word in _SIGNS_OF_A_NEW_PHASE)


def _has_pending_marker(content: bytes, setup: HookSetup) -> bool:
    """Whether a marker file needs handling: a request, hold or stop notice for this caller, or an expired hand-over."""
    names = os.listdir(setup.marks_folder) if os.path.exists(setup.marks_folder) else []
    notes = (os.path.join(setup.marks_folder, name) for name in names if name.endswith(".armed"))
    if any(time.time() - os.path.getmtime(note) > NOTE_KEPT_FOR_SECONDS for note in notes):
        return True
    marks = (name.rpartition(".") for name in names)
    return any(step.startswith(_WAITING) and subject.encode() in content for subject, _, step in marks)


def _can_skip_checks(content: bytes, shortcuts: Shortcuts, setup: HookSetup) -> bool:
    session, transcript = json_field(content, b"session_id"), json_field(content, b"transcript_path")
    agent = json_field(content, b"agent_id") if b'"agent_id"' in content else session
    quiet = shortcuts.quiet_until(agent, session, transcript, setup)
    if quiet is None:
        return False
    added = b"".join(bookmark.added() for bookmark in quiet.bookmarks)
    # Each turn has at least one record of this type.
    turns = added.count(b'"assistant"') - added.count(b'"role":"assistant"')
    return turns < quiet.turns and (not setup.brakes or _cost_of(added, quiet.rates) < quiet.dollars)


def _cost_of(lines: bytes, rates: tuple[float, ...]) -> float:
    """Estimates the dollar cost of the calls in raw transcript lines. A call logged on several lines counts once."""
    calls = {(head.partition(b'"id":')[2].partition(b",")[0], *counts): counts for head, counts, _ in _calls_in(lines)}
    return sum(count * rate for counts in calls.values() for count, rate in zip(counts, rates, strict=True))


def _calls_in(lines: bytes) -> list[tuple[bytes, list[int], bytes]]:
    """Splits each raw transcript line that logs usage into (bytes before "usage", token counts, bytes after it)."""
    halves = (line.rpartition(b'"usage":') for line in lines.split(b"\n"))
    return [(head, [_token_count(usage, name) for name in _COUNTS], usage) for head, _, usage in halves if head]


def _token_count(usage: bytes, name: bytes) -> int:
    text = usage[:1000].partition(b'"%b":' % name)[2][:16].replace(b"}", b",")
    return int(text.partition(b",")[0].replace(b"null", b"").strip() or 0)
