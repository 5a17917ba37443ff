"""The hook's slow path: works out its reply to each Claude Code event."""

import os
import threading
from contextlib import suppress
from typing import Any
from zlib import crc32

import msgspec

from tokwatch.core.errors import UserError
from tokwatch.core.guard import arming, marks, requests
from tokwatch.core.guard.decision import NEVER, Decision, ToolRequest, decide, find_pause, stop_after_tools_if_asked
from tokwatch.core.guard.holds import holds_on
from tokwatch.core.guard.marks import marks_folder
from tokwatch.core.guard.shortcuts import Bookmark, HookSetup, QuietUntil, Shortcuts, read_if_exists, session_stamp
from tokwatch.core.model.events import SIGNATURE
from tokwatch.core.model.snapshot import SessionView
from tokwatch.core.places import cache_folder, settings_file
from tokwatch.core.settings import Settings, load_for_hook
from tokwatch.core.sources.claude import hooks
from tokwatch.core.sources.claude.hooks import HookRequest
from tokwatch.core.sources.claude.tools import STARTS_AGENTS, delivers_report
from tokwatch.core.sources.protocol import Source
from tokwatch.core.store.cache import Cache
from tokwatch.core.store.store import Store
from tokwatch.core.words import clean, is_safe_id, wall_clock
from tokwatch.tui.claude.caller import calling_process_id, sessions_with_agent, sources_of
from tokwatch.tui.claude.hook import may_be_time_to_advise

_ROOM_FOR_FRAMING = 600
_ARRIVED = 'tokwatch: the hand-over has arrived. Type "continue", or your next request.'
_UNFINISHED = "Its work is unfinished, although it is reported as completed."
_ALL_UNFINISHED = "Their work is unfinished, although they are reported as completed."
_ADVICE = "If the work is still wanted, give this hand-over to a fresh agent, with a brief that avoids what went wrong."


class _Watchdog:
    """Exits the hook if it hangs. After tool calls the client's own time-out is a day, so that the brake can wait."""

    def __init__(self) -> None:
        self._timer: threading.Timer | None = None

    def restart(self) -> None:
        self.cancel()
        self._timer = threading.Timer(hooks.TIMEOUT_SECONDS, os._exit, [0])
        self._timer.start()

    def cancel(self) -> None:
        if self._timer:
            self._timer.cancel()


_time_out = _Watchdog()


def answer(content: bytes, words: list[str]) -> str:
    """Returns what the hook prints."""
    request = hooks.parse_hook_request(content)
    try:
        if request.event == hooks.AFTER_TOOLS and "--brake" in words:
            _time_out.restart()
        return _answer(request, words, may_be_time_to_advise(content))
    finally:
        _time_out.cancel()


def _answer(request: HookRequest, words: list[str], may_advise: bool) -> str:
    settings_path = settings_file()
    as_written = read_if_exists(settings_path)  # first, so that an edit in between voids the shortcut
    settings, mistake = load_for_hook(words)
    if not is_safe_id(request.session) or (request.agent and not is_safe_id(request.agent)):
        return ""
    shortcuts = Shortcuts(words)
    setup = HookSetup(
        settings_path, as_written, marks_folder(), bool(settings.guard.pause_at), bool(settings.guard.brake)
    )
    if not mistake:  # or the next session would take the quick path, and not be told of it
        with suppress(OSError):
            shortcuts.keep_setup(setup)
    marks.remove_old_marks()
    document = _answer_document(request, _decision(request, settings, shortcuts, setup), settings) or {}
    if may_advise and not document and (line := _restart_line(request, settings, shortcuts, setup)):
        document["systemMessage"] = line
    if mistake and _should_report_mistake(request, mistake):
        document["systemMessage"] = clean(f"tokwatch: {mistake}. Mend that; the guard's other limits still hold.", 2000)
    return msgspec.json.encode(document).decode() + "\n" if document else ""


