"""Writes the demo's fake transcripts: a healthy long-running agent, a stuck one, and a session awaiting permission."""

import os
from collections.abc import Callable, Iterator
from itertools import cycle, islice
from typing import NamedTuple

from tokwatch.core.sources.claude.writer import FakeClaudeHome, Writer
from tokwatch.core.words import MINUTE, SECOND

DEMO_CWD = "/home/you/shop-api"
_SONNET = "claude-sonnet-5-6"
_EARLIER_TASKS = ("queue schema", "retry policy", "worker pool", "dead letters", "rate limits")
_FILES = ("workers/pool.py", "workers/retry.py", "billing/tax.py", "api/orders.py", "tests/test_workers.py")
_ROUTES = ("orders", "carts", "refunds", "invoices", "coupons", "stock", "users", "search", "reviews", "returns")
_BEAT = 600
_PROMPT = """{0}, from docs/plans/phase-4-workers.md.

Read the task's brief first. Write the failing test, make it pass, and commit.
Report what you changed, and anything that the plan did not foresee."""

_CODE = """def handle_{name}(request, store):
    record = store.{name}.get(request.id)
    if record is None:
        raise NotFound(request.id)
    return record.as_json()

"""
_LOG = "INFO worker.{name} job finished in 41 ms, attempt 1 of 5, queue depth 12\n"
_PASSED = "tests/test_{name}.py::test_list PASSED\n"
_CAPTURED = "DEBUG billing.tax {name}: net=1005 rate=0.10 raw=100.5\n"
_CHARACTERS_PER_TOKEN = 4

_TAX_FAILURE = """Exit code 1
    def test_tax_rounds_half_up():
>       assert tax(1005) == 100
E       assert 101 == 100
{captured}FAILED tests/test_tax.py::test_tax_rounds_half_up - assert 101 == 100
1 failed, 11 passed in 0.41s"""


class _ToolStep(NamedTuple):
    tool: str
    arguments: dict[str, str]
    words: str = ""
    result: str = ""  # if empty, some of a file's text
    failed: bool = False


def _filler_text(pattern: str, tokens: int) -> str:
    """Returns whole lines of the pattern, about that many tokens long."""
    count = tokens * _CHARACTERS_PER_TOKEN // len(pattern)
    return "".join(pattern.format(name=name) for name in islice(cycle(_ROUTES), count))


def _passing_output(tests: int) -> str:
    return "".join(_PASSED.format(name=name) for name in islice(cycle(_ROUTES), tests)) + f"{tests} passed in 0.30s"


def _routine_steps() -> Iterator[_ToolStep]:
    for file in cycle(_FILES):
        yield _ToolStep("Read", {"file_path": file})
        yield _ToolStep("Edit", {"file_path": file})
        yield _ToolStep("Bash", {"command": f"pytest -q -k {os.path.basename(file)[:-3]}"}, result=_passing_output(48))


def _stuck_steps() -> Iterator[_ToolStep]:
    """Yields the steps of a stuck agent, which flips one line back and forth while a test keeps failing."""
    up, even = "rounding=ROUND_HALF_UP", "rounding=ROUND_HALF_EVEN"
    flips = ((up, even, "Still failing; trying half-even"), (even, up, "That did not help; back to half-up"))
    failure = _TAX_FAILURE.format(captured=_filler_text(_CAPTURED, 900))
    for old, new, words in cycle(flips):
        yield _ToolStep("Edit", {"file_path": "billing/tax.py", "old_string": old, "new_string": new}, words)
        yield _ToolStep("Bash", {"command": "pytest -k tax"}, result=failure, failed=True)


def _healthy_steps() -> Iterator[_ToolStep]:
    """Yields the steps of a healthy agent: for each route a failing test, the code, and the test passing."""
    for done, route in enumerate(cycle(_ROUTES), 1):
        test, check = f"tests/test_{route}.py", {"command": f"pytest -k {route}"}
        red = f"Exit code 1\nE       assert 404 == 200\nFAILED {test}::test_list - assert 404 == 200\n1 failed in 0.22s"
        yield _ToolStep("Write", {"file_path": test}, f"Route {done}: {route}, test first")
        yield _ToolStep("Bash", check, result=red, failed=True)
        yield _ToolStep("Read", {"file_path": f"api/{route}.py"})
        yield _ToolStep("Edit", {"file_path": f"api/{route}.py"}, "Adding the handler")
        yield _ToolStep("Bash", check, result=_passing_output(24))
        yield _ToolStep("Bash", {"command": f"git commit -am 'Add {route}'"}, "Green; committing", "2 files changed")


