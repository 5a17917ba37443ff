"""The line in the client. These sessions have a fresh start of 60k, so a restart is due from 210k."""

import json
import shutil
from pathlib import Path
from tempfile import mkdtemp

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from support import PLAN, World, compact
from support.hooks import hook_input
from tokwatch.core.guard import arming
from tokwatch.core.guard.holds import Hold, put_hold
from tokwatch.core.places import state_folder
from tokwatch.core.tree.plans import CLOSING_SKILLS
from tokwatch.tui.claude.hook import has_nothing_to_say
from tokwatch.tui.claude.hook_answer import answer

FINISH = "superpowers:finishing-a-development-branch"


@pytest.fixture(autouse=True)
def attended(monkeypatch):
    monkeypatch.setenv("CLAUDE_CODE_SESSION_ATTENDED", "1")


def turn_ends(controller, **fields):
    return json.dumps(json.loads(hook_input(controller)) | {"hook_event_name": "Stop", **fields}).encode()


def line_after(world, controller, growth=0, **fields):
    world.work(controller, growth=growth)
    controller.call()
    content = turn_ends(controller, **fields)
    document = {} if has_nothing_to_say(content, []) else json.loads(answer(content, []) or "{}")
    assert set(document) <= {"systemMessage"}
    return document.get("systemMessage", "")


def test_it_shows_when_due_and_again_only_after_much_growth_or_a_compaction(world):
    controller = world.session(context=30_000)
    assert not line_after(world, controller, 179_999)
    line = line_after(world, controller, 1)
    assert line.startswith("A restart is due. Each further turn re-reads 210k; after /clear, about 60k.")
    assert line.endswith(" handover --arm")
    assert not line_after(world, controller, 99_999)
    assert "310k" in line_after(world, controller, 1)
    compact(controller, 30_000)
    assert "215k" in line_after(world, controller, 185_000)


@pytest.mark.parametrize("skill", CLOSING_SKILLS)
def test_it_shows_once_at_the_end_of_each_plan(world, skill):
    controller = world.session(context=30_000)
    for growth in (130_000, 1000):
        world.skill(controller, PLAN)
        assert not line_after(world, controller, growth)
        world.skill(controller, skill)
        assert line_after(world, controller).startswith("The plan has ended.")
        assert not line_after(world, controller)


def test_it_waits_for_the_agents(world):
    controller = world.session(context=30_000)
    task = {"id": "w1", "type": "workflow", "status": "running"}
    assert not line_after(world, controller, 200_000, background_tasks=[task])
    agent = world.agent(controller)
    assert not line_after(world, controller)
    agent.finish(controller)
    assert line_after(world, controller)


@pytest.mark.parametrize("reason", ["headless", "off", "held", "armed"])
def test_when_it_stays_away(world, config, monkeypatch, reason):
    controller = world.session(context=30_000)
    if reason == "headless":
        monkeypatch.setenv("CLAUDE_CODE_SESSION_ATTENDED", "0")
    elif reason == "off":
        config("[guard]\nadvise = false")
    elif reason == "held":
        put_hold(controller.session, Hold("h", str(world.claude_dir), "stopped", "stop", (), "why", 2**60))
    else:
        arming.arm(controller.session, "A note")
    assert not line_after(world, controller, 200_000)


def test_an_ordinary_turn_ends_by_the_fast_path(world):
    controller = world.session(context=30_000)
    line_after(world, controller)
    for _ in range(10):
        world.work(controller, 3, growth=5000)
        controller.call()
        assert has_nothing_to_say(turn_ends(controller), [])


STEPS = ["work"] * 4 + ["plan", "finish", "compact", "model", "lifetime", "agent", "agent ends", "shrink", "nothing"]


@given(st.lists(st.tuples(st.sampled_from(STEPS), st.integers(0, 4)), min_size=5, max_size=15))
@example([("work", 3), ("lifetime", 0)])
@example([("work", 3), ("model", 0)])
@example([("work", 3), ("plan", 0), ("finish", 0)])
def test_the_fast_path_never_skips_a_due_line(tmp_path, steps):
    shutil.rmtree(state_folder(), ignore_errors=True)
    world, agents = World(Path(mkdtemp(dir=tmp_path))), []
    controller = world.session(context=30_000)
    for step, size in steps:
        if step in ("plan", "finish"):
            world.skill(controller, PLAN if step == "plan" else FINISH)
        elif step == "compact":
            compact(controller, 10_000 + 50_000 * size)
        elif step == "shrink":
            controller.cached = controller.cached * size // 5
        elif step == "model":
            controller.model = "acme" if controller.model != "acme" else "claude-opus-5-6"
        elif step == "lifetime":
            controller.lifetime = "5m" if controller.lifetime == "1h" else "1h"
        elif step == "agent":
            agents.append(world.agent(controller))
        elif step == "agent ends" and agents:
            agents.pop().finish(controller)
        if step != "nothing":
            world.work(controller, growth=45_000 * size if step == "work" else 100)
            controller.call()
        is_skipped = has_nothing_to_say(turn_ends(controller), [])
        kept = {path: path.read_bytes() for path in Path(state_folder(), "clearances").glob("*")}
        printed = answer(turn_ends(controller), [])
        if is_skipped:
            assert printed == ""
            for path, before in kept.items():  # a renewed shortcut would hide one that lasts too long
                path.write_bytes(before)
