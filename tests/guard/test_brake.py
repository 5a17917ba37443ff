"""The brake, through the hook. Each poll at 700k costs $0.14, so the 72nd passes $10."""

import json
import os
import random
import subprocess
import sys
from pathlib import Path

import pytest

from support.hooks import log, write
from support.limits import refuse
from support.runaways import fire_timer, large_session, poll, respawn, rest, set_timer, shell, type_prompt, wake
from tokwatch.core.costs.prices import Prices
from tokwatch.core.detail.timeline import Timeline
from tokwatch.core.guard import marks
from tokwatch.core.places import state_folder
from tokwatch.core.settings import Thresholds
from tokwatch.core.words import HOUR, MINUTE, SECOND
from tokwatch.tui.claude.hook import has_nothing_to_say

ON = ("--brake", "on")


class Client:
    """Calls the hook as Claude Code does, and logs what follows from its answers."""

    def __init__(self, world, cli, controller):
        self.world, self.cli, self.controller, self.flags = world, cli, controller, ON

    def request(self, event="PreToolUse", agent=None, **fields):
        fields |= {"session_id": self.controller.session, "transcript_path": self.controller.path, "cwd": "/work/shop"}
        return json.dumps(fields | {"hook_event_name": event} | ({"agent_id": agent.agent} if agent else {})).encode()

    def hook(self, event="PreToolUse", agent=None, **fields):
        """The kind of the answer. Its words are in `self.words`."""
        answer = json.loads(self.cli("hook", *self.flags, stdin=self.request(event, agent, **fields)) or "{}")
        specific = answer.get("hookSpecificOutput", {})
        self.words = answer.get("reason") or answer.get("stopReason") or specific.get("permissionDecisionReason")
        self.words = self.words or specific.get("additionalContext")
        assert specific.get("permissionDecision") != "allow"
        if answer.get("continue") is False:
            return "stop"
        return answer.get("decision") or specific.get("permissionDecision") or ("note" if specific else None)

    def turn(self, agent=None, tool="Bash", says=True, **arguments):
        """One turn with a tool call. If the hook asks, the user `says` yes, no, or nothing yet."""
        writer = agent or self.controller
        self.world.now += SECOND
        use_id = writer.call(tool, arguments or {"command": "sleep 5; gh run view 7"}, output=0)
        kind = self.hook(agent=agent, tool_name=tool, tool_use_id=use_id)
        if kind == "ask" and says is None:
            self.open_question = writer, use_id
        elif kind == "ask":
            self.open_question = writer, use_id
            self.answer(says)
        elif kind in ("deny", "stop"):
            writer.result(use_id, 0, f"PreToolUse:{tool} hook error: {self.words}", failed=True)
        else:
            writer.result(use_id, 0, f"pending at {self.world.now}")
        return kind

    def answer(self, yes):
        (writer, use_id), self.open_question = self.open_question, None
        writer.result(
            use_id, 0, "ok" if yes else "The user doesn't want to proceed with this tool use.", failed=not yes
        )

    def turns(self, count, agent=None, **options):
        """The turns, counted from 1, at which the hook said something, and what."""
        return {n: kind for n in range(1, count + 1) if (kind := self.turn(agent, **options))}


@pytest.fixture
def client(world, world_clock, cli):
    return Client(world, cli, large_session(world))


@pytest.fixture
def headless(monkeypatch):
    monkeypatch.setenv("CLAUDE_CODE_SESSION_ATTENDED", "0")


@pytest.fixture
def notified(config, monkeypatch):
    config('[notify]\ncommand = ["tell"]')
    programs = []
    monkeypatch.setattr("tokwatch.tui.app.notifier.start_detached", programs.append)
    return programs


def swarm(world, controller, count=20):
    return [world.agent(controller, f"Angle {n}", turns=0, context=100_000) for n in range(count)]


def test_it_asks_at_ten_dollars_and_after_a_yes_at_twice_the_sum(client, notified):
    assert client.turns(150) == {73: "ask", 145: "ask"}
    assert [program.arguments[1].partition(": sleep")[0] for program in notified] == [
        "Critical: Held: controller is polling, for 72 turns at 700k",
        "Critical: Held: controller is polling, for 144 turns at 700k",
    ]


def test_the_question_gives_the_cause_the_cost_and_the_way_on_and_the_row_says_held(client, world, cli):
    poll(world, client.controller, 72, growth=0)
    assert client.turn(says=None) == "ask"
    assert client.words.endswith("gh run view 7 (≈$10.08, ≈$8.39 a minute).\nYes goes on until ≈$20.16. No stops it.")
    controller = cli.json("show", client.controller.session)["agents"][0]
    assert (controller["guard"]["held"], controller["alerts"][0]["rule"]) == (True, "held")