class Demo:
    def __init__(self, claude_dir: str, clock: Callable[[], int]) -> None:
        """Writes all that has happened before the demo begins."""
        self._past: int | None = clock() - 55 * MINUTE
        self._home = FakeClaudeHome(claude_dir, lambda: self._past or clock(), seed=4)
        self._random = self._home.random
        self._routine_steps, self._circles, self._progress = _routine_steps(), _stuck_steps(), _healthy_steps()
        self._pending: dict[Writer, tuple[str, _ToolStep, int]] = {}
        self.controller = controller = self._home.session(DEMO_CWD)
        controller.say("Plan phase 4, the background workers, then carry it out.")
        self._write_startup_context(controller)
        controller.title("Phase 4 workers")
        self._write_routine_turns(controller, 9)
        log = _ToolStep(
            "Read", {"file_path": "logs/jobs.log"}, "Seeing how jobs fail today", _filler_text(_LOG, 24_000)
        )
        self._turn(controller, log)
        self._write_routine_turns(controller, 2)
        controller.result(controller.call("Skill", {"skill": "superpowers:subagent-driven-development"}), 5_000)
        for number, name in enumerate(_EARLIER_TASKS, 1):
            self._write_finished_agent(f"Implement Task {number}: {name}", self._random.randint(14, 26))
            self._write_finished_agent(f"Review Task {number} (spec + quality)", self._random.randint(7, 13))
        self._past = clock() - 10 * MINUTE
        self.healthy = self._spawn("Implement Task 6: routes")
        for _ in range(62):
            self._turn(self.healthy, next(self._progress))
        self._past = clock() - 2 * MINUTE
        self.stuck = self._spawn("Implement Task 7: tax")
        for file in ("docs/plans/phase-4-workers.md", "tests/test_tax.py", "billing/tax.py"):
            self._turn(self.stuck, _ToolStep("Read", {"file_path": file}))
        log = _ToolStep("Bash", {"command": "cat logs/billing.log"}, result=_filler_text(_CAPTURED, 14_000))
        self._turn(self.stuck, log)
        for _ in range(8):
            self._turn(self.stuck, next(self._circles))
        controller.call()
        self._past = None
        controller.title("Phase 4 workers")
        self._home.register(controller, os.getpid(), 0)

    def play(self, hold: Callable[[], None] = lambda: None) -> Iterator[int]:
        """Writes the demo's live part, yielding pauses in ms. It calls `hold` where the hook would hold the agent."""
        for beat in range(33):
            if beat % 2:
                self._turn(self.healthy, next(self._progress))
            self._turn(self.stuck, next(self._circles))
            yield _BEAT
        self._write_pending_result(self.healthy)
        self._home.register(self.controller, os.getpid(), 0, "waiting", waitingFor="permission prompt")
        hold()
        yield 3 * SECOND
        for beat in range(16):
            self._turn(self.healthy, next(self._progress))
            if beat == 5:
                self.add_waiting_session()
            yield 2 * _BEAT
        self._finish(self.healthy)
        self.controller.call()

    def add_waiting_session(self) -> None:
        """Writes a session of another project, which has been at a permission prompt for a minute."""
        self._past = self._home.clock() - MINUTE
        other = self._home.session("/home/you/billing")
        other.say("Add the invoices table.")
        other.call("Bash", {"command": "alembic upgrade head"})
        self._home.register(other, os.getppid(), 0, "waiting", waitingFor="permission prompt")
        self._past = None

    def _write_finished_agent(self, description: str, turns: int) -> None:
        agent = self._spawn(description, _SONNET)
        self._write_routine_turns(agent, turns - 1)
        self._finish(agent)
        self._write_routine_turns(self.controller, 1)

    def _spawn(self, description: str, model: str = "") -> Writer:
        context = self._random.randint(20_600, 21_400)
        agent = self.controller.spawn(description, _PROMPT.format(description), model, context)
        self._write_startup_context(agent)
        return agent

    def _finish(self, agent: Writer) -> None:
        self._write_pending_result(agent)
        agent.finish(self.controller, "All tests pass. " * 150, words="All tests pass.")

    def _write_startup_context(self, writer: Writer) -> None:
        writer.startup_context("s" * 9_000, ["t" * 3_200] * 12, "c" * 27_000, "k" * 6_500)

    def _write_routine_turns(self, writer: Writer, turns: int) -> None:
        for _ in range(turns):
            self._turn(writer, next(self._routine_steps))
        self._write_pending_result(writer)

    def _turn(self, writer: Writer, step: _ToolStep) -> None:
        """Writes one step's call. Its result is written with the next turn, so that the call is seen running."""
        self._write_pending_result(writer)
        if self._past:
            self._past += self._random.randint(4, 7) * SECOND
        output = self._random.randint(60, 280)
        self._pending[writer] = writer.call(step.tool, step.arguments, output, words=step.words), step, output

    def _write_pending_result(self, writer: Writer) -> None:
        """Writes the result of the agent's pending tool call, and adds the tokens of both to its context size."""
        if writer in self._pending:
            use_id, step, output = self._pending.pop(writer)
            size = self._random.randint(1_200, 3_600) if step.tool == "Read" else self._random.randint(150, 500)
            result = step.result or _filler_text(_CODE, size)
            writer.result(use_id, output + len(result) // _CHARACTERS_PER_TOKEN, result, failed=step.failed)
