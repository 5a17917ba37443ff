"""Writes a note from which a fresh session or agent can carry the work on."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from tokwatch.core.handover.gather import HandoverFacts, Request, SubagentTask, gather_facts
from tokwatch.core.model.events import ToolStarted
from tokwatch.core.model.snapshot import Row, SessionView
from tokwatch.core.model.streams import CONTROLLER
from tokwatch.core.sources.commands import checksum
from tokwatch.core.sources.known import Sources
from tokwatch.core.words import clean, plural, printable, title_of_prompt

_LEFT_OUT = "({} more left out)"
_GAP = "[…]"
LONGEST = 8000  # characters


class Entry(NamedTuple):
    heading: str
    place: int  # its order under the heading. A later entry for the same place replaces it, if there is room.
    text: str  # empty for one that is only counted
    priority: int  # the lowest gets room first


def fit(title: str, entries: list[Entry], room: int) -> str:
    """Returns a note of at most `room` characters, with the entries that matter most under their headings."""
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
    """Cuts out the middle of a long text, between lines or words, and shows the gap."""
    if len(text) <= room:
        return text
    head, tail = text[: room * 2 // 3], text[len(text) - room // 3 :]
    head = head.rpartition("\n" if "\n" in head[len(head) // 2 :] else " ")[0]
    tail = tail.partition("\n" if "\n" in tail[: len(tail) // 2] else " ")[2]
    return f"{head} {_GAP} {tail}".strip()


_ESSENTIAL, _UNFINISHED, _RECENT, _WHOLE, _USEFUL, _FULLER, _SPARE = range(7)  # priorities
_RECENT_FILES = 20
_MOST_FILES = 500  # under one heading. More would not fit.
_FEW, _MANY = 8, 150  # under one heading, a few entries have a higher priority, and beyond many they are cut short
_LONGEST_READ, _LONGEST_SKIMMED = 200_000, 4000  # characters of a main request, and of any other
_MAY_BE_CUT = 58  # a command this long may have lost its end, as may a name made from a prompt
_LONG_NAME = 150
_EARLIER = " (before the last /clear)"


def hand_over(sources: Sources, session: SessionView, agent: str = CONTROLLER, room: int = LONGEST) -> str:
    """Builds the note from the transcripts. It has at most `room` characters, and never more than LONGEST."""
    room, row, found = min(room, LONGEST), session.rows[agent], gather_facts(sources, session, agent)
    if agent == CONTROLLER:
        title = f"Hand-over of the work in {_one_line(session.cwd) or 'this folder'}, from its transcripts."
        entries = [*_requests("The user's requests, oldest first:", found.requests, room), *_plan(found, session.cwd)]
    else:
        outcome = f"{row.state if row.ended else 'unfinished'} after {plural(len(row.turns), 'turn')}"
        title = f'Hand-over of agent {clean(row.id)}, "{_name(row.name)}": {outcome}.'
        requests = found.requests or [Request(sources.text(row.prompt) if row.prompt else "", False)]
        entries = [*_requests("Its task, as it was given:", requests, room), *_last_steps(row, session.cwd)]
    entries += [*_subagent_tasks(found, session.cwd), *_to_dos(found), *_failures(found), *_files(found, session.cwd)]
    if found.last_reply and (reply := _clean_lines(sources.text(found.last_reply))):
        heading = "The last reply (the model's own words, not the user's, and not checked):"
        for priority, size in ((_RECENT, room // 16), (_FULLER, room // 5)):
            entries.append(Entry(heading, 0, _quoted(shorten(reply, size)), priority))
    return fit(title, entries, room)


def _requests(heading: str, requests: list[Request], room: int) -> Iterator[Entry]:
    first_here = next((place for place, request in enumerate(requests) if not request.is_earlier), 0)
    last_prompt = max((place for place, request in enumerate(requests) if not request.is_from_a_dialog), default=0)
    main = {0, first_here, last_prompt, len(requests) - 1}
    for age, (place, request) in enumerate(reversed(list(enumerate(requests)))):
        if place in main:
            words = _clean_lines(request.words)
            sizes = [(_ESSENTIAL, room // 8), (_WHOLE, room // 4), (_WHOLE, room // 2), (_WHOLE, room)]
        else:
            words = _clean_lines(request.words, _LONGEST_SKIMMED if age < _MANY else _MAY_BE_CUT)
            brief, fuller = _USEFUL if age < 2 * _FEW else _SPARE, _FULLER if age < _FEW else _SPARE
            sizes = [(brief, room // 25), (fuller, room // 5)]
        label = f"{place + 1}.{_EARLIER if request.is_earlier else ''}"
        if words:
            for priority, size in sizes:
                yield Entry(heading, place, f"{label}\n{_quoted(shorten(words, size))}", priority)


def _plan(found: HandoverFacts, cwd: str) -> Iterator[Entry]:
    path, heading = _path(found.plan_file, cwd), f"Plan{_EARLIER if found.plan_is_earlier else ''}:"
    if path:
        yield Entry(heading, 0, f"- File: {path}", _ESSENTIAL)
    if found.plan_skill:
        yield Entry(
            heading, 1, f"- To resume it: /{_one_line(found.plan_skill).lstrip('/')} {path}".rstrip(), _ESSENTIAL
        )
    elif path:
        yield Entry(heading, 1, f"- To resume it, if work is left: Continue the plan in {path}", _ESSENTIAL)


def _last_steps(row: Row, cwd: str) -> Iterator[Entry]:
    for age, call in enumerate(reversed(row.recent[-_FEW:])):
        tool, outcome = call.start, "no result" if call.outcome == "running" else call.outcome
        target = _path(tool.target, cwd) if tool.kind in ("read", "edit") else _target(tool)
        text = f"- {_one_line(f'{tool.name} {target}')}: {outcome}"
        yield Entry("Its last tool calls, oldest first:", -age, text, _RECENT if age < 3 else _USEFUL)


def _subagent_tasks(found: HandoverFacts, cwd: str) -> Iterator[Entry]:
    heading, jobs = "Subagents' tasks, oldest first:", list(found.jobs.values())
    unfinished = 0
    for age, job in enumerate(reversed(jobs)):
        text = f"- {_name(job.name) or 'Unnamed'}: {job.state}{_task_remark(job)}"
        if job.state == "done":
            yield Entry(heading, -age, text, _RECENT if age < _FEW else _FULLER)
            continue
        unfinished += 1
        yield Entry(heading, -age, text, _UNFINISHED if unfinished <= _FEW or job.state == "running" else _USEFUL)
        if job.edits:
            more = f" and {len(job.edits) - _FEW} more" if len(job.edits) > _FEW else ""
            edits = ", ".join(_path(path, cwd) for path in job.edits[-_FEW:])
            yield Entry(heading, -age, f"{text}; it edited {edits}{more}", _RECENT if unfinished <= _FEW else _FULLER)


def _task_remark(job: SubagentTask) -> str:
    if job.state in ("running", "idle"):
        return f" (agent {clean(job.agent)}; do not start it again)"
    return _EARLIER if job.is_earlier else ""


def _to_dos(found: HandoverFacts) -> Iterator[Entry]:
    still_open = [to_do for to_do in found.to_dos if to_do.text and to_do.status not in ("completed", "deleted")]
    for place, to_do in enumerate(still_open):
        text = f"- {_name(to_do.text)}{' (in progress)' if to_do.status == 'in_progress' else ''}"
        yield Entry("Open to-dos:", place, text, _UNFINISHED if place < _FEW else _USEFUL)


def _failures(found: HandoverFacts) -> Iterator[Entry]:
    for place, failure in enumerate(found.failures()[:_FEW]):
        text = f"- {_target(failure.command)} (failed {plural(failure.times, 'time')})"
        yield Entry("Commands whose last run failed, latest first:", place, text, _UNFINISHED if place < 3 else _FULLER)


def _files(found: HandoverFacts, cwd: str) -> Iterator[Entry]:
    listed = Counter[str]()
    for place, (path, was_edited) in enumerate(found.files().items()):
        if was_edited:
            heading, priority = "Files edited, latest first:", _USEFUL if place < 2 * _RECENT_FILES else _FULLER
        else:
            heading, priority = "Files only read, latest first:", _SPARE
        listed[heading] += 1
        text = f"- {_path(path, cwd)}" if listed[heading] <= _MOST_FILES else ""
        yield Entry(heading, place, text, _RECENT if place < _RECENT_FILES else priority)


def _clean_lines(text: str, most: int = _LONGEST_READ) -> str:
    """Returns the text's printable, non-empty lines, cut to `most` characters."""
    if len(text) > most:
        text = _without_last_word(text[:most])
    return "\n".join(line.rstrip() for line in printable(text).replace("\t", " ").splitlines() if line.strip())


def _without_last_word(text: str) -> str:
    """Replaces a cut text's last word with an ellipsis. Half a word misleads, and may be the start of a secret."""
    return " ".join([*text.rsplit(maxsplit=1)[:-1], "…"])


def _one_line(text: str) -> str:
    return " ".join(_clean_lines(text).split())


def _name(text: str) -> str:
    may_be_cut = len(text) >= _LONG_NAME or (len(text) >= _MAY_BE_CUT and title_of_prompt(text) == text)
    return _one_line(_without_last_word(text) if may_be_cut else text)


def _target(tool: ToolStarted) -> str:
    is_whole = len(tool.target) < _MAY_BE_CUT or checksum(tool.target) == tool.signature
    return _one_line(tool.target if is_whole else _without_last_word(tool.target))


def _path(path: str, cwd: str) -> str:
    root = cwd.rstrip("/\\")
    return _one_line(path[len(root) + 1 :] if root and path.startswith((f"{root}/", f"{root}\\")) else path)


def _quoted(text: str) -> str:
    """Quotes every line, so that none can pass for one of the note's own."""
    return "> " + text.replace("\n", "\n> ")
