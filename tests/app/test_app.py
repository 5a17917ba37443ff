"""The app, driven by keys and the mouse."""

import gc
import json
import os
import re
import sys
import threading
import weakref
from queue import SimpleQueue

import pytest
from textual.strip import Strip

from support import PLAN, carry_over
from support.screens import pane
from tokwatch.core.live.choice import Target
from tokwatch.core.settings import Notify, Settings, Thresholds
from tokwatch.tui.app import notifier


@pytest.mark.parametrize("width", [40, 80, 140])
async def test_a_runaway_lights_up_at_the_threshold_without_moving(world, width):
    agent = world.agent(world.session(), "Implement Task 7", turns=49)
    async with pane(world, (width, 24)) as screen:
        before = screen.row("Implement Task 7")
        position = screen.lines.index(before)
        assert before[0] == "●"
        assert {"49", "68k", "2.1M"} <= set(before.split())
        world.work(agent)
        await screen.step()
        assert screen.lines[position][0] == "▲"
        assert "turn 50" not in screen.text  # it makes progress, so the highlight is all


async def test_with_nothing_on_disk_it_says_where_it_looked_and_waits(world):
    async with pane(world, (200, 24)) as screen:
        assert str(world.claude_dir) in screen.text
        await screen.press("enter", "j", "w", "a", "left", "right", "tab", "d", "t")
        assert "tokwatch demo" in screen.text
        world.session()
        await screen.step()
        assert "controller" in screen.text


async def test_finished_agents_fold_only_when_they_do_not_fit(world):
    controller = world.session()
    world.agent(controller, "Oldest")
    for number in range(30):
        world.agent(controller, f"Job {number}", turns=2, finish=True)
    async with pane(world, (60, 20)) as screen:
        assert "Oldest" in screen.text
        assert screen.row("27 finished").split()[4] == "54"
        await screen.press("G", "enter")
        assert "finished" not in screen.text
        await screen.press("escape")
        await screen.pilot.resize_terminal(60, 60)
        await screen.pilot.pause()
        assert all(f"Job {number} " in screen.text for number in range(30))


async def test_the_cursor_stays_with_its_agent(world):
    controller = world.session()
    world.agent(controller, "Long", turns=5)
    world.agent(controller, "Short")
    async with pane(world) as screen:
        await screen.press("j", "j")
        world.agent(controller, "New")
        await screen.step()
        assert screen.selected == "Long"
        await screen.press("s")
        assert screen.selected == "Long"
        assert screen.text.index("Long") < screen.text.index("New") < screen.text.index("Short")


async def test_filter_branches_and_pause(world):
    controller = world.session()
    parent = world.agent(controller, "Parent")
    world.agent(parent, "Quick search")
    world.agent(controller, "Other")
    async with pane(world) as screen:
        await screen.press("slash", *"QUICK s", "enter")
        assert ("Parent" in screen.text, "Other" in screen.text) == (True, False)
        await screen.press("escape", "g", "j", "j", "left")
        assert ("Parent +1" in screen.text, "─ Quick" in screen.text) == (True, False)
        await screen.press("right", "space")
        world.agent(controller, "Late")
        await screen.step()
        assert ("Quick" in screen.text, "PAUSED" in screen.text, "Late" in screen.text) == (True, True, False)
        await screen.press("space")
        assert "Late" in screen.text


async def test_tasks_have_totals(world):
    controller = world.session()
    world.skill(controller, PLAN)
    world.agent(controller, "Implement Task 1", turns=5, finish=True)
    world.agent(controller, "Review Task 1", turns=3)
    async with pane(world) as screen:
        await screen.press("t")
        assert "1 task done" in screen.lines[0]
        assert screen.row("Task 1").split()[:5] == ["●", "└─", "Task", "1", "8"]


@pytest.mark.parametrize("width", [40, 140])
async def test_the_detail_explains_a_runaway(world, width):
    controller = world.session()
    agent = controller.spawn("Runaway", "Build [b]all[/b] of it.")
    agent.startup_context("s" * 8000, ["t" * 4000], "c" * 16_000, "k" * 400)
    world.work(agent, 10)
    agent.result(agent.call("Bash", {"command": "cat big.log"}), 50_000, "x" * 9000)
    world.work(agent, 20)
    agent.lose_cache()
    world.work(agent, 21)
    async with pane(world, (width, 140)) as screen:
        await screen.press("enter", "i")
        text = " ".join(screen.text.split())
        for words in (
            "opus 5.6 (inherited)",
            "/tasks",
            "Turn 32: 99k written again",
            "Build [b]all[/b] of it.",
            "turn 52",
        ):
            assert words in text
        world.work(agent)
        await screen.step()
        assert "53 turns" in screen.text
        await screen.press("escape")
        assert "AGENT" in screen.text


