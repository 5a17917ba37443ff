"""The folders that are tokwatch's own."""

import os

import platformdirs

_NAME = "tokwatch"


def settings_file() -> str:
    chosen = os.environ.get("TOKWATCH_CONFIG")
    return chosen or os.path.join(platformdirs.user_config_dir(_NAME, appauthor=False), "config.toml")


def cache_folder() -> str:
    return platformdirs.user_cache_dir(_NAME, appauthor=False)


def data_folder() -> str:
    return platformdirs.user_data_dir(_NAME, appauthor=False)


def state_folder() -> str:
    return platformdirs.user_state_dir(_NAME, appauthor=False)


def absolute(path: str) -> str:
    return os.path.abspath(os.path.expanduser(path))
