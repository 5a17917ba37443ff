"""A profile and its suggestions with a numbered stand-in for every name, path and command."""

import re

from msgspec.structs import replace

from tokwatch.core.analysis.profile_tally import MCP_PREFIX
from tokwatch.core.model.profile import MODEL_OUTPUT, OTHER, PROMPTS, START_UP, Part, Suggestion

_OUR_PARTS = (START_UP, MODEL_OUTPUT, PROMPTS, OTHER)  # the names one level below these are tokwatch's own too
# The clients' own tools. Any other may be named after a user's server or plugin.
_BUILT_IN = (
    "read write edit multiedit notebookedit bash powershell grep glob ls list agent task skill toolsearch webfetch "
    "websearch todowrite taskcreate taskupdate taskoutput sendmessage askuserquestion exitplanmode patch apply_patch "
    "shell exec exec_command write_stdin spawn_agent wait_agent update_plan view_image subagent question"
)
_ABOUT_A_SETTING = ("cache-lifetime", "compaction-window", "restart", "rebuilds", "upgrade")
_NO_FIX = "The line to paste holds a name. Run without --anonymous to see it."


def anonymous(tree: Part, suggestions: list[Suggestion]) -> tuple[Part, list[Suggestion]]:
    aliases: dict[str, str] = {}

    def alias(name: str, kind: str = "item") -> str:
        return aliases.setdefault(name, f"{kind}-{len(aliases) + 1}")

    def hidden(part: Part) -> Part:
        return replace(part, name=part.name if part.is_fold else alias(part.name), parts=[*map(hidden, part.parts)])

    def top(part: Part) -> Part:
        if part.name in _OUR_PARTS:
            return replace(part, parts=[replace(ours, parts=[*map(hidden, ours.parts)]) for ours in part.parts])
        is_public = part.is_fold or part.name.lower() in _BUILT_IN.split()
        name = part.name if is_public else alias(part.name, "server" if part.name.startswith(MCP_PREFIX) else "tool")
        return replace(part, name=name, parts=[*map(hidden, part.parts)])

    def scrubbed(suggestion: Suggestion) -> Suggestion:
        if suggestion.kind in _ABOUT_A_SETTING:
            return suggestion
        names = sorted({suggestion.subject, *private_tools}, key=len, reverse=True)
        named = rf"(?<!\w)(?:{'|'.join(map(re.escape, names))})(?!\w)"
        message = re.sub(named, lambda found: alias(found[0]), suggestion.message)
        return replace(suggestion, subject=alias(suggestion.subject), message=message, fix=_NO_FIX)

    parts = [top(part) for part in tree.parts]
    private_tools = [old.name for old, new in zip(tree.parts, parts, strict=True) if old.name != new.name]
    return replace(tree, parts=parts), [scrubbed(suggestion) for suggestion in suggestions]
