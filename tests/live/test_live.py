"""The monitor follows whatever happens, without a restart. No test here sends file events unless it says so."""

import json
import os
import queue
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest

from support import START, append, carry_over, counts, reply_line, settled
from tokwatch.core.live import reading, runner
from tokwatch.core.live.choice import Target
from tokwatch.core.live.runner import Runner
from tokwatch.core.projects import project_name
from tokwatch.core.sources.claude import layout
from tokwatch.core.sources.processes import is_running, pids_named
from tokwatch.core.words import DAY, MINUTE, SECOND, wall_clock

OTHER_PID = os.getppid()


def rows(monitor):
    [session] = settled(monitor).sessions
    return {row.name: (row.state, len(row.turns)) for row in session.rows.values()}


def watched(monitor):
    return [session.id for session in settled(monitor).sessions]


def dead_pid():
    with subprocess.Popen([sys.executable, "-c", ""]) as process:
        return process.pid


def test_from_no_config_folder_to_a_finished_agent(world):
    monitor = world.monitor()
    assert watched(monitor) == []
    controller = world.session()
    assert rows(monitor) == {"controller": ("running", 0)}
    agent = world.agent(controller, turns=2)
    controller.call()
    assert rows(monitor) == {"controller": ("idle", 2), "Helper": ("running", 2)}
    assert settled(monitor).sessions[0].live
    agent.finish(controller)
    assert rows(monitor)["Helper"] == ("done", 3)


def test_a_half_written_line_waits(world):
    controller, monitor = world.session(), world.monitor()
    for piece, turns in ((reply_line()[:150], 0), (reply_line()[150:], 1)):
        append(controller, piece)
        assert rows(monitor)["controller"][1] == turns
        assert monitor.step().damaged_lines == 0


def test_files_truncated_replaced_and_deleted(world):
    controller, monitor = world.session(), world.monitor()
    agent = world.agent(controller, turns=5)
    append(agent, reply_line()[:40])
    assert rows(monitor)["Helper"][1] == 5
    Path(agent.path).write_bytes(reply_line("msg_a"))
    assert rows(monitor)["Helper"][1] == 1
    Path(agent.path).write_bytes(b"".join(reply_line(f"msg_{n}") for n in range(40)))
    assert rows(monitor)["Helper"][1] == 40
    shutil.rmtree(os.path.dirname(agent.path))
    assert list(rows(monitor)) == ["controller"]


def test_the_config_folder_is_removed_and_made_again(world):
    first, monitor = world.session(), world.monitor()
    world.work(first, 2)
    assert rows(monitor)["controller"][1] == 2
    shutil.rmtree(world.claude_dir)
    assert not any(session.live or session.totals.calls for session in settled(monitor).sessions)
    second = world.session()
    assert watched(monitor) == [second.session]


@pytest.mark.parametrize("by_path", [False, True])
def test_a_session_moves_into_a_worktree(world, by_path):
    controller = world.session()
    monitor = world.monitor(Target(controller.session), file=controller.path) if by_path else world.monitor()
    agent = world.agent(controller, turns=2)
    settled(monitor)
    old = os.path.dirname(controller.path)
    new = f"{old}--claude-worktrees-fix"
    os.mkdir(new)
    for name in os.listdir(old):
        shutil.move(os.path.join(old, name), new)
    controller.path, agent.path = controller.path.replace(old, new), agent.path.replace(old, new)
    world.work(agent)
    assert rows(monitor) == {"controller": ("running", 1), "Helper": ("running", 3)}


@pytest.mark.parametrize("pinned", [False, True])
def test_clear_is_followed_with_an_agent_still_running(world, pinned):
    controller = world.session(context=300_000)
    monitor = world.monitor(Target(controller.session) if pinned else None)
    agent = world.agent(controller, turns=3)
    settled(monitor)
    successor = controller.clear()
    carry_over(agent, successor)
    world.register(successor)
    world.work(agent, 2)
    world.work(successor)
    world.settle()
    [session] = settled(monitor).sessions
    assert (session.id, len(session.rows[agent.agent].turns), session.totals.calls) == (successor.session, 5, 3)
    assert "/clear cut each turn from 300k to 24k" in session.advice.message


