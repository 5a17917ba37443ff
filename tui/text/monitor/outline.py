"""Which rows the tree shows, and in what order: nesting, grouping, sorting, filtering and folding."""

import re
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from typing import Literal, NamedTuple

from tokwatch.core.model.snapshot import AT_WORK, Row, SessionView, pressing_first
from tokwatch.core.model.streams import CONTROLLER

Key = tuple[str, str]  # the session, and an agent's id or the name of a row that sums several
_LEAD = 1.25  # the cursor leaves its agent only for one that has used this many times its tokens

SORTS: dict[str, Callable[[Row], float]] = {
    "newest": lambda row: 0,
    "turns": lambda row: len(row.turns),
    "context": lambda row: row.context,
    "cache read": lambda row: row.totals.cache_read,
    "cost": lambda row: row.totals.cost or 0,
}
_WAITING, _ALARMING, _WORKING = range(3)
_FINISHED = "finished under "
_WHOLE_SESSION = "whole session"


class TreeOptions(NamedTuple):
    sort: str = "newest"
    by_task: bool = False
    filter: str = ""
    show_finished: bool = False
    closed: frozenset[Key] = frozenset()


class TreeEntry(NamedTuple):
    key: Key
    kind: Literal["agent", "task", "finished", "session"]
    lasts: tuple[bool, ...]  # at each depth, whether this branch is the last
    members: tuple[str, ...]  # the agents that it sums, or that it hides because it is closed
    name: str = ""
    has_children: bool = False


class _Node:
    __slots__ = ("children", "finished", "key", "name", "rank", "row")

    def __init__(self, key: Key, row: Row | None, name: str = "") -> None:
        self.key, self.row, self.name = key, row, name
        self.children: list[_Node] = []
        self.finished: list[_Node] = []
        self.rank: tuple[float, int] = (0, 0)

    def walk(self, closed: frozenset[Key] = frozenset()) -> list["_Node"]:
        """This node and all nodes below it, parents first, without the children of closed ones."""
        nodes = [self]
        for node in nodes:
            if node.key not in closed:
                nodes += node.children
        return nodes

    def outlier_tokens(self) -> int:
        """A sort key for folding: 0 if no agent in this branch has an alert, else the largest one's tokens plus 1."""
        rows = (node.row for node in self.walk() if node.row and node.row.alerts)
        return max((row.totals.tokens + 1 for row in rows if row.urgency), default=0)

    def agents(self) -> list[str]:
        return [node.row.id for node in self.walk() if node.row]


def outline(
    sessions: Sequence[SessionView], options: TreeOptions, room: int | None = None, keep: Key | None = None
) -> list[TreeEntry]:
    """Lists the tree's rows. To fit `room`, finished agents fold into one row: bottom ones first, alerting ones last.

    The row `keep` is never folded. If there are several sessions, each begins with a heading row.
    """
    headings = {}
    if len(sessions) > 1 and not options.filter:
        headings = {s.id: TreeEntry((s.id, _WHOLE_SESSION), "session", (), (), has_children=True) for s in sessions}
    shut = {session for session, heading in headings.items() if heading.key in options.closed}
    roots = {session.id: _tree_of(session, options) for session in sessions if session.id not in shut}
    if room is not None and not options.show_finished and not options.filter:
        _fold_finished(list(roots.values()), options.closed, room - len(headings), keep)
    entries: list[TreeEntry] = []
    for session in sessions:
        if session.id in headings:
            entries.append(headings[session.id])
        if session.id in roots:
            entries += _visible_entries(roots[session.id], options.closed)
    return entries


def _tree_of(session: SessionView, options: TreeOptions) -> _Node:
    rows, measure = session.rows, SORTS[options.sort]
    wanted = _matching_agents(rows, options.filter.strip().casefold()) if options.filter else rows
    nodes = {agent: _Node((session.id, agent), rows[agent]) for agent in session.order if agent in wanted}
    root, tasks = nodes[CONTROLLER], dict[str, _Node]()
    for position, (agent, node) in enumerate(nodes.items()):
        row = rows[agent]
        node.rank = (measure(row), position)
        if node is root:
            continue
        parent = nodes.get(row.parent or CONTROLLER, root)
        if options.by_task and row.task and parent is root:
            name = f"{row.task.name} of plan {row.task.plan}"
            if name not in tasks:
                tasks[name] = _Node((session.id, name), None, row.task.name)
                root.children.append(tasks[name])
            parent = tasks[name]
            parent.rank = (parent.rank[0] + node.rank[0], parent.rank[1] or position)
        parent.children.append(node)
    for node in (*nodes.values(), *tasks.values()):
        if len(node.children) > 1:
            node.children.sort(key=lambda child: child.rank, reverse=True)
    return root


