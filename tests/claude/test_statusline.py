"""The user's own status line, through the entry that `install` writes."""

import json
import os
import shlex
import shutil
import subprocess
import time
from pathlib import Path

import pytest

from tokwatch.core.guard import marks
from tokwatch.core.places import state_folder
from tokwatch.core.sources.claude.setup.user_status_line import shell_command_for, unpack_status_line
from tokwatch.tui.claude import status_answer
from tokwatch.tui.claude.statusline import cached_status_line

posix = pytest.mark.skipif(os.name != "posix", reason="the commands are for sh")


@pytest.fixture
def status(world):
    controller = world.session()
    world.work(controller)
    windows = {"five_hour": {"used_percentage": 23, "resets_at": int(time.time()) + 3600}}
    told = {"session_id": controller.session, "transcript_path": controller.path, "rate_limits": windows}
    return json.dumps(told).encode()


@pytest.fixture
def settings(world, status):
    return world.claude_dir / "settings.json"


@pytest.fixture
def install(cli, settings):
    def over(theirs, *flags, stdin=b""):
        settings.write_text(json.dumps({"statusLine": {"type": "command", "command": theirs, "padding": 2}}))
        cli("install", "statusline", *flags, stdin=stdin)
        return entry_in(settings)["command"]

    return over


def entry_in(path):
    return json.loads(path.read_bytes())["statusLine"]


def shown(command, status, **variables):
    environment = os.environ | {"NO_COLOR": "1"} | variables
    return subprocess.run(command, shell=True, input=status, stdout=subprocess.PIPE, env=environment, check=True).stdout


def recorded(cli, status):
    return len(cli.json("show", json.loads(status)["session_id"])["limits"])


@posix
@pytest.mark.parametrize(
    "theirs, first",
    [
        ("""[ ~ = "$HOME" ] && echo "it's" | tr a-z A-Z # note""", b"IT'S\n"),
        ("echo one\necho two; exit 3", b"one\ntwo\n"),
        (r"printf '\033[31m\377'", b"\x1b[31m\xff\n\x1b[0m"),
        ("no-such-program", b""),
        ("echo '", b""),
    ],
)
def test_theirs_shows_first_and_ours_records(cli, install, status, theirs, first):
    assert shown(install(theirs, "--yes"), status).startswith(first + b"ctx ")
    assert recorded(cli, status) == 1


@posix
@pytest.mark.parametrize("flags, reply", [(["--record-only", "--yes"], b""), ([], b"r\n")])
def test_only_recording_leaves_their_output_as_it_is(cli, install, status, flags, reply):
    assert shown(install("cat", *flags, stdin=reply), status) == status
    assert recorded(cli, status) == 1


@posix
def test_theirs_shows_whatever_happens_to_ours(install, status, config, tmp_path):
    command = install("cat", stdin=b"a\n")
    assert shown("/gone" + command, status) == status
    (tmp_path / "msgspec.py").write_text("raise ImportError")
    assert shown(command, status, PYTHONPATH=str(tmp_path)) == status
    config("[broken")
    assert shown(command, status).startswith(status + b"\ntokwatch: ")


@posix
def test_ours_records_and_shows_when_theirs_hangs(cli, install, status, monkeypatch):
    monkeypatch.setattr("tokwatch.tui.claude.chained._THEIR_SECONDS", 0)
    monkeypatch.setattr("tokwatch.tui.claude.chained._OUR_EXTRA_SECONDS", None)
    words = shlex.split(install("exec tail -f /dev/null", "--yes"))
    assert "ctx" in cli(*words[1:4], stdin=status)
    assert recorded(cli, status) == 1


