import errno
import io
import json
import os
import re
import subprocess
import sys

import pytest

from support import FIXTURES
from tokwatch.core.settings import load_settings
from tokwatch.core.words import MINUTE, amount, dollars
from tokwatch.tui.arguments import parse
from tokwatch.tui.command_word import COMMANDS, split_command

COMMAND = [sys.executable, "-m", "tokwatch.tui"]


@pytest.mark.parametrize(
    "tokens, text",
    [
        (999, "999"),
        (1000, "1k"),
        (9_949, "9.9k"),
        (28_400, "28k"),
        (999_499, "999k"),
        (999_500, "1M"),
        (33_140_000, "33.1M"),
        (281_400_000, "281M"),
        (3.3e9, "3.3B"),
    ],
)
def test_amounts_have_three_digits_at_most(tokens, text):
    assert amount(tokens) == text


def test_a_small_cost_is_not_nothing():
    assert [dollars(cost) for cost in (0.001, 9.75, 118.4)] == ["<$0.01", "$9.75", "$118"]


def test_without_a_terminal_the_monitor_prints_what_show_prints(world, cli):
    world.agent(world.session(), "Review Task 6")
    assert "Review Task 6" in cli()
    assert cli() == cli("show")


def test_ways_to_name_a_session(world, cli, tmp_path):
    folder = tmp_path / "shop"
    folder.mkdir()
    controller = world.session(os.path.realpath(folder), live=False)
    agent = world.agent(controller)
    world.session("/elsewhere")
    names = (
        controller.session[:5].upper(),
        controller.path,
        agent.path,
        controller.path[:-6],
        folder,
        os.path.dirname(controller.path),
    )
    assert {cli.json("show", name)["session_id"] for name in names} == {controller.session}


def test_bad_input_gets_one_line_that_names_the_cause(world, cli, tmp_path):
    assert "tokwatch demo" in cli.error("show")
    assert "no Claude Code calls" in cli.error("report")
    project = world.claude_dir / "projects" / "p"
    project.mkdir(parents=True)
    for name in ("ab1", "ab2"):
        (project / f"{name}.jsonl").touch()
    assert "matches 2 sessions (ab1, ab2)" in cli.error("ab")
    assert "no session id, file or folder matches 'zz'" in cli.error("show", "zz")
    assert "not a folder" in cli.error("show", "--claude-dir", project / "ab1.jsonl")
    assert "not a whole number" in cli.error("--turns", "many")
    assert "did you mean `tokwatch report`" in cli.error("reprot")
    assert "holds `projects`" in cli.error("report", "--claude-dir", project.parent)
    (tmp_path / "log").write_text("{}", encoding="utf-16")
    assert "UTF-16" in cli.error("show", tmp_path / "log")
    assert "20usd" in cli.error("--budget", "20")
    assert "unrecognized arguments: --jsno" in cli.error("show", "--jsno")
    assert "no Claude Code session of" in cli.error("show", tmp_path)


def test_settings_as_people_save_them(config):
    saved = """\ufeffTheme = "Dark"

        [Alerts]
        turns-critical = "200"
        context = "300K"
        outlier = "8x"
        stalled = "10 min"
        loop = "off"
        cache = true
        budget = "$1,200.50"
        [notify]
        bell = 'no'"""
    config(saved.replace("\n", "\r\n"))
    settings = load_settings()
    alerts = settings.alerts
    assert (settings.theme, settings.notify.bell, alerts.critical_turns, alerts.context, alerts.outlier) == (
        "dark",
        False,
        200,
        300_000,
        8,
    )
    assert (alerts.stalled, alerts.loop, alerts.cache, alerts.budget) == (10 * MINUTE, 0, 150_000, (1200.5, True))


@pytest.mark.parametrize(
    "content, cause",
    [
        ("[alerts", "line 1|end of document"),
        ("[alerts]\nturn = 3", "unknown setting 'turn'"),
        ("turns = 3", "unknown setting 'turns'"),
        ("[alerts]\nturns = -3", "alerts: turns: -3 is not a whole number"),
        ("[alerts]\nstalled = 5", "with a unit"),
        ("alerts = 3", "should be a [table]"),
        ('[notify]\ncommand = "say hi"', "list of words"),
        ("[prices.acme]\ninput = 1", "needs output and cache_read"),
        ("theme = 'dark'".encode("utf-16"), "save it as UTF-8"),
    ],
)
def test_a_bad_setting_is_named(cli, config, content, cause):
    config(content)
    error = cli.error("show")
    assert "config.toml" in error
    assert any(wording in error for wording in cause.split("|"))


def test_flags_go_over_the_settings_file(world, cli, config):
    world.agent(world.session(), turns=9)
    config("[alerts]\nturns = 5\nstalled = false")
    assert [cli.json(*flags, "show")["agents"][1]["alerts"][0]["level"] for flags in ([], ["--turns", "3"])] == [
        "warning",
        "critical",
    ]


def test_the_demo_makes_its_point(cli):
    text = cli("demo")
    assert all(words in text for words in ("Implement Task 7: tax is stuck", "pytest -k tax", "Held", "? billing"))


def test_a_log_on_standard_input():
    with open(FIXTURES / "stream.jsonl", "rb") as log:
        printed = subprocess.run([*COMMAND, "show", "-", "--json"], stdin=log, capture_output=True, check=True).stdout
    assert len(json.loads(printed)["results"]) == 2


