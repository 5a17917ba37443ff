"""When the monitor next does the work that no file event asks for."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from tokwatch.core.words import MINUTE, SECOND

CLOCK_STEP = 10 * SECOND  # how often a snapshot is taken while nothing happens
_SURVEY_REST = 2000  # the rest after a survey of all sessions, as a multiple of the CPU time that it took
_LONGEST_SURVEY_REST = 2 * MINUTE


class Schedule:
    """A look checks the sessions on show, and a survey all sessions. Both are due if the clock jumps."""

    def __init__(self) -> None:
        self._looked = self._next_survey = 0

    def look_is_due(self, now: int) -> bool:
        return not 0 <= now - self._looked < CLOCK_STEP or not self._next_survey

    def survey_is_due(self, now: int) -> bool:
        return not 0 < self._next_survey - now <= _LONGEST_SURVEY_REST

    def looked(self, now: int) -> None:
        self._looked = now

    def survey_at_once(self) -> None:
        self._next_survey = 0

    @contextmanager
    def surveying(self, now: int) -> Iterator[None]:
        began = time.thread_time()
        yield
        rest = round((time.thread_time() - began) * SECOND * _SURVEY_REST)
        self._next_survey = now + min(max(rest, CLOCK_STEP), _LONGEST_SURVEY_REST)
