"""Alerts, advice and forecasts allow for the compaction that the client makes by itself."""

import pytest

from support import compact
from support.hooks import write
from tokwatch.core.assess.restart import saving_of_restart
from tokwatch.core.costs.prices import Prices
from tokwatch.core.costs.turns import forecast
from tokwatch.core.model.figures import AutoCompaction
from tokwatch.core.sources.claude.compaction import auto_compaction
from tokwatch.core.suggestions.savings import Proposal, SavingTrial, net_of_auto_compaction
from tokwatch.core.words import HOUR, MINUTE
from tokwatch.tui.text.kit.spans import plain
from tokwatch.tui.text.pages.advice import advice_page

TODAY = AutoCompaction(400_000, when_idle=True)


def before_lunch(world, growth=29_000, lifetime="1h", **options):
    controller = world.session(context=30_000, **options)
    controller.lifetime = lifetime
    world.work(controller, 10, growth)
    controller.call()
    return controller


def warns(world, controller):
    return any(alert.rule == "cache" and alert.level == "warning" for alert in world.view(controller).controller.alerts)


@pytest.mark.parametrize(
    "version, settings, expected",
    [
        ("2.1.358", {}, TODAY),
        ("2.1.299", {}, AutoCompaction(when_idle=True)),
        ("2.1.298", {}, AutoCompaction()),
        ("2.1.358", {"idleCompaction": False}, AutoCompaction(400_000)),
        ("2.1.358", {"autoCompactWindow": 150_000}, AutoCompaction(150_000, True)),
        ("2.1.358", {"autoCompactWindow": [], "env": 3}, TODAY),
        ("2.1.358", {"env": {"CLAUDE_CODE_AUTO_COMPACT_WINDOW": "1000000"}}, AutoCompaction(when_idle=True)),
        ("2.1.358", {"env": {"DISABLE_AUTO_COMPACT": "1"}}, AutoCompaction()),
    ],
)
def test_the_version_and_settings_decide(world, version, settings, expected):
    write(world.claude_dir / "settings.json", settings)
    assert auto_compaction(str(world.claude_dir), "", version) == expected


def test_back_from_lunch(world):
    controller, left_at = before_lunch(world), world.now
    for minute in range(0, 63, 3):
        world.now = left_at + minute * MINUTE
        if minute == 54:
            compact(controller, 24_000)
        advice = world.view(controller).advice
        assert not warns(world, controller)
        if minute < 54:
            assert advice.message.endswith(f"compacts, in about 2 turns (compacts if idle {54 - minute}m more)")
            assert advice.arithmetic.break_even == 2
        else:
            assert advice.message == "No /clear needed: the context was just compacted"


@pytest.mark.parametrize("reason", ["", "off", "older client", "small", "short cache"])
def test_the_warning_comes_only_where_the_client_will_not_compact(world, reason):
    controller = before_lunch(world, 15_000 if reason == "small" else 29_000, "5m" if reason == "short cache" else "1h")
    if reason == "off":
        write(world.claude_dir / "settings.json", {"idleCompaction": False})
    elif reason == "older client":
        world.register(controller, version="2.1.272")
    world.now += (5 * MINUTE if reason == "short cache" else HOUR) - MINUTE // 2
    assert warns(world, controller) == bool(reason)


@pytest.mark.parametrize(
    "model, growth, auto, compacts",
    [
        ("claude-opus-5-6", 29_000, AutoCompaction(), True),
        ("claude-opus-5-6", 15_000, AutoCompaction(), False),
        ("claude-opus-5-6", 15_000, TODAY, True),
        ("claude-haiku-4-5-20251001", 10_000, AutoCompaction(), True),
        ("claude-opus-5-6", 29_000, AutoCompaction(100_000), True),
    ],
)
def test_a_forecast_allows_for_a_compaction(world, model, growth, auto, compacts):
    turns = world.view(before_lunch(world, growth, model=model)).controller.turns
    unchecked = 25 * turns.last_context() + 325 * growth + 2500
    tokens = forecast(turns, Prices(), auto).tokens
    assert tokens < unchecked if compacts else tokens == unchecked


@pytest.mark.parametrize("growth, pause", [(40_000, 0), (0, HOUR)])
def test_a_receipt_stops_where_the_old_session_would_have_been_compacted(world, growth, pause):
    controller = world.session(context=30_000)
    world.work(controller, 3, growth)

    def saved(auto):
        return saving_of_restart(300_000, world.view(controller).controller.turns, Prices(), auto).tokens

    so_far = saved(TODAY)
    world.now += pause
    world.work(controller, 5, 0)
    assert saved(TODAY) == so_far < saved(AutoCompaction())


def test_a_suggestion_promises_only_what_the_client_does_not_save():
    def trial(kind, value, cost, subject=""):
        return SavingTrial(Proposal("claude", kind, subject, value), cost=cost)

    windows = [trial("compaction-window", *each) for each in ((267_000, 9), (367_000, 7), (467_000, 4))]
    trials = [*windows, trial("restart", 0, 10), trial("rebuilds", 0, 1, "expired"), trial("rebuilds", 1, 5, "expired")]
    assert [each.cost for each in net_of_auto_compaction(trials, TODAY)] == [2, 3, 1]
    assert [each.cost for each in net_of_auto_compaction(trials, AutoCompaction())] == [9, 7, 4, 10, 6]


def test_the_full_advice_prices_both_ways(world):
    page = " ".join(" ".join(map(plain, advice_page(world.view(before_lunch(world)), 200, world.now))).split())
    assert "A restart costs ≈$0.600 /compact costs ≈$0.824" in page  # 320k × $0.20 and 8k × $20 more
    assert "For new work, press h" in page
    assert "If the same work goes on, /compact fits better" in page
