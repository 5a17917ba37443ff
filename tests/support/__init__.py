"""Made-up sessions on a clock that the test moves, and the app on a feed that the test steps."""

import json
import os
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

from tokwatch.core.live.catalog import Catalog
from tokwatch.core.live.choice import Target
from tokwatch.core.live.monitor import Monitor
from tokwatch.core.settings import Settings, Thresholds
from tokwatch.core.sources.claude import layout
from tokwatch.core.sources.claude.writer import FakeClaudeHome
from tokwatch.core.sources.known import Home, Sources
from tokwatch.core.store.store import Store
from tokwatch.core.words import SECOND

FIXTURES = Path(__file__).parents[1] / "fixtures"
COUNTS = ("calls", "input", "cache_write", "cache_read", "output")
START = 1_797_508_800_000  # 2026-12-17 12:00 UTC
PLAN = "superpowers:subagent-driven-development"


class World:
    def __init__(self, claude_dir, seed=0):
        self.claude_dir, self.now = Path(claude_dir), START
        self.stage = FakeClaudeHome(str(claude_dir), lambda: self.now, seed)
        self._edits = 0

    def session(self, cwd="/work/shop", live=True, pid=None, **options):
        controller = self.stage.session(cwd, **options)
        controller.say("Begin.")
        if live:
            self.register(controller, pid=pid)
        return controller

    def register(self, controller, status="busy", pid=None, started=0, **more):
        self.stage.register(controller, pid or os.getpid(), started, status, **more)

    def end_client(self, controller, pid=None):
        controller.exit()
        (self.claude_dir / "sessions" / f"{pid or os.getpid()}.json").unlink(missing_ok=True)

    def work(self, writer, turns=1, growth=1000, output=100):
        for _ in range(turns):
            self.now += SECOND
            self._edits += 1
            writer.result(writer.call("Edit", {"file_path": f"f{self._edits}.py"}, output), growth)

    def skill(self, controller, name):
        self.now += SECOND
        controller.result(controller.call("Skill", {"skill": name}), 0)

    def agent(self, parent, description="Helper", turns=1, growth=1000, finish=False, **options):
        """`turns` includes the final reply of an agent that finishes."""
        self.now += SECOND
        agent = parent.spawn(description, **options)
        self.work(agent, turns - finish, growth)
        if finish:
            self.now += SECOND
            agent.finish(parent)
        return agent

    def settle(self):
        """Gives every file the time of this world's clock."""
        for path in self.claude_dir.rglob("*"):
            os.utime(path, (self.now / SECOND, self.now / SECOND))

    def sources(self):
        return Sources([Home("claude", str(self.claude_dir))])

    def monitor(self, target=None, settings=None, cache=None, patience=5 * SECOND, file=None):
        target, settings, sources = target or Target(cwd="/work/shop"), settings or Settings(), self.sources()
        if file:
            sources.first.session_at(file)
        return Monitor(Catalog(sources), target, settings, Store(sources, cache), lambda: self.now, patience)

    def snapshot(self, controller, **limits):
        return self.monitor(Target(controller.session), Settings(alerts=Thresholds(**limits)), patience=0).read_all()

    def view(self, controller, **limits):
        return self.snapshot(controller, **limits).sessions[0]


def settled(monitor):
    snapshot = monitor.step()
    while monitor.has_backlog:
        snapshot = monitor.step()
    return snapshot


class SteppedFeed:
    def __init__(self, monitor):
        self.monitor, self.snapshot = monitor, settled(monitor)

    def start(self, post, fail):
        self._post, self.fail = post, fail

    def follow(self, session):
        self.monitor.follow(session)
        self.step()

    def step(self):
        self.snapshot = settled(self.monitor)
        self._post(self.snapshot)


def recording(name, claude_dir):
    """Puts a recording where its client keeps it, as one that is long over, and returns its true figures."""
    source, home = FIXTURES / "recordings" / name, claude_dir.parent
    opencode = home / ".local" / "share" / "opencode"
    for folder, target in (("projects", claude_dir / "projects"), ("codex", home / ".codex")):
        if (source / folder).exists():
            shutil.copytree(source / folder, target, dirs_exist_ok=True)
    if (source / "opencode.sql").exists():
        opencode.mkdir(parents=True, exist_ok=True)
        with closing(sqlite3.connect(opencode / "opencode.db")) as database:
            database.executescript("PRAGMA journal_mode = WAL;" + (source / "opencode.sql").read_text("utf-8"))
    for path in (*claude_dir.rglob("*"), *home.glob(".codex/**/*"), *opencode.glob("*")):
        os.utime(path, (START / SECOND, START / SECOND))
    return json.loads((source / "truth.json").read_text())


def folder_of_the_client(name, claude_dir):
    """The flag that names it, and the folder into which `recording` puts this one."""
    if name.startswith("opencode-"):
        return "--opencode-dir", claude_dir.parent / ".local" / "share" / "opencode"
    return ("--codex-dir", claude_dir.parent / ".codex") if name.startswith("codex-") else ("--claude-dir", claude_dir)


def counts(totals):
    return {name: totals[name] if isinstance(totals, dict) else getattr(totals, name) for name in COUNTS}


def compact(writer, context):
    writer.record("system", subtype="compact_boundary")
    writer.cached, writer.fresh = 0, context


def carry_over(agent, controller):
    """Moves an agent's transcript under the session that a /clear began."""
    agent.session = controller.session
    agent.path = layout.agent_path(controller.path.removesuffix(".jsonl"), agent.agent)
    agent.note()


def append(writer, content):
    with open(writer.path, "ab") as file:
        file.write(content)


def reply_line(call_id="msg_1", model="claude-opus-5-6", content=(), usage=None, **fields):
    usage = {
        "input_tokens": 1,
        "cache_creation_input_tokens": 10,
        "cache_read_input_tokens": 100,
        "output_tokens": 5,
    } | (usage or {})
    message = {"id": call_id, "model": model, "content": list(content), "usage": usage}
    record = {"type": "assistant", "message": message, "uuid": f"u-{call_id}", "timestamp": "2026-12-17T12:00:00Z"}
    return json.dumps(record | fields).encode() + b"\n"
