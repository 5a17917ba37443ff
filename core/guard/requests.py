"""What the monitor and the hook tell each other, as empty files. Making or renaming one is atomic everywhere."""

import os
import time
from contextlib import suppress
from typing import Literal

from tokwatch.core.claude.sidecars import is_safe_id
from tokwatch.core.errors import UserError
from tokwatch.core.places import state_folder

Progress = Literal["pending", "delivered"]

_KEPT_SECONDS = 7 * 24 * 3600


def ask_to_wrap_up(agent: str) -> None:
    if not is_safe_id(agent):
        raise UserError(f"{agent!r} is not an id that a hook would be given")
    try:
        mark(agent, "pending")
    except OSError as error:
        raise UserError(f"cannot write to {_folder()}: {error.strerror}") from error


def take_request(agent: str) -> bool:
    """True for only one of several hooks that run at once."""
    try:
        os.replace(_path(agent, "pending"), _path(agent, "delivered"))
    except OSError:
        return False
    return True


def progress_by_agent() -> dict[str, Progress]:
    found: dict[str, Progress] = {}
    for name in _names():
        agent, _, step = name.rpartition(".")
        if step == "pending":
            found[agent] = "pending"
        elif step == "delivered":
            found.setdefault(agent, "delivered")
    return found


def mark(agent: str, step: str) -> bool:
    """Whether this call was the first to make the mark."""
    os.makedirs(_folder(), mode=0o700, exist_ok=True)
    try:
        os.close(os.open(_path(agent, step), os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o600))
    except FileExistsError:
        return False
    _forget_old()
    return True


def marks_of(agent: str) -> list[str]:
    return [name.rpartition(".")[2] for name in _names() if name.rpartition(".")[0] == agent]


def _forget_old() -> None:
    for name in _names():
        with suppress(OSError):
            path = os.path.join(_folder(), name)
            if time.time() - os.stat(path).st_mtime > _KEPT_SECONDS:
                os.remove(path)


def _names() -> list[str]:
    try:
        return os.listdir(_folder())
    except OSError:
        return []


def _path(agent: str, step: str) -> str:
    return os.path.join(_folder(), f"{agent}.{step}")


def _folder() -> str:
    return os.path.join(state_folder(), "guard")
