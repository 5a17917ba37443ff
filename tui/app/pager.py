"""A screen that scrolls through a page, some of whose lines may open something."""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from functools import partial
from typing import ClassVar, NamedTuple

from tokwatch.tui.app.host import Host
from tokwatch.tui.app.keys import FAR, Keys, bindings, key_hints
from tokwatch.tui.app.view import BaseScreen
from tokwatch.tui.text.kit.spans import BLANK, Line, clip, justify, padded, plain, selection_bar


class Page(NamedTuple):
    lines: Sequence[Line]
    links: Sequence[int] = ()  # the lines that can be opened, in order
    open: Callable[[int], object] = lambda link: None
    keys: Sequence[object] = ()  # one for each link. With them, the selection stays on its link when the page changes.
    text: Callable[[], str] | None = None  # what to copy, if not the lines


READING = Page([[("Reading…", "dim")]])


class Pager(BaseScreen):
    BINDINGS = bindings(Keys.BACK, Keys.OPEN)
    READS_FILES: ClassVar[bool] = False  # if so, `page` runs in a job, and the last page shows meanwhile

    def __init__(self, host: Host) -> None:
        super().__init__(host)
        self.link = 0
        self._page = READING
        self._job = self.new_job()
        self._made_for: object = None
        self._has_chosen = False  # until then the selection stays on the first link
        self._wants_copy = False

    def page_inputs(self) -> object:
        """Returns the values that the page depends on. The page is made again when they change."""
        return None

    def hints(self) -> list[Keys]:
        return []

    def page(self, width: int) -> Page:
        raise NotImplementedError

    def lines(self, width: int, height: int) -> list[Line]:
        self.room = height - 1
        self._update_page(width - 1)  # the last column is the scrollbar's
        page = self._page
        self.link = min(self.link, max(len(page.links) - 1, 0))
        shown = list(page.lines[self.top : self.top + self.room])
        if (selected := self._selected_line()) is not None:
            shown[selected - self.top] = selection_bar(clip(shown[selected - self.top], width - 1), width - 1)
        for y in self.scrollbar_thumb(len(page.lines)):
            shown[y] = [*justify(shown[y], BLANK, width - 1), ("▐", "dim")]
        note = [*clip([(f"/{self.filter}", "accent")], width // 3), (" ", "")] if self.filter else []
        return [*padded(shown, self.room), self.footer(note, width)]

    def set_filter(self, text: str) -> None:
        if text != self.filter:
            self.filter, self.top, self.link, self._has_chosen = text, 0, 0, False

    def matches_filter(self, *texts: str) -> bool:
        """Whether each word of the filter is in one of the texts, in any case."""
        searched = " ".join(texts).casefold()
        return all(word in searched for word in self.filter.casefold().split())

    def keys_line(self, width: int) -> Line:
        keys = [*self.hints(), Keys.COPY]
        if self.filter_hint:
            keys.insert(0, Keys.FILTER)
        if self._selected_line() is not None:
            keys.insert(0, Keys.OPEN)
        if len(self._page.lines) > self.room:
            keys.append(Keys.MOVE)
        return key_hints([*keys, Keys.BACK], width, kept=1)

    def _update_page(self, width: int) -> None:
        """Rebuilds an outdated page, or else starts a pending copy to the clipboard. One job runs at a time."""
        wanted = (width, self.filter, self.page_inputs())
        if wanted != self._made_for and not self.READS_FILES:
            self._set_page(wanted, self.page(width))
        self.scroll_to_show(None, len(self._page.lines))
        if self._job.is_running:
            return
        if wanted != self._made_for:
            self._job.start(partial(self.page, width), partial(self._set_page, wanted))
        elif self._wants_copy:
            self._wants_copy, page = False, self._page
            self._job.start(page.text or (lambda: "\n".join(map(plain, page.lines))), self.host.copy)

    def _set_page(self, made_for: object, page: Page) -> None:
        old, self._page, self._made_for = self._page, page, made_for
        if self._has_chosen and self.link < len(old.keys) and old.keys[self.link] in page.keys:
            link = page.keys.index(old.keys[self.link])
            was_in_view = self.top <= old.links[self.link] < self.top + self.room
            if self.top:  # at the top, new lines come into view
                self.top += page.links[link] - old.links[self.link]
            self.link = link
            self.scroll_to_show(page.links[link] if was_in_view else None, len(page.lines))

    def action_copy(self) -> None:
        self._wants_copy = True
        self.draw()

    def move(self, lines: int) -> None:
        """Moves the selection to the next link if that is near, and otherwise scrolls, so that no text is skipped."""
        links, count = self._page.links, len(self._page.lines)
        self._has_chosen = lines != -FAR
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

    def clicked(self, x: int, y: int) -> None:
        if y < self.room and self.top + y in self._page.links:
            self.link = self._page.links.index(self.top + y)
            self.action_open()

    def action_open(self) -> None:
        if self._selected_line() is not None:
            self._has_chosen = True
            self._page.open(self.link)

    def _selected_line(self) -> int | None:
        links = self._page.links
        return links[self.link] if links and self.top <= links[self.link] < self.top + self.room else None
