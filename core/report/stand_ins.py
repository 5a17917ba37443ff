"""Numbered stand-ins for the names in what is shared."""

from collections import defaultdict

# Those that the clients bring with them, and our own words for no type.
_PUBLIC_TYPES = frozenset(
    ("", "unknown", "controller", "general-purpose", "Explore", "Plan", "fork", "claude-code-guide", "statusline-setup")
) | frozenset(("general", "explore", "build", "plan", "default", "explorer", "worker"))


class StandIns:
    """One thing keeps one stand-in throughout a report."""

    def __init__(self) -> None:
        self._numbers: dict[str, dict[str, int]] = defaultdict(dict)

    def of(self, kind: str, name: str) -> str:
        numbers = self._numbers[kind]
        return f"{kind}-{numbers.setdefault(name, len(numbers) + 1)}" if name else ""

    def of_type(self, agent_type: str) -> str:
        return agent_type if agent_type in _PUBLIC_TYPES else self.of("type", agent_type)
