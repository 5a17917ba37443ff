"""A subscription's limits on the screen, in `show` and in the status line."""

import io
from contextlib import redirect_stderr, redirect_stdout

import pytest

from support.limits import Account
from support.screens import pane
from tokwatch.core.words import MINUTE, SECOND
from tokwatch.tui.text.kit.spans import plain
from tokwatch.tui.text.monitor.status import status_line

pytestmark = pytest.mark.usefixtures("world_clock")


@pytest.fixture
def account(world, cli, time_zone):
    time_zone("UTC0")
    return Account(world, cli)


@pytest.fixture
def filling(world, account):
    controller = world.session()
    agent = world.agent(controller, "Heavy")
    account.tell(controller, 30, week=41)
    account.spend(controller, agent, [31, 32, 37, 42, 47])
    return controller, agent


@pytest.mark.parametrize("width", [40, 80, 140])
async def test_the_gauge_and_the_heavy_agent_survive(world, account, filling, width, monkeypatch):
    async with pane(world, (width, 24)) as screen:
        await screen.step()
        assert screen.text.count("12:20") == 1
        line = " ".join(screen.lines[1:4])
        assert all(part in line for part in ("12:20", "Heavy", "w wrap up"))
        assert "↻" not in screen.text
        if width >= 80:
            assert "week 41%" in screen.text
            assert "≈17%" in screen.row("Heavy")
    monkeypatch.setenv("COLUMNS", str(width))
    monkeypatch.setenv("NO_COLOR", "1")
    status = account.tell(filling[0], 47)
    assert status.startswith("▲ 5h ") and ": Heavy" in status
    assert (status.count("5h"), status.count("12:20")) == (1, 1)
    assert "needed" not in status
    assert len(status.strip()) <= width - 4


@pytest.mark.parametrize("width", [40, 60, 80, 140, 200])
@pytest.mark.parametrize("used, week", [(92, 41), (100, 41), (47, 95), (47, 100)])
def test_the_status_line_tells_a_limit_once(world, account, filling, monkeypatch, width, used, week):
    monkeypatch.setenv("COLUMNS", str(width))
    monkeypatch.setenv("NO_COLOR", "1")
    world.now += MINUTE
    status = account.tell(filling[0], used, week=week).strip()
    assert status.startswith("▲") and len(status) <= width - 4
    assert status.count("5h") <= 1 and status.count("week") <= 1
    assert "limit reached" not in status and "needed" not in status
    if week == 100:
        assert status.startswith("▲ week used up")


async def test_a_subscribers_names_are_not_cut_for_a_sparkline(world, account):
    controller = world.session()
    agent = world.agent(controller, "Implement Task 7: tax")
    account.tell(controller, 30)
    account.spend(controller, agent, [31, 32])
    async with pane(world, (80, 24)) as screen:
        await screen.step()
        assert any("└ Implement Task 7: tax" in line and "≈2%" in line for line in screen.lines), screen.text


async def test_a_narrow_alert_keeps_the_heavy_agents_project_and_task(world, account):
    blog = world.session("/work/blog", live=False)
    agent = world.agent(blog, "Implement Task 12: checkout")
    account.tell(blog, 30)
    account.spend(blog, agent, [35, 40, 45])
    shop = world.session()
    world.work(shop)
    async with pane(world, (40, 20)) as screen:
        await screen.step()
        line = " ".join(screen.lines[1:4])
        assert all(part in line for part in ("blog: 5h full", "Implement Task 12", "o go there")), line
    assert "blog: Implement Task 12" in account.tell(shop, 45)


def test_an_old_reading_has_its_age(world, account, filling, cli, monkeypatch):
    monkeypatch.setenv("COLUMNS", "40")
    world.now += 25 * MINUTE
    assert "5h 47% (25m ago)" in cli("show", filling[0].session)
    assert "5h 47% (25m ago)" in account.tell(filling[0], 47)


