"""The hook's side of acting: a stop, the news for the parent, a hand-over across /clear, and the pause."""

import json
import os

import pytest

from support import carry_over
from support.hooks import log, note_of
from tokwatch.core.guard import arming, requests
from tokwatch.core.guard.marks import mark_names, marks_folder
from tokwatch.core.words import HOUR, MINUTE, SECOND


@pytest.fixture
def hook(cli):
    def call(event, controller, agent=None, flags=(), **fields):
        fields = {"session_id": controller.session, "transcript_path": controller.path, "tool_name": "Bash"} | fields
        fields |= {"hook_event_name": event} | ({"agent_id": agent.agent} if agent else {})
        answer = json.loads(cli("hook", *flags, stdin=json.dumps(fields).encode()) or "{}")
        assert answer.get("hookSpecificOutput", {}).get("permissionDecision") != "allow"
        return answer

    return call


def decision_of(answer):
    return "stop" if answer.get("continue") is False else answer.get("hookSpecificOutput", {}).get("permissionDecision")


@pytest.fixture
def team(world):
    controller = world.session()
    return controller, world.agent(controller, "Target", turns=3), world.agent(controller, "Sibling")


@pytest.mark.parametrize("event, denies", [("PreToolUse", True), ("PostToolBatch", False)])
@pytest.mark.parametrize("parents_event", ["UserPromptSubmit", "PostToolBatch", "PreToolUse"])
def test_a_stop_ends_one_agent_and_its_parent_is_told_once(world, hook, team, event, denies, parents_event):
    controller, target, sibling = team
    requests.ask_to_stop(target.agent, requests.EndRequest(world.now))
    assert (hook(event, controller, sibling), hook(parents_event, controller)) == ({}, {})
    answer = hook(event, controller, target)
    assert (answer["continue"], "hookSpecificOutput" in answer) == (False, denies)
    assert hook(event, controller, target) == answer  # a parallel call
    log(world, target, answer)
    assert hook(parents_event, controller, sibling) == {}
    news = hook(parents_event, controller)
    assert news["hookSpecificOutput"]["hookEventName"] == parents_event
    assert all(words in note_of(news) for words in (target.agent, "unfinished", "f3.py"))
    assert (hook(event, controller, target), hook(parents_event, controller)) == (answer, {})
    row = world.view(controller).rows[target.agent]
    assert (row.state, row.guarded("stop"), row.guarded("denial")) == ("stopped", 1, 0)
    assert row.alerts[0].finding == "was stopped unfinished at turn 4; each further turn would have re-read 23k, <$0.01"


def test_a_nested_agents_parent_is_told_and_not_the_controller(world, hook, team):
    child = world.agent(team[1], "Child")
    requests.ask_to_stop(child.agent, requests.EndRequest(world.now))
    hook("PreToolUse", team[0], child)
    assert hook("PostToolBatch", team[0]) == {}
    assert child.agent in note_of(hook("PostToolBatch", team[0], team[1]))


@pytest.mark.parametrize("count", [6, 16])
def test_news_of_many_agents_fits_what_the_client_passes_on(world, hook, team, count):
    agents = [world.agent(team[0], turns=40, prompt="word " * 3000) for _ in range(count)]
    for agent in agents:
        requests.ask_to_stop(agent.agent, requests.EndRequest(world.now))
        hook("PreToolUse", team[0], agent)
    news = note_of(hook("UserPromptSubmit", team[0]))
    assert len(news) <= 10_000 and all(agent.agent in news for agent in agents)
    assert news.count("give this hand-over") == news.count("Hand-over of agent")


def test_a_stopped_agent_that_is_resumed_goes_on(world, hook, team):
    controller, target, _ = team
    requests.ask_to_stop(target.agent, requests.EndRequest(world.now))
    log(world, target, hook("PreToolUse", controller, target))
    world.now += SECOND
    target.say("Go on.")
    assert hook("PreToolUse", controller, target) == {}