def test_a_killed_client_stops_its_agents(world):
    with subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE) as client:
        controller, monitor = world.session(pid=client.pid), world.monitor()
        world.agent(controller)
        assert rows(monitor)["Helper"][0] == "running"
        client.kill()
    assert rows(monitor) == {"controller": ("stopped", 1), "Helper": ("stopped", 1)}


@pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")
def test_a_pid_that_another_process_has_taken_is_not_the_client(world):
    controller = world.session()
    world.register(controller, procStart="1")
    assert not world.view(controller).live


@pytest.mark.parametrize("registered", [False, True])
@pytest.mark.parametrize(
    "quiet, exited, live", [(10 * MINUTE, False, True), (10 * MINUTE + 1, False, False), (0, True, False)]
)
def test_where_the_registry_cannot_tell_the_files_decide(world, registered, quiet, exited, live):
    controller = world.session(live=False)
    if registered:
        world.register(controller, pid=dead_pid(), pidDomain="linux::pid:[1]")
    if exited:
        controller.exit()
    world.settle()
    world.now += quiet
    assert world.view(controller).live == live


def test_a_torn_registry_entry_does_not_end_the_session(world):
    world.session()
    world.settle()
    world.now += DAY
    monitor = world.monitor()
    settled(monitor)
    (world.claude_dir / "sessions" / f"{os.getpid()}.json").write_text('{"pid": 1')
    assert settled(monitor).sessions[0].live


@pytest.mark.parametrize("status, ending", [("completed", "done"), ("failed", "failed"), ("killed", "stopped")])
def test_the_newest_evidence_wins(world, status, ending):
    controller, monitor = world.session(), world.monitor()
    agent = world.agent(controller)
    agent.note(finished=True)
    controller.notify_agent_ended(agent, status)
    assert rows(monitor)["Helper"][0] == ending
    world.work(agent)
    assert rows(monitor)["Helper"] == ("running", 2)


def test_a_permission_prompt_shows_on_the_agent_that_asks(world):
    controller = world.session()
    agent = world.agent(controller)
    agent.call("Bash", {"command": "rm x"})
    world.register(controller, "waiting", waitingFor="permission prompt")
    row = world.view(controller).rows[agent.agent]
    assert (row.state, row.doing) == ("waiting", "permission prompt")


def test_parents_that_form_a_circle_hang_from_the_controller(world, cli):
    controller = world.session()
    one, other, itself = (world.agent(controller, name) for name in ("One", "Other", "Itself"))
    for agent, parent in ((one, other), (other, one), (itself, itself)):
        agent.note(parentAgentId=parent.agent)
    assert all(name in cli("show") for name in ("One", "Other", "Itself"))


def test_the_choice_of_session(world):
    def choice(cwd):
        snapshot = settled(world.monitor(Target(cwd=cwd)))
        return snapshot.sessions[0].id, snapshot.reason

    old = world.session("/work/old", live=False)
    old.exit()
    assert choice("/work/shop") == (old.session, "newest on disk")
    lookalike = world.session("/work-shop", pid=OTHER_PID)
    assert choice("/work/shop") == (lookalike.session, "newest live")
    own = world.session("/work/shop/.claude/worktrees/fix")
    os.utime(own.path, (1, 1))
    assert choice("/work/shop") == (own.session, "live here")
    assert choice("/work/shop/src/api") == (own.session, "live above")


