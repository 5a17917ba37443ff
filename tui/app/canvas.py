"""The app's only widget: it draws lines of styled text, and repaints only those that have changed."""

from functools import cache
from typing import ClassVar

from rich.segment import Segment
from rich.style import Style
from textual.geometry import Region
from textual.strip import Strip
from textual.widget import Widget

from tokwatch.tui.text.kit.spans import BLANK, Line

_NAMES = ("failed", "good", "warning", "write", "accent", "read")
_COLOURS = {
    # A terminal's own yellow and cyan can hardly be read on white. These mid-tones suit either background.
    "terminal": ("red", "green", "color(166)", "magenta", "color(31)", "blue"),
    "dark": ("#ff6b6b", "#6fcf7f", "#f0b849", "#d98fe0", "#56c8d8", "#5b8fd9"),
    "light": ("#c4192b", "#1b7a34", "#9a5b00", "#9b2fae", "#00707f", "#3b6fc4"),
}
_GREYS = {"dark": "#8d939c", "light": "#636a73"}
_BARS = {"dark": "on #2b3d5c", "light": "on #d3e1f7"}


@cache
def _style(theme: str, names: str) -> Style:
    colours = dict(zip(_NAMES, _COLOURS[theme], strict=True))
    parts = {**colours, "critical": f"bold {colours['failed']}"}
    if "selected" in names.split():
        parts |= {"selected": _BARS.get(theme, "reverse"), "dim": "not dim"}
    if theme in _GREYS and names == "dim":
        parts["dim"] = _GREYS[theme]
    return Style.parse(" ".join(parts.get(name, name) for name in names.split()) or "none")


def _in_one_colour(bar: Line) -> Line:
    """Gives the selected row one colour, as reverse video would look patchy: its icon's, if that is an alert."""
    icon = {name for _, names in bar[:2] for name in names.split()}
    colour = next((name for name in ("critical", "failed", "warning") if name in icon), "")
    return [(text, f"{colour} {'bold' if 'bold' in names else ''} selected") for text, names in bar]


class Canvas(Widget):
    ALLOW_SELECT: ClassVar[bool] = False
    DEFAULT_CSS = "Canvas { width: 1fr; height: 1fr; }"

    def __init__(self, theme: str) -> None:
        super().__init__()
        self.lines: list[Line] = []
        self._theme = theme

    def show(self, lines: list[Line]) -> None:
        before, self.lines = self.lines, lines
        changed = [y for y in range(max(len(before), len(lines))) if before[y : y + 1] != lines[y : y + 1]]
        if changed:
            self.refresh(*(Region(0, y, self.size.width, 1) for y in changed))

    def on_unmount(self) -> None:
        self.refresh()  # it empties the cache of drawn lines, which Textual keeps for its last thousand widgets

    def render_line(self, y: int) -> Strip:
        base = self.rich_style
        line = self.lines[y] if y < len(self.lines) else BLANK
        if self._theme not in _BARS and line and line[0][1].endswith("selected"):
            line = _in_one_colour(line)
        segments = [Segment(text, base + _style(self._theme, names)) for text, names in line if text]
        return Strip(segments).adjust_cell_length(self.size.width, base)
