"""The app in a test terminal."""

from contextlib import asynccontextmanager

from support import SteppedFeed
from tokwatch.tui.app.app import TokwatchApp
from tokwatch.tui.text.kit.spans import line_width


class Pane:
    def __init__(self, app, pilot, feed):
        self.app, self.pilot, self.feed = app, pilot, feed

    @property
    def lines(self):
        canvas = self.app.screen.canvas
        assert all(line_width(line) <= canvas.size.width for line in canvas.lines)
        return [canvas.render_line(y).text.rstrip() for y in range(canvas.size.height)]

    @property
    def text(self):
        return "\n".join(self.lines)

    @property
    def selected(self):
        [bar] = [line for line in self.app.screen.canvas.lines if line and line[0][1].endswith("selected")]
        _mark, _guides, (name, _), *_ = bar
        return name

    def row(self, name):
        return next(line for line in self.lines if f" {name} " in line and line[2] in "├└│ c")

    async def settle(self):
        """Waits until the screen's jobs are done and drawn."""
        await self.pilot.pause()
        while any(job.is_running for job in self.app.screen.jobs):
            await self.pilot.pause()
        await self.pilot.pause()

    async def press(self, *keys):
        await self.pilot.press(*keys)
        await self.settle()

    async def step(self):
        self.feed.step()
        await self.settle()


@asynccontextmanager
async def pane(world, size=(100, 24), is_demo=False, **options):
    feed = SteppedFeed(world.monitor(**options))
    app = TokwatchApp(feed, is_demo=is_demo)
    async with app.run_test(size=size, notifications=True) as pilot:
        await pilot.pause()
        yield Pane(app, pilot, feed)
