"""What to change in Codex, in the words of its settings."""

from tokwatch.core.model.fixes import Fixes


class CodexFixes(Fixes):
    read_tools = ("read_file",)
    shell_tools = ("shell",)

    def compact_at(self, context: int) -> str:
        return f"Add at the top of ~/.codex/config.toml:\nmodel_auto_compact_token_limit = {context}"
