"""Turns tokwatch's cost-saving suggestions into the Codex settings that the user should change."""

from tokwatch.core.model.fixes import Fix, Fixes, shown_path


class CodexFixes(Fixes):
    read_tools = ("read_file",)
    shell_tools = ("shell",)
    instruction_files = ("AGENTS.override.md", "AGENTS.md")

    def compact_at(self, context: int) -> Fix:
        where = f"at the top of {shown_path(self.home, 'config.toml')}, above any [table]"
        return Fix(f"Set or replace this key {where}:", f"model_auto_compact_token_limit = {context}")
