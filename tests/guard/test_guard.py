import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import pytest

from support import FIXTURES, append, carry_over, recording, reply_line
from support.hooks import hook_input, outcome
from support.screens import pane
from tokwatch.core.guard import requests
from tokwatch.core.guard.decision import ToolRequest, decide
from tokwatch.core.live.choice import Target
from tokwatch.core.places import state_folder
from tokwatch.core.settings import Settings, load_for_hook
from tokwatch.core.store.store import Store
from tokwatch.core.words import SECOND, amount


def decision_for(world, agent):
    sources = world.sources()
    return decide(
        ToolRequest(agent.session, agent.agent, "toolu_unlogged", agent.session),
        sources.first,
        Settings(),
        Store(sources),
    )[0]


def test_a_run_of_the_real_client(world, cli):
    """Each transcript grows up to the tool call, as it had when the client ran the hook."""
    shutil.copytree(FIXTURES / "guard" / "projects", world.claude_dir / "projects")
    whole = {
        path.stem.removeprefix("agent-"): (path, path.read_text()) for path in world.claude_dir.rglob("agent-*.jsonl")
    }
    outcomes = {}
    for line in (FIXTURES / "guard" / "hook-inputs.jsonl").read_text().splitlines():
        request = json.loads(line)
        request["transcript_path"] = request["transcript_path"].replace("/home/dev/.claude", str(world.claude_dir))
        if agent := request.get("agent_id"):
            path, content = whole[agent]
            path.write_text(content[: content.index("\n", content.index(request["tool_use_id"])) + 1])
        printed = cli(
            "hook", "--turns", 6, "--repeat", 4, "--limit", 14, "--grace=2", stdin=json.dumps(request).encode()
        )
        outcomes.setdefault(agent, []).append(outcome(printed))
    *others, runaway = sorted(outcomes.values(), key=len)
    assert {turn: what for turn, what in enumerate(runaway, 1) if what} == {
        6: "note",
        10: "note",
        14: "note",
        17: "deny",
        18: "deny",
        19: "deny",
    }
    assert [set(other) for other in others] == [{None}] * 3


def test_by_default_a_note_at_the_critical_line_and_never_a_denial(world, cli):
    controller = world.session()
    agent = world.agent(controller, turns=148, growth=0)
    assert cli("hook", stdin=hook_input(controller, agent)) == ""
    world.work(agent, growth=0)
    assert "at turn 150 and has used 3M tokens" in cli("hook", stdin=hook_input(controller, agent))
    world.work(agent, 24)
    assert cli("hook", stdin=hook_input(controller, agent)) == ""
    world.work(agent, 300)
    assert outcome(cli("hook", stdin=hook_input(controller, agent))) == "note"


def test_an_agent_already_past_the_limit_gets_its_grace_and_can_always_hand_back(world, cli, config):
    config("[guard]\nlimit = 5\ngrace = 1")
    controller = world.session()
    agent, seen = world.agent(controller, turns=30), []
    for _ in range(3):
        seen.append(outcome(cli("hook", stdin=hook_input(controller, agent))))
        world.work(agent)
    assert seen == ["note", None, "deny"]
    for tool in ("SendMessage", "StructuredOutput", "SubagentHandback", "ToolSearch"):
        assert cli("hook", stdin=hook_input(controller, agent, tool)) == ""


def test_silent_for_the_controller_and_teammates(world, cli):
    controller = world.session()
    world.work(controller, 5)
    mate = world.agent(controller, turns=5)
    mate.note(taskKind="in_process_teammate")
    assert [cli("hook", "--turns", 2, stdin=hook_input(controller, agent)) for agent in (None, mate)] == ["", ""]


def test_turns_from_before_a_clear_count(world, cli):
    controller = world.session()
    agent = world.agent(controller, turns=4)
    successor = controller.clear()
    carry_over(agent, successor)
    use_id = agent.call("Bash")
    assert "at turn 5 " in cli("hook", "--turns", 5, stdin=hook_input(successor, agent, use_id=use_id))


