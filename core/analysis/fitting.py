"""Fits a note into its room, by leaving out whole entries, the least important first."""

from collections import Counter
from typing import NamedTuple

_LEFT_OUT = "({} more left out)"
_GAP = "[…]"


class Entry(NamedTuple):
    heading: str
    place: int  # its order under the heading. A later entry for the same place replaces it, if there is room.
    text: str  # empty for one that is only counted
    priority: int  # the lowest gets room first


def fit(title: str, entries: list[Entry], room: int) -> str:
    """Headings keep the order in which they first come."""
    places = Counter(heading for heading, _ in dict.fromkeys((entry.heading, entry.place) for entry in entries))
    shown: dict[str, dict[int, str]] = {heading: {} for heading in places}
    room -= len(title)
    if room < 0:
        return ""
    for entry in sorted(entries, key=lambda entry: entry.priority):
        texts = shown[entry.heading]
        cost = len(entry.text) - len(texts[entry.place]) if entry.place in texts else len(entry.text) + 1
        if not texts:
            cost += len(f"\n\n{entry.heading}\n{_LEFT_OUT.format(places[entry.heading])}")
        if entry.text and cost <= room:
            texts[entry.place] = entry.text
            room -= cost
    parts = [title]
    for heading, texts in shown.items():
        lines = [texts[place] for place in sorted(texts)]
        if len(texts) < places[heading]:
            lines.append(_LEFT_OUT.format(places[heading] - len(texts)))
        if texts:
            parts.append("\n".join([heading, *lines]))
    return "\n\n".join(parts)


def shorten(text: str, room: int) -> str:
    """Its start and its end, with the gap marked. It breaks between lines, or between the words of a long one."""
    if len(text) <= room:
        return text
    head, tail = text[: room * 2 // 3], text[len(text) - room // 3 :]
    head = head.rpartition("\n" if "\n" in head[len(head) // 2 :] else " ")[0]
    tail = tail.partition("\n" if "\n" in tail[: len(tail) // 2] else " ")[2]
    return f"{head} {_GAP} {tail}".strip()
