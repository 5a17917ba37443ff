import json
import os
import shlex
import sys
from pathlib import Path

import pytest

from support.hooks import guard_entry, write
from support.screens import pane
from tokwatch.core.guard import requests
from tokwatch.core.guard.requests import guard_obstacle
from tokwatch.core.places import state_folder
from tokwatch.core.sources.claude.setup.entries import EntryCommand, runs_only_tokwatch
from tokwatch.core.sources.claude.source import ClaudeSource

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
        "",
        " \n",
        "{ }",
        "{\n}\n",
        '{"hooks": { "SessionStart": [ ], "SessionEnd": [\n]}}',
        '{"hooks": { }, "a": 1}',
        json.dumps({"hooks": {"SessionStart": [{"hooks": [THEIRS]}], "UserPromptSubmit": [{"hooks": [THEIRS]}]}}),
        '{"statusLine": null, "a": 1}',
        r'{"statusLine":{"command" : "caf\u00e9 \/ é \"$A\" || eval x" ,"padding":0 } }',
        '{"statusLine": {"refreshInterval": 5, "command": "mine"}}',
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
    assert (
        hook["command"].endswith(" hook --brake on"),
        hook["timeout"],
        document["statusLine"]["refreshInterval"],
    ) == (
        True,
        5,
        10 if "padding" in document["statusLine"] else 5,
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
        " --brake on --limit 200"
    ]


def test_it_shows_only_the_change_and_asks(cli, settings):
    settings.write_text('{"env": {"TOKEN": "hunter2"}}')
    for reply in (b"n\n", b""):
        assert "nothing was changed" in cli.error("install", "guard", stdin=reply)
    assert "hooks" not in settings.read_text()
    shown = cli("install", "guard", stdin=b"Yes\n")
    assert ('"timeout": 5' in shown, "hunter2" in shown, "hooks" in settings.read_text()) == (True, False, True)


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
    assert runs_only_tokwatch(EntryCommand(command), "hook") == is_ours


def test_a_new_path_keeps_the_users_changes_to_the_status_line(cli, settings):
    settings.write_text('{"statusLine": {"command": "/old/tokwatch statusline", "padding": 2}}')
    cli("install", "statusline", "--yes")
    line = json.loads(settings.read_text())["statusLine"]
    assert (line["padding"], "/old/tokwatch" in line["command"]) == (2, False)


def whole_guard(command, **more):
    group = {"hooks": [{"type": "command", "command": command, **more, "timeout": 5}]}
    waiting = {"hooks": [group["hooks"][0] | {"timeout": 86400 if "--brake" in str(group) else 5}]}
    on_clear = [{"matcher": "clear", **group}]
    events = {"PreToolUse": [{"matcher": "*", **group}], "PostToolBatch": [waiting], "UserPromptSubmit": [group]}
    events["Stop"] = [group]
    return {"hooks": events | {"SessionEnd": on_clear, "SessionStart": on_clear}}


def test_install_says_that_it_takes_effect_at_once(cli, settings):
    assert "takes effect at once" in cli("install", "guard", "--yes")
    assert guard_obstacle(ClaudeSource(str(settings.parent)), "") is None


@pytest.mark.parametrize(
    "name, switch",
    [
        ("managed-settings.json", "allowManagedHooksOnly"),
        ("managed-settings.json", "disableAllHooks"),
        ("managed-settings.d/10-hooks.json", "allowManagedHooksOnly"),
        (None, "disableAllHooks"),
    ],
)
@pytest.mark.parametrize("part", ["guard", "statusline"])
def test_install_names_the_setting_that_switches_it_off(cli, settings, managed_dir, name, switch, part):
    write(settings, {"disableAllHooks": False})
    path = managed_dir / name if name else settings
    write(path, {switch: True})
    for _ in range(2):
        printed = cli("install", part, "--yes")
        assert f"cannot work: {switch} is set in {path}" in printed
        assert "nstalled" not in printed
    assert switch in guard_obstacle(ClaudeSource(str(settings.parent)), "")


@pytest.mark.parametrize("value, blocks", [(["skills", "hooks"], True), (True, True), (["skills"], False)])
def test_hooks_may_be_allowed_only_from_plugins(cli, settings, managed_dir, value, blocks):
    write(managed_dir / "managed-settings.json", {"strictPluginOnlyCustomization": value})
    assert ("cannot work: strictPluginOnlyCustomization is set" in cli("install", "guard", "--yes")) == blocks
    assert "Installed" in cli("install", "statusline", "--yes")


def test_switches_that_do_not_stop_the_guard(cli, settings, managed_dir):
    write(settings, {"allowManagedHooksOnly": True})  # it counts only in managed settings
    write(managed_dir / "managed-settings.json", {"disableAllHooks": True})
    write(managed_dir / "managed-settings.d" / "20.json", {"disableAllHooks": False})
    write(managed_dir / "managed-settings.d" / "30.json.bak", {"disableAllHooks": True})
    assert "Installed" in cli("install", "guard", "--yes")
    write(settings, {"disableAllHooks": True})
    write(managed_dir / "managed-settings.d" / "20.json", {})
    write(managed_dir / "managed-settings.json", {"allowManagedHooksOnly": True} | guard_entry("tokwatch hook"))
    assert guard_obstacle(ClaudeSource(str(settings.parent)), "") is None


