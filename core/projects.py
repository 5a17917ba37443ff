"""What a project is, and when two paths are the same folder. The monitor and the report share these rules."""

import os
import re
import sys
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

from tokwatch.core.words import clean

# A folder of worktrees: .worktrees, .claude/worktrees, .claude-worktrees, repo.worktrees, and so on.
_WORKTREES = (
    r"(?i)[\\/](?:(?P<beside>[^\\/.][^\\/]*)[._-]worktrees"
    r"|(?P<inside>\.claude[\\/]worktrees|\.(?:worktrees?|trees|wt|conductor))"
    r"|worktrees?|\.\w+-worktrees|conductor[\\/]workspaces)[\\/](?=[^\\/])"
)
_SHARED = (
    r"(?i)(?:[a-z]:|/mnt/[a-z])?"
    r"(?:[\\/](?:(?:home|users)[\\/][^\\/]+|root)(?:[\\/](?:library|appdata)[\\/].*)?"
    r"|(?:/private)?(?:/var)?/tmp)?"
)


class _Worktree(NamedTuple):
    above: str  # the folder that holds the folder of worktrees
    holder: str  # the folder of worktrees, with its last separator
    below: list[str]
    beside: str  # for repo.worktrees, the path of repo
    is_inside: bool  # by its name, the folder of worktrees is kept inside a checkout


def folder_key(path: str) -> str:
    """Returns a key that is equal for two spellings of one folder's path."""
    path = path.removeprefix("\\\\?\\")  # how Windows spells a long path
    is_windows = re.match(r"[A-Za-z]:|\\\\", path) is not None
    key = unicodedata.normalize("NFC", path.replace("\\", "/") if is_windows else path).rstrip("/")
    return key.casefold() if is_windows or sys.platform == "darwin" else key


def ancestors(folder: str) -> Iterator[str]:
    """Yields the folder, then each one above it."""
    while True:
        yield folder
        folder, child = os.path.split(folder)
        if not child:
            return


@lru_cache(maxsize=4096)
def checkout_of(cwd: str) -> str:
    """Returns the main checkout for a folder in a git worktree that is still on disk, and any other folder as it is."""
    for folder in ancestors(cwd) if os.path.isabs(cwd) else ():
        link = os.path.join(folder, ".git")
        with suppress(OSError, ValueError):
            if os.path.isdir(link):
                break
            if os.path.isfile(link):
                with open(link, encoding="utf-8") as file:
                    found = re.match(
                        r"gitdir: (.+?)(?:[\\/]\.(?:git|bare))?[\\/]worktrees[\\/][^\\/]+$", file.readline(4096)
                    )
                return os.path.normpath(os.path.join(folder, found[1])) if found else cwd
    return cwd


class Projects:
    """Maps working folders to projects. A deleted git worktree is matched by its path and the other known projects."""

    def __init__(self, folders: Iterable[str] = ()) -> None:
        self._spellings: dict[str, str] = {}
        self._by_name: dict[str, set[str]] = defaultdict(set)
        # What is surest comes first, so that it can claim the worktrees that are known only by a name.
        for folder in sorted(set(folders), key=lambda folder: (_uncertainty(folder), folder)):
            project = self.of(folder)
            self._spellings.setdefault(folder_key(project), project)
            self._by_name[folder_name(folder_key(project)).casefold()].add(folder_key(project))

    def of(self, folder: str) -> str:
        """Returns the project folder for a session's working folder, which must already have passed `checkout_of`."""
        worktree = _worktree_in(folder)
        project = self._project_of_worktree(worktree) if worktree else folder
        return self._spellings.get(folder_key(project), project)

    def _project_of_worktree(self, worktree: _Worktree) -> str:
        above, below = worktree.above, worktree.below
        if worktree.beside:
            is_known = folder_key(worktree.beside) in self._spellings
            return worktree.beside if is_known else self._project_named_in(below[:-1]) or worktree.beside
        around = [folder for folder in (above, _above_tool_dirs(above)) if not _is_shared(folder)]
        if len(below) > 1 and not worktree.is_inside and _is_shared(_above_tool_dirs(above)):
            around = []  # a session in ~/.tool does not make that the project of ~/.tool/worktrees/repo/x
        neighbour = [f"{above}/{below[0]}"] if len(below) > 1 else []  # code/worktrees/repo/x, beside code/repo
        for folder in around + neighbour if worktree.is_inside else neighbour + around:
            if folder_key(folder) in self._spellings:
                return folder
        if worktree.is_inside and not _is_shared(above):
            return above
        if named := self._project_named_in(below):
            return named
        parent = _above_tool_dirs(above)
        return _worktrees_folder_of_project(worktree) if _is_shared(parent) else parent

    def _project_named_in(self, below: list[str]) -> str:
        """Returns the one known project that a worktree's path names, as in repo/branch or id/repo, or ""."""
        for part in below[:2]:
            if len(keys := self._by_name.get(folder_key(part).casefold(), set())) == 1:
                return self._spellings[next(iter(keys))]
        return ""


