from datetime import datetime

import pytest

from support import append, reply_line
from tokwatch.core.analysis.prices import Prices, model_key
from tokwatch.core.model.calls import Calls, Label, Usage


def cost(model, *calls, fast=False, regional=False):
    rows = Calls()
    for call in calls:
        fresh, write, hour, read, output, searches = (
            call.get(k, 0) for k in ("input", "write", "hour", "read", "output", "searches")
        )
        time = int(datetime.fromisoformat(call.get("on", "2027-01-01") + "T00:00Z").timestamp() * 1000)
        rows.add(
            time,
            Usage(fresh, write, hour, read, output, fresh + write + read, searches),
            Label(model, "", fast, regional),
        )
    return Prices().totals(rows).cost


@pytest.mark.parametrize(
    "spelling, key",
    [
        ("claude-opus-5-6[1m]", "opus-5-6"),
        ("global.anthropic.claude-opus-5-6", "opus-5-6"),
        ("us.anthropic.claude-haiku-4-5-20251001-v1:0", "haiku-4-5"),
        ("claude-haiku-4-5@20251001", "haiku-4-5"),
        ("Anthropic/Claude-Sonnet-4.6", "sonnet-4-6"),
        ("Opus 5.6", "opus-5-6"),
        ("claude-opus-4-20250514", "opus-4"),
        ("kimi-k2-thinking", "kimi-k2-thinking"),
    ],
)
def test_spellings_of_a_model(spelling, key):
    assert model_key(spelling) == key


def test_each_kind_of_token_has_its_own_rate():
    call = {"input": 1000, "write": 30_000, "hour": 10_000, "read": 500_000, "output": 2000, "searches": 3}
    tokens = (1000 * 4 + 20_000 * 5 + 10_000 * 8 + 500_000 * 0.2 + 2000 * 20) / 1e6
    assert cost("claude-opus-5-6", call) == pytest.approx(tokens + 0.03)
    assert cost("claude-opus-5-6", call, fast=True, regional=True) == pytest.approx(tokens * 2.2 + 0.03)


def test_a_tier_is_picked_for_each_call():
    assert cost("claude-haiku-5-5", {"read": 100_000}, {"read": 100_001}) == pytest.approx(0.001 + 0.00500005)


def test_a_price_is_that_of_the_calls_date():
    assert cost(
        "claude-sonnet-5-5", {"read": 10**6, "on": "2026-10-06"}, {"read": 10**6, "on": "2026-10-07"}
    ) == pytest.approx(0.3)
    old_and_new = [
        {"input": 1000, "on": "2026-01-01"},
        {"input": 300_000, "on": "2026-02-01"},
        {"input": 400_000, "on": "2026-04-01"},
    ]
    assert cost("claude-opus-4-6", *old_and_new) == pytest.approx(0.005 + 3 + 2)


def test_a_newer_model_is_not_priced_as_an_older_one():
    assert cost("claude-opus-5-9", {"input": 1000}) is None


def test_a_partly_priced_total_says_so_and_the_user_can_supply_the_price(world, cli, config):
    append(world.session(), reply_line("msg_1") + reply_line("msg_2", "Acme-Large"))
    totals = cli.json("show")["totals"]
    assert (totals["cost_usd"], totals["partly_priced"]) == (pytest.approx(174e-6), True)
    assert "+ unpriced" in cli("show")
    config('[prices."acme-large"]\ninput = 1\noutput = "$2"\ncache_read = 0.5')
    totals = cli.json("show")["totals"]
    assert (totals["cost_usd"], totals["partly_priced"]) == (pytest.approx(174e-6 + 73.5e-6), False)


@pytest.mark.parametrize(
    "model, rates",
    [
        ("claude-mythos-preview", (25, 125, 31.25, 50, 2.5)),
        ("claude-3-5-sonnet-20241022", (3, 15, 3.75, 6, 0.3)),
        ("claude-3-5-sonnet-v2@20241022", (3, 15, 3.75, 6, 0.3)),
        ("claude-3-7-sonnet-latest", (3, 15, 3.75, 6, 0.3)),
        ("anthropic/claude-3.7-sonnet:thinking", (3, 15, 3.75, 6, 0.3)),
        ("claude-sonnet-3-7", (3, 15, 3.75, 6, 0.3)),
        ("claude-3-sonnet-20240229", (3, 15, 3.75, 6, 0.3)),
        ("us.anthropic.claude-3-5-haiku-20241022-v1:0", (0.8, 4, 1, 1.6, 0.08)),
        ("claude-3-haiku-20240307", (0.25, 1.25, 0.3, 0.5, 0.03)),
        ("claude-3-opus-latest", (15, 75, 18.75, 30, 1.5)),
        ("claude-opus-4-0", (15, 75, 18.75, 30, 1.5)),
        ("claude-4-opus-20250514", (15, 75, 18.75, 30, 1.5)),
        ("claude-sonnet-4-0", (3, 15, 3.75, 6, 0.3)),
        ("claude-opus-4-5-20251101-thinking", (5, 25, 6.25, 10, 0.5)),
        ("claude-opus-4-6-thinking[1m]", (5, 25, 6.25, 10, 0.5)),
    ],
)
def test_older_models_and_aliases_are_priced(model, rates):
    kinds = (["input"], ["output"], ["write"], ["write", "hour"], ["read"])
    assert [cost(model, dict.fromkeys(kind, 10**6)) for kind in kinds] == pytest.approx(rates)
