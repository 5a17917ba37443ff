"""Writes a note from which a fresh session or agent can carry the work on."""

import re
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from tokwatch.core.handover.gather import HandoverFacts, gather_facts
from tokwatch.core.model.events import ToolStarted
from tokwatch.core.model.snapshot import Row, SessionView
from tokwatch.core.model.streams import CONTROLLER, file_of
from tokwatch.core.secrets import mask_secrets
from tokwatch.core.sources.commands import checksum, makes_git_commit
from tokwatch.core.sources.known import Sources
from tokwatch.core.words import clean, plural, printable, title_of_prompt

_GAP = "[…]"
LONGEST = 8000  # characters


class NoteEntry(NamedTuple):
    heading: str
    place: int  # its order under the heading. A later entry for the same place replaces it, if there is room.
    text: str
    priority: int  # the lowest gets room first


def fit_note(title: str, entries: list[NoteEntry], room: int) -> str:
    """Returns a note of at most `room` characters, with the entries that matter most under their headings."""
    shown: dict[str, dict[int, str]] = {entry.heading: {} for entry in entries}
    room -= len(title)
    if room < 0:
        return ""
    for entry in sorted(entries, key=lambda entry: entry.priority):
        texts = shown[entry.heading]
        cost = len(entry.text) - len(texts[entry.place]) if entry.place in texts else len(entry.text) + 1
        if not texts:
            cost += len(f"\n\n{entry.heading}")
        if cost <= room:
            texts[entry.place] = entry.text
            room -= cost
    parts = ["\n".join([heading, *(texts[at] for at in sorted(texts))]) for heading, texts in shown.items() if texts]
    return "\n\n".join([title, *parts])


