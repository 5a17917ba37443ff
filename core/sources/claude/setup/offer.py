"""The install or upgrade that the monitor offers where a key needs the hook."""

from tokwatch.core.errors import UserError
from tokwatch.core.sources.claude.setup import entries
from tokwatch.core.sources.claude.setup.install import apply, changed_lines, guards_in, installing_guard, no_change
from tokwatch.core.sources.claude.setup.obstacles import hook_obstacle, hooks_off, read_settings
from tokwatch.core.sources.protocol import Setup


def hook_setup(claude_dir: str, cwd: str) -> Setup | None:
    if not hook_obstacle(claude_dir, cwd, needs_all=True) or hooks_off(claude_dir, cwd):
        return None
    users = entries.user_settings(claude_dir)
    own_files = [*(entries.local_settings_in_force(cwd) if cwd else ()), users]
    installed = [path for path, settings in read_settings(own_files).items() if guards_in(settings)]
    try:
        change = installing_guard(no_change(installed[0] if installed else users), [])
    except UserError:
        return None
    if change.after == change.before:
        return None
    return Setup(bool(installed), change.path, tuple(changed_lines(change)), lambda: apply(change))
