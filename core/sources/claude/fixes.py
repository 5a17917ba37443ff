"""What to change in Claude Code, in the words of its settings."""

from tokwatch.core.model.fixes import Fixes, quoted
from tokwatch.core.words import HOUR, amount

_COMPACTS_BELOW_WINDOW = 33_000  # it keeps this much free, for a reply and a summary
_BUILT_IN_AGENTS = ("general-purpose", "Explore", "Plan", "claude", "claude-code-guide", "statusline-setup", "fork")


class ClaudeFixes(Fixes):
    read_tools = ("Read",)
    shell_tools = ("Bash", "PowerShell")
    search_tools = ("Grep", "Glob")
    fetch_tools = ("WebFetch",)
    instructions_file = "CLAUDE.md"

    def cache_lifetime(self, lifetime: int, of_subagents: bool) -> str:
        name = "subagentPromptCacheTtl" if of_subagents else "promptCacheTtl"
        return _setting(name, "1h" if lifetime == HOUR else "5m")

    def compact_at(self, context: int) -> str:
        note = f" (the client compacts {amount(_COMPACTS_BELOW_WINDOW)} below this window)"
        return _setting("autoCompactWindow", context + _COMPACTS_BELOW_WINDOW, note)

    def turn_cap(self, agent_type: str, turns: int) -> str:
        if agent_type in _BUILT_IN_AGENTS or _is_of_a_plugin(agent_type):  # it has no file that the user keeps
            return ""
        return f"Add to the front matter of {agent_type}'s file in .claude/agents:\nmaxTurns: {turns}"

    def search_model(self, agent_type: str, model: str) -> str:
        return self.instruct(f'Dispatch {agent_type} agents with model: "haiku".')

    def drop_server(self, name: str) -> str:
        return _setting("permissions", {"deny": [f"mcp__{name}"]})

    def drop_skills(self, names: list[str]) -> str:
        return _setting("skillOverrides", dict.fromkeys(names, "user-invocable-only"))

    def drop_agent_types(self, names: list[str]) -> str:
        return _setting("permissions", {"deny": [f"Agent({name})" for name in names]})

    def can_drop_skill(self, name: str) -> bool:
        return not _is_of_a_plugin(name)

    def can_drop_agent_type(self, name: str) -> bool:
        return name not in _BUILT_IN_AGENTS


def _is_of_a_plugin(name: str) -> bool:
    return ":" in name


def _setting(name: str, value: object, note: str = "") -> str:
    return f"Merge into ~/.claude/settings.json{note}:\n{quoted(name)}: {quoted(value)}"
