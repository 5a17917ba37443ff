"""The Textual app: it holds the newest snapshot, opens screens, and sends notifications of alerts."""

import asyncio
import gc
import sys
import threading
from typing import TYPE_CHECKING

from textual.app import App
from textual.notifications import SeverityLevel
from textual.reactive import Reactive
from textual.theme import BUILTIN_THEMES, Theme

from tokwatch.core.assess.episodes import AlertAnnouncer, Notice, PastWaitLog
from tokwatch.core.guard.marks import is_first_to
from tokwatch.core.live.runner import Runner
from tokwatch.core.model.snapshot import SessionView, Snapshot
from tokwatch.core.words import clean, plural
from tokwatch.tui.app import notifier
from tokwatch.tui.app.host import Act, Question
from tokwatch.tui.app.jobs import reraise
from tokwatch.tui.app.keys import Keys, bindings
from tokwatch.tui.app.tree_screen import TreeScreen
from tokwatch.tui.app.view import BaseScreen
from tokwatch.tui.text.monitor.alerts import alarming_rows, brief_alert
from tokwatch.tui.text.monitor.table import fit_name

if TYPE_CHECKING:
    from tokwatch.core.detail.feed import FeedItem, FeedReader
    from tokwatch.tui.app.terminal import Terminal

_THEMES = {
    "terminal": BUILTIN_THEMES["ansi-dark"],  # the terminal's own colours, so it suits a light one too
    "dark": Theme("dark", primary="#5b8fd9", foreground="#dfe2e7", background="#14171c"),
    "light": Theme("light", primary="#3b6fc4", foreground="#20242a", background="#fcfcfa", dark=False),
}
_TOAST_WIDTH = 60
_SAVE_TITLE, _RESTORE_TITLE = "\x1b[22;0t", "\x1b[23;0t"


