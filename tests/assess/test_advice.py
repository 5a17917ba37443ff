"""Each verdict on both sides of its threshold. On Opus 5.6 with a one-hour cache, these sessions have B = 60k."""

import pytest

from support import PLAN, compact, settled
from tokwatch.core.assess.restart import RestartFacts, advise
from tokwatch.core.costs.prices import Prices
from tokwatch.core.costs.turns import find_rebuilds
from tokwatch.core.model.calls import TIME, CallInfo, Calls, Usage
from tokwatch.core.words import HOUR, SECOND


def idle_at(world, context, first=30_000, before=None, **options):
    controller = world.session(context=first, **options)
    world.work(controller, growth=context - first)
    if before:
        before(controller)
    controller.call()
    return controller


@pytest.mark.parametrize(
    "context, verdict",
    [(119_999, "continue"), (134_999, "continue"), (135_000, "soon"), (209_999, "soon"), (210_000, "restart")],
)
def test_verdicts_by_break_even(world, context, verdict):
    assert world.view(idle_at(world, context)).advice.verdict == verdict


@pytest.mark.parametrize("context, turns, saved", [(135_000, 40, 75_000), (210_000, 20, 150_000)])
def test_the_example_in_the_docs(world, cli, context, turns, saved):
    idle_at(world, context)
    advice = cli.json("show")["advice"]
    assert (advice["break_even_turns"], advice["tokens_saved_per_turn"]) == (turns, saved)


@pytest.mark.parametrize("context, verdict", [(179_999, "continue"), (180_000, "soon")])
def test_three_times_a_fresh_start_is_soon_even_where_reads_are_cheap(world, context, verdict):
    assert world.view(idle_at(world, context, model="claude-fable-5-2")).advice.verdict == verdict


def test_an_unpriced_model_uses_the_usual_ratios(world):
    arithmetic = world.view(idle_at(world, 195_000, model="acme")).advice.arithmetic
    assert arithmetic.break_even == 10  # 60k × (1.25 + 10 × 0.1) ÷ (135k × 0.1)


@pytest.mark.parametrize(
    "context, first, idle, verdict",
    [
        (150_000, 30_000, HOUR, "restart"),
        (150_000, 30_000, HOUR - 1, "soon"),
        (149_999, 30_000, HOUR, "soon"),
        (159_999, 50_000, HOUR, "continue"),
    ],
)
def test_a_cold_cache(world, context, first, idle, verdict):
    controller = idle_at(world, context, first)
    world.now += idle
    assert world.view(controller).advice.verdict == verdict


@pytest.mark.parametrize(
    "last_skill, verdict", [("test-driven-development", "soon"), ("x:Finishing-a-Development-Branch", "restart")]
)
def test_an_ended_plan(world, last_skill, verdict):
    controller = idle_at(
        world, 150_000, before=lambda writer: [world.skill(writer, name) for name in (PLAN, last_skill)]
    )
    advice = world.view(controller).advice
    assert (advice.verdict, "the plan has ended" in advice.message) == (verdict, verdict == "restart")


def test_wait_names_what_is_in_flight_and_an_ended_session_is_idle(world):
    controller = idle_at(world, 300_000, before=lambda writer: world.agent(writer, "Review Task 2"))
    advice = world.view(controller).advice
    assert (advice.verdict, advice.in_flight, advice.cache_note) == ("wait", ("Review Task 2",), "cache warm 1h")
    world.work(controller)
    assert world.view(controller).advice.in_flight == ("the controller", "Review Task 2")
    world.end_client(controller)
    assert world.view(controller).advice.verdict == "restart"


def test_a_compaction_is_a_fresh_start(world):
    controller = idle_at(world, 400_000)
    compact(controller, 40_000)
    assert world.view(controller).advice.verdict == "continue"


def test_a_small_dip_in_context_does_not_change_the_verdict(world):
    controller = idle_at(world, 136_000)
    controller.cached -= 5_000
    controller.call()
    assert settled(world.monitor()).sessions[0].advice.verdict == "soon"


@pytest.mark.parametrize("event, verdict", [("report", "wait"), ("skill", "wait"), ("clear", "restart")])
def test_the_controller_is_at_work_from_the_moment_that_it_is_woken(world, event, verdict):
    agents = []
    controller = idle_at(world, 300_000, before=lambda writer: agents.append(world.agent(writer)))
    agents[0].call()
    if event == "report":
        controller.notify_agent_ended(agents[0], "completed")
    else:
        controller.command(event)
    assert world.view(controller).advice.verdict == verdict


def test_it_does_not_flash_restart_while_an_agent_hands_over(world):
    agents = []
    idle_at(world, 300_000, before=lambda writer: agents.append(world.agent(writer)))
    monitor = world.monitor()
    agents[0].call()
    assert settled(monitor).sessions[0].advice.verdict == "wait"
    world.now += 10 * SECOND
    assert settled(monitor).sessions[0].advice.verdict == "restart"


def test_once_the_controller_has_answered_the_report_there_is_nothing_to_wait_for(world):
    controller = idle_at(world, 300_000, before=lambda writer: world.agent(writer, finish=True))
    world.now += SECOND
    controller.call()
    assert settled(world.monitor()).sessions[0].advice.verdict == "restart"


def turns_on(model, *plain_and_read):
    """An hour apart, with no writes, as a provider that caches by itself logs them."""
    turns = Calls()
    for number, (plain, read) in enumerate(plain_and_read):
        turns.add(
            1_798_761_600_000 + number * HOUR, Usage(plain, cache_read=read, context=plain + read), CallInfo(model)
        )
    return turns


@pytest.mark.parametrize("idle", [SECOND, 9 * HOUR])
@pytest.mark.parametrize("model", ["gpt-5", "acme"])
def test_another_client_and_provider_get_their_own_words(model, idle):
    turns = turns_on(model, (30_000, 0), (220_000, 30_000))
    advice = advise(RestartFacts(turns, 30_000, turns.value(-1, TIME) + idle, "/new"), Prices())
    assert advice.message.startswith("/new now: a restart pays for itself in 7 turns")  # 60k × (1 + 10 × 0.1) ÷ 19k
    assert "cache" not in advice.message


def test_a_miss_of_an_automatic_cache_is_not_called_an_expiry():
    turns = turns_on("gpt-5", (50_000, 0), (30_000, 50_000), (81_000, 0))
    [miss] = find_rebuilds(turns, Prices())
    assert (miss.turn, miss.tokens, miss.cause) == (3, 80_000, "no visible cause")
    assert miss.premium == pytest.approx(80_000 * (1.25 - 0.125) / 1e6)


@pytest.mark.parametrize(
    "turns", [[(50_000, 0), (60_000, 0), (70_000, 0)], [(50_000, 0), (150_000, 50_000), (12_000, 50_000)]]
)
def test_no_cache_and_an_undo_are_no_misses(turns):
    assert find_rebuilds(turns_on("gpt-5", *turns), Prices()) == ()
