"""Tells what a person typed from what the client put around it."""

import re

_ADDED = (
    r"(?s)<(system-reminder|ide_\w{1,30}|task-notification|(?:bash|local-command)-std(?:out|err)"
    r"|user-prompt-submit-hook|teammate-message)\b.*?(?:</\1>|\Z)"
)
_CLIENTS_OWN = ("This session is being continued from", "Stop hook feedback:", "Base directory for this skill:")


def typed_in(words: str) -> str:
    words = re.sub(_ADDED, "", words).strip()
    return "" if words.startswith(_CLIENTS_OWN) else words


def typed_command(name: str, words: str, is_for_the_model: bool) -> str:
    """Empty for one of the client's own, such as `/model opus`, unless it comes with a sentence."""
    arguments = words.partition("<command-args>")[2].partition("</command-args>")[0].strip()
    return f"/{name} {arguments}".strip() if is_for_the_model or " " in arguments else ""