def test_a_no_stops_a_background_agent_alone_and_its_parent_learns_why(client, world):
    agent, other = (world.agent(client.controller, context=700_000) for _ in range(2))
    for _ in range(80):
        shell(world, agent, "cat missing.tgz", "cat: no such file", failed=True)
    assert (client.turn(other), client.turn(agent, says=False)) == (None, "ask")
    assert (client.hook("PostToolBatch", agent), client.turn(other)) == ("stop", None)
    assert client.turn() == "note"
    assert "cat missing.tgz failed the same way 80 times" in client.words


@pytest.mark.parametrize("yes", [True, False])
def test_a_swarm_gets_one_question_and_its_answer_holds_for_all(client, world, notified, monkeypatch, yes):
    first, *others = swarm(world, client.controller)
    for agent in (first, *others):
        poll(world, agent, 1)
    assert client.turn(first, says=None) == "ask"
    world.register(client.controller, "waiting")
    assert [client.turn(agent) for agent in others[:3]] == [None] * 3
    assert client.turn(others[3], "Agent", prompt="More") == "deny"

    def user_answers(_seconds):
        if client.open_question:
            client.answer(yes)
            world.register(client.controller, "busy")

    monkeypatch.setattr("tokwatch.core.guard.brake.time.sleep", user_answers)
    assert client.hook("PostToolBatch", others[0]) == (None if yes else "stop")
    type_prompt(world, client.controller)
    assert (client.turn(others[9]), client.turn(), len(notified)) == ((None, None, 1) if yes else ("stop", "note", 1))
    assert yes or "stopped every agent that was at work" in client.words


def test_an_agent_is_asked_itself_unless_the_client_shows_a_question(client, world, monkeypatch):
    monkeypatch.setattr("tokwatch.core.guard.brake._QUESTION_SHOWS_WITHIN", 0)
    monkeypatch.setattr("tokwatch.core.guard.brake._ANSWER_IS_LOGGED_WITHIN", 0)
    agents = swarm(world, client.controller)
    for agent in agents:
        poll(world, agent, 1)
    assert [client.turn(agent, says=None) for agent in agents[:2]] == ["ask", "ask"]
    assert client.hook("PostToolBatch", agents[2]) is None


def test_a_headless_run_saves_its_work_and_is_then_ended(client, headless, world):
    assert client.turns(73) == {73: "note"}
    assert client.turn(tool="Agent", prompt="More") == "deny"
    assert client.turns(4, tool="Write", file_path="notes.md") == {}
    assert client.turns(4) == {1: "deny", 2: "deny", 3: "deny", 4: "stop"}
    assert world.view(client.controller).controller.guarded("hold") == 5
    type_prompt(world, client.controller)
    assert client.turn() is None


def test_a_headless_swarm_only_starts_no_more_agents(client, headless, world):
    agents = swarm(world, client.controller)
    for agent in agents:
        poll(world, agent, 1)
    assert client.turns(12, agents[0]) == {}
    assert [client.turn(agents[0], tool, prompt="More") for tool in ("Agent", "Workflow")] == ["deny", "deny"]
    assert client.turn(swarm(world, client.controller, 1)[0]) == "stop"  # as a workflow's queue starts it
    world.work(client.controller)
    assert client.turn(tool="Agent", prompt="More") is None


def test_headless_reading_is_only_told_of(client, headless, world, notified):
    for number in range(200):
        shell(world, client.controller, f"cat part{number}.py", growth=1500)
    assert (client.turns(2), client.turn(tool="Agent", prompt="More"), len(notified)) == ({}, None, 1)


@pytest.mark.parametrize("edits", [0, 1])
def test_a_forgotten_timer_is_refused_until_a_prompt_but_not_one_that_gets_work_done(client, world, edits):
    set_timer(world, client.controller, "7 */2 * * *")
    for _ in range(3):
        wake(world, client.controller, "timer", after=2 * HOUR)
        client.controller.lose_cache()
        assert client.turn() is None
        world.work(client.controller, edits)
        rest(world, client.controller)
    assert client.hook("UserPromptSubmit", prompt="Check it.") is None  # typed, though in the timer's words
    fire_timer(world, client.controller, 2 * HOUR)
    assert client.hook("UserPromptSubmit", prompt="What now?") is None
    assert client.hook("UserPromptSubmit", prompt="Check it.") == (None if edits else "block")
    assert edits or client.words.endswith("Type a prompt to go on.")
    type_prompt(world, client.controller)
    fire_timer(world, client.controller, 2 * HOUR)
    assert client.hook("UserPromptSubmit", prompt="Check it.") is None