def test_turns_count_after_a_clear_and_a_move_to_a_worktree(world, cli):
    controller = world.session()
    agent = world.agent(controller, turns=4)
    successor = controller.clear()
    carry_over(agent, successor)
    use_id = agent.call("Bash")
    old = Path(successor.path)
    project = old.parent.with_name(f"{old.parent.name}--claude-worktrees-tax")
    project.mkdir()
    successor.path = str(old.rename(project / old.name))
    old.with_suffix("").rename(project / old.stem)
    row = world.view(successor).rows[agent.agent]
    assert len(row.turns) == 5
    assert "at turn 5 " in cli("hook", "--turns", 5, stdin=hook_input(successor, agent, use_id=use_id))


def test_the_hook_counts_compactions_as_show_does(world, cli):
    recording("auto-compact", world.claude_dir)
    [path] = world.claude_dir.rglob("agent-*.jsonl")
    agent, folder = path.stem.removeprefix("agent-"), path.parent.parent
    request = {"session_id": folder.name, "transcript_path": f"{folder}.jsonl", "hook_event_name": "PreToolUse"}
    view = world.monitor(Target(folder.name), patience=0).read_all().sessions[0]
    row = view.rows[agent]
    assert row.totals.calls > len(row.turns)
    printed = cli("hook", "--turns", 1, stdin=json.dumps(request | {"agent_id": agent}).encode())
    assert f"has used {amount(row.totals.tokens)} tokens" in printed


@pytest.mark.parametrize("first_is_answered", [False, True])
def test_parallel_tool_calls_at_the_limit_are_one_turn(world, cli, monkeypatch, first_is_answered):
    controller = world.session()
    agent = world.agent(controller, turns=2)

    def hook(use_id):
        return outcome(cli("hook", "--limit", 3, "--grace", 0, stdin=hook_input(controller, agent, use_id=use_id)))

    def log(use_id):
        append(agent, reply_line(content=[{"type": "tool_use", "id": use_id, "name": "Read", "input": {}}]))

    log("first")
    assert hook("first") == "note"
    if first_is_answered:  # while the reply still streams; the second call's line arrives as its hook runs
        agent.result("first", 0)
        monkeypatch.setattr("tokwatch.core.guard.decision.time", SimpleNamespace(sleep=lambda _: log("second")))
    assert hook("second") is None
    assert hook(agent.call("Bash")) == "deny"


@pytest.mark.parametrize("between", ["a skill", "finishes", "interrupted", "killed", "finishes, then a clear"])
async def test_a_request_ends_with_the_run_though_no_monitor_is_open(world, cli, between):
    controller = world.session()
    agent = world.agent(controller, "Runaway", turns=50)
    cli("install", "guard", "--yes")
    async with pane(world, (140, 24)) as screen:
        await screen.press("w", "y")
    assert requests.request_states() == {agent.agent: "pending"}
    world.now += SECOND
    if between == "interrupted":
        agent.say("[Request interrupted by user]")
    elif "finishes" in between:
        agent.finish(controller)
    if "clear" in between:
        controller = controller.clear()
        carry_over(agent, controller)
    world.now += SECOND
    if between == "a skill":
        agent.record("user", isMeta=True, message={"role": "user", "content": "How to write tests."})
    else:
        agent.say("Now a new job.")
    world.work(agent, 2)
    said = outcome(cli("hook", stdin=hook_input(controller, agent)))
    expected = ("note", {agent.agent: "delivered"}) if between == "a skill" else (None, {})
    assert (said, requests.request_states()) == expected
    requests.ask_to_wrap_up(agent.agent, requests.EndRequest(world.now))
    assert outcome(cli("hook", stdin=hook_input(controller, agent))) == "note"


def test_a_client_that_ignores_the_hooks_arguments_is_not_blocked(world, cli):
    """It runs a bare `tokwatch`. Only exit status 2, or a decision in JSON, would block the tool."""
    assert cli.run(stdin=b"{}")[0] == 1
    controller = world.session()
    assert not cli(stdin=hook_input(controller, world.agent(controller))).lstrip().startswith("{")


