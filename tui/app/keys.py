"""Every key, once: what it is bound to, its hint in the footer, and its line in the help."""

from collections.abc import Sequence
from enum import Enum
from typing import NamedTuple

from textual.binding import Binding, BindingType

from tokwatch.core.model.snapshot import Row, SessionView
from tokwatch.tui.text.kit.spans import Line, flow
from tokwatch.tui.text.monitor.activity import ways_to_end

FAR = 10**9  # more lines than any page has


class Definition(NamedTuple):
    actions: dict[str, str]  # from Textual's key names to its actions
    label: str = ""
    hint: str = ""
    help: str = ""
    hint_label: str = ""  # where the footer needs a shorter label than the help
    priority: bool = False


class Keys(Enum):
    """The help lists those that have a help line, in this order."""

    MOVE = Definition(
        {"down,j": "move(1)", "up,k": "move(-1)", "home,g": f"move({-FAR})", "end,G": f"move({FAR})"},
        "↑ ↓ j k",
        hint="scroll",
        help="move; g and G for the ends",
        hint_label="j k",
    )
    TURN_PAGE = Definition({"pagedown,ctrl+d,ctrl+f": "turn_page(1)", "pageup,ctrl+u,ctrl+b": "turn_page(-1)"})
    DETAIL = Definition({"enter": "open"}, "enter", hint="feed", help="feed: all that the agent did", hint_label="⏎")
    INFO = Definition({"i": "info"}, "i", hint="info", help="info: its chart, turns and prompt")
    PROFILE = Definition({"p": "profile"}, "p", hint="profile", help="profile: what filled the context")
    TIMELINE = Definition({"c": "timeline"}, "c", hint="timeline", help="timeline: the session by the clock")
    NEXT_ALERT = Definition({"exclamation_mark,tab": "next_alert"}, "tab", help="the next agent with an alert")
    WRAP_UP = Definition({"w": "end_agent('wrap up')"}, "w", hint="wrap up", help="ask the agent to wrap up")
    STOP = Definition({"x": "end_agent('stop')"}, "x", hint="stop", help="stop the agent at its next tool call")
    HAND_OVER = Definition({"h": "hand_over"}, "h", hint="hand-over", help="hand-over: a note to carry on from")
    ADVICE = Definition({"a": "advice"}, "a", hint="advice", help="the advice and its arithmetic")
    DISMISS = Definition({"d": "dismiss_advice"}, "d", help="dismiss the advice until it changes")
    BRANCH = Definition({"left": "close_branch", "right": "open_branch"}, "← →", help="close or open a branch")
    FINISHED = Definition({"f": "toggle_finished"}, "f", help="show or fold finished agents")
    BY_TASK = Definition({"t": "toggle_tasks"}, "t", help="group a plan's agents by task")
    SORT = Definition({"s": "next_sort"}, "s", help="sort: newest, turns, context, cache read, cost")
    FILTER = Definition({}, "/", hint="filter", help="filter; esc clears it")
    RESET = Definition({"escape": "reset"}, "esc", help="go back; let the cursor choose again")
    PAUSE = Definition({"space": "pause"}, "space", help="pause the view; reading goes on")
    SESSIONS = Definition({"l": "sessions"}, "l", hint="sessions", help="all sessions")
    COPY = Definition({"y": "copy"}, "y", hint="copy", help="copy what is shown, as text")
    NEWCOMER = Definition({"n": "newcomer"}, "n", hint="go", help="go to a newly started session")
    REPORT = Definition({"r": "report"}, "r", hint="report", help="report: where the tokens went")
    QUIT = Definition({"q": "quit"}, "q", hint="quit", help="quit")
    INTERRUPT = Definition({"ctrl+c": "quit"}, priority=True)
    SUSPEND = Definition({"ctrl+z": "stop_process"})
    HELP = Definition({"question_mark,f1": "help"}, "?", hint="help")
    OPEN = Definition({"enter": "open"}, "⏎", hint="open")
    BACK = Definition({"escape,left,backspace": "app.pop_screen"}, "esc", hint="back")
    WALK = Definition({"left,h": "walk(-1)", "right,l": "walk(1)"}, "←↓↑→", hint="move")
    ZOOM = Definition({"enter": "zoom"}, "⏎", hint="zoom in")
    ZOOM_OUT = Definition({"escape,backspace": "zoom_out"}, "esc", hint="zoom out")
    TO_SESSION = Definition({"s": "switch_scope"}, "s", hint="session")
    TO_AGENT = Definition({"s": "switch_scope"}, "s", hint="agent")
    ASK = Definition({"y,Y": "confirm"}, "y")
    LEAVE = Definition({"n,N": "decline"}, "n")

    @property
    def hint(self) -> Line:
        return [(self.value.hint_label or self.value.label, "bold"), (f" {self.value.hint}", "dim")]


def bindings(*keys: Keys) -> list[BindingType]:
    return [
        Binding(names, action, priority=key.value.priority)
        for key in keys
        for names, action in key.value.actions.items()
    ]


def closing_bindings(key: Keys) -> list[BindingType]:
    """Makes the key that opened a screen close it too."""
    return [Binding(names, "app.pop_screen") for names in key.value.actions]


def ending_keys(row: Row, session: SessionView) -> list[Keys]:
    return [key for key in (Keys.WRAP_UP, Keys.STOP) if key.value.label in ways_to_end(row, session)]


def key_hints(keys: Sequence[Keys], width: int, kept: int = 2) -> Line:
    """A line of as many hints as fit. They are left out from the right, but the last `kept` go last."""
    items = [key.hint for key in keys]
    while len(lines := flow(items, ("  ", ""), width)) > 1:
        del items[max(len(items) - 1 - kept, 0)]
    return lines[0]
