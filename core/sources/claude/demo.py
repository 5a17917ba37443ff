"""A made-up plan with one runaway, written as real transcripts for the real reader to find."""

import os
from collections.abc import Callable, Iterator

from tokwatch.core.sources.claude.writer import Stage, Writer
from tokwatch.core.words import MINUTE, SECOND

DEMO_CWD = "/home/you/shop-api"
_SONNET, _HAIKU = "claude-sonnet-5-6", "claude-haiku-5-5"
_EARLIER_TASKS = ("queue schema", "retry policy", "worker pool", "dead letters", "rate limits")
_FILES = ("workers/pool.py", "workers/retry.py", "billing/tax.py", "api/orders.py", "tests/test_workers.py")
_BEAT = 150
_PROMPT = """{0}, from docs/plans/phase-4-workers.md.

Read the task's brief first. Write the failing test, make it pass, and commit.
Report what you changed, and anything that the plan did not foresee."""


class Demo:
    def __init__(self, claude_dir: str, clock: Callable[[], int]) -> None:
        """Writes all that has happened before the demo begins."""
        self._past: int | None = clock() - 55 * MINUTE
        self._stage = Stage(claude_dir, lambda: self._past or clock(), seed=4)
        self._random = self._stage.random
        self._steps = 0
        self._pending: dict[Writer, tuple[str, int]] = {}
        self.controller = controller = self._stage.session(DEMO_CWD)
        controller.say("Plan phase 4, the background workers, then carry it out.")
        self._preamble(controller)
        controller.title("Phase 4 workers")
        self._work(controller, 42)
        controller.result(controller.call("Skill", {"skill": "superpowers:subagent-driven-development"}), 5_000)
        for number, name in enumerate(_EARLIER_TASKS, 1):
            self._whole_task(f"Implement Task {number}: {name}", self._random.randint(14, 26))
            self._whole_task(f"Review Task {number} (spec + quality)", self._random.randint(7, 13))
        self._past = clock() - 5 * MINUTE
        self.runaway = self._spawn(controller, "Implement Tasks 6-8")
        self._work(self.runaway, 40)
        self._past = clock() - 30 * SECOND
        self.fixer = self._spawn(controller, "Fix Task 5: flaky test", _SONNET)
        self._work(self.fixer, 4)
        controller.call()
        self._past = None
        controller.title("Phase 4 workers")
        self._stage.register(controller, os.getpid(), 0)

    def play(self) -> Iterator[int]:
        """Writes the rest, and yields each pause in milliseconds."""
        controller, runaway, fixer = self.controller, self.runaway, self.fixer
        searcher: Writer | None = None
        for beat in range(131):
            self.turn(runaway, big=beat in (14, 66))
            if beat == 24:
                runaway.lose_cache()
            if beat == 16:
                searcher = self._spawn(runaway, "Find tax callers", _HAIKU, "Explore")
            elif searcher and beat % 6 == 0 and beat < 120:
                self.turn(searcher, ("Grep", {"pattern": f"tax_rate_{beat}"}))
            if beat % 4 == 0 and beat < 100:
                self.turn(fixer, ("Bash", {"command": "pytest -x tests/test_limits.py"}))
            if beat == 100:
                self._finish(fixer, controller, "The test still fails. Its log follows. " * 4_000)
                self._work(controller, 3)
                controller.call()
            yield _BEAT if beat > 12 else 2 * _BEAT
        yield 5 * SECOND
        if searcher:
            self._finish(searcher, runaway)
        self._finish(runaway, controller)
        yield SECOND
        controller.result(controller.call("Skill", {"skill": "superpowers:finishing-a-development-branch"}), 2_000)
        controller.call()
        self._stage.register(controller, os.getpid(), 0, "idle")
        yield 25 * SECOND
        successor = controller.clear()
        self._stage.register(successor, os.getpid(), 0, "idle")
        successor.say("Now plan phase 5.")
        successor.title("Phase 5 invoices")
        for _ in range(4):
            self._work(successor, 1)
            yield SECOND
        successor.call()

    def _whole_task(self, description: str, turns: int) -> None:
        agent = self._spawn(self.controller, description, _SONNET)
        self._work(agent, turns - 1)
        self._finish(agent, self.controller)
        self._work(self.controller, 3)

    def _spawn(self, parent: Writer, description: str, model: str = "", kind: str = "general-purpose") -> Writer:
        self._settle(parent)
        agent = parent.spawn(
            description, _PROMPT.format(description), model, self._random.randint(19_000, 22_000), kind
        )
        self._preamble(agent)
        return agent

    def _finish(self, agent: Writer, parent: Writer, report: str = "All tests pass. " * 150) -> None:
        self._settle(agent)
        agent.finish(parent, report)

    def _preamble(self, writer: Writer) -> None:
        writer.preamble("s" * 9_000, ["t" * 3_200] * 12, "c" * 17_000, "k" * 6_500)

    def _work(self, writer: Writer, turns: int) -> None:
        for _ in range(turns):
            self.turn(writer)
        self._settle(writer)

    def turn(self, writer: Writer, tool: tuple[str, dict[str, str]] | None = None, big: bool = False) -> None:
        self._settle(writer)
        self._steps += 1
        if self._past:
            self._past += self._random.randint(4, 7) * SECOND
        file = _FILES[self._steps % len(_FILES)]
        usual = [
            ("Read", {"file_path": file}),
            ("Edit", {"file_path": file}),
            ("Bash", {"command": f"pytest -q -k {os.path.basename(file)[:-3]}"}),
        ]
        name, arguments = ("Bash", {"command": "cat logs/worker.log"}) if big else tool or usual[self._steps % 3]
        growth = self._random.randint(24_000, 33_000) if big else self._random.randint(300, 900 if tool else 3_000)
        self._pending[writer] = writer.call(name, arguments, self._random.randint(60, 280)), growth

    def _settle(self, writer: Writer) -> None:
        if writer in self._pending:
            use_id, growth = self._pending.pop(writer)
            writer.result(use_id, growth, "x" * growth)
