"""Which agent the user means by an id, its prefix, or a name."""

import re
from collections.abc import Callable, Sequence

from tokwatch.core.errors import UserError
from tokwatch.core.model.snapshot import Row

_CANDIDATES_NAMED = 6


def pick_agent(rows: Sequence[Row], words: str, is_wanted: Callable[[Row], bool], kind: str) -> Row:
    """The best match, even an unwanted one: once Review has ended, "Review" must not mean "Review docs"."""
    matches = _matches(rows, _plain(words))
    wanted = [row for row in matches if is_wanted(row)]
    if len(wanted) > 1:
        raise UserError(f"{words!r} matches {len(wanted)} {kind}s; give the id of one: {_listed(wanted)}")
    if matches:
        return wanted[0] if wanted else matches[-1]
    candidates = [row for row in rows if is_wanted(row)]
    fault = f"no {kind} matches {words!r}" if words.strip() else f"say which {kind}"
    raise UserError(f"{fault}; choose from: {_listed(candidates)}" if candidates else f"there is no {kind}")


def _matches(rows: Sequence[Row], typed: str) -> list[Row]:
    if not typed:
        return []
    return (
        [row for row in rows if _plain(row.id) == typed]
        or [row for row in rows if _plain(row.name) == typed]
        or [row for row in rows if _plain(row.id).startswith(typed) or _is_in_name(typed, _plain(row.name))]
    )


def _is_in_name(typed: str, name: str) -> bool:
    """Part of a word will do, but not part of a number: "task 1" is not in "task 10"."""
    not_inside_a_number = r"(?:(?<!\d)|(?!\d))"
    return re.search(not_inside_a_number + re.escape(typed) + not_inside_a_number, name) is not None


def _plain(text: str) -> str:
    return " ".join(text.casefold().split())


def _listed(rows: Sequence[Row]) -> str:
    named = ", ".join(f"{row.name} ({row.id})" for row in rows[:_CANDIDATES_NAMED])
    return f"{named}, and {len(rows) - _CANDIDATES_NAMED} more" if len(rows) > _CANDIDATES_NAMED else named
