"""What needs the user in the live sessions that are not on show."""

import os
import shutil
import subprocess
import tempfile

import pytest

from support import settled
from support.limits import Account
from support.screens import pane
from tokwatch.core.assess.elsewhere import last_question
from tokwatch.core.assess.episodes import AlertAnnouncer
from tokwatch.core.guard.holds import Hold, put_hold
from tokwatch.core.live.choice import Target
from tokwatch.core.model.clients import ClientProcess
from tokwatch.core.words import HOUR, MINUTE
from tokwatch.tui.app.going_there import go_to_client

OTHER_PID = os.getppid()


@pytest.fixture
def shop(world):
    return world.session()


@pytest.fixture
def billing(world, shop):
    return world.session("/work/billing", pid=OTHER_PID)


def ask_permission(world, controller):
    controller.call("Bash", {"command": "make migrate"})
    world.register(controller, "waiting", OTHER_PID, waitingFor="permission prompt")


def needs(monitor):
    return [(other.project, other.row.name, other.row.alerts[0].rule) for other in settled(monitor).elsewhere]


def test_a_wait_shows_after_the_first_frame_and_leaves_when_it_is_answered(world, shop, billing):
    ask_permission(world, billing)
    monitor = world.monitor(Target(shop.session))
    assert monitor.step().elsewhere == ()
    assert needs(monitor) == [("billing", "controller", "waiting")]
    world.register(billing, "busy", OTHER_PID)
    assert needs(monitor) == []


def test_a_runaway_and_a_hold_show_but_a_long_healthy_agent_does_not(world, billing):
    agent, monitor = world.agent(billing, "Migrate", turns=200), world.monitor()
    assert needs(monitor) == []
    for _ in range(12):
        agent.result(agent.call("Bash", {"command": "make test"}), 2000)
    assert needs(monitor) == [("billing", "Migrate", "loop")]
    put_hold(billing.session, Hold("1", str(world.claude_dir), "asking", "loop", (agent.agent,), "a loop", world.now))
    assert needs(monitor) == [("billing", "Migrate", "held")]
    world.end_client(billing, OTHER_PID)
    assert needs(monitor) == []


def test_a_closing_question_shows_for_an_hour_or_until_the_reply(world, billing):
    billing.call(words="Done. " * 200 + "\n\nShall I drop the old table?")
    monitor = world.monitor()
    assert settled(monitor).elsewhere[0].message == "asks (0s): Shall I drop the old table?"
    billing.say("Yes.")
    assert needs(monitor) == []
    billing.call(words="And the index?")
    assert needs(monitor) == [("billing", "controller", "question")]
    world.now += HOUR
    assert needs(monitor) == []


@pytest.mark.parametrize(
    "reply, question",
    [
        ("All pass. **Merge into v1.2 now?**", "Merge into v1.2 now?"),
        ("Want the docs too? Otherwise I am done.", "Want the docs too?"),
        ("Which one?\n\n1. Merge\n2. Open a pull request", "Which one?"),
        ("Why did it fail? A typo.\n\nIt is fixed.", ""),
        ("See https://example.com/?page=2 and `a?.b`.", ""),
        ("Git shows ?? for it, after `fmt ? a : b`.", ""),
        ("", ""),
    ],
)
def test_the_question_of_a_reply(reply, question):
    assert last_question(reply) == question


def test_a_wait_from_before_the_watch_is_not_announced(world, billing):
    ask_permission(world, billing)
    world.now += 5 * MINUTE
    monitor, announcer = world.monitor(), AlertAnnouncer()
    snapshots = [monitor.step(), settled(monitor), settled(monitor)]
    assert snapshots[-1].elsewhere[0].row.alerts[0].interrupts
    assert [announcer.off_screen_notices(each) for each in snapshots] == [[], [], []]


@pytest.mark.parametrize("second_shows_it", [False, True])
async def test_two_monitors_ring_once_and_n_shows_the_session(world, billing, second_shows_it):
    rung, target = [], Target(billing.session) if second_shows_it else None
    async with pane(world) as first, pane(world, target=target) as second:
        for screen in (first, second):
            screen.app.write_to_terminal = lambda text: rung.append(text) if "migrate" in text else None
        ask_permission(world, billing)
        await first.step()
        assert (rung, "? billing: needs your permission" in first.text) == ([], True)
        world.now += 5 * MINUTE
        await first.step()
        await second.step()
        assert ["billing: " in text for text in rung] == [True]
        await first.press("n")
        assert first.lines[0].startswith("billing")


def test_show_lists_it(world, cli, shop, billing):
    assert cli.json("show", shop.session)["elsewhere"] == []
    ask_permission(world, billing)
    [entry] = cli.json("show", shop.session)["elsewhere"]
    assert entry.pop("message").endswith("make migrate")
    assert entry == {"session_id": billing.session, "project": "billing", "agent": "controller", "rule": "waiting"}


@pytest.mark.usefixtures("world_clock")
def test_a_limit_marks_the_spender_in_another_session(world, cli, shop, billing):
    account, agent = Account(world, cli), world.agent(billing, "Heavy")
    account.tell(billing, 30)
    account.spend(billing, agent, [35, 40, 45])
    world.work(shop)
    monitor = world.monitor()
    assert needs(monitor) == [("billing", "Heavy", "limit")]
    assert monitor.step().sessions[0].alarming == []
    assert [name for name, _ in account.alerts(shop)] == ["controller"]


async def test_the_timeline_covers_every_session_and_the_run(world):
    first = world.session(live=False)
    world.agent(first, "Early job", turns=3, finish=True)
    world.now += MINUTE
    second = first.clear()
    world.settle()
    world.register(second)
    world.agent(second, "Late job")
    world.agent(world.session("/work/billing", pid=OTHER_PID), "Other job")
    async with pane(world, (100, 35), target=Target(every_live=True)) as screen:
        await screen.press("c")
        assert screen.lines[0].startswith("3 sessions by the clock")
        for name in ("shop 1", "Early job finished", "shop 2", "Late job", "billing", "Other job"):
            assert name in screen.text


@pytest.mark.skipif(not shutil.which("tmux"), reason="needs tmux")
def test_going_to_a_client_selects_its_pane_or_says_where_it_runs(world, shop, monkeypatch):
    def tmux(*words):
        return subprocess.run(["tmux", "-f", os.devnull, *words], capture_output=True, text=True).stdout.strip()

    def go(pid):
        return go_to_client(world.view(shop)._replace(client=ClientProcess("", shop.session, True, pid=pid)))

    with tempfile.TemporaryDirectory() as folder:  # a socket's path must be short
        monkeypatch.setenv("TMUX_TMPDIR", folder)
        monkeypatch.delenv("TMUX", raising=False)
        assert go(os.getpid()).startswith(f"Claude Code runs in /work/shop, as process {os.getpid()}")
        try:
            pid = tmux("new-session", "-d", "-s", "my work", "-P", "-F", "#{pane_pid}", "cat")
            tmux("new-window", "cat")
            assert go(int(pid)) == "Claude Code runs in the tmux pane my work:0.0"
            assert tmux("display-message", "-p", "#{pane_pid}") == pid
        finally:
            tmux("kill-server")


async def test_all_is_not_called_calm_until_the_session_that_was_left_has_been_read(world, shop, billing):
    ask_permission(world, billing)
    async with pane(world, target=Target(billing.session)) as screen:
        monitor = screen.feed.monitor
        monitor.follow(shop.session)
        screen.app.show_snapshot(monitor.step(), [])
        await screen.settle()
        assert "No alerts so far" in screen.text
        await screen.step()
        assert "? billing: needs your permission" in screen.text
