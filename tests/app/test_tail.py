"""The tail under the tree, the cursor's own choice, the footer and the demo's story."""

from itertools import islice

import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.screens import pane
from tokwatch.core.live.choice import Target
from tokwatch.core.model.calls import CallInfo, Calls, Usage
from tokwatch.core.model.events import ToolEnded, ToolStarted
from tokwatch.core.model.snapshot import ToolCall
from tokwatch.core.sources.claude.demo import Demo
from tokwatch.tui.text.kit.spans import line_width, plain
from tokwatch.tui.text.monitor.pane import agent_pane, call_line, context_added

SIZES = [(40, 20), (80, 24), (140, 40)]


def call(turn, size=1, target="ls", outcome="ok", error="", words=""):
    common = {"time": 0, "agent": "", "at": 0, "id": "t"}
    start = ToolStarted(**common, name="Bash", kind="shell", target=target, signature=0)
    return ToolCall(turn, start, ToolEnded(**common, outcome=outcome, size=size, error=error), words)


def turns_of(*contexts):
    turns = Calls()
    for context in contexts:
        turns.add(0, Usage(context=context), CallInfo("model"))
    return turns


def get_stuck(world, agent, times=6):
    for _ in range(times):
        agent.result(agent.call("Edit", {"file_path": "tax.py"}, words="Trying again"), 600)
        red = "Exit code 1\nE   assert 101 == 100\n1 failed in 0.1s"
        agent.result(agent.call("Bash", {"command": "pytest -k tax"}), 1200, red, failed=True)
        world.now += 1000


def watched(screen):
    return screen.app.screen.selection[1].name


def test_parallel_calls_share_a_turns_growth_by_size():
    calls = [call(0), call(1, 100), call(1, 300), call(2), call(3)]
    assert context_added(turns_of(1000, 5000, 2000), calls) == [None, 1000, 3000, None, None]


@given(st.integers(0, 10**6), st.lists(st.integers(0, 10**7), min_size=1, max_size=9))
def test_the_shares_add_up(growth, sizes):
    assert sum(context_added(turns_of(10, 10 + growth), [call(1, size) for size in sizes])) == growth


@given(st.integers(12, 200), st.text("a 漢[", max_size=150), st.sampled_from(["ok", "failed", "refused"]))
def test_a_call_keeps_to_its_line(width, text, outcome):
    assert line_width(call_line(call(12345, 1, text, outcome, text, text), 123_456, width)) == width


def test_the_pane_keeps_to_its_room(world):
    controller = world.session()
    agent = world.agent(controller, "A long name " * 9, turns=40)
    get_stuck(world, agent)
    row = world.view(controller).rows[agent.agent]
    for width in (12, 40, 56, 99, 100, 200):
        for height in range(2, 45):
            lines = agent_pane(row, width, height, (50, 100))
            assert len(lines) <= height
            assert max(map(line_width, lines)) <= width
            assert any(plain(line).startswith("  52 ✗") for line in lines)


@pytest.mark.parametrize("size", SIZES)
async def test_the_first_screen_shows_what_the_stuck_agent_is_stuck_on(world, size):
    controller = world.session()
    for number in range(30):
        world.agent(controller, f"Job {number}", turns=2, finish=True)
    world.agent(controller, "Healthy", turns=40)
    get_stuck(world, world.agent(controller, "Tax", turns=0))
    async with pane(world, size) as screen:
        assert "Tax · 1 file, 6 edits" in screen.text
        edit, test = screen.lines[-3:-1] if size[0] < 100 else [line for line in screen.lines if "│" in line][-2:]
        assert all(words in edit for words in ("11", "Edit tax.py", '"Trying', "+600"))
        assert all(words in test for words in ("12 ✗", "pytest -k tax", "assert 101 == 100"))
        assert screen.text.count("w wrap up") == 1
        await screen.press("g")
        assert "wrap up" not in screen.lines[-1]
        await screen.press("G")
        assert "ended agents · largest first" in screen.text


async def test_the_cursor_goes_to_what_needs_the_user_and_is_steady_otherwise(world):
    controller = world.session()
    async with pane(world) as screen:
        assert watched(screen) == "controller"
        first, second = world.agent(controller, "First", turns=20), world.agent(controller, "Second", turns=19)
        await screen.step()
        assert watched(screen) == "First"
        world.work(second, 2)
        await screen.step()
        assert watched(screen) == "First"
        world.work(second, 20)
        await screen.step()
        assert watched(screen) == "Second"
        get_stuck(world, first)
        await screen.step()
        assert watched(screen) == "First"
        controller.call("AskUserQuestion", {"questions": [{"question": "Which?"}]})
        world.register(controller, "waiting")
        await screen.step()
        assert screen.lines[2].startswith("? controller")
        assert watched(screen) == "controller"


def test_within_seconds_the_demo_has_one_agent_stuck_and_one_healthy(world):
    demo = Demo(str(world.claude_dir), lambda: world.now)
    assert sum(islice(demo.play(), 5)) <= 3000
    [session] = world.monitor(Target(demo.controller.session), patience=0).read_all().sessions
    stuck, healthy = session.rows[demo.stuck.agent], session.rows[demo.healthy.agent]
    assert (stuck.alerts[0].rule, len(stuck.edits)) == ("stuck", 1)
    assert (healthy.alerts[0].rule, healthy.alerts[0].is_row_only) == ("turns", True)


@pytest.mark.parametrize("turns, height, has_chart", [(3, 14, False), (7, 20, True), (30, 9, False)])
def test_the_chart_takes_only_spare_lines_and_is_no_taller_than_the_tail(world, turns, height, has_chart):
    controller = world.session()
    world.agent(controller, turns=turns)
    row = next(row for row in world.view(controller).rows.values() if row.role == "subagent")
    lines = [plain(line) for line in agent_pane(row, 80, height, ())[1:]]
    chart = [line for line in lines if line[5] in "┤│└" or "cache read" in line]
    assert bool(chart) == has_chart
    assert len(chart) <= len(lines) - len(chart) >= min(turns, height - 1)
