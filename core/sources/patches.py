"""The files that an edit is about. Codex and OpenCode share one patch format."""

import ntpath
import posixpath
import re

from tokwatch.core.sources.commands import TARGET_LIMIT
from tokwatch.core.words import clean

_FILE = r"(?m)^\*\*\* (?:Add|Update|Delete) File: (.+)(?:\n\*\*\* Move to: (.+))?"


def patched_files(patch: str, folder: str) -> list[str]:
    """Each file once, as a tool's target. A moved file has its new name."""
    files = (file_target((moved_to or path).strip(), folder) for path, moved_to in re.findall(_FILE, patch))
    return list(dict.fromkeys(files))


def use_ids(call_id: str, count: int) -> list[str]:
    """Ids for the several things that one call does, such as a patch's files. The last keeps the call's own id."""
    return [*(f"{call_id}#{place}" for place in range(count - 1)), call_id]


def file_target(path: str, folder: str) -> str:
    """The absolute path, so that a file has one name however a tool was given it. `folder` may be another system's."""
    if path and folder:
        paths = posixpath if folder.startswith("/") else ntpath
        path = paths.normpath(paths.join(folder, path))
    return clean(path[-TARGET_LIMIT:])
