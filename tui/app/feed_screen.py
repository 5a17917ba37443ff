"""The screens about one agent: its feed (the log of its tool calls and messages), and one feed item in full."""

from collections.abc import Sequence

from tokwatch.core.detail.feed import FeedItem, FeedReader, describe_item
from tokwatch.core.model.snapshot import Row, SessionView
from tokwatch.core.model.streams import is_unique_agent_id
from tokwatch.core.words import plural
from tokwatch.tui.app.host import Act, Host
from tokwatch.tui.app.keys import Keys, bindings, end_agent_keys
from tokwatch.tui.app.pager import READING, Page, Pager
from tokwatch.tui.text.kit.long_text import LazyLines, concat_lines, wrap_long
from tokwatch.tui.text.kit.spans import BLANK, Line, heading, plain, wrap
from tokwatch.tui.text.monitor.pane import context_added
from tokwatch.tui.text.pages.agent import TextSection, feed_head, info_lines, item_line, item_page, section_text

_REPORT_LINES = 10
_COPIED_WIDTH = 160


class AgentScreen(Pager):
    """The base of the screens about one agent. It keeps track of the agent, and has the keys that act on it."""

    BINDINGS = bindings(Keys.WRAP_UP, Keys.STOP, Keys.HAND_OVER)
    READS_FILES = True

    def __init__(self, host: Host, session: str, agent: str, reader: FeedReader | None = None) -> None:
        super().__init__(host)
        self._agent, self._reader = agent, reader or FeedReader(host.homes)
        self._session_id = session
        self.session: SessionView | None = None  # the one in which the agent was last found

    def page_inputs(self) -> object:
        """Returns the agent's row, even if it moved to another session. If it has gone, returns its last known row."""
        for session in sorted(self.host.snapshot.sessions, key=lambda session: session.id != self._session_id):
            is_same_agent = session.id == self._session_id or is_unique_agent_id(self._agent)
            is_read = session.id not in self.host.snapshot.unread_controllers
            if is_same_agent and is_read and self._agent in session.rows:
                self.session = session
                break
        return self.session and self.session.rows[self._agent]

    def page(self, width: int) -> Page:
        session = self.session  # this runs in a job, and the UI thread may replace it meanwhile
        return self.agent_page(session, session.rows[self._agent], width) if session else READING

    def agent_page(self, session: SessionView, row: Row, width: int) -> Page:
        raise NotImplementedError

    def hints(self) -> list[Keys]:
        ending = end_agent_keys(self.session.rows[self._agent], self.session) if self.session else []
        return ending or [Keys.HAND_OVER]

    def action_end_agent(self, act: Act) -> None:
        if self.session:
            self.host.confirm_ending(act, self.session.id, self._agent)

    def action_hand_over(self) -> None:
        if self.session:
            self.host.hand_over(self.session, self._agent)

    def action_profile(self) -> None:
        if self.session:
            self.host.open_profile(self.session, self._agent)


class FeedScreen(AgentScreen):
    BINDINGS = bindings(Keys.INFO, Keys.PROFILE)
    filter_hint = "tool, target, outcome or error"

    def __init__(self, host: Host, session: str, agent: str, with_info: bool = False) -> None:
        super().__init__(host, session, agent)
        self._with_info = with_info

    def page_inputs(self) -> object:
        return super().page_inputs(), self._with_info

    def hints(self) -> list[Keys]:
        return [Keys.INFO, *super().hints(), Keys.PROFILE]

    def agent_page(self, session: SessionView, row: Row, width: int) -> Page:
        everything = self._reader.read(row)
        added = _context_added(row, everything)
        names = {agent: other.name for agent, other in session.rows.items()}
        items = [item for item in reversed(everything) if self._passes_filter(item, names)]
        calls = plural(sum(1 for item in everything if item.call), "call")
        title = f"{len(items)} found in {calls}" if self.filter else f"{calls}, newest first"

        def item_lines(width: int) -> Sequence[Line]:
            return LazyLines(len(items), lambda n: item_line(items[n], added.get(items[n].key), names, width))

        def head(width: int) -> list[Line]:
            if self._with_info:
                prompt = self._reader.text(row.prompt) if row.prompt else ""
                return info_lines(row, session, prompt, self.host.prices, width, self.host.turn_limits)
            return feed_head(row, width)

        above, links, targets = [*head(width), BLANK], [], []
        last = row.last_reply if row.ended and not self.filter else None
        report = TextSection(
            "Final report" if row.state == "done" else "Last words", self._reader.text(last) if last else ""
        )
        if report.text and last:
            links, targets = [len(above)], [FeedItem(len(row.turns), "reply", 0, last.stream, last.at)]
            above += [heading(report.title, width), *_first_lines(report.text, width), BLANK]
        above.append(heading(title, width))
        links += range(len(above), len(above) + len(items))
        keys = [*["report" for _ in targets], *(item.key for item in items)]
        targets += items

        def text() -> str:
            parts = ["\n".join(map(plain, head(_COPIED_WIDTH)))]
            if report.text:
                parts.append(section_text([report]))
            return "\n\n".join([*parts, "\n".join([title, *map(plain, item_lines(_COPIED_WIDTH))])])

        lines = concat_lines([above, item_lines(width)])
        return Page(lines, links, lambda n: self.host.open_item(session, row.id, self._reader, targets[n]), keys, text)

    def action_info(self) -> None:
        self._with_info, self.top = not self._with_info, 0
        self.draw()

    def _passes_filter(self, item: FeedItem, names: dict[str, str]) -> bool:
        if not self.filter:
            return True
        if call := item.call:
            error = call.end.error if call.end else ""
            return self.matches_filter(call.start.name, call.start.target, call.outcome, error, call.words)
        return self.matches_filter(describe_item(item, names), item.name)


class ItemScreen(AgentScreen):
    def __init__(self, host: Host, session: SessionView, agent: str, reader: FeedReader, item: FeedItem) -> None:
        super().__init__(host, session.id, agent, reader)
        self.session, self._item = session, item

    def page_inputs(self) -> object:
        """Returns the agent's row while the item can still change, and None once its result and next turn exist."""
        row = super().page_inputs()
        is_complete = self.session and self._item.result and len(self.session.rows[self._agent].turns) > self._item.turn
        return None if is_complete else row

    def agent_page(self, session: SessionView, row: Row, width: int) -> Page:
        items = self._reader.read(row)
        self._item = item = next((each for each in items if each.key == self._item.key), self._item)
        lines, text = item_page(row, item, _context_added(row, items).get(item.key), self._reader, width)
        return Page(lines, text=text)


def _context_added(row: Row, items: list[FeedItem]) -> dict[object, int | None]:
    calls = {item.key: item.call for item in items if item.call}
    return dict(zip(calls, context_added(row.turns, list(calls.values())), strict=True))


def _first_lines(text: str, width: int) -> Sequence[Line]:
    lines = wrap_long(text, width)
    if len(lines) <= _REPORT_LINES:
        return lines
    shown = lines[: _REPORT_LINES - 1]
    return [*shown, *wrap(f"… {len(lines) - len(shown):,} more lines; ⏎ opens it", width, "dim")]
