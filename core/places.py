"""The folders that are tokwatch's own."""

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from platformdirs import PlatformDirsABC

_NAME = "tokwatch"


def settings_file() -> str:
    return os.environ.get("TOKWATCH_CONFIG") or os.path.join(_folders().user_config_dir, "config.toml")


def cache_folder() -> str:
    return _folders().user_cache_dir


def data_folder() -> str:
    return _folders().user_data_dir


def state_folder() -> str:
    return _folders().user_state_dir


def likely_state_folder() -> str:
    """Guesses the state folder without the slow import of platformdirs. A wrong guess only makes the hook slower."""
    if sys.platform == "win32":
        return os.path.join(os.environ.get("WIN_PD_OVERRIDE_LOCAL_APPDATA") or os.environ["LOCALAPPDATA"], _NAME)
    usual = "~/Library/Application Support" if sys.platform == "darwin" else "~/.local/state"
    return os.path.join(os.environ.get("XDG_STATE_HOME") or os.path.expanduser(usual), _NAME)


def absolute(path: str) -> str:
    return os.path.abspath(os.path.expanduser(path))


def _folders() -> "PlatformDirsABC":
    from platformdirs import PlatformDirs

    return PlatformDirs(_NAME, appauthor=False)
