"""What filled the context of an agent or a session: a flame graph to walk, or a ranked list."""

from msgspec.structs import replace

from tokwatch.core.detail.feed import FeedItem, FeedReader
from tokwatch.core.model.profile import ProfilePart
from tokwatch.core.model.snapshot import SessionView
from tokwatch.core.profile.charge import session_profile
from tokwatch.tui.app.host import Host
from tokwatch.tui.app.keys import Keys, bindings, key_hints
from tokwatch.tui.app.view import BaseScreen
from tokwatch.tui.text.kit.spans import BLANK, Line, clip, first_fitting, heading, padded, wrap
from tokwatch.tui.text.pages import flame
from tokwatch.tui.text.pages.flame import FlameCell, FlameNode

_NARROWEST_GRAPH = 60
_BESIDE_THE_GRAPH = 8  # lines that it leaves for the title, the figures and the keys


class ProfileScreen(BaseScreen):
    BINDINGS = bindings(Keys.WALK, Keys.ZOOM, Keys.ZOOM_OUT, Keys.TO_SESSION, Keys.CLOSE_PROFILE)

    def __init__(self, host: Host, session: SessionView, agent: str, whole_session: bool) -> None:
        super().__init__(host)
        self._session, self._agent, self._whole_session = session, agent, whole_session
        self._reader = FeedReader(host.homes)
        self._profiling, self._copying = self.new_job(), self.new_job()
        self._asked_for: object = None
        self._zooms: list[FlameNode] = []  # the root first, and last the part that fills the width
        self.selected = FlameNode(ProfilePart(""))
        self._rows: list[list[FlameCell]] = []  # none while the screen is a list
        self._targets: dict[int, list[FlameCell]] = {}  # what a click finds on each line

    def _update_profile(self) -> None:
        """Recomputes the profile if the totals have changed. A session no longer monitored stays as last seen."""
        newest = self.host.session(self._session.id)
        if newest and self._agent in newest.rows:
            self._session = newest
        session, row, reader = self._session, self._session.rows[self._agent], self._reader
        agents, name = (session.order, "whole session") if self._whole_session else ((row.id,), row.name)
        wanted = (name, session.totals if self._whole_session else row.totals)
        if wanted != self._asked_for and not self._profiling.is_running:
            self._asked_for = wanted
            self._profiling.start(
                lambda: replace(
                    session_profile(session, agents, reader, self.host.prices, single_calls=True).tree, name=name
                ),
                self._set_profile,
            )

    def _set_profile(self, profile: ProfilePart) -> None:
        root = FlameNode(profile)
        if self._zooms:
            self._zooms = list(dict.fromkeys(node.counterpart_in(root) for node in self._zooms))
            self.selected = self.selected.counterpart_in(root)
        else:
            self._zoom_in(root)

    def lines(self, width: int, height: int) -> list[Line]:
        self._update_profile()
        self._rows, self._targets = [], {}
        name = "whole session" if self._whole_session else self._session.rows[self._agent].name
        lines = [heading(first_fitting((f"What filled the context · {name}", f"Context · {name}"), width), width)]
        method: list[Line] = []
        if not self._zooms:
            lines += wrap("Reading…", width, "dim")
        elif not self._zooms[0].part.tokens:
            lines += wrap("No turns so far.", width, "dim")
        else:
            wordings = f"Re-reads count. {flame.METHOD}", "Total exact; parts shared out by size"
            method = [[(first_fitting(wordings, width), "dim")]] if height >= 10 else []
            self._add_profile(lines, width, height, height - len(method) - 1)
        listed = self._zooms[-1].children if self._zooms and not self._rows else []
        note = [(f"{listed.index(self.selected) + 1}/{len(listed)}", "dim")] if len(listed) > self.room else []
        body = [*padded(lines, height - len(method) - 1), *method, self.footer(note, width)]
        return [clip(line, width) for line in body]

    def _add_profile(self, lines: list[Line], width: int, height: int, room: int) -> None:
        top, whole = self._zooms[-1], self._zooms[0].part.tokens
        rows = flame.lay_out(top, width, (height - _BESIDE_THE_GRAPH) // 2)
        if width >= _NARROWEST_GRAPH and len(rows) > 1 and rows[1][0].node.first is None:
            self._rows = rows
            graph = flame.graph_lines(rows, self._highlighted_cell()[1].node, whole)
            self._targets = {len(lines) + y: rows[y // 2] for y in range(len(graph))}
            lines += [*graph, BLANK]
            self.top, described = 0, self.selected
        else:
            described = top
            self.selected = next((node for node in self.selected.lineage if node in top.children), _first_child(top))
        if self._rows or top.parent:
            lines.append([(flame.breadcrumbs(described, width), "bold")])
        lines += flame.node_stats_lines(described, whole, width)
        if described.children and not (self._rows and len(lines) + 1 >= room):
            self._add_list(lines, described, width, room)
        elif origin := described.part.origin:
            agent = self._session.rows[origin.agent].name
            lines += wrap(f"Turn {origin.call.turn} of {agent}; ⏎ opens the call.", width, "dim")

    def _add_list(self, lines: list[Line], node: FlameNode, width: int, room: int) -> None:
        """Appends a ranked list of the node's children: as many as fit under the graph, or with no graph, scrolling."""
        children, whole = node.children, self._zooms[0].part.tokens
        below: list[Line] = []
        if not self._rows and room - len(lines) > 8:
            title = heading(flame.breadcrumbs(self.selected, width), width)
            below = [title, *flame.node_stats_lines(self.selected, whole, width), BLANK][:3]
        self.room = max(room - len(lines) - len(below) - 1, 1)
        if not self._rows:
            self.scroll_to_show(children.index(self.selected), len(children))
        shown = children[self.top : self.top + self.room]
        if self._rows and len(shown) < len(children) and node.first is None:
            shown[-1] = node.lump_from(len(shown) - 1)
        self._targets |= {y: [FlameCell(child, 0, width)] for y, child in enumerate(shown, len(lines) + 1)}
        lines += flame.list_lines(shown, self.selected, max(child.part.tokens for child in children), whole, width)
        lines += [*[BLANK] * (self.room - len(shown)), *below]

    def keys_line(self, width: int) -> Line:
        keys = [Keys.ZOOM] if self.selected.part.parts else []
        if self.selected.part.origin:
            keys = [Keys.OPEN]
        keys.append(Keys.TO_AGENT if self._whole_session else Keys.TO_SESSION)
        keys += [Keys.WALK, Keys.COPY] if self._rows else [Keys.COPY]
        back = Keys.ZOOM_OUT if len(self._zooms) > 1 else Keys.BACK
        return key_hints([*keys, back], width, kept=1)

    def _highlighted_cell(self) -> tuple[int, FlameCell]:
        """The depth and the graph cell of the selected node or, if it is not drawn, of the cell that contains it."""
        drawn = {cell.node: (level, cell) for level, row in enumerate(self._rows) for cell in row}
        gathering = {node.parent: place for node, place in drawn.items() if node.first is not None}
        for node in reversed(self.selected.lineage):
            if place := drawn.get(node) or gathering.get(node.parent):
                return place
        return 0, self._rows[0][0]

    def move(self, lines: int) -> None:
        if not self._zooms:
            return
        if not self._rows:
            if listed := self._zooms[-1].children:
                self.selected = listed[min(max(listed.index(self.selected) + lines, 0), len(listed) - 1)]
            return
        level, cell = self._highlighted_cell()
        if lines < 0 and level:
            self.selected = next(above.node for above in self._rows[max(level + lines, 0)] if above.covers(cell.x))
        elif lines > 0:
            below = [each for row in self._rows[level + 1 : level + 2] for each in row if cell.covers(each.x)]
            if below and cell.node is self.selected:
                self.selected = below[0].node

    def action_walk(self, step: int) -> None:
        if self._rows:
            level, cell = self._highlighted_cell()
            row = self._rows[level]
            self.selected = row[min(max(row.index(cell) + step, 0), len(row) - 1)].node
            self.draw()

    def clicked(self, x: int, y: int) -> None:
        node = next((cell.node for cell in self._targets.get(y, ()) if cell.covers(x)), None)
        if len(self._zooms) > 1 and node is self._zooms[-1]:
            self.action_zoom_out()
        elif node is self.selected:
            self.action_zoom()
        elif node:
            self.selected = node

    def _zoom_in(self, node: FlameNode) -> None:
        if not self._zooms or (node.children and node is not self._zooms[-1]):
            self._zooms.append(node)
            self.selected, self.top = _first_child(node), 0

    def action_zoom(self) -> None:
        if origin := self.selected.part.origin:
            call, given = origin.call, origin.input
            item = FeedItem(call.turn, "tool", 0, given.stream, given.at, call=call, result=origin.result)
            self.host.open_item(self._session, origin.agent, self._reader, item)
        elif self._zooms:
            self._zoom_in(self.selected)
            self.draw()

    def action_zoom_out(self) -> None:
        if len(self._zooms) > 1:
            self.selected = self._zooms.pop()
            self.draw()
        else:
            self.app.pop_screen()

    def action_switch_scope(self) -> None:
        self._whole_session = not self._whole_session
        self._profiling.abandon()
        self._asked_for, self._zooms, self.selected = None, [], FlameNode(ProfilePart(""))
        self.draw()

    def action_copy(self) -> None:
        if self._zooms:
            top, whole = self._zooms[-1], self._zooms[0].part.tokens
            self._copying.start(lambda: flame.indented_text(top, whole), self.host.copy)


def _first_child(node: FlameNode) -> FlameNode:
    return node.children[0] if node.children else node
