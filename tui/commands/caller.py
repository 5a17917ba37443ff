"""The Claude Code that has called the hook or the status line."""

import os

from tokwatch.core.errors import UserError
from tokwatch.core.sources.claude.hooks import Request
from tokwatch.core.sources.claude.layout import HARNESS
from tokwatch.core.sources.known import Home, Sources
from tokwatch.core.words import is_safe_id


def sources_of(request: Request) -> Sources:
    """Its config folder, as the path of its transcript tells it."""
    if not is_safe_id(request.session) or not os.path.isabs(request.transcript) or "\0" in request.transcript:
        raise UserError("expected Claude Code's status JSON on standard input; see `tokwatch install statusline`")
    transcript = os.path.realpath(request.transcript)
    sources = Sources([Home(HARNESS, os.path.dirname(os.path.dirname(os.path.dirname(transcript))))])
    sources.first.session_at(transcript)
    return sources
