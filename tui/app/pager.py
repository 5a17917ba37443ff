"""A screen that scrolls through a page, some of whose lines may open something."""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, ClassVar, NamedTuple

from textual.binding import Binding, BindingType

from tokwatch.tui.app.view import View, key_hints
from tokwatch.tui.text.spans import BLANK, LazyLine, Line, line_width, spread

if TYPE_CHECKING:
    from tokwatch.tui.app.app import TokwatchApp


class Page(NamedTuple):
    lines: Sequence[LazyLine]
    links: Sequence[int] = ()  # the lines that can be opened, in order
    open: Callable[[int], object] = lambda link: None


class Pager(View):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("escape,left,backspace", "app.pop_screen"),
        Binding("enter", "open"),
    ]

    def __init__(self, tokwatch: "TokwatchApp") -> None:
        super().__init__(tokwatch)
        self.link = 0
        self._page = Page(())
        self._made_for: object = None

    def basis(self) -> object:
        """The page is made again when this changes."""
        return None

    def hints(self) -> list[tuple[str, str]]:
        return []

    def page(self, width: int) -> Page:
        raise NotImplementedError

    def lines(self, width: int, height: int) -> list[Line]:
        if (width, self.basis()) != self._made_for:
            self._page, self._made_for = self.page(width), (width, self.basis())
        page, self.room = self._page, height - 1
        self.scroll_to_show(None, len(page.lines))
        self.link = min(self.link, max(len(page.links) - 1, 0))
        shown = [line() if callable(line) else line for line in page.lines[self.top : self.top + self.room]]
        if (selected := self._selected_line()) is not None:
            shown[selected - self.top] = [(text, "reverse") for text, _ in shown[selected - self.top]]
        more = [("↓ more", "dim")] if self.top + self.room < len(page.lines) else []
        more += [(" PAUSED ", "warning reverse")] * self.tokwatch.paused
        hints = [*[("⏎", "open")] * (selected is not None), *self.hints(), ("j k", "scroll"), ("esc", "back")]
        footer = spread(key_hints(hints, width - line_width(more) - 2), more, width)
        return [*shown, *[BLANK] * (self.room - len(shown)), footer]

    def move(self, lines: int) -> None:
        """Steps from link to link while the next is near, and otherwise scrolls, so that no text is skipped."""
        links, count = self._page.links, len(self._page.lines)
        following = self.link + lines
        if abs(lines) == 1 and 0 <= following < len(links) and self.top - 1 <= links[following] <= self.top + self.room:
            self.link = following
            self.scroll_to_show(links[following], count)
            return
        before, self.top = self.top, self.top + lines
        self.scroll_to_show(None, count)
        if links and abs(lines) > 1:
            wanted = links[self.link] + (lines if abs(self.top - before) < abs(lines) else self.top - before)
            self.link = min(bisect_left(links, wanted), len(links) - 1)
        in_view = range(bisect_left(links, self.top), bisect_left(links, self.top + self.room))
        if in_view:
            self.link = min(max(self.link, in_view[0]), in_view[-1])

    def clicked(self, y: int) -> None:
        if y < self.room and self.top + y in self._page.links:
            self.link = self._page.links.index(self.top + y)
            self.action_open()

    def action_open(self) -> None:
        if self._selected_line() is not None:
            self._page.open(self.link)

    def _selected_line(self) -> int | None:
        links = self._page.links
        return links[self.link] if links and self.top <= links[self.link] < self.top + self.room else None
