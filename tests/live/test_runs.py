"""Sessions that /clear has joined have one total, and the latest restart has a receipt."""

import os

import pytest

from support import PLAN, carry_over, compact, counts, settled
from tokwatch.core.live.choice import Target
from tokwatch.core.live.watched import EarlierReader
from tokwatch.core.model.totals import total
from tokwatch.core.sources.claude.source import ClaudeSource
from tokwatch.core.words import MINUTE, SECOND


def clear(world, controller, after=MINUTE):
    world.now += after
    successor = controller.clear()
    for writer in (controller, successor):
        os.utime(writer.path, (world.now / SECOND, world.now / SECOND))
    return successor


def chain(world, length):
    sessions = [world.session(context=300_000, live=False)]
    for _ in range(length - 1):
        world.work(sessions[-1])
        sessions.append(clear(world, sessions[-1]))
    return sessions


def test_the_total_is_the_same_live_and_afresh_with_an_agent_that_outlives_the_clear(world):
    first, monitor = world.session(context=300_000), world.monitor()
    agent = world.agent(first, turns=3)
    assert settled(monitor).sessions[0].run is None
    second = clear(world, first)
    world.register(second)
    settled(monitor)
    world.work(agent)  # still in the old session's file
    settled(monitor)
    carry_over(agent, second)
    world.work(agent, 2)
    world.work(second)
    live = settled(monitor).sessions[0].run
    assert (live.sessions, live.totals.calls) == ((first.session, second.session), 8)
    assert live == world.view(second).run
    assert counts(live.totals) == counts(total(world.view(each).totals for each in (first, second)))


def test_an_earlier_session_has_the_run_up_to_itself(world):
    sessions = chain(world, 3)
    assert world.view(sessions[1]).run.sessions == (sessions[0].session, sessions[1].session)
    assert world.view(sessions[0]).run is None


def test_the_receipt_is_negative_until_the_restart_has_paid_for_itself(world):
    _, second = chain(world, 2)
    run = world.view(second).run
    assert (run.saved_tokens, run.saved_cost) == (0, None)
    world.work(second)
    view = world.view(second)
    rates = world.monitor().prices.rates_at(view.controller.turns, 0)
    cost = 24_000 * (rates.cache_write_1h - rates.cache_read)
    assert view.run.saved_cost == pytest.approx(276_000 * rates.cache_read - cost)
    assert view.run.saved_tokens < 0
    assert "yet to pay for itself" in view.advice.reason
    world.work(second, 9)
    view = world.view(second)
    assert view.run.saved_cost == pytest.approx(2_760_000 * rates.cache_read - cost)
    assert view.run.saved_tokens == round(2_760_000 - cost / rates.cache_read)
    assert view.advice.reason.startswith("/clear has saved ≈")
    compact(second, 20_000)
    world.work(second, 5)
    assert world.view(second).run.saved_tokens == view.run.saved_tokens


@pytest.mark.parametrize(("apart", "are_joined"), [(0, False), (50, False), (SECOND, True)])
def test_two_clients_that_clear_together_are_never_crossed(world, apart, are_joined):
    old = [world.session(live=False), world.session(live=False)]
    for controller in old:
        world.work(controller)
    new = [clear(world, old[0]), clear(world, old[1], after=apart)]
    for before, after in zip(old, new, strict=True):
        run = world.view(after).run
        assert (run.sessions if run else None) == ((before.session, after.session) if are_joined else None)


def test_a_cycle_ends(world, monkeypatch):
    first, second, third = (each.session for each in chain(world, 3))
    monkeypatch.setattr(
        ClaudeSource, "predecessor", lambda _, name: {third: second, second: first, first: second}[name]
    )
    assert world.monitor(Target(third)).read_all().sessions[0].run.sessions == (first, second, third)


def test_a_long_run_is_read_once_and_after_the_first_frame(world, monkeypatch):
    sessions, reads, read = chain(world, 120), [], EarlierReader.read
    monkeypatch.setattr(EarlierReader, "read", lambda self, name, now: reads.append(name) or read(self, name, now))
    world.register(sessions[-1])
    monitor = world.monitor(Target(sessions[-1].session))
    assert (monitor.step().sessions[0].run, reads) == (None, [])
    assert settled(monitor).sessions[0].run.sessions == tuple(each.session for each in sessions)
    world.work(sessions[-1])
    settled(monitor)
    world.register(clear(world, sessions[-1]))
    assert settled(monitor).sessions[0].run.totals.calls == len(reads) == 120


def plan_with(world, controller, tasks, file=""):
    world.now += SECOND
    controller.command(f"/{PLAN}", file)
    world.work(controller)
    for task in tasks:
        world.agent(controller, f"Implement Task {task}", finish=True)


@pytest.mark.parametrize("files", [("", ""), ("plans/a.md", ""), ("plans/a.md", "a.md")])
def test_the_count_of_tasks_never_falls_in_a_run(world, files):
    controller, monitor, seen = world.session(), world.monitor(), []
    plan_with(world, controller, (1, 2, 3), files[0])
    for task in (3, 2, 4):
        controller = clear(world, clear(world, controller))  # the session between has no plan
        world.register(controller)
        plan_with(world, controller, (), files[1])
        seen.append(settled(monitor).sessions[0].plan.done)
        agent = world.agent(controller, f"Implement Task {task}")
        seen.append(world.view(controller).plan.done)
        agent.finish(controller)
    assert (seen, world.view(controller).plan.done) == ([3] * 6, 4)


@pytest.mark.parametrize(
    "files, is_closed, task, done",
    [(("plans/a.md", "plans/b.md"), False, 2, 2), (("", ""), True, 2, 2), (("", ""), False, 1, 1)],
)
def test_another_plan_has_a_count_of_its_own(world, files, is_closed, task, done):
    first = world.session(live=False)
    plan_with(world, first, (1, 2, 3), files[0])
    if is_closed:
        world.skill(first, "finishing-a-development-branch")
    second = clear(world, first)
    plan_with(world, second, [task], files[1])
    view = world.view(second)
    assert (len(view.run.sessions), view.plan.done) == (2, done)