@posix
def test_what_theirs_started_ends_with_it_when_the_client_cancels(install, status, tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    words = shlex.split(install(f"cat > /dev/null; tail -f /dev/null > {pipe} & wait", "--yes"))[:4]
    with subprocess.Popen(words, stdin=subprocess.PIPE) as ours:
        ours.stdin.write(status)
        ours.stdin.close()
        with open(pipe) as child:  # it opens once the child runs, and reads to its end once the child has gone
            ours.terminate()
            assert child.read() == ""


@posix
def test_what_theirs_started_ends_with_it_when_it_is_late(cli, install, status, tmp_path, monkeypatch):
    os.mkfifo(pipe := tmp_path / "pipe")
    words = shlex.split(install(f"tail -f /dev/null > {pipe} & wait", "--yes"))
    opened = []

    def late(process, *_):
        opened.append(open(pipe))  # noqa: SIM115
        raise subprocess.TimeoutExpired("theirs", 9)

    monkeypatch.setattr(subprocess.Popen, "communicate", late)
    cli(*words[1:4], stdin=status)
    with opened[0] as child:
        assert child.read() == ""


def test_a_project_install_keeps_the_users_line_and_uninstall_needs_none_of_our_folders(
    cli, install, settings, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    local = tmp_path / ".claude" / "settings.local.json"
    install("mine", "--yes")
    cli("install", "statusline", "--project", "--yes")
    entry = entry_in(local)
    assert (unpack_status_line(shlex.split(entry["command"])).command, entry["padding"], entry["refreshInterval"]) == (
        "mine",
        2,
        10,
    )
    shutil.rmtree(state_folder())
    cli("uninstall", "--yes")
    assert json.loads(local.read_text()) == {}
    assert entry_in(settings) == {"type": "command", "command": "mine", "padding": 2}


def test_declining_changes_nothing(cli, settings):
    settings.write_text('{"statusLine": {"command": "mine"}}')
    for reply in (b"\n", b"n\n", b""):
        assert "nothing was changed" in cli.error("install", "statusline", stdin=reply)
    assert entry_in(settings) == {"command": "mine"}


def test_the_windows_entry_needs_no_quotes(install, monkeypatch):
    monkeypatch.setattr("tokwatch.core.sources.claude.setup.entries._ON_WINDOWS", True)
    monkeypatch.setattr("tokwatch.core.sources.claude.setup.entries._own_words", lambda: ["C:/bin/tokwatch.exe"])
    theirs = """& "C:\\a b\\é.ps1" | % { '???>>>' }"""
    words = install(theirs, "--yes").split()
    assert (shlex.join(words), unpack_status_line(words).command) == (" ".join(words), theirs)


def test_on_windows_theirs_runs_in_git_bash_or_else_powershell(tmp_path, monkeypatch):
    monkeypatch.delenv("CLAUDE_CODE_GIT_BASH_PATH", raising=False)
    monkeypatch.setattr(shutil, "which", {"git": str(tmp_path / "cmd" / "git.exe")}.get)
    assert shell_command_for("mine", on_windows=True)[0][0] == "powershell"
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin" / "bash.exe").touch()
    assert Path(shell_command_for("mine", on_windows=True)[0][0]) == tmp_path / "bin" / "bash.exe"


@pytest.fixture
def lines_worked_out(monkeypatch):
    made, answer = [], status_answer.answer
    monkeypatch.setattr(status_answer, "answer", lambda *given: made.append(given) or answer(*given))
    return made


def test_a_line_is_repeated_until_something_changes(world, lines_worked_out, monkeypatch):
    controller = world.session()
    world.work(controller)
    agent = world.agent(controller, "Job")
    world.work(agent)

    def ask(seconds=1, **fields):
        told = {"session_id": controller.session, "transcript_path": controller.path}
        return cached_status_line(json.dumps(told | {"cost": {"total_duration_ms": seconds * 1000}} | fields).encode())

    def is_worked_out(**fields):
        before = len(lines_worked_out)
        ask(**fields)
        return len(lines_worked_out) > before

    first = ask()
    ask()  # the first run may itself have made a file that the line depends on
    assert not is_worked_out(seconds=6) and ask(seconds=11) == first
    changes = [
        lambda: world.work(controller),
        lambda: world.work(agent),
        lambda: world.agent(controller, "Another"),
        lambda: marks.make(agent.agent, "seen"),
        lambda: monkeypatch.setenv("COLUMNS", "50"),
    ]
    for change in changes:
        change()
        assert is_worked_out() and not is_worked_out()
    assert is_worked_out(rate_limits={"five_hour": {"used_percentage": 23, "resets_at": int(time.time()) + 3600}})
    ask(), ask()
    later = time.time() + 21
    monkeypatch.setattr(time, "time", lambda: later)
    assert is_worked_out()
