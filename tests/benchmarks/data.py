"""Made-up config folders, shaped like plan-driven work: about 18 KB a call, and a median subagent of 19 turns."""

import math
import os
from pathlib import Path

from tokwatch.core.sources.claude.writer import FakeClaudeHome
from tokwatch.core.words import DAY, SECOND, wall_clock

PLAN_SIZES = (98, 74, 52, 41, 33, 28, 24, 19, 16, 13, 9)
PROJECTS = ("shop-api", "billing", "search", "workers", "mobile", "infra")
RUNNING_TURNS = (171, 64, 12)
_WORDS = 'for item in cart: total += "price" * count # naïve → assert ( ) [ ] 7'


class Author:
    def __init__(self, claude_dir, seed):
        self.now = wall_clock()
        self.stage = FakeClaudeHome(str(claude_dir), lambda: self.now, seed)
        self.random = self.stage.random
        self._prose = "\n".join(" ".join(self.random.choices(_WORDS.split(), k=9)) for _ in range(9000))

    def text(self, size):
        start = self.random.randrange(len(self._prose) - size)
        return self._prose[start : start + size]

    def begin(self, writer):
        writer.startup_context(
            self.text(14_000), [self.text(2_600) for _ in range(12)], self.text(2_000), self.text(6_500)
        )

    def turn(self, writer):
        random = self.random
        self.now += random.randint(3, 14) * SECOND
        if writer.cached > 900_000:
            writer.record("system", subtype="compact_boundary")
            writer.cached, writer.fresh = 0, 60_000
        elif random.random() < 0.002:
            self.now += 4000 * SECOND * random.randint(0, 1) * (not writer.agent)
            writer.lose_cache()
        tool, key = random.choice(
            [("Bash", "command"), ("Read", "file_path"), ("Edit", "new_string"), ("Grep", "pattern")]
        )
        writer.line(type="api-request", sessionId=writer.session, id=self.stage.new_uuid())
        words = self.text(700) * random.randint(0, 1)
        use_id = writer.call(tool, {key: self.text(random.randint(30, 400))}, random.randint(20, 200), words)
        body = self.text(min(int(random.lognormvariate(7.6, 1.3)), 90_000))
        writer.result(use_id, len(body) // 3, body, {"stdout": body})
        writer.line(type="api-request-blob", sessionId=writer.session, message={"content": body})

    def lengths(self, count):
        def one():
            is_runaway = self.random.random() < 0.04
            return self.random.randint(155, 365) if is_runaway else math.ceil(self.random.lognormvariate(2.9, 0.7))

        return [one() for _ in range(count)]

    def plan(self, cwd, lengths, running=0):
        controller = self.stage.session(cwd, "claude-opus-5-5")
        controller.say("Plan the next phase, then carry it out.")
        self.begin(controller)
        for _ in range(90):
            self.turn(controller)
        controller.result(controller.call("Skill", {"skill": "subagent-driven-development"}), 2000)
        for task, length in enumerate(lengths, 1):
            for _ in range(5):
                self.turn(controller)
            finishes = task <= len(lengths) - running
            if not finishes:
                self.now = max(self.now, wall_clock() - 9 * SECOND * length)
            name = f"Implement Tasks {task}-{task + 2}" if length > 200 else f"Implement Task {task}"
            agent = controller.spawn(name, self.text(2_500), self.random.choice(["", "claude-sonnet-5-5"]))
            self.begin(agent)
            for _ in range(length - finishes):
                self.turn(agent)
            if finishes:
                agent.finish(controller)
        if not running:
            controller.result(controller.call("Skill", {"skill": "finishing-a-development-branch"}), 2000)
            controller.call()
            controller.exit()
        return controller


def one_session(claude_dir, seed, subagents):
    """An unfinished plan whose last three agents still run."""
    author = Author(claude_dir, seed)
    lengths = [*author.lengths(subagents - len(RUNNING_TURNS)), *RUNNING_TURNS]
    author.now -= 10 * SECOND * (sum(lengths) + 6 * len(lengths) + 90)
    author.plan("/home/dev/shop-api", lengths, len(RUNNING_TURNS))


def six_sessions(claude_dir, seed, subagents):
    one_session(claude_dir, seed, subagents)
    for number in range(5):
        author = Author(claude_dir, seed + number + 1)
        lengths = author.lengths(20)
        author.now -= 10 * SECOND * (sum(lengths) + 6 * len(lengths) + 90)
        author.plan(f"/home/dev/other-{number}", lengths, running=1)


class TerseAuthor(Author):
    """The same calls with next to no text, for when only their figures matter."""

    def text(self, size):
        return super().text(min(size, 20))


def years_of_history(claude_dir, seed, years):
    history(claude_dir, seed, 12 * years, kind=TerseAuthor)


def history(claude_dir, seed, months, now=None, kind=Author):
    author, now = kind(claude_dir, seed), now or wall_clock()
    for month in range(months):
        for number, size in enumerate(PLAN_SIZES):
            author.now = now - (30 * month + 2 * number + 2) * DAY + author.random.randint(0, DAY // 3)
            transcript = Path(author.plan(f"/home/dev/{PROJECTS[number % len(PROJECTS)]}", author.lengths(size)).path)
            for path in (transcript, *transcript.with_suffix("").rglob("*")):
                os.utime(path, (author.now / SECOND, author.now / SECOND))


def many_sessions(claude_dir, seed, count):
    author = Author(claude_dir, seed)
    for number in range(count):
        author.now = wall_clock() - (count - number) * 600 * SECOND - DAY
        controller = author.stage.session(f"/home/dev/project-{number % 20}")
        controller.say(f"Question {number}")
        for _ in range(3):
            author.turn(controller)
        controller.call()
        controller.exit()
        os.utime(controller.path, (author.now / SECOND, author.now / SECOND))
