"""What the first screen alone tells: who is stuck and on what, who waits, and what each agent last did."""

import os

import pytest
from msgspec.structs import replace

from support import PLAN
from support.runaways import large_session, poll
from support.screens import pane
from tokwatch.core.live.choice import Target
from tokwatch.core.words import HOUR, SECOND, amount
from tokwatch.tui.text.kit.spans import line_width, plain, selection_bar
from tokwatch.tui.text.monitor import header
from tokwatch.tui.text.monitor.alerts import alert_lines
from tokwatch.tui.text.monitor.outline import TreeOptions, outline
from tokwatch.tui.text.monitor.status import status_line
from tokwatch.tui.text.monitor.table import TreeTable
from tokwatch.tui.text.monitor.tree import tree_lines


def fail(world, agent, command, times):
    for _ in range(times):
        world.work(agent)
        use = agent.call("Bash", {"command": command})
        block = {"tool_use_id": use, "type": "tool_result", "content": "assert 101 == 100", "is_error": True}
        agent.record("user", message={"role": "user", "content": [block]})


@pytest.fixture
def trouble(world):
    """One agent is stuck, one is healthy, and one has just asked for permission."""
    controller = world.session()
    fail(world, world.agent(controller, "Implement Task 7: tax"), "cd /work/shop && pytest -k tax", 7)
    healthy = world.agent(controller, "Implement Task 8: routes", turns=15)
    healthy.result(healthy.call("Bash", {"command": "pytest"}), 100)
    world.agent(controller, "Run the migration").call("Bash", {"command": "alembic upgrade head"})
    world.register(controller, "waiting", waitingFor="permission prompt")
    world.now += SECOND
    world.settle()
    return controller


def shown(snapshot, width):
    return [plain(line) for line in tree_lines(snapshot, width, TreeOptions())]


def row_of(lines, name):
    return next(line for line in lines if name in line and line[2] in "├└│")


@pytest.mark.parametrize("size", [(40, 20), (80, 24), (140, 40)])
async def test_who_waits_and_who_is_stuck_on_what(world, trouble, size):
    async with pane(world, size) as screen:
        waits, stuck = [line for line in screen.lines if line[:1] in ("?", "▲")][:2]
        assert waits.startswith("? Run the migration needs") and "permission" in waits
        assert all(part in stuck for part in ("Task 7", "stuck", "pytest -k tax"))
        assert ("w wrap up" in stuck) == (size[0] > 40)
        assert "✗ 7×" in row_of(screen.lines, "Task 7")
        assert row_of(screen.lines, "Run the migr").startswith("?")


def test_rows_keep_the_last_outcome_and_show_names_no_keys(world, trouble):
    lines = shown(world.snapshot(trouble), 100)
    assert row_of(lines, "Task 8").endswith("✓ pytest · 15 files")
    assert "✗ 7× pytest -k tax" in row_of(lines, "Task 7")
    assert "needs permission" in row_of(lines, "Run the migration")
    assert "wrap up" not in "\n".join(lines)


def test_a_stuck_agent_is_told_and_notifies_once(world, trouble):
    lines = [plain(line) for line in alert_lines(world.snapshot(trouble, turns=4), 140, 5)]
    [line] = [line for line in lines if "Task 7" in line]
    assert "is stuck" in line and "turn 15" not in line
    [row] = [row for row in world.view(trouble, turns=4).alarming if "Task 7" in row.name]
    assert [alert.rule for alert in row.alerts if alert.interrupts] == ["stuck"]


def test_the_status_line_leads_with_what_needs_the_user(world, trouble):
    session = world.view(trouble)
    assert plain(status_line(session, 40)) == "? Run the migration needs permission +1"
    assert "stuck ×7: pytest -k tax" in plain(status_line(session, 80))


def test_every_width_is_kept_and_the_bar_fills_it(world, trouble):
    snapshot = world.snapshot(trouble)
    for width in range(20, 200):
        table = TreeTable(snapshot, width)
        for entry in outline(snapshot.sessions, TreeOptions()):
            bar = selection_bar(table.line(entry), width)
            assert line_width(bar) == width and all("selected" in style for _, style in bar)
        lines = [*header.title_lines(snapshot, width), *alert_lines(snapshot, width, 2)]
        assert max(map(line_width, [*lines, status_line(snapshot.sessions[0], width)])) <= width


def test_a_long_name_is_whole_where_there_is_room(world):
    controller, name = world.session(), "Find every caller of the old payment client and list its arguments"
    world.agent(controller, name)
    assert row_of(shown(world.snapshot(controller), 180), name)


def test_a_huge_controller_does_not_flatten_the_sparklines(world):
    controller = world.session()
    world.work(controller, 10, growth=90_000)
    world.agent(controller, "Small", turns=16, growth=4000)
    assert len(set(row_of(shown(world.snapshot(controller), 100), "Small")) & set("▁▂▃▄▅▆▇█")) >= 5


def test_a_finished_outlier_outlasts_small_recent_agents(world):
    controller = world.session()
    big = world.agent(controller, "Big", turns=70, finish=True)
    for number in range(12):
        world.agent(controller, f"Small {number}", turns=2, finish=True)
    entries = outline(world.snapshot(controller).sessions, TreeOptions(), room=5)
    assert len(entries) == 5 and big.agent in [entry.key[1] for entry in entries]


