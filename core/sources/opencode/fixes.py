"""What to change in OpenCode, in the words of its settings."""

from tokwatch.core.model.fixes import Fixes, quoted


class OpenCodeFixes(Fixes):
    read_tools = ("read",)
    shell_tools = ("bash", "shell")

    def turn_cap(self, agent_type: str, turns: int) -> str:
        return _agent_setting(agent_type, {"steps": turns})

    def search_model(self, agent_type: str, model: str) -> str:
        return _agent_setting(agent_type, {"model": f"anthropic/{model}"})


def _agent_setting(agent_type: str, value: object) -> str:
    return f'Merge into ~/.config/opencode/opencode.json:\n"agent": {quoted({agent_type: value})}'
