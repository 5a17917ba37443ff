"""When Claude Code compacts a session by itself, going by its version and its settings files."""

from tokwatch.core.files import FolderLister, version_of
from tokwatch.core.model.figures import AutoCompaction
from tokwatch.core.sources.claude.layout import projects_folder
from tokwatch.core.sources.claude.preview import head_of
from tokwatch.core.sources.claude.settings import dict_or_empty, managed_settings, read_settings, settings_in_force
from tokwatch.core.sources.records import version_numbers

_COMPACTS_WHEN_IDLE_SINCE, _HAS_A_400K_WINDOW_SINCE = (2, 1, 299), (2, 1, 358)


def auto_compaction(claude_dir: str, cwd: str, client_version: str) -> AutoCompaction:
    """Returns when Claude Code auto-compacts, from its version and settings files, but not its flags or shell env."""
    files = read_settings([*settings_in_force(claude_dir, cwd), *managed_settings()]).values()
    settings = {name: value for file in files for name, value in file.items()}
    variables = {name: str(value) for file in files for name, value in dict_or_empty(file.get("env")).items()}
    switched_on = {name for name, value in variables.items() if value.lower() in ("1", "true")}
    if settings.get("autoCompactEnabled") is False or switched_on & {"DISABLE_AUTO_COMPACT", "DISABLE_COMPACT"}:
        return AutoCompaction()
    version = version_numbers(client_version)
    window = 400_000 if version >= _HAS_A_400K_WINDOW_SINCE else AutoCompaction().window
    for chosen in (str(settings.get("autoCompactWindow")), variables.get("CLAUDE_CODE_AUTO_COMPACT_WINDOW", "")):
        if chosen.isdecimal() and len(chosen) < 10:
            window = min(max(int(chosen), 100_000), AutoCompaction().window)
    if "CLAUDE_CODE_DISABLE_1M_CONTEXT" in switched_on:
        window = min(window, 200_000)
    return AutoCompaction(window, version >= _COMPACTS_WHEN_IDLE_SINCE and settings.get("idleCompaction") is not False)


def latest_version(claude_dir: str) -> str:
    """Returns the version of the client that began the latest session, or "" if none is found."""

    def newest_first(folder: str) -> list[str]:
        paths = (entry.path for entry in FolderLister().entries(folder))
        return sorted(paths, key=lambda path: version_of(path).modified, reverse=True)

    paths = (path for folder in newest_first(projects_folder(claude_dir)) for path in newest_first(folder))
    heads = (head_of(path).opened for path in paths if path.endswith(".jsonl"))
    return next((head.client_version for head in heads if head and head.client_version), "")