def test_an_agent_that_keeps_calling_past_the_limit_is_ended_and_all_of_it_shows(world, hook, team, cli):
    controller, target, _ = team
    seen = []
    for _ in range(7):
        answer = hook("PreToolUse", controller, target, flags=("--limit", 5, "--grace", 1))
        seen.append(decision_of(answer) or bool(answer))
        log(world, target, answer)
    assert seen == [False, True, False, "deny", "deny", "deny", "stop"]
    assert "limit of 5 turns" in note_of(hook("UserPromptSubmit", controller))
    guard = cli.json("show", controller.session)["agents"][1]["guard"]
    assert (guard["notes"], guard["denials"], guard["stopped"]) == (1, 3, True)
    assert [act["turn"] for act in guard["acts"]] == [5, 7, 8, 9, 10]


def test_an_ignored_note_is_counted_in_turns(world, hook, team):
    controller, target, _ = team
    requests.ask_to_wrap_up(target.agent, requests.EndRequest(world.now))
    log(world, target, hook("PreToolUse", controller, target))
    world.work(target, 3)
    assert world.view(controller).alarming == []
    world.work(target, 2)
    assert world.view(controller).alarming[0].alerts[0].message == "Target has ignored a wrap-up note for 5 turns"


def clear(hook, old, reason="clear", source="clear"):
    new = old.clear()
    assert hook("SessionEnd", old, reason=reason) == {}
    return new, note_of(hook("SessionStart", new, source=source))


def test_only_the_armed_clear_receives_the_note(world, hook):
    first, other = world.session(), world.session()
    first.say("Amounts in cents.")
    arming.arm(first.session, "Amounts in cents.")
    assert world.view(first).is_armed
    assert clear(hook, other)[1] == ""
    second, note = clear(hook, first)
    assert "Amounts in cents." in note
    assert (clear(hook, second)[1], mark_names()) == ("", [])


def test_another_client_that_clears_in_the_same_moment_gets_nothing(world, hook, monkeypatch):
    first, other = world.session(), world.session()
    first.say("Mine.")
    arming.arm(first.session, "Mine.")
    monkeypatch.setenv("CLAUDE_PID", "1")
    hook("SessionEnd", first, reason="clear")
    monkeypatch.setenv("CLAUDE_PID", "2")
    assert clear(hook, other)[1] == ""
    monkeypatch.setenv("CLAUDE_PID", "1")
    assert "Mine." in note_of(hook("SessionStart", first.clear(), source="clear"))


@pytest.mark.parametrize("pid", ["1", ""])
def test_containers_with_equal_process_ids_are_told_apart(world, hook, monkeypatch, pid):
    armed, other = world.session(), world.session()
    armed.say("Mine.")
    arming.arm(armed.session, "Mine.")
    monkeypatch.setenv("CLAUDE_PID", pid)

    def inside(container, *event, **fields):
        monkeypatch.setattr("platform.node", lambda: container)
        return note_of(hook(*event, **fields))

    inside("b", "SessionEnd", other, reason="clear")
    inside("a", "SessionEnd", armed, reason="clear")
    assert inside("b", "SessionStart", other.clear(), source="clear") == ""
    assert "Mine." in inside("a", "SessionStart", armed.clear(), source="clear")


@pytest.mark.parametrize("folder, arrives", [("/work/blog", True), ("/work/shop", False)])
def test_clients_that_look_the_same_are_told_apart_by_project_or_get_no_note(world, hook, monkeypatch, folder, arrives):
    armed, other = world.session(), world.session(folder)
    arming.arm(armed.session, "Mine.")
    monkeypatch.setenv("CLAUDE_PID", "1")
    for session in (other, armed):
        hook("SessionEnd", session, reason="clear")
    notes = [note_of(hook("SessionStart", session.clear(), source="clear")) for session in (other, armed)]
    assert list(map(bool, notes)) == [False, arrives]


def age_marks(minutes, ending=""):
    for path in (os.path.join(marks_folder(), name) for name in mark_names() if ending in name):
        os.utime(path, (0, os.path.getmtime(path) - 60 * minutes))


