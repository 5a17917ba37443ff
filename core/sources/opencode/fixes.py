"""Turns tokwatch's cost-saving suggestions into the OpenCode settings that the user should change."""

import os

from tokwatch.core.model.fixes import Fix, Fixes, quoted, shown_path


class OpenCodeFixes(Fixes):
    read_tools = ("read",)
    shell_tools = ("bash", "shell")
    search_tools = ("grep", "glob")
    fetch_tools = ("webfetch",)
    instruction_files = ("AGENTS.md", "CLAUDE.md")

    def turn_cap(self, agent_type: str, turns: int) -> Fix:
        return _agent_setting(agent_type, "steps", turns)

    def search_model(self, agent_type: str, model: str) -> Fix:
        # The agent fails to start with a provider that is not set up, and each provider has its own model names.
        note = " (if Anthropic is not your provider, take the name from `opencode models`)"
        return _agent_setting(agent_type, "model", f"anthropic/{model}", note)


def _agent_setting(agent_type: str, key: str, value: object, note: str = "") -> Fix:
    where = f'under "agent" → {quoted(agent_type)} in {_settings_file()}'
    return Fix(f"Set or replace this key {where}, and keep the others{note}:", f"{quoted(key)}: {quoted(value)}")


def _settings_file() -> str:
    folder = os.path.join(os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config"), "opencode")
    has_comments = os.path.exists(os.path.join(folder, "opencode.jsonc"))
    usual = os.path.join(folder, "opencode.jsonc" if has_comments else "opencode.json")
    return shown_path(os.path.realpath(os.environ.get("OPENCODE_CONFIG") or usual))