async def test_the_advice_page_accounts_for_the_whole_window(world, account, filling):
    world.now += MINUTE
    account.tell(filling[0], 60)
    async with pane(world, (80, 60)) as screen:
        await screen.step()
        await screen.press("a")
        rows = {" ".join(line.split()) for line in screen.lines}
        assert {"This session ≈17%", "Heavy ≈17%", "Elsewhere ≈13%", "Before the first reading 30%"} <= rows
        await screen.press("escape", "l")
        assert "≈17%" in screen.text


async def test_folded_rows_sum_their_points_until_the_window_resets(world, account):
    controller = world.session()
    agents = [world.agent(controller, f"Job {number}") for number in range(20)]
    account.tell(controller, 10)
    for agent in agents:
        world.work(agent)
        agent.finish(controller)
    world.now += SECOND
    account.tell(controller, 10)
    async with pane(world, (80, 20)) as screen:
        await screen.step()
        assert "≈" not in screen.row("finished")
        world.now += SECOND
        with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):  # the app has taken both
            account.tell(controller, 30)
        await screen.step()
        assert "≈" in screen.row("finished")
        world.now = account.resets + MINUTE
        await screen.step()
        assert "5H" not in screen.text


@pytest.mark.parametrize("width", [40, 140])
@pytest.mark.parametrize("refused", [1, 2])
async def test_a_reached_limit_shows_its_reset_once(world, account, filling, cli, width, refused):
    quota = {"status": "rejected", "rateLimitType": "five_hour", "resetsAt": account.resets // SECOND}
    message = {"model": "<synthetic>", "content": [{"type": "text", "text": "You've hit your 5-hour limit"}]}
    world.now += SECOND
    for writer in filling[-refused:]:
        writer.record("assistant", message=message, isApiErrorMessage=True, quotaLimits=quota)
    world.register(filling[0], "idle")
    world.now += MINUTE
    async with pane(world, (width, 24)) as screen:
        await screen.step()
        assert screen.text.count("resets 14:00") == screen.text.count("limit") == 1, screen.text
    assert cli("show", filling[0].session).count("resets 14:00") == 1


async def test_the_advice_follows_a_refusal_at_once(world, account, filling):
    quota = {"status": "rejected", "rateLimitType": "five_hour", "resetsAt": account.resets // SECOND}
    message = {"model": "<synthetic>", "content": [{"type": "text", "text": "You've hit your 5-hour limit"}]}
    for writer in filling:
        world.now += SECOND
        writer.record("assistant", message=message, isApiErrorMessage=True, quotaLimits=quota)
    world.register(filling[0], "idle")
    async with pane(world, (140, 24)) as screen:
        await screen.step()
        await screen.press("a")
        assert "resume this session afterwards; the cache" in screen.text


async def test_a_limit_that_has_reset_is_told_in_the_past(world, account, filling, cli):
    quota = {"status": "rejected", "rateLimitType": "five_hour", "resetsAt": account.resets // SECOND}
    message = {"model": "<synthetic>", "content": [{"type": "text", "text": "You've hit your 5-hour limit"}]}
    for writer in filling:
        world.now += SECOND
        writer.record("assistant", message=message, isApiErrorMessage=True, quotaLimits=quota)
    world.register(filling[0], "idle")
    async with pane(world, (160, 24)) as screen:
        world.now = account.resets + MINUTE
        await screen.step()
        assert "failed 1h ago: 5-hour limit, reset 14:00" in screen.row("Heavy") and "resets 14:00" not in screen.text
        assert "reset 14:00: resume this session; the cache is cold" in screen.text
        await screen.press("c")
        assert "Heavy failed: 5-hour limit, reset 14:00" in screen.text and "resets 14:00" not in screen.text
    assert "resets 14:00" not in cli("show", filling[0].session)
    view = world.view(filling[0], failed=False)
    lines = [plain(status_line(view, width)) for width in range(20, 120)]
    assert all("reset" in line for line in lines if "limit reached" in line)
