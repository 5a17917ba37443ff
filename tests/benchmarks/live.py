"""The monitor, through a pseudo-terminal."""

import os
import random
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from functools import partial

from bench import print_row
from data import Author
from terminal import Terminal
from tokwatch.core.sources.claude.writer import Writer
from tokwatch.core.words import amount, wall_clock

BARE_APP = """
from textual.app import App
from textual.widgets import Static
class Bare(App):
    def compose(self):
        yield Static("first frame")
Bare().run()
"""
FOOTER = r"\? help"  # the first frame has none
IDLE_SECONDS = 60  # CPU time comes in steps of 10 ms, so a shorter spell is too coarse
BUSY_SECONDS = 10
CALLS_A_SECOND = 5
APPENDS = 7
WATCHED = {
    "Append to screen": "s",
    "Append to screen after a quiet spell": "s",
    "Idle CPU": "%",
    "CPU at 5 calls a second": "%",
    "Memory": "MB",
}


class LiveSession:
    """A session registered as live, and a way to append calls to its longest-running agent."""

    def __init__(self, bench, name):
        self.bench, self.name = bench, name
        folder = bench.folder(name)
        [transcript] = folder.glob("projects/*shop-api/*.jsonl")
        self.id, self.transcript = transcript.stem, transcript
        self._author = Author(folder, random.getrandbits(32))
        self._author.stage.register(
            Writer(self._author.stage, "", self.id, "/home/dev/shop-api", "", 0), os.getpid(), 0
        )
        running = [agent for agent in bench.json(name, "show", self.id)["agents"][1:] if agent["state"] == "running"]
        self.agent = agent = max(running, key=lambda agent: agent["turns"])
        path = transcript.with_suffix("") / "subagents" / f"agent-{agent['id']}.jsonl"
        self._writer = Writer(
            self._author.stage, str(path), self.id, "/home/dev/shop-api", agent["model"], 0, agent["id"]
        )
        self._writer.cached = agent["context"] // 1000 * 1000
        self.append()

    @property
    def figure(self):
        """The agent's context, which both programs show."""
        return rf"{self.agent['description'][:20]}.* {amount(self._writer.cached)}"

    def append(self):
        writer, self._author.now = self._writer, wall_clock()
        writer.cached, writer.fresh = writer.cached if writer.cached < 900_000 else 200_000, 1000
        writer.result(writer.call("Edit", {"file_path": "a.py"}), 0)

    def command(self, peer=False):
        return [self.bench.arguments.agents_tree, "-w", self.id] if peer else [self.bench.tokwatch, self.id]

    @contextmanager
    def opened(self, peer=False):
        with Terminal(self.command(peer), self.bench.environment(self.name, cached=False)) as terminal:
            terminal.wait_for(self.figure)
            terminal.wait_for("more files", present=False)
            terminal.let_run(2)
            yield terminal


def launch_time(bench, name, command, pattern, cached=False):
    with Terminal(command, bench.environment(name, cached)) as terminal:
        return terminal.wait_for(pattern) - terminal.started


def spread_over_a_cycle(least):
    """Pauses that end at even steps through the peer's two seconds between looks, so that luck favours neither."""
    return (least + 2 * (step + random.random()) / APPENDS for step in range(APPENDS))


def watch(session, peer):
    """Append to screen soon after the last and after a pause, idle CPU, busy CPU, memory."""

    def append_time(pauses):
        terminal.let_run(next(pauses))
        began = time.perf_counter()
        session.append()
        return terminal.wait_for(session.figure) - began

    def keep_busy():
        for _ in range(BUSY_SECONDS * CALLS_A_SECOND):
            session.append()
            terminal.let_run(1 / CALLS_A_SECOND)

    with session.opened(peer) as terminal:
        trials = [partial(append_time, spread_over_a_cycle(least)) for least in (0.7, 4.5)]
        latencies = session.bench.medians(*trials, runs=APPENDS)
        busy = terminal.cpu_share(keep_busy)
        terminal.let_run(3)
        # This is the minute after a call, in which ages still change.
        idle = terminal.cpu_share(partial(terminal.let_run, IDLE_SECONDS))
        return *latencies, idle, busy, terminal.megabytes()


