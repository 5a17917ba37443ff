"""Regenerates every picture in this folder from the real app and commands: `uv run screenshots/make.py`."""

import asyncio
import io
import os
import sys
import tempfile
import time
from itertools import islice
from pathlib import Path

from rich.console import Console
from rich.terminal_theme import TerminalTheme
from rich.text import Text

HERE = Path(__file__).parent
sys.path += [str(HERE.parent / "tests"), str(HERE.parent / "tests" / "benchmarks")]

import data
from support import START, SteppedFeed, World
from tokwatch.core.archive.archive import Archive
from tokwatch.core.archive.selection import Selection
from tokwatch.core.costs.prices import Prices
from tokwatch.core.live.choice import Target
from tokwatch.core.report.findings import findings_of
from tokwatch.core.settings import Settings, Thresholds
from tokwatch.core.sources.claude.demo import DEMO_CWD, Demo
from tokwatch.tui.app.app import TokwatchApp
from tokwatch.tui.text.kit.spans import ansi_text
from tokwatch.tui.text.reports.report import report_page

SLOWER = 10  # the demo hurries; a real turn takes some seconds
COLOURS = [(0, 0, 0), (255, 107, 107), (111, 207, 127), (240, 184, 73), (91, 143, 217), (217, 143, 224), (86, 200, 216)]
PALETTE = TerminalTheme((20, 23, 28), (223, 226, 231), [*COLOURS, (223, 226, 231)])


def save(name, svg):
    (HERE / f"{name}.svg").write_text(svg.replace("<svg ", '<svg xml:space="preserve" ', 1), encoding="utf-8")


async def shoot(name, world, size, keys=()):
    app = TokwatchApp(SteppedFeed(world.monitor(Target(cwd=DEMO_CWD), Settings(theme="dark"))))
    async with app.run_test(size=size) as pilot:
        await pilot.press(*keys)
        await pilot.pause()
        while any(job.is_running for job in app.screen.jobs):
            await pilot.pause()
        await pilot.pause()
        save(name, app.export_screenshot(title="tokwatch", simplify=True))


async def monitor_pictures(folder):
    world = World(folder)
    pauses = Demo(folder, lambda: world.now).play()
    for pause in islice(pauses, 19):
        world.now += pause * SLOWER
    await shoot("monitor", world, (100, 26))
    await shoot("narrow", world, (40, 20))
    await shoot("feed", world, (80, 20), ["enter"])
    await shoot("profile", world, (80, 22), ["p", "s"])
    for pause in islice(pauses, 14):
        world.now += pause * SLOWER
    await shoot("timeline", world, (100, 30), ["c"])


def report_picture(folder):
    data.history(folder, seed=3, months=1, now=START)
    findings = findings_of(Archive(World(folder).sources(), None, None, START * 2), Selection(), Prices(), Thresholds())
    console = Console(width=80, record=True, file=io.StringIO(), force_terminal=True)
    for line in report_page(findings, 80)[0]:
        console.print(Text.from_ansi(ansi_text(line)))
    save("report", console.export_svg(title="tokwatch report", theme=PALETTE))


def main():
    with tempfile.TemporaryDirectory() as home:
        os.environ.update(HOME=home, CLAUDE_CONFIG_DIR=home, XDG_STATE_HOME=home, TZ="UTC")
        os.environ.pop("NO_COLOR", None)
        time.tzset()
        asyncio.run(monitor_pictures(os.path.join(home, "demo")))
        report_picture(os.path.join(home, "history"))


if __name__ == "__main__":
    main()