def test_a_stop_hooks_next_round_is_refused(client, world):
    answers = []
    for _ in range(40):
        assert client.turn() is None
        rest(world, client.controller)
        answers.append(client.hook("Stop", stop_hook_active=True))
        wake(world, client.controller, "hook")
    assert answers.index("stop") == 36


@pytest.mark.parametrize(
    ("prompt", "later", "expected"), [("Log this.", 0, "block"), ("Other.", 0, None), ("Log this.", 61, None)]
)
def test_a_respawn_is_refused_for_an_hour(
    world, world_clock, cli, headless, monkeypatch, notified, prompt, later, expected
):
    respawn(world, 13)
    world.settle()
    world.now += later * MINUTE
    for _ in range(2):
        client = Client(world, cli, world.stage.session("/work/shop"))
        assert client.hook("UserPromptSubmit", prompt=prompt) == expected
    assert len(notified) == bool(expected)
    monkeypatch.setenv("CLAUDE_CODE_SESSION_ATTENDED", "1")
    assert client.hook("UserPromptSubmit", prompt=prompt) is None


def test_a_budget_holds_honest_work_too(client, config):
    config('[guard]\nbudget = "$6.95"')
    edits = [client.turn(tool="Edit", file_path="a.py") for _ in range(70)]
    assert [turn for turn, kind in enumerate(edits, 1) if kind] == [10, 60]  # the first turn cost $5.60


@pytest.mark.parametrize(
    ("flags", "settings", "variable"),
    [
        ((), '[guard]\nbrake = "$1"\nbudget = "$1"', ""),
        (("--brake", "0"), "", ""),
        (("--brake", "lots"), "", ""),
        (("--brake", "5"), "[guard]\nbrake = false", ""),
        (ON, "[alerts]\nnonsense = 1", ""),
        (ON, "[guard", ""),
        (ON, "", "0"),
    ],
)
def test_off_always_wins_even_over_a_hold(client, world, config, monkeypatch, flags, settings, variable):
    poll(world, client.controller, 80)
    assert client.turn(says=False) == "ask"
    client.flags = flags
    config(settings)
    monkeypatch.setenv("TOKWATCH_BRAKE", variable)
    assert client.turn() is None


def test_damaged_marks_and_another_config_folder_hold_nothing(client, world, tmp_path, cli):
    early = (world.claude_dir / "projects").joinpath(client.controller.path).read_bytes()
    poll(world, client.controller, 80)
    assert (client.turn(says=False), client.turn()) == ("ask", "stop")
    copy = tmp_path / "other" / "projects" / "shop" / f"{client.controller.session}.jsonl"
    copy.parent.mkdir(parents=True)
    copy.write_bytes(early)
    request = json.loads(client.request(tool_name="Bash")) | {"transcript_path": str(copy)}
    assert cli("hook", *ON, stdin=json.dumps(request).encode()) == ""
    world.work(client.controller)
    for subject, step in marks.all_marks():
        marks.write(subject, step, '{"manner": "stopped"')
    assert client.turn() is None


def test_most_calls_of_a_healthy_run_take_the_quick_path(client, world):
    slow = 0
    for _ in range(100):
        world.work(client.controller, growth=0)
        slow += not has_nothing_to_say(client.request(tool_name="Edit"), list(ON))
        assert client.hook(tool_name="Edit") is None
    assert 3 <= slow <= 8  # each time that a quarter of the $10 has gone


def test_many_hooks_at_once_notify_once(client, world, config, tmp_path):
    log = tmp_path / "told"
    script = f"open({str(log)!r}, 'a').write('x')"
    config(f"[notify]\ncommand = {json.dumps([sys.executable, '-c', script])}")
    poll(world, client.controller, 80)
    (world.claude_dir / "sessions").joinpath(next((world.claude_dir / "sessions").iterdir())).unlink()
    command = [sys.executable, "-m", "tokwatch.tui", "hook", *ON]
    hooks = [subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) for _ in range(4)]
    for number, hook in enumerate(hooks):
        hook.stdin.write(client.request(tool_name="Bash", tool_use_id=f"toolu_{number}"))
        hook.stdin.close()
    for hook in hooks:
        with hook:
            assert b'"ask"' in hook.stdout.read()
    assert [step for _, step in marks.all_marks()].count("notified") == 1


def test_stop_takes_the_descendants_and_says_why(client, world, cli):
    cli("install", "--yes")
    parent, other = world.agent(client.controller, "Parent"), world.agent(client.controller, "Other")
    child = world.agent(parent, "Child")
    assert "as does 1 agent below it" in cli("stop", "parent", "--say", "Use the staging key.")
    assert [client.turn(agent) for agent in (child, parent, other, None)] == ["stop", "stop", None, "note"]
    assert "The user says: Use the staging key." in client.words
    assert child.agent not in client.words.partition("\n")[0]
    cli("wrap-up", "other", "--say", "Skip the docs.")
    assert (client.turn(other), client.words.endswith("The user says: Skip the docs.")) == ("note", True)


