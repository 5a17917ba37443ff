"""What every measurement shares: the programs, the data, a scratch home for each run, and the table of results."""

import json
import os
import shutil
import statistics
import subprocess
import sys
import time

import data

MAKERS = {
    "session-100": (data.one_session, 100),
    "session-1000": (data.one_session, 1000),
    "six-sessions": (data.six_sessions, 100),
    "month": (data.history, 1),
    "ten-months": (data.history, 10),
    "three-years": (data.years_of_history, 3),
    "sessions-5000": (data.many_sessions, 5000),
}


class Bench:
    def __init__(self, arguments, scratch, bin_folder):
        self.arguments, self.scratch = arguments, scratch
        self.tokwatch, self.python = str(bin_folder / "tokwatch"), str(bin_folder / "python")

    @property
    def has_real_sessions(self):
        return bool(self.arguments.data) and (self.arguments.data / "real").exists()

    def folder(self, name):
        path = (self.arguments.data or self.scratch).absolute() / name
        if not path.exists():
            maker, size = MAKERS[name]
            maker(path, self.arguments.seed, size)
        return path

    def environment(self, name, cached=True):
        home = self.scratch / f"home-{name}"
        if not home.exists():
            home.mkdir()
            (home / ".claude").symlink_to(self.folder(name))
        if not cached:
            for own in (".cache", ".local", "Library"):  # history too
                shutil.rmtree(home / own, ignore_errors=True)
        terminal = {"TERM": "xterm-256color", "LANG": "C.UTF-8", "TOKWATCH_NO_SWEEP": "1"}
        return {"HOME": str(home), "CLAUDE_CONFIG_DIR": str(home / ".claude"), "PATH": os.defpath, **terminal}

    def run(self, command, name, stdin=b"", cached=True):
        environment = self.environment(name, cached)
        began = time.perf_counter()
        done = subprocess.run(
            command, input=stdin, env=environment, cwd=environment["HOME"], capture_output=True, check=True
        )
        return time.perf_counter() - began, done.stdout

    def peak_memory(self, command, name):
        """Of the largest process of a first run, in MB. A small Python starts it, as a child inherits the peak."""
        script = (
            "import resource, subprocess, sys; subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True); "
            "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
        )
        peak = int(self.run([self.python, "-c", script, *command], name, cached=False)[1])
        return peak / (1e6 if sys.platform == "darwin" else 1e3)

    def json(self, name, *words):
        return json.loads(self.run([self.tokwatch, *words, "--json"], name)[1])

    def medians(self, *trials, runs=None):
        """The trials take turns, so that a busy moment is unfair to none. A missing one gives None."""
        rounds = [[trial and trial() for trial in trials] for _ in range(runs or self.arguments.runs)]
        return [
            trial and statistics.median(times) for trial, times in zip(trials, zip(*rounds, strict=True), strict=True)
        ]


def print_row(what, own, other=None, other_name="", unit="s"):
    def written(figure):
        if unit == "s":
            return f"{figure * 1000:.0f} ms" if figure < 1 else f"{figure:.2f} s"
        return f"{figure:.2%}" if unit == "%" else f"{figure:.0f} MB"

    beside = f"{written(other)} {other_name}" if other else ""
    ratio = f"{own / other:.3g}" if other else ""
    print(f"| {what} | {written(own)} | {beside} | {ratio} |", flush=True)