def shorten(text: str, room: int) -> str:
    """Cuts out the middle of a long text, between lines or words, and shows the gap."""
    if len(text) <= room:
        return text
    head, tail = text[: room * 2 // 3], text[len(text) - room // 3 :]
    head = head.rpartition("\n" if "\n" in head[len(head) // 2 :] else " ")[0]
    tail = tail.partition("\n" if "\n" in tail[: len(tail) // 2] else " ")[2]
    return f"{head} {_GAP} {tail}".strip()


_ESSENTIAL, _UNFINISHED, _RECENT, _WHOLE, _USEFUL, _FULLER, _SPARE, _LEFT_OVER = range(8)  # priorities
_FEW, _RECENT_FILES, _MOST_FILES = 8, 20, 200
_LATEST_REQUESTS, _REPLIES_READ = 6, 30
_LONGEST_READ, _LONGEST_ORDER = 200_000, 400  # characters
_LONGEST_REMARK = 250  # an earlier reply this short was only said in passing
_MAY_BE_CUT = 58  # a command this long may have lost its end, as may a name made from a prompt
_LONG_NAME = 150
_EARLIER = " (before the last /clear)"
_ASSENT = (
    r"(?i)(?:(?:y|yes|yeah|yep|ok|okay|sure|please|continue|proceed|thanks|great|sounds good|do it|try again"
    r"|keep going|go(?: on| ahead| for it)?)\b\W*)+"
)
_STANDING_ORDER = r"(?i)\b(?:always|never|from now on|(?:every|each) time|(?:do not|don'?t) ask|only stop|remember)\b"
# A long fenced block, a run of lines that begin as a log's or a stack trace's do, or a long stretch of JSON.
_PASTED = (
    r"(?m)^```\w*\n(?:(?!```).*\n){8,}```|(?:^[ \t]*(?:\[?\d\d[\d:./-]{4}|at |File \"|\[?[A-Z]{4,7}\b[]: ]|\S+:\d+)"
    r".*\n?(?:^ .*\n?)?){4,}|\{\".{300,}"
)
_CLIENTS_FRAMING = (
    r"(?s)\AThis session is being continued.*?Summary:|If you need specific details from before compaction.*"
    r"| \(disable recaps in /config\)"
)
_SKILL_BODY = r"(?s)\A([^\n]*+)\n.*Base directory for this skill:.*base directory\.\n"
_CONCERN = r"\b(?:DONE_WITH_CONCERNS|BLOCKED|NEEDS_CONTEXT)\b"  # the statuses of a plan's subagents


def hand_over(
    sources: Sources, session: SessionView, agent: str = CONTROLLER, room: int = LONGEST, say: str = ""
) -> str:
    """Builds the hand-over note, with the user's line `say` first, in at most `min(room, LONGEST)` characters."""
    room, row, found = min(room, LONGEST), session.rows[agent], gather_facts(sources, session, agent)
    entries = [NoteEntry("The user adds:", 0, _quoted(mask_secrets(_one_line(say))), _ESSENTIAL)] if say else []
    standing = [*_reply_entries(sources, found, room), *_last_steps(row, found, session.cwd)]
    if agent == CONTROLLER:
        title = f"Hand-over of the work in {_one_line(session.cwd) or 'this folder'}. Its lists may be incomplete."
        entries += [*standing, *_request_entries(found, room), *_plan_entries(found, session.cwd)]
    else:
        state = "ended" if row.state == "done" else row.state  # it may have given up
        outcome = f"{state if row.ended else 'unfinished'} after {plural(len(row.turns), 'turn')}"
        title = f'Hand-over of agent {clean(row.id)}, "{_tidy_name(row.name)}": {outcome}. Its lists may be incomplete.'
        entries += [*_task_entries(sources, row, found, room), *standing]
    entries += [*_to_do_entries(found), *_failure_entries(found), *_subagent_tasks(sources, found, session.cwd)]
    entries += [*_commit_entries(found), *_file_entries(found, session.cwd)]
    for stream, _ in row.streams[-1:]:
        path = file_of(stream.id)
        text = f"- {_one_line(path)}" + (f" (session {clean(stream.agent or session.id)})" if path != stream.id else "")
        entries.append(NoteEntry("The old transcript, to search for the rest (too long to read):", 0, text, _RECENT))
    return fit_note(title, entries, room)


def _quote_entries(heading: str, place: int, label: str, words: str, sizes: dict[int, int]) -> Iterator[NoteEntry]:
    """Yields a quote at each length in `sizes` (by priority), so that the note uses the longest that fits."""
    for priority, size in sizes.items() if words else ():
        yield NoteEntry(heading, place, f"{label}\n{_quoted(shorten(words, size))}", priority)


def _reply_entries(sources: Sources, found: HandoverFacts, room: int) -> Iterator[NoteEntry]:
    heading = "Where things stand, in the model's own words (not the user's, and not checked):"

    def when(requests: int) -> str:
        is_last = requests == len(found.requests)
        return "after the last request" if is_last else f"before request {requests + 1}, so it may be out of date"

    replies = ((reply, _clean_lines(sources.text(reply.locator))) for reply in found.replies[::-1][:_REPLIES_READ])
    answer = next((reply for reply in found.replies if reply.requests == len(found.requests)), None)
    telling = (
        (reply, words)
        for reply, words in replies
        if reply in (found.replies[-1], answer) or len(words) > _LONGEST_REMARK
    )
    for age, (reply, words) in enumerate(islice(telling, 3)):
        sizes = {_USEFUL: room // 12, _FULLER if reply.requests == len(found.requests) else _SPARE: room // 3}
        sizes = sizes if age else {_ESSENTIAL: room // 4, _WHOLE: room * 5 // 8}
        label = f"{'An earlier' if age else 'Its last'} reply, {when(reply.requests)}:"
        yield from _quote_entries(heading, age, label, words, sizes | {_LEFT_OVER: room * 3 // 4})
    if found.summary and len(found.requests) - found.summary.requests <= _LATEST_REQUESTS:
        words = _clean_lines(re.sub(_CLIENTS_FRAMING, "", sources.text(found.summary.locator)))
        label = f"Its latest summary, {when(found.summary.requests)}:"
        yield from _quote_entries(heading, 3, label, words, {_RECENT: room // 12, _FULLER: room // 4})
    for path in [path for path, was_edited in found.files().items() if was_edited]:
        if re.search(r"(?i)(?:^|[/\\]|session.|\d.)hand-?(?:off|over)(?:s[/\\])?[^/\\]*\.md$", path):
            yield NoteEntry(heading, 4, f"It edited a hand-over file: {_one_line(path)}", _UNFINISHED)
            break


def _request_entries(found: HandoverFacts, room: int) -> Iterator[NoteEntry]:
    """Yields note entries for the user's first and latest requests and lasting instructions, minus pasted text."""
    heading = "What the user asked for, oldest first (a selection, always with the last request):"
    latest_place = {request.event.words: place for place, request in enumerate(found.requests)}
    places = [place for place, request in enumerate(found.requests) if not re.fullmatch(_ASSENT, request.event.words)]
    # A bare slash command may come before the task itself.
    worded = [place for place in places if not re.fullmatch(r"/\S+", found.requests[place].event.words)]
    first_here = [place for place in worded if not found.requests[place].is_earlier][:1]
    last_prompt = sorted(set(places) & set(found.prompts()))[-1:]
    if found.requests:
        places = sorted({*places, len(found.requests) - 1})  # without a last "yes", work would look unapproved
    for age, place in enumerate(reversed(places)):
        request = found.requests[place]
        words = request.event.words
        if age == 0 or place in last_prompt:
            sizes = {_ESSENTIAL: room // 8, _WHOLE: room // 4, _USEFUL: room // 2}
        elif place in (places[0], *worded[:1], *first_here):
            sizes = {_ESSENTIAL: room // 12, _FULLER: room // 4}
        elif latest_place[words] != place:
            continue
        elif age < _LATEST_REQUESTS:
            sizes = {_RECENT: room // 25, _SPARE: room // 8}
        elif len(words) <= _LONGEST_ORDER and re.search(_STANDING_ORDER, words):
            sizes = {_WHOLE: _LONGEST_ORDER}
        else:
            continue
        words = re.sub(_PASTED, "[pasted text]\n", re.sub(_SKILL_BODY, rf"\1 {_GAP}\n", _clean_lines(words)))
        label = f"{place + 1}.{_EARLIER if request.is_earlier else ''}"
        yield from _quote_entries(heading, place, label, _clean_lines(words), sizes)


def _task_entries(sources: Sources, row: Row, found: HandoverFacts, room: int) -> Iterator[NoteEntry]:
    """Yields note entries for a subagent's task prompt, whole if it fits, and for what it was told later."""
    told = [request.event.words for request in found.requests] or [sources.text(row.prompt) if row.prompt else ""]
    for place, words in enumerate(told):
        sizes = {_ESSENTIAL: room // 8, _RECENT: room // 3, _WHOLE: room * 2 // 3, _USEFUL: room}
        sizes = sizes if place in (0, len(told) - 1) else {_USEFUL: room // 12}
        yield from _quote_entries("Its task, as it was given:", place, f"{place + 1}.", _clean_lines(words), sizes)


def _plan_entries(found: HandoverFacts, cwd: str) -> Iterator[NoteEntry]:
    path, heading = _relative_path(found.plan_file, cwd), f"Plan{_EARLIER if found.plan_is_earlier else ''}:"
    if found.plan_skill:
        command = f"/{_one_line(found.plan_skill).lstrip('/')} {path}".rstrip()
        yield NoteEntry(heading, 0, f"- To resume it, if tasks are left: {command}", _ESSENTIAL)
    elif path:
        yield NoteEntry(heading, 0, f"- The user named {path}", _ESSENTIAL)


def _last_steps(row: Row, found: HandoverFacts, cwd: str) -> Iterator[NoteEntry]:
    """Yields note entries for the agent's last tool calls; for a main agent, only those since its last reply."""
    count = min(found.calls_since_reply, _FEW) if row.id == CONTROLLER else _FEW
    for age, call in enumerate(row.recent[::-1][:count]):
        tool, outcome = call.start, "no result" if call.outcome == "running" else call.outcome
        target = _relative_path(tool.target, cwd) if tool.kind in ("read", "edit") else _tool_target_text(tool)
        text = f"- {_one_line(f'{tool.name} {target}')}: {outcome}"
        yield NoteEntry("Its last tool calls, oldest first:", -age, text, _RECENT if age < 3 else _USEFUL)


def _subagent_tasks(sources: Sources, found: HandoverFacts, cwd: str) -> Iterator[NoteEntry]:
    heading = "Subagents' latest tasks, oldest first (done means that the agent ended, not that it succeeded):"
    for age, job in enumerate(reversed(found.jobs.values())):
        remark = _EARLIER if job.is_earlier else ""
        if job.state in ("running", "idle"):
            remark = f" (agent {clean(job.agent)}; do not start it again)"
        text = f"- {_tidy_name(job.name) or 'Unnamed'}: {job.state}{remark}"
        if job.state == "running" or (age < _FEW and job.state != "done"):
            yield NoteEntry(heading, -age, text, _UNFINISHED)
            if job.edits:
                edits = ", ".join(_relative_path(path, cwd) for path in job.edits[-_FEW:])
                yield NoteEntry(heading, -age, f"{text}; its edits include {edits}", _RECENT)
        elif age < _FEW or found.plan_skill:
            report = sources.text(job.report) if job.report and age < _FEW else ""
            if concern := re.search(_CONCERN, report):
                words = _clean_lines(report[concern.start() :])
                yield from _quote_entries(heading, -age, f"{text}; it reported:", words, {_RECENT: _LONGEST_ORDER})
            else:
                yield NoteEntry(heading, -age, text, _RECENT if found.plan_skill and age < _FEW else _FULLER)


def _to_do_entries(found: HandoverFacts) -> Iterator[NoteEntry]:
    still_open = [to_do for to_do in found.to_dos if to_do.text and to_do.status not in ("completed", "deleted")]
    heading = "Open to-dos, as the model last listed them (some may be done):"
    for place, to_do in enumerate(still_open):
        text = f"- {shorten(_one_line(to_do.text), _LONG_NAME)}"
        text += " (in progress)" if to_do.status == "in_progress" else ""
        yield NoteEntry(heading, place, text, _UNFINISHED if place < _FEW else _USEFUL)


def _failure_entries(found: HandoverFacts) -> Iterator[NoteEntry]:
    for place, failure in enumerate(found.failed_checks()):
        text = f"- {_tool_target_text(failure.command)} (failed {plural(failure.times, 'time')})"
        yield NoteEntry("Checks that failed, with no later pass seen:", place, text, _UNFINISHED)


def _commit_entries(found: HandoverFacts) -> Iterator[NoteEntry]:
    """Yields a pointer to `git log` if a commit was made. A list would keep undone commits and miss scripts' ones."""
    passed = (call.start for call in found.calls_in_order() if call.outcome == "ok")
    if any(tool.changes and makes_git_commit(tool.target) for tool in passed):
        yield NoteEntry("Commits:", 0, "- It ran git commit; git log shows which commits stand", _RECENT)


def _file_entries(found: HandoverFacts, cwd: str) -> Iterator[NoteEntry]:
    files = found.files()
    edited, read = [path for path in files if files[path]], [path for path in files if not files[path]]
    for place, path in enumerate(edited[:_MOST_FILES]):
        priority = _RECENT if place < _RECENT_FILES else _FULLER
        yield NoteEntry("Files edited, latest first:", place, f"- {_relative_path(path, cwd)}", priority)
    for place, path in enumerate(read[:_RECENT_FILES]):
        priority = _USEFUL if place < _FEW else _SPARE
        yield NoteEntry("Other files that it read, latest first:", place, f"- {_relative_path(path, cwd)}", priority)


def _clean_lines(text: str) -> str:
    """Returns the text's printable, non-empty lines. An enormous text loses its end."""
    if len(text) > _LONGEST_READ:
        text = _without_last_word(text[:_LONGEST_READ])
    return "\n".join(line.rstrip() for line in printable(text).replace("\t", " ").splitlines() if line.strip())


def _without_last_word(text: str) -> str:
    """Replaces a cut text's last word with an ellipsis. Half a word misleads, and may be the start of a secret."""
    return " ".join([*text.rsplit(maxsplit=1)[:-1], "…"])


def _one_line(text: str) -> str:
    return " ".join(_clean_lines(text).split())


def _tidy_name(text: str) -> str:
    may_be_cut = len(text) >= _LONG_NAME or (len(text) >= _MAY_BE_CUT and title_of_prompt(text) == text)
    return _one_line(_without_last_word(text) if may_be_cut else text)


def _tool_target_text(tool: ToolStarted) -> str:
    is_whole = len(tool.target) < _MAY_BE_CUT or checksum(tool.target) == tool.signature
    return _one_line(tool.target if is_whole else _without_last_word(tool.target))


def _relative_path(path: str, cwd: str) -> str:
    root = cwd.rstrip("/\\")
    return _one_line(path[len(root) + 1 :] if root and path.startswith((f"{root}/", f"{root}\\")) else path)


def _quoted(text: str) -> str:
    """Prefixes every line with "> ", so that quoted text cannot be mistaken for the note's own words."""
    return "> " + text.replace("\n", "\n> ")
