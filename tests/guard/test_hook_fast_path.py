"""Most runs of the hook leave on what an earlier run found out. That must never cost a note, a denial or a stop."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import mkdtemp

import pytest
from hypothesis import given
from hypothesis import strategies as st
from platformdirs.macos import MacOS
from platformdirs.unix import Unix

from support import World, append, carry_over, reply_line
from support.hooks import hook_input, outcome
from tokwatch.core.guard import marks, requests
from tokwatch.core.places import likely_state_folder, state_folder
from tokwatch.tui.claude.hook import has_nothing_to_say
from tokwatch.tui.claude.hook_answer import answer

SETTINGS = ["turns = 9\nrepeat = 7", "turns = 4\nrepeat = 0", "limit = 12\ngrace = 1", "turns = 30", "pause_at = 50"]
STEPS = ["work"] * 8 + ["call", "half a line", "clear", "resume", "rewrite", "settings", "wrap up", "stop", "news"]


def as_event(content, event):
    return content.replace(b"PreToolUse", event.encode())


@given(st.booleans(), st.lists(st.tuples(st.sampled_from(STEPS), st.integers(0, 4)), min_size=10, max_size=30))
def test_the_fast_path_never_leaves_where_the_slow_one_would_answer(tmp_path, config, is_fork, steps):
    shutil.rmtree(state_folder(), ignore_errors=True)
    config(f"[guard]\n{SETTINGS[0]}")
    world = World(Path(mkdtemp(dir=tmp_path)))
    controller = world.session()
    agent = world.agent(controller)
    agent.note(isFork=is_fork)

    def check(use_id="toolu_unlogged"):
        own = hook_input(controller, agent, use_id=use_id)
        for content in (own, as_event(own, "PostToolBatch"), hook_input(controller, tool="Agent")):
            if not has_nothing_to_say(content, []):
                answer(content, [])
                continue
            # The slow way renews the shortcut, which would hide one that lasts too long.
            kept = {path: path.read_bytes() for path in Path(state_folder(), "clearances").iterdir()}
            assert answer(content, []) == ""
            for path, before in kept.items():
                path.write_bytes(before)

    for number, (step, size) in enumerate(steps):
        line = reply_line(f"msg_{number}")
        line = line if isinstance(line, bytes) else line.encode()
        if step == "work":
            world.work(agent, size)
        elif step == "call":
            check(use_id := agent.call("Bash"))
            agent.result(use_id, 0)
        elif step == "half a line":
            append(agent, line[:-9])
            check()
            append(agent, line[-9:])
        elif step == "clear":
            controller = controller.clear()
            carry_over(agent, controller)
        elif step == "resume":
            agent.finish(controller)
            world.work(controller)
            agent.say("Go on.")
        elif step == "rewrite" and os.path.exists(agent.path):
            old, new = Path(agent.path).read_bytes(), [line.replace(b"msg_", b"msg_%d_" % n) for n in range(size * 3)]
            Path(agent.path).write_bytes(b"".join(new) + (old if size % 2 else b""))
        elif step == "settings":
            config(f"[guard]\n{SETTINGS[size]}")
        elif step == "wrap up":
            requests.ask_to_wrap_up(agent.agent, requests.EndRequest(2**60))
        elif step == "stop":
            requests.ask_to_stop(agent.agent, requests.EndRequest(world.now))
        elif step == "news":
            marks.write(agent.agent if size % 2 else controller.session, "lost-a1", "for a reason")
        check()


def test_few_calls_go_the_slow_way_and_each_note_is_on_time(world, cli):
    controller = world.session()
    agent, slow, notes = world.agent(controller), 0, []
    content = hook_input(controller, agent)
    for turn in range(2, 180):
        slow += not has_nothing_to_say(content, [])
        if cli("hook", stdin=content):
            notes.append(turn)
        world.work(agent, growth=0)
    assert notes == [150, 175]
    assert slow < 20


@pytest.mark.parametrize("damage", [b"", b"{", b"N"])
def test_a_damaged_shortcut_and_other_flags_go_the_slow_way(world, cli, damage):
    controller = world.session()
    content = hook_input(controller, world.agent(controller, turns=5))
    assert cli("hook", stdin=content) == ""
    assert outcome(cli("hook", "--turns", 3, stdin=content)) == "note"
    assert has_nothing_to_say(content, [])
    for path in Path(state_folder(), "clearances").iterdir():
        path.write_bytes(damage)
    assert not has_nothing_to_say(content, [])


def test_a_tool_whose_input_names_another_agent_does_not_borrow_its_shortcut(world, cli):
    controller = world.session()
    young, old = world.agent(controller), world.agent(controller, turns=20)
    cli("hook", "--turns", 20, stdin=hook_input(controller, young))
    request = {"tool_input": {"agent_id": young.agent}} | json.loads(hook_input(controller, old))
    assert outcome(cli("hook", "--turns", 20, stdin=json.dumps(request).encode())) == "note"


@pytest.mark.parametrize("event", ["PreToolUse", "PostToolBatch", "UserPromptSubmit"])
@pytest.mark.parametrize("is_subagent", [False, True])
def test_the_fast_path_imports_nothing_slow(world, config, event, is_subagent):
    config("[guard]\nlimit = 200")
    controller = world.session()
    agent = world.agent(controller)
    content = as_event(hook_input(controller, agent if is_subagent else None, "Agent"), event)
    script = "import sys; had = {*sys.modules}; from tokwatch.tui.cli import main; main(); print(*{*sys.modules} - had)"
    for _ in range(2):
        world.work(agent)
        run = subprocess.run([sys.executable, "-c", script, "hook"], input=content, capture_output=True, check=True)
    assert {name.partition(".")[0] for name in run.stdout.decode().split()} <= {"tokwatch", "gc", "errno"}


def test_the_likely_state_folder_is_the_real_one():
    assert likely_state_folder() == state_folder()


@pytest.mark.skipif(sys.platform == "win32", reason="these rules are for POSIX paths")
@pytest.mark.parametrize("system, folders", [("linux", Unix), ("darwin", MacOS)])
@pytest.mark.parametrize("chosen", ["", "/var/state"])
def test_the_likely_state_folder_on_other_systems(monkeypatch, system, folders, chosen):
    monkeypatch.setenv("XDG_STATE_HOME", chosen)
    monkeypatch.setattr(sys, "platform", system)
    assert likely_state_folder() == folders("tokwatch", appauthor=False).user_state_dir


def test_the_likely_state_folder_on_windows(monkeypatch):
    monkeypatch.delenv("WIN_PD_OVERRIDE_LOCAL_APPDATA")
    monkeypatch.setenv("LOCALAPPDATA", "Local")
    monkeypatch.setattr(sys, "platform", "win32")
    assert likely_state_folder() == os.path.join("Local", "tokwatch")
