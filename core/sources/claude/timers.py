"""Claude Code's timers: recurring prompts from `CronCreate`, and single ones from `ScheduleWakeup`."""

import os
import re
from collections.abc import Iterable
from math import ceil, prod

from msgspec import Struct
from msgspec.structs import replace

from tokwatch.core.model.events import TimerSet
from tokwatch.core.sources.claude.records import RECORD, Block, Record, text_of
from tokwatch.core.sources.prompts import prompt_key
from tokwatch.core.sources.records import Decoder
from tokwatch.core.words import DAY, SECOND, clean

TOOLS = ("CronCreate", "CronDelete", "ScheduleWakeup")
_TAIL_BYTES = 1 << 16
_FIELD_SIZES = (60, 24, 31, 12, 7)  # minute, hour, day of the month, month, day of the week


class _TimerArguments(Struct, rename="camel"):
    id: str = ""
    cron: str = ""
    prompt: str = ""
    recurring: bool = True
    delay_seconds: float = 0


_ARGUMENTS = Decoder(_TimerArguments)


def requested_timer(block: Block, agent: str) -> TimerSet:
    """Returns the event for a tool call that sets or deletes a timer. It counts only once the call has succeeded."""
    given = _ARGUMENTS.one(block.input) or _TimerArguments()
    if block.name == "ScheduleWakeup":
        return TimerSet(
            agent, 0, 0, block.name, int(min(given.delay_seconds, DAY) * SECOND), prompt_key(given.prompt), False
        )
    every = _period(given.cron) if block.name == "CronCreate" else 0
    return TimerSet(agent, 0, 0, clean(given.id), every, prompt_key(given.prompt), given.recurring)


def confirmed_timer(request: TimerSet, result: Block, time: int, at: int) -> TimerSet:
    """Fills in a timer event's time and id from the tool's result, the only place that has a new timer's id."""
    named = re.search(r"\b(?:job|task) (\w+)", text_of(result.content))
    return replace(request, time=time, at=at, id=request.id or (named[1] if named else result.tool_use_id))


def fired_timers(record: Record, agent: str, time: int, at: int) -> list[TimerSet]:
    """Returns an event for the recurring timer in a `scheduled_task_fire` record. Another session may have set it."""
    is_recurring = "*" in record.cron.split()[2:4] and record.fired_task
    key = prompt_key(text_of(record.prompt))
    return [TimerSet(agent, time, at, clean(record.fired_task), _period(record.cron), key)] if is_recurring else []


def _period(cron: str) -> int:
    """Returns the mean time between two runs of a cron expression."""
    shares = [_count_cron_values(field, size) / size for field, size in zip(cron.split(), _FIELD_SIZES, strict=False)]
    return round(60 * SECOND / prod(shares))


def _count_cron_values(field: str, size: int) -> int:
    """Counts the values that one cron field matches, such as 4 for `*/15` in the minutes field."""
    count = 0
    for first, last, step in re.findall(r"(\*|\w+)(?:-(\w+))?(?:/([1-9]\d?))?", field[:200]):
        length = size if first == "*" or step else 1
        if first.isdecimal() and last.isdecimal():
            length = int(last) - int(first) + 1
        count += ceil(length / int(step or 1))
    return min(max(count, 1), size)


def is_timer_prompt(transcript: str, prompt: str, timers: Iterable[TimerSet]) -> bool:
    """Whether a timer sent this prompt, not the user: the transcript ends with a timer firing, and the text matches."""
    with open(transcript, "rb") as file:
        file.seek(max(file.seek(0, os.SEEK_END) - _TAIL_BYTES, 0))
        records = filter(None, map(RECORD.one, reversed(file.read().splitlines())))
    last = next((record for record in records if record.type in ("user", "assistant", "system")), None)
    if last is None or last.subtype != "scheduled_task_fire":
        return False
    own = text_of(last.prompt)  # one such as <<autonomous-loop>> stands for a text that the client puts in
    return own.startswith("<<") or prompt_key(prompt) in (prompt_key(own), *(timer.prompt_key for timer in timers))
