"""What a project is, and when two paths are the same folder. The monitor and the report share these rules."""

import os
import re
import sys
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache

from tokwatch.core.words import clean

# Such as repo/.worktrees/x, repo/.claude/worktrees/x, repo.worktrees/x, and ~/.tool/worktrees/repo/x.
_WORKTREES = (
    r"(?i)(?:(?:[\\/]\.[\w.-]+(?:[\\/][\w.-]+){0,2}?)?[\\/](?:\.?(?:\w+-)?)??|[._-])worktrees?[\\/]|[\\/]\.trees[\\/]"
)
_HOME = r"(?i)(?:[a-z]:|/mnt/[a-z])?[\\/](?:(?:home|users)[\\/][^\\/]+|root)"


def folder_key(path: str) -> str:
    """Equal for two spellings of one folder."""
    is_windows = re.match(r"[A-Za-z]:|\\\\", path) is not None
    key = unicodedata.normalize("NFC", path.replace("\\", "/") if is_windows else path).rstrip("/")
    return key.casefold() if is_windows or sys.platform == "darwin" else key


def ancestors(folder: str) -> Iterator[str]:
    """The folder, then each one above it."""
    while True:
        yield folder
        folder, child = os.path.split(folder)
        if not child:
            return


@lru_cache(maxsize=4096)
def checkout_of(cwd: str) -> str:
    """The main checkout, for a folder in a worktree that is still on this disk. Any other folder as it is."""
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
    """Gives each folder its project. A deleted worktree is told by its path, and by which projects there are."""

    def __init__(self, folders: Iterable[str] = ()) -> None:
        self._spellings: dict[str, str] = {}
        self._by_name: dict[str, set[str]] = defaultdict(set)
        for folder in sorted(set(folders)):
            above, below = _split_at_worktrees(folder)
            if not below or not _is_shared(above):
                key = folder_key(above)
                if not below or key in self._spellings or not self._named_in(below):
                    self._spellings.setdefault(key, above)
                    self._by_name[last_part(key).casefold()].add(key)

    def of(self, folder: str) -> str:
        """`folder` has been through `checkout_of`, at the time when its session was read."""
        above, below = _split_at_worktrees(folder)
        if below and (_is_shared(above) or folder_key(above) not in self._spellings):
            if named := self._named_in(below):
                return named
            if _is_shared(above):
                above = _shared_home(folder, below)
        return self._spellings.get(folder_key(above), above)

    def _named_in(self, below: str) -> str:
        """The one project that a shared folder of worktrees has a place for: repo/branch, or id/repo."""
        for part in re.split(r"[\\/]", folder_key(below).casefold())[:2]:
            if len(keys := self._by_name.get(part, set())) == 1:
                return self._spellings[next(iter(keys))]
        return ""


def same_project(one: str, other: str) -> bool:
    one, other = checkout_of(one), checkout_of(other)
    projects = Projects((one, other))
    return folder_key(projects.of(one)) == folder_key(projects.of(other))


@lru_cache(maxsize=4096)
def project_name(folder: str) -> str:
    return clean(unicodedata.normalize("NFC", last_part(Projects().of(folder))))


def _split_at_worktrees(folder: str) -> tuple[str, str]:
    found = re.search(_WORKTREES, folder) if "trees" in folder or "worktree" in folder else None
    return (folder[: found.start()], folder[found.end() :]) if found else (folder, "")


def _is_shared(above: str) -> bool:
    """Whether the worktrees of many projects are kept under this folder, which is then no project itself."""
    return not above or re.fullmatch(_HOME, above) is not None or above == os.path.expanduser("~")


def _shared_home(folder: str, below: str) -> str:
    """The folder that holds all of one project's worktrees. Some tools put a short id before the project's name."""
    first, *rest = re.split(r"[\\/]", below)
    if rest and re.fullmatch(r"(?=.*\d)[0-9a-f-]{4,}", first):
        first = rest[0]
    return folder.removesuffix(below) + first


def last_part(folder: str) -> str:
    return re.split(r"[\\/]", folder.rstrip("\\/"))[-1]
