"""The suggestions that name something in the context: a file, a server, a skill, a command."""

import re
from collections.abc import Callable, Iterator

from tokwatch.core.analysis.profile_tally import MCP_PREFIX, Load, Profile
from tokwatch.core.model.fixes import Fixes
from tokwatch.core.model.profile import Part, Suggestion
from tokwatch.core.projects import in_main_checkout, project_name, within_project
from tokwatch.core.report.spend import SessionName
from tokwatch.core.words import amount, percent, plural

_ENOUGH = 2_000  # tokens that an instruction file, or one result, is taken to need
_HEAVY, _HUGE = 2 * _ENOUGH, 5 * _ENOUGH
_RECURS = 3
_ENOUGH_SESSIONS = 5  # to say that something is never used
_LARGE_SHARE = 0.05
_MOST_NAMED = 8
_COMMAND_LENGTH = 80
_PICTURES = (".png", ".jpg", ".jpeg", ".gif", ".webp")


def from_profile(profile: Profile, clients: list[Fixes], sessions: list[SessionName]) -> Iterator[Suggestion]:
    whole, folders = profile.tree.tokens, {in_main_checkout(session.folder) for session in sessions}
    yield from (
        _heavy_file(load, whole) for load in profile.loaded if load.kind == "instructions" and load.size >= _HEAVY
    )
    unused = [
        load
        for load in profile.loaded
        if not load.uses
        and (min(load.agents, len(sessions)) >= _ENOUGH_SESSIONS or load.tokens >= _LARGE_SHARE * whole)
    ]
    for fixes in clients:
        yield from (each for each in _unused(unused, fixes, len(sessions)) if each.fix)
    for tool in profile.tree.parts:
        for part in filter(_is_large, tool.parts):
            possible = (_ask_for_less(tool.name, part.name, fixes, folders) for fixes in clients)
            if fix := next(filter(None, possible), ""):
                yield _large_result(tool.name, part, whole, fix)


def _beyond_enough(tokens: int, cost: float | None, size: float) -> tuple[int, float | None]:
    share = 1 - _ENOUGH / size
    return round(tokens * share), None if cost is None else cost * share


def _heavy_file(load: Load, whole: int) -> Suggestion:
    message = (
        f"It is about {amount(load.size)} tokens, and every turn of {plural(load.agents, 'agent')} carried it: "
        f"{amount(load.tokens)}, {percent(load.tokens, whole)} of all context. Assumes a cut to {amount(_ENOUGH)}."
    )
    fix = "Keep in it what every task needs. Move the rest to skills or other files, which are read only when needed."
    return Suggestion("instructions", load.name, *_beyond_enough(load.tokens, load.cost, load.size), message, fix)


def _unused(loads: list[Load], fixes: Fixes, sessions: int) -> Iterator[Suggestion]:
    for server in (load for load in loads if load.kind == "mcp"):
        yield _never_used("unused-server", [server], sessions, lambda names: fixes.drop_server(names[0]))
    if skills := [load for load in loads if load.kind == "skill" and fixes.can_drop_skill(load.name)]:
        yield _never_used("unused-skill", skills[:_MOST_NAMED], sessions, fixes.drop_skills)
    if types := [load for load in loads if load.kind == "agent type" and fixes.can_drop_agent_type(load.name)]:
        yield _never_used("unused-agent", types[:_MOST_NAMED], sessions, fixes.drop_agent_types)


def _never_used(kind: str, loads: list[Load], sessions: int, fix: Callable[[list[str]], str]) -> Suggestion:
    names, costs = [load.name for load in loads], [load.cost for load in loads if load.cost is not None]
    agents = plural(max(load.agents for load in loads), "agent")
    message = (
        f"Never used in {plural(sessions, 'session')}, yet loaded by {agents}: "
        f"about {amount(sum(load.size for load in loads))} tokens on every turn. Assumes that no other work needs "
        f"{'it' if len(loads) == 1 else 'them'}."
    )
    tokens = sum(load.tokens for load in loads)
    return Suggestion(kind, ", ".join(names), tokens, sum(costs) if costs else None, message, fix(names))


def _is_large(part: Part) -> bool:
    if part.is_fold or not part.times or part.name == "the rest":
        return False
    return part.size / part.times >= (_HEAVY if part.times >= _RECURS else _HUGE)


def _ask_for_less(tool: str, target: str, fixes: Fixes, folders: set[str]) -> str:
    if tool.startswith(MCP_PREFIX):
        server = tool.removeprefix(MCP_PREFIX)
        return fixes.instruct(f"Ask {_as_code(target)} of {_as_code(server)} for only the results and fields needed.")
    if tool in fixes.read_tools and not target.lower().endswith(_PICTURES):
        folder, path = within_project(target, folders) or ("", target)
        sentence = f"Never read {_as_code(path)} whole: search it, then read only the lines needed."
        return fixes.instruct(sentence, project_name(folder)) if folder else fixes.instruct(sentence)
    if tool in fixes.shell_tools:
        command = target if len(target) <= _COMMAND_LENGTH else f"{target[:_COMMAND_LENGTH]}…"
        return fixes.instruct(f"Send the output of {_as_code(command)} to a file, and search that or read its end.")
    return ""


def _as_code(text: str) -> str:
    """In a Markdown code span, so that a client does not take an @ in it for a file to import."""
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence} {text} {fence}" if "`" in text else f"`{text}`"


def _large_result(tool: str, part: Part, whole: int, fix: str) -> Suggestion:
    size = part.size / part.times
    often = "once" if part.times == 1 else f"at a time, {part.times} times"
    message = (
        f"{tool} brought in about {amount(size)} tokens {often}. With the later turns that carried it, that is "
        f"{amount(part.tokens)}, {percent(part.tokens, whole)} of all context. "
        f"Assumes that {amount(_ENOUGH)} of a result would have done."
    )
    return Suggestion("large-result", part.name, *_beyond_enough(part.tokens, part.cost, size), message, fix)
