"""How many of the already known files that a controller's next 30 turns edit does its hand-over name?

Usage: handover_recall.py FOLDER, which holds Claude Code transcripts at any depth. Each is cut every 10 turns.
A file is known if the controller had read or edited it. Subagents are left out, since they would tell the future.
"""

import json
import os
import sys
import tempfile
from pathlib import Path

from tokwatch.core.handover.note import hand_over
from tokwatch.core.live.catalog import Catalog
from tokwatch.core.live.choice import Target
from tokwatch.core.live.once import read_once
from tokwatch.core.settings import Settings
from tokwatch.core.sources.known import Home, Sources
from tokwatch.core.store.store import Store

EVERY, AHEAD = 10, 30
EDITS = ("Edit", "MultiEdit", "Write")


def turns_in(lines):
    """Each turn's first line, and the tools and files that it used."""
    turns = {}
    for number, line in enumerate(lines):
        try:
            record = json.loads(line)
        except ValueError:
            continue
        if record.get("type") == "assistant" and not record.get("isSidechain"):
            _, uses = turns.setdefault(record["message"].get("id"), (number, []))
            for block in record["message"]["content"]:
                if block.get("name") in ("Read", *EDITS) and "file_path" in block["input"]:
                    uses.append((block["name"], block["input"]["file_path"]))
    return list(turns.values())


def named_in_note(name, lines, wanted, scratch):
    with tempfile.TemporaryDirectory(dir=scratch) as home:
        path = Path(home, "projects", "project", name)
        path.parent.mkdir(parents=True)
        path.write_bytes(b"".join(lines))
        sources = Sources([Home("claude", home)])
        target = Target(sources.first.session_at(str(path)))
        session = read_once(
            Catalog(sources), target, Settings(), Store(sources, None), reads_other_sessions=False
        ).sessions[0]
        note = hand_over(sources, session).splitlines()
    return sum(f"- {file.removeprefix(session.cwd + '/')}" in note for file in wanted)


def main(folder, scratch):
    named = total = points = 0
    controllers = set()
    for path in sorted(Path(folder).rglob("*.jsonl")):
        lines = [] if path.name.startswith("agent-") else path.read_bytes().splitlines(keepends=True)
        turns = turns_in(lines)
        for cut in range(EVERY, len(turns), EVERY):
            known = {file for _, uses in turns[:cut] for _, file in uses}
            wanted = known & {file for _, uses in turns[cut : cut + AHEAD] for tool, file in uses if tool in EDITS}
            if wanted:
                named += named_in_note(path.name, lines[: turns[cut][0]], wanted, scratch)
                total, points = total + len(wanted), points + 1
                controllers.add(path)
    print(
        f"{named} of {total} files ({named / (total or 1):.1%}), at {points} points in {len(controllers)} controllers"
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for name in ("HOME", "CLAUDE_CONFIG_DIR", "CODEX_HOME"):
            os.environ[name] = scratch
        for kind in ("CACHE", "CONFIG", "DATA", "STATE"):
            os.environ[f"XDG_{kind}_HOME"] = scratch
        main(sys.argv[1], scratch)
