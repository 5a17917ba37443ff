"""Twenty agents write at once, through kills and /clears. The monitor's totals must be exact, and its memory flat."""

import argparse
import random
import subprocess
import sys
import tempfile
import threading
from collections import Counter

import psutil

from tokwatch.core.live.catalog import Catalog
from tokwatch.core.live.choice import Target
from tokwatch.core.live.monitor import Monitor
from tokwatch.core.live.runner import Runner
from tokwatch.core.settings import Settings
from tokwatch.core.sources.claude.writer import Stage
from tokwatch.core.sources.known import Home, Sources
from tokwatch.core.store.store import Store
from tokwatch.core.words import wall_clock

AGENTS = 20
CWD = "/home/dev/soak"


class Run:
    """A made-up client, which keeps the true totals of each of its sessions."""

    def __init__(self, folder, seed):
        self.stage, self.random = Stage(folder, wall_clock, seed), random.Random(seed)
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

    def clear(self):
        self.enter(self.controller.clear())
        for agent in self.agents:
            agent.carry_over(self.controller)

    def kill(self):
        self.client.kill()
        self.client.wait()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", type=int, default=100_000)
    parser.add_argument("--rounds", type=int, default=10, help="each ends in a /clear or a kill")
    parser.add_argument("--seed", type=int, default=random.randrange(10_000))
    arguments = parser.parse_args()
    news = threading.Event()
    with tempfile.TemporaryDirectory(prefix="tokwatch-soak-") as folder:
        run = Run(folder, arguments.seed)
        sources = Sources([Home("claude", folder)])
        runner = Runner(Monitor(Catalog(sources), Target(cwd=CWD), Settings(), Store(sources)))
        runner.start(lambda _: news.set(), print)

        def shown():
            return {
                session.id: Counter(
                    {name: getattr(session.totals, name) for name in ("calls", "cache_read", "cache_write")}
                )
                for session in runner.snapshot.sessions
            }

        for number in range(1, arguments.rounds + 1):
            for _ in range(arguments.calls // arguments.rounds):
                run.call()
            expected = {run.controller.session: run.truth[run.controller.session]}
            while shown() != expected:
                assert news.wait(8), f"shown {shown()}, true {expected}"
                news.clear()
            print(f"round {number}: exact, {psutil.Process().memory_info().rss / 1e6:.0f} MB", flush=True)
            if number % 3:
                run.clear()
            else:
                run.kill()
                run.start_client()
        run.kill()
        runner.stop()


if __name__ == "__main__":
    main()
