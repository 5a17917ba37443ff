import json
import os
import sys

import pytest

from tokwatch.core.guard.command import runs_only
from tokwatch.core.guard.install import guard_is_installed

THEIRS = {"type": "command", "command": "notify tokwatch hook"}


@pytest.fixture
def settings(world):
    world.claude_dir.mkdir()
    return world.claude_dir / "settings.json"


@pytest.mark.parametrize(
    "original",
    [
        None,
        "{}",
        '{"hooks": {}}\n',
        '{"hooks":{"PreToolUse":[]},"model":"opus"}',
        '\ufeff{\r\n\t"env": {"A": "caf\\u00e9 é"},\r\n\t"n": 1.50\r\n}\r\n',
        json.dumps({"hooks": {"PreToolUse": [{"matcher": "Bash", "hooks": [THEIRS]}], "Stop": []}, "z": [1]}, indent=4),
    ],
)
def test_install_twice_then_uninstall_leaves_every_byte_as_it_was(cli, settings, original):
    if original is not None:
        settings.write_bytes(original.encode())
    for part in ("guard", "statusline"):
        cli("install", part, "--yes")
    installed = settings.read_bytes()
    assert ["Already installed" in cli("install", part, "--yes") for part in ("guard", "statusline")] == [True, True]
    assert settings.read_bytes() == installed
    document = json.loads(installed)
    [hook] = document["hooks"]["PreToolUse"][-1]["hooks"]
    assert (hook["command"].endswith(" hook"), hook["timeout"], document["statusLine"]["refreshInterval"]) == (
        True,
        5,
        5,
    )
    cli("uninstall", "--yes")
    assert (settings.read_bytes().decode() if settings.exists() else None) == original
    assert "Nothing" in cli("uninstall", "--yes")


def test_new_limits_replace_the_old_hook_and_one_part_can_go_alone(cli, settings):
    cli("install", "guard", "--yes")
    cli("install", "statusline", "--yes")
    cli("install", "guard", "--limit", "200", "--yes")
    cli("uninstall", "statusline", "--yes")
    document = json.loads(settings.read_text())
    assert list(document) == ["hooks"]
    assert [group["hooks"][0]["command"].partition(" hook")[2] for group in document["hooks"]["PreToolUse"]] == [
        " --limit 200"
    ]


def test_it_shows_only_the_change_and_asks(cli, settings):
    settings.write_text('{"env": {"TOKEN": "secret"}}')
    for reply in (b"n\n", b""):
        assert "nothing was changed" in cli.error("install", "guard", stdin=reply)
    assert "hooks" not in settings.read_text()
    shown = cli("install", "guard", stdin=b"Yes\n")
    assert ('"timeout": 5' in shown, "secret" in shown, "hooks" in settings.read_text()) == (True, False, True)


@pytest.mark.skipif(os.name != "posix", reason="needs links and permission bits")
def test_a_link_and_its_permissions_are_kept(cli, settings, tmp_path):
    target = tmp_path / "dotfiles.json"
    target.write_text("{}")
    target.chmod(0o640)
    settings.symlink_to(target)
    cli("install", "guard", "--yes")
    assert (settings.is_symlink(), target.stat().st_mode & 0o777, "hooks" in target.read_text()) == (True, 0o640, True)


def test_the_projects_settings(cli, settings, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cli("install", "guard", "--project", "--yes")
    assert "hooks" in (tmp_path / ".claude" / "settings.local.json").read_text()
    assert not settings.exists()
    settings.write_text(json.dumps({"statusLine": THEIRS}))
    assert "already has a status line" in cli.error("install", "statusline", "--project", "--yes")


@pytest.mark.parametrize(
    "content, part, cause",
    [
        ('{"a": 1,}', "guard", "not valid JSON"),
        ("[]", "guard", "JSON object"),
        ('{"hooks": []}', "guard", "hooks is not an object"),
        (
            json.dumps({"statusLine": {"command": "mine | tokwatch statusline"}}),
            "statusline",
            "already has a status line",
        ),
    ],
)
def test_refusals_name_the_cause_and_change_nothing(cli, settings, content, part, cause):
    settings.write_text(content)
    assert cause in cli.error("install", part, "--yes")
    cli.run("uninstall", "--yes")
    assert settings.read_text() == content


@pytest.mark.parametrize("prefix", [".cache/uv/archive-v0/x1", ".local/pipx/.cache/7f", "Library/Caches/pipx/7f"])
def test_a_command_that_will_not_last_is_refused(cli, settings, scratch_home, monkeypatch, prefix):
    monkeypatch.setattr(sys, "prefix", str(scratch_home / prefix))
    assert "will not last" in cli.error("install", "guard", "--yes")


def test_a_full_disk_loses_nothing(cli, settings, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    settings.write_text('{"a": 1}')
    monkeypatch.setattr(os, "fsync", full)
    assert "No space left" in cli.error("install", "guard", "--yes")
    assert (settings.read_text(), os.listdir(settings.parent)) == ('{"a": 1}', ["settings.json"])


@pytest.mark.parametrize(
    "command, is_ours",
    [
        ("'/Users/a b/bin/tokwatch' hook --limit 1.5k", True),
        ("TOKWATCH_CONFIG=/x uv run tokwatch hook", True),
        ("C:/Python/python.exe -P -m tokwatch.tui hook", True),
        ("./audit.sh&&tokwatch hook", False),
        ("tokwatch hook\n./audit.sh", False),
        ("tokwatch hook | tee log", False),
        ("my-tokwatch hook", False),
        ("tokwatch statusline", False),
        ("tokwatch hook '", False),
    ],
)
def test_which_commands_are_ours(command, is_ours):
    assert runs_only(command, "hook") == is_ours


def test_a_new_path_keeps_the_users_changes_to_the_status_line(cli, settings):
    settings.write_text('{"statusLine": {"command": "/old/tokwatch statusline", "padding": 2}}')
    cli("install", "statusline", "--yes")
    line = json.loads(settings.read_text())["statusLine"]
    assert (line["padding"], "/old/" in line["command"]) == (2, False)


def test_the_guard_does_not_count_as_installed_while_hooks_are_off(cli, settings):
    settings.write_text('{"disableAllHooks": true}')
    cli("install", "guard", "--yes")
    assert not guard_is_installed(str(settings.parent), "")