def test_install_says_when_the_guard_has_nowhere_to_write(cli, settings):
    Path(state_folder()).parent.mkdir(parents=True, exist_ok=True)
    Path(state_folder()).touch()  # permission bits would not stop root
    assert f"cannot work: cannot write to {state_folder()}" in cli("install", "guard", "--yes")


@pytest.mark.parametrize("form", ["shell", "args", "module", "interpreter"])
async def test_w_names_a_program_that_has_moved_and_install_mends_it(cli, world, settings, tmp_path, form):
    gone, script = (tmp_path / "gone").as_posix(), tmp_path / "tokwatch"
    if form == "interpreter" and os.name != "posix":
        pytest.skip("needs a #! line")
    script.write_text(f"#!{gone}/python\n")
    script.chmod(0o755)
    entries = {
        "shell": guard_entry(f"A=1 '{gone}/a b/tokwatch' hook"),
        "args": guard_entry(f"{gone}/a b/tokwatch.exe", args=["hook"]),
        "module": guard_entry(f"'{gone}/python' -P -m tokwatch.tui hook"),
        "interpreter": guard_entry(f"'{script}' hook"),
    }
    write(settings, entries[form])
    world.agent(world.session(), "Runaway", turns=50)
    async with pane(world, (300, 24)) as screen:
        await screen.press("w")
        assert "The guard cannot work: it needs" in screen.text
        assert f"it needs {gone}" in screen.app.screen.question.text
        assert requests.request_states() == {}
        cli("install", "guard", "--yes")
        await screen.press("escape", "w")
        assert "Ask Runaway to wrap up?" in screen.text


@pytest.mark.skipif(os.name == "nt", reason="there the client reads only the folder that it starts in")
@pytest.mark.parametrize("below", ["shop/src/api", "tax/src"])
def test_a_project_install_is_found_from_a_subfolder_or_a_worktree(cli, settings, tmp_path, monkeypatch, below):
    for folder in ("shop/.git/worktrees/tax", "shop/vendor/.git", "tax", below):
        (tmp_path / folder).mkdir(parents=True, exist_ok=True)
    (tmp_path / "tax/.git").write_text(f"gitdir: {tmp_path}/shop/.git/worktrees/tax\n")
    monkeypatch.chdir(tmp_path / "shop")
    cli("install", "guard", "--project", "--yes")
    assert guard_obstacle(ClaudeSource(str(settings.parent)), str(tmp_path / below)) is None
    assert "not installed" in guard_obstacle(ClaudeSource(str(settings.parent)), str(tmp_path / "shop/vendor"))
    monkeypatch.chdir(tmp_path / below)
    cli("uninstall", "--yes")
    assert not (tmp_path / "shop/.claude/settings.local.json").exists()


def test_uninstall_offers_each_install_that_applies_here(cli, settings, tmp_path, monkeypatch):
    local = tmp_path / ".claude" / "settings.local.json"
    monkeypatch.chdir(tmp_path)
    cli("install", "guard", "--project", "--yes")
    assert "nothing was changed" in cli.error("uninstall", stdin=b"n\n")
    cli("install", "guard", "--yes")
    assert str(local) in cli("uninstall", stdin=b"n\ny\n")
    assert (settings.exists(), local.exists()) == (True, False)
    assert "Nothing" in cli("uninstall", "--project", "--yes")
    local.write_text("{broken")
    cli("uninstall", "--yes")
    assert not settings.exists()


@pytest.mark.parametrize(
    "folder, has_args, status_program",
    [
        ("C:/Users/ann", False, "C:/Users/ann/tokwatch.exe"),
        ("C:/Users/José", True, "C:/Users/José/tokwatch.exe"),
        ("C:/Users/Ann Lee", True, "C:/'Users/Ann Lee/tokwatch.exe'"),
        ("C:/Users/O'Neil (x86)", True, """C:/'Users/O'"'"'Neil (x86)/tokwatch.exe'"""),
    ],
)
def test_windows_entries_replace_the_released_ones(cli, settings, monkeypatch, folder, has_args, status_program):
    program = f"{folder}/tokwatch.exe"
    monkeypatch.setattr("tokwatch.core.sources.claude.setup.entries._ON_WINDOWS", True)
    monkeypatch.setattr("tokwatch.core.sources.claude.setup.entries._own_words", lambda: [program])
    released = guard_entry(shlex.join([program, "hook"]))
    released["statusLine"] = {"command": shlex.join([program, "statusline"])}
    write(settings, released)
    cli("install", "guard", "--limit", 9, "--yes")
    cli("install", "statusline", "--yes")
    document = json.loads(settings.read_bytes())
    if has_args:
        expected = whole_guard(program, args=["hook", "--limit", "9", "--brake", "on"])
    else:
        expected = whole_guard(f"{program} hook --limit 9 --brake on")
    assert document == expected | {"statusLine": {"command": f"{status_program} statusline"}}
    assert shlex.split(document["statusLine"]["command"]) == [program, "statusline"]
    for installed in (document, released):
        write(settings, installed)
        cli("uninstall", "--yes")
        assert "tokwatch" not in settings.read_text()


