"""Marks: small files by which the monitor and the hook signal each other, named `subject.step`, as `AGENT.stopping`."""

import os
import time
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

import msgspec

from tokwatch.core.errors import UserError
from tokwatch.core.files import version_of
from tokwatch.core.guard.shortcuts import NOTE_KEPT_FOR_SECONDS
from tokwatch.core.places import state_folder
from tokwatch.core.words import DAY, SECOND, is_safe_id

ARMED = "armed"  # it holds a hand-over
NOTE_KEPT_FOR = NOTE_KEPT_FOR_SECONDS * SECOND
_DRAFT = "draft"
_KEPT_FOR = 7 * DAY
_RETRIES, _RETRY_SECONDS = 25, 0.02


def marks_folder() -> str:
    return os.path.join(state_folder(), "guard")


def mark_names() -> list[str]:
    try:
        return os.listdir(marks_folder())
    except OSError:
        return []


_Result = TypeVar("_Result")


def write(subject: str, step: str, content: str = "") -> None:
    if not is_safe_id(subject):
        raise UserError(f"{subject!r} is not an id that a hook would be given")
    draft = f"{subject}-{step}-{os.getpid()}"  # another subject, so that no reader takes it for the mark
    try:
        with open(_create(draft, _DRAFT, os.O_TRUNC), "wb") as file:
            file.write(content.encode(errors="replace"))
        _with_retries(lambda: os.replace(_path(draft, _DRAFT), _path(subject, step)))
    except OSError as error:
        remove(draft, _DRAFT)
        raise UserError(f"cannot write to {marks_folder()}: {error.strerror}") from error
    remove_old_marks()


def write_json(subject: str, step: str, content: object) -> None:
    write(subject, step, msgspec.json.encode(content).decode())


def make(subject: str, step: str) -> bool:
    """Atomically creates an empty marker file, and returns False if it already existed."""
    try:
        os.close(_create(subject, step, os.O_EXCL))
    except FileExistsError:
        return False
    return True


def is_first_to(step: str, key: str) -> bool:
    """Claims a once-only action, such as a notification, among all processes. Returns False if another has it."""
    try:
        return make(key, step)
    except OSError:  # twice is better than never
        return True


def read(subject: str, step: str) -> str | None:
    with suppress(OSError), _with_retries(lambda: open(_path(subject, step), "rb")) as file:
        return file.read().decode(errors="replace")
    return None


def read_json(subject: str, step: str, kind: type[_Result]) -> _Result | None:
    """Returns a marker file's JSON decoded as `kind`, or None if the file is missing or damaged."""
    with suppress(msgspec.DecodeError):
        return msgspec.json.decode(read(subject, step) or "", type=kind)
    return None


def written_at(subject: str, step: str) -> int:
    """Returns when a marker file was written, or 0 if there is none."""
    return version_of(_path(subject, step)).modified


def age_of(subject: str, step: str) -> float:
    return time.time() * SECOND - written_at(subject, step)


def move(subject: str, step: str, new_subject: str, new_step: str) -> bool:
    """Renames a marker file, and returns whether it did. Of several hooks that try at once, only one succeeds."""
    try:
        _with_retries(lambda: os.replace(_path(subject, step), _path(new_subject, new_step)))
    except OSError:
        return False
    return True


def remove(subject: str, step: str) -> bool:
    """Deletes a marker file, and returns whether this call was the one that did."""
    try:
        _with_retries(lambda: os.remove(_path(subject, step)))
    except OSError:
        return False
    return True


def all_marks() -> list[tuple[str, str]]:
    return [(subject, step) for subject, _, step in (name.rpartition(".") for name in mark_names())]


def steps_of(subject: str, prefix: str) -> list[str]:
    """Returns the suffix of each marker file that is named `<subject>.<prefix><suffix>`."""
    return [step.removeprefix(prefix) for owner, step in all_marks() if owner == subject and step.startswith(prefix)]


def remove_old_marks() -> None:
    for subject, step in all_marks():
        if age_of(subject, step) > (NOTE_KEPT_FOR if step in (ARMED, _DRAFT) else _KEPT_FOR):
            with suppress(OSError):  # the next call tries again
                os.remove(_path(subject, step))


def _with_retries(action: Callable[[], _Result]) -> _Result:
    """Runs a file operation, retrying briefly, as Windows refuses it while another process has the file open."""
    for _ in range(_RETRIES):
        with suppress(PermissionError):
            return action()
        time.sleep(_RETRY_SECONDS)
    return action()


def _create(subject: str, step: str, flag: int) -> int:
    os.makedirs(marks_folder(), mode=0o700, exist_ok=True)
    return os.open(_path(subject, step), os.O_CREAT | os.O_WRONLY | flag, 0o600)


def _path(subject: str, step: str) -> str:
    return os.path.join(marks_folder(), f"{subject}.{step}")
