"""What the monitor and the hook tell each other, as small files. Making or renaming one is atomic everywhere."""

import os
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Literal

from tokwatch.core.claude.sidecars import is_safe_id
from tokwatch.core.errors import UserError
from tokwatch.core.places import state_folder

Progress = Literal["pending", "delivered"]

_KEPT_SECONDS = 7 * 24 * 3600


def ask_to_wrap_up(agent: str, seen_at: int | None = None) -> None:
    """The request is for the run that was under way at `seen_at`, a time in the agent's transcript; by default, now."""
    if not is_safe_id(agent):
        raise UserError(f"{agent!r} is not an id that a hook would be given")
    _write(_path(agent, "pending"), "" if seen_at is None else str(seen_at))
    _forget_old()


def check_writable() -> None:
    probe = _path(str(os.getpid()), "probe")
    _write(probe, "")
    with suppress(OSError):
        os.remove(probe)


def drop_request_if(agent: str, has_ended_since: Callable[[int], bool]) -> None:
    """A request ends with the run that it was made for, delivered or not."""
    for step in ("pending", "delivered"):
        path = _path(agent, step)
        with suppress(OSError, ValueError):
            with open(path, "rb") as file:
                seen_at = int(file.read() or os.stat(path).st_mtime_ns // 1_000_000)
            if has_ended_since(seen_at):
                os.remove(path)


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


def _write(path: str, content: str) -> None:
    draft = f"{path}-{os.getpid()}"
    try:
        os.makedirs(_folder(), mode=0o700, exist_ok=True)
        with open(draft, "w", encoding="ascii") as file:
            file.write(content)
        os.replace(draft, path)
    except OSError as error:
        raise UserError(f"cannot write to {_folder()}: {error.strerror}") from error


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