@pytest.mark.parametrize("pinned", [False, True])
def test_a_new_session_is_taken_up_only_once_this_one_has_ended(world, pinned):
    first = world.session()
    monitor = world.monitor(Target(first.session) if pinned else None)
    settled(monitor)
    monitor.step()  # other sessions are looked at only after the first frame
    second = world.session(pid=OTHER_PID)
    assert watched(monitor) == [first.session]
    world.end_client(first)
    assert watched(monitor) == [first.session if pinned else second.session]


def test_all_shows_every_live_session(world):
    monitor = world.monitor(Target(every_live=True))
    first = world.session()
    assert watched(monitor) == [first.session]
    second = world.session("/work/other", pid=OTHER_PID)
    assert watched(monitor) == [first.session, second.session]
    world.end_client(first)
    assert watched(monitor) == [second.session]


def test_running_agents_are_read_first(world, monkeypatch):
    monkeypatch.setattr(reading, "_FIRST_BATCH_BYTES", 1)
    controller = world.session()
    running = world.agent(controller, "Running", turns=4)
    world.agent(controller, "Over", turns=2, finish=True)
    snapshot = world.monitor().step()
    assert list(snapshot.sessions[0].active) == ["controller", running.agent]
    assert (snapshot.unread_files, snapshot.unread_controllers) == (2, {controller.session})


@pytest.mark.parametrize("jump", [-DAY, DAY])
def test_a_clock_jump_loses_nothing(world, jump):
    world.now = wall_clock()
    controller, monitor = world.session(), world.monitor()
    world.register(controller, started=world.now)
    agent = world.agent(controller)
    settled(monitor)
    world.now += jump
    world.work(agent)
    assert rows(monitor)["Helper"] == ("running", 2)


def test_an_appended_line_leaves_ended_agents_alone(world):
    controller, monitor = world.session(), world.monitor()
    ended = world.agent(controller, turns=60, finish=True)
    running = world.agent(controller)
    before = settled(monitor).sessions[0]
    world.work(running)
    after = monitor.step({running.path}, tick=False).sessions[0]
    assert len(after.rows[running.agent].turns) == 2
    assert after.rows[ended.agent] is before.rows[ended.agent]
    assert after.layout == before.layout


def test_an_idle_session_gives_the_same_snapshot(world):
    world.work(world.session())
    world.settle()
    world.now = START + 10 * MINUTE
    monitor = world.monitor()
    before = settled(monitor)
    world.now += 3 * SECOND
    assert monitor.step() is before


@pytest.mark.parametrize("events", ["work", "fail"])
def test_the_thread_posts_new_calls_with_or_without_file_events(world, monkeypatch, events):
    if events == "fail":
        monkeypatch.setattr("watchfiles._rust_notify.RustNotify", lambda *_, **__: os.stat("/no/watches/left"))
    monkeypatch.setattr(runner, "_TICK_SECONDS", 0.02)
    controller, posted = world.session(), queue.SimpleQueue()
    feed = Runner(world.monitor())
    feed.start(posted.put, posted.put)
    world.agent(controller, turns=3)
    while (calls := posted.get(timeout=30).sessions[0].totals.calls) < 4:
        pass
    feed.stop()
    assert calls == 4


def test_folder_names():
    assert layout.project_slug("/café/商店/🛒") == "-caf-------"
    assert layout.project_slug("C:\\Users\\me\\shop") == "C--Users-me-shop"
    assert project_name("C:\\Users\\me\\shop\\.claude\\worktrees\\fix") == "shop"


def test_a_prompt_belongs_to_the_agent_that_asked_before_it_not_to_a_later_one(world):
    controller = world.session()
    blocked, busy = world.agent(controller), world.agent(controller)
    blocked.call("Edit", {"file_path": "a"})
    world.register(controller, "waiting")
    world.now += 5 * SECOND
    busy.call("Bash", {"command": "pytest"})
    world.now += 6 * MINUTE
    rows = world.view(controller).rows
    assert [(rows[agent.agent].state, rows[agent.agent].urgency) for agent in (blocked, busy)] == [
        ("waiting", 1),
        ("running", 0),
    ]