def test_a_closed_pipe_is_no_error(world):
    world.work(world.session())
    with subprocess.Popen([*COMMAND, "report", "--csv"], stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 0)


@pytest.mark.parametrize(
    "command, agent_id, unwanted",
    [
        ("hook", None, {"orjson", "argparse", "sqlite3"}),
        ("hook", "a1", {"argparse", "humanize"}),
        ("--turns 5 hook", "a1", {"argparse", "humanize"}),
        ("statusline", None, {"argparse", "humanize", "orjson", "json", "inspect", "tomllib", "subprocess"}),
        ("report", None, set()),
    ],
)
def test_short_commands_load_no_ui_library(world, command, agent_id, unwanted):
    controller = world.session()
    world.work(controller)
    fields = {"session_id": controller.session, "transcript_path": controller.path} | (
        {"agent_id": agent_id} if agent_id else {}
    )
    script = "import sys; from tokwatch.tui.cli import main; main(); print(*sys.modules, file=sys.stderr)"
    run = subprocess.run(
        [sys.executable, "-c", script, *command.split()],
        input=json.dumps(fields),
        capture_output=True,
        text=True,
        check=True,
    )
    if sys.platform != "linux":
        unwanted = unwanted - {"subprocess"}  # psutil imports it
    assert set(run.stderr.split()) & {"textual", "rich", "watchfiles", *unwanted} == set()


@pytest.mark.parametrize(
    "command", [command for command in COMMANDS if command not in ("help", "completions", "statusline")]
)
def test_every_option_may_stand_on_either_side_of_its_command(capsys, command):
    with pytest.raises(SystemExit):
        parse(*split_command(["help", command]))
    options = re.findall(r"^  (?:-y, )?(--[a-z-]+)( [A-Z{])?", capsys.readouterr().out, re.MULTILINE)
    assert options
    values = {"--theme": ["dark"], "--by": ["day"], "--budget": ["5M"], "--harness": ["claude"]}
    values |= {name: [*COMMANDS, "shop"] for name in ("--project", "--claude-dir", "--since", "--until")}
    rest = {"install": ["guard"], "compare": ["a", "b"]}.get(command, [])
    for name, takes_a_value in options:
        for option in [[name, value] for value in values.get(name, ["5"])] if takes_a_value else [[name]]:
            expected = parse(command, [*rest, *option])
            for place in range(len(rest) + 2):
                words = [command, *rest]
                words[place:place] = option
                assert parse(*split_command(words)) == expected, words
        if takes_a_value:
            assert split_command([name, "report", command]) == (command, [name, "report"])


def test_the_hook_obeys_options_that_stand_before_it(world, cli):
    controller = world.session()
    agent = world.agent(controller, turns=6)
    agent_id = os.path.basename(agent.path).removeprefix("agent-").removesuffix(".jsonl")
    fields = {"session_id": controller.session, "transcript_path": controller.path, "agent_id": agent_id}
    request = json.dumps(fields | {"hook_event_name": "PreToolUse", "tool_name": "Read"}).encode()
    for words in (["hook"], ["--bogus", "5", "hook"], ["--turns", "many", "hook"], ["--json", "hook", "extra"]):
        status, out, err = cli.run(*words, stdin=request)
        assert (status, err) == (0, "")
        assert set(json.loads(out or "{}")) <= {"systemMessage"}  # a mistaken flag is named, and decides nothing
    assert "additionalContext" in cli("--turns", "5", "hook", stdin=request)


def test_a_pipe_that_closes_as_on_windows_is_no_error(world, cli, monkeypatch, tmp_path):
    class ClosedPipe(io.TextIOWrapper):
        def write(self, text):
            raise OSError(errno.EINVAL, "Invalid argument")

    world.work(world.session())
    with ClosedPipe(io.FileIO(tmp_path / "pipe", "w")) as pipe, monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", pipe)
        assert cli.run("report", "--csv") == (0, "", "")


def test_another_invalid_argument_is_still_an_error(cli, monkeypatch):
    def fail(arguments):
        raise OSError(errno.EINVAL, "Invalid argument")

    monkeypatch.setattr("tokwatch.tui.commands.report.run", fail)
    assert "Invalid argument" in cli.error("report")


@pytest.mark.parametrize("name", ["app.log", "events.jsonl", "logs/out.json"])
@pytest.mark.parametrize(
    "record",
    [
        {"level": "info", "message": "listening", "timestamp": "2026-12-17T10:00:00Z"},
        {"session_id": "abc", "cwd": "/work/shop", "hook_event_name": "PreToolUse"},
        {"type": "result", "result": "passed"},
        {"type": "user", "message": {"role": "user", "content": "hello"}},
    ],
)
def test_compare_ignores_an_unrelated_log_in_a_folder(world, cli, tmp_path, name, record):
    folder = tmp_path.resolve() / "shop"
    (folder / "logs").mkdir(parents=True)
    sessions = [world.session(str(folder), live=False) for _ in range(2)]
    for session in sessions:
        world.work(session)
    expected = cli.run("compare", sessions[0].path, folder)
    assert "2 runs" in expected[1]
    (folder / name).write_text(json.dumps(record) + "\n")
    assert cli.run("compare", sessions[0].path, folder) == expected