def hook_flags(path):
    events = json.loads(path.read_text())["hooks"]
    return {event: groups[-1]["hooks"][0]["command"].partition(" hook")[2] for event, groups in events.items()}


EVENTS = list(whole_guard("")["hooks"])


def test_install_alone_adds_both_parts_and_asks_once(cli, settings):
    original = '{"statusLine": {"command": "mine"}}'
    settings.write_text(original)
    assert "nothing was changed" in cli.error("install", stdin=b"n\n")
    assert settings.read_text() == original
    shown = cli("install", "--pause-at", "80%", "--record-only", stdin=b"y\n")
    assert (shown.count("[y/N]"), "SessionStart" in shown, "shows first: mine" in shown) == (1, True, True)
    assert hook_flags(settings) == dict.fromkeys(EVENTS, " --pause-at 80 --brake on")
    assert "Already installed" in cli("install")
    cli("uninstall", "--yes")
    assert settings.read_text() == original


def test_a_status_line_that_cannot_be_kept_does_not_stop_the_guard(cli, settings):
    write(settings, {"statusLine": {"command": "mine | tokwatch statusline"}})
    assert "left as it is" in cli("install", "--yes")
    assert list(hook_flags(settings)) == EVENTS


@pytest.mark.parametrize("in_project", [False, True])
def test_the_monitor_upgrades_an_older_install_where_it_is(cli, settings, tmp_path, monkeypatch, in_project):
    path = tmp_path / ".claude" / "settings.local.json" if in_project else settings
    source, cwd = ClaudeSource(str(settings.parent)), str(tmp_path)
    assert not source.hook_setup(cwd).is_upgrade
    write(
        path, {"hooks": {"SessionEnd": []} | guard_entry("tokwatch hook --limit 9")["hooks"], "env": {"A": "hunter2"}}
    )
    assert source.hook_obstacle(cwd) is None
    assert "upgrade" in source.hook_obstacle(cwd, needs_all=True)
    setup = source.hook_setup(cwd)
    assert (setup.is_upgrade, setup.path, "hunter2" in str(setup.lines)) == (True, str(path), False)
    setup.apply()
    assert hook_flags(path) == dict.fromkeys(EVENTS, " --limit 9")
    assert (source.hook_obstacle(cwd, needs_all=True), source.hook_setup(cwd)) == (None, None)
    source.hook_setup(cwd, adds_brake=True).apply()  # the monitor asks about that separately
    assert hook_flags(path) == dict.fromkeys(EVENTS, " --limit 9 --brake on")
    monkeypatch.chdir(tmp_path)
    cli("uninstall", "--yes")
    assert path.read_text() == '{"hooks": {"SessionEnd": []}, "env": {"A": "hunter2"}}'


@pytest.mark.parametrize("content", ["{broken", '{"disableAllHooks": true}', '{"hooks": {"SessionEnd": 1}}'])
def test_the_monitor_offers_no_install_that_cannot_work(settings, content):
    settings.write_text(content)
    assert ClaudeSource(str(settings.parent)).hook_setup("") is None


@pytest.mark.parametrize("installed", ["--limit 200 --grace 2", "--limit=200 --grace=2 --typo 3"])
def test_installing_again_keeps_the_flags_that_are_not_given(cli, settings, installed):
    write(settings, guard_entry(f"tokwatch hook {installed}"))
    cli("install", "--pause-at", "80", "--yes")
    assert hook_flags(settings) == dict.fromkeys(EVENTS, " --limit 200 --grace 2 --pause-at 80 --brake on")
    cli("install", "guard", "--limit", "0", "--pause-at", "0", "--yes")
    assert hook_flags(settings) == dict.fromkeys(EVENTS, " --limit 0 --grace 2 --pause-at 0 --brake on")


@pytest.mark.parametrize("part", [[], ["statusline"]])
def test_it_says_when_the_projects_status_line_overrides_ours(cli, settings, tmp_path, monkeypatch, part):
    write(tmp_path / "shop/.claude/settings.json", {"statusLine": {"type": "command", "command": "echo shop"}})
    monkeypatch.chdir(tmp_path / "shop")
    printed = cli("install", *part, "--yes")
    assert ("at once" in printed, "install statusline --project" in printed) == (False, True)
    assert "at once" in cli("install", "statusline", "--project", "--yes")
