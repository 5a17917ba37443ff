"""The folders that are tokwatch's own."""

import os
import sys

_NAME = "tokwatch"


def settings_file() -> str:
    return os.environ.get("TOKWATCH_CONFIG") or os.path.join(_user_folder("config"), "config.toml")


def cache_folder() -> str:
    return _user_folder("cache")


def data_folder() -> str:
    return _user_folder("data")


def state_folder() -> str:
    return _user_folder("state")


def likely_state_folder() -> str:
    """Guesses the state folder without the slow import of platformdirs. A wrong guess only makes the hook slower."""
    if sys.platform == "win32":
        return os.path.join(os.environ.get("WIN_PD_OVERRIDE_LOCAL_APPDATA") or os.environ["LOCALAPPDATA"], _NAME)
    usual = "~/Library/Application Support" if sys.platform == "darwin" else "~/.local/state"
    return os.path.join(os.environ.get("XDG_STATE_HOME") or os.path.expanduser(usual), _NAME)


def absolute(path: str) -> str:
    return os.path.abspath(os.path.expanduser(path))


def _user_folder(kind: str) -> str:
    from platformdirs import PlatformDirs

    return str(getattr(PlatformDirs(_NAME, appauthor=False), f"user_{kind}_dir"))