def _restart_line(request: HookRequest, settings: Settings, shortcuts: Shortcuts, setup: HookSetup) -> str:
    """Returns the advice to /clear if it is due, or "". It also saves the conditions for skipping the next check."""
    from tokwatch.tui.claude.restart_line import restart_line  # slow to import

    line = ""
    with suppress(OSError, UserError):
        sources, bookmark = sources_of(request), Bookmark.at_the_end(request.transcript)
        line, bounds = restart_line(request.session, sources.first, settings, Store(sources, Cache(cache_folder())))
        shortcuts.keep_no_advice_while(request.session, setup, bounds, bookmark)
    return line


def _should_report_mistake(request: HookRequest, mistake: str) -> bool:
    """Whether to report an error in the settings now. A session's controller is told once, and its subagents once."""
    step = f"told-{'agent' if request.agent else 'controller'}-{crc32(ascii(mistake).encode()):08x}"
    with suppress(OSError):
        return request.event != hooks.SESSION_ENDS and marks.make(request.session, step)
    return False


def _decision(request: HookRequest, settings: Settings, shortcuts: Shortcuts, setup: HookSetup) -> Decision | None:
    project = os.path.dirname(request.transcript)
    if request.event == hooks.SESSION_ENDS:
        arming.session_ended(request.session, calling_process_id(request), project, request.reason == hooks.BY_CLEARING)
        arming.refresh_note(
            request.session,
            lambda agent, say: _handover_note(request, _session_with_agent(request, agent, settings), agent, say=say),
        )
    elif request.event == hooks.SESSION_STARTS and request.source == hooks.BY_CLEARING:
        if note := arming.session_started(request.session, calling_process_id(request), project):
            return Decision("note", f"{SIGNATURE}, carries this hand-over across /clear, as the user asked.\n\n{note}")
    elif request.event in (hooks.BEFORE_A_TOOL, hooks.AFTER_TOOLS, hooks.ON_A_PROMPT, hooks.TURN_ENDS):
        return _in_session_decision(request, settings, shortcuts, setup)
    return None


def _in_session_decision(
    request: HookRequest, settings: Settings, shortcuts: Shortcuts, setup: HookSetup
) -> Decision | None:
    """Returns the stricter of two decisions: the brake's, and the one for this agent. Saves when to check again."""
    sources = sources_of(request)
    source, store = sources.first, Store(sources, Cache(cache_folder()))
    # Before deciding, so that a turn that is logged meanwhile counts twice, rather than not at all.
    stamp, bookmarks = _stamp_and_bookmarks(request, source)
    own, quiet = None, QuietUntil(NEVER if not request.agent else 0, 0, (), bookmarks)
    is_a_report = any(map(delivers_report, [request.tool, *(call.tool_name for call in request.tool_calls)]))
    if request.event == hooks.BEFORE_A_TOOL and not is_a_report:
        pause = find_pause(source, settings, wall_clock(), request.session)
        if request.agent:
            own, quiet.turns = decide(_tool_request(request, source), source, settings, store, pause)
        if pause and request.tool in STARTS_AGENTS and own is None:
            own = Decision("question", f"tokwatch: {pause.reason} Start another agent?")
    elif request.event == hooks.AFTER_TOOLS and request.agent and not is_a_report:
        own = stop_after_tools_if_asked(_tool_request(request, source), source, store)
    held = None
    if (setup.brakes or holds_on(request.session, source.home)) and not (own and own.kind == "stop"):
        from tokwatch.tui.claude.braking import brake_decision  # slow to import

        with suppress(OSError, UserError, ValueError):  # the decision about the agent alone still holds
            held = brake_decision(request, source, settings, store, quiet, _time_out.restart)
    if request.event != hooks.AFTER_TOOLS:
        with suppress(OSError):
            shortcuts.keep_quiet_until(request.agent or request.session, stamp, setup, quiet)
    if held and own and held.kind == own.kind == "note":
        return Decision("note", f"{held.words}\n\n{own.words}")
    return own if held is None or (held.kind == "note" and own) else held


def _tool_request(request: HookRequest, source: Source) -> ToolRequest:
    logged_in = request.session
    if request.agent and not any(stream.agent == request.agent for stream in source.streams(request.session)):
        logged_in = next(iter(sessions_with_agent(request, request.agent)), request.session)
    return ToolRequest(request.session, request.agent, request.use_id, logged_in)


