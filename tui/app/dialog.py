"""A question in a box, over the screen that it came from."""

from rich.cells import set_cell_size
from rich.segment import Segment

from tokwatch.core.errors import UserError
from tokwatch.core.guard.requests import LONGEST_SAY
from tokwatch.tui.app.host import Host, Question, Step
from tokwatch.tui.app.keys import Keys, bindings
from tokwatch.tui.app.view import BaseScreen
from tokwatch.tui.text.kit.long_text import concat_lines, wrap_long
from tokwatch.tui.text.kit.spans import BLANK, Line, clip, justify, line_width, plain

_WIDEST = 72
_FRAME = 4  # a border and a space on each side


class Dialog(BaseScreen):
    BINDINGS = bindings(Keys.BACK, Keys.YES, Keys.NO)

    def __init__(self, host: Host, question: Question) -> None:
        super().__init__(host)
        self.question = question
        self._acting = self.new_job()
        self._said_yes = False

    def on_mount(self) -> None:
        self._run(self.question.prepare)

    def lines(self, width: int, height: int) -> list[Line]:
        box = self._box(min(width, _WIDEST), max(height - 2, 4))
        x, top = (width - min(width, _WIDEST)) // 2, (height - len(box)) // 2
        behind = [plain(line) for line in self._lines_behind(width, height)[: height - 1]]  # its keys do not act now
        behind += [""] * (height - len(behind))
        lines: list[Line] = [[(text, "dim")] for text in behind]
        for y, line in enumerate(box, top):
            _, after = Segment(behind[y]).split_cells(x + line_width(line))
            lines[y] = clip([(set_cell_size(behind[y], x), "dim"), *line, (after.text, "dim")], width)
        return lines

    def set_filter(self, text: str) -> None:
        self.filter = text[:LONGEST_SAY]
        if self.question.line:
            self.question.line.text = self.filter

    def move(self, lines: int) -> None:
        self.top += lines

    def action_confirm(self) -> None:
        self._said_yes = self.question.prepare is not None
        self._run(self.question.act)

    def action_decline(self) -> None:
        if self.question.otherwise:
            self._run(self.question.otherwise)
        else:
            self.app.pop_screen()

    def _run(self, step: Step | None) -> None:
        if step and not self._acting.is_running:
            self._acting.start(lambda: _outcome_of(step), self._handle_outcome)

    def _handle_outcome(self, outcome: Question | str | UserError | None) -> None:
        if not isinstance(outcome, Question):
            self._close(outcome)
            return
        # A yes that was typed ahead counts only for the question that was on show.
        is_answered = self._said_yes and outcome.title == self.question.title
        self.question, self.top, self._said_yes = outcome, 0, False
        self.filter_hint = "a line of your own" if outcome.line else ""
        if outcome.copy:
            self.host.copy(outcome.copy)
        if is_answered:
            self._run(outcome.act)

    def _lines_behind(self, width: int, height: int) -> list[Line]:
        views = [screen for screen in self.app.screen_stack if isinstance(screen, BaseScreen)]
        return views[views.index(self) - 1].lines(width, height) if self in views else []

    def _box(self, width: int, height: int) -> list[Line]:
        question, inside = self.question, width - _FRAME
        typed = f"You add: {self.filter}{'▏' * self.is_typing}\n\n" if self.filter or self.is_typing else ""
        body = concat_lines(
            [wrap_long(question.title, inside, "bold"), [BLANK], wrap_long(typed + question.text, inside)]
        )
        self.room = max(min(len(body), height - 4), 1)
        self.scroll_to_show(None, len(body))
        thumb = self.scrollbar_thumb(len(body))
        keys: Line = [("esc", "bold"), (" close", "dim")]
        if question.act:
            keys = [("y", "bold"), (f" {question.yes}  ", ""), ("n", "bold"), (f" {question.no}", "")]
        if self.is_typing:
            keys = [("⏎", "bold"), (" done  ", "dim"), ("esc", "bold"), (" drop it", "dim")]
        elif question.line:
            keys = [*keys, ("  /", "bold"), (" add a line", "dim")]
        if thumb and line_width(longer := [*keys, ("  ", ""), *Keys.MOVE.hint]) <= inside:
            keys = longer
        rows = [*body[self.top : self.top + self.room], BLANK, clip(keys, inside)][: height - 2]
        box: list[Line] = [[("╭" + "─" * (width - 2) + "╮", "accent")]]
        for y, row in enumerate(rows):
            box.append([("│ ", "accent"), *justify(row, BLANK, inside), (" █" if y in thumb else " │", "accent")])
        return [*box, [("╰" + "─" * (width - 2) + "╯", "accent")]]

    def _close(self, outcome: str | UserError | None) -> None:
        if outcome:
            self.host.tell(str(outcome), "error" if isinstance(outcome, UserError) else "information")
        while self in self.app.screen_stack:
            self.app.pop_screen()


def _outcome_of(step: Step) -> Question | str | UserError | None:
    try:
        return step()
    except UserError as error:
        return error
