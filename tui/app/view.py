"""What all screens share: a canvas, a cursor or a scroll position, and the keys that move them."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, ClassVar

from textual import events
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.screen import Screen

from tokwatch.tui.app.canvas import Canvas
from tokwatch.tui.text.spans import Line, flow

if TYPE_CHECKING:
    from tokwatch.tui.app.app import TokwatchApp

_FAR = 10**9
_WHEEL_LINES = 3


class View(Screen[None]):
    AUTO_FOCUS = ""
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("down,j", "move(1)"),
        Binding("up,k", "move(-1)"),
        Binding("pagedown,ctrl+d,ctrl+f", "turn_page(1)"),
        Binding("pageup,ctrl+u,ctrl+b", "turn_page(-1)"),
        Binding("home,g", f"move({-_FAR})"),
        Binding("end,G", f"move({_FAR})"),
    ]

    def __init__(self, tokwatch: "TokwatchApp") -> None:
        super().__init__()
        self.tokwatch = tokwatch
        self.canvas = Canvas(tokwatch.settings.theme)
        self.top = 0  # the first scrolling line that is in view
        self.room = 1  # how many of them are

    def compose(self) -> ComposeResult:
        yield self.canvas

    def lines(self, width: int, height: int) -> list[Line]:
        raise NotImplementedError

    def move(self, lines: int) -> None:
        raise NotImplementedError

    def clicked(self, y: int) -> None:
        pass

    def draw(self) -> None:
        width, height = self.size if self.size else self.tokwatch.size
        self.canvas.show(self.lines(max(width, 12), max(height, 4)))

    def scroll_to_show(self, index: int | None, count: int) -> None:
        if index is not None:
            self.top = min(max(self.top, index - self.room + 1), index)
        self.top = max(min(self.top, count - self.room), 0)

    def on_mount(self) -> None:
        # When toasts go in quick succession, Textual loses track of the cells that they covered.
        self.screen_layout_refresh_signal.subscribe(self, lambda _: self.canvas.refresh())
        self.draw()

    def on_resize(self) -> None:
        self.draw()

    def on_screen_resume(self) -> None:
        self.draw()

    def on_click(self, event: events.Click) -> None:
        self.clicked(event.screen_y)
        self.draw()

    def on_mouse_scroll_down(self) -> None:
        self.action_move(_WHEEL_LINES)

    def on_mouse_scroll_up(self) -> None:
        self.action_move(-_WHEEL_LINES)

    def action_move(self, lines: int) -> None:
        self.move(lines)
        self.draw()

    def action_turn_page(self, direction: int) -> None:
        self.action_move(direction * max(self.room - 1, 1))


def key_hints(hints: Sequence[tuple[str, str]], width: int) -> Line:
    """As many as fit. The last two go last."""
    items: list[Line] = [[(key, "bold"), (f" {action}", "dim")] for key, action in hints]
    while len(lines := flow(items, ("  ", ""), width)) > 1:
        del items[max(len(items) - 3, 0)]
    return lines[0]
