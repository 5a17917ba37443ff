"""The typing of a filter, from its slash to enter or escape."""

from textual import events

from tokwatch.core.words import clean
from tokwatch.tui.app.keys import Keys
from tokwatch.tui.text.kit.spans import Line, clip


class FilterBox:
    """It takes keys itself. Textual's Input gets the focus late, and loses keys that arrive with the slash."""

    def __init__(self, hint: str = "") -> None:
        self.text = ""
        self.is_typing = False
        self._hint = hint

    def take_key(self, event: events.Key) -> bool:
        """Returns whether the box used the key. If so, no binding sees it."""
        if not self.is_typing:
            if not Keys.FILTER.matches(event.key):
                return False
            self.is_typing = True
        elif event.key == "enter":
            self.is_typing = False
        elif event.key == "escape":
            self.is_typing, self.text = False, ""
        elif event.key == "backspace":
            self.text = self.text[:-1]
        elif event.key == "ctrl+u":
            self.text = ""
        elif event.is_printable and event.character:
            self.text += event.character
        else:
            return False
        event.stop()
        return True

    def take_paste(self, event: events.Paste) -> bool:
        if self.is_typing:
            self.text += clean(event.text)
        return self.is_typing

    def matches(self, *texts: str) -> bool:
        """Whether each typed word is in one of the texts, in any case."""
        searched = " ".join(texts).casefold()
        return all(word in searched for word in self.text.casefold().split())

    def line(self, width: int) -> Line:
        """The footer while the user types."""
        return clip([("/" + self.text, "bold"), ("▏", "accent"), ("" if self.text else self._hint, "dim")], width)
