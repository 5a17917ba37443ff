"""Twenty agents and a Codex session write at once, through kills and /clears, beside monitors and other processes.

The monitors' totals must be exact and their memory flat. Hooks with the brake on, status lines and reports run all the
while, and healthy work must never be held. Each round ends in a runaway, which many hooks must hold with one
notification. At the end, history alone must give the true total.
"""

import argparse
import json
import os
import random
import shutil
import subprocess
import sys
import tempfile
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from pathlib import Path

import psutil

from tokwatch.core.guard.marks import marks_folder
from tokwatch.core.live.catalog import Catalog
from tokwatch.core.live.choice import Target
from tokwatch.core.live.monitor import Monitor
from tokwatch.core.live.runner import Runner
from tokwatch.core.places import cache_folder
from tokwatch.core.settings import Settings
from tokwatch.core.sources.claude.layout import agent_path
from tokwatch.core.sources.claude.writer import FakeClaudeHome
from tokwatch.core.sources.known import Home, Sources
from tokwatch.core.store.cache import Cache
from tokwatch.core.store.store import Store
from tokwatch.core.words import wall_clock

AGENTS = 20
CWD = "/home/dev/soak"
COUNTS = ("calls", "cache_read", "cache_write")
THREAD = "01a2d56e-e57c-7720-a672-7cfaaa7e9253"


class Run:
    """A made-up client, which keeps the true totals of each of its sessions."""

    def __init__(self, folder, seed):
        self.stage, self.random = FakeClaudeHome(folder, wall_clock, seed), random.Random(seed)
        self.truth = {}
        self.start_client()

    def start_client(self):
        self.client = subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE)
        self.started, self.agents = wall_clock(), []
        self.enter(self.stage.session(CWD))

    def enter(self, controller):
        self.controller, self.truth[controller.session] = controller, Counter()
        controller.say("Go on.")
        self.stage.register(controller, self.client.pid, self.started)

    def count(self, writer):
        self.truth[writer.session].update(calls=1, cache_read=writer.cached, cache_write=writer.fresh)

    def call(self):
        if len(self.agents) < AGENTS:
            self.count(self.controller)
            self.agents.append(self.controller.spawn("Soak"))
            return
        agent = self.random.choice(self.agents)
        self.count(agent)
        if self.random.random() < 0.01:
            agent.finish(self.controller)
            self.agents.remove(agent)
        else:
            agent.result(agent.call("Edit", {"file_path": "a.py"}), 500, "x" * 1000)

    def start_polling(self):
        """Returns a new agent that has spent $14 on polls."""
        self.count(self.controller)
        agent = self.controller.spawn("Poll")
        agent.cached, agent.fresh = 700_000, 0
        for number in range(100):
            self.count(agent)
            agent.result(agent.call("Bash", {"command": "gh run view 7"}), 0, f"pending {number}")
        return agent

    def request(self, agent):
        known = {"session_id": self.controller.session, "transcript_path": self.controller.path, "cwd": CWD}
        return json.dumps(known | {"hook_event_name": "PreToolUse", "tool_name": "Bash", "agent_id": agent.agent})

    def clear(self):
        self.enter(self.controller.clear())
        for agent in self.agents:
            agent.session = self.controller.session
            agent.path = agent_path(self.controller.path.removesuffix(".jsonl"), agent.agent)
            agent.note()

    def kill(self):
        self.client.kill()
        self.client.wait()


class Rollout:
    """One long Codex session."""

    def __init__(self, home):
        self.path, self.truth = Path(home, "sessions/2027/01/02", f"rollout-2027-01-02-{THREAD}.jsonl"), Counter()
        self.path.parent.mkdir(parents=True)
        self.write("session_meta", id=THREAD, cwd=CWD)

    def write(self, kind, **payload):
        with self.path.open("a") as file:
            print(json.dumps({"timestamp": datetime.now(UTC).isoformat(), "type": kind, "payload": payload}), file=file)

    def call(self):
        self.truth.update(calls=1, cache_read=900, cache_write=0)
        name, usage = f"resp_{self.truth['calls']}", {"input_tokens": 1000, "cached_input_tokens": 900}
        self.write("response_item", type="function_call", call_id=name, name="shell", arguments='{"command": "ls"}')
        self.write("token_usage_record", response_id=name, model="gpt-5", usage=usage)
        self.write("response_item", type="function_call_output", call_id=name, output="x" * 1000)