async def test_advice_shows_its_arithmetic_and_stays_dismissed_until_it_changes(world):
    controller = world.session(context=30_000)
    world.work(controller, growth=105_000)
    world.work(controller, growth=75_000)
    async with pane(world, (80, 40)) as screen:
        await screen.press("a")
        assert re.search(r"Break-even +40 turns", screen.text)
        await screen.press("escape", "d")
        assert "↻" not in screen.text
        controller.call()
        await screen.step()
        assert "↻ /clear now" in screen.text


async def test_the_mouse_selects_and_opens(world):
    world.agent(world.session(), "界面 [/b]")
    async with pane(world, (40, 24)) as screen:
        y = screen.lines.index(screen.row("界面 [/b]"))
        await screen.pilot.click(offset=(6, y))
        assert screen.selected == "界面 [/b]"
        await screen.pilot.click(offset=(6, y))
        await screen.settle()
        assert "newest first" in screen.text


async def test_sessions_help_and_the_newest_other_session(world):
    old = world.session("/work/old", live=False)
    world.agent(old, "Old job", finish=True)
    old.exit()
    os.utime(world.session().path, (1, 1))
    async with pane(world) as screen:
        await screen.press("question_mark")
        assert "pause the view" in screen.text
        await screen.press("G")
        assert "tokwatch install statusline" in screen.text
        await screen.press("escape", "l")
        assert [line.split()[:2] for line in screen.lines[2:4]] == [["●", "shop"], ["old", "Begin."]]
        await screen.press("j", "enter")
        assert "Old job" in screen.text
        world.session("/work/new", pid=os.getppid())
        await screen.step()
        await screen.press("n")
        assert screen.lines[0].startswith("new")


async def test_all_live_sessions_share_one_tree(world):
    world.agent(world.session(), "First job")
    world.agent(world.session("/work/other", pid=os.getppid()), "Second job")
    async with pane(world, target=Target(every_live=True)) as screen:
        assert all(words in screen.text for words in ("2 live sessions", "First job", "Second job", "other · Begin."))


async def test_the_report_opens_a_past_outlier(world):
    old = world.session("/work/old", live=False)
    world.agent(old, "Long job", turns=60, finish=True)
    old.exit()
    world.work(world.session())
    async with pane(world, (80, 70)) as screen:
        await screen.press("r")
        await screen.press("enter")
        assert "It ran 60 turns" in screen.text


async def test_a_critical_alert_notifies_every_way_and_a_failing_command_stops_nothing(world, tmp_path):
    name = "[/b] $(touch x); `id`"
    script = "import sys; open(sys.argv[1], 'w').write(sys.stdin.read()); sys.exit(3)"
    notify = Notify(command=(sys.executable, "-c", script, str(tmp_path / "got")))
    agent = world.agent(world.session(), name, turns=2)
    async with pane(world, settings=Settings(alerts=Thresholds(turns=1), notify=notify)) as screen:
        written = []
        screen.app.write_to_terminal, screen.app.bell = written.append, lambda: written.append("bell")
        await screen.press("a")  # the first screen has the alert's own line
        world.work(agent)
        await screen.step()
        for thread in threading.enumerate():
            if thread.name == "notify":
                thread.join()
        await screen.step()
        toasts = [str(toast.render()) for toast in screen.app.screen.query("Toast")]
        assert toasts[0] == f"{name}: turn 3"
        assert "exited with status 3" in toasts[1]
        title, bell, desktop = written
        assert (title.startswith("\x1b]0;▲"), bell, "is at turn 3" in desktop) == (True, "bell", True)
        assert json.loads((tmp_path / "got").read_text())["name"] == name


async def test_the_systems_notifier_takes_the_place_of_the_escape_sequence(world, monkeypatch):
    ran = SimpleQueue()
    monkeypatch.setattr(notifier, "run", ran.put)
    monkeypatch.setenv("TERM_PROGRAM", "Apple_Terminal")
    agent = world.agent(world.session(), "Runaway", turns=2)
    async with pane(world, settings=Settings(alerts=Thresholds(turns=1))) as screen:
        world.work(agent)
        await screen.step()
        assert "Runaway is at turn 3" in ran.get(timeout=60).arguments[-1]


@pytest.mark.parametrize(
    "words, expected",
    [
        *((words, []) for words in ("@zzz", "[1m]", "-v1", "zzz claude-", "haiku@zzz", "-20250101")),
        *((words, ["Small"]) for words in ("haiku", "Haiku 4.5", "haiku-4.5", "claude-haiku-4-5")),
        ("@home", ["Mail @home"]),
    ],
)
async def test_the_filter_matches_only_what_was_typed(world, words, expected):
    controller = world.session()
    world.agent(controller, "Small", model="claude-haiku-4-5")
    world.agent(controller, "Mail @home")
    async with pane(world) as screen:
        await screen.press("slash", *words, "enter")
        assert [name for name in ("Small", "Mail @home") if f"─ {name}" in screen.text] == expected