def _matching_agents(rows: Mapping[str, Row], words: str) -> set[str]:
    """The ids of the agents that match the filter's words, and of their ancestors."""
    found = {CONTROLLER}
    model = re.sub(r"(?<=\w)[ .](?=\d)", "-", words)  # the table shows claude-opus-5-6 as "opus 5.6"
    for row in rows.values():
        about = f"{row.name}\n{row.agent_type}\n{row.state}".casefold()
        is_of_model = any(spelling in row.model.casefold() for spelling in (words, model))
        if words in about or is_of_model or row.id.startswith(words):
            above: Row | None = row
            while above and above.id not in found:
                found.add(above.id)
                above = rows.get(above.parent or CONTROLLER)
    return found


def _fold_finished(roots: list[_Node], closed: frozenset[Key], room: int, keep: Key | None) -> None:
    excess = sum(len(root.walk(closed)) for root in roots) - room
    if excess <= 0:
        return
    candidates: list[tuple[_Node, _Node]] = []
    for root in roots:
        needed = {root}
        for node in reversed(root.walk()):
            if node.key == keep or (node.row and not node.row.ended) or not needed.isdisjoint(node.children):
                needed.add(node)
        parents = [node for node in root.walk(closed) if node in needed and node.key not in closed]
        candidates += [(parent, child) for parent in parents for child in parent.children if child not in needed]
    for parent, child in sorted(candidates, key=lambda pair: (pair[1].outlier_tokens(), pair[1].rank)):
        if excess <= 0:
            break
        if not parent.finished:
            excess += 1  # for the row that stands for them
        excess -= len(child.walk(closed))
        parent.finished.append(child)
    for parent in {parent for parent, _ in candidates}:
        if len(parent.finished) == 1 and not parent.finished[0].children:
            parent.finished = []  # folding one row saves nothing


def _visible_entries(root: _Node, closed: frozenset[Key]) -> Iterator[TreeEntry]:
    stack: list[TreeEntry | tuple[_Node, tuple[bool, ...]]] = [(root, ())]
    while stack:
        item = stack.pop()
        if isinstance(item, TreeEntry):
            yield item
            continue
        node, lasts = item
        is_closed = node.key in closed
        if node.row:
            hidden = tuple(node.agents()[1:]) if is_closed else ()
            yield TreeEntry(node.key, "agent", lasts, hidden, has_children=bool(node.children))
        else:
            yield TreeEntry(node.key, "task", lasts, tuple(node.agents()), node.name, True)
        if is_closed or not node.children:
            continue
        folded = set(node.finished)
        if folded:
            members = tuple(agent for child in node.finished for agent in child.agents())
            stack.append(TreeEntry((node.key[0], _FINISHED + node.key[1]), "finished", (*lasts, True), members))
        shown = [child for child in node.children if child not in folded]
        stack += [(child, (*lasts, child is shown[-1] and not folded)) for child in reversed(shown)]


def default_selection(sessions: Sequence[SessionView], shown: Container[Key], present: Key | None) -> Key | None:
    """The row to select until the user picks one: an agent that needs attention, else the heaviest working one."""
    priorities = {}
    for session in sessions:
        for agent in (*session.active, *session.just_failed):
            key, row = (session.id, agent), session.rows[agent]
            if key in shown and agent not in session.known and (priority := _selection_priority(row)):
                priorities[key] = priority, -row.totals.tokens * (_LEAD if key == present else 1)
    return min(priorities, key=priorities.__getitem__, default=None)


def _selection_priority(row: Row) -> tuple[object, ...]:
    """A sort key for choosing the agent to select by default, lowest first. Empty if the agent is no candidate."""
    if row.state == "waiting":
        return _WAITING, row.asked_at
    if any(alert.level != "hint" and not alert.is_row_only for alert in row.alerts):
        return _ALARMING, *pressing_first(row)[:-1]
    return (_WORKING,) if row.state in AT_WORK and row.role in ("subagent", "teammate") else ()
