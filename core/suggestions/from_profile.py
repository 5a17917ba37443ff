"""The suggestions that name something in the context: a file, a server, a skill, a command."""

import re
from collections.abc import Callable, Iterator

from tokwatch.core.archive.spend import SessionName
from tokwatch.core.model.fixes import Fixes
from tokwatch.core.model.profile import Suggestion
from tokwatch.core.profile.tree import ENOUGH, LARGE, MCP_PREFIX, LargeResults, Load, Profile
from tokwatch.core.projects import in_main_checkout, within_project
from tokwatch.core.words import amount, percent, plural

_HUGE = 5 * ENOUGH
_RECURS = 3
_ENOUGH_SESSIONS = 5  # to say that something is never used
_LARGE_SHARE = 0.05
_MOST_NAMED = 8
_COMMAND_LENGTH = 80
_PICTURES = (".png", ".jpg", ".jpeg", ".gif", ".webp")


def about_sizes(profile: Profile, clients: list[Fixes], sessions: list[SessionName]) -> Iterator[Suggestion]:
    whole, folders = profile.tree.tokens, {in_main_checkout(session.folder, session.folder) for session in sessions}
    for load in profile.loaded:
        if load.kind == "instructions" and load.size >= LARGE:
            yield _heavy_file(load, whole)
    for (tool, target, *_), large in profile.large_results.items():
        if large.times >= _RECURS or large.largest >= _HUGE:
            possible = (_ask_for_less(tool, target, fixes, folders) for fixes in clients)
            if fix := next(filter(None, possible), ""):
                yield _large_result(tool, target, large, whole, fix)


def about_the_unused(profile: Profile, clients: list[Fixes], sessions: int) -> Iterator[Suggestion]:
    unused = [
        load
        for load in profile.loaded
        if (load.kind, load.name) not in profile.uses
        and (min(load.agents, sessions) >= _ENOUGH_SESSIONS or load.tokens >= _LARGE_SHARE * profile.tree.tokens)
    ]
    for fixes in clients:
        yield from (each for each in _unused(unused, fixes) if each.fix)


def _heavy_file(load: Load, whole: int) -> Suggestion:
    message = (
        f"It is about {amount(load.size)} tokens, and every turn of {plural(load.agents, 'agent')} carried it: "
        f"{amount(load.tokens)}, {percent(load.tokens, whole)} of all context. Assumes a cut to {amount(ENOUGH)}."
    )
    fix = "Keep in it what every task needs. Move the rest to skills or other files, which are read only when needed."
    spare = 1 - ENOUGH / load.size
    cost = None if load.cost is None else load.cost * spare
    return Suggestion("instructions", load.name, round(load.tokens * spare), cost, message, fix)


def _unused(loads: list[Load], fixes: Fixes) -> Iterator[Suggestion]:
    for server in (load for load in loads if load.kind == "mcp"):
        yield _never_used("unused-server", [server], lambda names: fixes.drop_server(names[0]))
    if skills := [load for load in loads if load.kind == "skill" and fixes.can_drop_skill(load.name)]:
        yield _never_used("unused-skill", skills[:_MOST_NAMED], fixes.drop_skills)
    if types := [load for load in loads if load.kind == "agent type" and fixes.can_drop_agent_type(load.name)]:
        yield _never_used("unused-agent", types[:_MOST_NAMED], fixes.drop_agent_types)


def _never_used(kind: str, loads: list[Load], fix: Callable[[list[str]], str]) -> Suggestion:
    names, costs = [load.name for load in loads], [load.cost for load in loads if load.cost is not None]
    agents, them = plural(max(load.agents for load in loads), "agent"), "it" if len(loads) == 1 else "them"
    message = (
        f"{agents} carried {them} on every turn, about {amount(sum(load.size for load in loads))} tokens, and never "
        f"used {them}. Nor does any other transcript of the last four weeks."
    )
    tokens = sum(load.tokens for load in loads)
    return Suggestion(kind, ", ".join(names), tokens, sum(costs) if costs else None, message, fix(names))


def _ask_for_less(tool: str, target: str, fixes: Fixes, folders: set[str]) -> str:
    short = _as_code(target if len(target) <= _COMMAND_LENGTH else f"{target[:_COMMAND_LENGTH]}…")
    if tool.startswith(MCP_PREFIX):
        server = tool.removeprefix(MCP_PREFIX)
        return fixes.instruct(f"Ask {short} of {_as_code(server)} for only the results and fields needed.")
    if tool in fixes.read_tools and not target.lower().endswith(_PICTURES):
        folder, path = within_project(target, folders) or ("", target)
        sentence = f"Search {_as_code(path)} first, then read only the few lines needed."
        return fixes.instruct(sentence, folder)
    if tool in fixes.shell_tools:
        return fixes.instruct(f"Send the output of {short} to a file, and search that or read its end.")
    if tool in fixes.search_tools:
        return fixes.instruct(f"Narrow a search for {short} to one folder, or limit its results.")
    if tool in fixes.fetch_tools:
        return fixes.instruct(f"Have a subagent fetch {short}, and report only what is needed.")
    return ""


def _as_code(text: str) -> str:
    """In a Markdown code span, so that a client does not take an @ in it for a file to import."""
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence} {text} {fence}" if "`" in text else f"`{text}`"


def _large_result(tool: str, target: str, large: LargeResults, whole: int, fix: str) -> Suggestion:
    often = "once" if large.times == 1 else f"at a time, {large.times} times"
    message = (
        f"{tool} brought in about {amount(large.size / large.times)} tokens {often}. With the later turns that carried "
        f"it, that is {amount(large.tokens)}, {percent(large.tokens, whole)} of all context. "
        f"Assumes that {amount(ENOUGH)} of a result would have done."
    )
    return Suggestion("large-result", target, large.spare_tokens, large.spare_cost or None, message, fix, tool=tool)