def same_project(one: str, other: str) -> bool:
    one, other = checkout_of(one), checkout_of(other)
    projects = Projects((one, other))
    return folder_key(projects.of(one)) == folder_key(projects.of(other))


@lru_cache(maxsize=4096)
def project_name(folder: str) -> str:
    return clean(unicodedata.normalize("NFC", folder_name(Projects().of(folder))))


@lru_cache(maxsize=4096)
def _worktree_in(folder: str) -> _Worktree | None:
    found = re.search(_WORKTREES, folder)
    if found is None:
        return None
    below = re.split(r"[\\/]", folder[found.end() :].rstrip("\\/"))
    beside = folder[: found.end("beside")] if found["beside"] else ""
    return _Worktree(folder[: found.start()], folder[: found.end()], below, beside, bool(found["inside"]))


def _uncertainty(folder: str) -> int:
    """Ranks how hard it is to tell a folder's project from its path: 0 (no worktree) to 3 (a shared worktree store)."""
    worktree = _worktree_in(folder)
    if worktree is None:
        return 0
    if worktree.is_inside and not _is_shared(worktree.above):
        return 1
    return 3 if _is_shared(_above_tool_dirs(worktree.above)) else 2


def _above_tool_dirs(folder: str) -> str:
    """Returns the path without a tool's own folders at its end, such as .tool or .local/share/tool."""
    return re.sub(r"[\\/]\.[^\\/]+(?:[\\/][^\\/]+){0,2}$", "", folder)


def _is_shared(folder: str) -> bool:
    """Whether this is a general folder, such as home or /tmp, that may hold many projects' worktrees but is none."""
    return re.fullmatch(_SHARED, folder) is not None or folder == os.path.expanduser("~")


def _worktrees_folder_of_project(worktree: _Worktree) -> str:
    """Returns the folder that holds one project's worktrees. Some tools put a short id before the project's name."""
    first, *rest = worktree.below
    return worktree.holder + (rest[0] if rest and re.fullmatch(r"(?=.*\d)[0-9a-f-]{4,}", first) else first)


def in_main_checkout(path: str, cwd: str) -> str:
    """Maps a path in a git worktree to the same place in the main checkout. Any other path stays as it is.

    As branch names may have slashes, a worktree is recognised only if Claude Code made it, or `cwd` is its root.
    """
    worktree = _worktree_in(cwd)
    if worktree and len(worktree.below) == 1 and (worktree.beside or worktree.is_inside) and is_within(path, cwd):
        return (worktree.beside or worktree.above) + path[len(cwd) :]
    return re.sub(r"[\\/]\.claude[\\/]worktrees[\\/][^\\/]+", "", path) if "worktrees" in path else path


def within_project(path: str, folders: Iterable[str]) -> tuple[str, str] | None:
    """Returns the innermost of these folders that holds a file, and the file's path from there."""
    for folder in sorted(folders, key=len, reverse=True):
        if not _is_shared(folder) and path != folder and is_within(path, folder):
            return folder, path[len(folder) + 1 :]
    return None


def is_within(path: str, folder: str) -> bool:
    return path.startswith(folder) and path[len(folder) : len(folder) + 1] in ("", "/", "\\")


def folder_name(folder: str) -> str:
    return re.split(r"[\\/]", folder.rstrip("\\/"))[-1]
