"""Reads and writes one of Claude Code's settings files without ever losing any of it."""

import json
import os
import shutil
import tempfile
from contextlib import suppress
from typing import Any

from tokwatch.core.errors import UserError

JsonObject = dict[str, Any]


def table(value: object) -> JsonObject:
    return value if isinstance(value, dict) else {}


def read_text(path: str) -> str | None:
    try:
        with open(path, encoding="utf-8", newline="") as file:
            return file.read()
    except FileNotFoundError:
        return None
    except (OSError, ValueError) as error:
        raise UserError(f"cannot read {path}: {getattr(error, 'strerror', 'it is not UTF-8 text')}") from error


def parse_settings(text: str, path: str) -> JsonObject:
    try:
        settings = json.loads(text.removeprefix("\ufeff")) if text.strip() else {}
    except (ValueError, RecursionError) as error:
        raise UserError(f"{path} is not valid JSON ({error}); nothing was changed") from error
    if not isinstance(settings, dict):
        raise UserError(f"{path} does not hold a JSON object; nothing was changed")
    return settings


def write_atomically(path: str, text: str) -> None:
    exists = os.path.exists(path)
    if exists:
        open(path, "a").close()  # renaming over a read-only file would succeed, against its owner's wish
    os.makedirs(os.path.dirname(path), exist_ok=True)
    handle, draft = tempfile.mkstemp(dir=os.path.dirname(path), prefix=".tokwatch-")
    try:
        with open(handle, "w", encoding="utf-8", newline="") as file:
            file.write(text)
            file.flush()
            os.fsync(handle)
        if exists:
            shutil.copymode(path, draft)
            with suppress(OSError, AttributeError):
                os.chown(draft, os.stat(path).st_uid, os.stat(path).st_gid)
        os.replace(draft, path)
    finally:
        with suppress(FileNotFoundError):
            os.remove(draft)
