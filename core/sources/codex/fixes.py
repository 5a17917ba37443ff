"""What to change in Codex, in the words of its settings."""

from tokwatch.core.model.fixes import Fixes, shown_path


class CodexFixes(Fixes):
    read_tools = ("read_file",)
    shell_tools = ("shell",)
    instruction_files = ("AGENTS.override.md", "AGENTS.md")

    def compact_at(self, context: int) -> str:
        where = f"at the top of {shown_path(self.home, 'config.toml')}, above any [table]"
        return f"Set or replace this key {where}:\nmodel_auto_compact_token_limit = {context}"
