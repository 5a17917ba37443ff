"""Whole screens on a fixed clock. `UPDATE_GOLDEN=1 pytest tests/app/test_golden.py` rewrites them; read the diff."""

import os
from pathlib import Path

import pytest

from support import PLAN
from support.moments import MOMENTS, SIZES, write_moment
from support.screens import pane
from tokwatch.core.words import DAY, HOUR, MINUTE, SECOND

GOLDEN = Path(__file__).parent / "golden"


def assert_golden(name, text):
    path, text = GOLDEN / f"{name}.txt", text.rstrip() + "\n"
    if os.environ.get("UPDATE_GOLDEN") == "1":
        path.write_text(text, encoding="utf-8", newline="\n")
    assert text == path.read_text(encoding="utf-8")


def write_ended_plan(world):
    """A plan in another project, and more work in its session after the cache has expired."""
    controller = world.session("/work/blog", live=False)
    controller.title("Move the feed to Atom")
    world.skill(controller, PLAN)
    for task in (1, 2, 3):
        world.agent(controller, f"Implement Task {task}", turns=9 * task, growth=2500, finish=True)
        world.work(controller, 4, growth=9000)
        world.now += 10 * MINUTE
    world.skill(controller, "superpowers:finishing-a-development-branch")
    controller.call()
    world.now += 2 * HOUR
    controller.say("Now mend the footer.")
    controller.lose_cache()
    world.work(controller, 40, growth=3000)
    controller.call()
    controller.exit()


def write_running_plan(world):
    """Twelve finished tasks, and a thirteenth whose agent has run away."""
    controller = world.session()
    controller.title("Build the checkout")
    world.skill(controller, PLAN)
    for task in range(1, 13):
        world.agent(controller, f"Implement Task {task}", turns=52 if task == 2 else 6 + task, growth=1500, finish=True)
        world.agent(controller, f"Review Task {task}", turns=3 + task % 3, finish=True, model="claude-sonnet-5-6")
        world.work(controller, 2, growth=7500)
        world.now += 2 * MINUTE
    runaway = controller.spawn("Implement Task 13: refunds", "Add refunds to the checkout, with tests.")
    runaway.startup_context("s" * 8000, ["t" * 4000], "c" * 16_000, "k" * 400)
    world.work(runaway, 12, growth=2000)
    runaway.result(runaway.call("Bash", {"command": "cat build.log"}), 40_000, "x" * 9000)
    world.work(runaway, 20, growth=2000)
    world.now += 6 * MINUTE
    runaway.lose_cache()
    world.work(runaway, 15, growth=2000)
    world.agent(runaway, "Find the payment client", turns=4, finish=True, model="claude-haiku-4-5", kind="Explore")
    world.work(runaway, 14, growth=2000)
    runaway.call("Bash", {"command": "pytest -q"})
    world.now += 20 * SECOND


@pytest.fixture
def scene(world, time_zone, monkeypatch):
    time_zone("CET-1")
    monkeypatch.setattr("tokwatch.core.words.time_ns", lambda: world.now * 1_000_000)
    write_ended_plan(world)
    world.now += DAY
    world.settle()
    write_running_plan(world)
    world.settle()
    return world


@pytest.mark.parametrize(
    "name, size, keys",
    [
        ("monitor-40", (40, 24), []),
        ("monitor-80", (80, 24), []),
        ("monitor-140", (140, 40), []),
        ("monitor-by-task", (100, 24), ["t"]),
        ("detail-40", (40, 90), ["enter", "i"]),
        ("detail-100", (100, 70), ["enter", "i"]),
        ("feed-40", (40, 20), ["enter"]),
        ("feed-80", (80, 24), ["enter"]),
        ("advice", (80, 30), ["a"]),
    ],
)
async def test_screen(scene, name, size, keys):
    async with pane(scene, size) as screen:
        await screen.press(*keys)
        assert_golden(name, screen.text)


@pytest.mark.parametrize("moment", MOMENTS)
async def test_moment(world, time_zone, moment):
    time_zone("CET-1")
    target, screens = write_moment(world, moment), []
    for size in SIZES:
        async with pane(world, size, target=target) as screen:
            await screen.step()
            screens.append(screen.text)
    assert_golden(f"moment-{moment}", "\n\n".join(screens))


async def test_help_fits_80_by_24(scene):
    async with pane(scene, (80, 24)) as screen:
        await screen.press("?")
        assert "scroll" not in screen.lines[-1]
        assert_golden("help", screen.text)


@pytest.mark.parametrize(
    "name, width, options", [("report-40", 40, []), ("report-100", 100, []), ("report-by-day", 100, ["--by", "day"])]
)
def test_report(scene, cli, monkeypatch, name, width, options):
    monkeypatch.setenv("COLUMNS", str(width))
    assert_golden(name, cli("report", *options))
