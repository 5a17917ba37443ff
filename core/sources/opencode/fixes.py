"""What to change in OpenCode, in the words of its settings."""

from tokwatch.core.model.fixes import Fixes, quoted

_SETTINGS = "~/.config/opencode/opencode.json"


class OpenCodeFixes(Fixes):
    read_tools = ("read",)
    shell_tools = ("bash", "shell")
    search_tools = ("grep", "glob")
    fetch_tools = ("webfetch",)

    def turn_cap(self, agent_type: str, turns: int) -> str:
        return f"Merge into {_SETTINGS}:\n{_agent_setting(agent_type, {'steps': turns})}"

    def search_model(self, agent_type: str, model: str) -> str:
        # The agent fails to start with a provider that is not set up, and each provider has its own model names.
        where = f"If Anthropic is your provider (else use the name from `opencode models`), merge into {_SETTINGS}:"
        return f"{where}\n{_agent_setting(agent_type, {'model': f'anthropic/{model}'})}"


def _agent_setting(agent_type: str, value: object) -> str:
    return f'"agent": {quoted({agent_type: value})}'