@pytest.mark.parametrize("name, cells", [("می\u200cروم", 5), ("👩\u200d💻 fix", 6), ("a\u200db", 2)])
async def test_joiners_are_kept_and_take_no_room(world, cli, name, cells):
    controller = world.session()
    world.agent(controller, name)
    world.agent(controller, "x" * cells)
    async with pane(world) as screen:
        assert screen.row(name).partition(name)[2][:40] == screen.row("x" * cells).partition("x" * cells)[2][:40]
    assert name in [agent["description"] for agent in cli.json("show", controller.session)["agents"]]


async def test_rows_that_sum_agents_show_this_sessions_share(world):
    old = world.session(live=False)
    controller = old.clear(context=120_500)
    world.register(controller)
    world.skill(controller, PLAN)
    agents = [world.agent(old, f"Implement Task 1 part {number}", turns=20, growth=0) for number in range(12)]
    for agent in agents:
        carry_over(agent, controller)
        agent.finish(controller, report="")
    world.work(controller)
    # Since the /clear, the controller has used 241,200 tokens and each of the twelve agents 20,100.
    async with pane(world, (140, 10), target=Target(controller.session)) as screen:
        folded = next(line for line in screen.lines if "finished*" in line)
        count = int(folded.split()[2])
        assert f" {count * 20_100 / 482_400:.0%} " in folded
        await screen.pilot.resize_terminal(140, 40)
        await screen.press("t")
        assert " 50% " in screen.row("Task 1*")


async def test_the_chart_colours_what_was_read_apart_from_what_was_written(world):
    controller = world.session(context=10_000)
    world.work(controller, turns=3, growth=0)
    world.work(controller, growth=190_000)
    world.work(controller)
    async with pane(world, (80, 60)) as screen:
        await screen.press("enter", "i")
        lines = screen.app.screen.canvas.lines
        bottom = lines[next(y for y, line in enumerate(screen.lines) if "0└" in line) - 1]
        assert [(len(text), style) for text, style in bottom[1:]] == [(4, "write"), (12, "read"), (4, "write")]


async def test_the_advice_gives_one_break_even(world):
    controller = world.session(context=30_000)
    world.work(controller, growth=300_000)
    controller.call()
    # $0.60 for a restart, over 270k × $0.20 a million for each turn, is 11.1.
    async with pane(world, (120, 40)) as screen:
        await screen.press("a")
        assert "pays for itself in 12 turns" in screen.text
        assert re.search(r"Break-even +12 turns", screen.text)


async def test_a_fault_in_the_reader_ends_the_app_rather_than_freeze_it(world):
    world.session()
    with pytest.raises(ZeroDivisionError):
        async with pane(world) as screen:
            screen.feed.fail(ZeroDivisionError())
            await screen.pilot.pause()


async def test_closed_screens_are_freed(world):
    world.agent(world.session(), "Job", turns=60)
    async with pane(world) as screen:
        closed = []
        for key in ["r", "l", "enter"] * 3:
            await screen.press(key)
            closed.append(weakref.ref(screen.app.screen))
            await screen.press("escape")
        gc.collect()
        assert [reference() for reference in closed if reference()] == []


@pytest.mark.parametrize("key", ["enter", "c", "p", "?", "l"])
async def test_a_closed_screen_leaves_none_of_its_drawn_lines(world, key):
    def drawn_lines():
        gc.collect()
        return sum(type(each) is Strip for each in gc.get_objects())

    world.agent(world.session(), "Job", turns=6)
    async with pane(world) as screen:
        counts = []
        for _ in range(4):
            await screen.press(key)
            await screen.press("escape")
            counts.append(drawn_lines())
        assert counts[-1] - counts[1] < 24  # the height of one screen


async def test_the_report_and_the_list_do_not_pile_up(world):
    world.session()
    async with pane(world) as screen:
        await screen.press(*"rlrlrl")
        assert "1 session" in screen.text
        assert len(screen.app.screen_stack) == 3


async def test_quitting_does_not_wait_for_the_report(world, monkeypatch):
    started, release = SimpleQueue(), threading.Event()

    def endless(*_):
        started.put(threading.current_thread())
        release.wait()

    monkeypatch.setattr("tokwatch.tui.app.report_screen.findings_of", endless)
    world.session()
    async with pane(world) as screen:
        await screen.pilot.press("r")
        thread = started.get(timeout=60)
        await screen.pilot.press("q")
    assert (screen.app.return_code, thread.is_alive(), thread.daemon) == (0, True, True)
    release.set()


async def test_no_screen_reads_the_clients_files_on_the_ui_thread(world, monkeypatch):
    def spy_on(real):
        def spy(path=".", *more, **options):
            if str(world.claude_dir) in str(path):
                threads.add(threading.current_thread().name)
            return real(path, *more, **options)

        return spy

    threads = set()
    world.agent(world.session(), "Runaway", turns=90)
    async with pane(world, (140, 40)) as screen:
        monkeypatch.setattr("builtins.open", spy_on(open))
        for name in ("open", "stat", "scandir", "listdir"):
            monkeypatch.setattr(os, name, spy_on(getattr(os, name)))
        await screen.press("enter")
        assert "f90.py" in screen.text
        for key in "alrwxhi":
            await screen.press("escape", key)
    assert threads == {"job"}
