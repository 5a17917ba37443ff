"""What the monitor and the hook tell each other, as small files. Making or renaming one is atomic everywhere.

A mark is named `subject.step`, where the subject is the id of an agent or a session.
"""

import os
import time
from contextlib import suppress

from tokwatch.core.errors import UserError
from tokwatch.core.files import version_of
from tokwatch.core.guard.folder import mark_names, marks_folder
from tokwatch.core.words import DAY, MINUTE, SECOND, is_safe_id

ARMED, CARRIED = "armed", "carried"
NOTE_KEPT_FOR = 15 * MINUTE  # those two hold a hand-over
_KEPT_FOR = 7 * DAY


def write(subject: str, step: str, content: str = "") -> None:
    if not is_safe_id(subject):
        raise UserError(f"{subject!r} is not an id that a hook would be given")
    draft = f"{_path(subject, step)}-{os.getpid()}"
    try:
        with open(_create(draft, os.O_TRUNC), "w", encoding="utf-8", errors="replace") as file:
            file.write(content)
        os.replace(draft, _path(subject, step))
    except OSError as error:
        raise UserError(f"cannot write to {marks_folder()}: {error.strerror}") from error
    forget_old()


def make(subject: str, step: str) -> bool:
    """Whether this call was the first to make the mark."""
    try:
        os.close(_create(_path(subject, step), os.O_EXCL))
    except FileExistsError:
        return False
    forget_old()
    return True


def read(subject: str, step: str) -> str | None:
    with suppress(OSError), open(_path(subject, step), encoding="utf-8", errors="replace") as file:
        return file.read()
    return None


def written_at(subject: str, step: str) -> int:
    return version_of(_path(subject, step)).modified


def age_of(subject: str, step: str) -> float:
    return time.time() * SECOND - written_at(subject, step)


def move(subject: str, step: str, new_subject: str, new_step: str) -> bool:
    """True for only one of several hooks that run at once, as is the next."""
    try:
        os.replace(_path(subject, step), _path(new_subject, new_step))
    except OSError:
        return False
    return True


def remove(subject: str, step: str) -> bool:
    try:
        os.remove(_path(subject, step))
    except OSError:
        return False
    return True


def all_marks() -> list[tuple[str, str]]:
    return [(subject, step) for subject, _, step in (name.rpartition(".") for name in mark_names())]


def steps_of(subject: str, prefix: str) -> list[str]:
    """What follows the prefix, in each of the subject's steps that begin with it."""
    return [step.removeprefix(prefix) for owner, step in all_marks() if owner == subject and step.startswith(prefix)]


def forget_old() -> None:
    for subject, step in all_marks():
        if age_of(subject, step) > (NOTE_KEPT_FOR if step.startswith((ARMED, CARRIED)) else _KEPT_FOR):
            remove(subject, step)


def _create(path: str, flag: int) -> int:
    os.makedirs(marks_folder(), mode=0o700, exist_ok=True)
    return os.open(path, os.O_CREAT | os.O_WRONLY | flag, 0o600)


def _path(subject: str, step: str) -> str:
    return os.path.join(marks_folder(), f"{subject}.{step}")
