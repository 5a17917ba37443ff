"""Scripts the shapes of a runaway. Opus 5.6 reads at $0.20 a million tokens, and writes for an hour at $8."""

from tokwatch.core.words import SECOND


def large_session(world, context=700_000, **options):
    controller = world.session(context=context, **options)
    world.work(controller, growth=0, output=0)
    return controller


def shell(world, agent, command, output="ok", growth=100, failed=False):
    world.now += SECOND
    use_id = agent.call("Bash", {"command": command}, output=0)
    world.now += 1
    agent.result(use_id, growth, output, failed=failed)


def poll(world, agent, times, growth=100):
    for _ in range(times):
        shell(world, agent, "sleep 5; gh run view 7", f"pending at {world.now}", growth)


def rest(world, agent):
    """The agent ends its turn."""
    world.now += SECOND
    agent.call(output=0)


def type_prompt(world, controller, words="Go on."):
    world.now += SECOND
    controller.say(words)


def set_timer(world, controller, cron="*/10 * * * *", prompt="Check it."):
    world.now += SECOND
    use_id = controller.call("CronCreate", {"cron": cron, "prompt": prompt, "recurring": True}, output=0)
    controller.result(use_id, 0, "Scheduled recurring job 4eb31b1b (Every 10 minutes).")
    rest(world, controller)


def fire_timer(world, controller, after):
    world.now += after
    controller.record("system", subtype="scheduled_task_fire")


def wake(world, agent, by, after=SECOND, marked=True):
    """Begins a turn as a timer, a Stop hook or a teammate does. An older client leaves out its marks."""
    if by == "timer":
        fire_timer(world, agent, after)
        marks = {"isMeta": True, "turnOrigin": "scheduled"} if marked else {"isMeta": True}
        agent.record("user", message={"role": "user", "content": "Check it."}, **marks)
        return
    world.now += after
    words = (
        "Stop hook feedback:\nNot yet." if by == "hook" else '<teammate-message teammate_id="a">Hi</teammate-message>'
    )
    agent.record("user", message={"role": "user", "content": words}, isMeta=marked and by == "hook")


def respawn(world, times, prompt="Log this.", context=100_000, cwd="/work/shop", edits=False, pause=SECOND):
    for number in range(times):
        world.now += pause
        controller = world.stage.session(cwd, context=context)
        controller.say(prompt.format(number))
        world.work(controller, int(edits))
        rest(world, controller)
        controller.exit()
    return controller


def found(world, controller, **limits):
    """The runaway alerts of a fresh view."""
    return [alert for row in world.view(controller, **limits).rows.values() for alert in row.alerts if alert.runaway]
