"""Turns tokwatch's cost-saving suggestions into the Claude Code settings that the user should change."""

from tokwatch.core.model.figures import KEPT_FREE, AutoCompaction
from tokwatch.core.model.fixes import Fix, Fixes, LoadKind, quoted, shown_path
from tokwatch.core.words import HOUR, amount

_BUILT_IN_AGENTS = ("general-purpose", "Explore", "Plan", "claude", "claude-code-guide", "statusline-setup", "fork")


class ClaudeFixes(Fixes):
    read_tools = ("Read",)
    shell_tools = ("Bash", "PowerShell")
    search_tools = ("Grep", "Glob")
    fetch_tools = ("WebFetch",)
    instruction_files = ("CLAUDE.md", ".claude/CLAUDE.md", "CLAUDE.local.md", "AGENTS.md", ".claude/AGENTS.md")

    def auto_compaction(self, version: str = "") -> AutoCompaction:
        from tokwatch.core.sources.claude.compaction import auto_compaction, latest_version  # slow to import

        cwd = next(iter(self.projects)) if len(self.projects) == 1 else ""
        return auto_compaction(self.home, cwd, version or latest_version(self.home))

    def cache_lifetime(self, lifetime: int, of_subagents: bool) -> Fix:
        name = "subagentPromptCacheTtl" if of_subagents else "promptCacheTtl"
        return self._set_key_fix(name, "1h" if lifetime == HOUR else "5m")

    def compact_at(self, context: int) -> Fix:
        note = f" (the client compacts {amount(KEPT_FREE)} below this window)"
        return self._set_key_fix("autoCompactWindow", context + KEPT_FREE, note)

    def turn_cap(self, agent_type: str, turns: int) -> Fix | None:
        if agent_type in _BUILT_IN_AGENTS or _is_of_a_plugin(agent_type):  # it has no file that the user keeps
            return None
        return Fix(
            f"Set or replace this line in the front matter of {agent_type}'s file in .claude/agents:",
            f"maxTurns: {turns}",
        )

    def search_model(self, agent_type: str, model: str) -> Fix:
        return self.add_instruction(f'Dispatch {agent_type} agents with model: "haiku".')

    def switch_off(self, kind: LoadKind, names: list[str]) -> Fix | None:
        if kind == "skill":
            overrides = [f'{quoted(name)}: "user-invocable-only"' for name in names]
            return None if any(map(_is_of_a_plugin, names)) else self._add_entries_fix('"skillOverrides"', overrides)
        if kind == "agent type" and any(name in _BUILT_IN_AGENTS for name in names):
            return None
        rules = [quoted(f"mcp__{name}" if kind == "mcp" else f"Agent({name})") for name in names]
        return self._add_entries_fix('the list "permissions" → "deny"', rules)

    def _set_key_fix(self, name: str, value: object, note: str = "") -> Fix:
        where = shown_path(self.home, "settings.json")
        return Fix(f"Set or replace this key in {where}{note}:", f"{quoted(name)}: {quoted(value)}")

    def _add_entries_fix(self, container: str, entries: list[str]) -> Fix:
        what, where = "this entry" if len(entries) == 1 else "these entries", shown_path(self.home, "settings.json")
        return Fix(f"Add {what} to {container} in {where}, and keep those that are there:", ",\n".join(entries))


def _is_of_a_plugin(name: str) -> bool:
    return ":" in name
