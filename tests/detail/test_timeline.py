"""The session by the clock, and the list of sessions."""

import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from support import START, recording
from support.screens import pane
from tokwatch.core.costs.prices import Prices
from tokwatch.core.detail.timeline import Axis, Timeline
from tokwatch.core.live.choice import Target
from tokwatch.core.settings import Thresholds
from tokwatch.core.words import HOUR, MINUTE, SECOND, amount
from tokwatch.tui.text.kit.spans import line_width, plain
from tokwatch.tui.text.monitor.table import cost_cell
from tokwatch.tui.text.pages.timeline import timeline_page


def timeline(world, controller, **limits):
    return Timeline([world.view(controller, **limits)], world.now, Thresholds(**limits), Prices())


def drawn(world, controller, width=80, height=23):
    page = timeline_page(timeline(world, controller), world.now, width, height)
    assert all(line_width(line) <= width for line in page.lines)
    return [plain(line) for line in page.lines]


def fail(world, agent, times):
    """Returns when each run failed."""
    failed = []
    for _ in range(times):
        world.work(agent)
        world.now += SECOND
        agent.result(
            agent.call("Bash", {"command": "pytest -k tax"}), 10, "FAILED test_tax.py::test_half\n1 failed in 0.1s"
        )
        failed.append(world.now)
    return failed


@given(st.lists(st.sampled_from([0, 1, SECOND, MINUTE, 11 * MINUTE, 9 * HOUR]), min_size=1), st.integers(1, 200))
def test_the_axis_fits_and_has_a_cell_for_every_time(pauses, room):
    times = [START + sum(pauses[: index + 1]) for index in range(len(pauses))]
    axis = Axis(times, room)
    assert len(axis.cells) <= room
    for time in times:
        cell = axis.cells[axis.column(time)]
        assert cell.start <= time < cell.stop and not cell.is_break


def test_an_alert_is_logged_when_it_became_true(world):
    controller = world.session()
    agent = world.agent(controller, "Long", turns=50)
    fiftieth = world.now
    world.now += HOUR
    world.work(agent, 5)
    [moment] = timeline(world, controller).log
    assert (moment.time, moment.text) == (fiftieth, "reached turn 50")


@pytest.mark.parametrize("runs", [7, 40])
def test_stuck_is_logged_at_the_fifth_failure(world, runs):
    controller = world.session()
    failed = fail(world, world.agent(controller, "Tax"), runs)
    [moment] = [moment for moment in timeline(world, controller).log if moment.rule == "stuck"]
    assert moment.time == failed[4]
    assert "Needs you" in "\n".join(drawn(world, controller, 40, 19)[:19])


def test_the_peak_is_the_busiest_minute(world):
    controller = world.session()
    world.work(controller, 2)
    quiet = world.view(controller).totals.tokens
    world.now += 5 * MINUTE
    world.work(controller, 20)
    spending = timeline(world, controller).spending
    assert (spending.peak, spending.peak_time) == (world.view(controller).totals.tokens - quiet, world.now)


def test_a_night_takes_one_cell(world):
    controller = world.session()
    world.agent(controller, "Evening", turns=40, finish=True)
    world.now += 9 * HOUR
    world.agent(controller, "Morning", turns=40, finish=True)
    lines = drawn(world, controller, 40)
    for lane in lines[3:5]:
        assert lane.count("━") >= 8 and lane.count("┊") == 1
    assert "┊ idle 9h" in "\n".join(lines)


@pytest.mark.parametrize("width", [12, 40, 80, 140])
def test_the_big_keep_their_lanes_and_lead_the_log(world, width):
    controller = world.session()
    world.agent(controller, "Big", turns=60, finish=True)
    for number in range(40):
        world.agent(controller, f"Small {number}", turns=2, finish=True)
    lines = drawn(world, controller, width)
    assert lines[3].startswith("✓ Big")
    if width >= 40:
        assert sum(line.startswith("+ ") and " more " in line for line in lines) == 1
        log = next(number for number, line in enumerate(lines[:23]) if line.startswith("What stands out"))
        assert "Big" in lines[log + 1]
        assert sum("Small" in line for line in lines[log:]) == 40


