"""A profile and its suggestions with a numbered stand-in for every name, path and command."""

import re

from msgspec.structs import replace

from tokwatch.core.analysis.profile_tally import MCP_PREFIX
from tokwatch.core.model.profile import OWN_PARTS, Part, Suggestion
from tokwatch.core.projects import project_name
from tokwatch.core.report.stand_ins import StandIns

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
    stand_ins = StandIns()

    def hidden(part: Part) -> Part:
        name = part.name if part.is_fold else stand_ins.of("item", part.name)
        return replace(part, name=name, parts=[*map(hidden, part.parts)])

    def top(part: Part) -> Part:
        if part.name in OWN_PARTS:  # the names one level below these are tokwatch's own too
            return replace(part, parts=[replace(ours, parts=[*map(hidden, ours.parts)]) for ours in part.parts])
        name = part.name if part.is_fold else _tool(part.name, stand_ins)
        return replace(part, name=name, parts=[*map(hidden, part.parts)])

    return replace(tree, parts=[*map(top, tree.parts)]), anonymous_suggestions(suggestions, stand_ins)


def anonymous_suggestions(suggestions: list[Suggestion], stand_ins: StandIns) -> list[Suggestion]:
    return [_suggestion(suggestion, stand_ins) for suggestion in suggestions]


def _tool(name: str, stand_ins: StandIns) -> str:
    if name.lower() in _BUILT_IN.split():
        return name
    return stand_ins.of("server" if name.startswith(MCP_PREFIX) else "tool", name)


def _suggestion(suggestion: Suggestion, stand_ins: StandIns) -> Suggestion:
    subject = suggestion.subject
    if suggestion.kind in _ABOUT_A_TYPE:
        subject = stand_ins.of_type(subject)
    elif suggestion.kind not in _ABOUT_A_SETTING:
        subject = stand_ins.of("item", subject)
    names = {
        suggestion.subject: subject,
        suggestion.tool: _tool(suggestion.tool, stand_ins),
        project_name(suggestion.folder): stand_ins.of("project", suggestion.folder),
    }
    message = suggestion.message
    if choices := "|".join(map(re.escape, sorted(filter(None, names), key=len, reverse=True))):
        message = re.sub(rf"(?<!\w)(?:{choices})(?!\w)", lambda found: names[found[0]], message)
    fix = suggestion.fix if subject == suggestion.subject else _NO_FIX
    if to_paste := fix.partition("\n")[2]:  # the first line names a folder of the user's
        fix = f"Run without --anonymous to see where this goes:\n{to_paste}"
    return Suggestion(suggestion.kind, subject, suggestion.tokens, suggestion.cost, message, fix)
