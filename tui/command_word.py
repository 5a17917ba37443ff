"""Finds the subcommand among the arguments. It imports nothing, as the hook runs it on every tool call."""

COMMANDS = (
    "demo",
    "show",
    "stop",
    "wrap-up",
    "handover",
    "report",
    "profile",
    "compare",
    "forget",
    "install",
    "uninstall",
    "completions",
    "hook",
    "statusline",
    "help",
)
_TAKE_A_VALUE = ("--after", "--agent", "--budget", "--by", "--harness", "--say", "--since", "--theme", "--until")


def split_command(words: list[str]) -> tuple[str, list[str]]:
    """The command, which is empty for the monitor, and the other words. Options may stand on either side of it."""
    # `--project` takes a value except for `install` and `uninstall`, and that value may be the name of a command.
    index = _index_of_command(words, (*_TAKE_A_VALUE, "--project"))
    if index is None or words[index] not in ("report", "profile", "compare", "forget"):
        index = _index_of_command(words, _TAKE_A_VALUE)
    return ("", words) if index is None else (words[index], words[:index] + words[index + 1 :])


def _index_of_command(words: list[str], take_a_value: tuple[str, ...]) -> int | None:
    for index, word in enumerate(words):
        before = words[index - 1] if index else ""
        if word in COMMANDS and before not in take_a_value and not (before and _is_folder_or_guard_flag(before)):
            return index
        # A word after an unknown option may be its value. The command's own parser names that mistake best.
        if not word.startswith("-") and not before.startswith("-"):
            break
    return None


def _is_folder_or_guard_flag(word: str) -> bool:
    from tokwatch.core.settings import guard_flags  # the hook never gets here: its command is the first word

    return (word.startswith("--") and word.endswith("-dir")) or word in guard_flags()
