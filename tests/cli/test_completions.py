"""The overview in --help, and the completion scripts."""

import os
import re
import shutil
import subprocess

import pytest

from tokwatch.tui.arguments import parse, parser_of_all_commands
from tokwatch.tui.command_word import COMMANDS


def test_the_overview_fits_a_screen_and_names_everything(capsys):
    with pytest.raises(SystemExit):
        parse("", ["--help"])
    overview = capsys.readouterr().out
    assert len(overview.splitlines()) < 24 and max(map(len, overview.splitlines())) <= 80
    options = re.findall(r"--[a-z-]+", parser_of_all_commands().format_usage())
    assert [word for word in (*COMMANDS, *options) if word not in overview] == []


@pytest.mark.parametrize("shell", ["bash", "zsh", "fish", "tcsh", "powershell"])
def test_each_script_knows_commands_and_options(cli, shell):
    script = cli("completions", shell)
    assert [word for word in ("handover", "anonymous", "opencode-dir") if word not in script] == []


@pytest.mark.skipif(os.name != "posix" or not shutil.which("bash"), reason="needs a POSIX bash")
@pytest.mark.parametrize("typed, expected", [("prof", "profile"), ("report --by wi", "window"), ("--ha", "--harness")])
def test_bash_completes(cli, typed, expected):
    trial = f"COMP_WORDS=(tokwatch {typed}); COMP_CWORD={len(typed.split())}; _shtab_tokwatch; echo ${{COMPREPLY[@]}}"
    done = subprocess.run(["bash"], input=cli("completions", "bash") + trial, capture_output=True, text=True)
    assert done.stdout.split() == [expected]


@pytest.mark.skipif(os.name != "posix" or not shutil.which("bash"), reason="needs a POSIX bash")
@pytest.mark.parametrize("typed, expected", [("show ru", "run.jsonl runs"), ("report --codex-dir ru", "runs")])
def test_bash_offers_paths(cli, tmp_path, typed, expected):
    (tmp_path / "runs").mkdir()
    (tmp_path / "run.jsonl").touch()
    trial = f"COMP_WORDS=(tokwatch {typed}); COMP_CWORD={len(typed.split())}; _shtab_tokwatch; echo ${{COMPREPLY[@]}}"
    script = cli("completions", "bash") + trial
    done = subprocess.run(["bash"], input=script, capture_output=True, text=True, cwd=tmp_path)
    assert "complete -o default" in script
    assert sorted(done.stdout.split()) == expected.split()