class Watch:
    def __init__(self, home, target):
        sources, self.news = Sources([home]), threading.Event()
        self.runner = Runner(Monitor(Catalog(sources), target, Settings(), Store(sources, Cache(cache_folder()))))
        self.runner.start(lambda _: self.news.set(), print)

    def shown(self):
        sessions = self.runner.snapshot.sessions
        return {each.id: Counter({name: getattr(each.totals, name) for name in COUNTS}) for each in sessions}

    def await_totals(self, session, truth):
        while self.shown() != {session: truth}:
            assert self.news.wait(8), f"shown {self.shown()}, true {truth}"
            self.news.clear()

    def rules(self, agent):
        return {alert.rule for alert in self.runner.snapshot.sessions[0].rows[agent.agent].alerts}


def tokwatch(*words, given=""):
    """Runs a process of its own, which shares the monitors' cache and history."""
    done = subprocess.run([sys.executable, "-m", "tokwatch.tui", *words], input=given, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, ""), done.stderr
    return done.stdout


def hook(request):
    return tokwatch("hook", "--brake", "on", "--turns", "9999", given=request)


def check_healthy(request):
    assert "has held" not in (answer := hook(request)), answer
    assert "tokwatch:" not in (line := tokwatch("statusline", given=request)), line


def check_held(run, watch, pool):
    before, agent = len(marks_of_notices()), run.start_polling()
    answers = list(pool.map(hook, [run.request(agent)] * 8))
    assert any('"ask"' in answer and "polling" in answer for answer in answers), answers
    assert len(marks_of_notices()) == before + 1
    watch.await_totals(run.controller.session, run.truth[run.controller.session])
    assert "polling" in watch.rules(agent)


def marks_of_notices():
    return list(Path(marks_folder()).glob("*.notified"))


def report():
    totals = json.loads(tokwatch("report", "--json"))["totals"]
    return Counter({name: totals[name] for name in COUNTS})


def use_scratch_home(folder):
    for name in ("HOME", "USERPROFILE", "WIN_PD_OVERRIDE_LOCAL_APPDATA", "CLAUDE_CONFIG_DIR", "CODEX_HOME"):
        os.environ[name] = os.path.join(folder, name)
    for kind in ("CACHE", "CONFIG", "DATA", "STATE"):
        os.environ[f"XDG_{kind}_HOME"] = os.path.join(folder, kind)
    for name in ("OPENCODE_DB", "TOKWATCH_CONFIG"):
        os.environ.pop(name, None)
    os.environ.update(TOKWATCH_NO_SWEEP="1", TOKWATCH_MANAGED_DIR=folder, CLAUDE_CODE_SESSION_ATTENDED="1")
    return Home("claude", os.environ["CLAUDE_CONFIG_DIR"]), Home("codex", os.environ["CODEX_HOME"])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", type=int, default=100_000)
    parser.add_argument("--rounds", type=int, default=10, help="each ends in a /clear or a kill")
    parser.add_argument("--seed", type=int, default=random.randrange(10_000))
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="tokwatch-soak-") as folder, ThreadPoolExecutor(8) as beside:
        claude, codex = use_scratch_home(folder)
        run, rollout = Run(claude.folder, arguments.seed), Rollout(codex.folder)
        rollout.call()
        watch, codex_watch = Watch(claude, Target(cwd=CWD)), Watch(codex, Target(THREAD))

        def truth():
            return sum(run.truth.values(), rollout.truth)

        for number in range(1, arguments.rounds + 1):
            before, reporting = truth(), beside.submit(report)
            checks = []
            for call in range(arguments.calls // arguments.rounds):
                (run if call % 10 else rollout).call()
                if call % 1000 == 999:
                    checks.append(beside.submit(check_healthy, run.request(run.random.choice(run.agents))))
            for check in checks:
                check.result()
            check_held(run, watch, beside)
            watch.await_totals(run.controller.session, run.truth[run.controller.session])
            codex_watch.await_totals(THREAD, rollout.truth)
            assert before <= reporting.result() <= truth(), f"{reporting.result()} is not from {before} to {truth()}"
            print(f"round {number}: exact, {psutil.Process().memory_info().rss / 1e6:.0f} MB", flush=True)
            if number % 3:
                run.clear()
            else:
                run.kill()
                run.start_client()
        run.kill()
        watch.runner.stop()
        codex_watch.runner.stop()
        assert report() == truth(), f"reported {report()}, true {truth()}"
        for gone in (Path(claude.folder, "projects"), rollout.path.parent, cache_folder()):
            shutil.rmtree(gone)
        assert report() == truth(), f"history has {report()}, true {truth()}"
        print(f"history alone: exact, {truth()['calls']} calls")


if __name__ == "__main__":
    main()
