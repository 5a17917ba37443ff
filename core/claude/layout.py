"""Where Claude Code keeps its files."""

import os
import re
import unicodedata
from collections.abc import Iterator
from contextlib import suppress
from typing import Literal, NamedTuple

from tokwatch.core.words import clean

Kind = Literal["controller", "agent", "meta", "side", "journal"]

_LONGEST_SLUG = 200
_WORKTREE_SLUG = "--claude-worktrees-"
_DEEPEST_FOLDER = 4


class Source(NamedTuple):
    path: str
    kind: Kind
    session: str  # empty for an old agent file that sits directly in the project folder
    agent: str = ""


class Listing:
    """The files found in some folders, the folders themselves, and whatever could not be listed."""

    def __init__(self) -> None:
        self.sources: list[Source] = []
        self.folders: list[str] = []
        self.unreadable: dict[str, str] = {}

    def entries(self, folder: str) -> list[os.DirEntry[str]]:
        try:
            with os.scandir(folder) as entries:
                found = list(entries)
        except (FileNotFoundError, NotADirectoryError):
            return []
        except OSError as error:
            self.unreadable[folder] = error.strerror or str(error)
            return []
        self.folders.append(folder)
        return found

    def projects(self, claude_dir: str) -> list[str]:
        return sorted(entry.path for entry in self.entries(projects_folder(claude_dir)) if is_folder(entry))

    def add_project(self, project: str) -> None:
        for entry in self.entries(project):
            if is_folder(entry):
                self.add_session_folder(entry.path)
            elif source := project_source(entry.path, entry.name):
                self.sources.append(source)

    def add_session_folder(self, folder: str) -> None:
        self._add_agents(agents_folder(folder), clean(os.path.basename(folder)), _DEEPEST_FOLDER)

    def _add_agents(self, folder: str, session: str, depth: int) -> None:
        for entry in self.entries(folder):
            name = entry.name
            if name.startswith("agent-") and name.endswith(".jsonl"):
                self.sources.append(Source(entry.path, "agent", session, clean(name[6:-6])))
            elif name.startswith("agent-") and name.endswith(".meta.json"):
                self.sources.append(Source(entry.path, "meta", session, clean(name[6:-10])))
            elif name == "calls.jsonl.record":
                self.sources.append(Source(entry.path, "side", session))
            elif name == "journal.jsonl":
                self.sources.append(Source(entry.path, "journal", session))
            elif depth and is_folder(entry):
                self._add_agents(entry.path, session, depth - 1)


def default_claude_dir() -> str:
    return os.environ.get("CLAUDE_CONFIG_DIR") or os.path.join("~", ".claude")


def projects_folder(claude_dir: str) -> str:
    return os.path.join(claude_dir, "projects")


def agents_folder(session_folder: str) -> str:
    return os.path.join(session_folder, "subagents")


def transcript_path(project: str, session: str) -> str:
    return os.path.join(project, f"{session}.jsonl")


def agent_paths(session_folder: str, agent: str) -> tuple[str, str]:
    """An ordinary subagent's transcript and meta file."""
    stem = os.path.join(agents_folder(session_folder), f"agent-{agent}")
    return f"{stem}.jsonl", f"{stem}.meta.json"


def project_source(path: str, name: str) -> Source | None:
    """What a file directly in a project folder is. Copies that the client has set aside are nothing."""
    if not name.endswith(".jsonl") or ".orphaned-" in name or name.startswith("."):
        return None
    if name.startswith("agent-"):
        return Source(path, "agent", "", clean(name[6:-6]))
    return Source(path, "controller", clean(name[:-6]))


def is_unique_agent_id(agent: str) -> bool:
    """Old clients gave agents seven hex digits, which repeat between sessions."""
    return len(agent) >= 16


def is_folder(entry: os.DirEntry[str]) -> bool:
    try:
        return entry.is_dir()
    except OSError:
        return False


def slug(cwd: str) -> str:
    """The start of the project folder's name. A long name goes on with a hash that differs between clients."""
    units = re.sub(r"[^\x00-\uffff]", "--", unicodedata.normalize("NFC", cwd))  # the client counts UTF-16 units
    return re.sub(r"[^A-Za-z0-9]", "-", units)[:_LONGEST_SLUG]


def project_family(project: str) -> str:
    """A name shared by a project's folder and those of the worktrees that the client made for it."""
    return os.path.basename(project).partition(_WORKTREE_SLUG)[0][:_LONGEST_SLUG]


def main_checkout(cwd: str) -> str:
    """The folder that a worktree belongs to, or the folder itself."""
    with suppress(OSError, ValueError), open(os.path.join(cwd, ".git"), encoding="utf-8") as link:
        if found := re.match(r"gitdir: (.+)[\\/]\.git[\\/]worktrees[\\/]", link.readline(4096)):
            return os.path.normpath(os.path.join(cwd, found[1]))
    return without_worktree(cwd)


def without_worktree(cwd: str) -> str:
    return re.split(r"[\\/]\.claude[\\/]worktrees[\\/]", cwd)[0]


def project_name(cwd: str) -> str:
    return clean(re.split(r"[\\/]", without_worktree(cwd).rstrip("\\/"))[-1])


def ancestors(folder: str) -> Iterator[str]:
    """The folder, then each one above it."""
    while True:
        yield folder
        folder, child = os.path.split(folder)
        if not child:
            return