@pytest.mark.parametrize("words", [["--all"], ["controller"]])
def test_stopping_a_session_lasts_until_a_person_types(client, world, cli, words):
    cli("install", "--yes")
    client.flags = ()
    set_timer(world, client.controller)
    agent = world.agent(client.controller)
    client.controller.call("Bash", {"command": "make deploy"})
    world.now += 2 * MINUTE
    assert "must wait for a command that has run for 2m: make deploy. Esc" in cli("stop", *words)
    assert (client.turn(), client.hook("Stop", stop_hook_active=True)) == ("stop", "stop")
    fire_timer(world, client.controller, MINUTE)
    assert client.hook("UserPromptSubmit", prompt="Check it.") == "block"
    type_prompt(world, client.controller)
    assert (client.turn(), client.turn(agent)) == ("note", "stop")


def test_install_shows_what_the_brake_would_have_done_and_upgrades_an_old_entry(client, world, cli):
    settings = world.claude_dir / "settings.json"
    write(settings, {})
    poll(world, client.controller, 301, growth=0)
    assert "it would have held once; ≈$32.00 was spent after that" in cli("install", "--yes")
    assert "hook --brake on" in settings.read_text()
    assert "The brake is off" in cli("install", "--yes", "--brake", "0")
    assert "The brake is off" in cli("install", "--yes")


@pytest.mark.parametrize("seed", range(6))
def test_in_any_order_of_work_and_faults_only_ten_dollars_of_polls_is_held(client, world, seed):
    chance, polls, asked = random.Random(seed), 0, False
    for _ in range(6):
        for _ in range(chance.choice([5, 40, 85])):
            polls += 1
            if client.turn() == "ask":
                assert polls >= 65
                asked = True
            assert asked or polls < 80
        step = chance.choice(["edit", "prompt", "lost state", "cut state"])
        files = [path for path in Path(state_folder()).rglob("*") if path.is_file()]
        if step == "edit":
            client.turn(tool="Edit", file_path="a.py")
        elif step == "prompt":
            type_prompt(world, client.controller)
        for path in chance.sample(files, len(files) // 2) if step.endswith("state") else ():
            path.unlink() if step == "lost state" else path.write_bytes(path.read_bytes()[:9])
        if not step.endswith("state"):
            polls, asked = 0, asked and step == "edit"  # a yes lasts until the next prompt


@pytest.mark.parametrize("yes", [False, True])
def test_an_answered_question_leaves_the_screen_before_the_next_hook_runs(client, world, cli, yes):
    def rules():
        return [alert["rule"] for alert in cli.json("show", client.controller.session)["agents"][0]["alerts"]]

    client.turns(72)
    assert client.turn(says=None) == "ask"
    world.stage.register(client.controller, os.getpid(), 0, "waiting")
    assert "held" in rules()
    world.now += SECOND
    world.stage.register(client.controller, os.getpid(), 0, "busy" if yes else "idle")
    if not yes:
        client.answer(False)
        client.controller.say("[Request interrupted by user for tool use]")
    assert "held" not in rules()


def log_the_answer(client):
    printed = client.cli("hook", *ON, stdin=client.request(tool_name="Bash"))
    log(client.world, client.controller, json.loads(printed or "{}"))


def timeline_of(client):
    view = client.world.view(client.controller)
    return [moment.text for moment in Timeline([view], client.world.now, Thresholds(), Prices({})).log]


def test_a_session_that_the_user_stopped_needs_nobody_and_is_not_blamed_for_a_later_lock_out(client, world, cli):
    cli("install", "--yes")
    poll(world, client.controller, 40)
    cli("stop", "--all")
    log_the_answer(client)
    view = world.view(client.controller)
    assert (view.alarming, view.controller.doing) == ([], "stopped by tokwatch")
    assert not any(moment.needs_the_user for moment in Timeline([view], world.now, Thresholds(), Prices({})).log)
    assert timeline_of(client)[0].startswith("was stopped by tokwatch")
    type_prompt(world, client.controller)
    refuse(client.controller, world.now + HOUR)
    lock_out, stop = timeline_of(client)[:2]
    assert lock_out.startswith("failed: 5-hour limit") and stop.endswith("and later resumed")


def test_the_timeline_tells_a_hold_once_without_the_words_for_the_model(client, headless, world):
    poll(world, client.controller, 80, growth=0)
    for _ in range(7):
        log_the_answer(client)
    [held] = [text for text in timeline_of(client) if text.startswith("was held")]
    assert held.endswith("a minute).")
