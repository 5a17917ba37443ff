import ctypes
import gc
import io
import json
import os
import sys
import sysconfig
import time

import pytest
from hypothesis import HealthCheck, settings

from support import World
from tokwatch.core.projects import checkout_of
from tokwatch.tui.cli import main

PROGRAM = os.path.join(sysconfig.get_path("scripts"), "tokwatch")  # found even if the venv is not on PATH

settings.register_profile(
    "quick", derandomize=True, max_examples=40, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.register_profile("fuzz", settings.get_profile("quick"), derandomize=False, max_examples=3000)
settings.load_profile("quick")


@pytest.fixture(autouse=True)
def scratch_home(tmp_path, monkeypatch):
    """No test may see the real Claude Code folder, or the real settings and cache."""
    home = tmp_path / "home"
    home.mkdir()
    for name in ("HOME", "USERPROFILE", "WIN_PD_OVERRIDE_LOCAL_APPDATA"):
        monkeypatch.setenv(name, str(home))
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(home / ".claude"))
    monkeypatch.setenv("CODEX_HOME", str(home / ".codex"))
    monkeypatch.setenv("TOKWATCH_NO_SWEEP", "1")  # a detached process would outlive its test
    for name in (
        "OPENCODE_DB",
        "XDG_DATA_HOME",
        "XDG_CACHE_HOME",
        "XDG_CONFIG_HOME",
        "XDG_STATE_HOME",
        "TOKWATCH_CONFIG",
        "TOKWATCH_BRAKE",
        "CLAUDE_CODE_SESSION_ATTENDED",
        "NO_COLOR",
        "COLUMNS",
        "TMUX",
    ):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.chdir(home)
    checkout_of.cache_clear()
    yield home
    gc.unfreeze()
    gc.enable()  # commands switch it off


@pytest.fixture(autouse=True)
def managed_dir(tmp_path, monkeypatch):
    """No test, and no program that a test starts, may read this machine's managed settings."""
    monkeypatch.setenv("TOKWATCH_MANAGED_DIR", str(tmp_path / "managed"))
    return tmp_path / "managed"


@pytest.fixture
def world(scratch_home):
    return World(scratch_home / ".claude")


@pytest.fixture
def world_clock(world, monkeypatch):
    """Commands see the world's time."""
    monkeypatch.setattr("tokwatch.core.words.time_ns", lambda: world.now * 10**6)


@pytest.fixture
def time_zone(monkeypatch):
    tzset = ctypes.cdll.ucrtbase._tzset if os.name == "nt" else time.tzset

    def use(name):
        if os.name == "nt" and "/" in name:
            pytest.skip("on Windows, TZ takes no place name and no rule for summer time")
        monkeypatch.setenv("TZ", name)
        tzset()

    yield use
    monkeypatch.undo()
    tzset()


@pytest.fixture
def config(tmp_path, monkeypatch):
    def write(content):
        path = tmp_path / "config.toml"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        monkeypatch.setenv("TOKWATCH_CONFIG", str(path))

    return write


class Cli:
    def __init__(self, monkeypatch, capsys):
        self._monkeypatch, self._capsys = monkeypatch, capsys

    def run(self, *words, stdin=b""):
        self._monkeypatch.setattr(sys, "argv", [PROGRAM, *map(str, words)])
        self._monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin)))
        status = main()
        return status, *self._capsys.readouterr()

    def __call__(self, *words, stdin=b""):
        status, out, err = self.run(*words, stdin=stdin)
        assert status == 0, err
        return out

    def json(self, *words):
        return json.loads(self(*words, "--json"))

    def error(self, *words, stdin=b""):
        status, _, err = self.run(*words, stdin=stdin)
        assert status == 1
        assert err.count("\n") == 1
        return err


@pytest.fixture
def cli(monkeypatch, capsys):
    return Cli(monkeypatch, capsys)


@pytest.fixture(autouse=True)
def plain_terminal(monkeypatch):
    """No test may raise a real desktop notification."""
    for name in ("TERM", "SSH_CONNECTION", "SSH_TTY"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("TERM_PROGRAM", "tests")


@pytest.fixture(autouse=True)
def no_waiting(monkeypatch):
    monkeypatch.setattr("tokwatch.core.guard.decision._LOGGING_TAKES_SECONDS", 0)
    monkeypatch.setattr("tokwatch.tui.claude.braking.LOGGING_TAKES_SECONDS", 0)
