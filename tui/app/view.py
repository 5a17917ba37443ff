"""What all screens share: a canvas, a scroll position, a filter, and the footer."""

import gc
import math
import threading

from textual import events
from textual.app import ComposeResult
from textual.screen import Screen

from tokwatch.core.words import clean
from tokwatch.tui.app.canvas import Canvas
from tokwatch.tui.app.host import Host
from tokwatch.tui.app.jobs import Job
from tokwatch.tui.app.keys import Keys, bindings
from tokwatch.tui.text.kit.spans import Line, clip, justify, line_width, plain, scrolled_top, usable_size

_WHEEL_LINES = 3


class BaseScreen(Screen[None]):
    AUTO_FOCUS = ""
    BINDINGS = bindings(Keys.MOVE, Keys.TURN_PAGE, Keys.COPY)
    filter_hint = ""  # shows in an empty filter; a screen without one cannot be filtered

    def __init__(self, host: Host) -> None:
        super().__init__()
        self.host = host
        self.canvas = Canvas(host.settings.theme)
        self.top = 0  # the first scrolling line that is in view
        self.room = 1  # how many lines are in view
        self.filter = ""
        self.is_typing = False
        self.jobs: list[Job] = []

    def new_job(self) -> Job:
        """Makes a job whose results redraw this screen, and which is abandoned when the screen closes."""
        self.jobs.append(Job(self, self.draw))
        return self.jobs[-1]

    def compose(self) -> ComposeResult:
        yield self.canvas

    def lines(self, width: int, height: int) -> list[Line]:
        raise NotImplementedError

    def move(self, lines: int) -> None:
        raise NotImplementedError

    def clicked(self, x: int, y: int) -> None:
        pass

    def set_filter(self, text: str) -> None:
        self.filter = text

    def keys_line(self, width: int) -> Line:
        """The footer's hints: the keys that act on this screen now."""
        raise NotImplementedError

    def footer(self, note: Line, width: int) -> Line:
        """The bottom line: the filter while it is typed, or else key hints, with `note` and any PAUSED at the right."""
        if self.is_typing:
            hint = "" if self.filter else self.filter_hint
            return clip([("/" + self.filter, "bold"), ("▏", "accent"), (hint, "dim")], width)
        if self.host.paused:
            note = [*note, (" ", ""), (" PAUSED ", "warning reverse")]
        return justify(self.keys_line(width - line_width(note) - 2 if note else width), note, width)

    def draw(self) -> None:
        self.canvas.show(self.lines(*usable_size(*(self.size or self.app.size))))

    def scroll_to_show(self, index: int | None, count: int) -> None:
        self.top = scrolled_top(self.top, self.room, count, index)

    def scrollbar_thumb(self, count: int) -> range:
        """The rows of the scrollbar's thumb; empty if all fits. It touches an end only if that end is in view."""
        hidden = count - self.room
        if hidden <= 0:
            return range(0)
        length = max(min(self.room * self.room // count, self.room - 2), 1)
        free = self.room - length
        start = free if self.top >= hidden else min(math.ceil(self.top * free / hidden), free - 1)
        return range(start, start + length)

    def on_mount(self) -> None:
        # When toasts go in quick succession, Textual loses track of the cells that they covered.
        self.screen_layout_refresh_signal.subscribe(self, lambda _: self.canvas.refresh())
        self.draw()

    def on_unmount(self) -> None:
        for job in self.jobs:
            job.abandon()
        self.refresh()  # as the canvas does
        collection = threading.Timer(1, gc.collect)  # a screen is full of cycles, and an idle monitor seldom collects
        collection.daemon = True
        collection.start()

    def on_resize(self) -> None:
        self.draw()

    def on_screen_resume(self) -> None:
        self.draw()

    def on_key(self, event: events.Key) -> None:
        """Edits the filter. Textual's Input is not used: it gets focus late, and would lose keys typed just after /."""
        if event.key == "escape" and (self.is_typing or self.filter):
            self.is_typing = False
            self.set_filter("")
        elif not self.is_typing:
            if event.key != "slash" or not self.filter_hint:
                return
            self.is_typing = True
        elif event.key == "enter":
            self.is_typing = False
        elif event.key in ("backspace", "ctrl+u"):
            self.set_filter(self.filter[:-1] if event.key == "backspace" else "")
        elif event.is_printable and event.character:
            self.set_filter(self.filter + event.character)
        else:
            return
        event.stop()  # or a binding would act on the key too
        self.draw()

    def on_paste(self, event: events.Paste) -> None:
        if self.is_typing:
            self.set_filter(self.filter + clean(event.text))
            self.draw()

    def on_click(self, event: events.Click) -> None:
        self.clicked(event.screen_x, event.screen_y)
        self.draw()

    def on_mouse_scroll_down(self) -> None:
        self.action_move(_WHEEL_LINES)

    def on_mouse_scroll_up(self) -> None:
        self.action_move(-_WHEEL_LINES)

    def action_copy(self) -> None:
        """Copies the screen's text, without the footer."""
        self.host.copy("\n".join(map(plain, self.canvas.lines[:-1])).rstrip())

    def action_move(self, lines: int) -> None:
        self.move(lines)
        self.draw()

    def action_turn_page(self, direction: int) -> None:
        self.action_move(direction * max(self.room - 1, 1))
