"""Identifies the Claude Code session and process that ran tokwatch: as a hook, as a status line, or in its shell."""

import os
from zlib import crc32

from tokwatch.core.errors import UserError
from tokwatch.core.files import FolderLister, version_of
from tokwatch.core.model.streams import is_unique_agent_id
from tokwatch.core.sources.claude.hooks import HookRequest
from tokwatch.core.sources.claude.layout import HARNESS, agent_path
from tokwatch.core.sources.known import Home, Sources
from tokwatch.core.words import is_safe_id

_PID_NAMESPACE = "/proc/self/ns/pid"


def calling_session() -> str:
    """Returns the id of the Claude Code session that started this process, or "". The session may have ended."""
    return os.environ.get("CLAUDE_CODE_SESSION_ID", "")


def calling_process_id(request: HookRequest) -> str:
    """Returns an id for the calling process that stays the same across /clear, and differs between containers."""
    import platform  # slow to import, and the status line has no use for it

    project = os.path.dirname(request.transcript)
    namespace = os.stat(_PID_NAMESPACE).st_ino if os.path.exists(_PID_NAMESPACE) else 0
    process = (platform.node(), namespace, os.path.dirname(project), os.environ.get("CLAUDE_PID") or project)
    return f"client-{crc32(ascii(process).encode()):08x}"


def sources_of(request: HookRequest) -> Sources:
    """Opens the caller's config folder, which is found from the path of its transcript."""
    if not is_safe_id(request.session) or not os.path.isabs(request.transcript) or "\0" in request.transcript:
        raise UserError("expected Claude Code's status JSON on standard input; see `tokwatch install statusline`")
    # Only the config folder is resolved: `projects`, or a folder in it, may be a link to somewhere else.
    written = os.path.dirname(os.path.dirname(os.path.dirname(request.transcript)))
    home = os.path.realpath(written)
    sources = Sources([Home(HARNESS, home)])
    sources.first.session_at(os.path.join(home, os.path.relpath(request.transcript, written)))
    return sources


def sessions_with_agent(request: HookRequest, agent: str) -> list[str]:
    """Lists the project's sessions with a transcript of the agent, newest first. A /clear can leave several."""
    folders = FolderLister().entries(os.path.dirname(request.transcript)) if is_unique_agent_id(agent) else []
    modified = {folder.name: version_of(agent_path(folder.path, agent)).modified for folder in folders}
    return sorted((session for session in modified if modified[session]), key=modified.__getitem__, reverse=True)
