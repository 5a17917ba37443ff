import json

import pytest

from support.hooks import guard_entry, hook_input, outcome, write
from tokwatch.core.guard import arming, requests


@pytest.fixture
def plan(world, world_clock, cli):
    controller = world.session()
    agents = {name: world.agent(controller, name, turns=3) for name in ("Task 1", "Task 10", "Review", "Review again")}
    agents["Task 1"].finish(controller)
    cli("install", "guard", "--yes")
    return controller, agents


@pytest.mark.parametrize("words, name", [("TASK  10", "Task 10"), ("task", "Task 10"), ("review", "Review")])
def test_stop_ends_the_named_agent_alone(cli, plan, words, name):
    controller, agents = plan
    printed = cli("stop", words, "--yes")
    assert (f"{name} ({agents[name].agent}" in printed, "upgrade" in printed) == (True, False)
    assert cli("hook", stdin=hook_input(controller, agents["Review again"])) == ""
    assert json.loads(cli("hook", stdin=hook_input(controller, agents[name])))["continue"] is False


def test_wrap_up_by_id(cli, plan):
    controller, agents = plan
    assert "save its work" in cli("wrap-up", agents["Review"].agent.upper())
    assert outcome(cli("hook", stdin=hook_input(controller, agents["Review"]))) == "note"


@pytest.mark.parametrize("command", ["stop", "wrap-up"])
@pytest.mark.parametrize(
    "words, cause",
    [
        ("task 1", "Task 1 has already ended"),
        ("revi", "matches 2 running subagents"),
        ("nobody", "choose from: Task 10"),
        (" ", "say which running subagent"),
        ("control", "choose from: Task 10"),
    ],
)
def test_refusals_ask_nobody(cli, plan, command, words, cause):
    assert cause in cli.error(command, words)
    assert requests.request_states() == {}


def test_a_name_in_two_live_sessions_is_refused(cli, world, plan):
    other = world.agent(world.session(), "Review", turns=2)
    assert other.agent in cli.error("stop", "Review")
    cli("stop", other.agent)
    assert requests.request_states() == {other.agent: "stopping"}


def test_without_the_guard_it_says_both_ways_out(cli, plan):
    cli("uninstall", "--yes")
    refusal = cli.error("stop", "Review")
    assert ("tokwatch install" in refusal, "/tasks" in refusal, requests.request_states()) == (True, True, {})


def test_an_older_install_stops_and_names_the_upgrade(cli, world, plan):
    write(world.claude_dir / "settings.json", guard_entry("tokwatch hook"))
    assert "`tokwatch install` upgrades" in cli("stop", "Review")
    assert list(requests.request_states().values()) == ["stopping"]


@pytest.mark.parametrize("command", ["stop", "wrap-up"])
def test_typed_in_a_client_it_prefers_that_sessions_agents(cli, world, plan, monkeypatch, command):
    controller, agents = plan
    other = world.session()
    theirs = {name: world.agent(other, name, turns=2) for name in ("Review", "Task 1", "Deploy")}
    monkeypatch.setenv("CLAUDE_CODE_SESSION_ID", controller.session)
    assert agents["Review"].agent in cli(command, "Review")
    assert "already ended" in cli.error(command, "Task 1")
    assert theirs["Deploy"].agent in cli(command, "Deploy")


def test_typed_in_a_client_the_hand_over_is_that_sessions(cli, world, plan, monkeypatch):
    first, second, ended = plan[0], world.session(), world.session(live=False)
    for controller in (second, ended):
        world.work(controller)
    ended.exit()
    for own, other in ((first, second), (second, first)):
        monkeypatch.setenv("CLAUDE_CODE_SESSION_ID", own.session)
        assert cli.json("handover", "--arm")["session"] == own.session
        assert cli.json("handover", other.session)["session"] == other.session
    for inherited in (ended.session, "unknown"):
        monkeypatch.setenv("CLAUDE_CODE_SESSION_ID", inherited)
        assert cli.json("handover")["session"] in (first.session, second.session)


def test_armed_in_the_client_the_note_is_not_printed_for_its_model_to_read(cli, world, plan, monkeypatch):
    cli("install", "guard", "--yes")
    assert "Hand-over of" in cli("handover", plan[0].session, "--arm")
    monkeypatch.setenv("CLAUDE_CODE_SESSION_ID", plan[0].session)
    assert cli("handover", "--arm") == ""
    assert arming.is_armed(plan[0].session)