def measure_monitor(bench):
    has_peer = bool(bench.arguments.agents_tree)
    for size in (100, 1000):
        session = LiveSession(bench, f"session-{size}")
        launch = partial(launch_time, bench, session.name)
        own, with_keys, bare, peer = bench.medians(
            partial(launch, session.command(), session.figure),
            partial(launch, session.command(), FOOTER),
            partial(launch, [bench.python, "-c", BARE_APP], "first frame"),
            partial(launch, session.command(peer=True), session.figure) if has_peer else None,
        )
        print_row(f"Launch, {size:,} subagents", own, bare, "bare Textual app")
        print_row(f"Launch, {size:,} subagents", own, peer, "agents-tree")
        print_row(f"Launch until keys answer, {size:,} subagents", with_keys, bare, "bare Textual app")
        ours, theirs = watch(session, peer=False), watch(session, peer=True) if has_peer else [None] * 5
        for (what, unit), own, peer in zip(WATCHED.items(), ours, theirs, strict=True):
            print_row(f"{what}, {size:,} subagents", own, peer, "agents-tree", unit)


def measure_beside_others(bench):
    """The monitor of 100 subagents, while five other sessions of 20 subagents are live."""
    session, folder = LiveSession(bench, "six-sessions"), bench.folder("six-sessions")
    with ExitStack() as clients:
        for transcript in folder.glob("projects/*other*/*.jsonl"):
            client = clients.enter_context(subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE))
            clients.callback(client.kill)
            home = Author(folder, 0).stage
            home.register(Writer(home, "", transcript.stem, "/home/dev/other", "", 0), client.pid, 0)
        launch = partial(launch_time, bench, session.name)
        own, with_keys, bare = bench.medians(
            partial(launch, session.command(), session.figure),
            partial(launch, session.command(), FOOTER),
            partial(launch, [bench.python, "-c", BARE_APP], "first frame"),
        )
        print_row("Launch, with five other live sessions", own, bare, "bare Textual app")
        print_row("Launch until keys answer, with five other live sessions", with_keys, bare, "bare Textual app")
        for (what, unit), own in zip(WATCHED.items(), watch(session, peer=False), strict=True):
            print_row(f"{what}, with five other live sessions", own, unit=unit)


def measure_keys(bench):
    session = LiveSession(bench, "session-1000")
    with Terminal(session.command(), bench.environment(session.name, cached=False)) as terminal:
        terminal.wait_for(f"(?s)more files.*{FOOTER}")
        print_row("A key while 1,000 subagents are still being read", terminal.answer_time("s", "by turns"))
        print_row("Launch until all 1,000 are read", terminal.wait_for("more files", present=False) - terminal.started)
        print_row("Sort 1,000 agents", terminal.answer_time("s", "by context"))
        print_row("Unfold them", terminal.answer_time("f", r"\d/1001"))
        print_row("Scroll to the end", terminal.answer_time("G", "1001/1001"))
        terminal.answer_time("/", "name, model")
        print_row("Filter them", terminal.answer_time("9", "/9"))
        terminal.answer_time("\x1b", "/9", present=False)
        terminal.answer_time("gj", r"2/\d+|finished")
        print_row("Open the feed of the largest", terminal.answer_time("\r", r"(?s)(Bash|Read|Edit|Grep).*esc back"))
        terminal.answer_time("\x1b", "by context")
        print_row("Open its profile", terminal.answer_time("p", "came in"))
        terminal.answer_time("p", "by context")
        print_row("Open the timeline", terminal.answer_time("c", "━"))
        print_row("Quit", terminal.quit_time())
    [every_live] = bench.medians(partial(launch_time, bench, session.name, [bench.tokwatch, "--all"], session.figure))
    print_row("Launch with `--all`, 1,000 subagents", every_live)
    [discovery] = bench.medians(partial(launch_time, bench, "sessions-5000", [bench.tokwatch], "Question 4999"))
    print_row("Launch, finding the newest of 5,000 sessions", discovery)
    with Terminal([bench.tokwatch], bench.environment("sessions-5000")) as terminal:
        terminal.wait_for("Question 4999")
        for what in ("CPU while 5,000 sessions are first stored in history", "Idle CPU, 5,000 sessions"):
            print_row(what, terminal.cpu_share(partial(terminal.let_run, IDLE_SECONDS)), unit="%")
        print_row("Open the list of 5,000 sessions", terminal.answer_time("l", "Question 4990"))