def test_a_clear_whose_new_session_never_asked_is_forgotten(world, hook):
    old = world.session()
    arming.arm(old.session, "Note.")
    hook("SessionEnd", old, reason="clear")
    age_marks(1, "cleared")
    assert hook("SessionStart", world.session(), source="clear") == {}


@pytest.mark.parametrize("by", ["hook", "forget", "uninstall"])
def test_a_note_that_is_never_delivered_leaves_the_disk(world, hook, cli, by):
    cli("install", "--yes")
    other = world.session()
    hook("PreToolUse", other)
    arming.arm("gone", "Note.")
    if by == "hook":
        age_marks(16)
        hook("PreToolUse", other)
    else:
        cli(by, "--yes")
    assert mark_names() == []


@pytest.mark.parametrize("minutes, reason, arrives", [(14, "clear", True), (16, "clear", False), (0, "logout", False)])
def test_a_note_lasts_15_minutes_and_one_session(world, hook, minutes, reason, arrives):
    controller = world.session()
    arming.arm(controller.session, "Note.")
    age_marks(minutes)
    assert (bool(clear(hook, controller, reason)[1]), mark_names()) == (arrives, [])


@pytest.mark.parametrize("setting, used, pauses", [("", 99, False), ("80", 79, False), ("'80%'", 80, True)])
def test_the_pause(world, world_clock, hook, team, cli, config, setting, used, pauses):
    controller, target, _ = team
    config(f"[guard]\npause_at = {setting}" if setting else "")
    window = {"used_percentage": used, "resets_at": (world.now + HOUR) // SECOND}
    told = {"session_id": controller.session, "transcript_path": controller.path, "rate_limits": {"five_hour": window}}
    cli("statusline", stdin=json.dumps(told).encode())
    assert decision_of(hook("PreToolUse", controller, tool_name="Agent")) == ("ask" if pauses else None)
    assert ("is at 80%" in note_of(hook("PreToolUse", controller, target))) == pauses
    let_through = world.agent(controller)
    assert [hook("PreToolUse", controller, agent) for agent in (None, target, let_through)] == [{}] * 3
    world.now += 2 * HOUR
    assert hook("PreToolUse", controller, tool_name="Agent") == {}


@pytest.mark.parametrize("has_a_plan", [True, False])
def test_another_accounts_window_pauses_nothing(world, world_clock, hook, team, cli, config, has_a_plan):
    config("[guard]\npause_at = 80")
    mine, theirs = team[0], world.session("/work/blog", live=False)
    for controller, used, hours in ((mine, 10, 1), (theirs, 96, 2)):
        told = {"session_id": controller.session, "transcript_path": controller.path}
        if has_a_plan or controller is theirs:
            window = {"used_percentage": used, "resets_at": (world.now + hours * HOUR) // SECOND}
            told["rate_limits"] = {"five_hour": window}
        world.work(controller)
        cli("statusline", stdin=json.dumps(told).encode())
    assert [decision_of(hook("PreToolUse", each, tool_name="Agent")) for each in (mine, theirs)] == [None, "ask"]


@pytest.mark.parametrize("clears", [1, 2])
def test_news_of_a_stop_follows_the_parent_across_a_clear(world, hook, team, clears):
    controller, target, _ = team
    other = world.session()
    requests.ask_to_stop(target.agent, requests.EndRequest(world.now))
    log(world, target, hook("PreToolUse", controller, target))
    assert hook("UserPromptSubmit", clear(hook, other)[0]) == {}
    for _ in range(clears):
        world.now += MINUTE
        controller, note = clear(hook, controller)
        assert note == ""
    news = note_of(hook("UserPromptSubmit", controller))
    assert all(words in news for words in (target.agent, "unfinished", "f3.py"))
    assert hook("UserPromptSubmit", controller) == {}


def test_a_nested_parent_that_outlives_a_clear_gets_the_hand_over(world, hook, team):
    controller, parent, _ = team
    child = world.agent(parent, "Child", turns=3)
    requests.ask_to_stop(child.agent, requests.EndRequest(world.now))
    log(world, child, hook("PreToolUse", controller, child))
    successor, _ = clear(hook, controller)
    carry_over(parent, successor)
    assert f'Hand-over of agent {child.agent}, "Child"' in note_of(hook("PostToolBatch", successor, parent))


@pytest.mark.parametrize("event", ["PreToolUse", "PostToolBatch"])
@pytest.mark.parametrize("clears", [1, 2])
def test_an_agent_that_has_written_nothing_since_a_clear_is_stopped_at_once(world, hook, team, event, clears):
    controller, target, sibling = team
    for _ in range(clears):
        world.now += MINUTE
        controller, _ = clear(hook, controller)
    requests.ask_to_stop(target.agent, requests.EndRequest(world.now))
    assert (hook(event, controller, sibling), decision_of(hook(event, controller, target))) == ({}, "stop")
    assert "f3.py" in note_of(hook("UserPromptSubmit", controller))


def test_an_agent_that_has_written_nothing_since_a_clear_gets_its_note_at_once(world, hook, team):
    successor, _ = clear(hook, team[0])
    requests.ask_to_wrap_up(team[1].agent, requests.EndRequest(world.now))
    assert "at turn 4 " in note_of(hook("PreToolUse", successor, team[1]))


def test_an_agent_that_makes_no_turn_after_a_clear_still_has_a_hand_over(world, hook, team):
    controller, target, _ = team
    use_id = target.call("Bash")
    successor, _ = clear(hook, controller)
    carry_over(target, successor)
    target.result(use_id, 0)
    requests.ask_to_stop(target.agent, requests.EndRequest(world.now))
    stop = hook("PostToolBatch", successor, target)["stopReason"]
    target.record("attachment", attachment={"type": "hook_stopped_continuation", "message": stop})
    assert "f3.py" in note_of(hook("UserPromptSubmit", successor))


def wake(world, agent, child, status="completed"):
    """What the client writes when a background child ends, or has news."""
    world.now += SECOND
    agent.record("user", message={"role": "user", "content": "<system-reminder>Tools</system-reminder>"}, isMeta=True)
    notice = f"<task-notification><task-id>{child.agent}</task-id><status>{status}</status></task-notification>"
    fields = {"isMeta": True, "origin": {"kind": "task-notification"}}
    agent.record("user", message={"role": "user", "content": f"[SYSTEM NOTIFICATION]\n{notice}"}, **fields)


def resume(world, agent):
    world.now += SECOND
    agent.record("user", message={"role": "user", "content": "Go on."}, isMeta=True, origin={"kind": "coordinator"})


def stop(world, hook, controller, agent):
    requests.ask_to_stop(agent.agent, requests.EndRequest(world.now))
    log(world, agent, hook("PreToolUse", controller, agent))


@pytest.mark.parametrize("status", ["completed", "failed", "running"])
@pytest.mark.parametrize("calls_a_tool", [True, False])
def test_a_stop_holds_through_wake_ups_until_a_resume(world, hook, team, status, calls_a_tool):
    controller, target, _ = team
    children = [world.agent(target), world.agent(target)]
    stop(world, hook, controller, target)
    for child in children:
        wake(world, target, child, status)
        if calls_a_tool:
            log(world, target, answer := hook("PreToolUse", controller, target))
            assert decision_of(answer) == "stop"
        else:
            target.call(words="I was stopped.")
        assert world.view(controller).rows[target.agent].state == "stopped"
    assert note_of(hook("UserPromptSubmit", controller)).count("Its work is unfinished") == 1
    resume(world, target)
    assert (hook("PreToolUse", controller, target), hook("UserPromptSubmit", controller)) == ({}, {})
    target.finish(controller)
    assert world.view(controller).rows[target.agent].state == "done"


@pytest.mark.parametrize("resumed, finishes", [(True, True), (True, False), (False, True)])
def test_no_news_is_given_of_an_agent_that_went_on(world, hook, team, resumed, finishes):
    controller, target, _ = team
    child = world.agent(target)
    stop(world, hook, controller, target)
    if resumed:
        resume(world, target)
    else:  # as when the hook was switched off for a while
        wake(world, target, child)
        world.work(target, 2)
    if finishes:
        target.finish(controller)
    assert hook("UserPromptSubmit", controller) == {}
    assert not any(".lost-" in name for name in mark_names())


def test_an_agent_that_waits_for_its_child_has_not_ended_and_can_be_stopped(world, world_clock, hook, team, cli):
    controller, parent, _ = team
    middle = world.agent(parent, "Middle")
    child = world.agent(middle, "Child")
    parent.call(words="Waiting.")
    middle.call(words="Waiting.")
    rows = world.view(controller).rows
    assert [(rows[each.agent].state, rows[each.agent].doing) for each in (parent, middle)] == [
        ("idle", "waiting on 1")
    ] * 2
    cli("install", "guard", "--yes")
    cli("stop", "Middle")
    child.call()
    wake(world, middle, child)
    log(world, middle, answer := hook("PreToolUse", controller, middle))
    assert (decision_of(answer), world.view(controller).rows[parent.agent].state) == ("stop", "done")


def test_an_agent_that_was_reported_finished_is_done_though_its_child_runs(world, team):
    controller, parent, _ = team
    world.agent(parent)
    parent.finish(controller)
    assert world.view(controller).rows[parent.agent].state == "done"


@pytest.mark.parametrize("clears", [False, True])
def test_news_that_a_nested_parent_never_got_passes_up_to_the_controller(world, hook, team, clears):
    controller, parent, sibling = team
    child = world.agent(parent, "Child", turns=3)
    stop(world, hook, controller, child)
    wake(world, parent, child)
    assert hook("UserPromptSubmit", controller) == {}
    parent.finish(controller)
    if clears:
        controller, _ = clear(hook, controller)
    assert hook("PostToolBatch", controller, sibling) == {}
    news = note_of(hook("UserPromptSubmit", controller))
    assert f"agent {child.agent}, which agent {parent.agent} had started," in news
    assert f'Hand-over of agent {child.agent}, "Child"' in news
    assert hook("UserPromptSubmit", controller) == {}


@pytest.mark.parametrize("of_an_agent", [False, True])
def test_an_armed_note_has_the_work_that_followed(world, world_clock, hook, team, cli, of_an_agent):
    controller, target, _ = team
    cli("install", "guard", "--yes")
    cli("handover", "--arm", *(["--agent", "Target"] if of_an_agent else []))
    writer = target if of_an_agent else controller
    writer.say("Drop refunds, do coupons.")
    writer.result(writer.call("Write", {"file_path": "coupons.py"}), 0)
    note = clear(hook, controller)[1]
    assert ("do coupons" in note, "coupons.py" in note, "may be missing" in note) == (True, True, False)
    assert ("Hand-over of agent" in note) == of_an_agent


def test_the_users_line_leads_the_rewritten_note_and_its_arrival_is_shown(world, world_clock, hook, team, cli):
    cli("install", "guard", "--yes")
    cli("handover", "--arm", "--say", "Coupons next,\npassword=hunter2x")
    cli("handover", "--arm")
    team[0].say("Later work.")
    new = team[0].clear()
    hook("SessionEnd", team[0], reason="clear")
    answer = hook("SessionStart", new, source="clear")
    assert 'Type "continue"' in answer["systemMessage"]
    assert note_of(answer).split("\n\n")[2] == "The user adds:\n> Coupons next, password=[masked]"
    assert "Later work." in note_of(answer)


def test_a_disarmed_note_does_not_arrive(world, world_clock, hook, team, cli):
    arming.arm(team[0].session, "Note.")
    assert cli("handover", "--disarm").startswith("Disarmed.")
    assert cli("handover", "--disarm").startswith("Nothing was armed.")
    assert clear(hook, team[0])[1] == ""


def test_a_note_that_cannot_be_written_afresh_says_so(world, hook, team, monkeypatch):
    arming.arm(team[0].session, "Old note.")
    monkeypatch.setattr("tokwatch.core.handover.note.hand_over", lambda *_: 1 / 0)
    assert clear(hook, team[0])[1].endswith("later work and requests may be missing.\n\nOld note.")
