"""The monitor and the report on a made-up OpenCode database of 5 GB and 100,000 messages, and on a small one.

Usage: opencode_large.py [PROGRAM]. It needs 7 GB of free disk, and removes what it makes.
"""

import json
import os
import shutil
import sqlite3
import statistics
import subprocess
import sys
import sysconfig
import tempfile
import threading
import time
from contextlib import closing
from pathlib import Path

from terminal import Terminal

RECORDING = Path(__file__).parents[1] / "fixtures" / "recordings" / "opencode-plain@1.19.5" / "opencode.sql"
MESSAGES_PER_SESSION = 50
NOW = int(time.time() * 1000)


def add_message(database, session, number, moment, diffs=""):
    name = f"msg_{session}_{number:06}"
    tokens = {"input": 3, "output": 300, "reasoning": 0, "cache": {"read": 9000 + 500 * number, "write": 500}}
    state = {"status": "completed", "input": {"command": f"make {number}"}, "output": "a line of output\n" * 400}
    data = {"role": "assistant", "modelID": "claude-opus-5-5", "tokens": tokens, "time": {"completed": moment + 1}}
    parts = [{"type": "step-start"}, {"type": "text", "text": "Going on."}]
    if number == 0:
        data, parts = {"role": "user", "summary": {"diffs": [diffs]}}, [{"type": "text", "text": "Do the work."}]
    elif number == MESSAGES_PER_SESSION - 1:
        data["finish"] = "stop"
    else:
        data["finish"] = "tool-calls"
        parts += [{"type": "tool", "tool": "bash", "callID": "call", "state": state}, {"type": "step-finish"}]
    database.execute("INSERT INTO message VALUES (?, ?, ?, ?, ?)", (name, session, moment, moment, json.dumps(data)))
    rows = [(f"{name}_{place}", name, session, moment, moment, json.dumps(part)) for place, part in enumerate(parts)]
    database.executemany("INSERT INTO part VALUES (?, ?, ?, ?, ?, ?)", rows)
    database.execute("UPDATE session SET time_updated = ? WHERE id = ?", (moment, session))
    database.execute("REPLACE INTO event_sequence VALUES (?, ?, NULL)", (session, number))


def make(path, sessions, event_megabytes, diff_megabytes):
    """One session in four is top-level. As in real files, most of the bytes are in `event`. Returns the newest."""
    path.parent.mkdir(parents=True)
    with closing(sqlite3.connect(path)) as database:
        schema = [line for line in RECORDING.read_text("utf-8").splitlines() if line.startswith("CREATE")]
        database.executescript("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF;" + "".join(schema))
        database.execute("CREATE TABLE event (id integer PRIMARY KEY, data blob)")
        for number in range(sessions):
            session, top = f"ses_{number:026}", f"ses_{number - number % 4:026}"
            began = NOW - (sessions - number) * 1_800_000
            database.execute(
                "INSERT INTO session (id, project_id, parent_id, slug, directory, title, version, time_created,"
                " time_updated) VALUES (?, 'p', ?, 's', ?, ?, '1.19.5', ?, ?)",
                (session, None if top == session else top, f"/work/p{number // 40}", f"Job {number % 4}", began, began),
            )
            diffs = "+" * (diff_megabytes << 20) if number == sessions - 4 else ""
            for place in range(MESSAGES_PER_SESSION):
                add_message(database, session, place, began + place * 1000, diffs)
            database.execute("INSERT INTO event (data) VALUES (zeroblob(?))", ((event_megabytes << 20) // sessions,))
        database.commit()
        database.execute("PRAGMA journal_mode = WAL")
    return session


def write_beside(path, session, results):
    """With no busy timeout, so that a write that would have had to wait fails."""
    with closing(sqlite3.connect(path, timeout=0)) as database:
        database.execute("PRAGMA synchronous = NORMAL")
        for number in range(MESSAGES_PER_SESSION, MESSAGES_PER_SESSION + 1000):
            try:
                with database:
                    add_message(database, session, number, int(time.time() * 1000))
                results.append(True)
            except sqlite3.OperationalError:
                results.append(False)
            time.sleep(0.005)


def measure(program, home, *sizes):
    path = home / "data" / "opencode" / "opencode.db"
    newest = make(path, *sizes)
    folders = {f"XDG_{name.upper()}_HOME": name for name in ("data", "cache", "config", "state")}
    folders |= {"HOME": "", "CLAUDE_CONFIG_DIR": "claude", "CODEX_HOME": "codex", "TOKWATCH_MANAGED_DIR": "managed"}
    environment = {name: str(home / folder) for name, folder in folders.items()}
    environment |= {"PATH": os.environ["PATH"], "TERM": "xterm-256color", "LANG": "C.UTF-8", "TOKWATCH_NO_SWEEP": "1"}
    print(f"{path.stat().st_size / 1e9:.2f} GB, {sizes[0] * MESSAGES_PER_SESSION} messages", flush=True)
    openings = []
    for _ in range(5):
        shutil.rmtree(home / "cache", ignore_errors=True)
        with Terminal([program], environment) as terminal:
            openings.append(terminal.wait_for("Job 3") - terminal.started)
    print(f"  opens in {statistics.median(openings):.2f} s", flush=True)
    for run in ("first", "second"):
        began = time.perf_counter()
        report = subprocess.run([program, "report", "--json"], env=environment, capture_output=True, check=True)
        calls = json.loads(report.stdout)["totals"]["calls"]
        print(f"  {run} report of {calls} calls in {time.perf_counter() - began:.2f} s", flush=True)
    with Terminal([program], environment) as terminal:
        terminal.wait_for("Job 3")
        terminal.let_run(6)
        print(f"  idles at {terminal.cpu_share(lambda: terminal.let_run(30)):.2%} of a core", flush=True)
        results = []
        writer = threading.Thread(target=write_beside, args=(path, newest, results))
        writer.start()
        terminal.wait_for("1,?049")
        writer.join()
        print(f"  {results.count(False)} of {len(results)} writes would have waited", flush=True)


def main():
    program = sys.argv[1] if sys.argv[1:] else os.path.join(sysconfig.get_path("scripts"), "tokwatch")
    with tempfile.TemporaryDirectory() as folder:
        if shutil.disk_usage(folder).free < 7e9:
            sys.exit(f"{folder} has less than 7 GB free")
        measure(program, Path(folder, "small"), 4, 1, 0)
        measure(program, Path(folder, "large"), 2000, 3800, 200)


if __name__ == "__main__":
    main()
