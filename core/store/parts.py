"""A stream is a whole file, or a part of one. A part's id is the file's path, a `#`, and its own name."""

import os
from collections.abc import Mapping


def file_of(stream_id: str) -> str:
    path, mark, _ = stream_id.rpartition("#")
    return path if mark and os.path.isfile(path) and not os.path.exists(stream_id) else stream_id


def by_file(reasons: Mapping[str, str]) -> dict[str, str]:
    """A file that cannot be read is one piece of news, however many streams it holds."""
    return {file_of(stream_id): reason for stream_id, reason in reasons.items()}