def _stamp_and_bookmarks(request: HookRequest, source: Source) -> tuple[str, list[Bookmark]]:
    """Returns the session's change stamp and the agent's transcript ends, so the next hook reads only new lines."""
    with suppress(OSError):
        stamp = session_stamp(request.session, request.transcript)
        own = [stream for stream in source.streams(request.session) if stream.agent == request.agent]
        logs = [stream for stream in own if stream.kind == ("agent" if request.agent else "controller")]
        if any(stream.session == request.session for stream in logs):  # or its next turn will begin a new file
            return stamp, [Bookmark.at_the_end(stream.id) for stream in logs]
    return "", []


def _answer_document(request: HookRequest, decision: Decision | None, settings: Settings) -> dict[str, Any] | None:
    if decision and decision.kind == "stop":
        return hooks.stop_answer(request.event, decision.words)
    if decision and decision.kind == "refusal":
        return hooks.block_answer(decision.words)
    if decision and decision.kind != "note":
        return hooks.permission_answer("ask" if decision.kind == "question" else "deny", decision.words)
    if decision and request.event == hooks.SESSION_STARTS:
        return hooks.add_context_answer(request.event, decision.words) | {"systemMessage": _ARRIVED}
    notes = [decision.words] if decision else []
    if request.event in (hooks.BEFORE_A_TOOL, hooks.AFTER_TOOLS, hooks.ON_A_PROMPT):
        notes += _news_of_stopped_agents(request, settings)
    return hooks.add_context_answer(request.event, "\n\n".join(notes)) if notes else None


def _news_of_stopped_agents(request: HookRequest, settings: Settings) -> list[str]:
    """Returns notes telling a parent which of its subagents were stopped. If it has ended, the controller gets them."""
    stops = [stop for stop in requests.undelivered_stop_news(request.session) if request.agent in ("", stop.parent)]
    notes = []
    for stop in stops:
        if stop.agent == request.session:
            if requests.claim_stop_news(request.session, stop):
                notes.append(f"{SIGNATURE}, stopped every agent that was at work, {stop.why}.\n{_ALL_UNFINISHED}")
            continue
        starter = f", which agent {stop.parent} had started," if stop.parent != request.agent else ""
        note = f"{SIGNATURE}, stopped agent {stop.agent}{starter} {stop.why}.\n{_UNFINISHED}"
        with suppress(Exception):  # the news matters more than its details
            parent_in = _session_with_agent(request, stop.parent, settings) if stop.parent != request.agent else None
            if parent_in and not parent_in.rows[stop.parent].ended:
                continue
            view = _session_with_agent(request, stop.agent, settings)
            if view and stop.is_outdated(view.rows[stop.agent]):
                requests.claim_stop_news(request.session, stop)
                continue
            room = (hooks.LONGEST_NOTE - _ROOM_FOR_FRAMING) // len(stops) - _ROOM_FOR_FRAMING
            if hand_over := _handover_note(request, view, stop.agent, room):
                note += f" {_ADVICE}\n\n{hand_over}"
        if requests.claim_stop_news(request.session, stop):  # last, so that a fault loses no news
            notes.append(note)
    return notes


def _session_with_agent(request: HookRequest, agent: str, settings: Settings) -> SessionView | None:
    """Reads the session that has a row for the agent: the caller's, or an earlier one."""
    from tokwatch.core.live.once import read_session  # slow to import, and seldom needed

    sources = sources_of(request)
    for session in dict.fromkeys([request.session, *sessions_with_agent(request, agent)]):
        view = read_session(session, settings, Store(sources, Cache(cache_folder())))
        if agent in view.rows:  # after a /clear, the new session has no row for an ended agent that made no turn in it
            return view
    return None


def _handover_note(
    request: HookRequest, view: SessionView | None, agent: str, room: int = hooks.LONGEST_NOTE, say: str = ""
) -> str:
    from tokwatch.core.handover.note import hand_over  # slow to import too

    return hand_over(sources_of(request), view, agent, room, say) if view else ""