@pytest.mark.parametrize("second_client, state", [("beside", "running"), ("instead", "stopped")])
def test_a_second_client_stops_an_agent_only_if_the_first_has_gone(world, second_client, state):
    world.now = wall_clock()
    controller = world.session()
    agent = world.agent(controller)
    if second_client == "instead":
        world.end_client(controller)
    world.register(controller, "idle", pid=OTHER_PID, started=world.now + SECOND)
    assert world.view(controller).rows[agent.agent].state == state


def test_liveness_without_proc(monkeypatch):
    monkeypatch.setattr(sys, "platform", "darwin")
    pid, now = psutil.Process().pid, wall_clock()
    cases = [
        (pid, "darwin", now),
        (dead_pid(), "darwin", now),
        (pid, "darwin", now - DAY),
        (pid, "linux::pid:[1]", now),
    ]
    assert [is_running(*case) for case in cases] == [True, False, False, None]


def test_an_agent_that_outlives_clear_keeps_its_compactions_and_runs_in_both_sessions(world):
    controller = world.session()
    agent = world.agent(controller, turns=2)
    sent = {"type": "model_call", "sent": {"model": agent.model, "from": {"runs": [{"agentId": agent.agent}]}}}
    came = {"type": "model_call", "came": {"requestId": "req_1", "usage": {"input_tokens": 5}}}
    log = [json.dumps({"type": "attachment", "attachment": each}) + "\n" for each in (sent, came)]
    Path(agent.path).with_name("calls.jsonl.record").write_text("".join(log))
    successor = controller.clear()
    carry_over(agent, successor)
    world.register(successor)
    world.work(agent)
    rows = [world.view(session).rows[agent.agent] for session in (controller, successor)]
    assert [(row.totals.calls, row.state) for row in rows] == [(4, "running")] * 2


def test_a_glance_finds_the_newest_call_behind_a_long_result(world):
    controller = world.session()
    world.work(controller, 80)
    controller.result(controller.call("Read"), 0, "x" * 400_000)
    assert world.sources().first.preview(controller.session).context == 104_000


def test_in_a_copied_folder_the_newest_session_is_told_by_its_records(world):
    sessions = []
    for _ in range(3):
        world.now += DAY
        sessions.append(world.session(live=False))
        sessions[-1].exit()
    for age, session in enumerate(sessions):
        os.utime(session.path, (world.now / SECOND + 9999 - age,) * 2)
    assert watched(world.monitor()) == [sessions[-1].session]


def test_a_long_run_watched_live_equals_the_report(world, cli):
    controller, monitor = world.session(context=50_000), world.monitor()
    append(controller, reply_line("msg_early", usage={"cache_read_input_tokens": 49_989}))
    for turns in (255, 1, 255, 90):
        controller.lose_cache()
        world.work(controller, turns)
        settled(monitor)
    append(controller, reply_line("msg_early", usage={"output_tokens": 9_000, "cache_read_input_tokens": 49_989}))
    [session], report = settled(monitor).sessions, cli.json("report")
    assert (counts(session.totals), session.overhead.reread) == (counts(report["totals"]), report["startup"]["reread"])
    assert session.totals.cost == pytest.approx(report["totals"]["cost_usd"])
    assert [rebuild.turn for rebuild in session.controller.rebuilds] == [2, 257, 258, 513]
    assert (session.controller.peak_context, session.overhead.reread) == (650_000, 50_000 * (601 - 4))


def test_one_process_that_cannot_be_named_hides_no_other(monkeypatch):
    def refuse():
        raise OSError(87, "Invalid parameter")

    listed = [SimpleNamespace(pid=4, name=refuse), SimpleNamespace(pid=8, name=lambda: "codex.exe")]
    monkeypatch.setattr(psutil, "process_iter", lambda: listed)
    monkeypatch.setattr(sys, "platform", "win32")
    assert pids_named("codex") == [8]