async def test_the_timeline_is_live_opens_an_agent_and_closes(world):
    controller = world.session()
    world.agent(controller, "First job", turns=3, finish=True)
    async with pane(world) as screen:
        await screen.press("c")
        timeline_screen, opened = screen.app.screen, []
        await screen.press("j", "j")
        world.agent(controller, "Second job", turns=3, finish=True)
        await screen.step()
        assert "Second job finished" in screen.text
        screen.app.open_feed = lambda session, agent: opened.append(screen.app.session(session).rows[agent].name)
        await screen.press("enter")
        assert opened == ["First job"]
        await screen.press("c")
        assert timeline_screen not in screen.app.screen_stack


def logged(screen):
    """The log's lines, oldest first."""
    return [line for line in reversed(screen.lines) if line[:2].isdigit()]


async def test_alerts_that_cleared_before_the_monitor_opened_are_logged(world, time_zone):
    time_zone("UTC0")
    controller = world.session()
    agent = world.agent(controller, "Tax")
    for failures in (6, 4, 5):
        fail(world, agent, failures)
        agent.result(agent.call("Bash", {"command": "pytest -k tax"}), 10, "3 passed")
        world.work(agent, 60, growth=10)
    for _ in range(9):
        agent.result(agent.call("Read", {"file_path": "tax.py"}), 10)
    world.work(agent, 60, growth=10)
    for wait in (29 * SECOND, 3 * MINUTE):
        question = agent.call("AskUserQuestion")
        world.now += wait
        agent.result(question, 10)
    async with pane(world) as screen:
        await screen.press("c")
        assert [line.partition(" (")[0] for line in logged(screen) if "turn" not in line] == [
            "12:00 ▲ Tax was stuck: pytest -k tax failed the same way 6 times",
            "12:02 ▲ Tax was stuck: pytest -k tax failed the same way 5 times",
            "12:03 ▲ Tax made the same call 9 times with no edit between: Read tax.py",
            "12:05 ? Tax waited 3m for your answer",
        ]
        assert "Needs you" not in screen.text
        assert "▒" not in next(line for line in screen.lines if line[2:].startswith("Tax"))[20:]


async def test_an_alert_is_logged_once_while_it_holds_and_after(world):
    controller = world.session()
    agent = world.agent(controller, "Tax")
    fail(world, agent, 6)
    async with pane(world) as screen:
        await screen.press("c")
        [holding] = logged(screen)
        world.now += SECOND
        agent.result(agent.call("Bash", {"command": "pytest -k tax"}), 10, "3 passed")
        await screen.step()
        assert logged(screen) == [holding.replace("is stuck", "was stuck")]


async def test_a_permission_prompt_and_a_stall_stay_in_the_log(world):
    controller = world.session()
    agent = world.agent(controller, "Tax")
    use = agent.call("Bash", {"command": "make migrate"})
    world.register(controller, "waiting", waitingFor="permission prompt")
    async with pane(world) as screen:
        world.now += 2 * MINUTE
        await screen.step()
        agent.result(use, 10)
        world.register(controller)
        await screen.step()
        world.now += 7 * MINUTE
        await screen.step()
        world.work(agent)
        await screen.step()
        await screen.press("c")
        assert [line[6:] for line in logged(screen)] == [
            "? Tax waited 2m for your permission",
            "▲ Tax was silent for 7m",
        ]


async def test_the_recording_has_one_stuck_agent_in_its_log(world):
    recording("stuck-or-working", world.claude_dir)
    [session] = (world.claude_dir / "projects").glob("*/*.jsonl")
    world.now += 30 * 24 * HOUR
    async with pane(world, (160, 40), target=Target(session.stem)) as screen:
        await screen.press("c")
        assert sum("stuck:" in line for line in screen.lines) == 1


async def test_the_list_has_figures_needs_and_a_filter(world):
    old = world.session("/work/old", live=False)
    world.agent(old, "Old job", turns=9, finish=True)
    old.exit()
    other = world.session("/work/other", pid=os.getppid())
    agent = world.agent(other, "Tax")
    world.session()
    async with pane(world, size=(120, 24)) as screen:
        await screen.press("l")

        def row(project):
            return next(line for line in screen.lines if line[2:].startswith(project))

        totals = world.view(old).totals
        assert {amount(totals.tokens), cost_cell(totals)} <= set(row("old").split())
        assert row("other").startswith("●")
        fail(world, agent, 6)
        screen.app.screen.refresh_live_rows()
        await screen.settle()
        assert row("other").startswith("▲") and "stuck" in row("other")
        await screen.press("slash", *old.session[:8], "enter")
        assert screen.lines[0].startswith("1 of 3 sessions")
        await screen.press("enter")
        assert "Old job" in screen.text
