"""The changes that a client's own settings allow. Only its source knows them."""

import msgspec


class Fixes:
    """Each says where on its first line, and what to paste on the rest. It is empty if there is no such setting."""

    read_tools: tuple[str, ...] = ()  # as a profile names them, as are the next
    shell_tools: tuple[str, ...] = ()
    search_tools: tuple[str, ...] = ()
    fetch_tools: tuple[str, ...] = ()
    instructions_file = "AGENTS.md"

    def cache_lifetime(self, lifetime: int, of_subagents: bool) -> str:
        return ""

    def compact_at(self, context: int) -> str:
        return ""

    def turn_cap(self, agent_type: str, turns: int) -> str:
        return ""

    def search_model(self, agent_type: str, model: str) -> str:
        return ""

    def drop_server(self, name: str) -> str:
        return ""

    def drop_skills(self, names: list[str]) -> str:
        return ""

    def drop_agent_types(self, names: list[str]) -> str:
        return ""

    def can_drop_skill(self, name: str) -> bool:
        return False

    def can_drop_agent_type(self, name: str) -> bool:
        return False

    def instruct(self, sentence: str, project: str = "the project") -> str:
        return f"Add to {project}'s {self.instructions_file}:\n{sentence}"


def quoted(value: object) -> str:
    """As JSON, on one line."""
    return msgspec.json.format(msgspec.json.encode(value), indent=0).decode()
