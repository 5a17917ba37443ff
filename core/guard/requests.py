"""What the monitor and the hook tell each other, as small files. Making or renaming one is atomic everywhere."""

import os
import time
from contextlib import suppress
from typing import Literal

from msgspec.structs import replace

from tokwatch.core.errors import UserError
from tokwatch.core.files import version_of
from tokwatch.core.model.snapshot import SessionView
from tokwatch.core.places import state_folder
from tokwatch.core.settings import load_settings
from tokwatch.core.sources.protocol import Source
from tokwatch.core.words import is_safe_id

Progress = Literal["pending", "delivered"]

_KEPT_SECONDS = 7 * 24 * 3600


def ask_to_wrap_up(agent: str, seen_at: int | None = None) -> None:
    """The request is for the run that was under way at `seen_at`, a time in the agent's transcript; by default, now."""
    if not is_safe_id(agent):
        raise UserError(f"{agent!r} is not an id that a hook would be given")
    _write(_path(agent, "pending"), "" if seen_at is None else str(seen_at))
    _forget_old()


def guard_obstacle(source: Source, cwd: str) -> str | None:
    """Why the guard cannot work for a session that started in this folder."""
    probe = _path(str(os.getpid()), "probe")
    try:
        if obstacle := source.hook_obstacle(cwd):
            return obstacle
        _write(probe, "")
        load_settings()
    except UserError as error:
        return str(error)
    finally:
        with suppress(OSError):
            os.remove(probe)
    return None


def drop_request_before(agent: str, run_began: int) -> None:
    """A request ends with the run that it was made for, delivered or not."""
    for step in ("pending", "delivered"):
        if _made_at(agent, step) < run_began:
            with suppress(OSError):
                os.remove(_path(agent, step))


def with_requests(view: SessionView) -> SessionView:
    """Each row at work with how far a request to it has got."""
    progress = progress_by_agent() if len(view.active) > 1 else {}
    rows = [view.rows[agent] for agent in view.active if agent in progress]
    asked = {
        row.id: replace(row, request=progress[row.id])
        for row in rows
        if _made_at(row.id, progress[row.id]) >= row.run_began
    }
    return view._replace(rows={**view.rows, **asked}) if asked else view


def _made_at(agent: str, step: str) -> int:
    with suppress(OSError, ValueError), open(_path(agent, step), "rb") as file:
        return int(file.read() or version_of(_path(agent, step)).modified)
    return 0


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
    os.makedirs(requests_folder(), mode=0o700, exist_ok=True)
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
        os.makedirs(requests_folder(), mode=0o700, exist_ok=True)
        with open(draft, "w", encoding="ascii") as file:
            file.write(content)
        os.replace(draft, path)
    except OSError as error:
        raise UserError(f"cannot write to {requests_folder()}: {error.strerror}") from error


def _forget_old() -> None:
    for name in _names():
        with suppress(OSError):
            path = os.path.join(requests_folder(), name)
            if time.time() - os.stat(path).st_mtime > _KEPT_SECONDS:
                os.remove(path)


def _names() -> list[str]:
    try:
        return os.listdir(requests_folder())
    except OSError:
        return []


def _path(agent: str, step: str) -> str:
    return os.path.join(requests_folder(), f"{agent}.{step}")


def requests_folder() -> str:
    return os.path.join(state_folder(), "guard")