class TokwatchApp(App[None]):
    ENABLE_COMMAND_PALETTE = False
    theme = Reactive(_THEMES["terminal"].name)  # a change of theme has every style parsed again
    # A short toast takes the footer's line, so it hides none of the tail.
    CSS = f"""
    Toast {{ width: {_TOAST_WIDTH}; max-width: 100%; padding: 0 1; margin: 0; }}
    ToastRack {{ overflow: hidden; margin: 0; }}
    ToastHolder {{ align-horizontal: left; }}
    """
    BINDINGS = bindings(
        Keys.QUIT, Keys.INTERRUPT, Keys.SUSPEND, Keys.HELP, Keys.PAUSE, Keys.SESSIONS, Keys.REPORT
    ) + bindings(Keys.TIMELINE, Keys.ELSEWHERE, Keys.GO_THERE)

    def __init__(
        self, snapshots: Runner, by_task: bool = False, terminal: "Terminal | None" = None, is_demo: bool = False
    ) -> None:
        monitor = snapshots.monitor
        self.settings, self.prices, self.clock = monitor.settings, monitor.prices, monitor.clock
        theme = _THEMES[self.settings.theme]
        super().__init__(ansi_color=theme.ansi)
        self.register_theme(theme)
        self.theme = theme.name
        self.homes, self.cache = monitor.catalog.sources.homes, monitor.cache
        self.is_demo = is_demo
        self.turn_limits = (self.settings.alerts.turns, self.settings.alerts.critical_turns)
        self.snapshot = self._newest = snapshots.snapshot
        self.silences = PastWaitLog(self.settings.alerts)
        self.paused = False
        self._snapshots, self._by_task, self._terminal = snapshots, by_task, terminal
        self._episodes = AlertAnnouncer()
        self._terminal_title = ""

    def get_default_screen(self) -> TreeScreen:
        return TreeScreen(self, self._by_task)

    def on_mount(self) -> None:
        if self._terminal:  # before the first frame: Textual's own handler would start its threads a second time
            self._terminal.handle_suspends(self)

    def on_ready(self) -> None:
        gc.freeze()  # what is loaded by now lives for ever, so no collection need look at it again
        gc.enable()
        self.app_resume_signal.subscribe(self, lambda _: self.screen.refresh())
        self._on_snapshot(self._newest)
        self._snapshots.start(self._on_snapshot, lambda error: self.call_later(reraise, error))

    def on_unmount(self) -> None:
        if self._terminal_title:
            self.write_to_terminal(notifier.title_sequence("") + _RESTORE_TITLE)

    def quit_safely(self) -> None:
        """Quits the app. It is safe to call from a signal handler."""
        try:
            asyncio.get_running_loop().call_soon_threadsafe(self.exit)
        except RuntimeError:  # it has not begun to run, or has ended
            sys.exit()

    def session(self, session_id: str) -> SessionView | None:
        return next((session for session in self.snapshot.sessions if session.id == session_id), None)

    def tell(self, message: str, severity: SeverityLevel = "information") -> None:
        """Shows a message as a toast. Any thread may call this."""
        self.call_later(self._toast, clean(message, 1000), severity)

    def _toast(self, message: str, severity: SeverityLevel) -> None:
        is_routine = severity == "information"
        if is_routine:  # or they would pile up over the tail
            self.clear_notifications()
        self.notify(message, severity=severity, markup=False, timeout=3 if is_routine else 6)

    def copy(self, text: str) -> None:
        done = "Copied " + plural(text.count("\n") + 1, "line")
        if not text:
            self.tell("Nothing to copy")
        elif not self.is_headless and (program := notifier.copy_program(text)):
            self._run_program(program, "Could not copy", done)
        else:
            self.copy_to_clipboard(text)
            self.tell(done)

    def write_to_terminal(self, sequence: str) -> None:
        """Writes an escape sequence through Textual's own stream, whose lock keeps it from interrupting a frame."""
        stream = sys.__stdout__ if sys.platform == "win32" else sys.__stderr__
        if stream and not self.is_headless:
            stream.write(sequence)
            stream.flush()

    def follow(self, session: str, agent: str = "") -> None:
        while len(self.screen_stack) > 1:
            self.pop_screen()
        self.paused = False
        self._snapshots.follow(session)
        if agent:
            self.open_feed(session, agent)

    def _on_snapshot(self, snapshot: Snapshot) -> None:
        """Finds a snapshot's new alerts, and posts them with it to the UI thread. Runs on the monitor's thread."""
        notices = []
        if not snapshot.unread_files:
            notices = self._episodes.take(snapshot.sessions) + self._episodes.off_screen_notices(snapshot)
            self.silences.take(snapshot)
        self.call_later(self.show_snapshot, snapshot, notices)

    def show_snapshot(self, snapshot: Snapshot, notices: list[Notice]) -> None:
        self._newest = snapshot
        self._draw()
        self._set_title(snapshot)
        for notice in notices:
            self._announce(notice)

    def _draw(self) -> None:
        if not self.paused:
            self.snapshot = self._newest
        if self.screen_stack and isinstance(self.screen, BaseScreen):
            self.screen.draw()

    def _set_title(self, snapshot: Snapshot) -> None:
        title = _title_for(snapshot)
        if self.settings.notify.title and title != self._terminal_title:
            save = "" if self._terminal_title else _SAVE_TITLE
            self.write_to_terminal(save + notifier.title_sequence(title))
            self._terminal_title = title

    def _announce(self, notice: Notice) -> None:
        ways = self.settings.notify
        # On the first screen a toast would hide the tail, and the lines above the tree say the same.
        if ways.toast and (len(self.screen_stack) > 1 or self.paused):
            name = fit_name(notice.name, max(min(self.size.width, _TOAST_WIDTH) - len(notice.brief) - 8, 8))
            self.tell(f"{name}: {notice.brief}", "error" if notice.level == "critical" else "warning")
        rings = self.is_demo or is_first_to("rang", notice.key)
        if ways.bell and rings:
            self.bell()
        if ways.desktop and rings:
            if program := notifier.desktop_program(notice.message):
                self._run_program(program, "The desktop notification failed")
            else:
                self.write_to_terminal(notifier.desktop_sequence(notice.message))
        if ways.command and (self.is_demo or is_first_to("notified", notice.key)):
            self._run_program(notifier.notify_command_program(ways.command, notice), "The notify command failed")

    def _run_program(self, program: notifier.Program, failure: str, success: str = "") -> None:
        def run() -> None:
            if problem := notifier.run(program):
                self.tell(f"{failure}: {problem}", "error")
            elif success:
                self.tell(success)

        # Not one of Textual's workers, which a slow program would keep from quitting.
        threading.Thread(target=run, name="notify", daemon=True).start()

    def _toggle_screen(self, kind: type[BaseScreen]) -> None:
        """Closes the screen if it is on top, and otherwise opens it. An older copy closes first, so none pile up."""
        if isinstance(self.screen, kind):
            self.pop_screen()
            return
        while any(isinstance(screen, kind) for screen in self.screen_stack):
            self.pop_screen()
        self.push_screen(kind(self))

    def action_stop_process(self) -> None:
        if self._terminal:
            self._terminal.stop_process(self)

    def action_pause(self) -> None:
        self.paused = not self.paused
        self._draw()

    def action_elsewhere(self) -> None:
        self.follow(next((each.session.id for each in self.snapshot.elsewhere), ""))

    def action_go_there(self) -> None:
        """Goes to the client of the session that needs the user, or else to that of the selected session."""
        from tokwatch.tui.app.going_there import go_to_client

        tree = self.screen_stack[0]
        selection = tree.selection if isinstance(tree, TreeScreen) else None
        if place := next(iter(self.snapshot.elsewhere), selection):
            threading.Thread(target=lambda: self.tell(go_to_client(place[0])), name="tmux", daemon=True).start()

    # The screens below load when they are first opened, to keep the launch short.

    def action_help(self) -> None:
        from tokwatch.tui.app.pages import HelpScreen

        self._toggle_screen(HelpScreen)

    def action_sessions(self) -> None:
        from tokwatch.tui.app.sessions_screen import SessionsScreen

        self._toggle_screen(SessionsScreen)

    def action_report(self) -> None:
        from tokwatch.tui.app.report_screen import ReportScreen

        self._toggle_screen(ReportScreen)

    def open_feed(self, session: str, agent: str, with_info: bool = False) -> None:
        from tokwatch.tui.app.feed_screen import FeedScreen

        self.push_screen(FeedScreen(self, session, agent, with_info))

    def open_profile(self, session: SessionView, agent: str, whole_session: bool = False) -> None:
        from tokwatch.tui.app.profile_screen import ProfileScreen

        self.push_screen(ProfileScreen(self, session, agent, whole_session))

    def open_item(self, session: SessionView, agent: str, reader: "FeedReader", item: "FeedItem") -> None:
        from tokwatch.tui.app.feed_screen import ItemScreen

        self.push_screen(ItemScreen(self, session, agent, reader, item))

    def open_advice(self, session: str) -> None:
        from tokwatch.tui.app.pages import AdviceScreen

        self.push_screen(AdviceScreen(self, session))

    def action_timeline(self) -> None:
        from tokwatch.tui.app.timeline_screen import TimelineScreen

        if self.snapshot.sessions or isinstance(self.screen, TimelineScreen):
            self._toggle_screen(TimelineScreen)

    def confirm(self, question: Question) -> None:
        from tokwatch.tui.app.dialog import Dialog

        self.push_screen(Dialog(self, question))

    def confirm_ending(self, act: Act, session_id: str, agent: str) -> None:
        from tokwatch.tui.app.acting import end_agent_question

        session = self.session(session_id)
        row = session.rows.get(agent) if session else None
        if session and row and not row.ended and (act == "stop" or row.role != "controller"):
            self.confirm(end_agent_question(self, session, row, act))
        else:
            self.tell("Select a running subagent first.")

    def hand_over(self, session: SessionView, agent: str) -> None:
        from tokwatch.tui.app.acting import handover_question

        self.confirm(handover_question(self, session, agent))


def _title_for(snapshot: Snapshot) -> str:
    """The terminal's title: the most urgent alert, if there is one, and "tokwatch"."""
    for _, row in alarming_rows(snapshot.sessions):
        if row.alerts[0].rule == "waiting":
            return f"? {fit_name(row.name, 32)}: waiting for you · tokwatch"
        return f"▲ {brief_alert(row, 50)} · tokwatch"
    return "tokwatch"
