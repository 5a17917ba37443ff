"""A profile and its suggestions with a numbered stand-in for every name, path and command."""

import re

from msgspec.structs import replace

from tokwatch.core.analysis.profile_tally import MCP_PREFIX
from tokwatch.core.model.profile import OWN_PARTS, Part, Suggestion

# Those that the clients bring with them, and our own words for no type.
PUBLIC_TYPES = frozenset(
    ("", "unknown", "controller", "general-purpose", "Explore", "Plan", "fork", "claude-code-guide", "statusline-setup")
) | frozenset(("general", "explore", "build", "plan", "default", "explorer", "worker"))
# The clients' own tools. Any other may be named after a user's server or plugin.
_BUILT_IN = (
    "read write edit multiedit notebookedit bash powershell grep glob ls list agent task skill toolsearch webfetch "
    "websearch todowrite taskcreate taskupdate taskoutput sendmessage askuserquestion exitplanmode patch apply_patch "
    "shell exec exec_command write_stdin spawn_agent wait_agent update_plan view_image subagent question"
)
_ABOUT_A_SETTING = ("cache-lifetime", "compaction-window", "restart", "rebuilds", "upgrade")
_ABOUT_A_TYPE = ("turn-cap", "search-model")
_NO_FIX = "The line to paste holds a name. Run without --anonymous to see it."


def anonymous(tree: Part, suggestions: list[Suggestion]) -> tuple[Part, list[Suggestion]]:
    aliases: dict[str, str] = {}

    def alias(name: str, kind: str = "item") -> str:
        return aliases.setdefault(name, f"{kind}-{len(aliases) + 1}")

    def hidden(part: Part) -> Part:
        return replace(part, name=part.name if part.is_fold else alias(part.name), parts=[*map(hidden, part.parts)])

    def top(part: Part) -> Part:
        if part.name in OWN_PARTS:  # the names one level below these are tokwatch's own too
            return replace(part, parts=[replace(ours, parts=[*map(hidden, ours.parts)]) for ours in part.parts])
        is_public = part.is_fold or part.name.lower() in _BUILT_IN.split()
        name = part.name if is_public else alias(part.name, "server" if part.name.startswith(MCP_PREFIX) else "tool")
        return replace(part, name=name, parts=[*map(hidden, part.parts)])

    def scrubbed(suggestion: Suggestion) -> Suggestion:
        kind, subject, project = suggestion.kind, suggestion.subject, suggestion.project
        if kind in _ABOUT_A_SETTING or (kind in _ABOUT_A_TYPE and subject in PUBLIC_TYPES):
            return replace(suggestion, message=without([project], suggestion.message), project="")
        message = without([subject, project, *private_tools], suggestion.message)
        return replace(suggestion, subject=alias(subject), message=message, fix=_NO_FIX, project="")

    def without(names: list[str], text: str) -> str:
        choices = "|".join(map(re.escape, sorted(filter(None, names), key=len, reverse=True)))
        return re.sub(rf"(?<!\w)(?:{choices})(?!\w)", lambda found: alias(found[0]), text) if choices else text

    parts = [top(part) for part in tree.parts]
    private_tools = [old.name for old, new in zip(tree.parts, parts, strict=True) if old.name != new.name]
    return replace(tree, parts=parts), [scrubbed(suggestion) for suggestion in suggestions]
