"""The one table of keyboard shortcuts: each key's action, its hint in the footer, and its line in the help."""

from collections.abc import Sequence
from enum import Enum
from typing import NamedTuple

from textual.binding import Binding, BindingType

from tokwatch.core.model.snapshot import Row, SessionView
from tokwatch.tui.text.kit.spans import Line, flow
from tokwatch.tui.text.monitor.activity import keys_to_end

FAR = 10**9  # more lines than any page has


class KeySpec(NamedTuple):
    actions: dict[str, str]  # from Textual's key names to its actions
    label: str = ""
    hint: str = ""
    help: str = ""
    hint_label: str = ""  # where the footer needs a shorter label than the help
    priority: bool = False


class Keys(Enum):
    """Every key of the app. The help screen lists the ones that have a help line, in this order."""

    MOVE = KeySpec(
        {"down,j": "move(1)", "up,k": "move(-1)", "home,g": f"move({-FAR})", "end,G": f"move({FAR})"},
        "↑ ↓ j k",
        hint="scroll",
        help="move; g G for the ends",
        hint_label="j k",
    )
    TURN_PAGE = KeySpec({"pagedown,ctrl+d,ctrl+f": "turn_page(1)", "pageup,ctrl+u,ctrl+b": "turn_page(-1)"})
    FEED = KeySpec({"enter": "open"}, "enter", hint="feed", help="feed: all that the agent did", hint_label="⏎")
    INFO = KeySpec({"i": "info"}, "i", hint="info", help="feed, with chart and prompt")
    PROFILE = KeySpec({"p": "profile"}, "p", hint="profile", help="profile: what filled context")
    TIMELINE = KeySpec({"c": "timeline"}, "c", hint="timeline", help="timeline, by the clock")
    NEXT_ALERT = KeySpec({"exclamation_mark,tab": "next_alert"}, "tab", help="the next agent with an alert")
    WRAP_UP = KeySpec({"w": "end_agent('wrap up')"}, "w", hint="wrap up", help="ask the agent to wrap up")
    STOP = KeySpec({"x": "end_agent('stop')"}, "x", hint="stop", help="stop it at its next call")
    HAND_OVER = KeySpec({"h": "hand_over"}, "h", hint="hand-over", help="hand the work over")
    ADVICE = KeySpec({"a": "advice"}, "a", hint="advice", help="the advice in full")
    DISMISS = KeySpec({"d": "dismiss_lines"}, "d", help="dismiss old news, or advice")
    BRANCH = KeySpec({"left": "close_branch", "right": "open_branch"}, "← →", help="close or open a branch")
    FINISHED = KeySpec({"f": "toggle_finished"}, "f", help="show or fold finished agents")
    BY_TASK = KeySpec({"t": "toggle_tasks"}, "t", help="group a plan's agents by task")
    SORT = KeySpec({"s": "next_sort"}, "s", help="sort by the next column")
    FILTER = KeySpec({}, "/", hint="filter", help="filter; esc clears it")
    RESET = KeySpec({"escape": "reset"}, "esc", help="go back; free the cursor")
    PAUSE = KeySpec({"space": "pause"}, "space", help="pause the view")
    SESSIONS = KeySpec({"l": "sessions"}, "l", hint="sessions", help="all sessions")
    COPY = KeySpec({"y": "copy"}, "y", hint="copy", help="copy what is shown, as text")
    ELSEWHERE = KeySpec({"n": "elsewhere"}, "n", hint="show", help="show the session that needs you")
    GO_THERE = KeySpec({"o": "go_there"}, "o", hint="go there", help="go to its client, in tmux")
    REPORT = KeySpec({"r": "report"}, "r", hint="report", help="report: where tokens went")
    QUIT = KeySpec({"q": "quit"}, "q", hint="quit", help="quit")
    INTERRUPT = KeySpec({"ctrl+c": "quit"}, priority=True)
    SUSPEND = KeySpec({"ctrl+z": "stop_process"})
    HELP = KeySpec({"question_mark,f1": "help"}, "?", hint="help")
    OPEN = KeySpec({"enter": "open"}, "⏎", hint="open")
    BACK = KeySpec({"escape,left,backspace": "app.pop_screen"}, "esc", hint="back")
    OPEN_INFO = KeySpec({"i": "open(True)"})
    CLOSE_PROFILE = KeySpec({"p": "app.pop_screen"})
    WALK = KeySpec({"left,h": "walk(-1)", "right,l": "walk(1)"}, "←↓↑→", hint="move")
    ZOOM = KeySpec({"enter": "zoom"}, "⏎", hint="zoom in")
    ZOOM_OUT = KeySpec({"escape,backspace": "zoom_out"}, "esc", hint="zoom out")
    TO_SESSION = KeySpec({"s": "switch_scope"}, "s", hint="session")
    TO_AGENT = KeySpec({"s": "switch_scope"}, "s", hint="agent")
    YES = KeySpec({"y,Y": "confirm"}, "y")
    NO = KeySpec({"n,N": "decline"}, "n")

    @property
    def hint(self) -> Line:
        return [(self.value.hint_label or self.value.label, "bold"), (f" {self.value.hint}", "dim")]


def bindings(*keys: Keys) -> list[BindingType]:
    return [
        Binding(names, action, priority=key.value.priority)
        for key in keys
        for names, action in key.value.actions.items()
    ]


def end_agent_keys(row: Row, session: SessionView) -> list[Keys]:
    return [key for key in (Keys.WRAP_UP, Keys.STOP) if key.value.label in keys_to_end(row, session)]


def key_hints(keys: Sequence[Keys], width: int, kept: int = 2) -> Line:
    """A line of as many key hints as fit. They are dropped from the right, but the final `kept` are dropped last."""
    items = [key.hint for key in keys]
    while len(lines := flow(items, ("  ", ""), width)) > 1:
        del items[max(len(items) - 1 - kept, 0)]
    return lines[0]
