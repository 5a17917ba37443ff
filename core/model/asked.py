"""The one event that holds whole text. Only a detailed read has it, and it is never stored."""

from tokwatch.core.model.events import Event


class Asked(Event, frozen=True):
    """What the user typed, or what a subagent's parent told it, without anything that the client added."""

    words: str
