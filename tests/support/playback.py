"""Recordings of each client, played back piece by piece."""

import json
import shutil
import sqlite3
from collections import defaultdict
from contextlib import closing

from hypothesis import note
from hypothesis import strategies as st

from support import START
from support.history import figures
from support.strategies import RECORDINGS, places, write
from tokwatch.core.archive.archive import Archive
from tokwatch.core.archive.selection import Selection
from tokwatch.core.costs.prices import Prices
from tokwatch.core.live.catalog import Catalog
from tokwatch.core.live.choice import Target
from tokwatch.core.live.monitor import Monitor
from tokwatch.core.report.findings import findings_of
from tokwatch.core.settings import Settings, Thresholds
from tokwatch.core.sources.known import Home, Sources
from tokwatch.core.store.store import Store
from tokwatch.core.words import DAY
from tokwatch.tui.documents.report import report_document
from tokwatch.tui.documents.show import show_document

CASES = {
    harness: sorted(path.parent.name for path in RECORDINGS.glob(f"*/{name}"))
    for harness, name in {"claude": "projects", "codex": "codex", "opencode": "opencode.sql"}.items()
}

LATER = START + 100 * DAY

EAGER = Settings(alerts=Thresholds(turns=2, context=1000, loop=2, stuck=2))  # so that the recordings raise alerts

RANDOMS = st.randoms(use_true_random=True)


