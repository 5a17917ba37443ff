"""The demo's session at six moments, each of which the first screen alone must tell."""

import os
from itertools import islice

from support.limits import refuse
from tokwatch.core.guard.requests import EndRequest, ask_to_stop
from tokwatch.core.live.choice import Target
from tokwatch.core.model.events import STOPS
from tokwatch.core.sources.claude.demo import DEMO_CWD, Demo
from tokwatch.core.words import HOUR, SECOND
from tokwatch.tui.commands.demo import hold_runaways

MOMENTS = ("calm", "stuck", "just-stopped", "held", "elsewhere", "locked-out")
SIZES = ((40, 20), (80, 24), (120, 35))
_BEATS = {"stuck": 19, "just-stopped": 19, "held": 34}


def write_moment(world, moment):
    """Writes the moment's transcripts and marks, and returns the target that shows it."""
    home = str(world.claude_dir)
    demo = Demo(home, lambda: world.now)
    for _ in islice(demo.play(lambda: hold_runaways(world.view(demo.controller), home)), _BEATS.get(moment, 0)):
        world.now += 6 * SECOND
    if moment == "just-stopped":
        ask_to_stop(demo.stuck.agent, EndRequest(world.now))
        demo.stuck.record("attachment", attachment={"type": "hook_stopped_continuation", "message": STOPS})
    elif moment == "elsewhere":
        demo.add_waiting_session()
    elif moment == "locked-out":
        for writer in (demo.stuck, demo.healthy, demo.controller):
            refuse(writer, world.now + 2 * HOUR)
        world.register(demo.controller, "idle", os.getpid())
    world.settle()
    return Target(cwd=DEMO_CWD)