def test_a_request_is_delivered_once_to_its_agent_even_by_parallel_hooks(world):
    controller = world.session()
    asked, sibling = world.agent(controller), world.agent(controller)
    requests.ask_to_wrap_up(asked.agent, requests.EndRequest(2**60))
    assert decision_for(world, sibling) is None
    assert requests.request_states() == {asked.agent: "pending"}
    with ThreadPoolExecutor(8) as pool:
        answers = list(pool.map(lambda _: decision_for(world, asked), range(8)))
    assert len([one for one in answers if one]) == 1
    assert requests.request_states() == {asked.agent: "delivered"}


@pytest.mark.parametrize(
    "settings, flags, named",
    [
        ("[guard", ["--limit", 5], "config.toml"),
        ("[guard]\nturns = 'lots'", ["--turns=5"], "turns"),
        ("[guard]\nlimit = 5\n[alerts]\nstuk = 3", [], "stuk"),
        ("", ["--new-flag", "--limit", 5], "--new-flag"),
        ("", ["--turns", 5, "--limit", "lots"], "--limit"),
    ],
)
def test_a_mistake_leaves_the_other_limits_on_and_each_session_is_told_once(world, cli, config, settings, flags, named):
    config(settings)
    for controller in (world.session(), world.session()):
        agent = world.agent(controller, turns=9)
        assert "at turn 10" in cli("hook", *flags, stdin=hook_input(controller, agent))
        told = [cli("hook", *flags, stdin=hook_input(controller)) for _ in range(2)]
        assert (named in json.loads(told[0])["systemMessage"], told[1]) == (True, "")


def test_a_broken_settings_file_may_have_switched_the_default_note_off(world, cli, config):
    config("[guard]\nturns = false\n[oops")
    controller = world.session()
    answer = cli("hook", stdin=hook_input(controller, world.agent(controller, turns=160)))
    assert list(json.loads(answer)) == ["systemMessage"]


def test_the_hooks_flags_are_spelled_as_those_of_install():
    settings, mistake = load_for_hook(["--pause-at", "80%", "--limit=1k"])
    assert (settings.guard.pause_at, settings.guard.limit, mistake) == (80, 1000, "")


@pytest.mark.parametrize("fault", ["empty", "garbage", "wrong types", "path in id", "no files", "no state"])
def test_no_fault_can_block_a_tool(world, cli, fault):
    controller = world.session()
    content, words = hook_input(controller, agent := world.agent(controller, turns=9)), ["--turns", "2"]
    content = {
        "empty": b"",
        "garbage": b'\xff"agent_id"{',
        "wrong types": b'{"agent_id": 5, "transcript_path": [], "hook_event_name": "PreToolUse"}',
        "path in id": content.replace(agent.agent.encode(), b"../../x"),
    }.get(fault, content)
    if fault == "no files":
        shutil.rmtree(world.claude_dir)
    elif fault == "no state":
        Path(state_folder()).parent.mkdir(parents=True, exist_ok=True)
        Path(state_folder()).touch()
    assert cli.run("hook", *words, stdin=content) == (0, "", "")


@pytest.mark.parametrize(
    "columns, expected",
    [
        (
            140,
            "ctx 301k · ▲ Implement Task 7: turn 60 +1 · ↻ /clear once 2 agents finish: pays back in 13 turns",
        ),
        (44, "ctx 301k · ▲ turn 60 · ↻ /clear later"),
    ],
)
def test_the_status_line_fits_its_width(world, cli, monkeypatch, columns, expected):
    monkeypatch.setattr("tokwatch.core.words.time_ns", lambda: world.now * 10**6)
    monkeypatch.setenv("COLUMNS", str(columns))
    monkeypatch.setenv("NO_COLOR", "1")
    controller = world.session(context=30_000)
    world.work(controller, growth=270_000)
    world.agent(controller, "Implement Task 7", turns=60)
    world.agent(controller, "Review Task 6")
    controller.call()
    assert cli("statusline", stdin=hook_input(controller)) == expected + "\n"


def test_the_status_line_before_the_first_prompt_and_on_bad_input(world, cli):
    assert "ctx 0" in cli("statusline", stdin=hook_input(world.stage.session("/work/shop")))
    assert "expected Claude Code's status JSON" in cli("statusline", stdin=b"nonsense")