def test_the_title_keeps_the_progress_at_40_columns(world):
    controller = world.session()
    controller.title("A title that is far too long for the pane")
    world.skill(controller, PLAN)
    for task in (1, 2, 3):
        world.agent(controller, f"Implement Task {task}", turns=2, finish=task < 3)
    assert "2 tasks done" in shown(world.snapshot(controller), 40)[0]


def test_advice_is_quiet_once_a_session_is_long_over(world):
    controller = world.session(live=False)
    world.work(controller, 10, growth=40_000)
    controller.call()
    assert plain(header.advice_line(world.snapshot(controller), 80)).startswith("↻ /clear now: ")
    world.now += 2 * HOUR
    assert not header.advice_line(world.snapshot(controller), 80)


@pytest.mark.parametrize("width", [40, 100])
def test_each_of_several_sessions_has_its_whole_total_and_rate(world, width):
    world.agent(world.session(), turns=9)
    world.agent(world.session("/work/blog", pid=os.getppid()), turns=3)
    snapshot = world.monitor(Target(every_live=True), patience=0).read_all()
    assert len(snapshot.sessions) == 2
    for session in snapshot.sessions:
        [line] = [line for line in shown(snapshot, width) if line.startswith(f"{session.project} ·")]
        assert amount(session.totals.tokens) in line and line.endswith(f"{amount(session.burn)}/min")


async def test_tab_reaches_a_failed_agent_that_is_folded(world):
    controller = world.session()
    world.agent(controller, "Fine", turns=2, finish=True)
    message = {"model": "<synthetic>", "content": [{"type": "text", "text": "API Error: 529 Overloaded"}]}
    world.agent(controller, "Broken").record("assistant", message=message, isApiErrorMessage=True)
    for number in range(20):
        world.agent(controller, f"Busy {number}")
    async with pane(world, (80, 20)) as screen:
        await screen.press("tab")
        assert screen.selected == "Broken"


@pytest.mark.parametrize("has_guard", [True, False])
async def test_keys_that_end_an_agent_are_offered_only_where_they_work(world, has_guard):
    controller = world.session()
    fail(world, world.agent(controller, "Tax"), "pytest", 5)
    async with pane(world) as screen:
        snapshot = screen.app.snapshot
        [session] = snapshot.sessions
        session = session._replace(traits=replace(session.traits, has_guard=has_guard))
        screen.app.show_snapshot(snapshot._replace(sessions=(session,)), [])
        for keys in ((), ("enter",), ("i",)):
            await screen.press(*keys)
            assert ("wrap up" in screen.text) == has_guard, screen.text
        assert "To stop it in" in screen.text


def crash(agent):
    message = {"model": "<synthetic>", "content": [{"type": "text", "text": "API Error: 529 Overloaded"}]}
    agent.record("assistant", message=message, isApiErrorMessage=True)


@pytest.mark.parametrize("keys", [("d",), ("enter", "escape")])
async def test_a_failure_follows_live_trouble_and_leaves_once_seen(world, keys):
    controller = world.session()
    crash(world.agent(controller, "Broken"))
    fail(world, stuck := world.agent(controller, "Tax"), "pytest", 5)
    async with pane(world) as screen:
        assert ([line[0] for line in screen.lines[2:4]], screen.selected) == (["▲", "✗"], "Tax")
        stuck.finish(controller)
        await screen.step()
        assert "✗ Broken failed" in screen.text and screen.selected == "Broken"
        await screen.press(*keys)
        await screen.step()
        assert "Nothing needs you" in screen.text and screen.row("Broken").startswith("✗")
        assert (screen.selected, screen.app._terminal_title) == ("controller", "tokwatch")
    assert "Broken" not in plain(status_line(world.view(controller), 100))


def test_a_runaway_is_past_once_the_controller_rests(world):
    controller = large_session(world)
    poll(world, controller, 80)
    assert not world.view(controller).alarming[0].is_past
    controller.call()
    [line] = map(plain, alert_lines(world.snapshot(controller), 160, 2))
    assert line.startswith("■ controller was polling") and line.endswith("d dismiss")


def test_a_failed_agent_never_folds_under_a_tick(world):
    controller = world.session()
    crash(world.agent(controller, "Broken"))
    for number in range(5):
        world.agent(controller, f"Fine {number}", turns=2, finish=True)
    snapshot = world.snapshot(controller)
    assert plain(TreeTable(snapshot, 80).line(outline(snapshot.sessions, TreeOptions(), room=2)[-1])).startswith(
        "✗ └ 6 ended"
    )


def test_a_swarm_can_be_told_apart_at_40_columns(world):
    controller = world.session()
    for number in range(24):
        world.agent(controller, f"Research the pricing of vendor {number // 2} in {'Asia' if number % 2 else 'Europe'}")
    assert len({line[:22] for line in shown(world.snapshot(controller), 40) if line[2:3] in ("├", "└")}) == 24


def test_columns_depend_on_the_width_alone(world):
    controller = world.session()
    before = world.snapshot(controller)
    world.agent(controller, "Find every caller of the old payment client and list its arguments")
    after = world.snapshot(controller)
    for width in range(40, 200):
        assert plain(TreeTable(before, width).titles()).split() == plain(TreeTable(after, width).titles()).split()
