"""The suggestions that name something in the context: a file, a server, a skill, a command."""

import re
from collections.abc import Iterator
from itertools import product

from tokwatch.core.archive.spend import SessionLabel
from tokwatch.core.model.fixes import Fix, Fixes, LoadKind
from tokwatch.core.model.profile import Suggestion
from tokwatch.core.profile.tree import ENOUGH, LARGE, MCP_PREFIX, LargeResults, LoadedItem, Profile
from tokwatch.core.projects import in_main_checkout, within_project
from tokwatch.core.words import amount, percent, plural

_HUGE = 5 * ENOUGH
_RECURS = 3
_ENOUGH_SESSIONS = 5  # to say that something is never used
_LARGE_SHARE = 0.05
_MOST_NAMED = 8
_COMMAND_LENGTH = 80
_UNUSED_KINDS: dict[LoadKind, str] = {"mcp": "unused-server", "skill": "unused-skill", "agent type": "unused-agent"}
_PICTURES = (".png", ".jpg", ".jpeg", ".gif", ".webp")


def suggest_for_large_parts(
    profile: Profile, clients: list[Fixes], sessions: list[SessionLabel]
) -> Iterator[Suggestion]:
    """Yields a suggestion for each long instruction file, and each file or command with repeatedly large results."""
    whole, folders = profile.tree.tokens, {in_main_checkout(session.folder, session.folder) for session in sessions}
    for load in profile.loaded:
        if load.kind == "instructions" and load.size >= LARGE:
            yield _suggest_shorter_file(load, whole)
    for (tool, target, *_), large in profile.large_results.items():
        if large.times >= _RECURS or (large.times > 1 and large.largest >= _HUGE):
            possible = (_ask_for_less(tool, target, fixes, folders) for fixes in clients)
            if fix := next(filter(None, possible), None):
                yield _suggest_smaller_results(tool, target, large, whole, fix)


def suggest_for_unused(profile: Profile, clients: list[Fixes], sessions: int) -> Iterator[Suggestion]:
    """Yields suggestions to switch off the servers, skills and agent types that the profile shows no use of."""
    unused = [
        load
        for load in profile.loaded
        if (load.kind, load.name) not in profile.uses
        and (min(load.agents, sessions) >= _ENOUGH_SESSIONS or load.tokens >= _LARGE_SHARE * profile.tree.tokens)
    ]
    for fixes, kind in product(clients, _UNUSED_KINDS):
        loads = [load for load in unused if load.kind == kind and fixes.switch_off(kind, [load.name])]
        for named in [[server] for server in loads] if kind == "mcp" else [loads[:_MOST_NAMED]]:
            if named and (fix := fixes.switch_off(kind, [load.name for load in named])):
                yield _suggest_switching_off(_UNUSED_KINDS[kind], named, fix)


def _suggest_shorter_file(load: LoadedItem, whole: int) -> Suggestion:
    message = (
        f"It is about {amount(load.size)} tokens, and every turn of {plural(load.agents, 'agent')} carried it: "
        f"{amount(load.tokens)}, {percent(load.tokens, whole)} of all context. Assumes a cut to {amount(ENOUGH)}."
    )
    fix = "Keep in it what every task needs. Move the rest to skills or other files, which are read only when needed."
    spare = 1 - ENOUGH / load.size
    cost = None if load.cost is None else load.cost * spare
    return Suggestion("instructions", load.name, round(load.tokens * spare), cost, message, Fix(fix))


def _suggest_switching_off(kind: str, loads: list[LoadedItem], fix: Fix) -> Suggestion:
    costs = [load.cost for load in loads if load.cost is not None]
    agents, them = plural(max(load.agents for load in loads), "agent"), "it" if len(loads) == 1 else "them"
    message = (
        f"{agents} carried {them} on every turn, about {amount(sum(load.size for load in loads))} tokens, and never "
        f"used {them}. Nor does any other transcript of the last four weeks."
    )
    names, tokens = ", ".join(load.name for load in loads), sum(load.tokens for load in loads)
    return Suggestion(kind, names, tokens, sum(costs) if costs else None, message, fix)


def _ask_for_less(tool: str, target: str, fixes: Fixes, folders: set[str]) -> Fix | None:
    """An instruction that makes this tool's results smaller, or None if none is known for it."""
    if target.endswith("…") or (len(target) > _COMMAND_LENGTH and tool not in fixes.read_tools):
        return None  # a cut line is no use to paste, and so long a command will not come again
    short = _as_code(target)
    if tool.startswith(MCP_PREFIX):
        server = tool.removeprefix(MCP_PREFIX)
        return fixes.add_instruction(f"Ask {short} of {_as_code(server)} for only the results and fields needed.")
    if tool in fixes.read_tools and not target.lower().endswith(_PICTURES):
        folder, path = within_project(target, folders) or ("", target)
        sentence = f"Search {_as_code(path)} first, then read only the few lines needed."
        return fixes.add_instruction(sentence, folder)
    if tool in fixes.shell_tools:
        return fixes.add_instruction(f"Send the output of {short} to a file, and search that or read its end.")
    if tool in fixes.search_tools:
        return fixes.add_instruction(f"Narrow a search for {short} to one folder, or limit its results.")
    if tool in fixes.fetch_tools:
        return fixes.add_instruction(f"Have a subagent fetch {short}, and report only what is needed.")
    return None


def _as_code(text: str) -> str:
    """Puts text in a Markdown code span, so that a client does not take an @ in it for a file to import."""
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence} {text} {fence}" if "`" in text else f"`{text}`"


def _suggest_smaller_results(tool: str, target: str, large: LargeResults, whole: int, fix: Fix) -> Suggestion:
    message = (
        f"{{tool}} brought in about {amount(large.size / large.times)} tokens at a time, {large.times} times. "
        f"With the later turns that carried it, that is {amount(large.tokens)}, {percent(large.tokens, whole)} of all "
        f"context. Assumes that {amount(ENOUGH)} of a result would have done."
    )
    return Suggestion("large-result", target, large.spare_tokens, large.spare_cost or None, message, fix, tool=tool)