class Rollouts:
    """A recording of a client that appends to files."""

    def __init__(self, case, harness, folder):
        root = RECORDINGS / case / ("codex" if harness == "codex" else "")
        paths = sorted(path for path in root.rglob("*.*") if path.is_file() and path.parent != RECORDINGS / case)
        self.files = {folder / path.relative_to(root): path.read_bytes() for path in paths}

    def arrive(self, random):
        remaining = dict(self.files)
        while remaining:
            path = random.choice(list(remaining))
            left = remaining.pop(path)
            cut = len(left) if path.suffix == ".zst" else random.randint(1, len(left) // 2 + 3000)
            write(path, left[:cut])
            if left[cut:]:
                remaining[path] = left[cut:]
            yield str(path)

    def damage(self, random, values):
        path = random.choice([path for path in self.files if path.suffix == ".jsonl" and self.files[path]])
        records = [json.loads(line) for line in self.files[path].splitlines()]
        replace_fields(records, random, values)
        lines = [json.dumps(record, separators=(",", ":")).encode() for record in records]
        self.files[path] = b"".join(cut_short(line, random) + b"\n" for line in lines)

    def delete(self):
        for path in self.files:
            path.unlink()


class Rows:
    """A recording of OpenCode, which writes a step's rows when it begins and rewrites them as it goes on."""

    def __init__(self, case, folder):
        self.path, self.rows = folder / "opencode.db", defaultdict(list)
        with closing(sqlite3.connect(":memory:")) as recorded:
            recorded.executescript((RECORDINGS / case / "opencode.sql").read_text("utf-8"))
            recorded.row_factory = sqlite3.Row
            schema = recorded.execute("SELECT type, name, sql FROM sqlite_master WHERE sql NOT NULL").fetchall()
            for table in (each["name"] for each in schema if each["type"] == "table"):
                self.rows[table] = [dict(row) for row in recorded.execute(f"SELECT * FROM {table}")]
        self.schema = ";".join(each["sql"] for each in schema)

    def arrive(self, random):
        waiting = defaultdict(list)  # by session
        for table in ("session", "session_v2"):
            for row in self.rows[table]:
                waiting[row["id"]].append((table, row))
        for table, part_table, order in (
            ("message", "part", "time_created"),
            ("session_message", "session_part", "seq"),
        ):
            for row in sorted(self.rows[table], key=lambda row: (row[order], row["id"])):
                parts = [(part_table, part) for part in self.rows[part_table] if part["message_id"] == row["id"]]
                begun = [(name, unfinished(each)) for name, each in [(table, row), *parts]]
                waiting[row["session_id"]] += [*begun, *random.sample(parts, len(parts)), (table, row)]
        parents = {row["id"]: row["parent_id"] for row in self.rows["session"] + self.rows["session_v2"]}
        unwritten = set(parents)
        with closing(sqlite3.connect(self.path, isolation_level=None)) as database:
            database.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = OFF;" + self.schema)
            while waiting:
                session = random.choice([name for name in waiting if parents.get(name) not in unwritten])
                unwritten.discard(session)
                table, row = waiting[session].pop(0)
                database.execute(f"REPLACE INTO {table} VALUES ({', '.join('?' * len(row))})", list(row.values()))
                if "event_sequence" in self.schema:
                    count = "INSERT INTO event_sequence (aggregate_id, seq) VALUES (?, 0)"
                    database.execute(f"{count} ON CONFLICT DO UPDATE SET seq = seq + 1", (session,))
                if not waiting[session]:
                    del waiting[session]
                yield str(self.path)

    def damage(self, random, values):
        rows = [row for table in ("message", "part", "session_message", "session_part") for row in self.rows[table]]
        records = [json.loads(row["data"]) for row in rows]
        replace_fields(records, random, values)
        for row, record in zip(rows, records, strict=True):
            row["data"] = cut_short(json.dumps(record), random)
        column = random.choice(["title", "directory", "version", "time_created", "time_updated"])
        session = random.choice(self.rows["session"] + self.rows["session_v2"])
        session[column] = random.choice([-1, 2**63 - 1, 1e308, b"\xff\x1b[2J", "\x1b[2J\u202e", ""])

    def delete(self):
        shutil.rmtree(self.path.parent)


def unfinished(row):
    def begun(record):
        record = {name: value for name, value in record.items() if name not in ("tokens", "finish", "error", "cost")}
        if isinstance(record.get("time"), dict):
            record["time"] = {name: time for name, time in record["time"].items() if name not in ("completed", "end")}
        if isinstance(state := record.get("state"), dict) and state.get("status") in ("completed", "error"):
            record["state"] = begun({name: state[name] for name in ("input", "time") if name in state})
            record["state"]["status"] = "running"
        if record.get("status") in ("completed", "failed"):
            record["status"] = "running"
        if isinstance(record.get("content"), list):
            record["content"] = [begun(part) if isinstance(part, dict) else part for part in record["content"]]
        return record

    if row.get("type") == "idle":  # written once
        return row
    try:
        data = json.dumps(begun(dict(json.loads(row["data"]))))
        return row | {"data": data, "time_updated": row["time_created"] - 1}
    except (ValueError, TypeError):  # damaged on purpose
        return row


def replace_fields(records, random, values):
    """Each value goes under one name, in a few of the records or in all. Rare names are picked as often as others."""
    named = defaultdict(list)
    for container, key in places(records):
        named[key if isinstance(key, str) else ""].append((container, key))
    for value in values:
        alike = [name for name, [(container, key), *_] in named.items() if type(container[key]) is type(value)]
        share = random.choice([0.3, 1])
        for container, key in named[random.choice(random.choice([alike or list(named), list(named)]))]:
            if random.random() < share:
                container[key] = value


def cut_short(line, random):
    return line[: random.randint(0, len(line))] if random.random() < 0.02 else line


class Played:
    def __init__(self, harness, random, scratch):
        case, self.scratch, self.folder, self.now = random.choice(CASES[harness]), scratch, scratch / harness, LATER
        note(case)
        self.folder.mkdir()
        self.records = Rows(case, self.folder) if harness == "opencode" else Rollouts(case, harness, self.folder)
        self.session = random.choice(sorted(json.loads((RECORDINGS / case / "truth.json").read_text())["sessions"]))
        self.homes, self.flags = [Home(harness, str(self.folder))], (f"--{harness}-dir", self.folder)

    def monitor(self, patience=0):
        sources = Sources(self.homes)
        return Monitor(Catalog(sources), Target(self.session), EAGER, Store(sources), lambda: self.now, patience)

    def shown(self, snapshot):
        return show_document(snapshot, Sources(self.homes))

    def report(self, cache=None, history=None):
        archive = Archive(Sources(self.homes), cache, history, self.now)
        return figures(report_document(findings_of(archive, Selection(), Prices(), Thresholds()), None, []))
