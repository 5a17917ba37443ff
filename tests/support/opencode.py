"""A made-up OpenCode database."""

import json
import sqlite3

import pytest

from support import FIXTURES, settled
from tokwatch.core.live.catalog import Catalog
from tokwatch.core.live.choice import Target
from tokwatch.core.live.monitor import Monitor
from tokwatch.core.settings import Settings
from tokwatch.core.sources import processes
from tokwatch.core.sources.known import Home, Sources
from tokwatch.core.store.store import Store
from tokwatch.core.words import SECOND

TOP, CHILD, NEXT = "ses_top0000000000000", "ses_child00000000000", "ses_next000000000000"


class OpenCode:
    """Writes rows as 1.x or 2.x does, and stands in for its processes."""

    def __init__(self, world, folder, major):
        self.world, self.folder, self.is_v2 = world, folder, major == 2
        self.path, self.processes, self.count = folder / "opencode.db", [], 0
        self.table = "session_v2" if self.is_v2 else "session"
        folder.mkdir(parents=True)
        self.database = sqlite3.connect(self.path, isolation_level=None)
        script = FIXTURES / "recordings" / f"opencode-plain@{'2.2.5' if self.is_v2 else '1.19.5'}" / "opencode.sql"
        schema = [line for line in script.read_text("utf-8").splitlines() if line.startswith("CREATE")]
        self.database.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = OFF;" + "".join(schema))

    def start(self, cwd="/work/shop", files=None):
        files, started = frozenset(files or [str(self.path)]), self.world.now
        self.processes = [processes.Process(started, started, cwd, ["opencode"], frozenset() if self.is_v2 else files)]
        if self.is_v2:
            self.processes.append(processes.Process(started + 1, started, "/", ["opencode", "serve"], files))

    def session(self, session, parent=None, title="Work", prompt="Fix the cart."):
        self.world.now += SECOND
        self.database.execute(
            f"INSERT INTO {self.table} (id, project_id, parent_id, slug, directory, title, version, time_created,"
            " time_updated) VALUES (?, 'p', ?, 's', '/work/shop', ?, '1.19.5', ?, ?)",
            (session, parent, title, self.world.now, self.world.now),
        )
        self.prompt(session, prompt)

    def prompt(self, session, words, **more):
        if self.is_v2:
            return self.write(session, self.new(), "user", {"text": words, **more})
        return self.write(session, self.new(), "user", more, [{"type": "text", "text": words}])

    def new(self):
        self.count, self.world.now = self.count + 1, self.world.now + SECOND
        return self.count, self.world.now

    def step(self, session, tool=None, given=None, output=None, message=None, finished=True, words="On it."):
        """Pass a step's `message` again to rewrite its row."""
        message = message or self.new()
        data = {"modelID": "claude-opus-5-5", "model": {"id": "claude-opus-5-5"}, "time": {"created": message[1]}}
        parts = [{"type": "text", "text": words}]
        if tool:
            state = {"status": "running" if output is None else "completed", "input": given}
            if self.is_v2:
                state["content"] = [{"type": "text", "text": output or ""}]
                parts.append({"type": "tool", "name": tool, "id": "call_0", "state": state})
            else:
                parts.append({"type": "tool", "tool": tool, "callID": "call_0", "state": state | {"output": output}})
        if finished:
            data["time"]["completed"] = self.world.now
            data["tokens"] = {"input": 2, "output": 10, "reasoning": 5, "cache": {"read": 1000, "write": message[0]}}
            data |= {"finish": "tool-calls" if tool else "stop", "cost": 0.25}
        return self.write(session, message, "assistant", data, parts)

    def write(self, session, message, role, data, parts=()):
        (number, created), now, run = message, self.world.now, self.database.execute
        name = f"msg_{number:020}"
        if self.is_v2:
            row = (name, session, role, number, created, now, json.dumps(data | {"content": parts}))
            run("REPLACE INTO session_message VALUES (?, ?, ?, ?, ?, ?, ?)", row)
            busy = None if data.get("finish") == "stop" else now
            run("UPDATE session_v2 SET time_suspended = ? WHERE id = ?", (busy, session))
        else:
            row = (name, session, created, now, json.dumps({"role": role} | data))
            run("REPLACE INTO message VALUES (?, ?, ?, ?, ?)", row)
            for place, part in enumerate(parts):
                row = (f"{name}_{place}", name, session, created, now, json.dumps(part))
                run("REPLACE INTO part VALUES (?, ?, ?, ?, ?, ?)", row)
        run(f"UPDATE {self.table} SET time_updated = ? WHERE id = ?", (now, session))
        run("INSERT INTO event_sequence VALUES (?, 0, NULL) ON CONFLICT DO UPDATE SET seq = seq + 1", (session,))
        return message

    @property
    def homes(self):
        return [Home("opencode", str(self.folder))]

    def monitor(self):
        sources = Sources(self.homes)
        return Monitor(Catalog(sources), Target(cwd="/work/shop"), Settings(), Store(sources), lambda: self.world.now)

    def view(self, monitor):
        self.world.now += SECOND
        return settled(monitor).sessions[0]


@pytest.fixture
def folder(scratch_home):
    return scratch_home / ".local" / "share" / "opencode"
