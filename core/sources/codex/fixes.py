"""What to change in Codex, in the words of its settings."""

from tokwatch.core.model.fixes import Fixes, quoted


class CodexFixes(Fixes):
    def compact_at(self, context: int) -> str:
        return f"Add at the top of ~/.codex/config.toml:\nmodel_auto_compact_token_limit = {context}"

    def drop_server(self, name: str) -> str:
        return f"Add under [mcp_servers.{quoted(name)}] in ~/.codex/config.toml:\nenabled = false"
