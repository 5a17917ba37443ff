"""The runs that a folder stands for."""

import os
from collections.abc import Iterator

from tokwatch.core.claude import layout
from tokwatch.core.errors import UserError, refuse_unreadable
from tokwatch.core.live.catalog import Catalog
from tokwatch.core.live.choice import Target, of_folder, target_of_file
from tokwatch.core.read.reader import glance

_DEEPEST_RUN = 4
_LOG_ENDINGS = (".jsonl", ".ndjson", ".json", ".log")


def runs_in(folder: str, catalog: Catalog) -> tuple[list[Target], list[str]]:
    """The logs and transcripts in a folder, else the sessions that ran in it. Also why any file was passed over."""
    runs, passed_over = [], []
    for path in sorted(_candidates(folder, _DEEPEST_RUN)):
        try:
            runs.append(_run_of(path))
        except UserError as error:
            if path.endswith(".jsonl") or not os.access(path, os.R_OK):
                passed_over.append(str(error))
    if runs:
        return runs, passed_over
    if sessions := of_folder(list(catalog.transcripts()), folder, catalog):
        return [Target(session) for session in sessions], []
    raise UserError(passed_over[0] if passed_over else f"{folder} holds no transcript or stream-json log")


def _run_of(path: str) -> Target:
    """Other programs' logs have a `message`, a `cwd` or a `result` too. Only a run has replies or reports usage."""
    target, digest = target_of_file(path), glance(path)
    if not digest.reported and not any(track.calls or track.unreadable_replies for track in digest.tracks.values()):
        raise UserError(f"{path} holds no Claude Code calls")
    return target


def _candidates(folder: str, depth: int) -> Iterator[str]:
    listing = layout.Listing()
    for entry in listing.entries(folder):
        if layout.is_folder(entry):
            is_a_sessions_own = os.path.isdir(layout.agents_folder(entry.path))
            if depth and not is_a_sessions_own and entry.name not in (".git", ".venv", "node_modules", "sessions"):
                yield from _candidates(entry.path, depth - 1)
        elif entry.name.lower().endswith(_LOG_ENDINGS) and not entry.name.startswith(("agent-", ".")):
            yield entry.path
    refuse_unreadable(listing.unreadable)
