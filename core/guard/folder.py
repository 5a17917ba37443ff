"""The folder of marks."""

import os

from tokwatch.core.places import state_folder


def marks_folder() -> str:
    return os.path.join(state_folder(), "guard")


def mark_names() -> list[str]:
    try:
        return os.listdir(marks_folder())
    except OSError:
        return []
