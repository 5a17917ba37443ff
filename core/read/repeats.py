"""How often an agent has made one and the same call since it last changed anything."""

from tokwatch.core.events import ToolUse

_SHELL_EDITS_RECALLED = 8


class Repeats:
    __slots__ = ("_counts", "_shell_edits", "began", "most", "tool")

    def __init__(self, began: int = 0) -> None:
        self.began = began  # the turn from which the count runs
        self.most = 0
        self.tool: ToolUse | None = None
        self._counts: dict[int, int] = {}
        self._shell_edits: tuple[int, ...] = ()

    def after(self, tool: ToolUse, turn: int) -> "Repeats":
        if tool.kind in ("edit", "dispatch"):
            return Repeats(turn) if self.most else self
        if tool.kind == "poll" or not tool.signature:
            return self
        repeats = self
        # A command that writes a file is an edit the first time. Run again unchanged, it may be the loop itself.
        if tool.kind == "shell-edit" and tool.signature not in self._shell_edits:
            repeats = Repeats(turn)
            repeats._shell_edits = (*self._shell_edits[-_SHELL_EDITS_RECALLED:], tool.signature)
        count = repeats._counts[tool.signature] = repeats._counts.get(tool.signature, 0) + 1
        if count > repeats.most:
            repeats.most, repeats.tool = count, tool
        return repeats
